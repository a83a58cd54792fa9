import asyncio
import contextlib
from pathlib import Path

import pytest

from ssh_mcp_server.ssh import host as hosts
from support.hosts import Sshd, make_key, sh, wait_until
from support.logins import OPENSSH_10, both_carriers

pytestmark = pytest.mark.anyio
KINDS = {"ed25519": ["-t", "ed25519"], "ecdsa": ["-t", "ecdsa"], "rsa": ["-t", "rsa", "-b", "2048"]}


@pytest.fixture(scope="module")
def questioning(tmp_path_factory):
    config = ("PasswordAuthentication no", "KbdInteractiveAuthentication yes")
    with contextlib.closing(Sshd(tmp_path_factory.mktemp("sshd"), *config)) as server:
        yield server


@pytest.mark.parametrize("passphrase", ["", "sésame 1"])
@pytest.mark.parametrize("form", ["RFC4716", "PEM", "PKCS8"])
@pytest.mark.parametrize("kind", KINDS)
async def test_key_forms(connect, works, sshd, authorize, tmp_path, kind, form, passphrase):
    key = make_key(tmp_path / "key", *KINDS[kind], "-a", "1", "-m", form, passphrase=passphrase)
    assert await works(connect(sshd, key=authorize(key), passphrase=passphrase))


@pytest.mark.parametrize("kind", KINDS)
async def test_key_kinds_on_dropbear(connect, works, dropbear, authorize, tmp_path, kind):
    key = authorize(make_key(tmp_path / "key", *KINDS[kind]))
    assert await works(connect(dropbear, key=key, passphrase="not needed"))


@both_carriers
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
async def test_a_key_as_windows_saves_it(connect, works, sshd, user, home, encoding):
    text = "\r\n" + user.key.read_text().replace("\n", " \r\n").rstrip()
    (home / "my key").write_bytes(text.encode(encoding))
    assert await works(connect(sshd, key='"~/my key"'))


@both_carriers
@pytest.mark.parametrize("line_break", ["\n", " ", "\\n", ""])
async def test_an_inline_key(connect, works, sshd, authorize, tmp_path, line_break):
    key = authorize(make_key(tmp_path / "key", "-t", "ecdsa", "-m", "PEM", passphrase="sesame"))
    text = key.read_text().replace("\n", line_break)
    assert await works(connect(sshd, key=None, private_key=text, passphrase="sesame"))


@pytest.mark.parametrize("passphrase", ["", "sésame 1"])
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
async def test_putty_keys(
    connect, works, failure, sshd, authorize, home, kind, version, passphrase
):
    key, ppk = authorize(make_key(home / "key", *KINDS[kind])), home / "key.ppk"
    (home / "phrase").write_text(passphrase)
    form = ["--ppk-param", f"version={version},passes=2", "--new-passphrase", home / "phrase"]
    sh("puttygen", key, "-o", ppk, "-C", "clé de Zoë".encode("cp1252"), *form)
    ppk.write_bytes(ppk.read_bytes().replace(b"\n", b"\r\n"))
    for via in ("paramiko", "ssh"):
        assert await works(connect(sshd, key=ppk, passphrase=passphrase, via=via))
        by_config = {"key": None, "ssh_options": (f'IdentityFile="{ppk}"',)}
        assert await works(connect(sshd, **by_config, passphrase=passphrase, via=via))
    ppk.write_bytes(ppk.read_bytes().replace(b"Comment: c", b"Comment: C"))
    message = await failure(connect(sshd, key=ppk, passphrase=passphrase), "settings")
    assert ("does not unlock" if passphrase else "is damaged") in message


async def test_the_usual_keys_skip_one_that_is_locked(connect, works, sshd, authorize, home):
    make_key(home / ".ssh/id_ed25519", "-t", "ed25519", "-a", "1", passphrase="unknown")
    authorize(make_key(home / ".ssh/id_ecdsa", "-t", "ecdsa"))
    assert await works(connect(sshd, key=None))


async def test_each_bad_key_has_its_own_message(connect, failure, sshd, user, tmp_path):
    locked = make_key(
        tmp_path / "a",
        "-t",
        "ed25519",
        "-a",
        "1",
        "-Z",
        "aes256-gcm@openssh.com",
        passphrase="right",
    )
    (tmp_path / "b.ppk").write_text("PuTTY-User-Key-File-3: ssh-ed25519\n")
    lines = user.key.read_text().splitlines(keepends=True)
    (tmp_path / "cut").write_text("".join(lines[:3]))
    (tmp_path / "holed").write_text("".join(lines[:3] + lines[4:]))
    for key, passphrase, words in [
        (f"{user.key}.pub", None, "is a public key"),
        (tmp_path / "b.ppk", None, "is damaged"),
        (tmp_path / "missing", None, "No such file"),
        (tmp_path / "cut", None, "not a whole private key"),
        (tmp_path / "holed", None, "is damaged"),
        ("/dev/zero", None, "larger than"),
        (locked, "wrong", "does not unlock"),
    ]:
        assert words in await failure(connect(sshd, key=key, passphrase=passphrase), "settings")
    message = await failure(connect(sshd, key=locked), "login")
    assert "needs a passphrase. Set MCP_BOX_PASSPHRASE" in message
    message = await failure(connect(sshd, key=locked, passphrase="right"), "login")
    assert f"does not accept the key {locked}" in message
    assert "No key was found" in await failure(connect(sshd, key=None), "login")


async def test_the_right_key_far_down_in_the_agent(connect, works, new_sshd, user, agent, tmp_path):
    sh("ssh-add", *(make_key(tmp_path / f"key{n}") for n in range(14)), user.key)
    server = new_sshd()
    connection = connect(server, key=None)
    assert await works(connection)
    connection.hang_up()
    assert await works(connection)
    # Only the first login had to search.
    wait_until(lambda: server.logins() == 2)
    assert server.log.read_text().count("maximum authentication attempts") == 2


async def test_a_password_behind_many_wrong_keys(connect, works, sshd, user, agent, tmp_path):
    sh("ssh-add", *(make_key(tmp_path / f"key{n}") for n in range(6)))
    assert await works(connect(sshd, key=None, password=user.password))


@both_carriers
async def test_the_config_picks_an_agent_and_one_of_its_keys(
    connect, works, failure, sshd, user, agent, home, tmp_path, monkeypatch
):
    sh("ssh-add", user.key)
    monkeypatch.delenv("SSH_AUTH_SOCK")
    config = f"IdentityAgent {agent}\nIdentitiesOnly yes\nIdentityFile "
    (home / ".ssh/config").write_text(f"{config}{user.key}.pub\n")
    assert await works(connect(sshd, key=None))
    (home / ".ssh/config").write_text(f"{config}{make_key(tmp_path / 'other')}\n")
    assert "does not accept" in await failure(connect(sshd, key=None), "login")


@both_carriers
async def test_the_agent_stands_in_for_a_locked_key(connect, works, sshd, authorize, agent, home):
    key = authorize(make_key(home / "key"))
    sh("ssh-add", key)
    sh("ssh-keygen", "-p", "-a", "1", "-N", "locked", "-f", key)
    Path(f"{key}.pub").unlink()
    assert await works(connect(sshd, key=key))


@pytest.mark.parametrize("kind", KINDS)
async def test_certificates(connect, works, new_sshd, user, agent, tmp_path, kind):
    authority, key = make_key(tmp_path / "ca"), make_key(tmp_path / "key", *KINDS[kind])
    sh("ssh-keygen", "-s", authority, "-I", "test", "-n", user.name, f"{key}.pub")
    server = new_sshd(f"TrustedUserCAKeys {authority}.pub")
    assert await works(connect(server, key=key))
    sh("ssh-add", key)
    assert await works(connect(server, key=None))


@both_carriers
@pytest.mark.parametrize("name", ["sshd", "dropbear", "questioning"])
async def test_passwords(connect, works, user, request, name):
    assert await works(connect(request.getfixturevalue(name), key=None, password=user.password))


@both_carriers
@pytest.mark.parametrize("methods", ["publickey,password", "keyboard-interactive,publickey"])
async def test_key_plus_password(connect, works, failure, new_sshd, user, methods, capfd):
    server = new_sshd(f"AuthenticationMethods {methods}", "KbdInteractiveAuthentication yes")
    assert await works(connect(server, password=user.password))
    assert "MCP_BOX_PASSWORD" in await failure(connect(server), "login")
    assert capfd.readouterr().out == ""


@both_carriers
async def test_a_rejected_password_is_sent_once(connect, failure, new_sshd, monkeypatch):
    monkeypatch.setattr(hosts, "REFUSAL_REMEMBERED", 0)
    monkeypatch.setattr(hosts, "SECONDS_BETWEEN_REFUSALS", 0)
    monkeypatch.setenv("SSH_MCP_FROM_FORM", "1")
    server = new_sshd("UsePAM no", "KbdInteractiveAuthentication yes")
    connection = connect(server, key=None, password="wrong$$word")
    for _ in range(3):
        message = await failure(connection, "login")
        assert "rejected the password" in message and "garbles" in message
        assert "wrong$$word" not in message
    assert server.log.read_text().count("Failed password") == 1
    connection.disconnect()
    await failure(connection, "login")
    assert server.log.read_text().count("Failed password") == 2


@both_carriers
async def test_a_host_that_takes_no_password(connect, failure, new_sshd):
    server = new_sshd("PasswordAuthentication no", "KbdInteractiveAuthentication no")
    assert "takes no password" in await failure(connect(server, key=None, password="x"), "login")


@both_carriers
async def test_an_expired_password_is_not_given_as_the_new_one(
    connect, failure, questioning, account
):
    sh("chage", "-d", "0", account.name)
    host = f"{account.name}@127.0.0.1:{questioning.port}"
    assert "needs a person" in await failure(connect(host=host, password=account.password), "login")


async def test_an_agent_that_will_not_sign_is_passed_over(
    connect, works, failure, sshd, user, agent, tmp_path
):
    sh("ssh-add", "-c", make_key(tmp_path / "asks first"))
    assert "agent would not sign" in await failure(connect(sshd, key=None), "login")
    sh("ssh-add", user.key)
    assert await works(connect(sshd, key=None))


@both_carriers
async def test_wrong_keys_do_not_get_the_address_blocked(connect, works, failure, new_sshd, home):
    server, wrong = new_sshd(program=OPENSSH_10 / "sshd"), make_key(home / "wrong")
    connection = connect(server, key=wrong)
    for _ in range(8):
        assert "does not accept the key" in await failure(connection, "login")
    assert await works(connect(server))


@both_carriers
async def test_a_block_is_named(connect, failure, new_sshd, home):
    server = new_sshd("PerSourcePenalties authfail:60 min:1", program=OPENSSH_10 / "sshd")
    await failure(connect(server, key=make_key(home / "wrong")), "login")
    await asyncio.to_thread(wait_until, lambda: "active penalty" in server.log.read_text())
    assert "PerSourcePenalties" in await failure(connect(server), "route")
