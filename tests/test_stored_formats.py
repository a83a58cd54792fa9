"""Records as format 1 wrote them. Every later release must open these whole."""

import json
import shutil
from pathlib import Path

import pytest

from ssh_mcp_server.bundle import Bundle
from ssh_mcp_server.records import state
from ssh_mcp_server.records.history import History, Reader
from support.bundles import login_flags
from support.hosts import PARTS

RELEASED = Path(__file__).with_name("stored") / "0.1.0"  # written by that release; never edit them
JOB = "0123456789ab"


def test_saved_answers(build):
    bundle = build()
    answers = bundle.home / ".local/share/ssh-mcp/answers/box.json"
    answers.parent.mkdir(parents=True)
    answers.write_text('{"format": 1, "settings": {"host": "one", "user": "me", "port": 2222}}')
    rows = {" ".join(row.split()) for row in bundle.verb("config").stdout.splitlines()}
    assert {"host one (setup)", "user me (setup)", "port 2222 (setup)"} <= rows
    for damaged in ('{"format": 2}', '{"format": 1, "settings": [1]}', "{"):
        answers.write_text(damaged)
        assert str(answers) in bundle.verb("config").stderr
        assert answers.read_text() == damaged


@pytest.mark.anyio
async def test_a_finished_job(build, account, sshd):
    for name, content in {
        "about": "4242\nan-old-boot 17\nmake all\n",
        "notes": "\nend 2\n",
        "1.0": "one\n",
        "1.4": f"two\n\x1e{JOB} end 2\n",
        "2.0": f"\x1e{JOB} nudge\nthree\n\x1e{JOB} end 2\n",
    }.items():
        account.write(f".ssh-mcp/box/{JOB}/{name}", content)
    async with build(*login_flags(account, sshd)).serve() as box:
        assert await box.text(job="list") == f"{JOB}  exit 2  make all"
        assert await box.text(job=JOB) == "one\ntwo\n[stderr]\nthree\n[exit 2]"


@pytest.mark.anyio
async def test_a_finished_powershell_job(build, account, new_sshd):
    for file in (RELEASED / "box.powershell1").glob("*/*"):
        account.write(f".ssh-mcp/{file.relative_to(RELEASED)}", file.read_bytes())
    pwsh = f"SetEnv PATH={PARTS}/conda/powershell:/usr/bin:/bin POWERSHELL_TELEMETRY_OPTOUT=1"
    windows = new_sshd("VersionAddendum for_Windows", f"{pwsh} POWERSHELL_UPDATECHECK=Off")
    async with build(*login_flags(account, windows)).serve() as box:
        assert (await box.text(job="list")).startswith("c60b98ef56e2  exit 6  'one'; ")
        assert await box.text(job="c60b98ef56e2") == "one\nthrée\n[stderr]\ntwo\n[exit 6]"


@pytest.mark.quick
def test_a_fleets_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "folder", lambda: tmp_path)
    (tmp_path / "fleets").mkdir()
    shutil.copy(RELEASED / "fleet-changes.json", tmp_path / "fleets/lab.json")
    built = json.loads((RELEASED / "fleet-bundle.json").read_text())
    members = Bundle(tmp_path / "lab.pyz", **built).resolve_all({})
    assert [(m.name, m.user, m.host, m.port, m.deny) for m in members] == [
        ("web", "ops", "moved.example.com", None, ("reboot",)),
        ("db", "ops", "db.example.com", None, ("reboot",)),
        ("fresh", "ops", "fresh.example.com", None, ("reboot",)),
        ("extra", "ops", "extra.example.com", 2200, ("reboot",)),
    ]


@pytest.mark.quick
def test_audit_lines():
    reader, history = Reader(RELEASED / "audit.jsonl"), History(0)
    for line in reader.new_lines():
        history.add(line)
    assert [(call.first.command, call.result) for call in history.calls.values()] == [
        ("echo one\nexit 3", "exit 3"),
        ("vim", "refused (interactive)"),
        ("sleep 9", "timeout"),
        ("true", "not started"),
        ("sleep 1; exit 4", "exit 4"),
        ("f27a060910d8", "exit 4"),
        ("/etc/passwd", "done"),
        ("/missing", "bad input"),
    ]
    assert not reader.unreadable


@pytest.mark.anyio
async def test_a_supervisors_job(build, account, sshd):
    about = {"title": "make all", "began": 1798880000.0, "host": "another"}
    about["status"] = {"state": "ended", "encoding": "utf-8", "exit": 2}
    about["streams"] = [[100, 9, 7, 4, 5], [5, 1, 8, 5, 0]]  # size, newlines, checksum, two ends
    account.write(".ssh-mcp/box.2/0123abcd_7", f"{json.dumps(about)}\none\nlast\nwarn\n")
    async with build(*login_flags(account, sshd)).serve() as box:
        listed = await box.text(job="list")
        assert listed.startswith("0123abcd_7  exit 2, began ") and "  make all\n" in listed
        text = await box.text(job="0123abcd_7")
        assert text.startswith(
            "one\n[... 91 bytes left out, lines 2-9 ...]\nlast\n[stderr]\nwarn\n"
        )
        assert text.endswith("[exit 2]")
