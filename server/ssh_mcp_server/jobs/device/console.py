"""A device's command line on a terminal channel: types a line, and reads up to the next prompt."""

import asyncio
import codecs
import math
import time
from collections.abc import Callable
from enum import Enum, auto

from ...errors import NotStarted
from ...person import Caller
from ...results.screen import Screen
from ..opening import Opener
from ..watched_channel import WatchedChannel
from . import prompts

# Seconds of silence after which a line that we have not seen before is taken for a prompt.
QUIET_AT_LOGIN, QUIET = 0.4, 1.0
WAKES_AFTER = 3  # a console prints nothing until it gets Enter
ONE_KEY_WITHIN = 0.25
PROMPTS_WITHIN, INTERRUPTS_WITHIN = 20, 3
MAX_UNASKED = 4000  # characters that the device printed between two commands
MAX_LINE = 8000
MAX_OPENING = 2000
ERASE_LINE, INTERRUPT, ENTER = b"\x15", b"\x03", b"\r"


class Wants(Enum):
    COMMAND = auto()
    ANSWER = auto()
    TEXT = auto()  # such as a banner's lines, for which it shows no prompt


class Console:
    def __init__(self, encoding: str) -> None:
        self.line = WatchedChannel(self._take, self._flush)
        self.prompt = ""  # or the question that it last asked
        self.opening = ""  # of the answer to the last line
        self.has_left_device = False  # by a login to another one
        self._wants = Wants.COMMAND
        self._show: Callable[[str], None] | None = None
        self._unasked = ""
        self._encoding = encoding
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._names: set[str] = set()  # in the prompts that we have learned
        self._unfinished = ""  # as printed
        self._typed: str | None = None  # until its echo has passed
        self._is_paged = False  # we have answered the pager's prompt that shows
        self._recent: list[str] = []  # finished lines

    @property
    def last_line(self) -> str:
        return _as_seen(self._unfinished).strip()

    @property
    def is_asking(self) -> bool:
        return self._wants is not Wants.COMMAND

    @property
    def is_paused(self) -> bool:
        return self._wants is Wants.ANSWER and prompts.wants_any_key(self.prompt)

    def show_to(self, show: Callable[[str], None] | None) -> None:
        """While there is nobody, the end of what the device prints is kept for the next."""
        self._show, unasked, self._unasked = show, self._unasked, ""
        if show and unasked:
            show(unasked)

    async def log_in(self, opener: Opener, caller: Caller) -> None:
        await self.line.open(opener, None, caller, terminal=True)
        try:
            await self._read_past_banner(time.monotonic() + PROMPTS_WITHIN)
        except BaseException:
            self.line.close()
            raise
        self._unasked = ""

    async def enter(self, text: str) -> None:
        """Types a line, and returns when the device next waits for one or has closed."""
        if self._wants is Wants.TEXT and self._is_known(self.last_line):
            self._learn(self.last_line)  # the prompt came after we had stopped waiting for it
        keys, wanted = text.encode(self._encoding), self._wants
        self._typed, self.opening, self._recent, self._wants = text, "", [], Wants.COMMAND
        if wanted is Wants.TEXT:
            may_end = prompts.may_end_text(self.prompt, text)
            self.line.type(keys + ENTER)
            if not await self._read_to_prompt_or_silence(
                WAKES_AFTER if may_end else ONE_KEY_WITHIN
            ):
                self._wants = Wants.TEXT
            return
        if wanted is Wants.ANSWER and text and not prompts.asks_for_password(self.prompt):
            # `[confirm]` takes one key. The rest of the line would then run as a command.
            first = text[0].encode(self._encoding)
            await self._type_and_settle(first, ONE_KEY_WITHIN)
            if self._typed is not None:
                self.line.type(keys[len(first) :] + ENTER)
        elif wanted is Wants.COMMAND and text.endswith("?"):
            # That key shows help at once, and Enter would then run what stands before it.
            await self._type_and_settle(keys, QUIET_AT_LOGIN)
            self._typed = text[:-1]
            self.line.type(ERASE_LINE + ENTER)
        else:
            self.line.type(keys + ENTER)
        await self._read_to_prompt(math.inf)

    async def interrupt(self) -> bool:
        """Whether Ctrl-C brought the prompt back."""
        self._typed, self._recent = "" if self.is_asking else None, []
        self.line.type(INTERRUPT)
        has_stopped = await self._read_to_prompt(time.monotonic() + INTERRUPTS_WITHIN)
        await asyncio.sleep(ONE_KEY_WITHIN)  # a second prompt follows if the command had just ended
        return has_stopped and not self.is_asking

    async def _read_past_banner(self, deadline: float) -> None:
        has_pressed_enter = False
        while not self.line.closed and time.monotonic() < deadline:
            line, quiet_for = self.last_line, self.line.quiet_for
            wants_key = prompts.wants_any_key(line or self.opening[-200:])
            if quiet_for >= QUIET_AT_LOGIN and not wants_key and self._learn(line):
                return
            wakes_after = QUIET_AT_LOGIN if wants_key else WAKES_AFTER
            if quiet_for >= wakes_after and (wants_key or not (line or has_pressed_enter)):
                has_pressed_enter, self.opening, self._unfinished = True, "", ""
                self.line.type(ENTER)
            await self.line.next_change(min(deadline, time.monotonic() + QUIET_AT_LOGIN / 2))
        self.line.close()
        raise NotStarted(
            f"Nothing ran. The host showed no prompt. It said: {self.opening[-300:]!r}.",
            "If it takes commands without a terminal, set shell to raw.",
        )

    async def _read_to_prompt_or_silence(self, seconds: float) -> bool:
        """Whether a prompt came. Only a known one counts, since the text may look like any."""
        while not self.line.closed:
            if self._typed is None and self._is_known(self.last_line):
                return self._learn(self.last_line)
            quiet_needed = seconds if self._typed is None else WAKES_AFTER  # for the echo
            if self.line.quiet_for >= quiet_needed:
                break
            await self.line.next_change(self.line.last_active + quiet_needed)
        return False

    async def _type_and_settle(self, keys: bytes, quiet_for: float) -> None:
        before, deadline = self.line.received, time.monotonic() + WAKES_AFTER
        self.line.type(keys)
        while not self.line.closed and (
            self.line.quiet_for < quiet_for
            or (self.line.received == before and time.monotonic() < deadline)
        ):
            await self.line.next_change(time.monotonic() + quiet_for, quiet_for)

    async def _read_to_prompt(self, deadline: float) -> bool:
        before = self.line.received
        while not self.line.closed and time.monotonic() < deadline:
            line, is_past_echo = self.last_line, self._typed is None
            if is_past_echo and self._is_known(line):
                return self._learn(line)
            # Some ask on the line that was typed, as in `clear counters[confirm]`.
            is_echo = not is_past_echo and (self.line.received == before or self._is_echo(line))
            is_quiet = self.line.quiet_for >= QUIET
            is_certain = is_past_echo and prompts.asks_for_password(line)
            has_paused = (is_quiet and not is_echo) or is_certain
            buried = filter(self._is_known, map(prompts.before_log_message, self._recent))
            if has_paused and (any(map(self._learn, [line, *buried])) or self._learn_request()):
                return True
            await self.line.next_change(deadline, QUIET)
        return False

    def _is_known(self, line: str) -> bool:
        return any(prompts.is_like(line, name) for name in self._names)

    def _learn(self, line: str) -> bool:
        if prompts.is_prompt(line):
            self._names.add(prompts.name_in(line))
        elif not prompts.is_question(line):
            return False
        self.prompt, self._typed = line, None
        self._wants = Wants.COMMAND if prompts.is_prompt(line) else Wants.ANSWER
        return True

    def _learn_request(self) -> bool:
        """Some devices finish the line in which they ask, and then show no prompt."""
        said = [] if self.last_line else list(filter(None, self._recent))
        if said and prompts.wants_any_key(said[-1]):
            self.prompt, self._wants = said[-1], Wants.ANSWER
        elif any(map(prompts.invites_text, said)):
            self.prompt, self._wants = " ".join(said), Wants.TEXT
        else:
            return False
        return True

    def _take(self, stream: int, data: bytes) -> None:
        whole, newline, rest = (self._unfinished + self._decoder.decode(data)).rpartition("\n")
        if len(rest) > MAX_LINE:
            whole, newline, rest = f"{whole}{newline}{rest}", "\n", ""
        self._unfinished = rest
        if newline:
            self._is_paged = False
            self._pass_on(prompts.without_pager(_as_seen(whole + newline)))
        if self._typed is None and not self._is_paged and (key := prompts.page_key(self.last_line)):
            self._is_paged = True
            self.line.type(key)

    def _pass_on(self, text: str) -> None:
        if self._typed is not None:
            first, _, rest = text.partition("\n")
            text = rest if self._is_echo(first) else text.removeprefix(self.prompt).lstrip(" ")
            self._typed = None
        if len(self.opening) < MAX_OPENING:
            self.opening += text[:MAX_OPENING]
        self._recent = [*self._recent, *map(str.strip, text.splitlines()[-3:])][-3:]
        if self._show:
            self._show(text)
        else:
            self._unasked = (self._unasked + text)[-MAX_UNASKED:]

    def _is_echo(self, line: str) -> bool:
        """A long line scrolls sideways, so only its end is sure to show."""
        shown = "".join(line.strip().removeprefix(self.prompt).split())
        typed = "".join((self._typed or "").split())
        if prompts.asks_for_password(self.prompt) or not typed:
            return True
        return typed.startswith(shown.rstrip("?")) or shown.rstrip("?").endswith(
            typed.rstrip("?")[-12:]
        )

    def _flush(self) -> None:
        if self.last_line:
            self._pass_on(f"{self.last_line}\n")


def _as_seen(printed: str) -> str:
    return Screen().show(printed)[0]
