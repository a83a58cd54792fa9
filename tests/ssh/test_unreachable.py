"""Which failures may pass by themselves, so that a caller can try again and again."""

import asyncio
import contextlib
import signal

import paramiko
import psutil
import pytest

from ssh_mcp_server.errors import ConnectFailed, is_unreachable
from ssh_mcp_server.ssh import host as hosts
from ssh_mcp_server.ssh import questions
from support.hosts import make_key
from support.logins import NOBODY, Device, both_carriers

pytestmark = pytest.mark.anyio
BOOTING = "System is booting up. Unprivileged users are not permitted to log in yet."


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(hosts, "SECONDS_BETWEEN_REFUSALS", 0)


async def problem(host):
    with pytest.raises(ConnectFailed) as caught:
        await host.session(NOBODY)
    return caught.value


@both_carriers
@pytest.mark.parametrize("way", ["direct", "relay", "jump", "proxy"])
async def test_a_host_that_is_down(connect, works, new_sshd, new_relay, sshd, user, way):
    server = new_sshd()
    route = {
        "jump": {"jump": f"{user.name}@127.0.0.1:{sshd.port}"},
        "proxy": {"proxy_command": "socat - TCP:%h:%p"},
    }
    host = connect(new_relay(server) if way == "relay" else server, **route.get(way, {}))
    server.close()
    for _ in range(2):
        failure = await problem(host)
        assert is_unreachable(failure) and failure.fix and "Check" not in failure.cause
    server.start()
    assert await works(host)


@both_carriers
async def test_a_silent_host_and_a_cancelled_wait(connect, works, new_sshd, monkeypatch):
    server = new_sshd()
    host = connect(server)
    server.process.send_signal(signal.SIGSTOP)
    try:
        with monkeypatch.context() as hurried:
            hurried.setattr(questions, "DEADLINE", 0.5)
            assert is_unreachable(await problem(host))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(host.session(NOBODY), 0.1)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert await works(host) and server.logins() == 1


@both_carriers
async def test_a_login_that_is_cut_at_any_moment(connect, works, sshd, new_relay, user):
    relay = new_relay(sshd, round_trip=0.05)
    host = connect(relay, key=None, password=user.password)
    for twentieths in range(1, 12):
        assert await works(host)
        host.hang_up()
        attempt = asyncio.create_task(host.session(NOBODY))
        await asyncio.wait([attempt], timeout=twentieths / 20)
        relay.cut()
        [outcome] = await asyncio.gather(attempt, return_exceptions=True)
        assert not isinstance(outcome, Exception) or is_unreachable(outcome), outcome
        host.hang_up()


@both_carriers
@pytest.mark.parametrize(
    ("stage", "method"),
    [
        ("account", "publickey"),
        ("account", "password"),
        ("account", "keyboard-interactive"),
        ("auth", "keyboard-interactive"),
    ],
)
async def test_pam_nologin(connect, works, new_sshd, user, tmp_path, stage, method):
    (nologin := tmp_path / "nologin").write_text(f"{BOOTING}\n")
    lines = [f"{stage} requisite pam_nologin.so file={nologin}", "auth required pam_unix.so"]
    lines += [f"{kind} required pam_permit.so" for kind in ("account", "session")]
    (tmp_path / "pam").write_text("\n".join([*lines, ""]))
    bind = f'mount --bind {tmp_path}/pam /etc/pam.d/sshd && exec "$@"'
    config = [f"AuthenticationMethods {method}", "KbdInteractiveAuthentication yes"]
    server = new_sshd(*config, prefix=["unshare", "-m", "sh", "-c", bind, "sh"])
    host = connect(server, password=user.password)
    for _ in range(3):
        failure = await problem(host)
        assert is_unreachable(failure) and BOOTING in failure.cause, failure
    nologin.unlink()
    assert await works(host)


@both_carriers
async def test_refusals_do_not_pass(connect, new_sshd, tmp_path):
    (banner := tmp_path / "banner").write_text("This system is going down on Friday.\n")
    server = new_sshd(f"Banner {banner}", "UsePAM no")
    wrong = make_key(tmp_path / "wrong")
    for host in [
        connect(server, key=None, password="wrong"),
        connect(server, key=wrong),
        connect(server, host_key="SHA256:" + "A" * 43),
        connect(new_sshd("Ciphers 3des-cbc")),
    ]:
        assert not is_unreachable(await problem(host))


@both_carriers
async def test_a_host_that_refuses_a_password_by_hanging_up(connect, cleanup, monkeypatch):
    monkeypatch.setattr(hosts, "REFUSAL_REMEMBERED", 0)
    device, sent = cleanup(Device("unused")), []
    device.get_allowed_auths = lambda username: "password"
    device.prepare = lambda transport: (
        transport.add_server_key(device.key),
        setattr(transport, "local_version", "SSH-2.0-dropbear"),
    )

    def hang_up(username, password):
        sent.append(password)
        device.transports[-1].close()
        return paramiko.AUTH_FAILED

    device.check_auth_password = hang_up
    host = connect(device, password="wrong")
    for _ in range(4):
        assert not is_unreachable(await problem(host))
    assert sent == ["wrong"] * 2


async def test_a_stopped_ssh_is_a_lost_link(connect, works, sshd):
    host, ended = connect(sshd, via="ssh"), asyncio.Event()
    session = await host.session(NOBODY)
    await session.open("cat", lambda *_: None, ended.set)
    session.master.send_signal(signal.SIGSTOP)
    await asyncio.wait_for(ended.wait(), 30)
    assert "was stopped" in session.ended and await works(host)


async def test_a_served_call_outlives_every_ssh_being_stopped(bundle_for):
    bundle = bundle_for()
    async with bundle.serve("--via", "ssh") as box:
        assert await box.text("echo one") == "one\n[exit 0]"
        [server] = [p for p in psutil.Process().children() if str(bundle.pyz) in p.cmdline()]
        programs = [child for child in server.children() if child.name() == "ssh"]
        for program in programs:
            with contextlib.suppress(psutil.NoSuchProcess):  # one may have finished its work
                program.suspend()
        assert programs and await box.text("echo two >> once; cat once") == "two\n[exit 0]"
