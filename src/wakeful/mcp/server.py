"""The server, whichever transport carries it."""

import json
import logging
from collections.abc import Callable
from typing import Any, Protocol

from mcp import types
from mcp.server import Server, ServerRequestContext

from wakeful import __version__, skill
from wakeful.client.connection import Unreachable
from wakeful.errors import WakefulError, did_you_mean
from wakeful.mcp.tools import FIRST_CLASS, GENERAL, tools_for
from wakeful.operations import agent_tool
from wakeful.operations.catalog import OPERATIONS
from wakeful.operations.declare import Operation

log = logging.getLogger(__name__)

Context = ServerRequestContext[Any, Any]

_INSTRUCTIONS = (
    "Wakeful runs work later, on a schedule or when something changes, while nobody watches. "
    'Before adding a task, call the tool wakeful with the operation "readme". '
    "Paths must be absolute."
)


class Caller(Protocol):
    """The holder of one token, and its way to the host."""

    async def allowed(self) -> list[Operation]: ...

    async def perform(self, operation: Operation, fields: bytes) -> str:
        """Both the fields and the reply's data are JSON."""


def create_server(caller_of: Callable[[Context], Caller]) -> Server[Any]:
    async def list_tools(context: Context, _page: object) -> types.ListToolsResult:
        try:
            allowed = await caller_of(context).allowed()
        except Unreachable:  # Agents keep the first list, and the host may yet be started.
            allowed = OPERATIONS
        except WakefulError:  # The general tool remains, to say what is wrong.
            allowed = []
        return types.ListToolsResult(tools=tools_for(allowed))

    async def call_tool(
        context: Context, asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            return _result(await _use(caller_of(context), asked.name, asked.arguments or {}))
        except WakefulError as error:
            return _failure(error.code, error.message, error.data)
        except OSError as error:
            log.exception("An MCP tool failed")
            return _failure("system_error", f"The system refused: {error}.")
        except Exception:
            log.exception("An MCP tool failed")
            return _failure("internal_error", "Wakeful itself failed. See `wakeful host logs`.")

    return Server(
        "wakeful",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        # No field travels in a header. Without this, the library lists the tools at each call.
        get_tool_input_schema=lambda _name: None,
    )


async def _use(caller: Caller, tool: str, arguments: dict[str, Any]) -> str:
    if tool in FIRST_CLASS:
        operation, fields = FIRST_CLASS[tool], json.dumps(arguments).encode()
    elif tool != GENERAL:
        hint = did_you_mean(tool, list(FIRST_CLASS)) or f" Use the tool {GENERAL}."
        raise WakefulError(
            "unknown_command", "There is no tool {tool!r}.{hint}", tool=tool, hint=hint
        )
    elif (name := agent_tool.name_in(arguments)) in ("readme", "task readme"):
        return skill.instructions()
    elif agent_tool.asks_for_help(name):
        return agent_tool.help_on(name, await caller.allowed())
    else:
        operation, fields = agent_tool.find(name, OPERATIONS), agent_tool.fields_in(arguments)
    return f'{{"success":true,"data":{await caller.perform(operation, fields)}}}'


def _failure(code: str, message: str, data: object = None) -> types.CallToolResult:
    failure = {"success": False, "code": code, "error": message}
    return _result(json.dumps(failure | {"data": data} if data else failure), is_error=True)


def _result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)
