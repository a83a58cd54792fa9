"""Puts each entry of a folder before the rules that a single file must pass."""

import stat
from pathlib import Path

from ...guard import verdict
from ...person.layout import Part
from .. import local, rules
from ..access import Access
from . import plan
from .tally import Tally, Unfit, bytes_in, printable, some_of
from .tree import TOP, Entry, inside

MOST_ASKED = 500  # names in the question
NEWER_HERE = "the local file is newer; a download of it alone replaces it"


class Gate:
    """`top` is the folder on the host, and `path` the one here. Both have been judged."""

    def __init__(self, top: Access, path: Path, uploads: bool, tally: Tally) -> None:
        self._top, self._path, self._uploads, self._tally = top, path, uploads, tally
        self._settings, self._limits = top.settings, top.limits
        self._privacy, self._spelled = local.Privacy(top.settings), local.spelled(path)
        self._asked: dict[str, str] = {}  # entries that need approval, and why

    def is_private(self, inner: str) -> bool:
        return self._privacy.covers(inside(self._spelled, rules.folded(inner)))

    def admit(self, listing: list[Entry], windows: bool) -> list[Entry]:
        """Those that may be copied, with the modes and times that their copies get."""
        admitted: dict[str, Entry] = {}
        for entry in plan.in_order(listing):
            parent = admitted.get(entry.parent)
            if entry.path != TOP and not (parent and parent.kind == stat.S_IFDIR):
                continue
            with self._tally.leaving_out(entry):
                self._check(entry, windows)
                time = min(max(entry.time, 0), plan.LATEST_TIME)
                mode = entry.kind | self._permissions(entry)
                admitted[entry.path] = Entry(entry.path, mode, entry.size, time, link=entry.link)
        return list(admitted.values())

    async def confirm(self, entries: list[Entry]) -> None:
        """One question at most. A folder that needs approval stands for all that it holds."""
        sizes = f"{len(entries) - 1:,} entries, {bytes_in(entries):,} bytes"
        label = f"{'From' if self._uploads else 'To'} this folder of your machine"
        details = [Part(label, printable(f"{self._path} ({sizes})"))]
        if asked := [
            e.path for e in entries if e.path in self._asked and e.parent not in self._asked
        ]:
            details.append(Part("These need approval", printable(some_of(asked, MOST_ASKED))))
        about_all = None if self._uploads else local.why_ask(self._settings, self._path)
        await self._top.confirm(details, next(iter(self._asked.values()), about_all))

    def heads(self, entries: list[Entry]) -> list[str]:
        """What else must be looked for in the destination, to tell git's own folders."""
        if not (self._uploads and rules.no_free_shell(self._settings)):
            return []
        return [inside(entry.path, "HEAD") for entry in entries if entry.kind == stat.S_IFDIR]

    def with_a_place(self, entries: list[Entry], present: dict[str, Entry]) -> list[Entry]:
        """Those for which nothing is in the way. No link in the destination is followed."""
        tally = self._tally
        for head in filter(None, map(present.get, self.heads(entries))):
            if head.kind != stat.S_IFDIR:
                folder = inside(self._top.place.path, head.parent)
                self._limits.repositories.add(rules.folded(folder))
        taken = {_identity(old): path for path, old in present.items() if path in tally.arrived}
        placed = dict(tally.arrived)
        for entry in entries:
            if entry.path != TOP and entry.parent not in placed:
                continue
            with tally.leaving_out(entry):
                old = present.get(entry.path)
                if old and taken and (twin := taken.get(_identity(old))):
                    raise Unfit(f"the destination takes it for {twin}")
                if old and old.kind != entry.kind:
                    raise Unfit(f"{plan.KINDS.get(old.kind, 'a device')} is in its place")
                if self._uploads and entry.path != TOP:
                    self._limits.check_protected(old.mode if old else entry.kind, entry.path)
                placed[entry.path] = entry
        for link in entries:
            is_link = link.kind == stat.S_IFLNK and link.path in placed
            if is_link and not plan.leads_to_one_of(link, placed):
                tally.left_out[link.path] = "a link that does not lead to a copied entry"
        return [entry for entry in entries if entry.path in placed and tally.is_open(entry)]

    def spare_local_work(self, entries: list[Entry], present: dict[str, Entry]) -> None:
        """Of files that differ. A copy gets the host's time, so a later one was edited here."""
        if self._uploads:
            return
        for entry in filter(self._tally.is_open, entries):
            old = present.get(entry.path)
            if old and entry.kind == stat.S_IFREG and old.time > entry.time:
                self._tally.left_out[entry.path] = NEWER_HERE

    def _check(self, entry: Entry, windows: bool) -> None:
        settings, inner = self._settings, "" if entry.path == TOP else entry.path
        if fault := plan.fault_of(entry, windows):
            raise Unfit(fault)
        if self.is_private(entry.path):
            raise Unfit("rule local_dir, which covers keys, .git and this machine's settings")
        if self._uploads and not _can_spell(self._top.encoding, entry.path + entry.link):
            raise Unfit(f"{self._top.encoding} cannot spell its name")
        self._limits.check_protected(entry.kind, inner)
        if settings.deny or settings.ask:
            texts = self._limits.texts(entry.kind == stat.S_IFDIR, inner)
            if reason := verdict.check_texts(texts, settings):
                self._asked[entry.path] = reason

    def _permissions(self, entry: Entry) -> int:
        if entry.kind != stat.S_IFREG:
            return entry.mode & 0o777 | 0o700
        if self._uploads:
            return rules.mode_on_host(entry.mode, self._settings)
        return rules.mode_here(entry.mode)


def _identity(entry: Entry) -> Entry:
    """Equal for two spellings of a name if they are one entry."""
    return entry._replace(path=rules.folded(entry.path))


def _can_spell(encoding: str, name: str) -> bool:
    try:
        name.encode(encoding, "surrogateescape")
    except UnicodeError:
        return False
    return True
