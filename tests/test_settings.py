from pathlib import Path

import pytest

from ssh_mcp_server.errors import BadInput
from ssh_mcp_server.settings import SPECS, default_text, flag, layers, names, validate
from ssh_mcp_server.settings.paths import is_within

pytestmark = pytest.mark.quick


def test_a_flag_beats_a_variable_which_beats_the_built_in_value():
    built_in = {"port": 1, "timeout": 1, "user": "built", "cwd": "/built"}
    variables = {"MCP_SSH_KALI_PORT": "2", "MCP_SSH_KALI_TIMEOUT": "2", "MCP_OTHER_USER": "x"}
    variables |= {"MCP_SSH_KALI_USER": "${user_config.user}", "MCP_SSH_KALI_CWD": " "}
    settings = layers.resolve("ssh-kali", built_in, {"port": "3"}, variables)
    assert (settings.port, settings.timeout, settings.user, settings.cwd) == (
        3,
        2,
        "built",
        "/built",
    )
    assert (settings.tool_name, settings.max_output) == ("ssh-kali", 30_000)


@pytest.mark.parametrize(
    ("host", "parts"),
    [
        ("kali@box:2222", ("box", "kali", 2222)),
        (' "ssh://a@b.example@box/" ', ("box", "a@b.example", None)),
        ("[::1]:22", ("::1", None, 22)),
        ("root@fe80::1%eth0", ("fe80::1%eth0", "root", None)),
    ],
)
def test_host_forms(host, parts):
    settings = layers.resolve("box", {"host": host})
    assert (settings.host, settings.user, settings.port) == parts


def test_built_in_limits_only_tighten():
    built_in = {"wrapper": "srt nice", "allow": ["^ls"], "deny": ["a"], "root": "/srv"}
    flags = {"wrapper": "none", "allow": [".*"], "deny": ["b"], "root": "/"}
    settings = layers.resolve("box", built_in, flags, {"MCP_BOX_PERMIT": "mkfs"})
    assert (settings.wrapper, settings.deny, settings.permit) == ("srt nice", ("a", "b"), ())
    assert (settings.allow_lists, settings.roots) == ([("^ls",), (".*",)], ["/srv", "/"])
    for built in (built_in, {"tools": "ping"}):
        with pytest.raises(BadInput, match="Build it again to add files"):
            layers.resolve("box", built, {"tools": "files"})


@pytest.mark.parametrize(
    ("built_in", "given", "in_force"),
    [
        ("timeout 1", "none", "timeout 1"),
        ("timeout 1", "timeout 1", "timeout 1"),
        ("timeout 1", "timeout 900", "timeout 1 timeout 900"),
        ("timeout 1", "timeout 1 nice", "timeout 1 nice"),
        ("timeout 1", "srt nice", "srt timeout 1 nice"),
        ("timeout 1", "A=b", "timeout 1 env A=b"),
        ("sudo -u app", "sudo -u app -u root", "sudo -u app env -u root"),
        ("srt nice", "./srt timeout 5", "srt nice timeout 5"),
        ("su app -c", "none", "su app -c"),
        ("su app -c", "srt", "srt su app -c"),
        ("sh", "nice", "nice"),
    ],
)
def test_every_built_in_wrapper_stays(built_in, given, in_force):
    assert layers.resolve("box", {"wrapper": built_in}, {"wrapper": given}).wrapper == in_force


def test_a_wrapper_that_cannot_run_inside_the_built_in_one_is_refused():
    for built_in, given in (("su app -c", "nice"), ("nice", "sh")):
        with pytest.raises(BadInput, match="cannot run inside it"):
            layers.resolve("box", {"wrapper": built_in}, {"wrapper": given})


def test_a_built_in_audit_log_cannot_be_moved(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    built_in = {"audit_log": "~/audit", "local_dir": "~/in"}
    for given in ({"flags": {"audit_log": "~/b"}}, {"environ": {"MCP_BOX_AUDIT_LOG": "/dev/null"}}):
        with pytest.raises(BadInput, match="built to record every call in ~/audit"):
            layers.resolve("box", built_in, **given)
    same = layers.resolve("box", built_in, {"audit_log": "/home/me/audit", "local_dir": "~/in/a"})
    assert (same.audit_log, same.local_dir) == ("/home/me/audit", "~/in/a")


SANDBOX = {"wrapper": "srt", "allow_write": ["~/work"], "allow_domain": ["*.a.org", "b.org:443"]}


@pytest.mark.parametrize(
    ("built_in", "given"),
    [
        ({"tools": "read"}, {"tools": "command"}),
        ({"ask": "rm"}, {"tools": "command,files"}),
        ({"terminal": False}, {"terminal": True}),
        ({"deny": "rm"}, {"terminal": True}),
        ({"ask": "rm"}, {"terminal": True}),
        ({"forward_agent": False}, {"forward_agent": True}),
        ({"local_dir": "~/in"}, {"local_dir": "~/in/.."}),
        (SANDBOX, {"allow_write": "~/work2"}),
        (SANDBOX, {"allow_write": "~/work/a, ~/work/../.ssh"}),
        (SANDBOX, {"allow_domain": "evila.org"}),
        (SANDBOX, {"allow_domain": "b.org"}),
        ({"wrapper": "srt", "allow_write": "/srv"}, {"allow_domain": "a.org"}),
        ({"wrapper": "srt", "allow_domain": "a.org"}, {"allow_write": "/srv"}),
    ],
)
def test_a_run_time_value_that_loosens_is_refused(built_in, given):
    with pytest.raises(BadInput, match="Build it again to add"):
        layers.resolve("box", built_in, given)


@pytest.mark.parametrize(
    ("built_in", "key", "given", "in_force"),
    [
        ({"ask": "a"}, "ask", "b", ("a", "b")),
        ({"redact": "secrets"}, "redact", "b", ("secrets", "b")),
        ({"tools": "command,files"}, "tools", "read", ("read",)),
        ({"deny": "a", "terminal": True}, "terminal", False, False),
        ({"forward_agent": True}, "forward_agent", False, False),
        (SANDBOX, "allow_write", "work/a, ~/work/b/", ("work/a", "~/work/b/")),
        (SANDBOX, "allow_domain", "X.a.org:80\r\n*.y.a.org", ("x.a.org:80", "*.y.a.org")),
        (SANDBOX, "allow_domain", "a.org", ("a.org",)),
        ({"wrapper": "srt"}, "allow_domain", "a.org", ("a.org",)),
    ],
)
def test_a_run_time_value_may_tighten(built_in, key, given, in_force):
    assert getattr(layers.resolve("box", built_in, {key: given}), key) == in_force


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"wrapper": "srt", "forward_agent": True}, "cannot be on under srt"),
        ({"allow": "ls", "terminal": True}, "cannot be on beside allow"),
        ({"shell": "cli", "wrapper": "nice"}, "needs a POSIX shell"),
        ({"shell": "cli", "cwd": "/"}, "has no cwd"),
        ({"shell": "cli", "tools": "command,files"}, "cannot have the files tools"),
        ({"allow_write": "/srv"}, "limit only the sandbox"),
    ],
)
def test_settings_that_cannot_work_together(given, cause):
    with pytest.raises(BadInput, match=cause):
        validate.check(layers.resolve("box", given))


@pytest.mark.parametrize("user", ["me:web", "me#db@10.0.0.1", "CORP/me", "me%corp", r"CORP\me"])
def test_user_names_of_gateways(user):
    settings = layers.resolve("box", {"host": "gate", "user": user, "jump": f"{user}@gate:22"})
    assert (settings.user, settings.jump[0].host) == (user, f"{user}@gate:22")


def test_default_names_fit_every_client_and_stay_apart():
    for group, suffix in names.LONGEST_SUFFIX.items():
        bundles = ["x" * length + last for length in range(64) for last in "ab"]
        tools = [layers.resolve(name, {"tools": group}).tool_name for name in bundles]
        servers = list(map(names.server_name, bundles))
        assert max(len(s + t + suffix) for s, t in zip(servers, tools, strict=True)) < 59
        assert len(set(tools)) == len(set(servers)) == len(bundles)
        assert tools[:42] == bundles[:42]
    with pytest.raises(BadInput, match="may have 40 characters"):
        layers.resolve("box", {"tools": "files", "tool_name": "x" * 41})


@pytest.mark.parametrize(
    ("folder", "inside", "outside"),
    [
        ("/srv/", ["/srv", "//srv/./a"], ["/srv2", "/srv/../etc", "srv", "/"]),
        ("/", ["/", "/a"], ["a", "~"]),
        ("~", ["~/a"], ["~other", "./~", "/~"]),
        (".", ["a"], ["/a", "../a", "~/a"]),
    ],
)
def test_path_containment(folder, inside, outside):
    assert [path for path in inside + outside if is_within(path, folder)] == inside


def test_answers_saved_for_one_host_do_not_reach_another():
    saved = {"host": "one", "user": "admin"}
    assert layers.resolve("box", {}, saved=saved).user == "admin"
    assert layers.resolve("box", {}, {"host": "two"}, saved=saved).user is None
    assert layers.resolve("box", {"host": "two"}, {"host": "one"}, saved=saved).user == "admin"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("host", "-oProxyCommand=x"),
        ("host", "me:hunter2@box"),
        ("key", "-----BEGIN OPENSSH PRIVATE KEY----- hunter2"),
        ("host", "ssh -p 22 me@box"),
        ("user", "a;b"),
        ("port", "22.5"),
        ("timeout", "nan"),
        ("deny", "("),
        ("ssh_options", "Compression"),
        ("deny", "\breboot\b"),
        ("key", "C:\temp"),
        ("allow_domain", "https://example.com/"),
        ("jump", "ssh://me:hunter2@box"),
        ("wrapper", "nice; id"),
        ("wrapper", "nice 'open"),
        ("wrapper", "timeout 5 srt"),
        ("wrapper", "srt --settings x"),
        ("tools", "command,shell"),
    ],
)
def test_a_bad_value_is_named_but_not_repeated(key, value):
    with pytest.raises(BadInput, match=f"^{flag(key)} ") as raised:
        layers.read({key: value})
    assert "hunter2" not in str(raised.value)


def test_config_shows_origins_and_masks_secrets(build):
    bundle = build("--host", "me@box")
    shown = bundle.verb("config", "--port", 7, env={"MCP_BOX_PASSWORD": "hunter2"}).stdout
    rows = [" ".join(row.split()) for row in shown.splitlines()]
    assert {"user me (built in)", "port 7 (flag --port)", "timeout 3600 (default)"} <= set(rows)
    assert "password *** (variable MCP_BOX_PASSWORD)" in rows
    refused = bundle.verb("--password", "hunter2")
    assert "MCP_BOX_PASSWORD" in refused.stderr and "hunter2" not in refused.stderr


def doc_row(key):
    spec, default = SPECS[key], default_text(key)
    traits = {"repeatable": spec.repeatable, "build only": spec.build_only}
    name = f"`{key}`" + "".join(f", {trait}" for trait, has in traits.items() if has)
    return f"| {name} | {spec.help}{f' Default: `{default}`.' if default else ''} |"


def test_the_docs_have_a_row_for_each_setting():
    page = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    assert [row for row in map(doc_row, SPECS) if row not in page] == []
