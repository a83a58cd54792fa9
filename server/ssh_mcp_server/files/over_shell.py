"""Files by commands. They run under the wrapper, so they can do no more than a command can."""

import asyncio
import contextlib
import errno
import re
import secrets
import shlex
import stat
import time
from collections.abc import Awaitable, Callable, Sequence
from importlib import resources

from ..errors import LinkLost, NotStarted, Problem
from .store import (
    LOCK_PATIENCE,
    MAX_ENTRIES,
    NOTHING,
    TIDY_WITHIN,
    TO_THE_END,
    Changed,
    Content,
    Place,
    Prefetch,
    Sink,
    WrittenAnyway,
    stem,
    temporary_name,
)

# An upload goes in blocks, each one command's stdin. On a slow link they stay short.
FIRST_BLOCK, LARGEST_BLOCK = 4 << 20, 16 << 20
SMALL = 256 << 10  # content up to this size travels with the command that commits it
CHANGED, DAMAGED, LACKS_TOOLS = 75, 76, 77  # exit codes of files.sh

Step = tuple[object, ...]  # a function of files.sh, or a program, and its arguments
# Takes a command, its stdin and a receiver of both streams. Gives the exit code and remarks.
Execute = Callable[[str, bytes, Callable[[int, bytes], None]], Awaitable[tuple[int, list[str]]]]


def script(name: str) -> str:
    """Less its comments and indentation."""
    source = resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
    return re.sub(r"(?m)^ *(#.*\n|\n)?| # .*", "", source)


SCRIPT = script("files.sh")


def commit_arguments(file: Place, size: int, digest: str | None) -> Step:
    tries = 50 * LOCK_PATIENCE + max(size, file.size) // 200_000  # 50 a second
    return (file.path, stem(file.path), size, file.size, digest or "any", tries)


class LacksTools(Problem):
    """The host has a shell, but not the programs that files.sh runs."""


class ShellStore:
    windows = False

    def __init__(self, execute: Execute, encoding: str = "utf-8", home: str = "/") -> None:
        self.notes: list[str] = []
        self.home = home
        self._execute = execute
        self.encoding = encoding

    async def reopen(self) -> None:
        """Each command connects by itself."""

    async def locate(self, paths: list[str], prefetch: Prefetch = NOTHING) -> list[Place]:
        steps: list[Step] = [("locate", *paths)]
        if prefetch.rows:
            steps.append(("prefetch_rows", MAX_ENTRIES + 2))
        if prefetch.length:
            steps.append(("prefetch_start", prefetch.length))
        *fields, fetched = (await self.run(*steps)).split(b"\0", 2 * len(paths))
        pairs = zip(fields[::2], fields[1::2], strict=True)
        first, *others = (_place(self.text(path), row) for path, row in pairs)
        if fetched.endswith(b"+") and stat.S_ISDIR(first.mode):
            first = first._replace(rows=self._rows(fetched[:-1]))
        elif fetched.endswith(b"+"):
            first = first._replace(start=fetched[:-1])
        return [first, *others]

    async def read(self, file: Place, sink: Sink, offset: int, end: int) -> None:
        step: Step = ("part", file.path, offset + 1, end - offset)
        if not offset:  # no pipe, which would hide a failed read from an edit or a download
            step = ("cat", file.path) if end == TO_THE_END else ("head", "-c", end, file.path)
        await self.run(step, sink=sink)

    async def rows(self, folder: Place) -> list[str]:
        if (rows := self._rows(await self.run(("rows", folder.path, MAX_ENTRIES + 2)))) is None:
            raise OSError(errno.EIO, "ls cannot list it")
        return rows

    async def write(self, file: Place, content: Content) -> None:
        name = temporary_name()
        kilobytes = (2 * content.size + file.size) // 1024 + 64
        opening: Step = ("stage", file.path, name, kilobytes, f"{content.mode:o}")
        size, block = 0, FIRST_BLOCK
        try:
            while len(data := content.read(block)) > SMALL:
                began = time.monotonic()
                output = await self.run(("print_staged",), first=[opening, ("append",)], stdin=data)
                opening = ("resume", self.text(output))
                size += len(data)
                block = LARGEST_BLOCK if time.monotonic() - began < 2 else FIRST_BLOCK
            commit = ("commit", *commit_arguments(file, size + len(data), content.replaces))
            steps = [opening, ("append",), commit]
            await self.run_to_its_end(("print_remarks",), first=steps, stdin=data)
        except (OSError, Problem, asyncio.CancelledError):
            with contextlib.suppress(OSError, Problem):
                async with asyncio.timeout(TIDY_WITHIN):
                    await self.run(("discard", file.path, name))
            raise

    async def run_to_its_end(
        self, *steps: Step, first: Sequence[Step], stdin: bytes, more: str = ""
    ) -> None:
        """For steps that rewrite files. What they print are remarks."""
        running = asyncio.ensure_future(self.run(*steps, first=first, stdin=stdin, more=more))
        try:
            output = await asyncio.shield(running)
        except asyncio.CancelledError:  # too late: killing it could leave the file half written
            with contextlib.suppress(OSError, Changed, LinkLost, NotStarted):
                await running
                raise WrittenAnyway from None
            raise
        self.notes += output.decode(self.encoding, "replace").splitlines()

    async def run(
        self,
        *steps: Step,
        first: Sequence[Step] = (),
        stdin: bytes = b"",
        sink: Sink | None = None,
        more: str = "",
    ) -> bytes:
        """Slow steps go in `first`, before any output: early output would cost a round trip.

        `more` defines further functions.
        """
        collected = bytearray()
        output = _Output(sink or collected.extend)
        mark = ("printf", output.sentinel.decode())
        lines = (" ".join(map(self._word, step)) for step in [*first, mark, *steps, mark])
        command = shlex.join(["exec", "sh", "-c", SCRIPT + more + " && ".join(lines)])
        exit_code, notes = await self._execute(command, stdin, output.receive)
        self.notes += notes
        said = output.stderr.decode(self.encoding, "replace").strip()[-400:]
        if output.failure:
            raise output.failure
        if output.complete:
            return bytes(collected)
        if exit_code == CHANGED:
            raise Changed
        if exit_code == DAMAGED:
            raise Problem(f"The file is left incomplete: {said}.", "Free some space, then mend it.")
        if exit_code == LACKS_TOOLS:
            raise LacksTools(f"{said}.", "Install them on the host.")
        raise OSError(errno.EIO, said or f"The command ended with exit {exit_code}")

    def raw(self, name: str) -> bytes:
        try:
            return name.encode(self.encoding, "surrogateescape")
        except UnicodeError:
            raise OSError(errno.EILSEQ, f"{self.encoding} cannot spell that name") from None

    def length_of(self, word: str) -> int:
        """The characters that it adds to a command."""
        return len(shlex.quote(self._word(word)))

    def _word(self, word: object) -> str:
        """Quoted, and in ASCII, since a name may be any bytes."""
        quoted = b"'" + self.raw(str(word)).replace(b"'", b"'\\''") + b"'"
        return re.sub(rb"[\x80-\xff]+", _printed, quoted).decode()

    def text(self, data: bytes) -> str:
        return data.decode(self.encoding, "surrogateescape")

    def _rows(self, listing: bytes) -> list[str] | None:
        """None if ls gave nothing but an error."""
        options, *lines = listing.split(b"\n")[:-1]
        rows = [line for line in lines if line and not line.startswith(b"total ")]
        if b"" in lines:
            if not rows:
                return None
            self.notes.append("ls reported an error, so entries may be missing")
        if options.endswith(b"b"):
            rows = [re.sub(rb"\\([0-3][0-7]{2}|.)", _unescaped, row) for row in rows]
        return [self.text(row) for row in rows]


class _Output:
    """Passes on what lies between two sentinels, since a wrapper may print too."""

    def __init__(self, sink: Sink) -> None:
        self.sentinel = f"ssh-mcp:{secrets.token_hex(8)}".encode()
        self.stderr = b""
        self.complete = False
        self.failure: OSError | None = None  # the sink's, which must not surface in the channel
        self._sink = sink
        self._begun = False
        self._held = b""  # it could be the start of a sentinel

    def receive(self, stream: int, data: bytes) -> None:
        if stream == 2:
            self.stderr = (self.stderr + data)[-2000:]
            return
        if self.complete or self.failure:
            return
        data = self._held + data
        if not self._begun and self.sentinel in data:
            data, self._begun = data.partition(self.sentinel)[2], True
        end = data.find(self.sentinel)
        self.complete = end >= 0
        if not self.complete:
            end = max(len(data) - len(self.sentinel), 0)
        self._held = data[end:]
        if self._begun:
            try:
                self._sink(data[:end])
            except OSError as error:
                self.failure = error


def _printed(found: re.Match[bytes]) -> bytes:
    return b"'\"$(printf '" + b"".join(b"\\%o" % byte for byte in found[0]) + b"')\"'"


def _unescaped(found: re.Match[bytes]) -> bytes:
    if len(code := found[1]) == 3:
        return bytes([int(code, 8)])
    return b"?" if code.isalpha() else code  # such as \n


def _place(path: str, row: bytes) -> Place:
    path = re.sub(r"/(\.?/)+", "/", path + "/").rstrip("/") or "/"
    if not row.startswith(b"-"):
        # Any other kind is as unreadable as a pipe.
        return Place(path, {b"": 0, b"d": stat.S_IFDIR}.get(row, stat.S_IFIFO))
    letters, _, _, _, size = row.split()[:5]
    bits = "".join("1" if letter in b"rwxst" else "0" for letter in letters[1:10])
    return Place(path, stat.S_IFREG | int(bits, 2), int(size))
