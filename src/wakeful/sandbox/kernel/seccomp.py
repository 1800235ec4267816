"""A seccomp filter for what Landlock leaves open, which is more on an older kernel."""

import ctypes
import errno
import os
import socket
import struct
from functools import cache
from typing import Literal, NamedTuple

from wakeful.processes.sweep import TAG_LIMIT
from wakeful.sandbox.kernel.landlock import SCOPES_SINCE, SOCKETS_SINCE, TRUNCATE_SINCE
from wakeful.sandbox.kernel.libc import syscall

# Each machine's AUDIT_ARCH, and its column in the table of system calls.
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1), "riscv64": (0xC00000F3, 1)}
_METADATA = {
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
}
_ATTRIBUTES = {
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "setxattrat": (463, 463),
    "removexattrat": (466, 466),
    "file_setattr": (469, 469),
}
_NUMBERS = {
    **_METADATA,
    **_ATTRIBUTES,
    "ioctl": (16, 29),
    "seccomp": (317, 277),
    "connect": (42, 203),
    "bind": (49, 200),
    "listen": (50, 201),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "truncate": (76, 45),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424),
    "setrlimit": (160, 164),
    "prlimit64": (302, 261),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "io_uring_setup": (425, 425),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALL_BITS, _X32, _SOCKET_TYPE = 0xFFFFFFFF, 0x40000000, 0xF
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x50000
_DENY, _ABSENT = _FAIL_WITH | errno.EACCES, _FAIL_WITH | errno.ENOSYS
_ASK_BROKER, _UNSUPPORTED = 0x7FC00000, _FAIL_WITH | errno.ENOTSUP
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_FAST_OPEN, _OPEN_TERMINAL = 0x20000000, 0x5441  # MSG_FASTOPEN and TIOCGPTPEER.
# What a file's owner can change through a descriptor that is only open for reading:
# FS_IOC_SETFLAGS, FSSETXATTR, SETVERSION (also ext4's), ENABLE_VERITY, SET_ENCRYPTION_POLICY,
# and BTRFS_IOC_SUBVOL_SETFLAGS.
_FILE_IOCTLS = [0x40086602, 0x401C5820, 0x40087602, 0x40086604, 0x40806685, 0x800C6613, 0x4008941A]

Steps = list[bytes]


class Limits(NamedTuple):
    """What the filter enforces. The defaults rely on neither a namespace nor a broker."""

    ip: Literal["none", "tcp", "any"] = "none"
    """The sockets that may be made. With "tcp", only the broker makes one connect or listen."""
    metadata: Literal["refused", "brokered", "free"] = "refused"
    brokers_connections: bool = False
    lends_sockets: bool = False
    """Whether the broker makes the sockets too."""
    brokers_terminals: bool = False

    @property
    def needs_broker(self) -> bool:
        return self.brokers_connections or self.metadata == "brokered"


@cache
def call_names() -> dict[int | None, str]:
    column = MACHINES[os.uname().machine][1]
    return {numbers[column]: name for name, numbers in _NUMBERS.items()}


def install(steps: bytes, *, listen: bool = False) -> int:
    """Filter this process. With `listen`, gives the descriptor that the broker answers on."""
    program = ctypes.create_string_buffer(steps)
    header = struct.pack("HP", len(steps) // 8, ctypes.addressof(program))
    number = _NUMBERS["seccomp"][MACHINES[os.uname().machine][1]]
    if not listen:
        return syscall(number, _SET_FILTER, 0, header)
    try:  # From Linux 5.19, a signal need not interrupt a call that the broker has begun.
        return syscall(number, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
    except OSError:
        return syscall(number, _SET_FILTER, _NEW_LISTENER, header)


def make_filter(abi: int, limits: Limits) -> bytes:
    machine, column = MACHINES[os.uname().machine]
    steps = [
        _step(_LOAD, _MACHINE_AT),
        _step(_IF_EQUAL, machine, then=1),
        *_always(_ABSENT),  # 32-bit calls have other numbers, and would get past the rules.
        _step(_LOAD, _NUMBER_AT),
        _step(_IF_AT_LEAST, _X32, otherwise=1),
        *_always(_ABSENT),
    ]
    for name, rule in _rules(abi, limits).items():
        if (number := _NUMBERS[name][column]) is not None:
            steps += [_step(_IF_EQUAL, number, otherwise=len(rule)), *rule]
    return b"".join([*steps, *_always(_ALLOW)])


def _rules(abi: int, limits: Limits) -> dict[str, Steps]:
    # io_uring makes sockets with no system call to filter, and the keyrings hold credentials.
    absent = ["io_uring_setup", "add_key", "request_key", "keyctl"]
    rules = _network_rules(abi, limits) | _metadata_rules(limits)
    # A filter with a listener of the command's own could answer in the broker's place.
    rules["seccomp"] = _by_argument(1, [_NEW_LISTENER], _DENY, _ALLOW, _NEW_LISTENER)
    rules["setrlimit"] = _by_argument(0, [TAG_LIMIT], _DENY, _ALLOW)
    rules["prlimit64"] = _own_limits_only()
    if abi < SCOPES_SINCE:  # A filter cannot tell whose a process is, but it can shield the host.
        host = _by_argument(0, [os.getpid(), -os.getpgrp(), -1], _DENY, _ALLOW)
        rules |= dict.fromkeys(
            ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"), host
        )
        absent.append("pidfd_send_signal")
    if abi < TRUNCATE_SINCE:  # Linux empties even a file that is not opened for writing.
        emptying, flags = [os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE], os.O_TRUNC | os.O_ACCMODE
        rules["open"] = _by_argument(1, emptying, _DENY, _ALLOW, flags)
        rules["openat"] = _by_argument(2, emptying, _DENY, _ALLOW, flags)
        rules["truncate"] = _always(_DENY)
        absent.append("openat2")
    return rules | dict.fromkeys(absent, _always(_ABSENT))


def _network_rules(abi: int, limits: Limits) -> dict[str, Steps]:
    # A datagram socket, even one of a pair, can send to any address without connecting.
    kinds: list[int] = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    make = _ASK_BROKER if limits.lends_sockets else _ALLOW
    plain = _by_argument(2, [0, socket.IPPROTO_TCP], make, _DENY)
    tcp = [*_when(1, socket.SOCK_STREAM, plain, _SOCKET_TYPE), *_always(_DENY)]
    ip = {"none": _always(_DENY), "tcp": tcp, "any": _always(_ALLOW)}[limits.ip]
    rules = {}
    local = _by_argument(1, kinds, make, _ALLOW if abi >= SOCKETS_SINCE else _DENY, _SOCKET_TYPE)
    if abi < SOCKETS_SINCE:
        rules["socketpair"] = _by_argument(1, kinds, _ALLOW, _DENY, _SOCKET_TYPE)
        local = local if limits.brokers_connections else _always(_DENY)
    rules["socket"] = [
        *_when(0, socket.AF_INET, ip),
        *_when(0, socket.AF_INET6, ip),
        *_when(0, socket.AF_UNIX, local),
        *_by_argument(0, [socket.AF_NETLINK], _ALLOW, _DENY),
    ]
    if limits.brokers_connections:
        rules["connect"] = _always(_ASK_BROKER)
    if limits.lends_sockets:
        rules["bind"] = _always(_ASK_BROKER)
    if limits.ip == "tcp" or limits.lends_sockets:
        rules["listen"] = _always(_ASK_BROKER)
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # These connect too.
            rules[name] = _by_argument(flags, [_FAST_OPEN], _UNSUPPORTED, _ALLOW, _FAST_OPEN)
    return rules


def _metadata_rules(limits: Limits) -> dict[str, Steps]:
    if limits.metadata == "free":
        return {}
    terminals = _when(1, _OPEN_TERMINAL, _always(_ASK_BROKER)) * limits.brokers_terminals
    return {
        **dict.fromkeys(_METADATA, _always(_DENY if limits.metadata == "refused" else _ASK_BROKER)),
        # Tools that copy files expect this answer from some file systems, and go on.
        **dict.fromkeys(_ATTRIBUTES, _always(_UNSUPPORTED)),
        "ioctl": [*terminals, *_by_argument(1, _FILE_IOCTLS, _UNSUPPORTED, _ALLOW)],
    }


def _own_limits_only() -> Steps:
    """prlimit may read any limit. It may set only the caller's own, and not its tag."""
    process, new_limit = _ARGUMENTS_AT, _ARGUMENTS_AT + 16
    return [
        _step(_LOAD, new_limit),
        _step(_IF_EQUAL, 0, otherwise=3),
        _step(_LOAD, new_limit + 4),
        _step(_IF_EQUAL, 0, otherwise=1),
        *_always(_ALLOW),
        _step(_LOAD, process),
        _step(_IF_EQUAL, 0, then=1),
        *_always(_DENY),
        *_by_argument(1, [TAG_LIMIT], _DENY, _ALLOW),
    ]


def _by_argument(
    index: int, values: list[int], listed: int, others: int, mask: int = _ALL_BITS
) -> Steps:
    tests = [_step(_IF_EQUAL, value, then=len(values) - n) for n, value in enumerate(values)]
    load = [_step(_LOAD, _ARGUMENTS_AT + 8 * index), _step(_AND, mask)]
    return [*load, *tests, *_always(others), *_always(listed)]


def _when(index: int, value: int, steps: Steps, mask: int = _ALL_BITS) -> Steps:
    """The steps, which end in a verdict, are skipped unless the argument has this value."""
    load = [_step(_LOAD, _ARGUMENTS_AT + 8 * index), _step(_AND, mask)]
    return [*load, _step(_IF_EQUAL, value, otherwise=len(steps)), *steps]


def _always(verdict: int) -> Steps:
    return [_step(_RETURN, verdict)]


def _step(code: int, value: int, then: int = 0, otherwise: int = 0) -> bytes:
    """`then` and `otherwise` are how many steps a test skips."""
    return struct.pack("=HBBI", code, then, otherwise, value & _ALL_BITS)
