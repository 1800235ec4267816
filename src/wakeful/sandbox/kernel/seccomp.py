"""A seccomp filter for what Landlock leaves open, which is more on an older kernel."""

import errno
import os
import socket
import struct

from wakeful.processes.sweep import BRAND_LIMIT
from wakeful.sandbox.kernel.landlock import SCOPES_SINCE, SOCKETS_SINCE, TRUNCATE_SINCE

# Each machine's AUDIT_ARCH, and its column in the table of system calls.
MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1), "riscv64": (0xC00000F3, 1)}
_NUMBERS = {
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

Steps = list[bytes]


def make_filter(abi: int, network: bool) -> bytes:
    machine, column = MACHINES[os.uname().machine]
    steps = [
        _step(_LOAD, _MACHINE_AT),
        _step(_IF_EQUAL, machine, then=1),
        *_always(_ABSENT),  # 32-bit calls have other numbers, and would get past the rules.
        _step(_LOAD, _NUMBER_AT),
        _step(_IF_AT_LEAST, _X32, otherwise=1),
        *_always(_ABSENT),
    ]
    for name, rule in _rules(abi, network).items():
        if (number := _NUMBERS[name][column]) is not None:
            steps += [_step(_IF_EQUAL, number, otherwise=len(rule)), *rule]
    return b"".join([*steps, *_always(_ALLOW)])


def _rules(abi: int, network: bool) -> dict[str, Steps]:
    families: list[int] = [socket.AF_NETLINK]
    families += [socket.AF_INET, socket.AF_INET6] if network else []
    families += [socket.AF_UNIX] if abi >= SOCKETS_SINCE else []
    # io_uring makes sockets with no system call to filter, and the keyrings hold credentials.
    absent = ["io_uring_setup", "add_key", "request_key", "keyctl"]
    rules = {"socket": _by_argument(0, families, _ALLOW, _DENY)}
    rules["setrlimit"] = _by_argument(0, [BRAND_LIMIT], _DENY, _ALLOW)
    rules["prlimit64"] = _own_limits_only()
    if abi < SOCKETS_SINCE:  # One of a pair of datagram sockets can still send to any address.
        connected: list[int] = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
        rules["socketpair"] = _by_argument(1, connected, _ALLOW, _DENY, _SOCKET_TYPE)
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


def _own_limits_only() -> Steps:
    """prlimit may read any limit. It may set only the caller's own, and not its brand."""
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
        *_by_argument(1, [BRAND_LIMIT], _DENY, _ALLOW),
    ]


def _by_argument(
    index: int, values: list[int], listed: int, others: int, mask: int = _ALL_BITS
) -> Steps:
    tests = [_step(_IF_EQUAL, value, then=len(values) - n) for n, value in enumerate(values)]
    load = [_step(_LOAD, _ARGUMENTS_AT + 8 * index), _step(_AND, mask)]
    return [*load, *tests, *_always(others), *_always(listed)]


def _always(verdict: int) -> Steps:
    return [_step(_RETURN, verdict)]


def _step(code: int, value: int, then: int = 0, otherwise: int = 0) -> bytes:
    """`then` and `otherwise` are how many steps a test skips."""
    return struct.pack("=HBBI", code, then, otherwise, value & _ALL_BITS)
