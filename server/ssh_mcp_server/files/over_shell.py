"""Files by commands. They run under the wrapper, so they can do no more than a command can."""

import errno
import re
import stat
from shlex import join

from ..errors import LinkLost, Problem
from ..launch import scripts
from ..launch.execution import Request
from ..launch.marks import MarkReader, new_id
from ..runner import Runner
from .store import MAX_ENTRIES, TO_THE_END, Place, Sink, Take, owner_would_change

BLOCK = 4 << 20  # of an upload; the host's shell holds one in memory
OWNER_DIFFERS = 77
KINDS = {"-": stat.S_IFREG, "d": stat.S_IFDIR}
SCRIPT = scripts.load("files.sh", __package__)

Step = tuple[object, ...]  # a function of files.sh, or a program, and its arguments


class ShellStore:
    windows = False

    def __init__(self, runner: Runner) -> None:
        self.notes: list[str] = []
        self._runner = runner

    async def locate(self, paths: list[str]) -> list[Place]:
        fields = (await self._run(("locate", *paths))).split("\0")[:-1]
        if any("\ufffd" in path for path in fields[::2]):
            raise OSError(errno.EILSEQ, "It leads to a name that is not UTF-8")
        return [_place(path, row) for path, row in zip(fields[::2], fields[1::2], strict=True)]

    async def read(self, file: Place, sink: Sink, offset: int, end: int) -> None:
        step: Step = ("part", file.path, offset + 1, end - offset)
        if not offset:  # no pipe, which would hide a failed read from an edit or a download
            step = ("cat", file.path) if end == TO_THE_END else ("head", "-c", end, file.path)
        await self._run(step, sink=sink)

    async def rows(self, folder: Place) -> list[str]:
        data = bytearray()
        await self._run(("rows", folder.path, MAX_ENTRIES + 2), sink=data.extend)
        return data.decode(errors="replace").split("\n")[1:-1]  # the first is a total

    async def write(self, file: Place, temporary: str, take: Take, new_mode: int) -> None:
        steps: list[Step] = [("begin", temporary, file.path)]
        size = 0
        while len(data := take(BLOCK)) == BLOCK:
            await self._run(*steps, ("append", temporary), stdin=data)
            steps, size = [], size + BLOCK
        steps += [("append", temporary)] * bool(data)
        steps.append(("has_size", temporary, size + len(data)))
        if file.mode:
            owner, mode = "{}:{}".format(*file.owner), f"{stat.S_IMODE(file.mode):o}"
            steps.append(("keep_traits", temporary, file.path, owner, mode))
        else:
            steps.append(("new_mode", temporary, new_mode))
        await self._run(*steps, ("mv", "-f", temporary, file.path), stdin=data)

    async def remove(self, path: str) -> None:
        await self._run(("rm", "-f", path))

    async def _run(self, *steps: Step, stdin: bytes = b"", sink: Sink | None = None) -> str:
        """Without a sink the output must be short text, and a waiting launcher can be used."""
        mark_id = new_id()
        reader, marks = MarkReader(mark_id), []
        output, complaint = bytearray(), bytearray()
        failures: list[OSError] = []  # the sink's, which must not surface in the channel

        def receive(stream: int, data: bytes) -> None:
            if stream == 2:
                complaint[:] = (complaint + data)[-2000:]
                return
            for piece in reader.feed(data):
                if not isinstance(piece, bytes):
                    marks.append(piece.word)
                elif marks == ["begin"] and not failures:
                    try:
                        (sink or output.extend)(piece)
                    except OSError as error:
                        failures.append(error)

        text = " && ".join(join(map(str, step)) for step in steps)
        command = join(["sh", "-c", SCRIPT, "sh", mark_id, text])
        result = await self._runner.execute(Request(command, stdin=stdin, sink=sink and receive))
        self.notes += result.notes
        receive(1, str(result.stdout).encode())
        receive(2, str(result.stderr).encode())
        if failures:
            raise failures[0]
        if result.job:
            raise LinkLost("The connection was lost.")
        if result.is_error:
            raise Problem(result.ending)
        if result.exit_code == OWNER_DIFFERS:
            raise owner_would_change()
        if marks != ["begin", "done"] or result.stdout.omitted:
            said = complaint.decode(errors="replace").strip()[-400:]
            raise OSError(errno.EIO, said or f"The command ended with {result.ending}")
        return output.decode()


def _place(path: str, row: str) -> Place:
    path = re.sub(r"/(\.?/)+", "/", path + "/").rstrip("/") or "/"
    if not row:
        return Place(path)
    letters, _, user, group, size = row.split()[:5]
    mode = KINDS.get(letters[0], stat.S_IFIFO)  # any other kind is as unreadable as a pipe
    for index, letter in enumerate(letters[1:10]):
        mode |= (letter in "rwxst") << 8 - index | (letter in "sStT") << 11 - index // 3
    return Place(path, mode, int(size) if size.isdecimal() else 0, (int(user), int(group)))
