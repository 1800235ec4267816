"""MCP over standard input and output, as the agent's child. Each call is sent to the HTTP API."""

import gc
import json
import signal
from functools import partial

import anyio
from mcp.server.stdio import stdio_server

from wakeful.client.connection import Connection, Data
from wakeful.client.origin import origin
from wakeful.errors import WakefulError
from wakeful.mcp.server import create_server
from wakeful.operations.catalog import all_operations
from wakeful.operations.declare import Operation


class _OverApi:
    async def allowed(self) -> list[Operation]:
        names = (await _request("GET", "/api/v1/operations", {}))["items"]
        return [operation for operation in all_operations() if operation.name in names]

    async def perform(self, operation: Operation, fields: bytes) -> str:
        given = _parse(fields)
        if "origin" in operation.input.model_fields:
            given["origin"] = origin(reading=operation.reads, with_zone="tz" not in given)
        data = await _request(operation.method, operation.path, given, slow=operation.slow)
        return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _parse(fields: bytes) -> Data:
    try:  # A query has no way to say null.
        return {key: it for key, it in json.loads(fields).items() if it is not None}
    except (ValueError, AttributeError, RecursionError):
        raise WakefulError("input_invalid", "The input must be a JSON object.") from None


async def _request(method: str, path: str, fields: Data, *, slow: bool = False) -> Data:
    request = partial(Connection().request, method, path, fields, slow=slow)
    return await anyio.to_thread.run_sync(request, abandon_on_cancel=True)


async def _serve() -> None:
    server = create_server(lambda _context: _OverApi())
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def serve_stdio() -> None:
    # There is nothing to save, and the thread that reads stdin would hold up a gentler exit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.freeze()
    anyio.run(_serve)
