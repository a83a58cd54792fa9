"""Makes the record of a change."""

import difflib
import fcntl
import json
import os
import time
from collections import Counter
from typing import Dict, Iterable, List, Optional, Tuple

from ..protocol import Failure, Message
from .archive import Archive
from .states import State, is_same, portable
from .undoable import why_not_restorable

NAMED = 8  # files in a summary
MAX_COMPARED = 1000  # lines; beyond that, comparing them in order could take seconds


def record(
    archive: Archive,
    span: Message,
    overlaps: List[str],
    differences: Iterable[Tuple[str, State, State]],
) -> Message:
    """Returns its summary, which is empty if nothing has changed."""
    files = {portable(path): (before, after) for path, before, after in differences}
    if files and span["between_calls"]:
        _leave_to_others(archive, span, files)
    if not files:
        return {}
    rows = {path: _row(archive, path, *states) for path, states in files.items()}
    change = {key: span[key] for key in ("id", "job", "title", "owner", "began", "undoes")}
    change.update(format=1, ended=time.time(), overlaps=overlaps)
    change.update(between_calls=span["between_calls"], end_unseen=span.get("end_unseen", False))
    with archive.locked("changes", fcntl.LOCK_EX):
        earlier = archive.change(span["id"])  # a file tool's call may take several commands
        if earlier:
            change.update(
                began=earlier["began"], overlaps=sorted({*earlier["overlaps"], *overlaps})
            )
            for row in earlier["files"]:
                path = row["path"]
                rows[path] = _joined(archive, row, rows[path]) if path in rows else row
        change["files"] = [row for _, row in sorted(rows.items()) if row["before"] or row["after"]]
        archive.write(f"changes/{span['id']}", json.dumps(change).encode())
    return summary(change)


def summary(change: Message) -> Message:
    """Small enough for a job's status. A folder that came or went goes without saying."""
    parents = {os.path.dirname(row["path"]) for row in change["files"]}
    rows = [r for r in change["files"] if r["path"] not in parents or (r["before"] and r["after"])]
    unkept = [row for row in rows if why_not_restorable(row["before"], row["after"])]
    folder = os.path.commonpath([os.path.dirname(row["path"]) for row in rows] or ["/"])
    return dict(change, files=rows[:NAMED], folder=folder, count=len(rows), unkept=len(unkept))


def find(archive: Archive, change_id: str) -> Message:
    change = archive.change(change_id)
    if not change:
        cause = f"There is no change {change_id[:40]} on this host, or it is no longer kept."
        raise Failure("track", f'{cause}\nGive "list" as the id to see them.')
    return change


def _leave_to_others(
    archive: Archive, span: Message, files: Dict[str, Tuple[State, State]]
) -> None:
    """What a call changed meanwhile is that call's. This span has the latest stretch between."""
    undecided = set(files)
    for other in archive.changes():
        if other["ended"] < span["began"]:
            return
        if other["between_calls"] or other["job"] == span["job"]:
            continue
        for row in (row for row in other["files"] if row["path"] in undecided):
            path = row["path"]
            before, after = files.pop(path)
            if not is_same(row["after"], after):
                files[path] = row["after"], after
            elif other["began"] > span["began"] and not is_same(before, row["before"]):
                files[path] = before, row["before"]
                continue  # an earlier call may have made that
            undecided.remove(path)


def _joined(archive: Archive, first: Message, second: Message) -> Message:
    """Two commands of one upload may run at once, and each see a file that the other has half
    written. So the oldest state is the one before, and the newest the one after."""
    if is_same(first["after"], second["before"]) or not second["after"]:
        return _row(archive, first["path"], first["before"], second["after"])
    states = [row[side] for row in (first, second) for side in ("before", "after")]
    states.sort(key=lambda state: state["stamp"][3] if state else 0)
    return _row(archive, first["path"], states[0], states[-1])


def _row(archive: Archive, path: str, before: State, after: State) -> Message:
    old, new = _lines(archive, before), _lines(archive, after)
    lines = _counts(old, new) if old is not None and new is not None else None
    return {"path": path, "before": before, "after": after, "lines": lines}


def _lines(archive: Archive, state: State) -> Optional[List[bytes]]:
    """None for what is not text."""
    content = archive.content(state.get("sha256", "")) if state else b""
    return None if content is None or b"\0" in content else content.splitlines(True)


def _counts(old: List[bytes], new: List[bytes]) -> List[int]:
    """Added and removed."""
    if max(len(old), len(new)) > MAX_COMPARED:
        same = sum((Counter(old) & Counter(new)).values())
    else:
        same = sum(
            run.size for run in difflib.SequenceMatcher(None, old, new).get_matching_blocks()
        )
    return [len(new) - same, len(old) - same]
