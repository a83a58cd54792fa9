"""An unused server answers from its record, and nobody can tell."""

import contextlib
import json
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from ssh_mcp_server.records import keychain, state
from ssh_mcp_server.settings import Settings

pytestmark = pytest.mark.anyio


def has_sdk(bundle):
    [server] = [p for p in psutil.Process().children() if str(bundle.pyz) in p.cmdline()]
    return "pydantic_core" in Path(f"/proc/{server.pid}/maps").read_text()


async def listing(bundle, *flags, **options):
    async with bundle.serve(*flags, **options) as box:
        tools = await box.client.list_tools()
        return tools.model_dump_json(), has_sdk(bundle)


def record_file(bundle):
    return bundle.home / ".local/share/ssh-mcp/openings" / f"{bundle.name}.json"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_second_start_loads_the_sdk_only_for_a_call(bundle_for, sshd, mode):
    bundle = bundle_for()
    first, loaded = await listing(bundle, mode=mode)
    assert loaded
    logins = sshd.logins()
    async with bundle.serve(mode=mode) as box:
        assert (await box.client.list_tools()).model_dump_json() == first
        assert not has_sdk(bundle) and sshd.logins() == logins
        assert await box.text("echo hi") == "hi\n[exit 0]"
        assert has_sdk(bundle) and sshd.logins() == logins + 1


async def test_each_change_of_settings_is_seen_and_no_secret_is_stored(build, monkeypatch):
    bundle = build()
    seen = [(await listing(bundle))[0]]

    async def changed(*flags, **env):
        tools, loaded = await listing(bundle, *flags, env=env)
        assert loaded and tools not in seen
        seen.append(tools)

    await changed("--tool-name", "other")
    await changed(MCP_BOX_DESCRIPTION="A lab.")
    unset = {"MCP_BOX_SUDO_PASSWORD": "${user_config.sudo_password}"}
    assert (await listing(bundle, env=unset))[0] == seen[0]
    await changed(MCP_BOX_SUDO_PASSWORD="first-secret")
    assert await listing(bundle, env={"MCP_BOX_SUDO_PASSWORD": "other"}) == (seen[-1], False)
    assert await listing(bundle) == (seen[0], False)
    assert "first-secret" not in record_file(bundle).read_text()

    monkeypatch.setattr(state, "folder", lambda: record_file(bundle).parents[1])
    state.write_json(state.answers_file("box"), {"settings": {"host": "elsewhere"}})
    await changed()
    keychain._list(Settings("box", host="elsewhere"), {"sudo_password"})
    assert (await listing(bundle))[1]

    rebuilt = build("--description", "Rebuilt.")
    rebuilt.env = bundle.env
    assert "Rebuilt." in (await listing(rebuilt))[0]


async def test_a_fleets_record_follows_its_hosts(build, tmp_path, monkeypatch):
    inventory = tmp_path / "hosts.toml"
    inventory.write_text('[hosts.web]\nhost = "web.test"\n[hosts.retired]\nhost = "old.test"\n')
    bundle = build("--fleet", "box", "--from", inventory, "--tools", "command,hosts")
    first, _ = await listing(bundle)
    assert await listing(bundle) == (first, False) and "sudo" not in first
    monkeypatch.setattr(state, "folder", lambda: record_file(bundle).parents[1])
    keychain._list(Settings("web", host="web.test"), {"sudo_password"})
    assert "sudo" in (await listing(bundle))[0]
    state.write_json(state.fleet_file("box"), {"removed": ["retired"]})
    assert "retired" in first and "retired" not in (await listing(bundle))[0]


async def test_a_damaged_or_stale_record_is_replaced(build):
    bundle = build("--description", "Right.")
    right, _ = await listing(bundle)
    file = record_file(bundle)
    whole = file.read_text()
    [(configuration, answers)] = json.loads(whole)["configurations"].items()
    nulls = [{configuration: dict.fromkeys(answers, null)} for null in (None, {"result": None})]
    for damaged in ["", whole[:50], 7, {configuration: [1]}, *nulls]:
        record = {"format": 1, "configurations": damaged}
        file.write_text(damaged if isinstance(damaged, str) else json.dumps(record))
        assert await listing(bundle) == (right, True)
    file.write_text(whole.replace("Right.", "Wrong."))
    async with bundle.serve() as box:
        await box.client.list_tools()
        await box.call(command="true")
    assert await listing(bundle) == (right, False)


@contextlib.contextmanager
def conversation(bundle):
    with subprocess.Popen(bundle.argv, env=bundle.env, stdin=-1, stdout=-1, text=True) as process:

        def ask(method, **params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield process, ask
        process.stdin.close()
        assert process.stdout.read() == "" and process.wait() == 0


def hello(version):
    client = {"name": "test", "version": "1"}
    return {"protocolVersion": version, "capabilities": {}, "clientInfo": client}


def test_a_replay_equals_the_sdk_even_for_a_client_that_breaks_the_rules(build):
    bundle = build()

    def talk(version):
        with conversation(bundle) as (_, ask):
            answers = [ask("ping"), ask("tools/list"), ask("initialize", **hello(version))]
            answers += [ask("tools/list"), ask("prompts/list"), ask("ping"), ask("ping")]
            loaded = has_sdk(bundle)
            return [*answers, ask("tools/call", name="other"), ask("tools/list")], loaded

    old, new = talk("2024-11-05"), talk("2025-11-25")
    assert old[1] and new[1] and old != new
    assert "error" in old[0][1] and "result" in old[0][3]
    assert talk("2024-11-05") == (old[0], False) and talk("2025-11-25") == (new[0], False)


def test_a_refused_handshake_does_not_spoil_the_record(build):
    bundle = build()
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    for is_first in (True, False):
        with conversation(bundle) as (_, ask):
            ask("server/discover", _meta=meta)
            assert not is_first or ask("initialize", **hello("2025-11-25"))["error"]
            assert ask("tools/list", _meta=meta | {"progressToken": int(is_first)})["result"]
            assert has_sdk(bundle) == is_first


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_an_idle_server_ends_cleanly(build, how):
    bundle = build()
    for _ in range(2):
        with conversation(bundle) as (process, ask):
            ask("initialize", **hello("2025-11-25"))
            process.send_signal(how)
            assert process.wait(30) == 0


async def test_a_refused_first_call_makes_no_login(bundle_for, sshd):
    bundle = bundle_for("--deny", "uptime")
    await listing(bundle)
    logins = sshd.logins()
    async with bundle.serve() as box:
        assert "Refused" in await box.error("uptime")
    assert sshd.logins() == logins
