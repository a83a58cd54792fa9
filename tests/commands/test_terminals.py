"""Programs that talk back, on a real terminal."""

import asyncio
import json
import re
import sys

import pytest

from support.bundles import job_id, login_flags
from support.hosts import NODE, NPM_BIN, free_port, sh, wait_until

pytestmark = pytest.mark.anyio


class Terminal:
    def __init__(self, box, text):
        self.box, self.first, self.job = box, text, job_id(text)

    async def type(self, keys, **more):
        """The answer, less the job's id."""
        text = await self.box.text(job=self.job, stdin=keys, **more)
        return text.replace(f'; job: "{self.job}"', "")


async def start(box, command, **more):
    return Terminal(box, await box.text(command, terminal=True, **more))


@pytest.fixture(params=["none", "nice", "srt"])
def bundle(request, bundle_for, account):
    account.write("work/notes", "one\n")
    if request.param == "srt":
        folder = account.write(".nvm/versions/node/v22.12.0/bin/npm", "").parent
        (folder / "node").symlink_to(NODE)
        (folder / "srt").symlink_to(NPM_BIN / "srt")
        account.write(".srt-settings.json", '{"filesystem": {"allowWrite": ["~/work"]}}')
    return bundle_for("--wrapper", request.param, "--cwd", "~/work")


async def test_repls(bundle):
    async with bundle.serve() as box:
        assert "terminal: true" in await box.error("python3")
        python = await start(box, "python3 -q")
        assert python.first.startswith(">>> \n[waiting for input: call box")
        assert await python.type("6 * 7\n") == "42\n>>> \n[waiting for input]"
        thinking = "import time; time.sleep(1.7); print('é')\n"
        assert await python.type(thinking) == "é\n>>> \n[waiting for input]"
        assert (await python.type("for n in 1, 2:\n    n\n\n")).startswith("1\n2\n>>> ")
        assert (await python.type(f"len('{'x' * 500}')\n")).startswith("500\n>>> ")
        assert "still running" in await python.type("while True: pass\n\n", wait=0.5)
        assert "KeyboardInterrupt\n>>> \n[waiting for input]" in await python.type("\x03")
        assert "[exit " in await python.type("\x04")

        sqlite = await start(box, "sqlite3")
        assert await sqlite.type("select 1 + 1;\n") == "2\nsqlite> \n[waiting for input]"
        gdb = await start(box, "gdb -q /bin/true")
        assert (await gdb.type("print 2 + 3\n")).startswith("$1 = 5\n(gdb) \n[")
        assert (await gdb.type("quit\n")).endswith("[exit 0]")


async def test_bash_keeps_its_state_and_its_guard(bundle, account):
    async with bundle.serve() as box:
        shell = await start(box, "bash")
        await shell.type("cd /usr; A=1\n")
        assert (await shell.type("echo $PWD $A\n")).startswith("/usr 1\n")
        assert (await shell.type("sleep 0.5; echo done\n", until="done")).startswith("done\n")
        # Harmless even if it ran: no such program or device exists.
        await shell.type("python3 -q\n")
        await shell.type("# it's\nprint('a\n\x04")
        await shell.type("mkf")
        assert "mkfs" in await box.error(job=shell.job, stdin="s.none /nowhere\n")
        await shell.type("\x03")
        await shell.type("sleep 9001\n", wait=0.3)
        assert (await box.text(job=shell.job, stop=True)).endswith("[stopped]")
        assert not account.processes("sleep 9001")


async def test_full_screen_programs(bundle, account):
    async with bundle.serve() as box:
        vim = await start(box, "vim -u NONE notes")
        assert vim.first.startswith("one\n~\n") and "whole screen" in vim.first
        assert (await vim.type("otwo\x1b")).startswith("one\ntwo\n~\n")
        assert (await vim.type(":wq\r")).endswith("[exit 0]")
        assert (account.home / "work/notes").read_text() == "one\ntwo\n"
        vim = await start(box, "vim -u NONE -N")
        assert "utf-8" not in vim.first and (await vim.type("ihello\x1b")).startswith("hello\n")
        assert (await vim.type(":q!\n")).endswith("[exit 0]")
        less = await start(box, "seq 500 | less")
        assert (await less.type(" ")).startswith("50\n51\n")
        top = await start(box, "top")
        assert re.search(r"(?s)top - .*PID USER.*whole screen", top.first)
        assert "\x1b" not in top.first and (await top.type("q")).endswith("[exit 0]")
        dialog = await start(box, "dialog --yesno Sure? 6 20")
        assert "Sure?" in dialog.first and (await dialog.type("n")).endswith("[exit 1]")


async def test_typed_text_is_not_cut_silently(bundle_for):
    async with bundle_for().serve() as box:
        counting = await start(box, "wc -c")
        assert "would cut" in await box.error(job=counting.job, stdin="a" * 4096 + "\n")
        assert await counting.type("a" * 4095 + "\n\x04") == "4096\n[exit 0]"
        assert "takes a tab" in await (await start(box, "bash")).type("echo 'a\tb'\n")


async def test_a_long_line_is_not_cut_when_it_was_held_or_comes_in_pieces(bundle_for):
    async with bundle_for().serve() as box:
        counting = await start(box, "wc -c", stdin="a" * 6000 + "\n")
        assert "would cut" in counting.first
        await counting.type("a" * 3000, wait=0)
        assert "would cut" in await box.error(job=counting.job, stdin="a" * 3000 + "\n")
        assert (await counting.type("\n\x04")).endswith("3001\n[exit 0]")


@pytest.mark.quick
def test_an_unused_terminal_is_closed():
    """In a process of its own, since the supervisor's loop reaps every child."""
    script = """if True:
        from ssh_mcp_server.remote import job, loop, spawn
        job.TERMINAL_IDLE = 0.2
        events = loop.Loop()
        shell = job.Job(events, {"job": "0_1", "terminal": True}, "utf-8")
        program = spawn.Program(["/bin/sh"], {}, "/", [], True)
        shell.start(spawn.Spawner(events), program, b"", False)
        while not shell.is_over:
            events.step()
        print(shell.status["killed_by"])"""
    assert sh(sys.executable, "-c", script, timeout=20) == "idle\n"


async def test_tmux_is_quiet(bundle_for):
    async with bundle_for().serve() as box:
        assert "may be waiting" in (await start(box, "tmux")).first


async def test_a_listener(bundle):
    port = free_port()
    async with bundle.serve() as box:
        listener = await start(box, f"nc -l 127.0.0.1 {port}")
        assert "waiting for a connection" in listener.first
        client = await box.text(f"echo hello | nc 127.0.0.1 {port}", background=True)
        assert (await box.text(job=listener.job)).startswith("hello\n[quiet for a moment")
        await listener.type("welcome\n", wait=0)
        assert (await box.text(job=job_id(client), until="wel")).startswith("welcome\n")


async def test_passwords_are_named_and_not_audited(bundle_for, account, sshd, tmp_path):
    audit = tmp_path / "audit"
    async with bundle_for("--audit-log", audit).serve() as box:
        passwd = await start(box, "passwd")
        assert "Current password: \n[waiting for a password" in passwd.first
        assert await passwd.type(f"{account.password}\n") == (
            "New password: \n[waiting for a password]"
        )
        await box.text(job=passwd.job, stop=True)
        ssh = await start(box, f"ssh -p {sshd.port} -oStrictHostKeyChecking=no 127.0.0.1")
        assert "assword: \n[waiting for a password" in ssh.first
        await ssh.type(f"{account.password}\n", until=r"\$ $")
        assert (await ssh.type("echo $((6 * 7))\n", until="42\n")).startswith("42\n")
    typed = [json.loads(line).get("stdin") for line in audit.read_text().splitlines()]
    assert account.password not in audit.read_text() and "echo $((6 * 7))\n" in typed


async def test_a_question(bundle_for):
    async with bundle_for().serve() as box:
        # As a plain user in a copy of dpkg's state, with -d, apt can only ask.
        asking = "apt-get -o Debug::NoLocking=1 -o Dir::Cache=$HOME -d remove tcsh"
        apt = await start(box, asking)
        assert "Do you want to continue? [Y/n] \n[waiting for input" in apt.first
        assert await apt.type("n\n") == "Abort.\n[exit 1]"
        text = await box.text("read -p 'Name? ' a; echo hi $a", terminal=True, stdin="bo\n")
        assert text == "Name? bo\nhi bo\n[exit 0]"


async def test_it_survives_the_link_and_the_client(build, account, sshd, new_relay):
    relay = new_relay(sshd)
    bundle = build(*login_flags(account, relay), "--result", "json")
    async with bundle.serve() as box:
        started = (await box.call(command="bash", terminal=True)).structured_content
        job = started["job"]
        assert started["waiting"]
        relay.silence(["down"])
        answer = await box.call(job=job, stdin="echo x >>typed; A=kept; echo ok\n")
        assert answer.structured_content["stdout"].startswith("ok\n")
        await box.call(job=job, stdin="mkf")
    async with bundle.serve() as box:
        assert (await box.call(job=job, stdin="s.none /nowhere\n")).is_error
        answer = await box.call(job=job, stdin="\x15echo $A; exit\n", until="never")
        assert "kept\n" in answer.structured_content["stdout"]
    assert (account.home / "typed").read_text() == "x\n"
    await asyncio.to_thread(wait_until, lambda: not account.processes("ssh-mcp"))


@pytest.mark.parametrize("flags", [["--deny", "x"], ["--ask", "x"], ["--no-terminal"]])
async def test_limits_turn_terminals_off(bundle_for, flags):
    bundle = bundle_for()
    async with bundle.serve() as box:
        job = (await start(box, "bash")).job
    async with bundle.serve(*flags) as box:
        said = await box.error("bash", terminal=True)
        assert "no argument 'terminal'" in said and "limits turn terminals off" in said
        assert "Refused by rule" in await box.error(job=job, stdin="id\n")


async def test_the_first_input_need_not_be_a_whole_shell_command(bundle_for):
    async with bundle_for().serve() as box:
        assert "42" in await box.text("sqlite3", terminal=True, stdin="select 6 * 7;\n", until="42")
    async with bundle_for("--terminal", "--deny", "^rmdir").serve() as box:
        job = job_id(await box.text("bash --norc", terminal=True, stdin="rm\\\n"))
        assert "deny" in await box.error(job=job, stdin="dir nothing\n")
