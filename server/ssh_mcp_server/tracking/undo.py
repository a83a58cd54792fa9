"""Undoes a change. Each file is judged as write_file's would be, and one command writes them."""

import json
import re
import shlex
import stat
from dataclasses import replace
from importlib import resources
from typing import cast

from ..errors import LinkLost, NotStarted, Problem, Refused
from ..files import lookup, rules
from ..files.host import HostFiles
from ..files.lookup import Target
from ..files.store import NOTHING, Place, Prefetch, Store
from ..guard import access, verdict
from ..jobs.request import Request
from ..person.layout import Part
from ..remote import tracked
from ..remote.protocol import Message
from ..remote.tracked.states import RESTORE_MARK
from ..results.excerpt import Excerpt
from ..results.redact import redact
from ..results.result import Result
from ..runner import Call
from ..runner.changes import caveats, shown
from . import queries

LISTED, SHOWN_FOR_APPROVAL = 10, 200  # files
NEWEST = 30  # changes in the model's list
FIRST_STAGE = "import json, sys; exec(json.loads(sys.stdin.buffer.readline().decode()))"
ONLY_FILES = "Only files were put back: a service that has read them still needs its reload"


async def undo(
    call: Call, change_id: str, sudo: bool = False, *, is_sure: bool = False
) -> Result | str:
    """Raises a Problem if nothing was written. `call` is for the tool `undo` and that id.

    With `is_sure`, the person has already accepted that the change may hold others' work.
    """
    if not {"command", "files"} & set(call.settings.tools):
        raise Refused("tools", "Refused by rule tools: undo needs the command or the files tool.")
    if change_id == "list":
        items = await queries.listing(call)
        older = [f"and {len(items) - NEWEST:,} older"] if items[NEWEST:] else []
        return str(Excerpt("\n".join([*items[:NEWEST], *older])).clipped(call.room))
    found = await queries.find(call, change_id)
    left_alone = found["left_alone"]
    rows = [row for row in found["change"]["files"] if row["path"] not in left_alone]
    if not rows:
        raise NotStarted(f"Nothing of {change_id} can be restored: {_listed(call, left_alone)}.")
    as_root = sudo or (found["needs_root"] and _may_become_root(call))
    with_password = sudo or (as_root and call.runner.offers_sudo)
    if with_password:
        call.runner.check_sudo()
    call.entry["sudo"] = as_root
    texts = [f"undo {change_id}", *await _judge(call, rows, as_root)]
    is_doubtful = found["change"]["between_calls"] and not is_sure
    reason = (
        "this change may hold others' work" if is_doubtful else verdict.about_change(call.settings)
    )
    await call.confirm(texts, _proposal(call, found["change"], rows), sudo=as_root, reason=reason)

    result, outcome = await _write(call, found["python"], rows, as_root, with_password)
    unrestored = left_alone | outcome["unrestored"]
    said = f"Undid {change_id}{' as root' if outcome['as_root'] else ''}"
    said = f"{change_id} was already undone" if outcome.get("already") else said
    said += f", except for {_listed(call, unrestored)}." if unrestored else "."
    risky = next((row["path"] for row in rows if access.FILES.search(row["path"])), "")
    notes = [*result.notes, *await call.check_way_in_after_writing(risky)]
    notes += [] if outcome.get("already") else [ONLY_FILES]
    return replace(
        result,
        stdout=Excerpt(said),
        stderr=Excerpt(""),
        exit_code=int(bool(unrestored)),
        ending="partly undone" if unrestored else "undone",
        notes=[*notes, *call.changes.lines()],
        change=call.changes.latest,
    )


def _may_become_root(call: Call) -> bool:
    """Where the file tools could with the password, or a command could by writing sudo."""
    runner = call.runner
    if runner.wrapper.srt or runner.wrapper.takes_one_word or "command" not in call.settings.tools:
        return False
    return runner.offers_sudo or not rules.no_free_shell(call.settings)


async def _judge(call: Call, rows: list[Message], sudo: bool) -> list[str]:
    """Raises unless each may be written. Returns the texts that `ask` is searched in."""
    texts: list[str] = []
    async with call.runner.attachment(HostFiles).store(call) as store:
        places = _Places(store)
        for row in rows:
            target = Target("write_file", row["path"].encode(errors="replace").decode(), sudo)
            lookup.check_before_connecting(target, call.settings)
            sides = filter(None, (row["before"], row["after"]))
            is_program = any(side["kind"] == "file" and side["mode"] & 0o111 for side in sides)
            places.next = Place(target.path, stat.S_IFREG | (0o111 if is_program else 0))
            texts += (await lookup.find(target, cast(Store, places), call.settings))[1]
    return texts


class _Places:
    """Stands in for a store in `lookup.find`, and asks the host about each other path only once.

    A change's own paths pass through no link, and an undo follows none.
    """

    windows = False

    def __init__(self, store: Store) -> None:
        self.home, self.next = store.home, Place("")
        self._store = store
        self._known: dict[str, Place] = {}

    async def locate(self, paths: list[str], prefetch: Prefetch = NOTHING) -> list[Place]:
        own = [self.next] if paths[0] == self.next.path else []
        if unknown := [path for path in paths[len(own) :] if path not in self._known]:
            self._known.update(zip(unknown, await self._store.locate(unknown), strict=True))
        return own + [self._known[path] for path in paths[len(own) :]]


def _proposal(call: Call, change: Message, rows: list[Message]) -> list[Part]:
    def names(chosen: list[Message]) -> str:
        lines = [shown(row["path"], call.settings) for row in chosen[:SHOWN_FOR_APPROVAL]]
        if more := len(chosen[SHOWN_FOR_APPROVAL:]):
            lines.append(f"and {more:,} more, which `changes {change['id']}` shows")
        return "\n".join(lines)

    parts = [
        Part("Undo what this changed", change["title"]),
        Part("Put back", names([row for row in rows if row["before"]])),
        Part("Remove", names([row for row in rows if not row["before"]])),
    ]
    doubts = [Part(caveat[0].upper() + caveat[1:]) for caveat in caveats(change)]
    return [*(part for part in parts if part.text), *doubts]


async def _write(
    call: Call, python: str, rows: list[Message], as_root: bool, with_password: bool
) -> tuple[Result, Message]:
    """Also returns what restore.py says, and `as_root`. Running that twice does no harm."""
    program, advice = [python, "-I", "-S", "-c", FIRST_STAGE], ""
    sudo_words = ["sudo", "-n"] if as_root and not with_password else []
    result, outcome = await _restore(call, [*sudo_words, *program], rows, with_password)
    if sudo_words and not outcome and not result.is_error:  # the account may still do most of it
        advice = f"That needs root: the user can set {call.settings.named('sudo_password')}."
        as_root = False
        result, outcome = await _restore(call, program, rows, sudo=False)
    if "refused" in outcome:
        raise NotStarted(f"Nothing was undone: {_listed(call, outcome['refused'])}.", advice)
    if not outcome:
        cause = f"The undo did not finish ({result.ending}). {result.stderr}".rstrip(". ") + "."
        raise (LinkLost if result.job else Problem)(cause, "It is safe to try it again.")
    return result, outcome | {"as_root": as_root}


async def _restore(
    call: Call, program: list[str], rows: list[Message], sudo: bool
) -> tuple[Result, Message]:
    """Returns what restore.py says too, or nothing."""
    output = {1: bytearray(), 2: bytearray()}
    request = Request(
        shlex.join(["exec", *program]),
        timeout=call.settings.timeout,
        stdin=f"{json.dumps(_source())}\n{json.dumps(rows)}\n".encode(),
        sudo=sudo,
        sink=lambda stream, data: output[stream].extend(data),
    )
    try:
        result = await call.execute(request)
    except NotStarted as problem:  # it may name files
        raise NotStarted(redact(problem.cause, call.settings.redact), problem.fix) from None
    said = re.search(rf"{RESTORE_MARK}(.*)\n".encode(), output[1])
    errors = shown(output[2].decode(errors="replace").strip(), call.settings)
    return replace(result, stderr=Excerpt(errors)), json.loads(said[1]) if said else {}


def _source() -> str:
    """One program, since it has nowhere to import from."""
    folder = resources.files(tracked)
    states, restore = (folder.joinpath(n).read_text("utf-8") for n in ("states.py", "restore.py"))
    start, _, rest = restore.partition("from .states import (")
    return states + start + rest.partition(")")[2]


def _listed(call: Call, reasons: dict[str, str]) -> str:
    named = [f"{shown(path, call.settings)} ({why})" for path, why in reasons.items()]
    more = [f"and {len(named) - LISTED:,} more"] if named[LISTED:] else []
    return ", ".join([*named[:LISTED], *more])
