import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ssh_mcp_server.clients import json_text
from ssh_mcp_server.clients.entries import flags_of
from support.hosts import PARTS, sh

FILES = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
}
COMMENTED = """// mine
{
\t"servers": { // all of them
\t\t/* "box": {}, */
\t\t"other": {"url": "https://example.com/é//x",}, // why
\t},
\t"inputs": []
}
"""
TOML = """# mine
model = 'x' # why

[mcp_servers.other]
command = "y"

# about profiles
[profiles.a]
"""
WITH_CLIENTS = {
    "PATH": f"{PARTS}/clients/bin:{PARTS}/conda/bin:/usr/bin:/bin",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}


@pytest.fixture(scope="module")
def built(build):
    return build("--host", "alias")


@pytest.fixture
def verb(built, tmp_path):
    return lambda *args, **env: built.verb(*args, env={"HOME": str(tmp_path), **env})


def servers(client, path):
    parse = tomllib.loads if client == "codex" else json_text.parse
    return parse(path.read_text()).get(FILES[client][1], {})


@pytest.mark.parametrize("client", FILES)
def test_install_update_and_uninstall(verb, built, tmp_path, client):
    path = tmp_path / FILES[client][0]
    assert str(path) in verb("install", client, "--deny", "rm", MCP_BOX_PASSWORD="hunter2").stdout
    assert "hunter2" not in path.read_text() and path.stat().st_mode & 0o777 == 0o600
    wrapper = "env 'A=\"é\\'"
    looser = ("install", client, "--wrapper", wrapper, "--key", "id", "--install-key")
    before = path.read_bytes()
    assert "--deny rm would be lost" in verb(*looser).stderr and path.read_bytes() == before
    again = verb(*looser, "--replace")
    assert "No longer set there: --deny" in again.stdout
    [entry] = servers(client, path).values()
    copy = Path(entry["args"][2])
    assert tmp_path in copy.parents and copy.stat().st_size < 50_000
    shown = sh(entry["command"], *entry["args"], "config", env=built.env)
    assert wrapper in shown and str(Path("id").absolute()) in shown
    assert "Removed" in verb("uninstall", client).stdout
    assert servers(client, path) == {} and not list(copy.parents[1].glob("*/*"))
    assert "nothing changed" in verb("uninstall", client).stdout


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("client", "text"), [("vscode", COMMENTED), ("codex", TOML)])
def test_everything_else_stays_as_it_was(verb, tmp_path, client, text, newline):
    real, link = tmp_path / "dotfile", tmp_path / "link"
    real.write_bytes(before := text.replace("\n", newline).encode())
    real.chmod(0o640)
    link.symlink_to(real)
    verb("install", client, "--config", link)
    assert servers(client, real).keys() == {"box", "other"}
    assert (tmp_path / "link.ssh-mcp.bak").read_bytes() == before
    assert real.read_bytes().count(b"\n") == real.read_bytes().count(newline.encode())
    verb("uninstall", client, "--config", link)
    assert real.read_bytes() == before
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(verb, tmp_path, encoding):
    path = tmp_path / "config.json"
    path.write_text('{"theme": "é"}', encoding)
    verb("install", "claude-desktop", "--config", f'"{path}"')
    assert json.loads(path.read_text()).keys() == {"theme", "mcpServers"}


@pytest.mark.parametrize("client", ["cursor", "codex"])
def test_an_update_keeps_what_the_user_added(verb, tmp_path, client):
    path = tmp_path / "config"
    path.write_text(
        {
            "cursor": '{"mcpServers": {"box": {"args": ["box.pyz"], // mine\n"env": {"A": "b"}}}}',
            "codex": '[mcp_servers.box]\nargs = ["box.pyz"]\n# mine\n[mcp_servers.box.env]\nA="b"',
        }[client]
    )
    assert "Updated" in verb("install", client, "--config", path).stdout
    entry = servers(client, path)["box"]
    assert entry["env"] == {"A": "b"} and entry["args"][0] == "-I" and "mine" in path.read_text()


@pytest.mark.parametrize(
    ("client", "content", "cause"),
    [
        ("claude-desktop", b'{"mcpServers": {},}', "line 1"),
        ("vscode", b'{"servers": {} /* open', "line 1"),
        ("cursor", b"[]", "table of servers"),
        ("cursor", b'{"mcpServers": []}', "table of servers"),
        ("cursor", b'{"mcpServers": {}, "mcpServers": {}}', "twice"),
        ("cursor", b'{"a": "\xe9"}', "utf-8"),
        pytest.param("cursor", b"[" * 100_000, "recursion", id="deep"),
        ("cursor", b'{"mcpServers": {"box": {"command": "npx"}}}', "another server named box"),
        ("codex", b"[mcp_servers", "table declaration"),
    ],
)
def test_a_file_that_is_not_understood_is_named_and_left(verb, tmp_path, client, content, cause):
    path = tmp_path / "config"
    path.write_bytes(content)
    done = verb("install", client, "--config", path)
    assert done.returncode == 1 and str(path) in done.stderr and cause in done.stderr
    assert path.read_bytes() == content and not list(tmp_path.rglob("*.pyz"))


@pytest.mark.parametrize(
    ("client", "own_limit", "flags", "longest_wait", "limit"),
    [
        ("gemini", None, [], "3600", 3_610_000),
        ("gemini", 120_000, [], "110", 120_000),
        ("gemini", 20_000, [], None, 20_000),
        ("gemini", 120_000, ["--longest-wait", "7200"], "7200", 7_210_000),
        ("claude-desktop", None, [], None, None),
    ],
)
def test_the_longest_wait_fits_the_clients_limit(
    verb, tmp_path, client, own_limit, flags, longest_wait, limit
):
    path, entry = tmp_path / "config", {"args": ["box.pyz"], "timeout": own_limit}
    path.write_text(json.dumps({"mcpServers": {"box": entry}}))
    for _ in range(2):
        assert "No longer" not in verb("install", client, "--config", path, *flags).stdout
        entry = servers(client, path)["box"]
        assert (flags_of(entry).get("longest_wait"), entry["timeout"]) == (longest_wait, limit)


def test_a_projects_link_does_not_redirect_the_backup(verb, tmp_path):
    (tmp_path / "rc").write_text("mine")
    (tmp_path / ".mcp.json").write_text("{}")
    (tmp_path / ".mcp.json.ssh-mcp.bak").symlink_to("rc")
    assert verb("install", "claude-code", "--config", tmp_path / ".mcp.json").returncode == 0
    assert (tmp_path / "rc").read_text() == "mine"


def test_text_that_a_client_would_expand_is_refused(verb):
    assert "take for a variable" in verb("install", "cursor", "--cwd", "${HOME}/x").stderr
    assert "take for a variable" in verb("install", "gemini", "--deny", "$HOME").stderr


def test_a_bundle_with_fewer_limits_does_not_replace_an_entry(verb, build, tmp_path):
    guarded = build("--host", "alias", "--wrapper", "srt")
    guarded.verb("install", "cursor", env={"HOME": str(tmp_path)})
    refused = verb("install", "cursor")
    assert refused.returncode == 1 and "--wrapper srt would be lost" in refused.stderr
    entry = servers("cursor", tmp_path / ".cursor/mcp.json")["box"]
    assert " srt " in sh(entry["command"], *entry["args"], "config", env=guarded.env)
    assert verb("install", "cursor", "--wrapper", "srt nice").returncode == 0


def test_install_says_how_a_secret_will_arrive(verb):
    secret = {"MCP_BOX_PASSWORD": "hunter2"}
    assert "keychain, or set MCP_BOX_PASSWORD" in verb("install", "codex").stdout
    assert "password" not in verb("install", "codex").stdout
    assert "password" not in verb("install", "cursor", "--key", "~/id").stdout
    assert "Set it wherever you start Codex" in verb("install", "codex", **secret).stdout
    assert "would rewrite" in verb("install", "gemini", MCP_BOX_PASSWORD="a$b").stdout
    shown = verb("install", "claude-desktop", **secret).stdout
    assert "does not see this shell's variables" in shown and "hunter2" not in shown


def test_a_fleets_entry_lists_its_hosts_secrets(build):
    fleet = build("web1", "web2", "--fleet", "box")
    assert "set MCP_<HOST>_PASSWORD" in fleet.verb("install", "gemini").stdout
    listed = servers("gemini", fleet.home / ".gemini/settings.json")["box"]["env"]
    assert listed["MCP_WEB2_PASSWORD"] == "${MCP_WEB2_PASSWORD:-}"


def test_one_name_in_two_projects_keeps_two_hosts(verb, build, tmp_path):
    verb("install", "cursor", "--config", tmp_path / "a.json")
    other = build("--host", "elsewhere")
    other.verb("install", "cursor", "--config", tmp_path / "b.json", env={"HOME": str(tmp_path)})
    entry = servers("cursor", tmp_path / "a.json")["box"]
    assert "alias" in sh(entry["command"], *entry["args"], "config", env=other.env)


def test_installs_at_once_lose_nothing(build, tmp_path):
    def install(built):
        built.verb("install", "cursor", env={"HOME": str(tmp_path)})

    with ThreadPoolExecutor() as pool:
        list(pool.map(install, [build(name=name) for name in "abcd"]))
    assert servers("cursor", tmp_path / ".cursor/mcp.json").keys() == set("abcd")


def test_the_stores_claude_desktop_comes_first(verb, tmp_path):
    folder = tmp_path / "Packages/Claude_abc/LocalCache/Roaming/Claude"
    folder.mkdir(parents=True)
    verb("install", "claude-desktop", LOCALAPPDATA=str(tmp_path))
    assert "box" in servers("claude-desktop", folder / "claude_desktop_config.json")


def test_claude_code_is_changed_through_its_own_command(verb, build, tmp_path):
    path, env = tmp_path / ".claude.json", WITH_CLIENTS | {"HOME": str(tmp_path)}
    for timeout in ("5", "6"):
        assert verb("install", "claude-code", "--timeout", timeout, **env).returncode == 0
    assert "firstStartTime" in path.read_text()
    shown = sh("claude", "mcp", "get", "box", env=env, cwd=tmp_path)
    assert servers("claude-code", path)["box"]["timeout"] == 3_610_000
    assert "--timeout=6" in shown and "Connected" in shown
    refused = build(name="workspace").verb("install", "claude-code", env=env)
    assert refused.returncode == 1 and "reserved" in refused.stderr
    verb("uninstall", "claude-code", **env)
    assert servers("claude-code", path) == {} and not list(tmp_path.rglob("*.pyz"))


def test_codex_reads_the_entry_and_passes_the_agent_on(verb, tmp_path):
    verb("install", "codex")
    shown = sh("codex", "mcp", "get", "box", "--json", env=WITH_CLIENTS | {"HOME": tmp_path})
    assert {"SSH_AUTH_SOCK", "MCP_BOX_PASSWORD"} <= set(json.loads(shown)["transport"]["env_vars"])
    assert json.loads(shown)["tool_timeout_sec"] == 3610


def test_gemini_starts_the_bundle_with_the_variables_that_it_would_hide(verb, tmp_path):
    verb("install", "gemini")
    path, seen = tmp_path / FILES["gemini"][0], tmp_path / "seen"
    entry = servers("gemini", path)["box"]
    entry["args"][:0] = ["-c", f'env >{seen}; exec "$@"', "sh", entry["command"]]
    path.write_text(json.dumps({"mcpServers": {"box": entry | {"command": "/bin/sh"}}}))
    env = WITH_CLIENTS | {"HOME": tmp_path, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    given = {"MCP_BOX_PASSWORD": 'a "b" #c', "SSH_AUTH_SOCK": "/agent"}
    sh("gemini", "mcp", "list", env=env | given, cwd=tmp_path)
    passed = dict(line.split("=", 1) for line in seen.read_text().splitlines())
    assert given.items() <= passed.items() and passed["MCP_BOX_SUDO_PASSWORD"] == ""


@pytest.mark.anyio
async def test_every_tool_of_a_long_named_bundle_fits_every_client(build):
    groups = "command,read,files,docker,git,ping"
    bundle = build("--host", "alias", "--tools", groups, name="web-" * 15 + "last")
    bundle.verb("install", "cursor")
    [key] = servers("cursor", bundle.home / ".cursor/mcp.json")
    async with bundle.serve() as served:
        tools = (await served.client.list_tools()).tools
    assert len(tools) > 6 and max(len(f"mcp_{key}_{tool.name}") for tool in tools) < 64
