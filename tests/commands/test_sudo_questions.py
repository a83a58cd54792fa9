"""Which of sudo's questions get the password, and what becomes of the others."""

import sys
from pathlib import Path

import pytest

from commands.test_sudo import grant  # noqa: F401
from support.bundles import job_id
from support.hosts import sh

pytestmark = pytest.mark.anyio

KEY = "00112233445566778899"
PASSWORD = "auth required pam_unix.so"


@pytest.fixture
def serve(bundle_for, account):
    bundle = bundle_for()
    return lambda password=account.password: bundle.serve(env={"MCP_BOX_SUDO_PASSWORD": password})


@pytest.fixture
def pam(account, grant):  # noqa: F811
    """`pam(*lines)` says how this account's sudo authenticates."""
    service = Path("/etc/pam.d", account.name)

    def write(*lines):
        rest = [f"{kind} required pam_permit.so" for kind in ("account", "session")]
        service.write_text("\n".join([*lines, *rest, ""]))
        grant(defaults=f"pam_service={account.name}")

    yield write
    service.unlink(missing_ok=True)


async def test_sudo_under_timeout_is_told_a_form_that_works(serve, grant):  # noqa: F811
    grant(defaults="timestamp_timeout=0")
    async with serve() as box:
        assert "Write `sudo timeout ...`" in await box.text("echo x | timeout 60 sudo cat")
        assert await box.text("echo x | sudo timeout 60 cat") == "x\n[exit 0]"


@pytest.mark.parametrize("defaults", ["use_pty", "!use_pty", "pwfeedback"])
async def test_sudos_that_ask_at_the_same_time(serve, grant, defaults):  # noqa: F811
    grant(defaults=f"{defaults},timestamp_timeout=0")
    async with serve() as box:
        for command in ("sudo id -u | sudo cat | sudo cat; sudo id -u", "sudo id -u & sudo id -u"):
            assert await box.text(f"{command}; wait") == "0\n0\n[exit 0]"
        shell = job_id(await box.text("bash --norc", terminal=True))
        for steps in range(0, 10_000, 1000):  # the second reaches its prompt later and later
            second = f"(for ((i = {steps}; i--;)); do :; done; exec sudo tr r R)"
            typed = f"sudo id -un | {second}; stty -a | grep -o ' -*echo '; echo $((6 * 7))up\n"
            text = await box.text(job=shell, stdin=typed, until="42up")
            assert "Root" in text and "\n echo" in text and "Sorry" not in text


async def test_a_program_that_computes_beside_sudo_goes_on(serve, grant):  # noqa: F811
    grant()
    async with serve() as box:
        command = "sudo id -u | (until read -t 0; do :; done; cat)"
        assert await box.text(command) == "0\n[exit 0]"


async def test_another_reader_gets_neither_the_password_nor_in_its_way(serve, grant, account):  # noqa: F811
    grant()
    async with serve() as box:
        text = await box.text("cat /dev/tty | sudo tee got; sudo id -u")
        assert text == "0\n[exit 0]" and (account.home / "got").read_text() == ""
        job = job_id(await box.text("cat | sudo tee got", terminal=True, until="typed for you"))
        await box.text(job=job, stdin="mine\n\x04", until="never")
        assert (account.home / "got").read_text() == "mine\n"


async def test_sudo_in_other_settings(serve, grant):  # noqa: F811
    async with serve() as box:
        for defaults, command in [
            # This is how sudo-rs asks: key by key, with our prompt inside its own.
            ("pwfeedback", 'SUDO_PROMPT="[sudo: $SUDO_PROMPT] Password: " sudo id -u'),
            ("use_pty", "timeout 60 sudo -k true; timeout 60 sudo -k true; sudo -k id -u"),
            ("use_pty", "stty -echo </dev/tty; sudo -k true; sudo -k id -u"),
            ("use_pty", "env -i sudo id -u"),
        ]:
            grant(defaults=defaults)
            assert await box.text(command) == "0\n[exit 0]", command
        for defaults in ("use_pty", "!use_pty"):
            grant(defaults=defaults)
            text = await box.text("sudo sh -c 'printf Sure? >/dev/tty; read a </dev/tty; exit 3'")
            assert "Sure?" in text and text.endswith("[exit 3]")


@pytest.mark.parametrize(
    ("defaults", "command"), [("passwd_tries=1", "sudo id"), ("use_pty", "sudo id | sudo cat")]
)
async def test_a_wrong_password_is_noticed(serve, grant, defaults, command):  # noqa: F811
    grant(defaults=defaults)
    async with serve("not-this-one") as box:
        assert "not tried again" in await box.text(command)
        assert "incorrect" not in await box.text("sudo id")


async def test_a_second_question_is_no_rejection(serve, pam, account, tmp_path):
    users = tmp_path / "oath"
    users.write_text(f"HOTP {account.name} - {KEY}\n")
    code = f"auth required pam_oath.so usersfile={users} window=9"
    async with serve() as box:
        for count, order in enumerate([(PASSWORD, code), (code, PASSWORD)]):
            pam(*order)
            for text in (await box.text("sudo id"), await box.error("id", sudo=True)):
                assert "more than the password" in text and "One-time password" in text
            text = await box.text("sudo id -un", terminal=True)
            assert "One-time password" in text and "[waiting for a password" in text
            job = job_id(text)
            await box.text(job=job, stdin="000000\n", until="again(?s:.*)One-time")
            right = sh("oathtool", "-c", str(count), KEY)
            text = await box.text(job=job, stdin=right, until="never")
            assert text.endswith("root\n[exit 0]") and "rejected" not in text
        pam(PASSWORD)
        assert await box.text("sudo id -u") == "0\n[exit 0]"


async def test_notices_come_once_and_stay_out_of_stdout(bundle_for, pam, account):
    pam("auth optional pam_exec.so stdout /bin/echo Mind the gap", PASSWORD)
    env = {"MCP_BOX_SUDO_PASSWORD": account.password}
    async with bundle_for("--result", "json").serve(env=env) as box:
        for call in ({"command": "sudo id -u"}, {"command": "id -u", "sudo": True}):
            result = (await box.call(**call)).structured_content
            assert (result["stdout"], result["stderr"]) == ("0\n", "Mind the gap\n")


async def test_the_hint_does_not_depend_on_the_language(bundle_for, grant):  # noqa: F811
    grant()
    async with bundle_for().serve() as box:
        for language in ("zh_CN", "ja"):
            text = await box.text(f"LC_ALL=C.UTF-8 LANGUAGE={language} sudo id")
            assert "is required" not in text and "MCP_BOX_SUDO_PASSWORD" in text


async def test_keys_in_a_terminal_that_runs_sudo(serve, grant):  # noqa: F811
    grant()
    async with serve() as box:
        shell = job_id(await box.text("bash --norc", terminal=True))
        waits = "echo $((1 + 1))up; while :; do sleep 0.1; done"
        slow_to_end = f"sudo sh -c 'trap \"sleep 1; exit\" INT; {waits}'\n"
        text = await box.text(job=shell, stdin=slow_to_end, until="2up")
        assert "[sudo] password: (typed for you)\n" in text
        text = await box.text(job=shell, stdin="\x03echo $((6 * 7))\n", until="42")
        assert "until matched" in text

        await box.text(job=shell, stdin="cat\n")
        text = await box.text(job=shell, stdin="\x1a", until="Stopped")
        assert "until matched" in text and "Ctrl-Z" not in text
        alone = job_id(await box.text("cat", terminal=True))
        assert "Ctrl-Z does nothing" in await box.text(job=alone, stdin="\x1a")


ASKED = """
import json, sys
from ssh_mcp_server.remote import job, loop, spawn
import os, pwd
user = pwd.getpwnam(sys.argv[1])
events = loop.Loop()
for command in sys.argv[2:]:
    asking = job.Job(events, {"job": "0_1", "terminal": True}, "utf-8")
    argv = ["setpriv", f"--reuid={user.pw_uid}", "sh", "-c", command]
    program = spawn.Program(argv, {"PATH": "/usr/bin"}, "/", [], True)
    asking.start(spawn.Spawner(events), program, b"", False)
    answer = {}
    while answer.get("waiting") != "password":
        events.timer(lambda: None, 0.01)
        events.step()
        answer = asking.terminal.report(asking.terminal.waiting())
    print(answer.get("asker"), answer.get("prompt"))
    asking.terminal.hang_up()
"""


def test_who_asks_is_reported_only_for_the_real_program(account, grant):  # noqa: F811
    """In a process of its own, since the supervisor's loop reaps every child."""
    grant()
    fake = account.write("sudo", "#!/bin/bash\nread -sp '[sudo] password: '\n", 0o755)
    said = sh(sys.executable, "-c", ASKED, account.name, "sudo id", "su", fake, timeout=60)
    assert said.splitlines() == [
        f"sudo [sudo] password for {account.name}: ",
        "su Password: ",
        "None None",
    ]


@pytest.mark.quick
def test_a_revoked_terminal_is_left_alone():
    """macOS revokes it when its first process ends. Closing the slave reads the same on Linux."""
    script = """if True:
        import os
        from ssh_mcp_server.remote import job, loop
        from ssh_mcp_server.remote.terminals import sudo
        events = loop.Loop()
        prompts = sudo.SudoPrompts(events, job.Job(events, {"job": "0_1"}, "utf-8"), "secret")
        os.close(prompts._terminal.slave)
        end, steps = events.timer(lambda: None, 0.3), 0
        while end.is_set:
            events.step()
            steps += 1
        print(steps)"""
    assert int(sh(sys.executable, "-c", script, timeout=20)) < 5


async def test_a_question_that_met_the_end_of_input_points_to_a_terminal(bundle_for):
    async with bundle_for().serve() as box:
        for command, points in [
            ("apt-get -o Debug::NoLocking=1 -o Dir::Cache=$HOME -d remove tcsh", True),
            ("python3 -c 'input(\"Name? \")'", True),
            ("printf 'Go on (y|n)? '; read answer || echo Aborted", True),
            ("printf 'Go on [y/N]? '; yes | head -n 1; echo done", False),
            ("echo 'The log says: EOF when reading a line'", False),
        ]:
            assert ("terminal: true" in await box.text(command)) == points, command
