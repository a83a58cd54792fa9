"""The one path that every file call takes: choose a store, find the file, judge, ask."""

import asyncio
import contextlib
import re
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from typing import Any, TypeVar

from ..errors import BadInput, LinkLost, Problem, Refused
from ..guard import verdict
from ..person.layout import Part
from ..runner import file_approval
from ..runner.call import Call
from . import lookup, rules
from .host import HostFiles
from .lookup import Limits, Target
from .store import Content, Place, Store

T = TypeVar("T")
Describe = Callable[["Access"], Awaitable[list[Part]]]
# Seconds. A session may have died while it was idle, and pass for alive a moment longer.
PAUSES_AFTER_A_LOSS = (0, 0.05, 0.5)


class Access:
    """A path that the call may use. `place` is where it really leads."""

    def __init__(
        self, call: Call, target: Target, store: Store, place: Place, limits: Limits
    ) -> None:
        self.store, self.place, self.limits = store, place, limits
        self.texts = limits.own_texts  # what `ask` patterns are searched in
        self.name = rules.native(place.path, store.windows)
        self.settings = call.settings
        self.encoding = call.runner.encoding
        self._call, self._target = call, target

    def below(self, place: Place) -> "Access":
        """An entry of this folder, which the caller has judged by `limits`."""
        return Access(self._call, Target("", place.path), self.store, place, self.limits)

    async def confirm(self, details: Sequence[Part], reason: str | None = None) -> None:
        """Asks the person if need be, and records the start. `details` tell what would happen."""
        verb, sudo = self._target.verb, self._target.sudo
        shown = [file_approval.heading(verb, self.name, self.place.mode), *details]
        reason = reason or (verdict.about_change(self.settings) if verb in rules.WRITERS else None)
        await self._call.confirm(self.texts, shown, sudo=sudo, reason=reason)

    @property
    def may_be_read_unasked(self) -> bool:
        """Only then may an answer that comes before the approval tell of its content."""
        verb = re.compile(f"^(sudo )?{self._target.verb} ")
        with contextlib.suppress(Refused):
            as_read = [verb.sub(r"\1read_file ", text) for text in self.texts]
            return not verdict.check_texts(as_read, self.settings)
        return False

    def expect(self, kind: int) -> None:
        found = stat.S_IFMT(self.place.mode)
        if not found and "\ufffd" in self.name:
            cause = f"{self.name} does not exist: \ufffd stands for bytes that did not decode."
            raise BadInput(cause, "Use a command with a wildcard, or the user can set encoding.")
        if not found:
            cause = f"{self.name} does not exist, or this account cannot reach it."
            advice = _sandbox_advice(self._call) or _sudo_advice(self._call)
            raise BadInput(cause, f"Check the path. {advice}")
        if found != kind:
            names = {stat.S_IFREG: "a file", stat.S_IFDIR: "a folder"}
            what = names.get(found, "a device, pipe or socket")
            if found not in names and self._call.runner.wrapper.srt:  # it hides behind a device
                cause = f"{self.name} is hidden by the srt sandbox, or is {what}."
                raise BadInput(cause, "Only the user can change what the sandbox hides.")
            raise BadInput(f"{self.name} is {what}.", f"This needs {names[kind]}.")

    async def read(self, offset: int, length: int) -> bytes:
        """Shorter only at the end of the file."""
        self.expect(stat.S_IFREG)
        start, asked_for = self.place.start, self._target.prefetch.length
        if start is not None and (offset + length <= len(start) or len(start) < asked_for):
            return start[offset : offset + length]
        data = bytearray()
        await self.store.read(self.place, data.extend, offset, offset + length)
        return bytes(data)

    async def rows(self) -> list[str]:
        self.expect(stat.S_IFDIR)
        rows = self.place.rows
        return await self.store.rows(self.place) if rows is None else rows

    async def refresh(self) -> None:
        """Looks at the file anew, after someone else has changed it."""
        [place] = await self.store.locate([self.place.path], self._target.prefetch)
        if place.path != self.place.path:
            raise Problem(f"{self.name} has just become a link.", "Nothing was written; try again.")
        self.place = place

    async def write(self, content: Content) -> None:
        if self.place.mode:
            self.expect(stat.S_IFREG)
        content = content._replace(mode=rules.mode_on_host(content.mode, self.settings))
        await self.store.write(self.place, content)
        self.store.notes += await self._call.check_way_in_after_writing(self.name)

    def noted(self, text: str) -> str:
        notes = self.store.notes + self._call.runner.host.take_notices()
        changed = "".join(f"\n[{line}]" for line in self._call.changes.lines())
        return "".join(f"[{note}]\n" for note in dict.fromkeys(notes)) + text + changed


@contextlib.asynccontextmanager
async def reach(
    call: Call, target: Target, describe: Describe | None = None
) -> AsyncIterator[Access]:
    """`describe` tells the person what would be written, if they are asked."""
    async with look_up(call, target) as file, contextlib.AsyncExitStack() as stack:
        await file.confirm(await describe(file) if describe and call.settings.ask else [])
        if target.verb in rules.WRITERS:  # in turn, so that parallel edits need not start over
            locks = call.runner.attachment(HostFiles).write_locks
            lock = locks.setdefault(file.place.path, asyncio.Lock())
            is_stale = lock.locked() or "approval" in call.entry
            await stack.enter_async_context(lock)
            if is_stale:
                was_new = not file.place.mode
                await in_time(call, file.refresh())
                if was_new and file.place.mode and "approval" in call.entry:
                    cause = f"{file.name} has appeared since the user approved a new file."
                    raise Problem(cause, "Nothing was written; try again.")
        yield file


@contextlib.asynccontextmanager
async def look_up(call: Call, target: Target) -> AsyncIterator[Access]:
    """Judges the path, but leaves it to the caller to ask the person."""
    host = call.runner.attachment(HostFiles)
    if target.sudo:
        call.entry["sudo"] = True
        call.runner.check_sudo()
    lookup.check_before_connecting(target, call.settings)
    async with contextlib.AsyncExitStack() as stack:
        with explained(call, target.verb, target.path):
            for pause in (*PAUSES_AFTER_A_LOSS, None):
                try:
                    store = await stack.enter_async_context(host.store(call, target.sudo))
                    finding = lookup.find_with_limits(target, store, call.settings)
                    place, limits = await in_time(call, finding)
                    break
                except LinkLost:
                    await stack.aclose()
                    if pause is None:
                        raise
                    await asyncio.sleep(pause)
            file = Access(call, target, store, place, limits)
            call.entry["path"] = file.name
            yield file


async def resolved(call: Call, paths: list[str]) -> list[str]:
    """Where paths from the settings or the host lead, folded for comparing. Nothing is judged."""
    with explained(call, "Looking up", ", ".join(paths)):
        async with call.runner.attachment(HostFiles).store(call) as store:
            places = await store.locate([lookup.absolute(path, store) for path in paths])
    return [rules.folded(place.path) for place in places]


async def in_time(call: Call, work: Coroutine[Any, Any, T], size: int = 0) -> T:
    """Gives up on a stuck file. `size` is how many bytes the work sends."""
    # A task of its own can tidy up after a cancel; in the SDK's, every further await would fail.
    task = asyncio.create_task(work)
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    seconds = max(call.settings.answer_within, 30) + size // 125_000  # at 1 Mbit/s
    try:
        if (await asyncio.wait([task], timeout=seconds))[0]:
            return task.result()
    finally:
        task.cancel()
    raise Problem(
        f"The host did not finish within {seconds} s.",
        "Its disk may be stuck, or the file too big for this tool. A write may still go through.",
    )


@contextlib.contextmanager
def explained(call: Call, verb: str, path: str) -> Iterator[None]:
    writes = verb in rules.WRITERS
    try:
        yield
    except LinkLost as lost:
        fix = "The file has its old or its new content; read it to see which."
        raise LinkLost(lost.cause, fix if writes else "Try again.") from None
    except OSError as error:
        said = failure(verb, path, error)
        advice = advice_on(call, said)
        raise Problem(said, f"The file is unchanged. {advice}" if writes else advice) from None


def failure(verb: str, path: str, error: OSError) -> str:
    return f"{verb} failed on {error.filename or path}: {error.strerror or error}."


def advice_on(call: Call, said: str) -> str:
    advice = _sudo_advice(call) if "Permission denied" in said else ""
    if re.search("Permission denied|(?i:read-only)", said):
        advice = _sandbox_advice(call) or advice
    return advice


def _sandbox_advice(call: Call) -> str:
    advice = (
        "The srt sandbox may be the cause: it hides some files, and limits where one can write."
    )
    return advice if call.runner.wrapper.srt else ""


def _sudo_advice(call: Call) -> str:
    is_offered = call.runner.offers_sudo and "command" in call.settings.tools
    return "If it is root's, add sudo: true." if is_offered and not call.entry.get("sudo") else ""
