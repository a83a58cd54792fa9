"""What an undo may touch. It destroys nothing that another undo could not bring back."""

import itertools
import os
from typing import Dict, List

from ..protocol import Failure, Message
from . import states
from .archive import Archive
from .scan import Scan
from .sight import lies_in
from .states import State, has_same_content, is_folder, is_same, native, portable

NAMED = 8  # files, or changes, in a refusal


def left_alone(change: Message) -> Dict[str, str]:
    """Why, by path. After `gzip big.log`, the new file is the only copy of what was not kept."""
    rows = change["files"]
    reasons = {row["path"]: why_not_restorable(row["before"], row["after"]) for row in rows}
    if any(_may_have_moved(row["before"], row["after"]) for row in rows):
        for path in (row["path"] for row in rows if not row["before"]):
            reasons[path] = reasons[path] or "it may hold what was not kept"
    return {path: why for path, why in reasons.items() if why}


def rows_of(change: Message) -> List[Message]:
    left = left_alone(change)
    return [row for row in change["files"] if row["path"] not in left]


def why_not_restorable(before: State, after: State) -> str:
    old, new = ((state or {}).get("unkept") for state in (before, after))
    if states.HIDDEN in (old, new):
        return states.HIDDEN
    if has_same_content(before, after) and not is_same(before, after):  # only its mode or owner
        return ""
    if old:
        return f"its old content was not kept: {old}"
    return f"its new content would be lost: {new}" if new else ""


def check_unchanged(archive: Archive, change: Message, roots: List[str], now: Scan) -> None:
    """What is as it was before may stay so, so that an undo which was cut short can be repeated."""
    rows = {native(row["path"]): row for row in rows_of(change)}
    for path in rows:
        if not any(lies_in(path, root) for root in roots):
            cause = f"{portable(path)!r} is no longer tracked."
            raise Failure("track", f"{cause}\nThe user can add its folder to track.")
    changed = [
        path
        for path, row in rows.items()
        if not any(is_same(now.state(path), row[side]) for side in ("before", "after"))
    ]
    going = {
        p for p, row in rows.items() if is_folder(row["after"]) and not is_folder(row["before"])
    }
    needed = {os.path.dirname(p) for p, row in rows.items() if row["before"] and p not in roots}
    known = {native(row["path"]) for row in change["files"]}
    changed += [p for p in now.entries if p not in known and os.path.dirname(p) in going]
    changed += [p for p in sorted(needed - known) if not is_folder(now.state(p))]
    if changed:
        names = _some_of([repr(portable(path)) for path in changed], ", ")
        cause = f"These have changed since {change['id']}: {names}."
        raise Failure("track", f"{cause}\n{_way_on(archive, change, changed)}")


def _way_on(archive: Archive, change: Message, changed: List[str]) -> str:
    paths = set(map(portable, changed))
    later = itertools.takewhile(lambda other: other["id"] != change["id"], archive.changes())
    ids = [other["id"] for other in later if any(row["path"] in paths for row in other["files"])]
    if not ids:
        return "No recorded change did that, so edit the files."
    return f"First undo {_some_of(ids, ', then ')}, or edit the files."


def _some_of(names: List[str], separator: str) -> str:
    more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
    return separator.join(names[:NAMED]) + more


def _may_have_moved(before: State, after: State) -> bool:
    """Content that was not kept. A log that grows has not, nor /etc/shadow when it is rewritten."""
    if not before or before.get("unkept") in (None, states.SPECIAL):
        return False
    if not after or before["unkept"] == states.UNREADABLE:
        return not after
    (inode, size), (new_inode, new_size) = before["stamp"][:2], after["stamp"][:2]
    return bool(new_inode != inode or new_size < size)
