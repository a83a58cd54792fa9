import os
import pty
import signal
import subprocess
import sys
import termios

import pytest

pytestmark = pytest.mark.quick
PROGRAM = """
import asyncio
from ssh_mcp_server.person import Terminal

async def main():
    terminal = Terminal()
    questions = terminal.ask("Code\\x1b[2K:"), terminal.approve("-rf?")
    print(await asyncio.gather(*questions, return_exceptions=True))

asyncio.run(main())
"""


def start(stdin, **env):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        env=env,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 1000)
    return seen


@pytest.fixture
def terminal():
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


@pytest.mark.parametrize(("typed", "approved"), [(b"Y\n", True), (b"\n", False), (b"\x04", False)])
def test_questions_take_turns_and_a_secret_is_not_shown(terminal, typed, approved):
    ours, theirs = terminal
    os.write(ours, b"y\ny\n")  # typed before the question
    process = start(theirs)
    read_until(ours, b"Code\\x1b[2K: ")
    os.write(ours, b"s3cret\n")
    assert b"s3cret" not in read_until(ours, b"[y/N] ")
    os.write(ours, typed)
    assert process.communicate()[0] == f"['s3cret', {approved}]\n"


def test_an_interrupt_turns_echo_back_on(terminal):
    process = start(terminal[1])
    read_until(terminal[0], b"Code")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert termios.tcgetattr(terminal[1])[3] & termios.ECHO


def test_piped_input_is_never_an_answer():
    assert start(subprocess.PIPE).communicate("y\ny\n")[0] == "[CannotAsk(), False]\n"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('[ "$SSH_ASKPASS_PROMPT$1" = "confirm -rf?" ] || echo "$1"', ["Code\\x1b[2K:", True]),
        ('echo "a password$MCP_BOX_PASSWORD"', ["a password", False]),
        ("echo yes; exit 1", [None, False]),
    ],
)
def test_askpass_stands_in_for_a_terminal(tmp_path, script, expected):
    askpass = tmp_path / "askpass"
    askpass.write_text(f"#!/bin/sh\n{script}\n")
    askpass.chmod(0o700)
    process = start(subprocess.DEVNULL, SSH_ASKPASS=str(askpass), MCP_BOX_PASSWORD="leaked")
    assert process.communicate()[0] == f"{expected}\n"
