"""Which sockets listen at an address. The layouts are those of linux/inet_diag.h.

Reading /proc/net/tcp instead takes tens of milliseconds on a busy machine.
"""

import socket
import struct
from collections.abc import Iterator

from wakeful.sandbox.kernel.libc import failure

_SOCK_DIAG, _BY_FAMILY, _DUMP, _ERROR, _DONE = 4, 20, 0x301, 2, 3
_LISTENING, _V6_ONLY, _SO_COOKIE = 1 << 10, 11, 57
_HEADER, _MESSAGE_SIZE = struct.Struct("=IHHII"), 72
_ANY: dict[int, bytes] = {socket.AF_INET: bytes(4), socket.AF_INET6: bytes(16)}
_MAPPED = bytes(10) + b"\xff\xff"


def open_sock_diag() -> socket.socket:
    """It answers for the network namespace in which it was opened."""
    return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG)


def cookie_of(server: socket.socket) -> bytes:
    """A name for the socket that the kernel never uses again."""
    return server.getsockopt(socket.SOL_SOCKET, _SO_COOKIE, 8)


def servers_at(sock_diag: socket.socket, address: str, port: int) -> set[bytes]:
    """The cookies of all that could take a connection to this loopback address."""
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
