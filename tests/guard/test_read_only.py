"""The read-only verdict on the guard alone. No command here is ever run."""

import random
import re

import pytest

from ssh_mcp_server.errors import Refused
from ssh_mcp_server.guard.verdict import check
from ssh_mcp_server.settings import Settings

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("table", "dialect"), [("reads.txt", "posix"), ("powershell_reads.txt", "powershell")]
)
def test_labelled_commands(mislabelled, table, dialect):
    assert not (wrong := mislabelled(table, read_only=True, dialect=dialect)), "\n".join(wrong)


@pytest.mark.parametrize(
    ("command", "part"),
    [
        ("ls; journalctl -u a --vacuum-time=1s", "the option `--vacuum-time`"),
        ("cd app && make", "the program `make`"),
        ("git push", "the subcommand `push`"),
        ("sed -n '1p;w out' f", "`;w out` in the sed script"),
        ("ls > out", "writes to `out`"),
        ("sort *.log", "start a path with / or ./"),
        ('find . -newermt "$(date)"', "`$(...)`, which could expand to an option (write its value"),
    ],
)
def test_a_refusal_names_the_part(command, part):
    with pytest.raises(Refused, match=re.escape(part)):
        check(command, Settings("box"), read_only=True)


@pytest.mark.parametrize(
    ("tools", "way"), [(("read",), "ask the user"), (("command", "read"), "Use the tool my-box")]
)
def test_a_refusal_offers_another_tool_only_if_there_is_one(tools, way):
    with pytest.raises(Refused, match=way):
        check("ln a b", Settings("box", tools=tools, tool_name="my-box"), read_only=True)


def test_the_rest_of_the_call_counts(verdict):
    assert verdict("ls", read_only=True, terminal=True) == "read-only"
    assert verdict("bash", read_only=True, stdin=b"ls") == "read-only"
    assert verdict("openssl s_client -connect a:1", read_only=True, stdin=b"x") == "read-only"
    assert verdict("git status", read_only=True, sudo=True) == "read-only"
    assert verdict("cd /root && ls", read_only=True, sudo=True) == "runs"
    assert verdict("cat /etc/shadow", read_only=True, deny=("shadow",)) == "deny"
    assert verdict("cat /etc/shadow", read_only=True, ask=("shadow",)) == "asks"


@pytest.mark.parametrize("dialect", ["cli", "raw"])
def test_devices(verdict, dialect):
    for command in ("show version", "show run | include ^interface\nshow clock", "display arp"):
        assert verdict(command, read_only=True, dialect=dialect) == "runs"
    for command in (
        "configure terminal",
        "show clock\rreload",
        "show clock; reload",
        "show run | redirect flash:x",
        "show configuration | save x",
        "show run > x",
        "show tech-support file x",
        "sh script",
    ):
        assert verdict(command, read_only=True, dialect=dialect) == "read-only"
    assert verdict("show clock", read_only=True, dialect=dialect, stdin=b"reload") == "read-only"


@pytest.mark.parametrize("dialect", ["posix", "powershell", "cli"])
def test_any_text_gets_a_verdict(verdict, dialect):
    rng = random.Random(1)
    starts = ["sed ", "awk ", "find ", "git ", "tar ", "sudo ", "docker exec ", "dir ", "show "]
    pieces = [*" \n;|(){}[]'\"\\$=*-/,@#é", "''", " -e ", " -- ", " -exec ", " log ", "a", "$a"]
    lines = [rng.choice(starts) + "".join(rng.choices(pieces, k=5)) for _ in range(4000)]
    seen = {verdict(line, read_only=True, dialect=dialect) for line in lines}
    assert seen - {"interactive"} == {"runs", "read-only"}
