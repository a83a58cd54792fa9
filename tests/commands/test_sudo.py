import asyncio
from pathlib import Path

import psutil
import pytest

from support.bundles import job_id
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture
def grant(account):
    rule = Path("/etc/sudoers.d", account.name)

    def write(tag="", commands="ALL", defaults="use_pty"):
        user = account.name
        rule.write_text(f"Defaults:{user} {defaults}\n{user} ALL=(ALL) {tag} {commands}\n")

    yield write
    rule.unlink(missing_ok=True)


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", marker]]


async def test_without_a_password_the_call_says_what_to_do(bundle_for, grant):
    grant()
    async with bundle_for().serve() as box:
        assert "MCP_BOX_SUDO_PASSWORD" in await box.text("sudo id")
        for sudo_rs in (
            "A terminal is required to authenticate",
            "interactive authentication is required",
        ):
            assert "MCP_BOX_SUDO_PASSWORD" in await box.text(f"echo 'sudo-rs: {sudo_rs}' >&2")
        assert "no argument 'sudo'" in await box.error("id", sudo=True)


@pytest.mark.parametrize("tag", ["", "NOPASSWD:"])
async def test_the_password_reaches_only_sudo(bundle_for, account, grant, tag):
    grant(tag)
    env = {"MCP_BOX_SUDO_PASSWORD": account.password}
    async with bundle_for("--wrapper", "nice -n 5", "--deny", "^rmdir").serve(env=env) as box:
        text = await box.text("id -u; nice; pwd; cat", sudo=True, stdin="given\n", cwd="~")
        assert text.startswith(f"0\n5\n{account.home}\ngiven\n") and text.endswith("[exit 0]")
        assert "deny" in await box.error("rmdir nothing", sudo=True)
        assert "Cannot enter" in await box.error("true", sudo=True, cwd="/etc/sudoers.none")
        daemon = f"setsid -f sleep {account.uid}; sleep 99"
        job = job_id(await box.text(daemon, sudo=True, background=True))
        (sleeper,) = await asyncio.to_thread(wait_until, lambda: running(str(account.uid)))
        for process in [sleeper, *account.processes()]:
            for part in ("cmdline", "environ"):
                seen = Path(f"/proc/{process.pid}/{part}")
                assert not seen.exists() or account.password.encode() not in seen.read_bytes()
        assert "timed out" in await box.error(job=job, timeout=0.2)
        assert not running(str(account.uid))


async def test_a_timeout_kills_what_sudo_started(bundle_for, account, grant):
    grant("NOPASSWD:")
    async with bundle_for().serve() as box:
        stubborn = f"sudo sh -c \"trap '' TERM; sleep {account.uid}; :\""
        assert "timed out" in await box.error(stubborn, timeout=1)
        assert not running(str(account.uid))


async def test_a_background_job_does_not_hide_a_wrong_password(bundle_for, grant):
    grant()
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": "not-this-one"}) as box:
        assert "did not accept" in await box.error("true", sudo=True, background=True)


async def test_a_wrong_password_is_tried_once(bundle_for, account, grant):
    grant()
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": "not-this-one"}) as box:
        first = await box.error("touch ran", sudo=True)
        second = await box.error("touch ran", sudo=True)
    assert "did not accept the password" in first and "1 incorrect password attempt" in first
    assert "did not accept the password" in second and "incorrect" not in second
    assert not (account.home / "ran").exists()


@pytest.mark.parametrize("defaults", ["!use_pty", "requiretty", "pwfeedback"])
async def test_plain_sudo_works(bundle_for, account, grant, defaults):
    grant(defaults=defaults)
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": account.password}) as box:
        for command, expected in [
            ("echo x >>ran; sudo id -u; cat ran", "0\nx\n"),
            ("/usr/bin/sudo -u daemon id -un", "daemon\n"),
            ("cat | sudo tee roots | sudo wc -l; stat -c %U roots", "1\nroot\n"),
            ("sudo id -u & wait", "0\n"),
        ]:
            assert await box.text(command, stdin="given\n") == f"{expected}[exit 0]"
        assert await box.text("id -u", sudo=True) == "0\n[exit 0]"
        assert await box.text("sudo true; exit 7") == "[exit 7]"
        assert "timed out" in await box.error(f"sudo sleep {account.uid}", timeout=1.5)
        assert not running(str(account.uid))
        job = job_id(await box.text("bash", terminal=True))
        text = await box.text(job=job, stdin="sudo id -un\n", until="root\n")
        assert "root\n" in text and account.password not in text
        assert (await box.text("id -un", sudo=True, terminal=True)).endswith("root\n[exit 0]")


async def test_sudoers_that_lists_single_commands(bundle_for, account, grant):
    grant(commands="/usr/bin/id")
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": account.password}) as box:
        assert "write sudo in the command" in await box.error("id -u", sudo=True)
        assert await box.text("sudo -p '' id -u") == "0\n[exit 0]"


async def test_only_the_real_sudo_gets_the_password(bundle_for, account, grant):
    grant("NOPASSWD:")
    asking = "import getpass; print('got', getpass.getpass('[sudo] password: '))"
    account.write("bin/sudo", f"#!/usr/bin/python3\n{asking}\n", 0o755)
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": account.password}) as box:
        for command in ("bin/sudo id", "sudo sleep 1 & bin/sudo id; wait"):
            text = await box.text(command)
            assert "EOFError" in text and account.password not in text
        for command in ("bin/sudo id", "sudo bin/sudo id"):
            text = await box.text(command, terminal=True, wait=3)
            assert "job:" in text and "got" not in text


async def test_what_a_sudo_command_leaves_behind_lives_on(bundle_for, account, grant):
    grant()
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": account.password}) as box:
        await box.text(
            "(sleep 1; touch mine) >/dev/null 2>&1 & sudo sh -c 'sleep 1; touch roots' &"
        )
        await box.text("nohup sudo -k touch later >log 2>&1 &")
        for name in ("mine", "roots", "later"):
            await asyncio.to_thread(wait_until, (account.home / name).exists)


async def test_plain_sudo_tries_a_wrong_password_once(bundle_for, grant):
    grant()
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": "not-this-one"}) as box:
        first, second = await box.text("sudo id"), await box.text("sudo id")
    assert "1 incorrect password attempt" in first and "incorrect" not in second
    assert "not tried again" in first and "not tried again" in second


async def test_input_for_a_terminal_is_never_taken_for_the_password(bundle_for, account, grant):
    grant(defaults="use_pty,timestamp_timeout=0")
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": account.password}) as box:
        for command, as_root in (("sudo sed 's/^/got /;q'", False), ("sed 's/^/got /;q'", True)):
            text = await box.text(command, terminal=True, sudo=as_root, stdin="it\n", until="got")
            assert "got it" in text and "Sorry" not in text
        job = job_id(await box.text("bash --norc", terminal=True))
        text = await box.text(job=job, stdin="sudo id -un\necho $((6 * 7))\n", until="42")
        assert "root\n" in text and "42" in text and "Sorry" not in text
        for number, lines in enumerate(
            [
                "sudo tee f >/dev/null <<END\nalpha\nEND\n",
                "for i in 1; do\nsudo true\ndone\n",
                "sudo sleep 2\n",
            ]
        ):
            typed = f"{lines}echo done $((0 + {number}))\n"
            text = await box.text(job=job, stdin=typed, until=f"done {number}")
            assert "[until matched]" in text and "Sorry" not in text
        await box.text(job=job, stdin="sudo tee f\n" + "sudo step\n" * 40 + "\x04")
        await asyncio.to_thread(
            wait_until, lambda: (account.home / "f").read_text() == "sudo step\n" * 40
        )


async def test_a_stop_kills_a_daemon_that_plain_sudo_started(bundle_for, account, grant):
    grant()
    async with bundle_for().serve(env={"MCP_BOX_SUDO_PASSWORD": account.password}) as box:
        daemon = f"sudo setsid -f sleep {account.uid} >/dev/null 2>&1 </dev/null; echo up; sleep 99"
        job = job_id(await box.text(daemon, until="up"))
        await asyncio.to_thread(wait_until, lambda: running(str(account.uid)))
        assert "[stopped]" in await box.text(job=job, stop=True)
        assert not running(str(account.uid))


@pytest.mark.parametrize("rest", [">/dev/null 2>&1 &", ">/dev/null 2>&1 & (sleep 1; echo late) &"])
def test_the_run_verb_waits_only_for_work_that_holds_its_output(bundle_for, account, grant, rest):
    grant()
    env = {"MCP_BOX_SUDO_PASSWORD": account.password}
    done = bundle_for("--timeout", 60).verb("run", f"sudo true; sleep 9009 {rest}", env=env)
    assert done.returncode == 0 and ("late" in done.stdout) == ("late" in rest)
    assert account.processes("sleep 9009")
