"""Copies a folder: lists it, judges each entry, asks once, and sends what differs."""

import asyncio
import contextlib
import io
import re
import stat
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from ...errors import BadInput, LinkLost, NotStarted, Problem, SudoRejected, Unreachable
from ...results import masking
from ...runner.call import Call
from ...threads import in_thread
from .. import access, one_file, rules
from ..access import Access
from ..one_file import Transfer
from ..over_shell import ShellStore
from ..store import Place
from . import plan
from .gate import Gate
from .local import LocalTree
from .over_shell import ShellTree
from .tally import Tally, bytes_in, printable
from .tree import LARGEST_BATCHED, Entry, Tree, batches, inside, packed_size

T = TypeVar("T")
LOSSES = (LinkLost, Unreachable, NotStarted)  # without Python, a cut command is the last of these
PAUSES_AFTER_A_LOSS = (0.05, 0.5, 2, 5)  # seconds; any progress starts them anew
CONCERNS_ONE_FILE = re.compile("Permission denied|No such file")


class FolderTransfer:
    def __init__(self, call: Call, transfer: Transfer, top: Access, path: Path) -> None:
        self._call, self._transfer, self._top, self._path = call, transfer, top, path
        self._settings, self._uploads = call.settings, transfer.verb == "upload"
        self._tally = Tally()
        self._gate = Gate(top, path, self._uploads, self._tally)
        self._here, there = LocalTree(path, self._gate.is_private), _tree_of(top)
        ends: tuple[Tree, Tree] = (self._here, there) if self._uploads else (there, self._here)
        self._source, self._destination = ends
        self._can_batch = there.batches_files
        self._existed = bool(top.place.mode) if self._uploads else path.exists()
        self._has_begun = False

    async def run(self) -> str:
        top, tally = self._top, self._tally
        if self._uploads and self._existed:
            top.expect(stat.S_IFDIR)
        elif self._existed and not self._path.is_dir():
            raise BadInput(f"{self._path} is not a folder.", "Use another name.")
        with self._explained():
            for entries in plan.rounds(await self._approved_entries()):
                await self._resuming(self._copy, entries)
            # Last, since adding to a folder changes its time.
            sent = [entry for entry in tally.arrived.values() if entry.path in tally.replaces]
            folders = [entry for entry in sent if entry.kind == stat.S_IFDIR]
            await self._resuming(self._destination.set_times, folders)
        if self._uploads:
            written = "\n".join(inside(top.place.path, path) for path in tally.replaces)
            top.store.notes += await self._call.check_way_in_after_writing(written)
        copy = top.name if self._uploads else str(self._path)
        report = tally.report(self._transfer.verb, copy, self._source.complaints)
        return top.noted(masking.mask(report, self._settings.redact))

    async def _approved_entries(self) -> list[Entry]:
        if not self._settings.ask:  # nobody will be asked, so a long listing can go on as a job
            await self._top.confirm([])
            self._transfer.size = 0
        listing = await self._resuming(self._source.walk)
        windows = self._source.windows or self._destination.windows
        entries = await in_thread(self._gate.admit, listing, windows)
        if not entries or entries[0].kind != stat.S_IFDIR:
            raise OSError(0, " ".join(self._source.complaints[:1]) or "It cannot be listed")
        if self._settings.ask:
            await self._gate.confirm(entries)
        self._transfer.size = bytes_in(entries)
        return entries

    async def _resuming(self, work: Callable[..., Awaitable[T]], *args: object) -> T:
        """Each kind of work first looks at what is there, or does no harm if it is done again."""
        losses, done = 0, 0
        while True:
            try:
                if losses:
                    await self._top.store.reopen()
                return await work(*args)
            except LOSSES as loss:
                losses = losses + 1 if done == len(self._tally.arrived) else 1
                done = len(self._tally.arrived)
                if losses > len(PAUSES_AFTER_A_LOSS) or isinstance(loss, SudoRejected):
                    raise
                await asyncio.sleep(PAUSES_AFTER_A_LOSS[losses - 1])

    async def _copy(self, entries: list[Entry]) -> None:
        tally = self._tally
        present = await self._look(entries := list(filter(tally.is_open, entries)))
        entries = await in_thread(self._gate.with_a_place, entries, present)
        tally.arrived |= {entry.path: entry for entry in await self._unchanged(entries, present)}
        self._gate.spare_local_work(entries, present)
        self._transfer.moved = bytes_in(tally.arrived.values())
        for entry in (entries := list(filter(tally.is_open, entries))):
            tally.replaces.setdefault(entry.path, entry.path in present)

        largest = LARGEST_BATCHED if self._can_batch else -1
        folders = [entry for entry in entries if entry.kind == stat.S_IFDIR]
        others = [
            e
            for e in entries
            if e.kind == stat.S_IFLNK or (e.kind == stat.S_IFREG and e.size <= largest)
        ]
        await self._copy_batches(list(batches(folders + others, packed_size)), present)
        for file in filter(tally.is_open, entries):
            await self._copy_singly(file, present.get(file.path))

    async def _look(self, entries: list[Entry]) -> dict[str, Entry]:
        """What is in their places, and in those of earlier entries that are spelled alike."""
        if not (self._existed or self._has_begun):
            return {}
        paths = [entry.path for entry in entries]
        spellings = set(map(rules.folded, paths))
        paths += [path for path in self._tally.arrived if rules.folded(path) in spellings]
        return await self._destination.look(paths + self._gate.heads(entries))

    async def _unchanged(self, entries: list[Entry], present: dict[str, Entry]) -> list[Entry]:
        """By content, since an edit can leave both size and time as they were."""
        pairs = [(entry, present[entry.path]) for entry in entries if entry.path in present]
        same = [new for new, old in pairs if new.kind != stat.S_IFREG and new.link == old.link]
        files = [new for new, old in pairs if new.kind == stat.S_IFREG and new.size == old.size]
        if self._can_batch:
            ends = (self._source, self._destination)
            ours, theirs = await asyncio.gather(*(tree.digests(files) for tree in ends))
            return same + [
                f for f in files if f.path in ours and ours[f.path] == theirs.get(f.path)
            ]
        files = [file for file in files if file.time == present[file.path].time]
        self._tally.has_gone_by_time |= bool(files)
        return same + files

    async def _copy_batches(self, waiting: list[list[Entry]], present: dict[str, Entry]) -> None:
        """Once the folders are made, one batch travels while another is unpacked."""
        while waiting and waiting[0][0].kind == stat.S_IFDIR:
            await self._copy_batch(waiting.pop(0), present)

        async def work() -> None:
            try:
                while waiting:
                    await self._copy_batch(waiting.pop(0), present)
            finally:
                waiting.clear()  # after a failure, the other ends with the batch that it has

        workers = [work(), work()] if self._can_batch else [work()]
        for failure in await asyncio.gather(*workers, return_exceptions=True):
            if failure:
                raise failure

    async def _copy_batch(self, batch: list[Entry], present: dict[str, Entry]) -> None:
        files = [entry for entry in batch if entry.kind == stat.S_IFREG]
        contents = await self._source.read(files) if files else {}
        if self._settings.redact:
            await in_thread(self._check_contents, files, contents)
        parcels = [
            (entry, contents.get(entry.path, b""))
            for entry in filter(self._tally.is_open, batch)
            if entry.kind != stat.S_IFREG or entry.path in contents
        ]
        self._has_begun = True
        if new := [parcel for parcel in parcels if parcel[0].path not in present]:
            await self._destination.create(new)
        if changed := [parcel for parcel in parcels if parcel[0].path in present]:
            await self._destination.replace(changed)
        self._tally.arrived |= {entry.path: entry for entry, _ in parcels}
        self._transfer.moved += sum(map(len, contents.values()))

    def _check_contents(self, files: list[Entry], contents: dict[str, bytes]) -> None:
        for file in files:
            with self._tally.leaving_out(file):
                content = io.BytesIO(contents.get(file.path, b""))
                one_file.check_content(content, file.path, self._top, self._transfer.verb)

    async def _copy_singly(self, file: Entry, old: Entry | None) -> None:
        here, there = Path(self._here.path(file.path)), inside(self._top.place.path, file.path)
        on_host = old if self._uploads else file
        place = Place(there, on_host.mode, on_host.size) if on_host else Place(there)
        self._has_begun = True
        try:
            with self._tally.leaving_out(file):
                if self._uploads:
                    with here.open("rb") as source:
                        await one_file.send(source, self._top.below(place), self._transfer)
                else:
                    await one_file.fetch(self._top.below(place), here, self._transfer)
                self._tally.arrived[file.path] = file
                # At once, since a later transfer by SFTP goes by the time.
                await self._resuming(self._destination.set_times, [file])
        except OSError as error:
            if not (said := CONCERNS_ONE_FILE.search(str(error))):
                raise OSError(error.errno, error.strerror, error.filename or there) from None
            self._tally.left_out[file.path] = said[0]

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Unlike a single write, this may have got some way."""
        again = "Part of it may have been copied. Once the cause is gone, a repeat completes it."
        try:
            yield
        except LOSSES as loss:
            raise Problem(loss.cause, again if self._has_begun else loss.fix) from None
        except OSError as error:
            said = printable(access.failure(self._transfer.verb, self._top.name, error))
            advice = f"{access.advice_on(self._call, said)} {again if self._has_begun else ''}"
            raise Problem(masking.mask(said, self._settings.redact), advice.strip()) from None


def _tree_of(top: Access) -> Tree:
    if isinstance(top.store, ShellStore):
        return ShellTree(top.store, top.place.path)
    from ..over_sftp import SftpStore  # it loads paramiko
    from .over_sftp import SftpTree

    assert isinstance(top.store, SftpStore)
    return SftpTree(top.store, top.place.path)
