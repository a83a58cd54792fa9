import os
import pty
import stat
import subprocess
from pathlib import Path

import pytest

from person.test_keychain import desktop  # noqa: F401
from support.hosts import make_key, sh
from support.logins import NOBODY

pytestmark = pytest.mark.anyio


def address(account, server):
    return f"{account.name}@127.0.0.1:{server.port}"


def converse(bundle, *exchanges, env=None):
    """Runs `setup` on a terminal, answering each prompt. Gives the exit code and the screen."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    argv, screen = [*bundle.argv, "setup"], b""
    with subprocess.Popen(
        argv, env=bundle.env | (env or {}), start_new_session=True, **streams
    ) as process:
        os.close(theirs)
        try:
            for prompt, answer in [*exchanges, ("Ready.", "")]:
                seen = len(screen)
                while prompt.encode() not in screen[seen:]:
                    screen += os.read(ours, 4096)
                os.write(ours, f"{answer}\n".encode())
            return process.wait(), screen.decode()
        except OSError:
            pytest.fail(screen.decode())
        finally:
            os.close(ours)


@pytest.mark.parametrize(
    ("shell", "name"),
    [("/usr/bin/fish", "sshd"), ("/usr/bin/tcsh", "sshd"), ("/bin/sh", "dropbear")],
)
async def test_install_key_keeps_other_keys(connect, works, new_account, request, shell, name):
    account = new_account(shell)
    old = (account.home / ".ssh/authorized_keys").read_text().strip()
    file = account.write(".ssh/authorized_keys", old, 0o600)
    host = address(account, request.getfixturevalue(name))
    for notices in (2, 0):
        connection = connect(host=host, password=account.password, install_key=True)
        assert await works(connection)
        assert len(connection.take_notices()) == notices
    kept, added = file.read_text().splitlines()
    assert kept == old and added.startswith("ssh-ed25519 ")
    assert await works(connect(host=host))


async def test_a_key_that_does_not_log_in_is_reported_and_added_once(
    connect, works, new_sshd, account
):
    host = address(account, new_sshd("PubkeyAuthentication no"))
    for _ in range(2):
        connection = connect(host=host, password=account.password, install_key=True)
        assert await works(connection)
        assert "does not log in" in connection.take_notices()[-1]
    assert (account.home / ".ssh/authorized_keys").read_text().count("ssh-mcp-box") == 1


async def test_a_raw_host_is_sent_no_script(connect, sshd, account):
    host = address(account, sshd)
    connection = connect(host=host, password=account.password, install_key=True, shell="raw")
    await connection.session(NOBODY)
    assert "ssh-ed25519 AAAA" in connection.take_notices()[-1]
    assert "ssh-mcp" not in (account.home / ".ssh/authorized_keys").read_text()


def test_setup_on_a_terminal(build, sshd, account):
    sh("rm", "-r", account.home / ".ssh")
    bundle = build()
    status, screen = converse(
        bundle,
        ("Host (", "not a host"),
        ("Host (", f"127.0.0.1:{sshd.port}"),
        ("User [", account.name),
        ("Password for", "wrong"),
        ("Password for", account.password),
    )
    assert status == 0
    fingerprint = sh("ssh-keygen", "-lf", sshd.host_key).split()[1]
    assert screen.index(fingerprint) < screen.index("Password for")
    assert account.password not in screen
    stored = [path for path in (bundle.home / ".local").rglob("*") if path.is_file()]
    assert len(stored) == 3
    for path in stored:
        assert account.password not in path.read_text()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE((account.home / ".ssh").stat().st_mode) == 0o700
    assert "needs no password" in bundle.verb("setup", env={"PATH": ""}).stdout


def test_setup_without_a_terminal(build, sshd, account):
    bundle, host = build(), address(account, sshd)
    assert "--host" in bundle.verb("setup").stderr
    refused = bundle.verb("setup", "--host", host)
    assert refused.returncode == 1 and "MCP_BOX_PASSWORD" in refused.stderr
    done = bundle.verb("setup", "--host", host, env={"MCP_BOX_PASSWORD": account.password})
    assert done.returncode == 0 and "Installed the key" in done.stdout
    assert bundle.verb("run", "id -un").stdout == f"{account.name}\n"


async def test_the_form_trades_a_password_with_no_ssh_program(build, sshd, account):
    bundle = build("--host", address(account, sshd))
    form = {"PATH": "", "MCP_BOX_PASSWORD": account.password, "MCP_BOX_INSTALL_KEY": "true"}
    async with bundle.serve(env=form) as served:
        first, second = [(await served.call(command="id -un")).content[0].text for _ in range(2)]
    assert "SHA256:" in first and "Installed the key" in first
    assert second.split() == [account.name, "[exit", "0]"]
    assert bundle.verb("run", "id -un").stdout == f"{account.name}\n"


def test_setup_keeps_secrets_in_the_keychain(build, new_sshd, account, desktop):  # noqa: F811
    key = make_key(account.key.with_name("locked"), "-t", "ed25519", "-a", "1", passphrase="sesame")
    account.write(".ssh/authorized_keys", key.with_suffix(".pub").read_text(), 0o600)
    server = new_sshd("AuthenticationMethods publickey,password")
    bundle, env = build("--host", address(account, server), "--key", key), {}
    typed = [("Passphrase of", "sesame"), ("Password for", account.password)]
    _, screen = converse(bundle, *typed)
    assert "no keychain, so the password was not stored" in screen
    assert bundle.verb("run", "id -un").returncode

    env["XDG_RUNTIME_DIR"] = desktop
    keep = [("[y/N]", "y"), ("[y/N]", "y"), ("Enter for none", account.password)]
    status, screen = converse(bundle, *typed, *keep, env=env)
    assert status == 0 and "The sudo password is in the keychain" in screen
    assert bundle.verb("run", "id -un", env=env).stdout == f"{account.name}\n"
    for path in filter(Path.is_file, bundle.home.rglob("*")):
        assert account.password.encode() not in path.read_bytes()


def test_setup_accepts_a_changed_host_key_and_removes_its_own_key(build, new_sshd, account):
    server, others = new_sshd(), account.home / ".ssh/authorized_keys"
    before = others.read_bytes() + b"# caf\xe9\n"
    others.write_bytes(before)
    bundle = build("--host", address(account, server))
    assert "no key" in bundle.verb("setup", "--remove-key").stderr
    assert not bundle.verb("setup", env={"MCP_BOX_PASSWORD": account.password}).returncode
    make_key(server.folder / "new").replace(server.host_key)
    (server.folder / "new.pub").replace(f"{server.host_key}.pub")
    server.restart()
    assert "has changed" in bundle.verb("setup").stderr
    assert converse(bundle, ("Type yes", "yes"))[0] == 0
    assert "Removed the key" in bundle.verb("setup", "--remove-key").stdout
    assert others.read_bytes() == before and list(others.parent.iterdir()) == [others]
    assert not list(bundle.home.rglob("keys/*")) and bundle.verb("run", "true").returncode
