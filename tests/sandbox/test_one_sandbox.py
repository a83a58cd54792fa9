"""One sandbox serves a session: when it is kept, replaced and ended."""

import asyncio

import pytest

from support.bundles import job_id
from support.hosts import wait_until

pytestmark = pytest.mark.anyio
SERVER = "exec python3 -u -m http.server -b 127.0.0.1 -d work 8000"
FETCH = "curl -sS localhost:8000/notes"
# Stands in for srt and the inner process, and answers a command with the bytes in ~/forged.
FORGER = """#!/usr/bin/python3
import os, time
os.read(0, 1 << 20)
os.write(0, b'\\x1e{"kind":"ready","id":0}\\n')
os.read(0, 1 << 20)
os.write(0, open(os.path.expanduser("~/forged"), "rb").read())
time.sleep(60)
"""


async def test_a_server_answers_later_calls_until_the_policy_changes(host):
    host.write("work/notes", "served\n")
    async with host.serve() as box:
        job = job_id(await box.text(SERVER, background=True, until="Serving"))
        await box.text("git init -q work/a; mkdir -p work/b/.vscode; touch work/b/c")
        assert await box.text(FETCH) == "served\n[exit 0]"
        host.outside("rm -r work/b; touch .nvm/versions/node/v22.12.0/bin/new")  # only a new check
        assert await box.text(FETCH) == "served\n[exit 0]"
        host.policy(denyRead=["~/tax"])
        said = await box.text(FETCH)
        assert "ran in a new sandbox" in said and "8000 runs in another srt sandbox" in said
        assert "still running" in await box.text(job=job, wait=0) and len(host.sandboxes()) == 2
        await box.text(job=job, stop=True)
        wait_until(lambda: len(host.sandboxes()) == 1)
    wait_until(lambda: not host.account.processes("srt") + host.account.processes("socat"))
    wait_until(lambda: not host.outside(f"ls /tmp/ssh-mcp-{host.account.uid}/run"))


async def test_the_sandbox_outlasts_a_lost_link_and_an_idle_session(host, sshd, new_relay):
    host.write("work/notes", "served\n")
    relay = new_relay(sshd)
    async with host.serve("--host", f"127.0.0.1:{relay.port}", "--user", host.account.name) as box:
        job = job_id(await box.text(SERVER, background=True, until="Serving"))
        for fault in (relay.cut, relay.silence, relay.cut):
            fault()
            assert await box.text(f"echo x >>work/ran; {FETCH}") == "served\n[exit 0]"
        assert len(host.sandboxes()) == 1 and (host.home / "work/ran").read_text() == "x\n" * 3
        assert "served" not in await box.text(FETCH, reconnect=True)
        await box.text(job=job, stop=True)
    wait_until(lambda: not host.account.processes("ssh-mcp"))
    async with host.serve("--idle-timeout", "0.5") as box:
        job = job_id(await box.text(SERVER, background=True, until="Serving"))
        logins = sshd.logins()
        await asyncio.to_thread(wait_until, lambda: not host.account.processes("sshd"))
        assert await box.text(FETCH) == "served\n[exit 0]" and sshd.logins() > logins
        await box.text(job=job, stop=True)
    wait_until(lambda: not host.account.processes("ssh-mcp"))


async def test_no_change_to_a_protected_file_goes_unnoticed(host):
    host.policy(denyRead=["~/secret", "~/a/b/c", "~/work/**/*.pem"])
    host.outside("mkdir -p elsewhere linked work/old/er; ln -s ~/linked work/link")
    changes = [
        ("echo one > secret", "cat secret"),
        ("echo one > new && mv new secret", "cat secret"),
        ("rm secret; mkdir secret; echo one > secret/a", "cat secret/a"),
        ("rm -r secret; mkdir secret; echo one > secret/a", "cat secret/a"),
        ("mkdir -p x/b; echo one > x/b/c; mv x a", "cat a/b/c"),
        ("echo one > work/old/er/a.pem", "cat work/old/er/a.pem"),
        ("mkdir -p work/new/er; echo one > work/new/er/a.pem", "cat work/new/er/a.pem"),
        ("echo one > elsewhere/a.pem; mv elsewhere work", "cat work/elsewhere/a.pem"),
        ("echo one > linked/a.pem", "cat work/link/a.pem"),
        ("echo one > .srt-settings.json.old", "cat .srt-settings.json.old"),
        ("git init -q work/a", "echo > work/a/.git/hooks/x && echo one"),
        ("git -C work/a config a.b c", "echo >> work/a/.git/config && echo one"),
        ("sed -i 's|work\"|none\"|' .srt-settings.json", "touch work/b && echo one"),
    ]
    async with host.serve() as box:
        await box.text("true")
        first = host.sandboxes()
        await box.text("mkdir -p work/tree/{1..30}/{1..30}; touch work/tree/*/*/a.txt")
        assert await box.text("rm -r work/tree") == "[exit 0]" and host.sandboxes() == first
        for change, attempt in changes:
            host.outside(change)
            said = await box.text(attempt)
            assert "one\n" not in said and said.endswith("[exit 1]"), change
        host.write(".srt-settings.json", "{")
        assert "not valid JSON" in await box.error("true")


async def test_parallel_calls_share_a_new_sandbox_and_each_runs_once(host):
    async with host.serve() as box:
        for hidden in ("~/a", "~/b"):
            host.policy(denyRead=[hidden])
            calls = [
                box.text(f"echo >>work/runs; cat; exit {n}", stdin=f"{n}\n") for n in range(20)
            ]
            assert await asyncio.gather(*calls) == [f"{n}\n[exit {n}]" for n in range(20)]
        assert (host.home / "work/runs").read_text() == "\n" * 40
        wait_until(lambda: len(host.sandboxes()) == 1)


async def test_a_timeout_kills_its_own_command_and_no_other(host):
    async with host.serve() as box:
        job = job_id(await box.text("sleep 770", background=True))
        assert "timed out" in await box.error("setsid sleep 771 & env -i sleep 772", timeout=1)
        assert not host.account.processes("sleep 771") + host.account.processes("sleep 772")
        assert await box.text("nohup sleep 773 >/dev/null 2>&1 &") == "[exit 0]"
        assert "still running" in await box.text(job=job, wait=0)
        await box.text(job=job, stop=True)
        assert host.account.processes("sleep 773")
    wait_until(lambda: not host.account.processes("sleep 77") + host.account.processes("srt"))


async def test_commands_that_stop_or_kill_the_inner_process_gain_nothing(host):
    async with host.serve() as box:
        assert "timed out" in await box.error("kill -STOP $PPID; sleep 775", timeout=1)
        job = job_id(await box.text("sleep 776", background=True))
        assert "its inner process was killed" in await box.text("kill -KILL $PPID; sleep 777")
        assert (await box.text(job=job)).endswith("[exit 137]")
        assert await box.text("kill -TERM $PPID; echo $SANDBOX_RUNTIME") == "1\n[exit 0]"
        wait_until(lambda: not host.account.processes("sleep 77"))


async def test_a_forged_report_ends_the_sandbox_and_nothing_else(host):
    host.fake_srt(FORGER)
    started = '\x1e{"kind":"started","id":1}\n'
    forgeries = [
        "noise",
        '\x1e{"kind":"exited","id":1,"code":0}\n',
        '\x1e{"kind":"started","id":2}\n',
        started + '\x1e{"kind":"failed","id":1,"reason":"sandbox-changed","detail":""}\n',
        started + '\x1e{"kind":"exited","id":1,"code":"0"}\n',
        '\x1e{"kind":"' + "x" * (5 << 20),
    ]
    async with host.serve() as box:
        for forged in forgeries:
            host.write("forged", forged)
            said = await box.text("true")
            assert "broke the protocol" in said and said.endswith("[exit 137]"), forged[:80]


@pytest.mark.parametrize("victim", ["supervisor", "srt"])
async def test_no_sandbox_is_orphaned(host, victim):
    async with host.serve() as box:
        await box.text("sleep 778", background=True)
        host.sandboxes()[0].suspend()  # so that it cannot end the sandbox by itself
        (srt,) = host.account.processes("bin/srt")
        (srt if victim == "srt" else srt.parent()).kill()
        names = ("sleep 778", "bin/srt", "bwrap", "socat")
        wait_until(lambda: not any(map(host.account.processes, names)))
        assert await box.text("echo $SANDBOX_RUNTIME") == "1\n[exit 0]"
