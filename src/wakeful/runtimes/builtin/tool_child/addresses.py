"""Keeping the fetch tool to the public internet."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any

_HOLDS_IPV4 = [IPv6Network(it) for it in ("::ffff:0:0/96", "64:ff9b::/96")]
_guarded = ContextVar("guarded", default=False)


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if any(address in network for network in _HOLDS_IPV4):
            address = IPv4Address(address.packed[-4:])
        elif address.sixtofour:
            address = address.sixtofour
        elif address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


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
