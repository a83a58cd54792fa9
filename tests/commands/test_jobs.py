"""Slow and background commands."""

import asyncio
import re
import stat

import pytest

from support.bundles import job_id, login_flags
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


async def test_a_slow_command_is_handed_back_and_no_output_is_lost_or_repeated(bundle_for):
    counting = "for n in $(seq 400); do echo é$n; echo $n >&2; sleep 0.005; done; exit 4"
    async with bundle_for("--answer-within", 0.4, "--result", "json").serve() as box:
        parts = [(await box.call(command=counting)).structured_content]
        job = parts[0]["job"]
        assert f'call box with job: "{job}"' in parts[0]["notes"][-1]
        while "job" in parts[-1]:
            assert parts[-1]["exit_code"] is None
            parts.append((await box.call(job=job)).structured_content)
    assert len(parts) > 2 and parts[-1]["exit_code"] == 4
    assert "".join(part["stdout"] for part in parts).split() == [f"é{n}" for n in range(1, 401)]
    assert "".join(part["stderr"] for part in parts).split() == [f"{n}" for n in range(1, 401)]


@pytest.mark.parametrize("background", [False, True])
async def test_stop_and_timeout_kill_a_job(bundle_for, account, background):
    async with bundle_for("--answer-within", 0.3).serve() as box:
        job = job_id(await box.text("sleep 9001 & sleep 9002", background=background))
        assert await box.text(job=job, stop=True) == "[stopped]"
        assert not account.processes("sleep 900")
        job = job_id(await box.text("sleep 9003", background=background, timeout=2))
        await asyncio.to_thread(wait_until, lambda: account.processes("sleep 9003"))
        await asyncio.to_thread(wait_until, lambda: not account.processes("sleep 9003"))
        while not (result := await box.call(job=job)).is_error:
            assert "still running" in result.content[0].text
        assert result.content[0].text == "[timed out and was killed]"


async def test_a_background_job_survives_the_client(bundle_for, account):
    bundle = bundle_for("--timeout", 1, "--wrapper", "nice -n 7")
    work = "nice; cat; sleep 2; until [ -e finish ]; do sleep 0.1; done; echo end >&2; exit 5"
    async with bundle.serve() as box:
        job = job_id(await box.text(work, background=True, stdin="given\n"))
        assert re.match(rf"{job}  running, began .* ago  nice; cat", await box.text(job="list"))
    account.write("finish", "")
    for _ in range(2):
        async with bundle.serve() as box:
            assert await box.text(job=job) == "7\ngiven\n[stderr]\nend\n[exit 5]"
            assert await box.text(job=job) == "[exit 5]"
            assert f"{job}  exit 5" in await box.text(job="list")
    for path in [account.home / ".ssh-mcp", *(account.home / ".ssh-mcp").glob("box.2/*")]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


async def test_a_jobs_file_is_bounded_and_expires(bundle_for, account):
    bundle = bundle_for()
    async with bundle.serve() as box:
        flood = "echo first; head -c 200000000 /dev/zero | tr '\\0' x; echo; echo last"
        job = job_id(await box.text(f"sleep 1; {flood}", background=True))
        text = await box.text(job=job)
        assert text.startswith("first\n") and "\nlast\n" in text and text.endswith("[exit 0]")
        file = account.home / ".ssh-mcp/box.2" / job
        assert file.stat().st_size < 33 << 20
        await box.text(f"touch -d '8 days ago' {file}")
    await asyncio.to_thread(wait_until, lambda: not account.processes())
    async with bundle.serve() as box:
        await box.text("true")
        await asyncio.to_thread(wait_until, lambda: not file.exists())
        assert "There is no job" in await box.error(job=job)
        assert "There is no job" in await box.error(job="../box")


async def test_wait_and_until(bundle_for, account):
    server = "sleep 0.3; printf 'up on \\033[1mport\\033[0m 80\\n' >&2;"
    server += " until [ -e go ]; do sleep 0.1; done"
    async with bundle_for().serve() as box:
        text = await box.text(f"{server}; echo served; sleep 999", until=r"port \d+$")
        assert text.startswith("[stderr]\nup on port 80\n[until matched]\n[still running")
        job = job_id(text)
        assert (await box.text(job=job, wait=0)).startswith("[still running")
        assert "has not matched" in await box.text(job=job, until="port", wait=0.3)
        account.write("go", "")
        assert (await box.text(job=job, until="served")).startswith("served\n[until matched]")
        assert "still running" in await box.text("sleep 999", wait=0.2)
        assert await box.text("sleep 0.3; echo a", wait=0, line=0) == "a\n[exit 0]"
        assert "not a valid regular expression" in await box.error("touch ran", until="(")
        buffered = "python3 -c 'import time; print(6 * 7); time.sleep(99)'"
        assert (await box.text(buffered, until="42")).startswith("42\n[until matched]")
        slow = await box.text("printf '%060d'; sleep 999", until="(0+)+x")
        assert "took too long" in slow and not (account.home / "ran").exists()


async def test_a_background_command_that_dies_at_once_says_so(bundle_for):
    async with bundle_for().serve() as box:
        text = await box.text("echo no >&2; exit 3", background=True, wait=30)
        assert text == f'[stderr]\nno\n[exit 3; it was job: "{job_id(text)}"]'
        assert await box.text(job=job_id(text)) == "[exit 3]"


async def test_an_argument_that_does_not_apply_is_an_error(bundle_for):
    async with bundle_for().serve() as box:
        job = job_id(await box.text("sleep 999", background=True))
        for arguments, reason in [
            ({"job": job, "cwd": "/"}, "cwd does not apply"),
            ({"job": job, "stdin": "x"}, "this job has none"),
            ({"job": job, "find": "x", "until": "x"}, "until does not apply"),
            ({"job": "list", "cwd": "/"}, "cwd does not apply"),
            ({"command": "true", "find": "x"}, "find does not apply"),
        ]:
            assert reason in await box.error(**arguments)


async def test_work_left_in_the_background_can_be_followed(bundle_for):
    async with bundle_for().serve() as box:
        text = await box.text("(until [ -e go ]; do sleep 0.1; done; echo FAILED) & echo hi")
        assert text.startswith("hi\n[What it left") and text.endswith("[exit 0]")
        job = re.search(r'job: "(\w+)"', text)[1]
        assert f"{job}  exit 0, left work running" in await box.text(job="list")
        await box.text("touch go")
        assert await box.text(job=job) == "FAILED\n[exit 0]"


async def test_until_waits_for_work_left_in_the_background(bundle_for):
    server = "(echo compiling; sleep 1; echo listening; sleep 999) &"
    bundle = bundle_for()
    async with bundle.serve() as box:
        text = await box.text(server, until="listening")
        assert text.startswith("compiling\nlistening\n[until matched]")
    async with bundle.serve() as box:
        job = re.search(r'job: "(\w+)"', text)[1]
        assert "until has not matched" in await box.text(job=job, until="never", wait=0.3)


async def test_the_list_never_omits_a_running_job(bundle_for):
    async with bundle_for().serve() as box:
        job = job_id(await box.text("sleep 999", background=True))
        for _ in range(105):
            await box.text("true", background=True, wait=30)
        rows = (await box.text(job="list")).splitlines()
        assert len(rows) == 101 and re.fullmatch(rf"{job}  running, .*  sleep 999", rows[-1])


async def test_two_clients_share_their_jobs(bundle_for, account):
    bundle = bundle_for()
    async with bundle.serve() as one, bundle.serve() as other:
        job = job_id(await one.text("echo a; exec sleep 9001", until="a"))
        assert await other.text(job=job, stop=True) == "a\n[stopped]"
        assert await one.text(job=job) == "[stopped]"


async def test_a_job_whose_supervisor_was_killed_is_lost(bundle_for, account):
    async with bundle_for().serve() as box:
        job = job_id(await box.text("sleep 1; echo last words; sleep 999", background=True))
        file = account.home / ".ssh-mcp/box.2" / job
        await asyncio.to_thread(wait_until, lambda: file.read_text().endswith("words\n"), 20)
        for process in account.processes("ssh-mcp") + account.processes("sleep 999"):
            process.kill()
        text = await box.error(job=job)
        assert text.startswith("last words\n") and "outcome is unknown" in text
        assert f"{job}  lost" in await box.text(job="list")


async def test_a_process_that_took_a_jobs_id_is_left_alone(bundle_for, account):
    async with bundle_for().serve() as box:
        pid = (await box.text("nohup sleep 9001 >/dev/null & echo $!")).split()[0]
        account.write(".ssh-mcp/box/0123456789ab/about", f"{pid}\nanother boot 17\nold\n")
        assert "0123456789ab  lost in a restart  old" in await box.text(job="list")
        assert "outcome is unknown" in await box.error(job="0123456789ab", stop=True)
        assert account.processes("sleep 9001")


async def test_twenty_jobs_do_not_starve_other_calls(build, account, new_sshd):
    sshd = new_sshd("MaxSessions 10")
    work = "touch begun{0}; until [ -e finish ]; do sleep 0.5; done; echo {0}"
    async with build(*login_flags(account, sshd)).serve() as box:
        await box.text("true")
        calls = asyncio.gather(*(box.text(work.format(n)) for n in range(20)))
        await asyncio.to_thread(wait_until, lambda: len([*account.home.glob("begun*")]) == 20, 30)
        assert await box.text("touch finish; echo free") == "free\n[exit 0]"
        assert await calls == [f"{n}\n[exit 0]" for n in range(20)]
    assert sshd.logins() == 1


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_progress_reaches_a_client_that_asks(bundle_for, mode):
    heard = []

    async def on_progress(progress, total, message):
        heard.append(progress)

    async with bundle_for().serve(mode=mode) as box:
        await box.client.call_tool("box", {"command": "sleep 2.5"}, progress_callback=on_progress)
    assert heard and heard == sorted(heard)
