"""Holds the requests that Wakeful's own children make for a task to the addresses it may reach."""

import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from wakeful.domain.hosts import host_to_grant, is_private, split_host
from wakeful.sandbox.network.reach import Reach

_check: ContextVar[Callable[[str], None] | None] = ContextVar("check", default=None)


class Refused(Exception):
    def __init__(self, name: str, port: int) -> None:
        self.host = host_to_grant(name, port)
        self.is_private = is_private(split_host(self.host)[0])
        why = "a loopback or private address" if self.is_private else "not a listed host"
        others = ", or all such with --allow-private-network" * self.is_private
        super().__init__(
            f"{self.host} is {why}. The owner can allow it with --allow-host {self.host}{others}."
        )


@contextmanager
def guarded(reach: Reach, name: str, port: int) -> Iterator[None]:
    """Checks the very address that a socket connects to, so no second DNS answer can differ.

    Raises Refused if none of the name's addresses is permitted. A connection that is already open
    is not seen, so share no pool between tasks.
    """
    _require_listed(reach, name, port)
    _watch_sockets()
    verdicts: dict[str, bool] = {}

    def check(address: str) -> None:
        verdicts[address] = reach.permits(name, port, address)
        if not verdicts[address]:
            raise PermissionError  # As for any OSError, the client tries the name's next address.

    token = _check.set(check)
    try:
        yield
    except Exception:
        if verdicts and not any(verdicts.values()):
            raise Refused(min(verdicts), port) from None
        raise
    finally:
        _check.reset(token)


def require_permitted(reach: Reach, name: str, port: int) -> None:
    """For a request through the owner's proxy, which may know names that this machine does not."""
    _require_listed(reach, name, port)
    with suppress(socket.gaierror):
        addresses = [str(it[-1][0]) for it in socket.getaddrinfo(name, port)]
        if refused := [it for it in addresses if not reach.permits(name, port, it)]:
            raise Refused(min(refused), port)


def _require_listed(reach: Reach, name: str, port: int) -> None:
    """Before the name is resolved, since the lookup itself could carry data out."""
    if not (is_private(name) or reach.lists(name, port)):
        raise Refused(name, port)


@cache
def _watch_sockets() -> None:
    """A hook cannot be removed, so a process that guards nothing gets none."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and (check := _check.get()):
        check(arguments[1][0])
