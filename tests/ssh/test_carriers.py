"""What only the system's ssh can do, and that it then keeps our promises."""

import asyncio
import contextlib
import io
import os
import subprocess
from textwrap import dedent

import paramiko
import psutil
import pytest

from ssh_mcp_server.errors import ConnectFailed
from ssh_mcp_server.ssh import config
from ssh_mcp_server.ssh.via_ssh import askpass, borrowed
from ssh_mcp_server.threads import in_thread
from support.bundles import login_flags
from support.hosts import free_port, make_key, sh, wait_until
from support.logins import NOBODY, OPENSSH_10, Person, fingerprint

pytestmark = pytest.mark.anyio


async def carrier(connection):
    return (await connection.session(NOBODY)).carrier


@pytest.mark.parametrize(
    "option",
    [
        "KexAlgorithms diffie-hellman-group14-sha1",
        "KexAlgorithms diffie-hellman-group1-sha1",
        "KexAlgorithms diffie-hellman-group-exchange-sha1",
        "HostKeyAlgorithms ssh-rsa",
        "Ciphers aes128-cbc",
        "Ciphers 3des-cbc",
        "MACs hmac-md5",
    ],
)
async def test_old_algorithms_need_the_config(connect, run, failure, new_sshd, home, user, option):
    rsa = make_key(home.parent / "rsa", "-t", "rsa", "-b", "1024")
    server = new_sshd(option, f"HostKey {rsa}", "Ciphers aes128-ctr", "MACs hmac-sha1")
    line = option.replace(" ", " +")
    assert f"`{line}`" in await failure(connect(server), "route")
    (home / ".ssh/config").write_text(line)
    data = bytes(range(256)) * 2000
    assert (await run(connect(server, key=None, password=user.password), "cat", data)).out == data


async def test_old_signatures_need_the_config(connect, works, failure, new_sshd, authorize, home):
    key = authorize(make_key(home / "rsa", "-t", "rsa", "-b", "1024"))
    server = new_sshd("PubkeyAcceptedAlgorithms ssh-rsa")
    await failure(connect(server, key=key), "login")
    assert await works(connect(server, key=key, ssh_options=["PubkeyAcceptedKeyTypes=ssh-rsa"]))


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("KexAlgorithms mlkem768x25519-sha256", "paramiko"),
        ("KexAlgorithms ecdh-sha2-nistp384", "paramiko"),
        ("Ciphers aes256-ctr", "paramiko"),
        (
            "KexAlgorithms sntrup761x25519-sha512",
            "ssh, because paramiko has none",
        ),
        ("KexAlgorithms curve25519-sha256", "ssh"),
        ("Ciphers chacha20-poly1305@openssh.com", "ssh"),
    ],
)
async def test_current_algorithms_just_work(
    connect, works, new_sshd, monkeypatch, option, expected
):
    monkeypatch.setenv("PATH", f"{OPENSSH_10}:/usr/bin:/bin")
    connection = connect(new_sshd(option, program=OPENSSH_10 / "sshd"))
    assert await works(connection) and (await carrier(connection)).startswith(expected)


async def test_without_ssh_what_needs_it_is_refused(connect, failure, new_sshd, monkeypatch):
    server = new_sshd("Ciphers chacha20-poly1305@openssh.com")
    assert "via" in await failure(connect(server, via="paramiko", forward_agent=True), "settings")
    monkeypatch.setattr(config, "find_ssh", lambda: None)
    assert "Install OpenSSH" in await failure(connect(server), "route")
    revoking = connect(server, ssh_options=["RevokedHostKeys=/revoked"])
    assert "RevokedHostKeys" in await failure(revoking, "settings")


async def test_either_carrier_may_follow_the_other(connect, works, sshd, new_sshd, user):
    odd = new_sshd("Ciphers chacha20-poly1305@openssh.com")
    for jump, host, expected in [(odd, sshd, "paramiko"), (sshd, odd, "ssh")]:
        connection = connect(host, jump=f"{user.name}@127.0.0.1:{jump.port}")
        assert await works(connection) and (await carrier(connection)).startswith(expected)


@pytest.fixture
def control_master(user, home, tmp_path):
    """`with control_master(port):` keeps one open for `box`. It sends no keepalives."""

    @contextlib.contextmanager
    def running(port):
        file = home / ".ssh/config"
        file.write_text(
            f"Host box\n HostName 127.0.0.1\n Port {port}\n User {user.name}\n"
            f" ControlMaster auto\n ControlPath {tmp_path}/%p\n UserKnownHostsFile /dev/null\n"
        )
        argv = ["ssh", "-F", file, "-Nq", "-i", user.key, "-o", "StrictHostKeyChecking=no", "box"]
        with subprocess.Popen(argv) as master:
            try:
                wait_until((tmp_path / str(port)).exists)
                yield
            finally:
                master.kill()

    return running


async def test_a_live_control_master(connect, works, failure, new_sshd, user, control_master):
    server = new_sshd()
    with control_master(server.port):
        connection = connect(host="box")  # with no key of its own
        assert await works(connection) and "ControlMaster" in await carrier(connection)
        assert await connection.try_new_login() is None
        connection.hang_up()
        assert await works(connection) and server.logins() == 1
        # Nobody can tell us which host key a master saw.
        await failure(connect(host="box", host_key=fingerprint(user.key)), "host key")
    assert await carrier(connect(host="box", key=user.key)) == "paramiko"


@pytest.fixture
def master_link(sshd, new_relay, control_master):
    """The relay under that master."""
    relay = new_relay(sshd)
    with control_master(relay.port):
        yield relay


async def test_a_silent_control_master(connect, works, failure, master_link, user, monkeypatch):
    monkeypatch.setattr(borrowed, "SECONDS_TO_ANSWER", 1.5)
    monkeypatch.setattr(borrowed, "SECONDS_UNTIL_PING", 0.2)
    keyed, keyless = connect(host="box", key=user.key), connect(host="box")
    raw, ended = connect(host="box", shell="raw"), asyncio.Event()
    channel = await (await keyed.session(NOBODY)).open("cat", lambda *_: None, ended.set)
    assert await works(keyless) and await works(raw)
    master_link.silence()
    channel.send_nowait(b"anyone?")
    async with asyncio.timeout(30):
        await ended.wait()
        assert await works(keyed) and await carrier(keyed) == "paramiko"
        assert "ssh -O exit box" in keyed.take_notices()[0]
        with pytest.raises(ConnectFailed, match="ssh -O exit box"):
            await works(raw)
        monkeypatch.setattr(borrowed, "SECONDS_UNTIL_DOUBT", 0)
        assert "ControlMaster for box is not running" in await failure(keyless, "login")


@pytest.mark.parametrize("direction", ["putfo", "getfo"])
async def test_sftp_on_a_silent_control_master(connect, master_link, monkeypatch, direction):
    monkeypatch.setattr(borrowed, "SECONDS_TO_ANSWER", 1.5)
    monkeypatch.setattr(borrowed, "SECONDS_UNTIL_PING", 0.2)
    client = await (await connect(host="box").session(NOBODY)).sftp()
    data, copy = os.urandom(3_000_000), io.BytesIO()
    await in_thread(client.putfo, io.BytesIO(data), "big")
    await in_thread(client.getfo, "big", copy)
    assert copy.getvalue() == data
    transfer = getattr(client, direction)
    ends = (io.BytesIO(data), "big") if direction == "putfo" else ("big", io.BytesIO())
    async with asyncio.timeout(30):
        with pytest.raises((OSError, EOFError, paramiko.SSHException)):
            await in_thread(lambda: transfer(*ends, callback=lambda *_: master_link.silence()))


async def test_a_served_call_outlives_a_silent_control_master(build, master_link, user, home):
    file = (home / ".ssh/config").rename(home.parent / "config")  # the bundle has another home
    flags = ["--host", "box", "--ssh-config", str(file), "--key", str(user.key)]
    async with build(*flags).serve() as box:
        assert "one" in await box.text("echo one")
        master_link.silence()
        said = await box.text("echo two >> silent; cat silent")
        assert said.count("two") == 1 and "ssh -O exit box" in said


async def test_forward_agent_without_an_agent(connect, run, sshd, monkeypatch, tmp_path):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "gone"))
    connection = connect(sshd, forward_agent=True)
    assert (await run(connection, 'echo "[$SSH_AUTH_SOCK]"')).out == b"[]\n"
    assert "no SSH agent" in connection.take_notices()[0]


async def test_ml_kem_with_an_older_ssh(connect, works, failure, new_sshd, home):
    server = new_sshd("KexAlgorithms mlkem768x25519-sha256", program=OPENSSH_10 / "sshd")
    if "mlkem" not in sh("ssh", "-Q", "kex"):
        assert "--ssh-config none" in await failure(connect(server), "route")
    assert await works(connect(server, ssh_config="none"))


@pytest.fixture
def realm(tmp_path, user, monkeypatch):
    """A Kerberos realm on loopback, in which `user` has a ticket and `localhost` a key."""
    port = free_port()
    (tmp_path / "krb5.conf").write_text(
        dedent(
            f"""
        [libdefaults]
        default_realm = TEST
        rdns = false
        dns_canonicalize_hostname = false
        qualify_shortname = ""
        [realms]
        TEST = {{
          kdc = 127.0.0.1:{port}
          kdc_listen = 127.0.0.1:{port}
          kdc_tcp_listen = 127.0.0.1:{port}
          database_name = {tmp_path}/principals
          key_stash_file = {tmp_path}/stash
        }}
        """
        )
    )
    for name in ("KRB5_CONFIG", "KRB5_KDC_PROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "krb5.conf"))
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "tickets"))
    monkeypatch.setenv("KRB5_KTNAME", str(tmp_path / "keytab"))
    sh("/usr/sbin/kdb5_util", "create", "-s", "-P", "master")
    for name in (user.name, "host/localhost"):
        sh("/usr/sbin/kadmin.local", "addprinc", "-randkey", name)
        sh("/usr/sbin/kadmin.local", "ktadd", "-k", tmp_path / "keytab", name)
    with subprocess.Popen(["/usr/sbin/krb5kdc", "-n"], stderr=subprocess.DEVNULL) as kdc:
        try:
            wait_until(lambda: not subprocess.run(["kinit", "-k", user.name]).returncode)
            yield
        finally:
            kdc.terminate()


async def test_kerberos(connect, works, failure, realm, new_sshd, user, home):
    server = new_sshd("GSSAPIAuthentication yes", "GSSAPIStrictAcceptorCheck no")
    (home / ".ssh/config").write_text("GSSAPIAuthentication yes\nAddressFamily inet\n")
    host, person = f"{user.name}@localhost:{server.port}", Person()
    connection = connect(host=host)
    assert await works(connection, person) and not person.asked
    assert "Kerberos" in await carrier(connection)
    assert "Accepted gssapi-with-mic" in server.log.read_text()
    sh("kdestroy")
    assert await carrier(connect(host=host, password=user.password)) == "paramiko"


async def test_the_config_cannot_forward_or_run_anything(connect, run, sshd, agent, home, tmp_path):
    port = free_port()
    (home / ".ssh/config").write_text(
        f"ForwardAgent yes\nLocalForward {port} 127.0.0.1:{sshd.port}\nRequestTTY force\n"
        f"RemoteForward {free_port()} 127.0.0.1:{sshd.port}\nRemoteCommand echo theirs\n"
        f"PermitLocalCommand yes\nLocalCommand touch {tmp_path}/ran\nStdinNull yes\n"
        "SessionType none\nForkAfterAuthentication yes\nControlPersist yes\n"
    )
    connection = connect(sshd, via="ssh")
    result = await run(connection, 'cat; echo "[$SSH_AUTH_SOCK$SSH_TTY]"', b"\n~.\n")
    assert result.out == b"\n~.\n[]\n" and not (tmp_path / "ran").exists()
    assert port not in [found.laddr.port for found in psutil.net_connections()]
    assert "forward_agent" in (await connection.session(NOBODY)).agent_hint


async def test_forward_agent(connect, run, sshd, agent, user):
    sh("ssh-add", user.key)
    assert (await run(connect(sshd), "ssh-add -l")).status == 2
    listed = await run(connect(sshd, forward_agent=True), "ssh-add -l")
    assert fingerprint(user.key) in listed.out.decode()


async def test_a_proxy_command_that_asks_does_not_get_the_password(connect, sshd, user, tmp_path):
    proxy = f"""sh -c '"$SSH_ASKPASS" Password: > {tmp_path}/got; exec socat - TCP:%h:%p'"""
    connection = connect(sshd, via="ssh", key=None, password=user.password, proxy_command=proxy)
    await connection.session(Person("the proxy's own"))
    assert (tmp_path / "got").read_text() == "the proxy's own\n"


async def test_the_askpass_for_windows_takes_a_prompt_as_text(tmp_path):
    async def echo(prompt, is_notice):
        return prompt

    server, prompt = askpass.Askpass(echo), '(u@h) " & echo %PATH% $(id)'
    variables = await server.start(askpass.write_python(tmp_path))
    stranger = variables | {"SSH_MCP_ASKPASS": variables["SSH_MCP_ASKPASS"] + "0"}
    for given, expected in [(variables, f"{prompt}\n"), (stranger, "")]:
        argv, env = [variables["SSH_ASKPASS"], prompt], os.environ | given
        done = await asyncio.to_thread(subprocess.run, argv, env=env, capture_output=True)
        assert done.stdout.decode() == expected
    server.close()


def test_check_names_the_carrier_and_a_killed_bundle_leaves_no_ssh(build, account, new_sshd):
    bundle = build(*login_flags(account, new_sshd("Ciphers chacha20-poly1305@openssh.com")))
    bundle.env.pop("MCP_BOX_VIA", None)
    assert "by ssh, because paramiko has none of the host's Ciphers" in bundle.verb("check").stdout
    argv = [*bundle.argv, "run", "echo started; sleep 30"]
    with subprocess.Popen(argv, env=bundle.env, stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: account.processes("sleep 30"))
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert children

    def has_ended(child):
        return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE

    wait_until(lambda: all(map(has_ended, children)))
