"""Connects a command's sockets for it: to its run's own servers, or else to the run's gateway."""

import errno
import os
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

from wakeful.sandbox.kernel.broker import HERE, Call
from wakeful.sandbox.kernel.gateway import LOOPBACK, Endpoint, Gateway
from wakeful.sandbox.kernel.libc import checked, failure, libc, path_of
from wakeful.sandbox.policy import entries, is_within

_SOCK_DIAG, _BY_FAMILY, _DUMP, _ERROR, _DONE = 4, 20, 0x301, 2, 3
_LISTENING, _V6_ONLY, _SO_COOKIE = 1 << 10, 11, 57
_HEADER, _MESSAGE_SIZE = struct.Struct("=IHHII"), 72
_ANY: dict[int, bytes] = {socket.AF_INET: bytes(4), socket.AF_INET6: bytes(16)}
_MAPPED = bytes(10) + b"\xff\xff"

_MOST_UNUSED = 256

_IP = (socket.AF_INET, socket.AF_INET6)
_LONGEST_ADDRESS, _UNCONNECTED = 128, b"\7"


def open_sock_diag() -> socket.socket:
    """It answers for the network namespace in which it was opened."""
    return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG)


def cookie_of(server: socket.socket) -> bytes:
    """A name for the socket that the kernel never uses again."""
    return server.getsockopt(socket.SOL_SOCKET, _SO_COOKIE, 8)


def servers_at(sock_diag: socket.socket, address: str, port: int) -> set[bytes]:
    """The cookies of all that could take a connection to this loopback address.

    The layouts are those of linux/inet_diag.h. Reading /proc/net/tcp instead takes tens of
    milliseconds on a busy machine.
    """
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    packed = socket.inet_pton(family, address)
    found = {
        it for it, at, _ in _listening(sock_diag, family, port) if at in (packed, _ANY[family])
    }
    if family == socket.AF_INET:
        both = (_ANY[socket.AF_INET6], _MAPPED + packed, _MAPPED + _ANY[family])
        of_ipv6 = _listening(sock_diag, socket.AF_INET6, port)
        found |= {it for it, at, is_v6_only in of_ipv6 if at in both and not is_v6_only}
    return found


def _listening(
    sock_diag: socket.socket, family: int, port: int
) -> Iterator[tuple[bytes, bytes, bool]]:
    request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _LISTENING)
    request += struct.pack("!H46x", port)
    sock_diag.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP, 0, 0) + request)
    while True:
        for kind, body in _parts(sock_diag.recv(65536), _HEADER):
            if kind in (_DONE, _ERROR):
                if number := struct.unpack_from("=i", body)[0]:
                    raise failure(-number)
                return
            if struct.unpack_from("!H", body, 4)[0] == port:
                extras = dict(_parts(body[_MESSAGE_SIZE:], struct.Struct("=HH")))
                yield body[44:52], body[8 : 8 + len(_ANY[family])], extras.get(_V6_ONLY) == b"\1"


def _parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Netlink's messages and their attributes both start with a length and a kind."""
    while data:
        length, kind, *_ = header.unpack_from(data)
        yield kind, data[header.size : length]
        data = data[(length + 3) & ~3 :]


class _Loan(NamedTuple):
    copy: socket.socket
    process: int
    number: int


class SocketLender:
    """Makes a command's sockets for it, where the broker may not take them from it.

    Docker forbids pidfd_getfd. So the broker keeps a copy of each socket that it has made, until
    the command connects it, listens on it or closes it.
    """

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
        """Drop our copy, so that the socket closes when the command closes it."""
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


class Connections:
    def __init__(
        self,
        gateway: Gateway | None,
        inside: int | None,
        local_sockets: tuple[str, ...] | None,
        lender: SocketLender | None,
    ) -> None:
        """`inside` finds the servers in the run's network namespace, if it has one.

        `local_sockets` is where Unix sockets may be reached, or None if Landlock sees to that.
        """
        self._gateway, self._local_sockets, self._lender = gateway, local_sockets, lender
        self._outside = open_sock_diag()
        self._inside = None if inside is None else socket.socket(fileno=os.dup(inside))
        self._own_servers: set[bytes] = set()

    def close(self) -> None:
        self._outside.close()
        if self._inside:
            self._inside.close()

    def listen(self, call: Call) -> None:
        """Only without a namespace. Whatever address it is bound to, it hears only this machine."""
        if server := self._take(call):
            with server:
                if server.family in _IP:
                    keep_on_loopback(server)
                    self._own_servers.add(cookie_of(server))
                server.listen(call.integer(1))
                if server.family in _IP and not _is_on_loopback(server):
                    server.shutdown(socket.SHUT_RD)  # It was bound to a link's address meanwhile.
                self._settle(server)
        elif not (self._lender and self._lender.is_listening(call)):
            raise failure(errno.EINVAL)
        call.answer()

    def connect(self, call: Call) -> None:
        try:
            address = call.read(call.arguments[1], min(call.integer(2), _LONGEST_ADDRESS))
            client = self._take(call)
        except PermissionError:  # It has made itself undumpable.
            return self._leave_to_landlock(call)
        if client is None:
            return call.answer(errno.EISCONN) if _unpack(address) else self._leave_to_landlock(call)
        with ExitStack() as held:
            held.enter_context(client)
            if client.family in _IP:
                address = self._route(client, address)
            elif self._local_sockets is None:
                self._settle(client)
                return self._leave_to_landlock(call)
            else:
                address = self._find_local(call, client, address, held)
            self._settle(client)
            return _finish(call, client, address, held.pop_all())

    def _leave_to_landlock(self, call: Call) -> None:
        """One that knows Unix sockets also stops a TCP socket that is swapped in, if need be."""
        if self._local_sockets is not None:
            raise failure(errno.EACCES)
        call.leave_to_kernel()

    def _settle(self, used: socket.socket) -> None:
        if self._lender:
            self._lender.settle(used)

    def _take(self, call: Call) -> socket.socket | None:
        if self._lender:
            return self._lender.take(call)
        descriptor = call.take(call.integer(0))
        try:
            return socket.socket(fileno=descriptor)
        except OSError:  # It is no socket.
            os.close(descriptor)
            raise

    def _route(self, client: socket.socket, address: bytes) -> bytes:
        """Where to connect it really. Raises OSError to refuse."""
        if self._inside and client.proto != socket.IPPROTO_TCP:
            return address
        if self._gateway is None or (meant := _unpack(address)) is None:
            return bytes(16)  # AF_UNSPEC, which disconnects.
        if not self._inside:
            keep_on_loopback(client)
        if client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) != _UNCONNECTED:
            return _pack(client, self._gateway.endpoint)  # It only asks how an earlier call went.
        if meant != self._gateway.endpoint:
            if ip_address(meant[0]).is_loopback:
                if self._is_own(meant):
                    return _pack(client, meant)
                # A command that waits for its own server to come up has not been refused.
                if not servers_at(self._outside, *meant):
                    raise failure(errno.ECONNREFUSED)
            if not self._gateway.admits(*meant):
                raise failure(errno.ECONNREFUSED)
        if client.family == socket.AF_INET6:
            with suppress(OSError):
                client.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        if not client.getsockname()[1]:
            checked(libc.bind(client.fileno(), own := _pack(client, (LOOPBACK, 0)), len(own)))
        self._gateway.expected[_plain(*client.getsockname()[:2])] = meant
        return _pack(client, self._gateway.endpoint)

    def _is_own(self, endpoint: Endpoint) -> bool:
        if self._inside:
            return bool(servers_at(self._inside, *endpoint))
        servers = servers_at(self._outside, *endpoint)
        return bool(servers) and servers <= self._own_servers

    def _find_local(
        self, call: Call, client: socket.socket, address: bytes, held: ExitStack
    ) -> bytes:
        path = address[2:].partition(b"\0")[0]
        if client.family == socket.AF_UNIX and path:
            found = held.enter_context(call.find(HERE, path))
            if is_within(path_of(found), *self._local_sockets or ()):
                return struct.pack("=H", socket.AF_UNIX) + f"/proc/self/fd/{found}".encode()
        raise failure(errno.EACCES)


def _finish(call: Call, client: socket.socket, address: bytes, held: ExitStack) -> None:
    """Connect, in a thread if it blocks: a server with a full queue would stall the broker."""
    call = replace(call, listener=os.dup(call.listener))
    held.callback(os.close, call.listener)

    def connect() -> None:
        with held:
            try:
                checked(libc.connect(client.fileno(), address, len(address)))
            except OSError as error:
                call.answer(error.errno or errno.EACCES)
            else:
                client.close()  # Or the command's own close would not end the connection.
                call.answer()

    if os.get_blocking(client.fileno()):
        threading.Thread(target=connect, daemon=True).start()
    else:
        connect()


def keep_on_loopback(held: socket.socket) -> None:
    """The command cannot undo this, which would take CAP_NET_RAW."""
    if not _is_on_loopback(held):
        held.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def _is_on_loopback(held: socket.socket) -> bool:
    return held.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\0"


def _unpack(address: bytes) -> Endpoint | None:
    (family,), (port,) = struct.unpack_from("=H", address), struct.unpack_from("!H", address, 2)
    if family not in _IP:
        return None
    packed = address[4:8] if family == socket.AF_INET else address[8:24]
    return _plain(socket.inet_ntop(family, packed), port)


def _plain(text: str, port: int) -> Endpoint:
    """The address that Linux takes this one to mean."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_unspecified:
        return LOOPBACK if address.version == 4 else "::1", port
    return str(address), port


def _pack(client: socket.socket, endpoint: Endpoint) -> bytes:
    address, port = endpoint
    start = struct.pack("=H", client.family) + struct.pack("!H", port)
    if client.family == socket.AF_INET:
        return start + socket.inet_pton(client.family, address) + bytes(8)
    address = address if ":" in address else f"::ffff:{address}"
    return start + bytes(4) + socket.inet_pton(client.family, address) + bytes(4)
