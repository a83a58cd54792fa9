"""What has become of a folder's entries, and the words for it."""

import collections
import contextlib
import re
import stat
from collections.abc import Iterable, Iterator

from ...errors import Refused
from .tree import Entry

MOST_NAMED = 20


class Unfit(Exception):
    """Says why an entry is left out."""


class Tally:
    def __init__(self) -> None:
        self.arrived: dict[str, Entry] = {}  # also those that were there already
        self.left_out: dict[str, str] = {}  # and why; what lies below these is not listed
        self.replaces: dict[str, bool] = {}  # for each that has to be sent
        self.has_gone_by_time = False

    def is_open(self, entry: Entry) -> bool:
        return entry.path not in self.arrived and entry.path not in self.left_out

    @contextlib.contextmanager
    def leaving_out(self, entry: Entry) -> Iterator[None]:
        """One entry that is refused does not end the transfer."""
        try:
            yield
        except Refused as refused:
            self.left_out[entry.path] = f"rule {refused.rule}"
        except Unfit as reason:
            self.left_out[entry.path] = str(reason)

    def report(self, verb: str, folder: str, complaints: list[str]) -> str:
        files = [entry for entry in self.arrived.values() if entry.kind != stat.S_IFDIR]
        sent = [file for file in files if file.path in self.replaces]
        replaced = [file.path for file in sent if self.replaces[file.path]]
        judged = " by size and time" if self.has_gone_by_time else ""
        summary = (
            f"{verb.capitalize()}ed {bytes_in(sent):,} bytes to the folder {folder}. Files:"
            f" {len(sent) - len(replaced):,} new, {len(replaced):,} replaced,"
            f" {len(files) - len(sent):,} unchanged{judged}."
        )
        by_reason = collections.defaultdict(list)
        for path, why in self.left_out.items():
            by_reason[why].append(path)
        notes = [f"Replaced: {some_of(replaced)}"] if replaced else []
        notes += [f"Not listed, so not copied: {some_of(complaints)}"] if complaints else []
        notes += [f"Left out ({why}): {some_of(paths)}" for why, paths in by_reason.items()]
        if len(notes) > MOST_NAMED:
            notes[MOST_NAMED:] = [f"In all, {len(self.left_out):,} entries were left out."]
        return "\n".join(map(printable, [summary, *notes]))


def bytes_in(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries if entry.kind == stat.S_IFREG)


def some_of(names: list[str], most: int = MOST_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[-200:] for name in names[:most]) + more


def printable(text: str) -> str:
    """A name can hold anything, and must not pass for another line."""
    return re.sub("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", "?", text)
