"""What only the person may decide, and errors in the words of someone without a terminal."""

import pytest

from ssh_mcp_server.person import CannotAsk
from ssh_mcp_server.records import state
from ssh_mcp_server.ssh import config
from support.hosts import make_key
from support.logins import Device, Person, both_carriers, fingerprint, public

pytestmark = pytest.mark.anyio


@pytest.fixture
def changed(new_sshd, home, tmp_path):
    """A server whose key is not the one in ssh's file, which is `old_key`."""
    server = new_sshd("LogLevel DEBUG1")
    server.old_key = make_key(tmp_path / "old")
    server.on_record = f"[127.0.0.1]:{server.port} {public(server.old_key)}\n"
    (home / ".ssh/known_hosts").write_text(server.on_record)
    return server


async def nowhere():
    raise CannotAsk


@both_carriers
async def test_the_person_accepts_a_changed_host_key(connect, works, failure, changed, home):
    host, person = connect(changed), Person("y", "yes")
    for _ in range(2):
        assert "did not type yes" in await failure(host, "host key", person)
    [question] = person.asked
    assert fingerprint(changed.old_key) in question and fingerprint(changed.host_key) in question
    assert "userauth-request" not in changed.log.read_text()
    host.disconnect()
    assert await works(host, person) and not (await host.session(person)).needed_person
    assert "accepted a new host key" in host.take_notices()[0]
    assert await works(connect(changed))
    assert (home / ".ssh/known_hosts").read_text() == changed.on_record

    changed.old_key.replace(changed.host_key)  # whoever has the old key is no longer trusted
    changed.host_key.with_suffix(".pub").unlink()
    changed.restart()
    assert "has changed" in await failure(connect(changed), "host key")


async def test_a_reconnect_asks_again_about_a_jump_hosts_key(
    connect, works, failure, changed, sshd, user
):
    host, person = connect(sshd, jump=f"{user.name}@127.0.0.1:{changed.port}"), Person("no", "yes")
    assert "reconnect: true" in await failure(host, "host key", person)
    host.disconnect()
    assert await works(host, person)


@both_carriers
async def test_only_the_key_that_was_shown_is_accepted(connect, failure, changed, tmp_path):
    async def swap_and_accept():
        make_key(tmp_path / "third").replace(changed.host_key)
        changed.host_key.with_suffix(".pub").unlink()
        changed.restart()
        return "yes"

    person = Person(swap_and_accept)
    await failure(connect(changed), "host key", person)
    assert len(person.asked) == 2 and "userauth-request" not in changed.log.read_text()
    assert not (state.folder() / "known_hosts").exists()


@both_carriers
@pytest.mark.parametrize("option", ["StrictHostKeyChecking=yes", "BatchMode=yes"])
async def test_the_ssh_config_can_rule_out_the_question(connect, failure, changed, option):
    person = Person("yes")
    assert "has changed" in await failure(
        connect(changed, ssh_options=[option]), "host key", person
    )
    assert not person.asked


@both_carriers
async def test_nowhere_to_ask_is_no_refusal(connect, failure, cleanup):
    said = await failure(connect(cleanup(Device("Code: "))), "login", Person(nowhere))
    assert "nobody could be asked" in said and "declined" not in said


async def test_a_control_master_that_is_not_running_is_named(connect, failure, sshd, tmp_path):
    host = connect(sshd, key=None, ssh_options=[f"ControlPath={tmp_path}/gone"])
    assert (await failure(host, "login")).startswith("Your ControlMaster")


async def test_the_forms_user_is_told_of_its_fields(
    connect, failure, sshd, changed, tmp_path, monkeypatch
):
    monkeypatch.setenv("SSH_MCP_FROM_FORM", "1")
    locked = make_key(tmp_path / "locked", "-t", "ed25519", "-a", "1", passphrase="sesame")
    for host, step, words in [
        (connect(), "settings", '"Host"'),
        (connect(sshd, key=tmp_path / "missing"), "settings", '"Private key"'),
        (connect(sshd, key=None), "login", '"Password"'),
        (connect(sshd, key=None, password="wrong"), "login", '"Password"'),
        (connect(sshd, key=locked), "login", '"Key passphrase"'),
        (connect(changed), "host key", "web browser"),
    ]:
        said = await failure(host, step, Person(nowhere))
        assert words in said
        assert not [
            word for word in ("MCP_", "`setup`", "ssh-keygen", "--", "ASKPASS") if word in said
        ]


@pytest.mark.parametrize(
    ("ssh", "printed", "meant"),
    [
        (r"C:\Git\usr\bin\ssh.exe", "/c/Users/me/.ssh/known_hosts", "C:/Users/me/.ssh/known_hosts"),
        (r"C:\Git\usr\bin\ssh.exe", "/etc/ssh/ssh_known_hosts", "C:/Git/etc/ssh/ssh_known_hosts"),
        (r"C:\Git\usr\bin\ssh.exe", "//./pipe/agent", "//./pipe/agent"),
        (r"C:\Git\usr\bin\ssh.exe", "~/.ssh/id_rsa", "~/.ssh/id_rsa"),
        (r"C:\cygwin\bin\ssh.exe", "/cygdrive/d/key", "D:/key"),
        (r"C:\cygwin\bin\ssh.exe", "/home/me/key", "C:/cygwin/home/me/key"),
        (r"C:\Windows\System32\OpenSSH\ssh.exe", "/Users/me/key", "/Users/me/key"),
    ],
)
def test_paths_as_git_bash_prints_them(ssh, printed, meant):
    assert config.windows_path(printed, ssh) == meant
