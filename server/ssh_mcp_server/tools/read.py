"""The tool that runs only commands which change nothing."""

from ..person import Caller
from ..runner import Runner
from . import command
from .base import Arguments, Definition, Reply, Tool

NOT_FOR_READING = ("terminal", "reconnect", "stdin", "revert", "undo", "forward")


def tools(runner: Runner) -> list[Tool]:
    about = (
        f"Look at {command.describe_host(runner)} Runs only commands known to change nothing (cat,"
        " grep, ps, journalctl, git log, docker ps...), with pipes, cd and loops."
    )
    if "command" in runner.settings.tools:
        about += f" Prefer it to {runner.settings.tool_name}, which the user may have to approve."
    parameters = command.parameters(runner)
    parameters = {key: value for key, value in parameters.items() if key not in NOT_FOR_READING}
    parameters["job"] = {"type": "string", "description": "In place of command: id to wait for"}
    about += command.describe_limits(runner)
    return [Tool(Definition("read", about, parameters, read_only=True), _call)]


async def _call(runner: Runner, arguments: Arguments, caller: Caller) -> Reply:
    outcome = await command.outcome_of(runner, arguments, caller, read_only=True)
    return Reply(outcome) if isinstance(outcome, str) else Reply.of(outcome, runner.settings)
