import json
import os
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from ssh_mcp_build import targets
from ssh_mcp_server.cli import VERBS
from ssh_mcp_server.settings import SPECS, flag
from support.building import about, run_builder
from support.bundles import BARE_PYTHON


@pytest.fixture
def builder(tmp_path):
    return lambda *args, **options: run_builder(
        *args, "--platform", "here", cwd=tmp_path, **options
    )


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_each_name_gets_both_files_and_the_next_step_is_printed(builder, tmp_path):
    done = builder("ssh-kali", "build", "--host", "kali@192.0.2.7:2222", "--wrapper", "nice -n 10")
    assert sorted(os.listdir(tmp_path / "dist")) == [
        "build.mcpb",
        "build.pyz",
        "ssh-kali.mcpb",
        "ssh-kali.pyz",
    ]
    assert "dist/ssh-kali.pyz check" in done.stdout
    assert about(tmp_path / "dist/build.pyz")["settings"] == {
        "host": "192.0.2.7",
        "user": "kali",
        "port": 2222,
        "wrapper": "nice -n 10",
    }


@pytest.mark.quick
@pytest.mark.parametrize(
    ("idle", "mended", "note"),
    [
        ({"root": "/srv"}, {"tools": "files"}, "Commands ignore it"),
        ({"local_dir": "/in"}, {"tools": "files"}, "only the files tools"),
        ({"deny": "rm -rf,dd if="}, {"deny": r"a{1,2}[,]\,"}, "is one pattern"),
        ({"allow": "ls,cat"}, {"allow": "ls|cat"}, "repeat --allow"),
        ({"track": ["/etc,/srv"]}, {"track": ["/etc", "/srv"]}, "is one folder"),
        ({"wrapper": "str"}, {"wrapper": "srt"}, "is not the sandbox"),
    ],
)
def test_a_limit_that_limits_nothing_gets_a_note(idle, mended, note):
    assert note in targets.choose(["box"], idle, [], None, [])[1][0]
    assert targets.choose(["box"], idle | mended, [], None, [])[1] == []


def test_help_shows_no_types_and_cuts_nothing(builder):
    shown = builder("-h", env={"COLUMNS": 80}).stdout
    assert "<" not in shown and "…" not in shown
    start = shown.partition("Building")[0]
    assert "ssh-mcp-build web check" in start and start.count("│ --") == 10


def test_help_lists_every_setting_but_the_secrets(builder):
    words = builder("--help", env={"COLUMNS": 200}).stdout.split()
    assert [key for key in SPECS if flag(key) not in words] == [
        key for key, spec in SPECS.items() if spec.secret
    ]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "No bundle is named"),
        (["box", "../up"], "'../up' is not 1 to 64"),
        (["box", "x" * 65], "is not 1 to 64"),
        (["me:hunter2@host"], "An address goes in --host"),
        (["box", "BOX"], "would share the variables MCP_BOX_*"),
        (["a-b", "a_b"], "would share the variables MCP_A_B_*"),
        (["uninstall", "guarded"], "Did you mean `ssh-mcp-build --uninstall NAME`?"),
        (["box", "Check"], "Did you mean `ssh-mcp-build NAME check`?"),
        (["box", "--upgrade"], "do not go with"),
        (["box", "--tool-name", "x" * 56], "may have 55 characters"),
        (["box", "--host", "ssh me@box:22"], "a host or user@host:port, without `ssh`"),
        (["box", "--port", "0"], "--port must be a number"),
        (["box", "--deny", "("], "invalid regular expression"),
        (["box", "--permit", "nothing"], "no rule named nothing"),
        (["box", "--shell", "raw", "--wrapper", "nice"], "needs a POSIX shell"),
        (["box", "--platform", "amiga"], "windows-x64"),
        (["box", "--install", "emacs"], "claude-desktop"),
        (["box", "--add-pattern", "10.0.0.0/8"], "Add --fleet"),
        (["box", "--password", "hunter2"], "Set MCP_BOX_PASSWORD"),
        (["box", "--sudo-password=hunter2"], "Set MCP_BOX_SUDO_PASSWORD"),
        (["box", "--host", "me:hunter2@host"], "must not hold a password"),
        (["box", "--out", "/dev/null/dist"], "/dev/null/dist"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(builder, tmp_path, args, message):
    done = builder(*args)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr and "hunter2" not in done.stdout + done.stderr
    assert not os.listdir(tmp_path)


def test_a_failure_while_writing_leaves_earlier_outputs_whole(builder, tmp_path):
    builder("box")
    before = contents(tmp_path / "dist")
    room = len(before["box.pyz"]) + 2000  # enough for the .pyz, not for the .mcpb
    done = builder(
        *("box", "--host", "new"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "File too large" in done.stderr and "Traceback" not in done.stderr
    assert contents(tmp_path / "dist") == before


def test_a_later_build_is_offline_and_gives_the_same_bytes(builder, tmp_path):
    builder("box", "--host", "a", "--timeout", "5", "--out", "one")
    offline = {"UV_OFFLINE": 1, "UV_NO_CACHE": 1, "TZ": "Asia/Tokyo"}
    done = builder("--timeout", "5", "--host", "a", "box", "--out", "two", env=offline, umask=0o77)
    assert done.stderr == ""
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


def test_a_first_build_without_the_network_says_what_it_needs(builder, tmp_path):
    done = builder("box", env={"XDG_CACHE_HOME": tmp_path / "cache", "UV_OFFLINE": 1})
    assert "needs PyPI" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "dist").exists()


def test_builds_at_once_into_one_folder_do_not_clash(builder, tmp_path):
    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(builder, "aabc")] == [0] * 4
    assert len(os.listdir(tmp_path / "dist")) == 6
    assert [about(tmp_path / f"dist/{name}.pyz")["name"] for name in "abc"] == list("abc")


@pytest.mark.parametrize(
    ("given", "built_in"),
    [
        ("{home}/.ssh/id", "~/.ssh/id"),
        ("{home}2/id", "{home}2/id"),
        ("keys/id", "{cwd}/keys/id"),
        ("~/id", "~/id"),
        (r"C:\Users\me\id", r"C:\Users\me\id"),
        (r"%USERPROFILE%\id", r"%USERPROFILE%\id"),
    ],
)
def test_a_key_path_means_the_same_where_the_bundle_runs(builder, tmp_path, given, built_in):
    places = {"home": os.path.expanduser("~"), "cwd": tmp_path}
    builder("box", "--key", given.format(**places))
    assert about(tmp_path / "dist/box.pyz")["settings"] == {"key": built_in.format(**places)}


def test_secrets_in_the_builders_environment_stay_out(builder, tmp_path):
    builder("box", env={"MCP_BOX_PASSWORD": "hunter2-hunter2"})
    assert b"hunter2-hunter2" not in (tmp_path / "dist/box.mcpb").read_bytes()


def test_install_names_a_python_outside_the_builders_environment(builder, tmp_path):
    env = {"HOME": tmp_path, "XDG_CACHE_HOME": os.path.expanduser("~/.cache")}
    assert builder("one", "two", "--install", "cursor", env=env).returncode == 0
    servers = json.loads((tmp_path / ".cursor/mcp.json").read_text())["mcpServers"]
    assert servers.keys() == {"one", "two"}
    command = servers["two"]["command"]
    assert ".venv" not in command and os.path.samefile(command, BARE_PYTHON[0])
    shown = subprocess.check_output([command, *servers["two"]["args"], "--version"], text=True)
    assert shown.startswith("two ")


def test_each_bundle_of_an_inventory_is_listed_with_its_limits(builder, tmp_path):
    (tmp_path / "hosts.toml").write_text(builder("--example-config").stdout)
    lines = [line.strip() for line in builder("--from", "hosts.toml").stdout.splitlines()]
    limits = {line.split(".")[0]: lines[n + 2] for n, line in enumerate(lines) if ".pyz," in line}
    assert len(limits) == len(list(tmp_path.glob("dist/*.pyz")))
    assert limits["dist/kali"] == "Limits:  --wrapper srt"


def test_a_build_says_when_its_tools_leave_out_the_shell(builder):
    shown = builder("box", "--tools", "files,git", "--no-terminal").stdout
    assert "Tools:   files, git (no shell" in shown and "Limits:  --no-terminal" in shown


def test_a_looser_build_replaces_nothing_unless_it_is_asked_to(builder, tmp_path):
    builder("box", "--wrapper", "srt", "--deny", "reboot")
    for deleted in ("nothing", "box.pyz"):  # the .mcpb alone is protected too
        (tmp_path / "dist" / deleted).unlink(missing_ok=True)
        before = contents(tmp_path / "dist")
        done = builder("other", "box")
        assert done.returncode == 1 and contents(tmp_path / "dist") == before
        assert "--wrapper srt would be lost" in done.stderr and "--deny reboot" in done.stderr
    assert builder("box", "--replace").returncode == 0
    assert about(tmp_path / "dist/box.pyz")["settings"] == {}


@pytest.mark.parametrize("name", ["box.pyz", "box.mcpb"])
def test_a_file_that_is_no_bundle_is_not_replaced(builder, tmp_path, name):
    (tmp_path / name).write_text("my own program")
    assert "is not a bundle" in builder("box", "--out", ".").stderr
    assert contents(tmp_path) == {name: b"my own program"}


def test_each_verbs_help_fits_one_screen(build):
    bundle = build()
    for verb, summary in VERBS.items():
        shown = bundle.verb(verb, "--help").stdout
        assert summary in shown and len(shown.splitlines()) <= 24
