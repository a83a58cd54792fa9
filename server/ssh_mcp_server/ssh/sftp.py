"""A pipelined SFTP version 3 client (draft-ietf-secsh-filexfer-02) for one caller at a time."""

import asyncio
import errno
import itertools
import struct
from collections import deque
from collections.abc import Callable, Iterable

from paramiko import Message

from ..errors import LinkLost
from .channel import Channel
from .wire import pack, packet, printable

INIT, VERSION, OPEN, CLOSE, READ, WRITE, FSTAT, FSETSTAT = 1, 2, 3, 4, 5, 6, 8, 10
OPENDIR, READDIR, REMOVE, MKDIR, REALPATH, STAT, RENAME, READLINK = 11, 12, 13, 14, 16, 17, 18, 19
STATUS, EXTENDED = 101, 200
FOR_READING, FOR_WRITING, CREATE_NEW = 0x01, 0x02, 0x28
SIZE, OWNER, MODE, TIMES, MORE = 1, 2, 4, 8, 1 << 31
ERRORS = {
    2: (errno.ENOENT, "No such file or directory"),
    3: (errno.EACCES, "Permission denied"),
    4: (errno.EIO, "The host reports a failure, as it does for a full or read-only disk"),
}
MAX_MESSAGE = 1 << 20
IN_FLIGHT = 4 << 20  # bytes; twice what OpenSSH's own window lets travel
FIRST_HANDLE = bytes(4)

Answer = asyncio.Future[bytes | None]


class Sftp:
    """Methods raise OSError for the host's refusals, and LinkLost once the channel has ended."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.extensions: set[bytes] = set()
        self._block = 32_768  # every server takes this much
        self._handles_repeat = False
        self._numbers = itertools.count()
        self._waiting: dict[int, Answer] = {}
        self._unread = bytearray()
        self._greeting: Answer = asyncio.get_running_loop().create_future()

    async def start(self) -> bool:
        """False if the host has no SFTP, or something else answers."""
        self.channel.start_subsystem("sftp", self._on_data, self._on_end)
        self.channel.send_nowait(pack(packet(INIT, 3)))
        if not (greeting := await self._greeting):
            return False
        fields = Message(greeting[5:])
        while name := fields.get_binary():
            self.extensions.add(name)
            fields.get_binary()
        self._handles_repeat = b"statvfs@openssh.com" in self.extensions
        if b"limits@openssh.com" in self.extensions:
            limits = await self.call(EXTENDED, "limits@openssh.com")
            _, reading, writing = (limits.get_int64() for _ in range(3))
            self._block = min(reading or self._block, writing or self._block, MAX_MESSAGE // 4)
        return True

    def send(self, kind: int, *fields: int | str | bytes) -> Answer:
        """Sends at once. The answer may be left unread."""
        number = next(self._numbers) % 2**32
        answer: Answer = asyncio.get_running_loop().create_future()
        if self.channel.closed:
            answer.set_result(None)
            return answer
        self._waiting[number] = answer
        raw = [f.encode(errors="surrogateescape") if isinstance(f, str) else f for f in fields]
        self.channel.send_nowait(pack(packet(kind, number, *raw)))
        return answer

    async def call(self, kind: int, *fields: int | str | bytes) -> Message:
        return await fields_of(self.send(kind, *fields))

    async def open(self, path: str, flags: int, mode: int | None = None) -> bytes:
        attributes = (0,) if mode is None else (MODE, mode)
        return (await self.call(OPEN, path, flags, *attributes)).get_binary()

    async def read(
        self, path: str, size: int, offset: int, end: int, sink: Callable[[bytes], object]
    ) -> None:
        """`size` is only a hint: files grow, and those in /proc claim to be empty."""
        pending: deque[tuple[int, Answer]] = deque()
        asked, block = offset, self._block

        def ask(handle: bytes) -> None:
            nonlocal asked
            while asked < end and len(pending) * block < IN_FLIGHT:
                if pending and asked > size:
                    return
                count = min(block, end - asked)
                pending.append((count, self.send(READ, handle, *divmod(asked, 2**32), count)))
                asked += count

        # With no other file open, OpenSSH's handle is known, which saves a round trip.
        opening = self.send(OPEN, path, FOR_READING, 0)
        if self._handles_repeat:
            ask(FIRST_HANDLE)
        handle = (await fields_of(opening)).get_binary()
        if handle != FIRST_HANDLE:
            self._handles_repeat, asked = False, offset
            pending.clear()
        try:
            while offset < end:
                ask(handle)
                count, answer = pending.popleft()
                data = (await fields_of(answer)).get_binary()[:count]
                sink(data)
                offset += len(data)
                if len(data) < count:
                    if not data or offset == size:
                        return
                    block, asked = max(len(data), 4096), offset
                    pending.clear()
        finally:
            self.send(CLOSE, handle)

    async def write(self, handle: bytes, take: Callable[[int], bytes]) -> None:
        """Checks every answer, since only they tell of a full disk."""
        pending: deque[Answer] = deque()
        offset = 0
        while data := take(self._block):
            pending.append(self.send(WRITE, handle, *divmod(offset, 2**32), data))
            offset += len(data)
            if len(pending) * self._block >= IN_FLIGHT:
                await fields_of(pending.popleft())
        await all_of(pending)

    async def names(self, path: str, most: int) -> list[tuple[str, str]]:
        """Each entry's name and its row as `ls -l` would print it. Stops soon after `most`."""
        handle = (await self.call(OPENDIR, path)).get_binary()
        found: list[tuple[str, str]] = []
        ended = False
        try:
            while not ended and len(found) <= most:
                for fields in await all_of([self.send(READDIR, handle) for _ in range(16)]):
                    ended |= not (count := fields.get_int())
                    for _ in range(min(count, MAX_MESSAGE // 12)):
                        found.append((text_of(fields), text_of(fields)))
                        attributes_of(fields)
        finally:
            self.send(CLOSE, handle)
        return found

    def _on_data(self, stream: int, data: bytes) -> None:
        if stream != 1:
            return
        self._unread += data
        while len(self._unread) >= 9:
            length, kind, number = struct.unpack_from(">IBI", self._unread)
            greeted = self._greeting.done()
            if not 5 <= length <= MAX_MESSAGE or not (greeted or kind == VERSION):
                self.channel.close()  # a login file's chatter, or a forced command
                self._on_end()
                return
            if len(self._unread) < 4 + length:
                return
            with memoryview(self._unread) as view:
                message = bytes(view[4 : 4 + length])
            del self._unread[: 4 + length]
            answer = self._waiting.pop(number, None) if greeted else self._greeting
            if answer and not answer.done():
                answer.set_result(message)

    def _on_end(self) -> None:
        for answer in [self._greeting, *self._waiting.values()]:
            if not answer.done():
                answer.set_result(None)
        self._waiting.clear()


async def fields_of(answer: Answer) -> Message:
    """Success and the end of a file both have no fields, which read as empty or zero."""
    if (message := await answer) is None:
        raise LinkLost("The connection was lost.")
    fields = Message(message)
    fields.get_bytes(5)
    if message[0] != STATUS:
        return fields
    if (code := fields.get_int()) > 1:
        raise OSError(*ERRORS.get(code, (errno.EIO, printable(fields.get_binary()))))
    return Message()


async def all_of(answers: Iterable[Answer]) -> list[Message]:
    return [await fields_of(answer) for answer in answers]


def text_of(fields: Message) -> str:
    return fields.get_binary().decode(errors="surrogateescape")


def attributes_of(fields: Message) -> tuple[int, int, tuple[int, int]]:
    """Mode, size, and the ids of user and group."""
    flags = fields.get_int()
    size = fields.get_int64() if flags & SIZE else 0
    owner = (fields.get_int(), fields.get_int()) if flags & OWNER else (0, 0)
    mode = fields.get_int() if flags & MODE else 0
    fields.get_bytes(8 if flags & TIMES else 0)
    for _ in range(2 * min(fields.get_int(), 64) if flags & MORE else 0):
        fields.get_binary()
    return mode, size, owner
