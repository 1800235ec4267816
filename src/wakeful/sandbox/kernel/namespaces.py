"""One run's namespaces: a network with nothing but loopback, and a root folder of its own."""

import fcntl
import os
import socket
import stat
import struct
import subprocess
from contextlib import suppress
from typing import NamedTuple, NoReturn

from wakeful.sandbox.kernel import landlock
from wakeful.sandbox.kernel.libc import checked, libc
from wakeful.sandbox.kernel.linux import receive_descriptors, send_descriptors
from wakeful.sandbox.kernel.servers import open_diagnosis
from wakeful.sandbox.kernel.view import View
from wakeful.sandbox.policy import Policy

# Commands cannot listen below 1024, so none of their servers will want this port.
_PROXY_PORT = 980
_KINDS = {"user": 0x10000000, "net": 0x40000000, "ipc": 0x08000000, "mnt": 0x00020000}
_SET_INTERFACE_FLAGS, _SET_ADDRESS, _UP, _LOOPBACK_INDEX = 0x8914, 0x8916, 1, 1


class Namespaces(NamedTuple):
    """Descriptors, which keep the namespaces alive with no process in them."""

    door: int
    """A listener on their loopback."""
    diagnosis: int
    """A netlink socket that finds the servers in them."""
    ruleset: int
    handles: list[int]

    def join(self, folder: str) -> None:
        """Runs between fork and exec."""
        for handle in self.handles:
            checked(libc.setns(handle, 0))
        os.chdir(folder)
        # The host opened it on a writable mount, through which root could change its mode.
        if stat.S_ISCHR(os.fstat(0).st_mode):
            os.dup2(os.open(os.devnull, os.O_RDWR), 0)

    def close(self) -> None:
        for descriptor in (self.door, self.diagnosis, self.ruleset, *self.handles):
            os.close(descriptor)


def make_namespaces(policy: Policy) -> Namespaces:
    """Raises OSError where the system does not allow it."""
    view, abi = View(policy), landlock.version()
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def work() -> NoReturn:
        try:
            send_descriptors(theirs, _set_up(view, abi))
        except OSError as error:
            theirs.send(str(error).encode(errors="replace"))
        os._exit(0)

    with ours, theirs:
        try:  # It forks safely beside other threads. The child ends before it would run anything.
            subprocess.run(["/bin/false"], preexec_fn=work, check=True)
        except subprocess.SubprocessError as error:
            raise OSError(f"the run's namespaces could not be made: {error}") from None
        cause, descriptors = receive_descriptors(ours)
    if not descriptors:
        raise OSError(f"the run's namespaces could not be made: {cause.decode(errors='replace')}")
    door, diagnosis, ruleset, *handles = descriptors
    return Namespaces(door, diagnosis, ruleset, handles)


def _set_up(view: View, abi: int) -> list[int]:
    user, group = os.geteuid(), os.getegid()
    # In a user namespace, root could not work in a folder that another user owns.
    kinds = {name: flag for name, flag in _KINDS.items() if user or name != "user"}
    checked(libc.unshare(sum(kinds.values())))
    if user:
        maps = {"uid_map": f"{user} {user} 1", "setgroups": "deny", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
    handles = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in kinds]
    door = socket.socket()
    _raise_loopback(door)
    door.bind((b"127.0.0.1", _PROXY_PORT))
    door.listen(socket.SOMAXCONN)
    diagnosis = open_diagnosis()
    view.build()
    return [door.detach(), diagnosis.detach(), landlock.make_ruleset(view.policy, abi), *handles]


def _raise_loopback(ipv4: socket.socket) -> None:
    """With a second address of each family, or glibc's AI_ADDRCONFIG would not find localhost."""
    fcntl.ioctl(ipv4, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    second = socket.inet_aton("127.0.0.2")
    fcntl.ioctl(ipv4, _SET_ADDRESS, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, second))
    with suppress(OSError), socket.socket(socket.AF_INET6) as ipv6:  # It may be turned off.
        second = socket.inet_pton(socket.AF_INET6, "fe80::1")
        fcntl.ioctl(ipv6, _SET_ADDRESS, struct.pack("16sIi", second, 64, _LOOPBACK_INDEX))
