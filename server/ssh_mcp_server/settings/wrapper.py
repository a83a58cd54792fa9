"""What the `wrapper` setting means."""

import posixpath
import re
import shlex
from dataclasses import dataclass

from ..errors import BadInput


@dataclass(frozen=True)
class Wrapper:
    srt: str | None = None  # the srt program, if the sandbox is the outermost layer
    words: tuple[str, ...] = ()  # the rest, inside the sandbox if there is one
    shell: str | None = None  # "bash" or "sh", if that was all it said

    @property
    def takes_one_word(self) -> bool:
        """Whether it gets the command as one word rather than as a prefix to a shell."""
        return self.words[-1:] == ("-c",) or any("{}" in word for word in self.words)

    @property
    def wraps(self) -> bool:
        return bool(self.srt or self.words)


def parse(text: str) -> Wrapper:
    """Raises ValueError for a use of srt that would lose its protections."""
    words = [] if text == "none" else shlex.split(text)
    srt = None
    if words and posixpath.basename(words[0]).lower() == "srt":
        srt = re.sub("(?i)^srt$", "srt", words.pop(0))
        if words in (["-c"], ["{}"], ["-c", "{}"]):
            words = []
        if words[:1] == ["--"]:
            del words[0]
        if words and words[0].startswith("-"):
            raise ValueError("gives srt an option; its policy is always ~/.srt-settings.json")
    if any(posixpath.basename(word) == "srt" for word in words):
        raise ValueError("must start with srt, as in `srt timeout 30`")
    if words in (["bash"], ["sh"]):
        return Wrapper(srt, shell=words[0])
    return Wrapper(srt, tuple(words))


def under_srt_of(first: str, second: str) -> str:
    """The second wrapper, inside the first one's sandbox if that has one: srt stays outermost."""
    srt, inner = parse(first).srt, parse(second)
    if not srt or inner.srt == srt:
        return second
    return shlex.join([srt, *([inner.shell] if inner.shell else inner.words)])


def within(kept: str, given: str) -> str:
    """One wrapper that runs `given` inside `kept`, so that it lifts nothing. srt goes outermost."""
    outer, inner = parse(kept), parse(given)
    if not outer.words or inner == outer:
        return under_srt_of(kept, given)
    added = inner.words
    if added[: len(outer.words)] == outer.words:
        added = added[len(outer.words) :]
    if inner.shell or (added and outer.takes_one_word):
        raise BadInput(
            f"The wrapper `{kept}` is built in, and `{given}` cannot run inside it.",
            "Leave the wrapper unset, or build the bundle again with the other one.",
        )
    if added and re.match(r"-|\w+=", added[0]):  # or it would be an option of the outer one
        added = ("env", *added)
    srt = outer.srt or inner.srt
    return shlex.join([*([srt] if srt else []), *outer.words, *added])
