"""Records as format 1 wrote them. Every later release must open these whole."""

import pytest

from support.bundles import login_flags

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
