"""Keeping the fetch tool to the public internet."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from wakeful.domain.hosts import is_public

_guarded = ContextVar("guarded", default=False)


@contextmanager
def public_only() -> Iterator[None]:
    """Checks the very address that a socket connects to, so no second DNS answer can differ."""
    token = _guarded.set(True)
    try:
        yield
    finally:
        _guarded.reset(token)


def require_public_name(host: str) -> None:
    """For a request through a proxy, which may know names that this machine does not."""
    with suppress(socket.gaierror):
        for *_, address in socket.getaddrinfo(host, None):
            _require_public(str(address[0]))


def _require_public(address: str) -> None:
    if not is_public(address):
        raise ValueError(
            f"{address} is a loopback or private address. "
            "The owner can allow those with --allow-private-network."
        )


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and _guarded.get():
        _require_public(arguments[1][0])


sys.addaudithook(_audit)
