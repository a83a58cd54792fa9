"""Decides which entries can be copied safely, and in what order. Nothing here does I/O."""

import collections
import re
import stat
from collections.abc import Mapping

from .. import rules
from ..store import MAX_LINKS
from .tree import TOP, Entry, inside

KINDS = {stat.S_IFREG: "a file", stat.S_IFDIR: "a folder", stat.S_IFLNK: "a link"}
LATEST_TIME = 2**32 - 1  # SFTP can say no later one
ODD_PART = re.compile(r"(?:^|/)\.{0,2}(?:/|\Z)|\0")
NOT_ON_WINDOWS = re.compile(r"[\\:|\0-\x1f]|(?i:(?:^|/)con(?:in|out)\$(?:[./]|$))")
# With `..` only at its start, a link means the same on every system, whatever it passes through.
PLAIN_LINK = re.compile(r"((?:\.\.?(?:/|\Z))*)(.*?)/?", re.DOTALL)


def in_order(entries: list[Entry]) -> list[Entry]:
    """Each path once, and each folder straight before what it holds."""
    unique = {entry.path: entry for entry in entries}.values()
    return sorted(unique, key=lambda entry: (entry.path != TOP, entry.path.replace("/", "\0")))


def fault_of(entry: Entry, windows: bool) -> str | None:
    """Why it cannot be copied anywhere. `windows` says whether either end is Windows."""
    path = entry.path
    if entry.kind not in KINDS:
        return "a device, pipe or socket"
    if path == TOP:
        return None
    if ODD_PART.search(path):
        return "not a name inside the folder"
    if len(path) > rules.MAX_PATH or path.count("/") >= rules.MAX_DEPTH:
        return f"over {rules.MAX_PATH} characters or {rules.MAX_DEPTH} parts"
    if windows and (NOT_ON_WINDOWS.search(path) or rules.WINDOWS_ALIAS.search(f"/{path}")):
        return "a name that Windows forbids, or may take for another"
    if windows and entry.kind == stat.S_IFLNK:
        return "a link, which is not copied to or from Windows"
    return None


def rounds(entries: list[Entry]) -> list[list[Entry]]:
    """Links come last, so that nothing is written through one.

    A name that differs from an earlier one only as a Mac or Windows ignores waits for a later
    round. By then the destination itself tells whether it takes them for the same.
    """
    seen: collections.Counter[str] = collections.Counter()
    turns: dict[str, int] = {}
    found = collections.defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.kind == stat.S_IFLNK):
        spelling = rules.folded(entry.path)
        turns[entry.path] = max(seen[spelling], turns.get(entry.parent, 0))
        seen[spelling] = turns[entry.path] + 1
        found[entry.kind == stat.S_IFLNK, turns[entry.path]].append(entry)
    return [found[turn] for turn in sorted(found)]


def leads_to_one_of(link: Entry, entries: Mapping[str, Entry]) -> bool:
    """Whether every step of its way is one of `entries`, so that it stays among them."""
    place, ahead = link.parent, [link.path.rpartition("/")[2]]
    followed = 0
    while ahead:
        if not (step := entries.get(inside(place, ahead.pop()))):
            return False
        if step.kind != stat.S_IFLNK:
            place = step.path
            continue
        parts = PLAIN_LINK.fullmatch(step.link)
        if not parts or not step.link.strip("/") or (followed := followed + 1) > MAX_LINKS:
            return False
        for _ in range(parts[1].count("..")):
            if place == TOP:
                return False
            place = entries[place].parent
        if parts[2] and ODD_PART.search(parts[2]):
            return False
        ahead += reversed(parts[2].split("/")) if parts[2] else []
    return True
