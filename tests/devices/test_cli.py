"""shell = "cli", against FRR's vtysh and a stand-in for what that cannot show."""

import asyncio
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from ssh_mcp_server.jobs.device import prompts
from support.bundles import job_id, login_flags
from support.hosts import Sshd, sh, wait_until

pytestmark = pytest.mark.anyio

SECRET = {"MCP_BOX_ENABLE_PASSWORD": "en4ble-pw"}


@pytest.fixture
def frr(account, cleanup, tmp_path_factory):
    """An sshd whose account has vtysh as its shell, and a zebra with a network of its own."""
    sockets = Path(tempfile.mkdtemp())
    shutil.chown(sockets, "frr", "frrvty")
    sockets.chmod(0o775)
    options = ["--vty_socket", sockets, "-i", sockets / "pid", "-z", sockets / "zserv", "-P", "0"]
    zebra = subprocess.Popen(["unshare", "-n", "/usr/lib/frr/zebra", "-f", "/dev/null", *options])
    try:
        wait_until((sockets / "zebra.vty").exists)
        sh("usermod", "-s", shutil.which("vtysh"), "-aG", "frr,frrvty", account.name)
        bind = f'mkdir -p /run/frr && mount --bind {sockets} /run/frr && exec "$@"'
        prefix = ["unshare", "-m", "sh", "-c", bind, "sh"]
        yield cleanup(Sshd(tmp_path_factory.mktemp("sshd"), prefix=prefix))
    finally:
        zebra.kill()
        zebra.wait()
        shutil.rmtree(sockets)


@pytest.fixture
def switch(account, new_sshd):
    """It allows one channel at a time."""
    program = account.write("switch.py", Path(__file__).with_name("switch.py").read_text())
    account.write("log", "")
    return lambda argument="": new_sshd(
        f"ForceCommand /usr/bin/python3 {program} {argument}", "MaxSessions 1"
    )


def logged(account):
    return (account.home / "log").read_text().splitlines()


async def test_vtysh(build, account, frr):
    bundle = build(*login_flags(account, frr), "--tools", "command,read")
    async with bundle.serve("--shell", "cli") as box:
        version = await box.text("show version")
        assert version.startswith("FRRouting") and version.endswith("#]\n[done]")
        entered = await box.text("configure terminal\ninterface lo")
        assert entered.startswith("[prompt: ") and entered.endswith("(config-if)#]\n[done]")
        long = "word " * 60 + "end"
        assert await box.text(f"description {long}") == entered
        failed = await box.text("interface\ndescription wrong")
        assert "% Unknown command" in failed and failed.endswith("[the device reported an error]")
        assert "(config" not in await box.text("end")
        read = (await box.call("read", command="show running-config")).content[0].text
        assert f" description {long}\n" in read and "wrong" not in read
        assert "route" in await box.text("show ip ?")
        await box.text("terminal paginate")
        listing = await box.text("list")
        assert len(listing.splitlines()) > 200 and "More" not in listing
        assert await box.text("show version", reconnect=True) == version
        assert "closed the session" in await box.text("exit")
        assert await box.text("show version") == version
    async with bundle.serve() as box:
        assert "set shell to cli" in await box.error("show version")


async def test_banner_pager_enable_and_questions(build, account, switch):
    async with build(*login_flags(account, switch()), "--shell", "cli").serve(env=SECRET) as box:
        lines = "".join(f"line {number} #\n" for number in range(70))
        assert await box.text("show run") == f"{lines}[prompt: sw1>]\n[done]"
        assert (await box.text("show slow")).startswith("Building configuration...\ndone\n")
        assert (await box.text("show noisy")).endswith("%LINK-3: down\n[prompt: sw1>]\n[done]")
        texts = await asyncio.gather(*(box.text(f"show {n}") for n in range(5)))
        assert texts == [f"{n}\n[prompt: sw1>]\n[done]" for n in range(5)]
        assert await box.text("enable") == "[prompt: sw1#]\n[done]"
        assert await box.text("hostname core") == "[prompt: core#]\n[done]"

        job = job_id(await box.text("ping", wait=0.2))
        assert job in await box.text(job="list") and job in await box.error("show x", wait=0.1)
        assert await box.text(job=job, stop=True) == "!!!\n[prompt: core#]\n[stopped]"
        assert "timed out" in await box.error("ping", timeout=0.3)

        account.write("log", "")
        assert "<cr>" in await box.text("reload ?")
        asked = "to be sent as the next command: Proceed with reload? [confirm]]\n[done]"
        assert (await box.text("reload")).endswith(asked)
        await box.text("xhostname smuggled")
        assert "has not gone down yet" in await box.text("reload\n\n", wait=8)
        assert "stopped at line 1" in await box.text("nonsense\nreload")
        assert "not sent after a login" in await box.text("ssh other\nenable")
    assert logged(account) == [
        *("reload", "not reloaded", "reload", "reloaded"),
        *("nonsense", "ssh other", "enable"),
    ]


async def test_text_pauses_and_a_bare_enter(build, account, switch):
    async with build(*login_flags(account, switch()), "--shell", "cli").serve() as box:
        at_prompt = "[prompt: sw1>]\n[done]"
        assert await box.text("\n") == at_prompt
        whole = await box.text("banner login ^\n#### Keep out #\n\nsw1#\nSure?\n^\nshow a")
        assert whole.endswith(f"'^'.\na\n{at_prompt}")
        assert "waits for an answer" in await box.text("banner login ^\nfirst")
        assert await box.text("second\n^") == at_prompt

        for command in ("show inventory", "show inventory below"):
            assert "command: Press Enter to continue..." in await box.text(command)
            assert "was not typed" in await box.text("show swallowed")
            assert await box.text("\n") == f"disks\n{at_prompt}"
        assert "stopped at line 1" in await box.text("wlan\nreload")
        assert await box.text("system-view") == "[prompt: HRP_A[fw1]]\n[done]"
    assert logged(account) == [
        *("banner login ^", "text #### Keep out #", "text ", "text sw1#", "text Sure?", "show a"),
        *("banner login ^", "text first", "text second"),
        *("show inventory", "show inventory below", "wlan", "system-view"),
    ]


async def test_a_question_mark_a_log_line_and_stdin(build, account, switch):
    async with build(*login_flags(account, switch()), "--shell", "cli").serve() as box:
        assert "drops a ?" in await box.error("show a\ndescription uplink?x")
        assert "stdin" not in await box.error("show a", background=True)
        job = job_id(await box.text("ping noisy", wait=0.2))
        assert (await box.text(job=job, stop=True)).endswith("[prompt: sw1>]\n[stopped]")
    assert logged(account) == ["ping noisy"]


async def test_a_wrong_enable_password_is_tried_once(build, account, switch):
    bundle = build(*login_flags(account, switch()), "--shell", "cli")
    async with bundle.serve(env=dict.fromkeys(SECRET, "not-this-one")) as box:
        for _ in range(2):
            text = await box.text("enable\nconfigure")
            assert "was rejected" in text and text.endswith(
                "[prompt: sw1>]\n[the device reported an error]"
            )
    assert logged(account) == ["enable", "wrong password", "enable"]


async def test_the_guard_sees_every_line(build, account, switch):
    flags = ["--shell", "cli", "--tools", "command,read", "--deny", "^hostname"]
    async with build(*login_flags(account, switch()), *flags).serve() as box:
        assert "rule deny" in await box.error("show a\n hostname x")
        assert "control character" in await box.error("x\x15hostname x")
        assert "control character" in await box.error("hostn\t x")
        assert "drops a ?" in await box.error("host?name x")
        assert (await box.call("read", command="show a\nconfigure")).is_error
        assert not (await box.call("read", command="show a\r\nshow b")).is_error
        await box.text("reload")
        assert "the answer to" in (await box.call("read", command="show c")).content[0].text
    assert logged(account) == ["show a", "show b", "reload"]


async def test_a_menu_and_a_lost_link(build, account, switch, new_relay):
    """After the loss, a command that was meant for `edge` must not be typed at the menu."""
    relay = new_relay(switch("menu"))
    bundle = build(*login_flags(account, relay), "--shell", "cli")
    async with bundle.serve() as box:
        assert "1) core\n2) edge\nSelect a host:" in await box.error("show clock")
        assert (await box.text("2\nshow clock")).endswith("did show clock\n[prompt: edge>]\n[done]")
        relay.cut()
        # Until the server has noticed, a command's outcome would be unknown.
        servers = [one for one in psutil.Process().children() if str(bundle.pyz) in one.cmdline()]
        await asyncio.to_thread(wait_until, lambda: not servers[0].net_connections("tcp"))
        assert "The session at `edge>` ended" in await box.error("1")
    assert logged(account) == ["chose 2"]


@pytest.mark.quick
def test_prompts_of_other_makes():
    for first, other_mode in [
        ("admin@mx>", "admin@mx#"),
        ("<HUAWEI>", "[HUAWEI-GigabitEthernet0/0/1]"),
        ("[admin@MikroTik] >", "[admin@MikroTik] /ip address>"),
        ("RP/0/RSP0/CPU0:r1#", "RP/0/RSP0/CPU0:r1(config)#"),
        ("HRP_M<fw1>", "HRP_S[fw1-GigabitEthernet1/0/1.10]"),
        ("FG100 #", "FG100 (interface) #"),
        ("(Cisco Controller) >", "(Cisco Controller) config>"),
    ]:
        assert prompts.is_prompt(first) and prompts.is_like(other_mode, prompts.name_in(first))
    for line in ["#####", "Copying 50%", "[confirm]", "Overwrite? [yes/no]", "!!!"]:
        assert not prompts.is_prompt(line)
    for line in [
        "--More--",
        "---(more 12%)---",
        "---- More ----",
        "<--- More --->",
        "--More--(9%)",
    ]:
        assert prompts.page_key(line) == b" "
