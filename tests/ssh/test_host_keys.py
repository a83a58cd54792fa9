import contextlib
import re

import pytest

from ssh_mcp_server.records import state
from support.hosts import Sshd, make_key, sh
from support.logins import both_carriers, fingerprint, public

pytestmark = [pytest.mark.anyio, both_carriers]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A server with keys of three types."""
    folder = tmp_path_factory.mktemp("host")
    keys = [
        make_key(folder / "rsa", "-t", "rsa", "-b", "2048"),
        make_key(folder / "ecdsa", "-t", "ecdsa"),
    ]
    with contextlib.closing(Sshd(folder, *(f"HostKey {key}" for key in keys))) as server:
        server.name = f"[127.0.0.1]:{server.port}"
        yield server


@pytest.fixture
def known(home):
    return home / ".ssh/known_hosts"


@pytest.fixture
def strict(home):
    (home / ".ssh/config").write_text("StrictHostKeyChecking yes\n")


async def test_a_new_host_is_recorded_in_our_file_and_shown_once(connect, works, host, known):
    connection = connect(host)
    assert await works(connection)
    [notice] = connection.take_notices()
    assert fingerprint(host.host_key) in notice
    connection.hang_up()
    assert await works(connection)
    assert connection.take_notices() == []
    assert (state.folder() / "known_hosts").read_text() == f"{host.name} {public(host.host_key)}\n"
    assert not known.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_chosen_file_is_only_appended_to(connect, works, host, known, encoding):
    known.write_text("# no line break at the end", encoding)
    for notices in (1, 0):
        connection = connect(host, known_hosts=known)
        assert await works(connection)
        assert len(connection.take_notices()) == notices
    lines = ["# no line break at the end", f"{host.name} {public(host.host_key)}"]
    assert known.read_text(encoding).splitlines() == lines


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
async def test_a_changed_key_gets_no_credential(
    connect, failure, new_sshd, user, known, tmp_path, kind
):
    server = new_sshd("LogLevel DEBUG1")
    other = public(make_key(tmp_path / "other", "-t", kind))
    known.write_text(f"# comment\n\n[127.0.0.1]:{server.port} {other}\n")
    message = await failure(connect(server, password=user.password), "host key")
    assert f"{known} line 3" in message and fingerprint(server.host_key) in message
    assert "userauth-request" not in server.log.read_text()


@pytest.mark.parametrize(
    "line",
    [
        "{name} {ed25519}",
        "{name} {rsa}",
        "{name} {ecdsa} a comment",
        "  other,{name}\t {ed25519}\r",
        "[127.0.0.?]:* {ed25519}",
        "127.0.0.1 {rsa}",
        "{name} {stale}\n{name} {ed25519}",
        "junk\n|1|x|! a b\n{name} ssh-ed25519 !!\n@odd {name} {stale}\n{name} {ed25519}",
    ],
)
async def test_lines_that_vouch_for_a_host(connect, works, host, user, known, strict, line):
    keys = {kind: public(host.folder / kind) for kind in ("rsa", "ecdsa")}
    keys |= {"ed25519": public(host.host_key), "stale": public(user.key)}
    known.write_text(line.format(name=host.name, **keys))
    assert await works(connect(host))


async def test_hashed_names(connect, works, host, known, strict):
    known.write_text(f"{host.name} {public(host.host_key)}\n")
    sh("ssh-keygen", "-H", "-f", known)
    assert known.read_text().startswith("|1|")
    assert await works(connect(host))


@pytest.mark.parametrize("hosts", ["[127*,!{name}", "[127.0.0.1]:1", "#{name}", "127.0.0.10"])
async def test_lines_that_do_not(connect, failure, host, known, strict, hosts):
    known.write_text(f"{hosts.format(name=host.name)} {public(host.host_key)}\n")
    assert "StrictHostKeyChecking" in await failure(connect(host), "host key")
    assert not (state.folder() / "known_hosts").exists()


async def test_the_config_names_the_alias_and_the_files(connect, works, host, home):
    (home / "lab hosts").write_text(f"lab {public(host.host_key)}\n")
    (home / ".ssh/config").write_text(
        f'HostKeyAlias Lab\nStrictHostKeyChecking yes\nUserKnownHostsFile /no "{home}/lab hosts"'
    )
    assert await works(connect(host))


async def test_revoked_beats_known_and_pinned(connect, failure, host, known):
    known.write_text(f"{host.name} {public(host.host_key)}\n@revoked * {public(host.host_key)}\n")
    connection = connect(host, host_key=fingerprint(host.host_key))
    assert f"revoked in {known} line 2" in await failure(connection, "host key")


async def test_a_pin_may_be_of_any_key_of_the_host(connect, works, failure, host, user):
    for key in ("host_key", "ecdsa", "rsa"):
        assert await works(connect(host, host_key=fingerprint(host.folder / key)))
    message = await failure(connect(host, host_key=fingerprint(user.key)), "host key")
    assert "not the pinned" in message and fingerprint(host.host_key) in message


@pytest.mark.parametrize(
    ("kind", "signing", "marker", "complaint"),
    [
        ("ed25519", "-n 127.0.0.1", "", None),
        ("ecdsa", "-n 127.0.0.1", "", None),
        ("rsa", "-n other,127.0.0.1", "", None),
        ("ed25519", "-n other", "", "other names|not a listed principal"),
        ("ed25519", "-n 127.0.0.1 -V -2d:-1d", "", "expired"),
        ("ed25519", "-n 127.0.0.1", "@revoked", "revoked"),
    ],
)
async def test_host_certificates(
    connect, works, failure, new_sshd, known, tmp_path, kind, signing, marker, complaint
):
    authority, key = make_key(tmp_path / "ca"), make_key(tmp_path / "key", "-t", kind)
    sh("ssh-keygen", "-h", "-s", authority, "-I", "test", *signing.split(), f"{key}.pub")
    server = new_sshd(f"HostKey {key}", f"HostCertificate {key}-cert.pub")
    known.write_text(
        "".join(f"{m} * {public(authority)}\n" for m in ("@cert-authority", marker) if m)
    )
    connection = connect(server)
    if complaint:
        assert re.search(complaint, await failure(connection, "host key"))
    else:
        assert await works(connection)
    assert connection.take_notices() == [] and server.logins() == (not complaint)


async def test_a_host_under_an_authority_must_show_a_certificate(
    connect, works, failure, host, user, known
):
    known.write_text(f"@cert-authority [127.0.0.*]:* {public(user.key)}\n")
    assert "no certificate" in await failure(connect(host), "host key")
    known.write_text(f"@cert-authority * {public(user.key)}\n")
    assert await works(connect(host))
