import random
import subprocess
import sys

import pytest

from ssh_mcp_server.errors import BadInput
from ssh_mcp_server.ssh import config


@pytest.fixture(params=["with ssh", "without ssh"])
def either_way(request, monkeypatch):
    if request.param == "without ssh":
        monkeypatch.setenv("PATH", "/none")


def facts(target):
    return target.host, target.port, target.user, target.keys, target.jump, target.proxy_command


def test_includes_matches_and_comments(either_way, home):
    (home / "extra.conf").write_text("Host kali\n  HostName=10.0.0.5 # the lab\n  ProxyJump none\n")
    (home / ".ssh/config").write_text(
        f'Include "{home}/*.conf"\n'
        'Match host 10.0.0.*\n  User root\n  IdentityFile "~/my keys/%h"\n'
        "Host *\n  PORT 2222\n  User other\n  ProxyJump gate\n"
    )
    assert facts(config.resolve("kali")) == ("10.0.0.5", 2222, "root", ["~/my keys/%h"], None, None)
    assert facts(config.resolve("me@web:22")) == ("web", 22, "me", [], "gate", None)
    assert config.resolve("kali", "none").host == "kali"


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_editors_save_it(either_way, home, encoding, newline):
    (home / "config").write_text("Host kali\n  HostName 10.0.0.5\n", encoding, newline=newline)
    assert config.resolve("kali", "~/config").host == "10.0.0.5"


def test_a_bad_config_is_named(either_way, home):
    with pytest.raises(BadInput, match="no ssh config at"):
        config.resolve("kali", "~/missing")
    for text in ("Port many\n", f'Include "{home}/.ssh/config"\n', 'User "open\n'):
        (home / ".ssh/config").write_text(text)
        with pytest.raises(BadInput, match="config"):
            config.resolve("kali")


def test_without_ssh_a_match_that_needs_it_is_not_guessed(home, monkeypatch):
    monkeypatch.setenv("PATH", "/none")
    (home / ".ssh/config").write_text("Match exec true\n  HostName other\n")
    with pytest.raises(BadInput, match="Match exec"):
        config.resolve("kali")


def test_our_reader_agrees_with_ssh(home, monkeypatch):
    chance = random.Random(5)
    lines = ["Host a", "Host a? b", "Host * !ab", "host=*", "Match all", "Match host x*,b", ""]
    lines += ["Match originalhost a", "HostName x%h", "hostname = y # z", "Port 1", "\tPort 2"]
    lines += ["User u", 'User "v"', "IdentityFile ~/k", "ProxyJump j,k"]
    lines += ["ProxyCommand nc %h 'x y'", "# Host b"]
    for _ in range(150):
        text = "\n".join(chance.sample(lines, 8))
        (home / ".ssh/config").write_text(text)
        alias = chance.choice(["a", "ab", "b", "c"])
        expected = facts(config.resolve(alias))
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "/none")
            assert facts(config.resolve(alias)) == expected, (alias, text)


def test_the_builder_can_use_it_without_paramiko():
    code = "import sys, ssh_mcp_server.ssh.config; sys.exit('paramiko' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
