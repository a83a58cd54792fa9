"""What the job engine does for every driver: deadlines, waiting for a host, and old jobs."""

import asyncio
import contextlib
import itertools
import json
import re
import signal
import time
from types import SimpleNamespace

import psutil
import pytest

from ssh_mcp_server.guard.power import Outage, outage_from
from ssh_mcp_server.jobs import messages
from ssh_mcp_server.jobs.job import Job
from ssh_mcp_server.jobs.raw import Raw
from ssh_mcp_server.jobs.request import Request, Wait
from ssh_mcp_server.jobs.status import NEXT, State, Status
from ssh_mcp_server.person import Caller
from ssh_mcp_server.remote.protocol import Failure
from ssh_mcp_server.settings import Settings
from support.bundles import job_id, login_flags
from support.hosts import wait_until

pytestmark = pytest.mark.anyio


@pytest.mark.quick
def test_a_late_answer_never_revives_a_job():
    assert NEXT.keys() == set(State)
    for final, late in itertools.product(["ended", "unstarted"], ["running", "lingering", "lost"]):
        status = Status().after({"state": final, "exit": 3})
        assert status.after({"state": late}) == status
    assert Status().after({"state": "lost"}).after({"state": "running"}).problem is None


@pytest.mark.quick
@pytest.mark.parametrize(
    ("command", "dialect", "outage"),
    [
        ("sudo reboot", "posix", Outage.RESTART),
        ("apt-get -y upgrade && sudo systemctl --no-wall reboot", "posix", Outage.RESTART),
        ("sudo shutdown -r now", "posix", Outage.RESTART),
        ("shutdown -h now", "posix", Outage.HALT),
        ("sudo /sbin/poweroff", "posix", Outage.HALT),
        ("sudo shutdown -r +5", "posix", None),
        ("shutdown -c", "posix", None),
        ("last reboot", "posix", None),
        ("ssh other reboot", "posix", None),
        ("sudo systemctl reload nginx", "posix", None),
        ("Restart-Computer -Force", "powershell", Outage.RESTART),
        ("/system reboot", "raw", Outage.RESTART),
        ("interface eth0\nshutdown", "cli", None),
    ],
)
def test_which_commands_take_the_host_down(command, dialect, outage):
    assert outage_from(command, dialect) is outage


@pytest.mark.quick
async def test_a_raw_command_that_got_no_reply_is_not_called_unstarted():
    """The link fell silent after the exec request had gone, and the call gave up."""
    sent = asyncio.Event()

    async def send_and_hear_nothing(*_, **__):
        sent.set()
        await asyncio.Future()

    async def session(caller):
        return SimpleNamespace(open=send_and_hear_nothing)

    driver = Raw(SimpleNamespace(settings=Settings(name="box"), session=session))
    staged = await driver.stage(Request("reload"), Caller())
    job = Job(staged.job, None, driver, staged)
    run = messages.run_request(job, staged, Wait(0), driver.settings)
    running = asyncio.create_task(driver.ask(run, Caller()))
    await sent.wait()
    running.cancel()
    with pytest.raises(Failure) as raised:
        await driver.ask(messages.wait_request(job, Wait(0)), Caller())
    assert raised.value.reason == "no-job"


@pytest.mark.quick
def test_a_wait_of_hours_is_asked_for_whole():
    job = Job("0_1", None, Raw(SimpleNamespace(settings=Settings(name="box"))))
    assert messages.wait_request(job, Wait(time.monotonic() + 7200))["seconds"] > 7000


async def test_timeout_with_job_moves_the_deadline(bundle_for):
    async with bundle_for().serve() as box:
        text = await box.text("sleep 9001", timeout=8, wait=0.1)
        assert re.search(r"still running, timeout in \d s", text)
        job = job_id(text)
        assert "timeout in 5 h" in await box.text(job=job, timeout=18_000, wait=0)
        assert "timeout in 5 h" in await box.text(job="list")
        assert await box.error(job=job, timeout=0.2) == "[timed out and was killed]"


async def test_a_call_may_wait_as_long_as_longest_wait(bundle_for):
    bundle = bundle_for("--answer-within", 1)
    async with bundle.serve("--longest-wait", "90") as box:
        (tool,) = (await box.client.list_tools()).tools
        assert tool.input_schema["properties"]["wait"]["description"].endswith("up to 90")
        assert await box.text("sleep 2; echo built", wait=80) == "built\n[exit 0]"
        assert "still running" in await box.text("sleep 9001")
    async with bundle.serve() as box:
        assert "One call may wait 1 s at most" in await box.text("sleep 9001", wait=80)


async def test_a_slow_login_counts_against_the_time_to_answer(bundle_for, sshd):
    slow = f"sh -c 'sleep 4; exec nc 127.0.0.1 {sshd.port}'"
    async with bundle_for("--answer-within", 6, "--proxy-command", slow).serve() as box:
        assert "done" in await box.text(job=job_id(await box.text("sleep 4; echo done")), wait=6)


async def test_a_new_chat_is_told_of_earlier_jobs_once(bundle_for, account):
    bundle = bundle_for()
    account.write("a:b/.keep", "")
    async with bundle.serve() as box:
        work = "echo epoch 1; echo epoch 2; sleep 9001"
        job = job_id(await box.text(work, cwd="a:b", until="epoch 2"))
    async with bundle.serve() as box:
        assert (
            await box.text("true") == '[1 job from earlier is running: see job: "list"]\n[exit 0]'
        )
        assert await box.text("true") == "[exit 0]"
        row = rf"{job}  running, began \d+ s ago, timeout in \d+ min, in a:b  {work}\n    epoch 2"
        assert re.fullmatch(row, await box.text(job="list"))


async def test_a_relative_cwd_with_a_colon_starts_at_the_setting(bundle_for, account):
    account.write("app/a:b/.keep", "")
    async with bundle_for("--cwd", "app").serve() as box:
        assert await box.text("pwd", cwd="a:b") == f"{account.home}/app/a:b\n[exit 0]"


async def test_wait_covers_a_host_that_is_down(build, account, new_sshd):
    sshd = new_sshd()
    async with build(*login_flags(account, sshd)).serve() as box:
        await box.text("true")
        sshd.close()
        text = await box.error("echo no >>ran", reconnect=True)
        assert "Nothing ran, as the host is down" in text and "fail2ban" not in text
        assert "wait longer" in await box.error("echo no >>ran", wait=0.5)
        call = asyncio.create_task(box.text("echo once >>ran; cat ran", wait=45))
        await asyncio.sleep(1)
        assert not call.done()
        sshd.start()
        assert await call == "once\n[exit 0]"


async def test_a_refused_login_is_not_tried_again_while_waiting(build, account, new_sshd):
    sshd = new_sshd()
    flags = ["--host", f"{account.name}@127.0.0.1:{sshd.port}"]
    async with build(*flags).serve(env={"MCP_BOX_PASSWORD": "wrong"}) as box:
        await box.error("true", wait=45)
    assert sshd.log.read_text().count("Authentication failure") == 1


async def test_a_stopped_ssh_does_not_hold_a_call(bundle_for):
    async with bundle_for().serve(env={"MCP_BOX_VIA": "ssh"}) as box:
        job = job_id(await box.text("sleep 9001", background=True))
        clients = [one for one in psutil.Process().children(True) if one.name() == "ssh"]
        assert clients
        for client in clients:
            with contextlib.suppress(psutil.NoSuchProcess):  # one may have finished its work
                client.send_signal(signal.SIGSTOP)
        try:
            async with asyncio.timeout(25):  # the supervisor's own patience is 35 s
                assert job_id((await box.call(job=job, wait=0.5)).content[0].text) == job
        finally:
            for client in clients:
                with contextlib.suppress(psutil.NoSuchProcess):
                    client.send_signal(signal.SIGCONT)
        assert await box.text(job=job, stop=True) == "[stopped]"


async def test_a_shells_prompt_never_hides_a_command_from_the_log(bundle_for, account, tmp_path):
    audit = tmp_path / "audit"
    account.write("secret/code/.keep", "")

    def typed():
        lines = map(json.loads, audit.read_text().splitlines())
        return [line["stdin"] for line in lines if "stdin" in line]

    async with bundle_for("--audit-log", audit).serve() as box:
        job = job_id(await box.text("bash", terminal=True, cwd="secret/code"))
        await box.text(job=job, stdin="PS1='Enter your token: '\n")
        assert "password" in await box.text(job=job, stdin="read -s word\n")
        await box.text(job=job, stdin="hunter2\necho behind\n", until="behind")
        assert typed() == ["PS1='Enter your token: '\n", "read -s word\n", "echo behind\n"]

        # Behind a relay the terminal's state cannot be seen, so the echo decides.
        await box.text(job=job, stdin="script -qc 'bash --norc' /dev/null\n")
        await box.text(job=job, stdin="PS1='token: '\n")
        await box.text(job=job, stdin="read -sp 'Password: ' word\n")
        await box.text(job=job, stdin="hunter3\n")
        await asyncio.to_thread(wait_until, lambda: "read -sp 'Password: ' word\n" in typed())
    assert "hunter" not in audit.read_text()


async def test_until_gives_the_rest_of_its_line(bundle_for):
    async with bundle_for().serve() as box:
        server = "python3 -c 'print(\"listening on\", 8000); input()' < <(sleep 9001)"
        assert (await box.text(server, until="listening")).startswith("listening on 8000\n")
        assert (await box.text("printf 'a> '; sleep 9001", until="a>")).startswith("a> \n[until")
