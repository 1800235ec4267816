"""Making a command's sockets for it, where the broker may not take them from it.

Docker forbids pidfd_getfd. So the broker keeps a copy of each socket that it has made, until the
command connects it, listens on it or closes it.
"""

import errno
import os
import socket
from contextlib import suppress
from typing import NamedTuple

from wakeful.sandbox.kernel.broker import Call
from wakeful.sandbox.kernel.libc import failure, path_of
from wakeful.sandbox.policy import entries

_MOST_UNUSED = 256


class _Loan(NamedTuple):
    copy: socket.socket
    process: int
    number: int


class Lender:
    def __init__(self) -> None:
        self._loans: dict[str, _Loan] = {}
        """By the name that /proc gives the socket."""
        self._listening: set[str] = set()

    def lend(self, call: Call) -> None:
        self._forget_closed()
        if len(self._loans) >= _MOST_UNUSED:
            raise failure(errno.ENFILE)
        process, kind = call.field("status", "Tgid"), call.integer(1)
        with socket.socket(call.integer(0), kind & ~socket.SOCK_NONBLOCK, call.integer(2)) as made:
            os.set_blocking(made.fileno(), not kind & socket.SOCK_NONBLOCK)
            number = call.give(made.fileno(), kind)
            name = _name(made)
            self._loans[name] = _Loan(socket.socket(fileno=made.detach()), process, number)

    def before_bind(self, call: Call) -> None:
        """Programs find a free port by binding a socket and closing it. A copy would hold it."""
        self._forget_closed()
        call.leave_to_kernel()

    def take(self, call: Call) -> socket.socket | None:
        """A copy of the call's socket, which the caller closes. None once it is settled."""
        loan = self._loans.get(_name_in(call))
        return socket.socket(fileno=os.dup(loan.copy.fileno())) if loan else None

    def settle(self, used: socket.socket) -> None:
        """From now on, it must close when the command closes it."""
        self._loans.pop(name := _name(used)).copy.close()
        if used.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            self._listening.add(name)

    def is_listening(self, call: Call) -> bool:
        return _name_in(call) in self._listening

    def close(self) -> None:
        for loan in self._loans.values():
            loan.copy.close()

    def _forget_closed(self) -> None:
        for name, loan in list(self._loans.items()):
            folder = f"/proc/{loan.process}/fd"
            is_held = _target(f"{folder}/{loan.number}") == name or any(
                _target(it.path) == name for it in entries(folder)
            )
            if not is_held:
                self._loans.pop(name).copy.close()


def _name(held: socket.socket) -> str:
    return path_of(held.fileno())


def _name_in(call: Call) -> str:
    return os.readlink(f"/proc/{call.thread}/fd/{call.integer(0)}")


def _target(link: str) -> str | None:
    with suppress(OSError):
        return os.readlink(link)
    return None
