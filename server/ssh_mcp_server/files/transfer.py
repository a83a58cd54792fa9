"""Uploads and downloads."""

import os
import posixpath
import stat
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

from ..errors import BadInput
from ..guard import verdict
from ..guard.model import refusal
from ..person import Caller
from ..results import redact
from ..runner import Runner
from ..runner.call import Call
from ..threads import in_thread
from . import access, local, text
from .lookup import Target
from .store import TO_THE_END, Content


@dataclass
class Transfer:
    verb: str
    local_path: str
    remote_path: str
    sudo: bool
    moved: int = 0
    size: int | None = None  # set once it has passed the guard and the person

    def __str__(self) -> str:
        return f"{self.moved:,} of {self.size or 0:,} bytes"


async def move(runner: Runner, transfer: Transfer, caller: Caller) -> str:
    async with runner.call(transfer.verb, transfer.remote_path, caller) as call:
        call.entry["local_path"] = transfer.local_path
        try:
            return await (_upload if transfer.verb == "upload" else _download)(call, transfer)
        except OSError as error:  # `reach` has explained those of the host
            where, why = error.filename or transfer.local_path, error.strerror or error
            raise BadInput(f"{transfer.verb} failed on {where}: {why}.") from None


async def _upload(call: Call, transfer: Transfer) -> str:
    settings = call.settings
    path = local.confined(settings, transfer.local_path)
    name = os.path.basename(transfer.local_path)
    target = Target("upload", transfer.remote_path, transfer.sudo, name_in_folder=name)
    with local.open_to_send(path) as source:
        facts = os.fstat(source.fileno())

        def read(count: int) -> bytes:
            data = source.read(count)
            transfer.moved += len(data)
            return data

        def refuse_mask(piece: str) -> None:
            verdict.check_unmasked(piece, settings, str(path))

        async with access.reach(call, target, f"from {path} ({facts.st_size:,} bytes)") as file:
            transfer.size = facts.st_size
            if settings.redact:
                await _check_pieces(source, file.encoding, refuse_mask)
            await file.write(Content(read, facts.st_size, facts.st_mode & 0o777 | 0o600))
    return file.noted(_done("Uploaded", transfer, file.name, bool(file.place.mode)))


async def _download(call: Call, transfer: Transfer) -> str:
    settings = call.settings
    name = posixpath.basename(transfer.remote_path)
    if "\\" in name and await access.is_windows(call):
        name = name.rpartition("\\")[2]
    path = local.confined(settings, transfer.local_path, name)
    replaces = path.exists()
    target = Target("download", transfer.remote_path, transfer.sudo)

    def refuse_secret(piece: str) -> None:
        if redact.spans(piece, settings.redact):
            cause = f"{transfer.remote_path} holds text that is masked in results"
            raise refusal("redact", cause, "Use read_file, or ask the user to copy it.")

    async with access.reach(call, target, f"to {path}") as file:
        file.expect(stat.S_IFREG)
        transfer.size = file.place.size
        async with local.replacing(path, file.place.mode) as copy:

            def sink(data: bytes) -> None:
                transfer.moved += copy.write(data)

            await file.store.read(file.place, sink, 0, TO_THE_END)
            # Many clients let the model read local files.
            if settings.redact:
                await _check_pieces(copy, file.encoding, refuse_secret)
            if replaces:
                copy.flush()
                await in_thread(os.fsync, copy.fileno())
    return file.noted(_done("Downloaded", transfer, str(path), replaces))


async def _check_pieces(file: BinaryIO, encoding: str, check: Callable[[str], None]) -> None:
    def check_all() -> None:
        for piece in text.overlapping_pieces(file, encoding):
            check(piece)

    await in_thread(check_all)
    file.seek(0)


def _done(what: str, transfer: Transfer, name: str, replaced: bool) -> str:
    return f"{what} {transfer.moved:,} bytes to {name}{', replacing it' if replaced else ''}."
