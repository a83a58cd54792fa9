"""A folder on a POSIX host. One command handles thousands of entries."""

import contextlib
import errno
import io
import itertools
import posixpath
import re
import stat
import tarfile
import time
from collections.abc import Iterable
from hashlib import sha256

from ...threads import in_thread
from ..over_shell import ShellStore, Step, commit_arguments, script
from ..store import MAX_ENTRIES, Place, temporary_name
from .tree import BATCH, TOP, Entry, Parcel, batches, check_count, inside, packed_size

SCRIPT = script("folders/folders.sh")
ROW = re.compile(rb"([0-9a-fA-F]{1,6}) (\d{1,19}) (-?\d{1,12}) (\d{1,20}) (\.(?:/.+)?)", re.DOTALL)
DIGEST = re.compile(rb"(?m)^(\\?)([0-9a-f]{64}) [ *]?\./(.+)$")
LONGEST_STEPS = 60_000  # characters in one command; Linux takes 128 KiB in an argument
LONGEST_ANSWER = 64 << 20
TAR_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
}


class ShellTree:
    windows = False
    batches_files = True

    def __init__(self, store: ShellStore, top: str) -> None:
        self.complaints: list[str] = []
        self._store, self._top = store, top

    async def walk(self) -> list[Entry]:
        most = 2 * MAX_ENTRIES  # a name with a newline takes more than one line
        rows, _, said = (await self._ask(("walk", self._top, most))).partition(b"\0")
        check_count(max(rows.count(b"//\n"), (rows.count(b"\n") + 2) // 2))
        self.complaints = self._store.text(said).splitlines()
        return await self._entries(rows)

    async def look(self, paths: list[str]) -> dict[str, Entry]:
        rows = await self._ask_about("look", paths)
        found = {entry.path: entry for entry in await self._entries(rows)}
        if found.keys() - set(paths):  # then a link could pass for a free place
            raise OSError(errno.EILSEQ, "The host's stat does not print names as they are")
        return found

    async def digests(self, files: list[Entry]) -> dict[str, str]:
        # The programs differ in how they print a newline, so such a file is simply copied again.
        lines = await self._ask_about("digests", [f.path for f in files if "\n" not in f.path])
        return {
            self._store.text(_unescaped(path) if is_escaped else path): digest.decode()
            for is_escaped, digest, path in DIGEST.findall(lines)
        }

    async def read(self, files: list[Entry]) -> dict[str, bytes]:
        names = self._names(file.path for file in files)
        try:
            archives = await self._ask(("pack", self._top), names, 2 * BATCH)
        except _TooLong:  # one of them has grown
            return {}
        found = await in_thread(self._unpacked, archives, files)
        if archives.endswith(b"+"):
            return found
        # tar has failed on some. It fills a file that it cannot read to its end with zeros.
        real = await self.digests(files)
        return {p: data for p, data in found.items() if sha256(data).hexdigest() == real.get(p)}

    async def create(self, parcels: list[Parcel]) -> None:
        await self._unpack(parcels, "-k")

    async def replace(self, parcels: list[Parcel]) -> None:
        def cost(parcel: Parcel) -> int:
            return 400 + 2 * self._store.length_of(self._path(parcel[0]) + parcel[0].link)

        for batch in batches(parcels, cost, LONGEST_STEPS):
            numbered = [
                (Entry(str(number), stat.S_IFREG | 0o600, len(data), entry.time), data)
                for number, (entry, data) in enumerate(batch)
            ]
            archive = await in_thread(self._packed, numbered, TOP)
            receive = ("receive", self._path(batch[0][0]), len(archive) // 1024 + 4 * len(batch))
            steps = [self._replacing(number, *parcel) for number, parcel in enumerate(batch)]
            await self._store.run_to_its_end(*steps, first=[receive], stdin=archive, more=SCRIPT)

    async def set_times(self, entries: list[Entry]) -> None:
        folders = [(entry, b"") for entry in entries if entry.kind == stat.S_IFDIR]
        for batch in batches(folders, lambda parcel: packed_size(parcel[0])):
            await self._unpack(batch)  # one program for all, where touch would take one each
        for file in entries:
            if file.kind == stat.S_IFREG:
                stamp = time.strftime("%Y%m%d%H%M.%S", time.gmtime(file.time))
                await self._store.run(("set_time", stamp, self._path(file)), more=SCRIPT)

    def _replacing(self, number: int, entry: Entry, data: bytes) -> Step:
        path = self._path(entry)
        if entry.kind == stat.S_IFLNK:
            return ("relink", entry.link, path)
        commit = commit_arguments(Place(path), len(data), None)
        return ("put", number, path, temporary_name(), 3 * len(data) // 1024 + 64, *commit)

    async def _unpack(self, parcels: list[Parcel], *options: str) -> None:
        """From above the top, which may be one of the new folders."""
        above, name = posixpath.split(self._top)
        archive = await in_thread(self._packed, parcels, name or TOP)
        steps: list[Step] = [("make_folder", above), ("enter", above), ("unpack", *options)]
        await self._store.run(first=steps, stdin=archive, more=SCRIPT)

    async def _entries(self, rows: bytes) -> list[Entry]:
        entries = []
        for row in rows.split(b"//\n")[:-1]:
            if not (found := ROW.fullmatch(row)):
                raise OSError(errno.EIO, "The host's stat printed something unexpected")
            path = self._store.text(found[5]).removeprefix("./")
            size, changed, inode = map(int, found.group(2, 3, 4))
            entries.append(Entry(path, int(found[1], 16), size, changed, inode))
        links = [entry.path for entry in entries if entry.kind == stat.S_IFLNK]
        lines = (await self._ask_about("targets", links)).split(b"\0")
        targets = dict(zip(links, (self._store.text(line[:-1]) for line in lines), strict=False))
        return [e._replace(link=targets[e.path]) if e.path in targets else e for e in entries]

    async def _ask_about(self, function: str, paths: list[str]) -> bytes:
        parts = batches(paths, lambda path: 4 * len(path) + 3)
        return b"".join(
            [await self._ask((function, self._top), self._names(part)) for part in parts]
        )

    async def _ask(self, step: Step, names: bytes = b"", most: int = LONGEST_ANSWER) -> bytes:
        answer = io.BytesIO()

        def collect(data: bytes) -> None:
            if answer.tell() + len(data) > most:
                raise _TooLong(errno.EFBIG, f"The host's answer is over {most >> 20} MiB")
            answer.write(data)

        await self._store.run(step, stdin=names, sink=collect, more=SCRIPT)
        return answer.getvalue()

    def _names(self, paths: Iterable[str]) -> bytes:
        return self._store.raw("".join(f"{'' if p == TOP else './'}{p}\0" for p in paths))

    def _path(self, entry: Entry) -> str:
        return inside(self._top, entry.path)

    def _packed(self, parcels: list[Parcel], folder: str) -> bytes:
        blocks = []
        for entry, data in parcels:
            header = tarfile.TarInfo(f"./{inside(folder, entry.path)}")
            header.type, header.linkname = TAR_TYPES[entry.kind], entry.link
            header.mode, header.size, header.mtime = stat.S_IMODE(entry.mode), len(data), entry.time
            blocks += [header.tobuf(tarfile.GNU_FORMAT, self._store.encoding), data]
            blocks.append(bytes(-len(data) % tarfile.BLOCKSIZE))
        return b"".join([*blocks, bytes(2 * tarfile.BLOCKSIZE)])

    def _unpacked(self, archives: bytes, files: list[Entry]) -> dict[str, bytes]:
        """A name in an archive only selects one of `files`, and is never used as a path."""
        sizes = {f"./{file.path}": file.size for file in files}
        found: dict[str, bytes] = {}
        stream, encoding = io.BytesIO(archives), self._store.encoding
        with (
            contextlib.suppress(Exception),  # tarfile raises many kinds on a damaged archive
            tarfile.TarFile(fileobj=stream, ignore_zeros=True, encoding=encoding) as archive,
        ):
            for member in itertools.islice(archive, len(files)):  # a negative size makes it loop
                is_plain = member.type == tarfile.REGTYPE and not member.issparse()
                if member.islnk() and member.name in sizes and member.linkname in found:
                    found[member.name] = found[member.linkname]
                elif is_plain and member.size == sizes.get(member.name):
                    start = member.offset_data
                    found[member.name] = archives[start : start + member.size]
        return {name[2:]: data for name, data in found.items() if len(data) == sizes[name]}


def _unescaped(path: bytes) -> bytes:
    return re.sub(rb"\\(.)", lambda found: found[1].replace(b"r", b"\r"), path)


class _TooLong(OSError):
    """The host has sent more than memory is set aside for."""
