"""Moves the content of one file that has been judged, by itself or as part of a folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..guard import verdict
from ..guard.model import refusal
from ..results import redact
from ..threads import in_thread
from . import local, text
from .access import Access
from .store import TO_THE_END, Content


@dataclass
class Transfer:
    verb: str
    local_path: str  # empty if the call gave none
    remote_path: str
    sudo: bool
    moved: int = 0
    size: int | None = None  # set once it has passed the guard and the person

    def __str__(self) -> str:
        return f"{self.moved:,} of {self.size or 0:,} bytes"


async def send(source: BinaryIO, file: Access, transfer: Transfer) -> None:
    def read(count: int) -> bytes:
        data = source.read(count)
        transfer.moved += len(data)
        return data

    if file.settings.redact:
        await in_thread(check_content, source, source.name, file, "upload")
    facts = os.fstat(source.fileno())
    await file.write(Content(read, facts.st_size, facts.st_mode))


async def fetch(file: Access, path: Path, transfer: Transfer) -> None:
    async with local.replacing(path, file.place.mode) as copy:

        def sink(data: bytes) -> None:
            transfer.moved += copy.write(data)

        await file.store.read(file.place, sink, 0, TO_THE_END)
        if file.settings.redact:
            await in_thread(check_content, copy, file.name, file, "download")


def check_content(content: BinaryIO, name: str, host: Access, verb: str) -> None:
    """No mask goes to the host. No secret comes here: many clients let the model read files."""
    for piece in text.overlapping_pieces(content, host.encoding):
        if verb == "upload":
            verdict.check_unmasked(piece, host.settings, name)
        elif redact.spans(piece, host.settings.redact):
            cause = f"{name} holds text that is masked in results"
            raise refusal("redact", cause, "Use read_file, or ask the user to copy it.")
    content.seek(0)
