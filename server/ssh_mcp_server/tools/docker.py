"""Tools for one Docker container at a time."""

import json
import re
from typing import Any

from ..errors import BadInput, Problem
from ..files import access, rules
from ..guard.model import refusal
from ..runner import Runner
from . import composed
from .base import Definition, Tool
from .composed import TEXT, Call

CONTAINER = r"[A-Za-z0-9][\w.-]*"
# A program and plain words. It needs no shell, which many images lack.
PLAIN = re.compile(
    r"(?!(?:\.|cd|command|eval|exec|exit|export|set|source|time|type|ulimit|umask)(?: |$))"
    r"[\w./][\w./+-]*(?: +[\w@+=:,./-]+)*"
)
# Host folders through which a container can run something on the host.
HOST_SOCKET = re.compile(
    r"/|/var|(?:/var)?/run(?:/user(?:/\d+)?|/(?:docker|containerd|podman|systemd|dbus)\b.*)?"
    r"|.*(?:docker|containerd|podman|crio)[\w.]*\.sock|.*docker_engine"
)
HOST_FOLDER = re.compile(r"/(?:etc|usr|usr/local|home|Users|var/lib|var/lib/docker|var/spool)")
HOST_POWERS = re.compile(r"(?i)(?:CAP_)?(?:ALL|SYS_ADMIN|SYS_MODULE|SYS_RAWIO|DAC_READ_SEARCH)")


def tools(runner: Runner) -> list[Tool]:
    on = f"Docker container on {runner.settings.name}"
    since = {"type": "string", "description": "Such as 15m or 2025-01-31T09:00:00"}
    logs = {"container": TEXT, **composed.line_count(), "since": since}
    running = {"container": TEXT, "command": TEXT}
    return [
        composed.tool(
            Definition("docker_logs", f"Read the logs of a {on}.", logs, ("container",), True),
            _logs,
        ),
        composed.tool(
            Definition("docker_restart", f"Restart a {on}.", {"container": TEXT}, ("container",)),
            _restart,
        ),
        composed.tool(
            Definition(
                "docker_exec",
                f"Run a shell command inside a {on}. No terminal, so nothing interactive.",
                running,
                tuple(running),
            ),
            _exec,
        ),
    ]


async def _logs(call: Call) -> tuple[str, None]:
    name = call.word("container", CONTAINER, "web-1")
    options = ["--tail", str(call.arguments.get("lines", 100))]
    if call.arguments.get("since"):
        options += ["--since", call.word("since", r"\d[\w:.+-]*", "15m")]
    call.judge("docker", "logs", name)
    line = await call.line(["docker", "logs", *options, name])
    return line + " 2>&1" * (call.runner.dialect == "posix"), None  # keeps the log's order


async def _restart(call: Call) -> tuple[str, None]:
    words = ["docker", "restart", call.word("container", CONTAINER, "web-1")]
    call.judge(*words)
    return await call.line(words), None


async def _exec(call: Call) -> tuple[str, None]:
    name, command = call.word("container", CONTAINER, "web-1"), call.arguments["command"].strip()
    if not command:
        raise BadInput("The command is empty.", "Give one.")
    script = " " * command.startswith(("-", "+")) + command  # or sh would take it for an option
    inner = command.split() if PLAIN.fullmatch(command) else ["sh", "-c", script]
    call.judge("docker", "exec", name, *inner, interactive=True)
    if rules.no_free_shell(call.runner.settings):
        config = await _inspect(call, name)
        if way := way_out(config) or await _way_through_git(call.runner, config):
            cause = f"{name} {way}, which could give a shell on the host that this bundle withholds"
            raise refusal("protected", cause, "Ask the user to do it.")
    return await call.line(["docker", "exec", name, *inner]), None


async def _way_through_git(runner: Runner, config: dict[str, Any]) -> str | None:
    """A checkout's config can name any program, and git_pull would run it."""
    mounts = config.get("Mounts") or ()
    folders = [mount["Source"] for mount in mounts if mount.get("RW") and mount.get("Source")]
    if not folders or "git" not in runner.settings.tools:
        return None
    roots = runner.settings.roots
    found = await access.resolved(runner, [*roots, *folders])
    for folder in found[len(roots) :]:
        if all(rules.inside(folder, r) or rules.inside(r, folder) for r in found[: len(roots)]):
            return f"can write to {folder}, and no root keeps git_pull out of there"
    return None


async def _inspect(call: Call, name: str) -> dict[str, Any]:
    shape = "[{{json .HostConfig}},{{json .Mounts}}]"
    line = await call.line(["docker", "inspect", "--type", "container", "--format", shape, name])
    result = await call.runner.execute(call.runner.request(line, timeout=20))
    try:
        config, mounts = json.loads(str(result.stdout))
        return {**config, "Mounts": mounts}
    except (ValueError, TypeError):
        said = result.as_text(1000)
        raise Problem(f"Nothing ran: docker could not describe {name}.\n{said}") from None


def way_out(config: dict[str, Any]) -> str | None:
    """The usual ways in which a container is given the host."""
    if config.get("Privileged") or any(map(HOST_POWERS.fullmatch, config.get("CapAdd") or ())):
        return "is privileged"
    if config.get("PidMode") == "host":
        return "shares the host's processes"
    for mount in config.get("Mounts") or ():
        source = mount.get("Source", "").rstrip("/") or "/"
        if mount.get("Type") != "bind":
            continue
        # A folder in which a login file could be made is a home, or is protected as a whole.
        writable = HOST_FOLDER.fullmatch(source) or rules.runs_code(f"{source}/.x", "/root")
        if HOST_SOCKET.fullmatch(source) or (mount.get("RW") and writable):
            return f"has the host's {source} mounted"
    return None
