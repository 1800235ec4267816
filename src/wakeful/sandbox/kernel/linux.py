"""Confining a command on Linux, with no privilege and no other program."""

import ctypes
import errno
import os
import socket
import struct
import sys
from collections.abc import Callable, Sequence

from wakeful.sandbox.kernel import landlock, seccomp
from wakeful.sandbox.kernel.launch import Launch
from wakeful.sandbox.kernel.libc import checked, failure, libc, prctl
from wakeful.sandbox.kernel.seccomp import Limits
from wakeful.sandbox.policy import Policy

_SET_NO_NEW_PRIVS, _GET_SECCOMP = 38, 21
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


def prepare(policy: Policy, command: Sequence[str], *, trusted: bool = False) -> Launch:
    """Confine with no namespace and no broker. An untrusted command then has no network."""
    limits = Limits("any" if policy.network else "none", "free") if trusted else Limits()
    ruleset = landlock.make_ruleset(policy, landlock.version())
    return Launch(command, restriction(ruleset, limits), ruleset)


def restriction(
    ruleset: int | None, limits: Limits, broker: socket.socket | None = None
) -> Callable[[], None]:
    """What a child calls between fork and exec, where it must import nothing and take no lock."""
    steps = seccomp.make_filter(landlock.version(), limits)
    capabilities = _fewer_capabilities()

    def enter() -> None:
        prctl(_SET_NO_NEW_PRIVS, 1)
        checked(libc.capset(struct.pack("=Ii", _CAPABILITIES_V3, 0), capabilities))
        if ruleset is not None:
            landlock.enter(ruleset)
        listener = seccomp.install(steps, listen=broker is not None)
        if broker:
            send_descriptors(broker, [listener])
            os.close(listener)

    return enter


def send_descriptors(channel: socket.socket, descriptors: Sequence[int]) -> None:
    """As socket.send_fds, which imports a module."""
    packed = struct.pack(f"{len(descriptors)}i", *descriptors)
    channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, packed)])


def receive_descriptors(channel: socket.socket) -> tuple[bytes, list[int]]:
    """As socket.recv_fds, which would let other children inherit them."""
    how = socket.MSG_CMSG_CLOEXEC | socket.MSG_DONTWAIT
    text, extras, flags, _ = channel.recvmsg(1024, 1024, how)
    arrived = [it for _, _, packed in extras for (it,) in struct.iter_unpack("i", packed)]
    if flags & socket.MSG_CTRUNC:  # With only some of its namespaces, a run would not be confined.
        for descriptor in arrived:
            os.close(descriptor)
        raise failure(errno.EMFILE)
    return text, arrived


def _fewer_capabilities() -> bytes:
    """With all of its own, root could read other processes' memory or load a kernel module."""
    held = ctypes.create_string_buffer(24)
    checked(libc.capget(struct.pack("=Ii", _CAPABILITIES_V3, 0), held))
    kept = struct.unpack_from("=I", held)[0] & _FILE_CAPABILITIES
    return struct.pack("=6I", kept, kept, 0, 0, 0, 0)
