"""Puts a request before the guard. Nothing here connects."""

import re
from dataclasses import replace
from typing import NamedTuple

from ..errors import BadInput, Refused
from ..jobs.request import Request
from ..settings import Settings

MAX_COMMAND = 120_000
MAX_STDIN = 16 << 20
MAX_TYPED = 100_000
NO_TERMINALS = Refused(
    "terminal",
    "Refused by rule terminal: this bundle offers no terminals.",
    "Run the command without one.",
)


class Judged(NamedTuple):
    request: Request  # as it may run
    reason: str | None  # why the person must approve it first
    unfinished: str = ""  # the line that a terminal's first input leaves open


def judge(request: Request, settings: Settings, dialect: str) -> Judged:
    """Raises unless the request may run."""
    from ..guard import verdict  # not needed before the handshake

    _check_form(request, dialect)
    if request.terminal and not settings.offers_terminals:
        raise NO_TERMINALS
    if verdict.asks_about_changes(settings) and is_known_read(request, dialect):
        request = replace(request, read_only=True)  # it runs unasked only as the read tool's would
    reason = verdict.check(
        request.command,
        settings,
        dialect=dialect,
        stdin=None if request.terminal else request.stdin or None,
        cwd=request.folder or None,
        sudo=request.sudo,
        read_only=request.read_only,
        terminal=request.terminal,
    )
    # A function of the login's could give another meaning to a name that the guard has let pass.
    request = replace(request, functions=not (request.read_only or settings.allow_lists))
    if request.read_only:
        request = replace(request, environment=verdict.READ_ONLY_ENVIRONMENT)
    if request.revert:
        revert = judge(request.revert, settings, dialect)
        request, reason = replace(request, revert=revert.request), reason or revert.reason
    if not (request.terminal and request.stdin):
        return Judged(request, reason)
    keys = request.stdin.decode(errors="replace")
    if not keys.endswith(("\n", "\r")):
        cause = "With terminal, stdin must be whole lines."
        raise BadInput(cause, "End it with a newline, or type it in a later call.")
    about_keys, unfinished = judge_keys("", keys, settings, dialect)
    return Judged(request, reason or about_keys, unfinished)


def is_known_read(request: Request, dialect: str) -> bool:
    from ..guard import verdict

    stdin, sudo, terminal = request.stdin or None, request.sudo, request.terminal
    return verdict.is_known_read(
        request.command, dialect, stdin=stdin, sudo=sudo, terminal=terminal
    )


def judge_keys(
    unfinished: str, keys: str, settings: Settings, dialect: str
) -> tuple[str | None, str]:
    """Raises unless they may be typed. Returns why they need approval, and what they leave open."""
    from ..guard import verdict

    if not settings.offers_terminals:
        raise NO_TERMINALS
    if len(keys.encode(errors="replace")) > MAX_TYPED or re.search("[\ud800-\udfff]", keys):
        raise BadInput(f"A call may type {MAX_TYPED:,} bytes of valid text.", "Type it in parts.")
    # Whatever program reads them, since it may end and leave the rest to a shell. We may be
    # wrong about the half-typed line, so the keys are checked without it too.
    typed = verdict.check_typed(unfinished, keys, settings, dialect=dialect)
    alone = verdict.check_typed("", keys, settings, dialect=dialect) if unfinished else typed
    return typed.approval or alone.approval, typed.pending


def _check_form(request: Request, dialect: str) -> None:
    is_bare_enter = dialect == "cli" and request.command.endswith("\n")
    if not (request.command.strip() or is_bare_enter):
        raise BadInput("The command is empty.", "Give one.")
    if re.search("[\0\ud800-\udfff]", "".join([request.command, *request.folders])):
        raise BadInput("The command or cwd holds a NUL or invalid text.", "Write it with printf.")
    if len(request.command.encode()) > MAX_COMMAND:
        raise BadInput(f"A command may be {MAX_COMMAND:,} bytes.", "Pass long text as stdin.")
    if any(len(folder) > 4096 for folder in request.folders):
        raise BadInput("cwd may be 4,096 characters.", "Give a shorter path.")
    if len(request.stdin) > MAX_STDIN:
        raise BadInput("stdin may be 16 MiB.", "Send it in parts.")
