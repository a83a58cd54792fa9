"""Logins that need a person."""

import asyncio
import time

import paramiko
import pytest

from ssh_mcp_server.ssh import host as hosts
from ssh_mcp_server.ssh import questions
from support.bundles import login_flags
from support.hosts import make_key, sh
from support.logins import NOBODY, Device, Person, both_carriers

pytestmark = [pytest.mark.anyio, both_carriers]
SEED = "3132333435363738393031323334353637383930"


def code(number):
    return sh("oathtool", "--hotp", "-c", str(number), SEED).strip()


@pytest.fixture
def pam_sshd(new_sshd, tmp_path):
    """`pam_sshd(methods, *modules)` is an sshd that authenticates with those PAM modules."""

    def start(methods, *modules):
        lines = [f"auth required {module}" for module in modules]
        lines += [f"{kind} required pam_permit.so" for kind in ("account", "session")]
        (tmp_path / "pam").write_text("\n".join([*lines, ""]))
        bind = f'mount --bind {tmp_path}/pam /etc/pam.d/sshd && exec "$@"'
        config = [f"AuthenticationMethods {methods}", "KbdInteractiveAuthentication yes"]
        return new_sshd(*config, prefix=["unshare", "-m", "sh", "-c", bind, "sh"])

    return start


@pytest.fixture
def oath(tmp_path, user):
    (tmp_path / "oath").write_text(f"HOTP {user.name} - {SEED}\n")
    return f"pam_oath.so usersfile={tmp_path}/oath window=5"


@pytest.fixture
async def pass_the_deadline(monkeypatch):
    """Gives a function that puts the event loop's clock past a login's usual deadline."""
    loop = asyncio.get_running_loop()
    return lambda: monkeypatch.setattr(loop, "time", lambda: time.monotonic() + questions.DEADLINE)


async def test_a_key_and_a_code(connect, works, failure, pam_sshd, oath, pass_the_deadline):
    async def slowly():
        pass_the_deadline()
        return code(0)

    server = pam_sshd("publickey,keyboard-interactive", oath)
    connection, person = connect(server), Person("000000", slowly)
    assert "SSH_ASKPASS" in await failure(connection, "login")
    assert await works(connection, person)
    assert person.asked[1].startswith("That was rejected.")
    assert len(person.asked) == 2 and f"127.0.0.1:{server.port}" in person.asked[0]
    session = await connection.session(NOBODY)
    assert session.needed_person
    assert await connection.try_new_login() is None
    session.close()
    before = server.log.read_text().count("\n")
    assert "needs a person" in await failure(connection, "login")
    assert "Accepted" not in "".join(server.log.read_text().splitlines()[before:])
    assert await works(connection, Person(code(1)))


async def test_a_person_who_missed_the_question_is_asked_again(
    connect, works, failure, pam_sshd, oath, monkeypatch
):
    monkeypatch.setattr(hosts, "SECONDS_BETWEEN_REFUSALS", 0)
    connection = connect(pam_sshd("publickey,keyboard-interactive", oath))
    assert "declined" in (said := await failure(connection, "login", Person()))
    assert "expired" not in said
    assert await works(connection, Person(code(0)))


async def test_the_password_and_a_code(connect, works, pam_sshd, oath, user):
    server, person = pam_sshd("keyboard-interactive", "pam_unix.so", oath), Person(code(0))
    assert await works(connect(server, password=user.password), person)
    [question] = person.asked
    assert "One-time password" in question


async def test_a_key_and_a_step_with_no_prompts(connect, works, pam_sshd, monkeypatch):
    monkeypatch.setattr(questions, "SECONDS_UNTIL_SHOWN", 60)
    connection = connect(pam_sshd("publickey,keyboard-interactive", "pam_permit.so"))
    assert await works(connection)
    assert not (await connection.session(NOBODY)).needed_person


async def test_a_person_who_joins_an_unattended_login_is_asked(connect, works, pam_sshd, oath):
    connection = connect(pam_sshd("publickey,keyboard-interactive", oath))
    unattended = asyncio.create_task(connection.session(NOBODY))
    await asyncio.sleep(0)
    assert await works(connection, Person(code(0)))
    assert (await unattended).alive


async def test_a_code_and_a_password_on_jump_hosts(
    connect, works, pam_sshd, oath, sshd, account, user
):
    first = f"{user.name}@127.0.0.1:{pam_sshd('publickey,keyboard-interactive', oath).port}"
    second = f"{account.name}@127.0.0.1:{sshd.port}"
    connection, person = connect(sshd, jump=f"{first},{second}"), Person(code(0), account.password)
    assert await works(connection, person)
    assert first in person.asked[0] and person.asked[1] == f"Password for {second}:"
    (await connection.session(NOBODY)).close()
    assert await works(connection)  # the jump hosts are still there


async def test_a_passphrase_that_is_not_set(connect, works, sshd, authorize, home):
    key = make_key(home / ".ssh/id_ed25519", "-t", "ed25519", "-a", "1", passphrase="sesame")
    authorize(key)
    person = Person("wrong", "sesame")
    connection = connect(sshd, key=key)
    assert await works(connection, person) and (await connection.session(NOBODY)).needed_person
    assert str(key) in person.asked[0] and person.asked[1].startswith("That did not unlock it.")


async def test_a_jump_host_with_only_a_password(connect, works, failure, sshd, account):
    connection = connect(sshd, jump=f"{account.name}@127.0.0.1:{sshd.port}")
    assert "SSH_ASKPASS" in await failure(connection, "login")
    assert await works(connection, Person(account.password))
    assert (await connection.session(NOBODY)).through.needed_person


async def test_batch_mode_asks_nobody(connect, failure, sshd, home, user):
    (home / ".ssh/config").write_text("BatchMode yes")
    person = Person(user.password)
    await failure(connect(sshd, key=None), "login", person)
    assert not person.asked


async def test_a_sign_in_link_is_shown_and_the_attempt_stays_open(
    connect, cleanup, pass_the_deadline, monkeypatch
):
    monkeypatch.setattr(questions, "SECONDS_UNTIL_SHOWN", 60)
    device, person = cleanup(Device()), Person()
    device.get_banner = lambda: ("To authenticate, visit: https://login.example/a/1\n", "en")
    await connect(device).session(person)
    assert not person.shown  # a banner alone is only legal text
    monkeypatch.setattr(questions, "SECONDS_UNTIL_SHOWN", 0.2)

    def sign_in(username):
        person.has_seen.wait(60)
        pass_the_deadline()
        return paramiko.AUTH_SUCCESSFUL

    device.check_auth_none = sign_in
    assert (await connect(device).session(person)).needed_person
    [shown] = person.shown
    assert "https://login.example/a/1" in shown


async def test_a_push_approval(connect, cleanup, pass_the_deadline, monkeypatch):
    monkeypatch.setattr(questions, "SECONDS_UNTIL_SHOWN", 0.2)
    device, person = cleanup(Device("unused")), Person()
    device.check_auth_interactive = lambda *_: paramiko.InteractiveQuery("", "Pushed to a phone")

    def approve(responses):
        person.has_seen.wait(60)
        pass_the_deadline()
        return paramiko.AUTH_SUCCESSFUL

    device.check_auth_interactive_response = approve
    assert (await connect(device).session(person)).needed_person
    assert "Pushed to a phone" in person.shown[0] and not person.asked


async def test_a_served_bundle_asks_once_and_stays_logged_in(
    build, pam_sshd, oath, user, tmp_path, via
):
    server = pam_sshd("publickey,keyboard-interactive", oath)
    bundle = build(*login_flags(user, server), "--idle-timeout", "0.1")
    (askpass := tmp_path / "askpass").write_text(f"#!/bin/sh\necho {code(0)}\n")
    askpass.chmod(0o700)
    async with bundle.serve(env={"SSH_ASKPASS": str(askpass), "MCP_BOX_VIA": via}) as served:
        assert "hi" in await served.text("echo hi")
        await asyncio.sleep(1.5)
        assert "hi" in await served.text("echo hi")
    assert server.log.read_text().count("Accepted keyboard") == 1
