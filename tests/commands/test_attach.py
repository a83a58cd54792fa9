"""The person's verbs for jobs, on a real pseudo-terminal beside a running server."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time

import pytest

from commands.test_small_hosts import confine, dash
from ssh_mcp_server.jobs import for_person
from ssh_mcp_server.jobs.in_process import InProcess
from ssh_mcp_server.jobs.job import Job
from ssh_mcp_server.person.console import Console, Escape
from ssh_mcp_server.results.live import Drawing
from ssh_mcp_server.runner import Runner
from ssh_mcp_server.runner.attached import Attached, was_echoed
from ssh_mcp_server.settings import Settings
from support.bundles import job_id, login_flags
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


class Window:
    """A verb that runs on a terminal of 24 rows and 80 columns."""

    def __init__(self, bundle, *args):
        self.ours, self.theirs = pty.openpty()
        termios.tcsetwinsize(self.ours, (24, 80))
        self.usual = termios.tcgetattr(self.theirs)
        self.shown, self._unread = "", ""
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        argv = ["setsid", "--ctty", *bundle.argv, *map(str, args)]
        self.process = subprocess.Popen(argv, env=bundle.env, **ends)

    def expect(self, pattern):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, self._unread)):
            assert time.monotonic() < deadline, self.shown
            if select.select([self.ours], [], [], 1)[0]:
                text = os.read(self.ours, 1 << 16).decode(errors="replace")
                self.shown, self._unread = self.shown + text, self._unread + text
        self._unread = self._unread[found.end() :]

    def type(self, keys, then=""):
        os.write(self.ours, keys.encode())
        self.expect(then)

    def ends_with(self):
        status = self.process.wait(60)
        assert termios.tcgetattr(self.theirs) == self.usual
        return status

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)
        os.close(self.theirs)


@pytest.fixture
def attach(cleanup):
    return lambda bundle, *args: cleanup(Window(bundle, "attach", *args))


def lines_of(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


async def test_the_person_takes_over_a_shell_and_gives_it_back(
    bundle_for, account, attach, tmp_path
):
    log = tmp_path / "audit"
    bundle = bundle_for("--audit-log", log)
    async with bundle.serve() as box:
        job = job_id(await box.text("PS1='$ ' bash --norc", terminal=True))
        window = attach(bundle, job)
        window.expect(r"Enter ~ \. leaves(?s:.*)\$ ")
        window.type("stty size\r", "24 80")
        termios.tcsetwinsize(window.ours, (30, 300))
        window.type("stty size; echo é\r", "30 200\r\né")
        window.type("echo $((1 + 1))up; sleep 999\r", "2up")
        wait_until(lambda: account.processes("sleep 999"))  # until then, bash swallows Ctrl-C
        window.type("\x03", r"\$ ")
        window.type("read -sp $((2 + 2))word x; echo got ${#x}\r", "4word")
        window.type("open'sesame\r", "got 11")
        # As behind ssh, where the terminal's modes say nothing.
        window.type("stty raw -echo; echo $((3 + 3))raw; head -c 7 >/dev/null; stty sane\r", "6raw")
        window.type("hunter\r", r"\$ ")
        window.type("~.", "still running")
        assert window.ends_with() == 0

        text = await box.text(job=job, stdin="stty size\n")
        assert "The user has typed" in text and "got 11" in text and "50 200" in text
        assert "sesame" not in text and "hunter" not in text
        assert "The user has typed" not in await box.text(job=job, stdin="true\n")

        window = attach(bundle, job)
        window.expect(r"50 200(?s:.*)true")
        window.type("exit 7\r", "exit 7]")
        assert window.ends_with() == 7
        assert "The user has typed" in await box.text(job=job)

    assert "sesame" not in log.read_text() and "hunter" not in log.read_text()
    typed = {(line["stdin"], line.get("by")) for line in lines_of(log) if "stdin" in line}
    assert typed >= {("stty size\r", "person"), ("exit 7\r", "person"), ("stty size\n", None)}


async def test_a_lost_link_and_signals(build, account, sshd, new_relay, attach):
    relay = new_relay(sshd)
    bundle = build(*login_flags(account, relay))
    async with bundle.serve() as box:
        draws = r"printf '\033[?1049h\033]52;c;eA==\a\033[>cready'; cat"
        job = job_id(await box.text(draws, terminal=True))
        window = attach(bundle, job)
        window.expect("ready")
        relay.cut()
        window.type("once\r", "once\r\nonce\r\n")
        window.process.send_signal(signal.SIGTERM)
        window.expect(r"\x1b\[\?1049l")
        assert window.ends_with() == 128 + signal.SIGTERM
        assert "]52" not in window.shown and "[>c" not in window.shown

        window = attach(bundle, job)
        window.expect("once")
        relay.silence()
        window.type("lost\r~.", "still running")
        assert window.ends_with() == 0
        relay.cut()
        assert (await box.text(job=job)).count("once") == 2


async def test_watching_uses_up_nothing_and_stop_kills(bundle_for, account, attach):
    bundle = bundle_for()
    async with bundle.serve() as box:
        work = "until [ -e go ]; do sleep 0.1; done; seq 2000000; echo last >&2; sleep 999"
        job = job_id(await box.text(f"echo first; {work}", background=True, until="first"))
        assert re.match(f"{job}  running.*echo first", bundle.verb("jobs").stdout)
        window = attach(bundle, job)
        window.expect(r"Ctrl-C leaves(?s:.*)first")
        account.write("go", "")
        window.expect("last")
        window.type("\x03")
        assert window.ends_with() == 130
        text = await box.text(job=job, wait=0)
        assert text.startswith("1\n2\n") and "last" in text and "still running" in text

        assert bundle.verb("stop", job).stdout == f"{job}: stopped\n"
        wait_until(lambda: not account.processes("sleep 999"))
        assert "The user stopped this job" in await box.text(job=job)
        piped = bundle.verb("attach", job)
        assert piped.stdout.endswith("2000000\n") and "bytes are left out" in piped.stdout
        assert piped.stderr.endswith(f"last\n[{job}: stopped]\n")
        unknown = bundle.verb("attach", "nonsense")
        assert unknown.returncode == 1 and "The verb jobs lists them" in unknown.stderr


async def test_a_reader_that_leaves(bundle_for):
    bundle = bundle_for()
    async with bundle.serve() as box:
        job = job_id(await box.text("while echo more; do sleep 0.05; done", background=True))
        piped = ["sh", "-c", '"$@" | head -n 1', "sh", *bundle.argv, "attach", job]
        seen = subprocess.run(piped, env=bundle.env, capture_output=True, text=True, timeout=60)
        assert seen.stdout == "more\n" and seen.stderr.endswith("the job goes on.]\n")
        assert "stopped" in await box.text(job=job, stop=True)


async def test_a_host_without_python(bundle_for, account, attach):
    confine(account, dash())
    bundle = bundle_for()
    async with bundle.serve() as box:
        work = "until [ -e go ]; do sleep 0.1; done; echo $((6 * 7)); sleep 999"
        job = job_id(await box.text(work, background=True))
        terminal = job_id(await box.text("cat", terminal=True))
        listed = bundle.verb("jobs")
        assert job in listed.stdout and terminal not in listed.stdout
        assert "terminals on a host without Python" in listed.stderr
        window = attach(bundle, job)
        window.expect("Attached")
        account.write("go", "")
        window.expect("42\r")
        assert bundle.verb("stop", job).stdout == f"{job}: stopped\n"
        window.expect("stopped]")
        assert (await box.text(job=job)).startswith("42\n")


async def test_the_verbs_lift_no_limit(bundle_for, attach):
    bundle = bundle_for("--terminal")
    async with bundle.serve() as box:
        free = job_id(await box.text("echo token=abc; cat", terminal=True))
    refused = bundle.verb("attach", free, "--deny", "^rmdir")
    assert "Refused by rule job" in refused.stderr and "abc" not in refused.stdout

    window = attach(bundle, free, "--redact", r"token=(?P<secret>\w+)")
    window.expect(r"read-only: keys cannot be held to this bundle's redact(?s:.*)token=\[redacted")
    window.type("masked\r\x03", "still running")
    assert window.ends_with() == 0 and "abc" not in window.shown

    async with bundle.serve("--deny", "^rmdir") as box:
        limited = job_id(await box.text("echo ready; cat", terminal=True))
        window = attach(bundle, limited, "--deny", "^rmdir")
        window.expect("read-only: keys cannot be held to this bundle's deny(?s:.*)ready")
        window.type("denied\r\x03", "still running")
        assert "denied" not in await box.text(job=limited)
        assert bundle.verb("jobs", "--tools", "read").stdout == "No jobs.\n"
        assert bundle.verb("stop", limited, "--tools", "read").returncode == 1
    assert "masked" not in bundle.verb("stop", free).stdout + bundle.verb("attach", free).stdout


@pytest.mark.quick
async def test_a_typed_line_passes_the_guard(monkeypatch):
    """There is no host: the keys that would be sent are only collected."""
    runner, console, sent = Runner(Settings(name="box", host="127.0.0.1")), Console(), []
    keys = iter([*"mkfs.ext4 /dev/sdz9\r", "\r", "\x03", "ls\r"])

    async def collect(jobs, job, purpose, caller, keys, window):
        sent.append(keys)
        return {"hidden": False}

    async def at_once(*_):
        return False

    monkeypatch.setattr(for_person, "send", collect)
    monkeypatch.setattr(console, "take_keys", lambda: next(keys, "") or console.leave() or "")
    monkeypatch.setattr(console, "approve", at_once)
    monkeypatch.setattr(console, "wait_for_keys", at_once)
    async with runner.call("attach", "0_1", console) as call:
        job = Job("0_1", None, InProcess(runner.host))
        await Attached(call, job, console, print).pass_keys()
    assert "".join(sent) == "mkfs.ext4 /dev/sdz9\x03ls\r"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("keys", "passed", "leaves"),
    [
        ("~.x", "", True),
        ("ls\r~.", "ls\r", True),
        ("cd ~.", "cd ~.", False),
        ("~~.", "~.", False),
        ("~/bin\r", "~/bin\r", False),
    ],
)
def test_the_way_out(keys, passed, leaves):
    escape = Escape()
    assert (escape.sift(keys), escape.has_left) == (passed, leaves)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("keys", "printed", "is_echoed"),
    [
        ("ls -l\r", "ls \x1b[1m-l\r\n", True),
        ("lx\x7fs\x1b[A\r", "lx\b \bs\r\n", True),
        ("root\r", "\r\nroot\r\n", False),
        ("root\r", "****\r\n", False),
        ("su\rsu\r", "su\r\nPassword: \r\n", False),
    ],
)
def test_only_what_was_echoed_is_recorded(keys, printed, is_echoed):
    assert was_echoed(keys, printed) == is_echoed


@pytest.mark.quick
def test_a_program_can_only_draw_however_its_output_is_cut():
    printed = "a\x1b[31mb\x1b[6n\x1b]0;title\x07\x1bP$qm\x1b\\\x1b[21t\x1b\x1b[c[c\x9b6n\x1b[?25l"
    for cut in range(len(printed)):
        drawing = Drawing()
        shown = drawing.of(printed[:cut]) + drawing.of(printed[cut:])
        assert shown == "a\x1b[31mb[c6n\x1b[?25l", cut
