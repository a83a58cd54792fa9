"""Unpacks, validates and launches an .mcpb with the official tools, as a client would."""

import itertools
import json
import os
import sys
import zipfile
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from ssh_mcp_build import targets
from ssh_mcp_build.manifest import manifest
from ssh_mcp_server.errors import BadInput
from ssh_mcp_server.settings import checkboxes
from support.bundles import login_flags
from support.hosts import NODE, NPM_BIN, PARTS, sh

LAUNCH_LINE = f"""
import {{getMcpConfigForManifest}} from
    "{PARTS}/npm/lib/node_modules/@anthropic-ai/mcpb/dist/shared/config.js";
console.log(JSON.stringify(await getMcpConfigForManifest(JSON.parse(process.argv[1])) ?? null));
"""


class Extension:
    def __init__(self, built):
        self.mcpb = built.pyz.with_suffix(".mcpb")
        self.folder = built.home / "Claude Extensions/é"
        sh(NODE, NPM_BIN / "mcpb", "unpack", self.mcpb, self.folder)
        sh(NODE, NPM_BIN / "mcpb", "validate", self.folder / "manifest.json")
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.form = self.manifest["user_config"]
        tools = [PARTS / "conda/bin", Path(os.path.realpath(sys.executable)).parent]
        self.env = built.env | {"PATH": ":".join([*map(str, tools), built.env["PATH"]])}
        self.env["UV_OFFLINE"] = "1"

    def launch_line(self, **answers):
        options = {"manifest": self.manifest, "extensionPath": str(self.folder)}
        options |= {"systemDirs": {"HOME": "/wrong"}, "userConfig": answers, "pathSeparator": "/"}
        line = json.loads(sh(NODE, "--input-type=module", "-e", LAUNCH_LINE, json.dumps(options)))
        return line and line | {"env": self.env | line["env"]}

    def settings(self, **answers):
        line = self.launch_line(**answers)
        return in_force(sh(line["command"], *line["args"], "config", env=line["env"]))


def in_force(shown):
    rows = (row.rpartition(" (")[0].split(maxsplit=1) for row in shown.splitlines())
    return {key: value.strip() for key, value in rows}


def test_the_form_has_the_common_settings_filled_in(build):
    extension = Extension(build("--host", "kali@192.0.2.7", "--key", "~/id", "--timeout", "90"))
    form = extension.form
    assert {key: field["default"] for key, field in form.items() if "default" in field} == {
        "host": "192.0.2.7",
        "user": "kali",
        "key": "~/id",
        "look_only": False,
        "ask_first": False,
    }
    assert [*form][:4] == ["host", "user", "password", "key"] and form["key"]["type"] == "file"
    assert [*form][-2:] == ["tool_name", "wrapper"] and "$$" in form["password"]["description"]
    assert {key for key in form if form[key]["sensitive"]} == {
        "passphrase",
        "password",
        "sudo_password",
    }
    assert (extension.folder / extension.manifest["icon"]).read_bytes().startswith(b"\x89PNG")
    assert ">=3.11,<3.15" in (extension.folder / "pyproject.toml").read_text()
    with zipfile.ZipFile(extension.mcpb) as archive:
        assert {info.compress_type for info in archive.infolist()} == {zipfile.ZIP_STORED}


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--install-key", "--port", "2222", "--timeout", "1.5", "--tool-name", "other"],
        ["--wrapper", "env 'A=\"é\\n' B={{x}} 日本", "--key", r"C:\new\Zoë's id"],
        ["--wrapper", "env 'A=$$ $& ${user_config.host}'", "--key", "${HOME}/id"],
        ["--wrapper", "srt", "--allow-write", "/a,b", "--allow-write", "~/c", "--jump", "a,me@b:2"],
        ["--wrapper", "srt", "--allow-domain", "*.a.org,b.org", "--tools", "read,files"],
        ["--description", '"}, </script> {% raw %} \\ ${__dirname}'],
    ],
)
def test_an_untouched_form_changes_nothing(build, flags):
    built = build("--host", "alias", *flags)
    settings = Extension(built).settings()
    assert settings == in_force(built.verb("config").stdout)
    assert settings["host"] == "alias"
    for name, value in itertools.pairwise(flags):
        if name in ("--wrapper", "--key", "--description"):
            assert settings[name[2:]] == value


def test_the_checkboxes_only_tighten(build):
    extension = Extension(build("--host", "alias", "--ask", "^cat"))
    ticked = extension.settings(look_only=True, ask_first=True)
    assert (ticked["tools"], ticked["ask"]) == ('["read"]', '["^cat", "changes"]')
    fleet = Extension(build("web1", "--fleet", "box"))
    line = fleet.launch_line(look_only=True, ask_first=True)
    shown = sh(line["command"], *line["args"], "config", env=line["env"])
    assert '["read"]' in shown and '["changes"]' in shown
    with pytest.raises(BadInput, match="Look only"):
        checkboxes.as_settings("box", {"MCP_BOX_LOOK_ONLY": "true", "MCP_BOX_TOOLS": "files"})


@pytest.mark.quick
def test_no_field_of_the_second_release_that_holds_a_limit_has_gone():
    shown = form_of("box")
    assert shown["user_config"].keys() >= {
        *("tools", "root", "wrapper", "allow_write", "allow_domain", "audit_log"),
        *("host", "port", "user", "jump"),
    }
    assert shown["server"]["mcp_config"]["env"]["MCP_BOX_TIMEOUT"] == "${user_config.timeout}"


def test_the_form_sets_up_a_host_but_loosens_no_limit(build):
    answers = {"jump": "me@gate", "cwd": "/srv", "description": "Ours", "audit_log": "~/a.jsonl"}
    answers |= {"tools": "read, files", "allow_write": "/srv/a, ~/b", "allow_domain": "*.a.org"}
    settings = Extension(build("--host", "alias")).settings(**answers)
    assert settings["wrapper"] == "srt"
    assert [settings[key] for key in answers] == [
        *('[{"host": "me@gate", "key": null}]', "/srv", "Ours", "~/a.jsonl"),
        *('["read", "files"]', '["/srv/a", "~/b"]', '["*.a.org"]'),
    ]
    limited = Extension(build("--host", "alias", "--wrapper", "srt", "--allow-write", "/srv/a"))
    assert limited.settings(wrapper="none")["wrapper"] == "srt"


@pytest.mark.anyio
async def test_a_wrong_answer_is_explained_by_the_tool_and_nothing_runs(build):
    extension = Extension(build("--host", "alias", "--wrapper", "srt", "--allow-write", "/srv/a"))
    for answers, said in [
        ({"allow_write": "/srv"}, "Build it again to add /srv."),
        ({"port": "22a"}, '"Port" in the extension'),
    ]:
        async with Client(StdioServerParameters(**extension.launch_line(**answers))) as client:
            [tool] = (await client.list_tools()).tools
            result = await client.call_tool(tool.name, {})
        assert said in tool.description and result.is_error
        assert said in result.content[0].text and "Settings > Extensions" in result.content[0].text


def form_of(*names, fleet=None, **flags):
    [target], _ = targets.choose(list(names), flags, [], fleet, [])
    return json.loads(manifest(target, ["linux-x64"]))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("flags", "left_out"),
    [
        ({"wrapper": "srt"}, "sudo_password wrapper"),
        ({"wrapper": "srt", "allow_write": "/srv"}, "allow_domain sudo_password wrapper"),
        ({"shell": "powershell"}, "allow_domain allow_write sudo_password track wrapper"),
        (
            {"shell": "raw"},
            "allow_domain allow_write install_key look_only sudo_password track wrapper",
        ),
        ({"tools": "files"}, "look_only sudo_password tools"),
        ({"audit_log": "/a", "proxy_command": "nc %h %p"}, "audit_log jump"),
    ],
)
def test_the_form_leaves_out_what_cannot_work(flags, left_out):
    usual, form = form_of("box")["user_config"], form_of("box", **flags)["user_config"]
    assert sorted(usual.keys() - form) == left_out.split()


@pytest.mark.quick
def test_the_manifest_says_what_is_built_in():
    flags = {"tools": "read", "ask": "^cat", "redact": "secrets", "audit_log": "/a"}
    shown = form_of("a", "b", fleet="lab", **flags)
    assert shown["description"] == (
        "Runs read-only commands over SSH on 2 hosts. "
        "Built in: --ask '^cat' --redact secrets --audit-log /a"
    )
    assert "\n    Hosts:   a, b\n    Tools:   read" in shown["long_description"]
    form = shown["user_config"]
    assert not form.keys() & {"tools", "audit_log"}
    assert "the read tool" in form["mcp_a_sudo_password"]["description"]
    assert "mcp_a_sudo_password" not in form_of("a", fleet="lab", wrapper="srt")["user_config"]


def test_a_bare_name_needs_a_host_and_answers_travel_as_variables(build):
    extension = Extension(build())
    assert extension.launch_line() is None
    answers = {"host": "me@192.0.2.7", "password": 'p"\\é', "port": ""}
    line = extension.launch_line(**answers)
    assert line["env"]["MCP_BOX_PASSWORD"] == 'p"\\é'
    assert line["args"] == extension.launch_line(host="other")["args"]
    settings = extension.settings(**answers)
    assert [settings[key] for key in ("user", "port", "password")] == ["me", "-", "***"]


@pytest.mark.parametrize(("hosts", "secrets"), [(2, 6), (10, 10), (30, 0)])
def test_a_fleets_form_asks_for_secrets_host_by_host(build, tmp_path, hosts, secrets):
    config = tmp_path / "hosts.toml"
    config.write_text("".join(f'[hosts.web-{n}]\nhost = "192.0.2.{n}"\n' for n in range(hosts)))
    extension = Extension(build("--from", config, "--fleet", "box", "--timeout", "9"))
    variables = set(extension.launch_line()["env"]) - set(extension.env)
    assert {v for v in variables if "_WEB_" not in v and v.startswith("MCP_")} == {
        *(f"MCP_BOX_{key}" for key in ("DESCRIPTION", "TOOL_NAME", "TOOLS", "AUDIT_LOG")),
        *(f"MCP_BOX_{key}" for key in ("LOOK_ONLY", "ASK_FIRST", "TIMEOUT", "CWD")),
    }
    assert sum(field["sensitive"] for field in extension.form.values()) == secrets
    assert ("MCP_WEB_1_PASSWORD" in variables) == bool(secrets)
    assert not any(field.get("default") for field in extension.form.values())


@pytest.mark.anyio
async def test_the_launch_line_runs_a_command(build, account, sshd):
    built = build(*login_flags(account, sshd))
    line = Extension(built).launch_line(audit_log="calls.jsonl")
    async with Client(StdioServerParameters(**line)) as client:
        result = await client.call_tool("box", {"command": "whoami"})
    lines = result.content[0].text.splitlines()
    assert (lines[0], lines[-1]) == (account.name, "[exit 0]")
    assert "whoami" in (built.home / "calls.jsonl").read_text()
