"""Confining a command on Linux, with no privilege and no other program."""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence

from wakeful.sandbox.kernel import landlock, seccomp
from wakeful.sandbox.kernel.landlock import libc
from wakeful.sandbox.kernel.launch import Launch
from wakeful.sandbox.policy import Policy

_SET_NO_NEW_PRIVS, _GET_SECCOMP, _SET_SECCOMP, _FILTER_MODE = 38, 21, 22, 2
_CAPABILITIES_V3 = 0x20080522
# CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER let root work in a folder that another user owns.
_FILE_CAPABILITIES = 0b1011


def lack() -> str | None:
    if os.uname().machine not in seccomp.MACHINES or sys.maxsize < 2**32:
        return f"it needs a 64-bit Python on {', '.join(seccomp.MACHINES)}. Run the host on one"
    try:
        landlock.version()
    except OSError as error:
        return (
            f"this kernel does not offer Landlock ({error.strerror}). Use Linux 5.13 or later "
            "with landlock in its lsm= boot option, and in a container allow the landlock calls"
        )
    if libc.prctl(_GET_SECCOMP) < 0 or not os.path.isdir("/proc/self/fd"):
        return "it needs seccomp and /proc. Use a system that has both"
    return None


def prepare(policy: Policy, command: Sequence[str]) -> Launch:
    abi = landlock.version()
    steps = seccomp.make_filter(abi, policy.network)
    program = ctypes.create_string_buffer(steps)
    capabilities = _fewer_capabilities()
    ruleset = landlock.make_ruleset(policy, abi)

    def enter() -> None:
        """Runs between fork and exec, so it must import nothing and take no lock."""
        _prctl(_SET_NO_NEW_PRIVS, 1, 0)
        _checked(libc.capset(struct.pack("=Ii", _CAPABILITIES_V3, 0), capabilities))
        landlock.enter(ruleset)
        header = ctypes.create_string_buffer(
            struct.pack("HP", len(steps) // 8, ctypes.addressof(program))
        )
        _prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(header))

    return Launch(command, enter, ruleset)


def _fewer_capabilities() -> bytes:
    """With all of its own, root could read other processes' memory or load a kernel module."""
    held = ctypes.create_string_buffer(24)
    _checked(libc.capget(struct.pack("=Ii", _CAPABILITIES_V3, 0), held))
    kept = struct.unpack_from("=I", held)[0] & _FILE_CAPABILITIES
    return struct.pack("=6I", kept, kept, 0, 0, 0, 0)


def _prctl(option: int, first: int, second: int) -> None:
    _checked(libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def _checked(status: int) -> None:
    if status < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
