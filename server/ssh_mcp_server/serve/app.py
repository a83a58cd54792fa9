"""Gives the tools to the SDK, which speaks MCP."""

import base64
import json
import logging
from collections.abc import Iterable
from typing import Any, cast

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from .. import __version__
from ..errors import BadInput, Problem
from ..person import Caller
from ..tools import resources
from ..tools.base import Arguments, Definition, Reply, Toolset
from .caller import Context, Person
from .calls import Calls
from .transport import Transport

log = logging.getLogger(__name__)


async def run(toolset: Toolset, transport: Transport) -> None:
    server = _server(toolset)
    server.middleware.clear()  # its tracing has no collector in a bundle, and slows each call
    async with stdio_server(cast(Any, transport), cast(Any, transport)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _server(toolset: Toolset) -> Server[Any]:
    settings = toolset.settings
    tool_name = settings.tool_name

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        tools = [_listed(definition, tool_name) for definition in toolset.definitions()]
        for main_tool in tools[:1]:  # else Claude Code spends a turn of the model on finding it
            main_tool.meta = {"anthropic/alwaysLoad": True}
        return types.ListToolsResult(tools=tools)

    async def work(name: str, arguments: Arguments, caller: Caller) -> Reply:
        definitions = {
            definition.name(tool_name): definition for definition in toolset.definitions()
        }
        try:
            if not (definition := definitions.get(name)):
                raise BadInput(f"There is no tool {name[:80]!r}.", f"Use {', '.join(definitions)}.")
            return await toolset.call(definition.verb, definition.check(arguments), caller)
        except Problem as problem:
            log.info("%s: %s", definition and name, type(problem).__name__)
            return Reply(str(problem), is_error=True)
        except Exception as error:
            log.exception("A call failed")
            kind = type(error).__name__
            return Reply(f"Internal error ({kind}); the outcome is unknown. See the log.", True)

    calls = Calls(work, Person(f"SSH server {settings.name}"), settings.wait_limit)

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        answer = await calls.answer(context, params)
        return answer if isinstance(answer, types.InputRequiredResult) else _sent(*answer)

    return Server(
        settings.name,
        version=__version__,
        # Some clients show the model only this and the tools' names until it searches for them.
        instructions=f"Use these tools, not a local ssh, to work on {settings.name} over SSH.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        **resources.handlers(toolset),
    )


def _listed(definition: Definition, tool_name: str) -> types.Tool:
    schema: dict[str, Any] = {"type": "object", "properties": dict(definition.parameters)}
    if definition.required:
        schema["required"] = list(definition.required)
    return types.Tool(
        name=definition.name(tool_name),
        description=definition.description,
        input_schema=schema,
        annotations=types.ToolAnnotations(
            read_only_hint=definition.read_only,
            destructive_hint=definition.destructive and not definition.read_only,
        ),
    )


def _sent(reply: Reply, notes: Iterable[str]) -> types.CallToolResult:
    text = reply.text if reply.data is None else json.dumps(reply.data, ensure_ascii=False)
    content: list[types.ContentBlock] = [
        types.TextContent(type="text", text=part) for part in (text, *notes)
    ]
    if reply.image:
        kind, data = reply.image
        encoded = base64.b64encode(data).decode()
        content.insert(0, types.ImageContent(type="image", mime_type=kind, data=encoded))
    return types.CallToolResult(
        content=content, structured_content=reply.data, is_error=reply.is_error
    )
