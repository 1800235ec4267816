"""MCP over streamable HTTP, in the host. It keeps no sessions: each request carries a token."""

import logging
from dataclasses import dataclass

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from wakeful.engine.identity import Identity
from wakeful.mcp.server import Caller, Context, create_server
from wakeful.operations.callers.access import may_call
from wakeful.operations.catalog import all_operations
from wakeful.operations.declare import Call, Operation
from wakeful.operations.perform import perform

logging.getLogger("mcp").setLevel(logging.WARNING)  # It would log several lines a request.


@dataclass(frozen=True)
class _InHost:
    call: Call

    async def allowed(self) -> list[Operation]:
        return [operation for operation in all_operations() if may_call(self.call, operation)]

    async def perform(self, operation: Operation, fields: bytes) -> str:
        return (await perform(self.call, operation, fields)).model_dump_json()


def _caller_of(context: Context) -> Caller:
    assert context.request is not None
    return _InHost(context.request.scope["wakeful.call"])


_server = create_server(_caller_of)


async def answer(call: Call, largest: int, scope: Scope, receive: Receive, send: Send) -> None:
    # A host may go by any name, so it is Origin, which a browser always sends with a POST, that
    # keeps out a page whose name was rebound to this address.
    security = TransportSecuritySettings(
        validate_host=False, allowed_origins=[call.services[Identity].url]
    )
    manager = StreamableHTTPSessionManager(
        _server,
        json_response=True,
        stateless=True,
        security_settings=security,
        max_request_body_size=largest,
    )
    async with manager.run():
        await manager.handle_request({**scope, "wakeful.call": call}, receive, send)
