"""The audit log's lines, and the table that the log verb makes of them."""

import json
import os
import re
import subprocess
import sys
from argparse import Namespace

import pytest

from ssh_mcp_server.bundle import Bundle
from ssh_mcp_server.errors import BadInput, Problem, Refused
from ssh_mcp_server.records.audit import MAX_STDIN, Audit
from ssh_mcp_server.records.history import Reader
from ssh_mcp_server.settings import Settings
from ssh_mcp_server.verbs import log

pytestmark = pytest.mark.quick

WRITER = """
import os, sys
from ssh_mcp_server.records.audit import Audit
from ssh_mcp_server.settings import Settings
audit = Audit(Settings(sys.argv[2], audit_log=sys.argv[1]))
for _ in range(int(sys.argv[3])):
    with audit.call("command", "x" * 20_000) as entry:
        entry.start()
with audit.call("command", "cut off") as entry:
    entry.start()
    os._exit(0)
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "audit.jsonl"


@pytest.fixture
def audit(file, monkeypatch):
    monkeypatch.setenv("MCP_BOX_PASSWORD", "hunter2")
    return Audit(Settings("box", host="one", audit_log=str(file)))


@pytest.fixture
def table(file, capsys):
    """The rows, without their times."""

    def show(**options):
        args = Namespace(**{"last": 0, "full": False, "follow": False, **options})
        log.main(Bundle(file, "box", {"audit_log": str(file)}), {}, args)
        shown = capsys.readouterr()
        rows = (shown.out + shown.err).splitlines()[1:]
        return [" ".join(re.sub(r"^20\S+ \S+| (\d+ ms|-) ", " ", row).split()) for row in rows]

    return show


def lines(file):
    return list(map(json.loads, file.read_text().splitlines()))


def write(file, name="box", calls=0):
    return subprocess.Popen([sys.executable, "-c", WRITER, file, name, str(calls)])


def test_each_call_has_one_line_in_format_1(audit, file, table):
    with audit.call("command", "bash") as entry:
        entry.update(sudo=True, approval="approved", job="abc")
        entry.start(b"login hunter2\nmake\n")
        assert table()[0].startswith("box command no end yet bash")
        entry.update(outcome="running")
    assert table()[0].startswith("box command left running bash")
    entry.job_ended(2, "exited")
    with pytest.raises(Refused), audit.call("command", "vim"):
        raise Refused("interactive", "No.")
    assert [(line["format"], line["event"], "verdict" in line) for line in lines(file)] == [
        (2, "start", False),
        (1, "end", True),
        (2, "job end", False),
        (1, "end", True),
    ]
    assert table(full=True) == [
        "box command exit 2 bash [as root; approved; 19 bytes of input; job abc]",
        "< login ***",
        "< make",
        "box command refused (interactive) vim",
    ]
    assert table(last=1)[-1].startswith("Earlier calls not shown: 1.")


def test_input_is_masked_before_it_is_cut(audit, file):
    with audit.call("command", "bash") as entry:
        entry.start(b"x" * (MAX_STDIN - 4) + b"hunter2" + b"\xff" * 100_000)
        entry.start(b"typed at a prompt", hidden=17)
    long, hidden, _ = lines(file)
    assert long["stdin"].endswith("x***\ufffd") and len(long["stdin"]) == MAX_STDIN
    assert (long["clipped"], long["stdin_bytes"]) == (True, MAX_STDIN + 100_003)
    assert "stdin" not in hidden and hidden["stdin_bytes"] == 17


def test_a_start_that_cannot_be_written_stops_the_call(audit, file):
    with audit.call("command", "touch ran") as entry:
        file.unlink()
        file.mkdir()
        with pytest.raises(Problem, match="Nothing ran: the audit log"):
            entry.start()


def test_a_call_whose_server_is_gone(file, table):
    write(file).wait()
    assert table()[0] == "box command unknown, server gone cut off"


def test_servers_share_a_file(file):
    for writer in [write(file, name, 100) for name in "abc"]:
        writer.wait()
    assert len(lines(file)) == 3 * 201


def test_a_command_cannot_forge_rows_or_move_the_cursor(audit, table):
    with audit.call("command", 'ls\x1b[2K\r\n{"format": 1\u202e\ud800') as entry:
        entry.start(b"a\x9b\rb")
    assert table(full=True) == [
        r'box command done ls\x1b[2K\r\n{"format": 1\u202e\ud800 [4 bytes of input]',
        "< a\ufffd\\rb",
    ]


def test_damage_hides_no_other_line(audit, file, table):
    file.write_text('[]\n\n{"format": 3}\r\n{"format": 2, "time": "20')
    with audit.call("command", "id"):
        pass
    assert table() == ["box command done id", f"Damaged or unknown lines in {file}: 3."]


def test_following_survives_half_a_line_and_a_rotation(audit, file):
    reader = Reader(file)
    with audit.call("command", "one"):
        pass
    whole = file.read_bytes()
    file.write_bytes(whole[:50])
    assert not list(reader.new_lines())
    file.write_bytes(whole)
    assert [line.command for line in reader.new_lines()] == ["one"]
    os.rename(file, f"{file}.1")
    with audit.call("command", "two"):
        pass
    assert [line.command for line in reader.new_lines()] == ["two"]
    assert not reader.unreadable


def test_no_log_is_an_error_with_the_way_to_one(file):
    with pytest.raises(BadInput, match="--audit-log"):
        log.main(Bundle(file, "box"), {}, Namespace())
