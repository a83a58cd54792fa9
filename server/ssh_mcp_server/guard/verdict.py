"""The guard's questions: may this command run, and must the person be asked first?"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..errors import Refused
from ..settings import Settings
from . import destructive, dialects, keystrokes, policy, protected, unfold
from . import interactive as interactive_rule
from .access import touches_access as touches_access
from .model import MASK, UNKNOWN, Reading, refusal
from .read_only.environment import READ_ONLY_ENVIRONMENT as READ_ONLY_ENVIRONMENT

CHANGES = "changes"  # in `ask`, this word is no pattern
MAX_DESCRIBED = 400  # characters of one list of patterns in a tool's description
# The mask, also as a shell or sed would have it quoted.
WRITTEN_MASK = re.compile(r"\W{1,5}".join(re.findall(r"\w+", MASK)))


def check(
    command: str,
    settings: Settings,
    *,
    dialect: str = "posix",
    stdin: bytes | None = None,
    cwd: str | None = None,
    sudo: bool = False,
    interactive: bool = True,
    read_only: bool = False,
    terminal: bool = False,
) -> str | None:
    """Raises Refused unless `command` may run. Returns why it needs approval, if it does.

    `stdin` is the call's input itself, not a flag, so that a script fed to a shell is checked
    too. `cwd` is the start folder, None for home. With `sudo`, each command in the line counts
    as `sudo COMMAND`. `dialect` is "posix", "powershell", "cli" or "raw". The rule against
    interactive commands is off on a `terminal`, and without `interactive`.

    With `read_only`, the caller undertakes to run it as the read tool does. Only then is a known
    read sure to change nothing, so all else counts as a change.
    """
    check_unmasked(command, settings, "the command")
    if stdin and settings.redact:
        check_unmasked(stdin.decode("latin-1"), settings, "stdin")
    if read_only:
        from .read_only import rule  # its tables are not needed for other calls

        if part := rule.doubt_about(command, dialect, stdin, sudo, terminal):
            raise _not_a_read(part, settings)
    interactive = interactive and not terminal
    if dialect == "posix":
        reason = _check_posix(unfold.read(command, stdin, sudo), settings, cwd, interactive)
    else:
        reason = _check_unparsed(command, settings, dialect, stdin, interactive)
    about_folder = _check_folder(cwd, settings)
    return reason or about_folder or (None if read_only else about_change(settings))


def _not_a_read(part: str, settings: Settings) -> Refused:
    cause = f"this tool runs only what is known to change nothing, and cannot vouch for {part}"
    fix = "If it only reads, look for a plainer way. Otherwise ask the user."
    if "command" in settings.tools:
        fix = f"Use the tool {settings.tool_name} for it."
    return refusal("read-only", cause, fix)


def _check_posix(
    reading: Reading, settings: Settings, cwd: str | None, interactive: bool
) -> str | None:
    if settings.deny:
        policy.deny(policy.match_reading(reading, settings.deny))
    destructive.check(reading, cwd, settings.permit)
    for patterns in settings.allow_lists:
        policy.allow(reading, patterns)
    if protected.no_free_shell(settings):
        protected.check(reading, cwd)
    if interactive:
        interactive_rule.check(reading, settings.offers_terminals)
    asked = _ask_patterns(settings)
    return policy.match_reading(reading, asked) if asked else None


def _check_unparsed(
    command: str, settings: Settings, dialect: str, stdin: bytes | None, interactive: bool
) -> str | None:
    dialect = "raw" if dialect == "cli" else dialect
    lines = [command]
    if stdin and dialects.runs_its_input(command, dialect):
        lines.append(stdin.decode(errors="replace"))
        Reading().spend(len(lines[-1]))
    approval = check_texts([text for line in lines for text in dialects.pieces(line)], settings)
    for line in lines:
        for patterns in settings.allow_lists:
            dialects.allow(line, dialect, patterns)
        if dialect == "powershell":
            dialects.check_destructive(line, settings.permit)
            if protected.no_free_shell(settings):
                protected.check_powershell(line)
            if interactive and not stdin:
                dialects.check_interactive(line, settings.offers_terminals)
    if dialect == "raw":  # there may be a shell behind it after all
        try:
            reading = unfold.read(command)
        except Refused:  # a router's configuration can look endlessly nested
            return approval
        destructive.check(reading, UNKNOWN.text, settings.permit)
    return approval


def _check_folder(cwd: str | None, settings: Settings) -> str | None:
    """A folder of the call's choosing decides what `./status.sh` or `make` is, as a `cd` does."""
    if not cwd or cwd in (settings.cwd, UNKNOWN.text):
        return None
    moves = [f"cd {cwd}"]
    if settings.cwd and cwd.startswith(f"{settings.cwd}/"):
        moves.append(f"cd {cwd[len(settings.cwd) :].lstrip('/')}")
    for patterns in settings.allow_lists:
        policy.allow_folder(moves, patterns)
    return check_texts(moves, settings)


def check_texts(texts: Iterable[str], settings: Settings) -> str | None:
    """`deny` and `ask`, in any letter case, for what is not a shell command: `write_file PATH`."""
    texts, flags = list(texts), re.DOTALL | re.IGNORECASE
    policy.deny(policy.match(texts, settings.deny, flags))
    return policy.match(texts, _ask_patterns(settings), flags)


def check_unmasked(text: str, settings: Settings, what: str) -> None:
    """For all that is sent to the host. Text that was read with masks must not be written back."""
    if settings.redact and WRITTEN_MASK.search(text):
        cause = f"{what} holds the mask that stands for a secret, and could destroy that secret"
        raise refusal("redact", cause, "Change only the lines or passages that hold no mask.")


def is_known_read(
    command: str,
    dialect: str,
    *,
    stdin: bytes | None = None,
    sudo: bool = False,
    terminal: bool = False,
) -> bool:
    """Whether it changes nothing, if it is run as the read tool runs it."""
    from .read_only import rule

    return rule.doubt_about(command, dialect, stdin, sudo, terminal) is None


def asks_about_changes(settings: Settings) -> bool:
    return CHANGES in settings.ask


def about_change(settings: Settings) -> str | None:
    """Why something that is not a known read needs approval, if it does."""
    return "this may change something on the host" if asks_about_changes(settings) else None


def _ask_patterns(settings: Settings) -> tuple[str, ...]:
    return tuple(pattern for pattern in settings.ask if pattern != CHANGES)


class Typed(NamedTuple):
    pending: str  # the unfinished command that the shell now holds
    approval: str | None  # as `check` returns it


def check_typed(pending: str, keys: str, settings: Settings, *, dialect: str = "posix") -> Typed:
    """Checks the lines that `keys` would enter at a shell's prompt. If it raises, type nothing.

    `pending` comes from the last call whose keys were typed, and is empty at first.
    """
    check_unmasked(pending + keys, settings, "the typed text")
    posix = dialect == "posix"
    limited = bool(settings.allow_lists or settings.deny or _ask_patterns(settings))
    entered, unfinished = keystrokes.enter(pending, keys, posix, strict=limited)
    # CR LF is two Enters to a POSIX terminal, but one where we must send Enter as CR.
    if "\r\n" in keys:
        entered += keystrokes.enter(pending, keys.replace("\r\n", "\n"), posix, strict=limited)[0]
    approvals = [
        check(script, settings, dialect=dialect, cwd=UNKNOWN.text, terminal=True)
        for script in dict.fromkeys(entered)
    ]
    # Any key may confirm something, since we do not know which program reads it.
    if keys.strip(keystrokes.INTERRUPT):
        approvals.append(about_change(settings))
    return Typed(unfinished, next(filter(None, approvals), None))


def describe_limits(settings: Settings) -> str:
    """Sentences for a tool's description. Empty if no limit is set."""
    sentences = [
        f"Each command in a line must match one of: {_listed(patterns)}"
        for patterns in settings.allow_lists
    ]
    if sentences:
        sentences.append("cwd counts as cd. Output to files and computed programs are refused.")
    if settings.deny:
        sentences.append(f"Refused: {_listed(settings.deny)}")
    if asks_about_changes(settings):
        sentences.append("The user is asked to approve all but known reads (cat, ps, git log...).")
    if asked := _ask_patterns(settings):
        sentences.append(f"The user is asked to approve: {_listed(asked)}")
    if settings.redact:  # these patterns may spell out a secret
        sentences.append("Secrets in results are masked.")
    return "\n".join(sentences)


def _listed(patterns: tuple[str, ...]) -> str:
    listed: list[str] = []
    room = MAX_DESCRIBED
    for pattern in patterns:
        room -= len(pattern) + 3
        if room < 0:
            return " ".join([*listed, f"({len(patterns) - len(listed)} patterns are not shown)"])
        listed.append(f"/{pattern}/")
    return " ".join(listed)
