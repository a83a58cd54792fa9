"""The one tool that every bundle offers by default."""

from typing import Any

from ..errors import BadInput
from ..forwards import rule as forward_rule
from ..jobs.driver import Capability
from ..jobs.request import Request
from ..person import Caller
from ..results.excerpt import Excerpt
from ..results.result import Result
from ..runner import Call, Patience, Runner
from ..sandbox.description import describe_sandbox
from ..settings import LONGEST
from .base import Arguments, Definition, Reply, Tool

KINDS = {
    "posix": "a shell command",
    "powershell": "a PowerShell command",
    "cli": "a command of the device's own command line",
    "raw": "a command, sent as is with no shell,",
}
# The arguments that each use of the tool takes.
STARTING = {
    "command",
    "cwd",
    "timeout",
    "stdin",
    "background",
    "terminal",
    "sudo",
    "revert",
    "wait",
    "until",
}
USES = {
    "command": STARTING | {"forward"},
    "forward and no command": {"forward"},
    "undo": {"undo", "sudo"},
    'job: "list"': {"job"},
    "stop": {"job", "stop", "wait"},
    "find or line": {"job", "find", "line"},
    "job": {"job", "stdin", "wait", "until", "timeout"},
}
NEEDS = {
    **{
        name: Capability(name)
        for name in ("cwd", "stdin", "background", "terminal", "until", "sudo", "revert")
    },
    **dict.fromkeys(["find", "line"], Capability.SEARCH),
}
WHY_NO_TERMINALS = (
    "This bundle's limits turn terminals off, so run the command without one. Unless it has an"
    " allow list, the user can build it with --terminal."
)


def tools(runner: Runner) -> list[Tool]:
    withheld = {} if runner.settings.offers_terminals else {"terminal": WHY_NO_TERMINALS}
    return [Tool(Definition("", describe(runner), parameters(runner), withheld=withheld), call)]


def parameters(runner: Runner) -> dict[str, dict[str, Any]]:
    settings = runner.settings

    def argument(kind: str, description: str) -> dict[str, Any]:
        return {"type": kind, "description": description}

    seconds = f"Seconds until killed (default {settings.timeout}); with job: from now"
    found: dict[str, dict[str, Any]] = {
        "command": {"type": "string"},
        "cwd": {"type": "string"},
        "timeout": {**argument("number", seconds), "minimum": 0.1, "maximum": LONGEST},
        "stdin": {"type": "string"},
        "background": argument("boolean", "Return a job id at once; no timeout"),
        "terminal": argument("boolean", "For interactive programs; returns when input is awaited"),
        "wait": {
            **argument(
                "number", f"Most seconds to wait, also for a reboot; up to {settings.wait_limit}"
            ),
            "minimum": 0,
        },
        "until": argument("string", "Regex: return once new output matches"),
        "revert": argument(
            "string",
            "For firewall/sshd/network changes: undo command, run if new logins then fail",
        ),
        "forward": argument("integer", "Host's localhost port to open for the user"),
        "job": argument("string", 'In place of command: id to wait for, or "list"'),
        "stop": argument("boolean", "Kill the job"),
        "find": argument("string", "Regex: search the job's whole output"),
        "line": argument("integer", "Job's output from this line; negative: from the end"),
        "reconnect": argument("boolean", "Log in afresh first"),
    }
    if settings.offers_terminals:
        found["stdin"]["description"] = (
            "Typed if on a terminal, at its start or with job; end lines with \\n"
        )
    else:
        del found["terminal"]
    if runner.wrapper.srt:
        del found["revert"]
    if forward_rule.refusal(settings):
        del found["forward"]
    if settings.track:
        about = f"In place of command: id of a change in {', '.join(settings.track)[:200]}"
        found["undo"] = argument("string", f'{about}; puts its files back. Or "list"')
    if runner.offers_sudo:
        found["sudo"] = argument("boolean", "Run as root")
    return {k: schema for k, schema in found.items() if k not in NEEDS or runner.offers(NEEDS[k])}


def describe(runner: Runner) -> str:
    seconds = runner.settings.answer_within
    sentences = {
        f"Run {KINDS[runner.dialect]} over SSH on {describe_host(runner)}": True,
        "No state (cd, variables) carries between calls.": runner.dialect != "cli",
        f"After `wait` or {seconds} s, a running command is returned as a job.": True,
        "Long output is cut to its ends and odd lines, and kept.": runner.offers(Capability.SEARCH),
        "sudo gets its password by itself.": _answers_sudo(runner),
    }
    return " ".join(text for text, holds in sentences.items() if holds) + describe_limits(runner)


def _answers_sudo(runner: Runner) -> bool:
    return runner.offers_sudo and runner.offers(Capability.ANSWERS_SUDO) and not runner.wrapper.srt


def describe_host(runner: Runner) -> str:
    settings = runner.settings
    place = "@".join(filter(None, [settings.user, settings.host]))
    parts = [f"{settings.name} ({place[:100]})." if settings.host else f"{settings.name}."]
    if settings.description:
        parts.append(f"{settings.description.removesuffix('.')}.")
    if runner.wrapper.wraps:
        parts.append(f"Runs under `{settings.wrapper[:100]}`.")
    if runner.wrapper.srt:
        parts.append(describe_sandbox(settings))
    return " ".join(parts)


def describe_limits(runner: Runner) -> str:
    settings = runner.settings
    lines = []
    if not settings.offers_terminals and runner.offers(Capability.TERMINAL):
        lines.append("No terminal, so nothing interactive.")
    if settings.allow_lists or settings.deny or settings.ask or settings.redact:
        from ..guard import verdict  # most bundles do not need it before their first call

        lines.append(verdict.describe_limits(settings))
    return "".join(f"\n{line}" for line in lines)


def without_blanks(arguments: Arguments) -> Arguments:
    """Some clients fill in every argument, with empty values for those that they do not mean."""
    given = {key: value for key, value in arguments.items() if value not in ("", False)}
    if job := given.pop("job", "").strip():
        given["job"] = job
    if job and "command" in given:
        raise BadInput("Both command and job are given.", "Give one of them.")
    if job and arguments.get("wait") == 0:
        given["wait"] = 0
    return given


def use_of(given: Arguments) -> str:
    """Raises if an argument does not apply, since dropping it silently would mislead."""
    if given.get("stop") and given.get("job", "list") == "list":
        raise BadInput("stop needs a job id.", 'job: "list" lists them.')
    if "undo" in given:
        use = "undo"
    elif "job" not in given:
        is_alone = "forward" in given and "command" not in given
        use = "forward and no command" if is_alone else "command"
    elif given["job"] == "list":
        use = 'job: "list"'
    elif given.keys() & {"find", "line"} and "stop" not in given:
        use = "find or line"
    else:
        use = "stop" if "stop" in given else "job"
    named = {key for key, value in given.items() if (key, value) != ("wait", 0)}
    if extra := sorted(named - USES[use] - {"reconnect"}):
        takes = ", ".join(sorted(USES[use]))
        raise BadInput(f"{extra[0]} does not apply with {use}.", f"That takes only {takes}.")
    return use


async def call(runner: Runner, arguments: Arguments, caller: Caller) -> Reply:
    outcome = await outcome_of(runner, arguments, caller)
    return Reply(outcome) if isinstance(outcome, str) else Reply.of(outcome, runner.settings)


async def outcome_of(
    runner: Runner,
    arguments: Arguments,
    caller: Caller,
    *,
    read_only: bool = False,
    room: int | None = None,
    change_id: str | None = None,
) -> Result | str:
    """`room` is the characters that the result will get, if that is less than max_output."""
    given = without_blanks(arguments)
    use = use_of(given)
    reconnect = given.pop("reconnect", False)
    if reconnect and not given:
        tool, subject = "reconnect", ""
    elif use == "undo":
        tool, subject = "undo", given["undo"]
    elif use == "command":
        tool, subject = "read" if read_only else "command", given.get("command", "")
    elif "forward" in given:
        tool, subject = "forward", str(given["forward"])
    else:
        tool, subject = (
            "type" if "stdin" in given else "stop" if use == "stop" else "job",
            given["job"],
        )
    async with runner.call(tool, subject, caller) as entered:
        if reconnect:
            await runner.reconnect()
        if tool == "reconnect":
            await runner.session(caller)
            return "\n".join([*runner.host.take_notices(), "Logged in afresh."])
        if room is not None:
            entered.room, entered.is_shared = room, True
        entered.changes.id = change_id or entered.changes.id
        if read_only:
            entered.only_jobs_of("read")
        return await _carry_out(entered, use, given, read_only)


async def _carry_out(call: Call, use: str, given: Arguments, read_only: bool) -> Result | str:
    timeout = given.get("timeout") if use == "job" else None
    patience = Patience(given.pop("wait", None), given.pop("until", None), timeout)
    if port := given.get("forward"):
        from . import forward

        if use == "command":
            return await forward.beside(call, port, request_of(call.runner, given), patience)
        return await forward.alone(call, port)
    if use == "command":
        return await call.run(request_of(call.runner, given, read_only), patience)
    if use == "undo":
        from ..tracking.undo import undo

        return await undo(call, given["undo"], given.get("sudo", False))
    if use == 'job: "list"':
        return str(Excerpt(await call.list_jobs()).clipped(call.room))
    if use == "find or line":
        return await call.search(given["job"], given.get("find"), given.get("line"))
    return await call.follow(
        given["job"], patience, stop=use == "stop", text=given.get("stdin", "")
    )


def request_of(runner: Runner, given: Arguments, read_only: bool = False) -> Request:
    options = {key: given[key] for key in STARTING - {"wait", "until"} if key in given}
    options["stdin"] = given.get("stdin", "").encode(errors="replace")
    command = options.pop("command", "")
    return runner.request(command, stdin_is_text=True, read_only=read_only, **options)
