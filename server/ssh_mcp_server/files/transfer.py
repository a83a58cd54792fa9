"""Uploads and downloads: finds both ends, and tells a file from a folder."""

import contextlib
import os
import re
import stat

from ..errors import BadInput
from ..person import Caller
from ..person.layout import Part
from ..runner import Runner
from ..runner.call import Call
from . import access, local, one_file
from .folders.transfer import FolderTransfer
from .lookup import Target
from .one_file import Transfer
from .store import WrittenAnyway


async def move(runner: Runner, transfer: Transfer, caller: Caller) -> str:
    async with runner.call(transfer.verb, transfer.remote_path, caller) as call:
        call.entry["local_path"] = transfer.local_path or "."
        try:
            return await (_upload if transfer.verb == "upload" else _download)(call, transfer)
        except OSError as error:  # `look_up` has explained those of the host
            raise BadInput(access.failure(transfer.verb, transfer.local_path, error)) from None


async def _upload(call: Call, transfer: Transfer) -> str:
    path = local.confined(call.settings, transfer.local_path)
    target = Target("upload", transfer.remote_path, transfer.sudo)
    if path.is_dir():
        async with access.look_up(call, target._replace(is_folder=True)) as folder:
            return await FolderTransfer(call, transfer, folder, path).run()
    target = target._replace(name_in_folder=os.path.basename(transfer.local_path))
    with local.open_to_send(path) as source:
        size = os.fstat(source.fileno()).st_size
        origin = Part("From your machine", f"{path} ({size:,} bytes)")

        async def describe(file: access.Access) -> list[Part]:
            return [origin]

        async with access.reach(call, target, describe) as file:
            transfer.size = size
            with contextlib.suppress(WrittenAnyway):  # the result must not say that it was stopped
                await one_file.send(source, file, transfer)
    return file.noted(_done("Uploaded", transfer, file.name, bool(file.place.mode)))


async def _download(call: Call, transfer: Transfer) -> str:
    settings, given = call.settings, transfer.local_path
    path = local.confined(settings, given or ".")
    target = Target("download", transfer.remote_path, transfer.sudo)
    async with access.look_up(call, target) as file:
        parts = re.findall(r"[^/\\]+" if file.store.windows else "[^/]+", transfer.remote_path)
        name = parts[-1] if parts and parts[-1] not in ("~", ".", "..") else settings.name
        if stat.S_ISDIR(file.place.mode):
            path = path if given else local.confined(settings, ".", name)
            return await FolderTransfer(call, transfer, file, path).run()
        path = local.confined(settings, given or ".", name)
        replaces = path.exists()
        await file.confirm([Part("To your machine", str(path))], local.why_ask(settings, path))
        file.expect(stat.S_IFREG)
        transfer.size = file.place.size
        await one_file.fetch(file, path, transfer)
    return file.noted(_done("Downloaded", transfer, str(path), replaces))


def _done(what: str, transfer: Transfer, name: str, replaced: bool) -> str:
    return f"{what} {transfer.moved:,} bytes to {name}{', replacing it' if replaced else ''}."
