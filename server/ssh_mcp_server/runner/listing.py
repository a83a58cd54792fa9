"""Words the list of jobs."""

from ..remote.protocol import Message
from ..remote.text import plain
from ..results.redact import redact
from ..settings import Settings

WIDEST = 160  # characters of a job's last line
LOST = {"restart": "lost in a restart", "logind": "ended by logind", "killed": "lost its watcher"}


def of(rows: list[Message], settings: Settings) -> str:
    return "\n".join(_row(row, settings) for row in rows) or "No jobs."


def state_of(row: Message) -> str:
    if row["state"] == "running":
        return "running (terminal)" if row.get("terminal") else "running"
    if row.get("killed_by"):
        return f"killed by {row['killed_by']}"
    if row.get("exit") is None:
        return LOST.get(row.get("cause") or "", "lost")
    return f"exit {row['exit']}" + (", left work running" if row["state"] == "lingering" else "")


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def _row(row: Message, settings: Settings) -> str:
    facts = [state_of(row)]
    if "age" in row:
        facts.append(f"began {duration(row['age'])} ago")
    if row.get("seconds_left") is not None:
        facts.append(f"timeout in {duration(row['seconds_left'])}")
    if row.get("folder"):
        facts.append(f"in {' '.join(row['folder'].split())}")
    about = redact(f"{', '.join(facts)}  {row['title']}", settings.redact, is_command=True)
    printed = redact(plain(row.get("tail") or ""), settings.redact).strip().splitlines()
    return f"{row['job']}  {about}" + (f"\n    {printed[-1].strip()[:WIDEST]}" if printed else "")
