import random

import pytest

from ssh_mcp_server.errors import BadInput
from ssh_mcp_server.fleet import addresses, changes
from ssh_mcp_server.records.secrets import Secrets

pytestmark = pytest.mark.quick

LAB = """
[defaults]
deny = ['^reboot']
[hosts.web1]
host = 'a@192.0.2.1'
timeout = 5
wrapper = 'docker exec -i web'
[hosts.web2]
host = '192.0.2.2'
[hosts.'db.example.com']
host = '192.0.2.3'
wrapper = 'srt'
tools = 'files'
"""


@pytest.fixture
def lab(fleet, source):
    return fleet(source(LAB))


def test_host_chooses_members(lab):
    def chosen(spec):
        return [settings.name for settings in lab.resolve_all({"host": spec})]

    assert chosen(None) == ["web1", "web2", "db-example-com"]
    assert chosen("DB.example.com, web*,web1") == ["db-example-com", "web1", "web2"]
    assert lab.resolve({"host": "web1"}).host == "192.0.2.1"
    for spec, message in [
        (None, "Choose with --host: web1, web2"),
        ("web?", "fits 2 hosts"),
        ("web1,wbe2", "no host `wbe2`. Did you mean web2"),
        ("192.0.2.2", "no host"),
        (",", "no host"),
    ]:
        with pytest.raises(BadInput, match=message):
            lab.resolve({"host": spec})


def test_the_fleets_variables_carry_no_secret_and_no_address(lab, monkeypatch):
    before = lab.resolve_all({})
    for key in ("password", "passphrase", "private_key", "sudo_password", "host", "user", "key"):
        monkeypatch.setenv(f"MCP_LAB_{key.upper()}", "x")
    for key in ("jump", "proxy_command", "ssh_config", "port"):
        monkeypatch.setenv(f"MCP_LAB_{key.upper()}", "7")
    monkeypatch.setenv("MCP_LAB_SSH_OPTIONS", "HostName=elsewhere")
    assert lab.resolve_all({}) == before
    monkeypatch.setenv("MCP_WEB2_PASSWORD", "two")
    assert [Secrets(host).read("password") for host in lab.resolve_all({})] == [None, "two", None]


def test_the_fleets_variables_tighten_and_leave_hosts_their_own(lab, monkeypatch):
    monkeypatch.setenv("MCP_LAB_TIMEOUT", "3600")  # the default, as a form sends it back
    monkeypatch.setenv("MCP_LAB_WRAPPER", "nice")
    monkeypatch.setenv("MCP_LAB_DENY", "x")
    monkeypatch.setenv("MCP_WEB1_DENY", "y")
    web1, web2, db = lab.resolve_all({})
    assert (web1.timeout, web1.deny) == (5, ("^reboot", "y", "x"))
    assert [web1.wrapper, web2.wrapper, db.wrapper] == ["docker exec -i web", "nice", "srt"]
    assert web2.origins["deny"] == "variable MCP_LAB_DENY"
    monkeypatch.setenv("MCP_LAB_WRAPPER", "srt")
    assert lab.resolve({"host": "web1"}).wrapper == "srt docker exec -i web"
    assert lab.resolve({"host": "db*", "wrapper": "none"}).wrapper == "srt"


def test_a_fleet_offers_what_any_member_has(fleet, source):
    lab = fleet(source(LAB), tools="hosts")
    assert lab.resolve_own({}).tools == ("command", "files", "hosts")
    assert [s.tools for s in lab.resolve_all({})] == [("command",), ("command",), ("files",)]
    with pytest.raises(BadInput, match="Build it again"):
        lab.resolve_own({"tools": "docker"})


def test_a_fleet_can_be_narrowed_to_reading(lab):
    assert [s.tools for s in lab.resolve_all({"tools": "read"})] == [("read",), ("read",), ()]


def test_the_newer_limits_outlast_variables_a_refresh_and_an_addition(fleet, source, monkeypatch):
    limited = "[hosts.a]\nhost='192.0.2.1'\nask=['x']\nredact=['secrets']\nterminal=false"
    lab = fleet(source(limited), tools="hosts", patterns=["192.0.2.0/24"], ask=["all"])
    source("[hosts.a]\nhost='192.0.2.2'\nterminal=true\nforward_agent=true\nvia='ssh'")
    monkeypatch.setenv("MCP_LAB_ASK", "y")
    monkeypatch.setenv("MCP_A_ASK", "z")
    assert "stay as built" in changes.refresh(lab.roster({}))
    with pytest.raises(BadInput, match="That is a, which has its own limits"):
        changes.add(lab.roster({}), "twin", "192.0.2.2")
    changes.add(lab.roster({}), "b", "192.0.2.3")
    a, b = lab.resolve_all({})
    assert (a.host, a.via, a.offers_terminals, a.forward_agent) == (
        "192.0.2.2",
        "ssh",
        False,
        False,
    )
    assert (a.ask, a.redact, b.ask) == (("x", "all", "z", "y"), ("secrets",), ("all", "y"))
    monkeypatch.setenv("MCP_A_TERMINAL", "true")
    with pytest.raises(BadInput, match="turn terminals off"):
        lab.resolve({"host": "a"})


def test_bare_names_make_a_fleet_of_aliases(fleet):
    assert [s.host for s in fleet(names=["a", "b"]).resolve_all({})] == ["a", "b"]


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("10.0.0.0/24", "10.0.0.7", "10.0.1.7 010.0.0.7 167772167 10.0.0.7.example.com ::1"),
        ("10.0.0.7", "10.0.0.7", "10.0.0.70"),
        ("fd00::/8", "FD00::1", "fe80::1 10.0.0.1"),
        ("10.0.*", "10.0.3.4", "10.0.example.com 10.0.1 10.1.0.0"),
        ("*.Lab.example", "a.lab.example A.b.lab.example", "lab.example a.lab.example.com"),
        ("web-*", "web-1", "web-1.example.com db"),
        ("*", "a.b 10.0.0.1", ""),
    ],
)
def test_address_patterns(pattern, inside, outside):
    candidates = [*inside.split(), *outside.split()]
    fitting = [host for host in candidates if addresses.fits(host, addresses.checked(pattern))]
    assert fitting == inside.split()


def test_no_suffix_takes_an_address_into_another_domain():
    chance = random.Random(8)
    for _ in range(500):
        labels = chance.choices(["*", "10", "web*", "a?", "lab"], k=chance.randint(2, 4))
        pattern = addresses.checked(".".join(labels))
        host = pattern.replace("*", "1").replace("?", "1")
        assert labels[0] == "*" or not addresses.fits(f"{host}.other.example", pattern)


def test_a_host_keeps_its_own_audit_log(fleet, source, monkeypatch):
    lab = fleet(source("[hosts.a]\nhost = 'a'\naudit_log = '/own'\n[hosts.b]\nhost = 'b'"))
    assert [host.audit_log for host in lab.resolve_all({"audit_log": "/x"})] == ["/own", "/x"]
    monkeypatch.setenv("MCP_LAB_AUDIT_LOG", "/y")
    assert [host.audit_log for host in lab.resolve_all({})] == ["/own", "/y"]
    monkeypatch.setenv("MCP_A_AUDIT_LOG", "/dev/null")
    with pytest.raises(BadInput, match="record every call in /own"):
        lab.resolve({"host": "a"})


GROUPED = {
    "_meta": {"hostvars": {"win": {"ansible_connection": "winrm"}}},
    "all": {"children": ["ungrouped", "prod"]},
    "ungrouped": {"hosts": ["spare"]},
    "prod": {"children": ["web", "db"]},
    "web": {"hosts": ["w1", "w2", "win"], "children": ["prod"]},
    "db": {"hosts": ["db", "replica"]},
}


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("web", "db replica w1 w2"),  # through the loop between web and prod
        ("db", "db"),
        ("all", "db replica spare w1 w2"),
    ],
)
def test_a_group_chooses_its_hosts_unless_a_host_has_that_name(fleet, hosts, source, name, chosen):
    path = source(GROUPED)
    assert sorted(hosts(path, names=[name])) == chosen.split()
    assert sorted(fleet(path, names=[name]).roster({}).members) == chosen.split()
    assert sorted(fleet(path).roster({"host": name}).members) == chosen.split()


def test_a_groups_name_keeps_its_meaning(fleet, source):
    roster = fleet(source(GROUPED), tools="hosts", patterns=["192.0.2.0/24"]).roster({})
    with pytest.raises(BadInput, match="and the groups db, prod, web"):
        roster.select("xyz")
    with pytest.raises(BadInput, match="is taken"):
        changes.add(roster, "Web", "192.0.2.9")
    changes.remove(roster, "db")
    with pytest.raises(BadInput, match="no host `db`"):
        roster.select("db")
    assert "Changed" not in changes.refresh(roster)
    assert sorted(member.name for member in roster.select("prod")) == ["replica", "w1", "w2"]
