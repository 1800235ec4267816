"""The listening socket and the HTTP server."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from wakeful import __version__
from wakeful.errors import WakefulError

DEFAULT_PORT = 7411
HANDED_DOWN = "WAKEFUL_LISTENER"
"""The descriptor of the socket that a restarting host kept open, so no caller is refused."""
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(bind: str, port: int | None) -> tuple[socket.socket, str]:
    """The socket, and the URL at which this machine reaches it."""
    if descriptor := os.environ.pop(HANDED_DOWN, None):
        listener = socket.socket(fileno=int(descriptor))
        listener.set_inheritable(False)
        return listener, _url(listener)
    family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    try:
        listener = socket.create_server(
            (bind, DEFAULT_PORT if port is None else port), family=family
        )
    except (OSError, OverflowError) as error:
        if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return listen(bind, 0)
        raise WakefulError(
            "address_unavailable",
            "Cannot listen on {bind}: {error}. Choose another --bind or --port (0 is any).",
            bind=bind,
            error=error,
        ) from None
    # Without this, a reply's second packet waits 40 ms for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, _url(listener)


def _url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    address = _ANY_ADDRESS.get(address, address)
    return f"http://{f'[{address}]' if ':' in address else address}:{port}"


class _Server(uvicorn.Server):
    """Leaves signals to the host, and does without the ten wake-ups a second of uvicorn's loop."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.closing = asyncio.Event()
        # Not Config.headers, which only that loop would apply.
        self.server_state.default_headers = [(b"wakeful-version", __version__.encode())]

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self.closing.wait()


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    server = _Server(
        uvicorn.Config(
            app,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
    )
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.closing.set()
        await running
