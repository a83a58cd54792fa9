"""Timeouts, jobs and lost links on a PowerShell host."""

import asyncio
import os
import re
import stat

import pytest

from support.hosts import wait_until

pytestmark = pytest.mark.anyio

TREE = "'so far'; sh -c 'sleep 601 & setsid sleep 602 & wait'"
GATED = "Add-Content runs x; 'before'; while (!(Test-Path gate)) { sleep .1 }; 'after'; exit 6"


def job_id(text):
    return re.search(r'job: "(\w+)"', text)[1]


def store(account):
    return account.home / ".ssh-mcp/box.powershell1"


def sleepers(account):
    return [p for p in account.processes("sleep 60") if p.info["cmdline"][0] == "sleep"]


async def until(condition):
    await asyncio.to_thread(wait_until, condition, 30)


async def to_the_end(box, text):
    """All that a job says from `text` on."""
    said = text
    while 'job: "' in text:
        text = await box.text(job=job_id(text))
        said += f"\n{text}"
    return said


async def test_a_timeout_and_a_cancel_kill_the_tree(windows, account):
    async with windows().serve() as box:
        assert await box.error(TREE, timeout=2) == "so far\n[timed out and was killed]"
        await until(lambda: not sleepers(account))
        call = asyncio.create_task(box.text(TREE))
        await until(lambda: len(sleepers(account)) == 2)
        call.cancel()
        await until(lambda: not sleepers(account))
    assert not store(account).exists()


async def test_a_leftover_process_does_not_hold_the_answer_and_lives_on(windows, account):
    account.write(
        "chatter", "#!/bin/sh\nuntil [ -e gate ]; do sleep .1; done\nseq 99999 && >done", 0o755
    )
    async with windows().serve() as box:
        text = await box.text("Start-Process ./chatter; 'started'")
        assert text.startswith("started\n[What it left") and text.endswith("[exit 0]")
        account.write("gate", "")
        await until((account.home / "done").exists)
        assert "\n99999\n" in await box.text(job=job_id(text))


def test_the_run_verb_passes_on_what_a_leftover_process_prints(windows, account):
    account.write("late", "#!/bin/sh\nsleep 3; echo late", 0o755)
    done = windows().verb("run", "Start-Process ./late; 'now'")
    assert (done.returncode, done.stdout) == (0, "now\nlate\n")


async def test_slow_commands_become_jobs_and_hold_no_channel(windows, account, new_sshd, pwsh):
    narrow = new_sshd("MaxSessions 1", f"SetEnv PATH={pwsh.parent}:/usr/bin:/bin")
    async with windows("--shell", "powershell", "--answer-within", 1, via=narrow).serve() as box:
        gated, tree = await asyncio.gather(box.text(GATED), box.text(TREE))
        assert "still running" in gated and "still running" in tree
        assert (await to_the_end(box, await box.text("1 + 1"))).endswith("[exit 0]")
        await until(lambda: len(sleepers(account)) == 2)
        stopped = await box.text(job=job_id(tree), stop=True)
        assert stopped.endswith("[stopped]") and (tree + stopped).count("so far") == 1
        await until(lambda: not sleepers(account))
        account.write("gate", "")
        said = await to_the_end(box, gated)
        assert re.findall(r"before|after|exit \d", said) == ["before", "after", "exit 6"]


async def test_background_jobs_outlive_the_client(windows, account):
    bundle = windows()
    async with bundle.serve() as box:
        gated = job_id(await box.text(GATED, background=True))
        tree = job_id(await box.text(TREE, background=True))
        assert "Nothing ran" in await box.error("1", cwd="missing", background=True)
    assert stat.S_IMODE(store(account).stat().st_mode) == 0o700
    os.utime(account.write(store(account) / "000000000000/lock", "").parent, (0, 0))
    async with bundle.serve() as box:
        newest = (await box.text(job="list")).splitlines()[0]
        assert newest.startswith(f"{tree}  running, began ") and newest.endswith(f"  {TREE}")
        assert "There is no job" in await box.error(job="000000000000")
        await until(lambda: len(sleepers(account)) == 2)
        assert await box.text(job=tree, stop=True) == "so far\n[stopped]"
        account.write("gate", "")
        assert await box.text(job=gated) == "before\nafter\n[exit 6]"
        states = re.findall(r"(?m)^(\w+)  (.*?), began ", await box.text(job="list"))
        assert sorted(states) == sorted([(gated, "exit 6"), (tree, "killed by stop")])
    await until(lambda: not account.processes("pwsh"))


async def test_a_flood_leaves_a_small_log_with_its_start_and_end(windows, account):
    bundle = windows()
    async with bundle.serve() as box:
        job = job_id(await box.text("sh -c 'seq 3000000 >&2'", background=True))
    await until((store(account) / job / "end").exists)
    assert sum(file.stat().st_size for file in (store(account) / job).iterdir()) < 2 << 20
    async with bundle.serve() as box:
        text = await box.text(job=job)
        found = await box.text(job=job, find="^1500000$")
        assert found.startswith("[stderr]\n1499998-1499998\n1499999-1499999\n1500000:1500000\n")
        assert (await box.text(job=job, line=-2)).startswith("[stderr]\n2999999\n3000000\n")
        assert "given up" in await box.error(job=job, find=r"(\d+\s*)+x")
    gap = r"\[\.\.\. ([\d,]+) bytes left out, lines (\d+)-(\d+) \.\.\.\]\n"
    head, left_out, first, last, tail = re.split(gap, text.partition("[The rest is kept")[0])
    assert head.split()[1:] == [str(n) for n in range(1, int(first))]
    assert tail.split() == [str(n) for n in range(int(last) + 1, 3_000_001)]
    assert len(head + tail) - len("[stderr]\n") + int(left_out.replace(",", "")) == 22_888_896


async def test_a_terminal(windows, account):
    account.write("it's/file", "")
    async with windows().serve() as box:
        asking = """sh -c 'printf "Name? "; read a; echo "hi $a in ${PWD##*/}"'; exit 3"""
        job = job_id(await box.text(asking, terminal=True, cwd="it's", until=r"Name\? "))
        assert f"{job}  running (terminal)" in await box.text(job="list")
        text = await box.text(job=job, stdin="bo\n", until="never")
        assert "hi bo in it's\n" in text and text.endswith("[exit 3]")


async def test_until_ends_a_wait(windows):
    async with windows().serve() as box:
        text = await box.text("'2027-01-02T09:30:00'; sleep 600", until="2027-01-02T09:30:00")
        assert text.startswith("2027-01-02T09:30:00\n[until matched]")


@pytest.mark.parametrize("fault", ["cut", "silence"])
async def test_a_lost_link_is_invisible(windows, account, windows_sshd, new_relay, fault):
    relay = new_relay(windows_sshd)
    async with windows(via=relay).serve() as box:
        gated = asyncio.create_task(box.text(GATED))
        tree = asyncio.create_task(box.error(TREE, timeout=5))
        await until(lambda: (account.home / "runs").exists() and sleepers(account))
        getattr(relay, fault)()
        unsent = asyncio.create_task(box.text("Add-Content more x; Get-Content more"))
        await until(lambda: not sleepers(account))  # the host holds the timeout
        account.write("gate", "")
        assert await gated == "before\nafter\n[exit 6]"
        assert await tree == "so far\n[timed out and was killed]"
        assert await unsent == "x\n[exit 0]"
        assert await box.text("Get-Content runs") == "x\n[exit 0]"
    await until(lambda: not account.processes("pwsh"))


async def test_a_job_whose_supervisor_was_killed(windows, account):
    async with windows().serve() as box:
        job = job_id(await box.text(GATED, background=True))
        for process in account.processes("pwsh"):
            process.kill()
        assert "outcome is unknown" in await box.error(job=job)
        assert f"{job}  lost" in await box.text(job="list")


async def test_windows_powershell_kills_with_taskkill(bundle_for, account, pwsh):
    """PowerShell 7 is sent down the older one's branch, to a stand-in for taskkill."""
    swap = "import os\nwhile got := os.read(0, 1 << 20): os.write(1, got.replace(b'ge 7', b'ge 9'))"
    older = f'python3 {account.write("swap.py", swap)} | SystemRoot=$HOME {pwsh} "$@"'
    account.write(".bashrc", "PATH=~/bin:/usr/bin:/bin\n")
    account.write("bin/powershell", f"#!/bin/sh\n{older}\n", 0o755)
    account.write("System32/taskkill.exe", '#!/bin/sh\necho "$1 $2 $3" >&2; kill -9 $4', 0o755)
    async with bundle_for("--shell", "powershell").serve() as box:
        assert await box.error("Start-Sleep 600", timeout=1) == (
            "[Some of its processes may run on: /T /F /PID]\n[timed out and was killed]"
        )


@pytest.mark.parametrize("shell", ["powershell", "bash"])
async def test_powershells_own_prompt_works_on_a_terminal(windows, shell):
    async with windows("--shell", shell).serve() as box:
        job = job_id(await box.text("pwsh -NoLogo", terminal=True, until="> "))
        text = await box.text(job=job, stdin="'is ' + 6 * 7\r", until="is 42")
        assert "is 42" in text


async def test_a_script_may_remove_all_variables(windows):
    async with windows().serve() as box:
        script = "Remove-Variable * -ea 0; [pscustomobject]@{a = 'kept'}; sh -c 'exit 5'"
        text = await box.text(script)
        assert "kept" in text and "stderr" not in text and text.endswith("[exit 5]")
