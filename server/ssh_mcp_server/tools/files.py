"""Tools that read, change, list and transfer files."""

import asyncio
import contextlib
import functools
import hashlib
import io
import random
import re
import stat
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from ..errors import BadInput, Problem
from ..files import access, editing, local, rules, text, transfer_job
from ..files.access import Access
from ..files.lookup import Target
from ..files.one_file import Transfer
from ..files.store import MAX_ENTRIES, Changed, Content, Prefetch
from ..files.text import MAX_TEXT
from ..guard import verdict
from ..person import Caller
from ..person.layout import Part
from ..remote.text import MAX_PICTURE, picture_type
from ..results import masking, pictures
from ..runner import Runner, file_approval
from ..settings.values import is_valid_text
from .base import Arguments, Definition, Reply, Tool
from .composed import JOB, TEXT, line_count

MAX_WHOLE = MAX_PICTURE  # any resource may travel in base64 too
EDIT_TRIES = 8
TEXTS = ("old_text", "new_text", "content")  # the arguments that go into a file


class Operation(NamedTuple):
    verb: str
    work: Callable[[Access, Arguments], Coroutine[Any, Any, str | Reply]]
    prefetch: Prefetch = Prefetch(text.FIRST_READ)


def tools(runner: Runner) -> list[Tool]:
    settings = runner.settings
    on = f"on {settings.name}"
    limit = f" Only inside {settings.roots[-1][:200]}." if settings.roots else ""
    here = f"local_path lies in {local.folder(settings)} on the user's machine."
    line = {"type": "integer", "minimum": 1}
    exact = {"type": "boolean", "description": "Write UTF-8 as given, line endings too"}
    has_sudo = runner.offers_sudo and "command" in settings.tools
    sudo = {"sudo": {"type": "boolean", "description": "As root"}} if has_sudo else {}

    def tool(operation: Operation, about: str, more: dict[str, Any], *required: str) -> Tool:
        parameters = {"path": TEXT, **more, **sudo}
        read_only = operation.verb not in rules.WRITERS
        definition = Definition(operation.verb, about + limit, parameters, required, read_only)
        return Tool(definition, functools.partial(_call, operation))

    def transfer(verb: str, direction: str, *required: str) -> Tool:
        about = (
            f"Copy a file or a folder {direction} {settings.name}. For a folder, the target is the"
            f" copy itself; only what differs is sent, and nothing is deleted. {here}{limit}"
        )
        parameters = {"local_path": TEXT, "remote_path": TEXT, **sudo, **JOB}
        return Tool(Definition(verb, about, parameters, required), functools.partial(_move, verb))

    return [
        tool(
            Operation("read_file", _read),
            f"Read a text file, or some of its lines, or an image {on}.",
            {"start_line": line, "end_line": line},
            "path",
        ),
        tool(
            Operation("write_file", _write),
            f"Create or replace a text file {on}. Makes missing folders. An existing file keeps"
            " its owner, permissions, encoding and CRLF line endings.",
            {"content": TEXT, "exact": exact},
            "path",
            "content",
        ),
        tool(
            Operation("edit_file", _edit, Prefetch(1 << 20)),
            f"Replace an exact passage in a text file {on}. It must occur once, unless all is set.",
            {"old_text": TEXT, "new_text": TEXT, "all": {"type": "boolean"}},
            "path",
            "old_text",
            "new_text",
        ),
        tool(
            Operation("tail_file", _tail), f"Read a file's last lines {on}.", line_count(), "path"
        ),
        tool(
            Operation("list_directory", _list, Prefetch(rows=True)),
            f"List a folder {on}, as ls -lA.",
            {"start_line": line},
        ),
        transfer("upload", "to", "local_path", "remote_path"),
        transfer("download", "from", "remote_path"),
    ]


async def read_resource(runner: Runner, path: str, caller: Caller) -> Reply:
    """A whole file or a listing, under the rules of read_file. Binary data is in `image`."""
    operation = Operation("read_file", _resource, Prefetch(MAX_WHOLE + 1, rows=True))
    return await _call(operation, runner, {"path": path}, caller)


async def _call(
    operation: Operation, runner: Runner, arguments: Arguments, caller: Caller
) -> Reply:
    path = arguments.get("path") or ("." if operation.verb == "list_directory" else "")
    target = Target(operation.verb, path, arguments.get("sudo", False), operation.prefetch)
    texts = {key: arguments[key] for key in TEXTS if key in arguments}
    async with runner.call(operation.verb, path, caller) as call:
        call.entry.update({"sudo": True} if target.sudo else {})
        for key, value in texts.items():
            if len(value) > MAX_TEXT or not _is_unicode(value):
                raise BadInput(f"{key} must be valid text of at most 16 MiB.", "Upload a file.")
            verdict.check_unmasked(value, runner.settings, key)

        async def describe(file: Access) -> list[Part]:
            return await access.in_time(call, _details(file, arguments))

        async with access.reach(call, target, describe) as file:
            size = len(texts.get("content", "")) + (2 * file.place.size if texts else 0)
            reply = await access.in_time(call, operation.work(file, arguments), size)
    return reply if isinstance(reply, Reply) else Reply(file.noted(reply))


async def _details(file: Access, arguments: Arguments) -> list[Part]:
    """What would be written. Nobody is asked about an edit that is known not to fit."""
    if "content" in arguments:
        return file_approval.content(arguments["content"], await _text_to_be_replaced(file))
    if "old_text" not in arguments:
        return []
    edit = _edit_of(arguments)
    if not file.may_be_read_unasked:
        return file_approval.edit(*edit)
    data = await _whole(file, MAX_TEXT)
    _, where = editing.edited(data, edit, file.encoding, _mask(file))
    in_lines = editing.in_whole_lines(data, edit, file.encoding, file.settings.redact)
    return [Part(f"It would be changed {where}"), *file_approval.edit(*in_lines)]


async def _text_to_be_replaced(file: Access) -> str:
    """Empty unless it is a short text that could be read without asking."""
    with contextlib.suppress(OSError, BadInput):
        if file.may_be_read_unasked:
            data = await _whole(file, text.FIRST_READ)
            old = text.Style.of(data, file.encoding).require_text().decode(data)
            return _mask(file)(old.replace("\r\n", "\n"))
    return ""


def _edit_of(arguments: Arguments) -> editing.Edit:
    if not arguments["old_text"]:
        raise BadInput("old_text is empty.", "Give the passage to replace.")
    return editing.Edit(arguments["old_text"], arguments["new_text"], arguments.get("all", False))


async def _move(verb: str, runner: Runner, arguments: Arguments, caller: Caller) -> Reply:
    stop = arguments.get("stop", False)
    if job := arguments.get("job"):
        return Reply(await transfer_job.follow(runner, verb, job, stop, caller))
    if stop:
        raise BadInput("stop needs a job id.", "Give the one from the earlier answer.")
    paths = arguments.get("local_path", ""), arguments["remote_path"]
    transfer = Transfer(verb, *paths, arguments.get("sudo", False))
    return Reply(await transfer_job.start(runner, transfer, caller))


async def _read(file: Access, arguments: Arguments) -> str | Reply:
    first, last = arguments.get("start_line", 1), arguments.get("end_line")
    if last is not None and last < first:
        raise BadInput("end_line is before start_line.", "Lines count from 1; both are included.")
    start = await file.read(0, text.FIRST_READ)
    style, room = text.Style.of(start, file.encoding), file.settings.max_output
    if picture_type(start):
        data = start if file.place.size > MAX_PICTURE else await file.read(0, MAX_PICTURE + 1)
        picture, about = pictures.examine(data, max(file.place.size, len(data)))
        if picture or style.binary:  # text may start as a GIF does
            return Reply(file.noted(f"{file.name}: {about}"), image=picture)
    rest = await text.lines_from(file.read, start, style.require_text(), first, room, _mask(file))
    return style.remarked(text.page(rest, first, last, room))


async def _resource(file: Access, arguments: Arguments) -> Reply:
    if stat.S_ISDIR(file.place.mode):
        return Reply(await _listing(file, 1, MAX_WHOLE))
    data = await _whole(file, MAX_WHOLE)
    style, kind = text.Style.of(data, file.encoding), picture_type(data)
    content = style.decoder().decode(data[len(style.mark) :], True)
    masked = _mask(file)(content)
    is_picture = kind and pictures.examine(data, len(data))[0]
    if (is_picture or style.binary) and masked == content:
        return Reply("", image=(kind if kind and is_picture else "application/octet-stream", data))
    return Reply(style.require_text().remarked(masked))


async def _tail(file: Access, arguments: Arguments) -> str:
    start = await file.read(0, text.FIRST_READ)
    style, room = text.Style.of(start, file.encoding), file.settings.max_output
    size, count = file.place.size, arguments.get("lines", 100)
    lines = await text.last_lines(file.read, start, style, size, count, room, _mask(file))
    return style.remarked(lines)


async def _list(folder: Access, arguments: Arguments) -> str:
    return await _listing(folder, arguments.get("start_line", 1), folder.settings.max_output)


async def _listing(folder: Access, first: int, room: int) -> str:
    rows = await folder.rows()
    wanted = rows[first - 1 : MAX_ENTRIES][: room // 2]
    # A name can hold anything, and must not pass for another row.
    listing = "".join(re.sub("[\0-\x1f]", "?", row) + "\n" for row in wanted)
    listing = re.sub("[\udc80-\udcff]", text.UNDECODED, _mask(folder)(listing))
    page = text.Style(folder.encoding).remarked(text.page(listing, first, None, room))
    return f"[only {MAX_ENTRIES:,} of its entries]\n{page}" if len(rows) > MAX_ENTRIES else page


async def _write(file: Access, arguments: Arguments) -> str:
    content, exact = arguments["content"], arguments.get("exact")
    style = text.Style() if exact else text.Style(file.encoding)
    if file.place.mode and not exact:
        file.expect(stat.S_IFREG)
        with contextlib.suppress(OSError):  # an account may write to a file that it cannot read
            old = text.Style.of(await file.read(0, text.FIRST_READ), file.encoding)
            style = style if old.binary else old
    style.check_fits(content)
    if style.crlf:
        content = text.with_crlf(content)
    data = style.encode(content.removeprefix("\ufeff") if style.mark else content)
    await file.write(Content(io.BytesIO(data).read, len(data)))
    return f"{'Replaced' if file.place.mode else 'Created'} {file.name} ({len(data):,} bytes)."


async def _edit(file: Access, arguments: Arguments) -> str:
    edit = _edit_of(arguments)
    unfit = None
    for attempt in range(EDIT_TRIES):
        if attempt:
            await asyncio.sleep(random.uniform(0.02, 0.05) * attempt)
            await file.refresh()
        before = await _whole(file, MAX_TEXT)
        try:
            after, where = editing.edited(before, edit, file.encoding, _mask(file))
            digest = hashlib.sha256(before).hexdigest()
            await file.write(Content(io.BytesIO(after).read, len(after), replaces=digest))
            return f"Edited {file.name} {where}."
        except Changed:
            continue
        except editing.NotFound:
            # Another client may have been halfway through a write, so look twice.
            if before == unfit and (before or attempt > 2):
                raise
            unfit = before
    raise Problem(
        f"{file.name} kept changing while it was being edited, so nothing was written.",
        "Try again when whatever writes to it has stopped.",
    )


async def _whole(file: Access, most: int) -> bytes:
    if file.place.size > most or len(data := await file.read(0, most + 1)) > most:
        fix = "Use a command." if "command" in file.settings.tools else "Download it."
        raise BadInput(f"{file.name} is over the {most:,} bytes that this takes.", fix)
    return data


def _mask(file: Access) -> text.Mask:
    return functools.partial(masking.mask, patterns=file.settings.redact)


def _is_unicode(value: str) -> bool:
    return is_valid_text(value.replace("\0", ""))  # a file may hold NULs
