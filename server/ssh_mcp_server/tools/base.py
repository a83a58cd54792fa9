"""What a tool is, and how its arguments are checked."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..errors import BadInput
from ..person import Caller
from ..results.result import Result
from ..runner import Runner
from ..settings import Settings

Arguments = dict[str, Any]
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "number": (int, float),
    "integer": (int,),
    "array": (list,),
    "object": (dict,),
}


@dataclass(frozen=True)
class Reply:
    text: str
    is_error: bool = False
    data: dict[str, Any] | None = None  # sent as structuredContent in place of the text
    image: tuple[str, bytes] | None = None  # media type and content

    @classmethod
    def of(cls, result: Result, settings: Settings) -> "Reply":
        if settings.result == "json":
            return cls("", result.is_error, result.as_data(settings.max_output))
        return cls(result.as_text(settings.max_output), result.is_error, image=result.picture)


@dataclass(frozen=True)
class Definition:
    """What the model is told."""

    verb: str  # follows the tool_name; empty for the command tool
    description: str
    parameters: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # JSON schemas
    required: tuple[str, ...] = ()
    read_only: bool = False
    destructive: bool = True
    comma_lists: tuple[str, ...] = ()  # text arguments that a client may also send as a list
    withheld: Mapping[str, str] = field(default_factory=dict)  # why an argument is not offered

    def name(self, tool_name: str) -> str:
        return f"{tool_name}_{self.verb}" if self.verb else tool_name

    def check(self, given: Arguments) -> Arguments:
        """The SDK does not validate. Null means left out."""
        arguments = {key: value for key, value in given.items() if value is not None}
        for key in self.comma_lists:
            if isinstance(items := arguments.get(key), list):
                arguments[key] = ",".join(map(str, items))
        for key, value in arguments.items():
            if key not in self.parameters:
                known = ", ".join(self.parameters) or "none"
                fix = self.withheld.get(key, f"The arguments: {known}.")
                raise BadInput(f"There is no argument {key[:40]!r}.", fix)
            _check_value(key, value, self.parameters[key])
        if missing := [key for key in self.required if key not in arguments]:
            raise BadInput(f"{missing[0]} is missing.", "Give it and call again.")
        return arguments


@dataclass(frozen=True)
class Tool:
    definition: Definition
    handler: Callable[[Runner, Arguments, Caller], Awaitable[Reply]]


class Toolset(Protocol):
    """All that a server offers, for one host or for a fleet."""

    settings: Settings  # its name, tool_name and logging

    def definitions(self) -> list[Definition]: ...

    async def call(self, verb: str, arguments: Arguments, caller: Caller) -> Reply:
        """`arguments` have passed the definition's check."""

    def lease(self, host: str) -> AbstractAsyncContextManager[Runner]:
        """The runner for a fleet's host, or the only one."""

    async def close(self) -> None:
        """Ends the sessions. Commands that are running go on."""


def _check_value(key: str, value: object, schema: Mapping[str, Any]) -> None:
    kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    if not any(type(value) in _TYPES[kind] for kind in kinds):
        raise BadInput(f"{key} must be of type {' or '.join(kinds)}.", "Correct it and call again.")
    if "enum" in schema and value not in schema["enum"]:
        raise BadInput(f"{key} must be one of {', '.join(schema['enum'])}.")
    if isinstance(value, list) and "items" in schema:
        for item in value:
            _check_value(f"Each item of {key}", item, schema["items"])
    low, high = schema.get("minimum", -(2**53)), schema.get("maximum", 2**53)
    if isinstance(value, int | float) and not low <= value <= high:
        raise BadInput(f"{key} must be from {low} to {high}.", "Correct it and call again.")
