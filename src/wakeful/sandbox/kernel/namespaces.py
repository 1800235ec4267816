"""One run's namespaces: a network with only loopback, and a root with only what it may read.

All but the writable trees are mounted read-only, so that modes, times and owners cannot be changed.
"""

import fcntl
import os
import socket
import stat
import struct
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, NoReturn

from wakeful.sandbox.kernel import landlock
from wakeful.sandbox.kernel.connections import open_sock_diag
from wakeful.sandbox.kernel.libc import checked, libc, open_exactly, syscall
from wakeful.sandbox.kernel.linux import receive_descriptors, send_descriptors
from wakeful.sandbox.places import HARMLESS_DEVICES
from wakeful.sandbox.policy import (
    Policy,
    allows,
    entries,
    is_within,
    lineage,
    links_to,
    mixed_folders,
    open_trees,
)

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_HERE, _EMPTY_PATH, _RECURSIVE, _CLONE, _FROM_DESCRIPTOR = -100, 0x1000, 0x8000, 1, 4
_NO_SUID, _NO_DEVICES, _ALL_PRIVATE, _DETACH = 2, 4, 1 << 18 | 1 << 14, 2
_READ_ONLY = struct.pack("=4Q", 1, 0, 0, 0)
_TEMPORARY = ("/tmp", "/dev/shm")
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    **{f"/dev/std{name}": f"/proc/self/fd/{n}" for n, name in enumerate(("in", "out", "err"))},
}

# Commands cannot listen below 1024, so none of their servers will want this port.
_PROXY_PORT = 980
_KINDS = {"user": 0x10000000, "net": 0x40000000, "ipc": 0x08000000, "mnt": 0x00020000}
_SET_INTERFACE_FLAGS, _SET_ADDRESS, _UP, _LOOPBACK_INDEX = 0x8914, 0x8916, 1, 1


class RootView:
    """Planned in the host, and built in a child that has a mount namespace of its own."""

    def __init__(self, policy: Policy) -> None:
        writable = {*open_trees(policy.writes)}
        readable = {*open_trees(policy.reads)}
        self._terminals = policy.terminals and not allows(policy.reads, "/dev/pts")
        devices = [*HARMLESS_DEVICES, *["/dev/tty"] * self._terminals]
        shown = {*readable, *policy.sockets, *policy.listed, *devices}
        self._trees = _outermost(shown, writable - {*devices})
        # A right to a private folder would reach into all that is mounted below it.
        self._private = [
            it
            for it in _TEMPORARY
            if not allows(policy.reads, it)
            and not any(is_within(a, it) or is_within(it, a) for a in policy.listed)
        ]
        mixed = {it for it in mixed_folders(policy.reads) if allows(policy.reads, it)}
        named = map(os.path.realpath, policy.aliases)  # Tools expect the home folder to be there.
        self._folders = {
            folder
            for path in {*map(os.path.dirname, self._trees), *mixed, *self._private, *named}
            for folder in lineage(path)
            if not is_within(folder, *self._trees) and os.path.isdir(folder)
        }
        self._links = dict(self._find_links(policy.aliases, mixed)) | _DEVICE_LINKS
        own = [*self._private, *["/dev/pts", "/dev/tty"] * self._terminals]
        if not policy.listed:  # All that is shown may be read, which takes far fewer rules.
            readable = {list(lineage(it))[-2] for it in readable}
        self.policy = policy._replace(
            reads=dict.fromkeys([*readable, *own], True),
            writes=dict.fromkeys([*writable, *own], True),
        )
        """For Landlock, once the view is built."""

    def build(self) -> None:
        """Make it this process's root. Until then, only relative paths lead into it."""
        os.umask(0o022)
        checked(libc.mount(None, b"/", None, _ALL_PRIVATE, None))
        root = _copy(_HERE, "/", read_only=True)
        _mount_empty("/", "mode=755")
        os.chdir("/..")  # Unlike "/", this steps onto what was mounted there.
        frozen = ["."]
        for folder in sorted(self._folders - {"/"}):
            os.mkdir(f".{folder}")
            if folder in self._private:
                _mount_empty(f".{folder}", "mode=1777,size=25%")
            elif os.path.dirname(folder) in self._private:
                # Or a write beside the workspace would seem to work, and be lost.
                _mount_empty(f".{folder}", "mode=755")
                frozen.append(f".{folder}")
        for path, is_writable in self._trees.items():
            _attach(path, is_writable)
        if self._terminals:
            os.mkdir("./dev/pts")
            checked(libc.mount(b"devpts", b"./dev/pts", b"devpts", _NO_SUID, b"ptmxmode=666"))
            os.symlink("pts/ptmx", "./dev/ptmx")
        for link, target in self._links.items():
            with suppress(FileExistsError):
                os.makedirs(f".{os.path.dirname(link)}", exist_ok=True)
                os.symlink(target, f".{link}")
        _pivot_into(root, frozen)

    def _find_links(self, aliases: Iterable[str], mixed: set[str]) -> Iterator[tuple[str, str]]:
        """Those outside the trees that are open themselves, or lead to something that is shown."""
        links = [link for alias in aliases for link in links_to(alias)]
        for folder in self._folders - {"/dev", *self._private}:
            for link in (entry.path for entry in entries(folder) if entry.is_symlink()):
                real = os.path.realpath(link)
                if real in self._folders or is_within(real, *self._trees):
                    links += links_to(link)
                elif folder in mixed:
                    links.append(link)
        for link in links:
            with suppress(OSError):
                if not is_within(link, *self._trees):
                    yield link, os.readlink(link)


def _outermost(shown: set[str], writable: set[str]) -> dict[str, bool]:
    """Whether each tree to mount is writable. A needless mount would break renames across it."""
    trees: dict[str, bool] = {}
    for path in sorted(shown | writable):
        around = next((trees[it] for it in lineage(path) if it in trees), None)
        if around is None or (path in writable and not around):
            trees[path] = path in writable
    return trees


def _mount_empty(path: str, options: str) -> None:
    flags = _NO_SUID | _NO_DEVICES
    checked(libc.mount(b"tmpfs", os.fsencode(path), b"tmpfs", flags, options.encode()))


def _attach(path: str, is_writable: bool) -> None:
    if (held := open_exactly(path)) is None:
        return
    if not os.path.lexists(place := f".{path}"):
        os.mkdir(place) if stat.S_ISDIR(os.fstat(held).st_mode) else os.mknod(place)
    _put(_copy(held, "", read_only=not is_writable), place)
    os.close(held)


def _pivot_into(root: int, frozen: list[str]) -> None:
    """Lay what was built over a copy of the real root folder, so that `df /` stays true."""
    top = [it for it in entries("/") if not it.is_symlink()]
    names = [it.name for it in top if it.is_dir() or os.path.exists(it.name)]
    for name in names:
        with suppress(FileExistsError):
            os.mkdir(name, 0)
    os.mkdir(stage := ".wakeful-root")
    for folder in frozen:
        syscall(_MOUNT_SETATTR, _HERE, os.fsencode(folder), 0, _READ_ONLY, len(_READ_ONLY))
    _put(root, stage)
    for name in names:
        _put(_copy(_HERE, name, read_only=False), f"{stage}/{name}")
    os.chdir(stage)
    checked(libc.pivot_root(b".", b"."))
    for _ in ("what was built", "the old root"):
        checked(libc.umount2(b".", _DETACH))
    os.chdir("/")


def _copy(folder: int, path: str, *, read_only: bool) -> int:
    """A tree with all that is mounted in it, not yet put anywhere."""
    tree = syscall(_OPEN_TREE, folder, os.fsencode(path), _CLONE | _EMPTY_PATH | _RECURSIVE)
    if read_only:
        syscall(_MOUNT_SETATTR, tree, b"", _EMPTY_PATH | _RECURSIVE, _READ_ONLY, len(_READ_ONLY))
    return tree


def _put(tree: int, place: str) -> None:
    syscall(_MOVE_MOUNT, tree, b"", _HERE, os.fsencode(place), _FROM_DESCRIPTOR)
    os.close(tree)


class Namespaces(NamedTuple):
    """Descriptors, which keep the namespaces alive with no process in them."""

    gateway: int
    """A listener on their loopback."""
    sock_diag: int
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
        for descriptor in (self.gateway, self.sock_diag, self.ruleset, *self.handles):
            os.close(descriptor)


def make_namespaces(policy: Policy) -> Namespaces:
    """Raises OSError where the system does not allow it."""
    view, abi = RootView(policy), landlock.version()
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
    gateway, sock_diag, ruleset, *handles = descriptors
    return Namespaces(gateway, sock_diag, ruleset, handles)


def _set_up(view: RootView, abi: int) -> list[int]:
    user, group = os.geteuid(), os.getegid()
    # In a user namespace, root could not work in a folder that another user owns.
    kinds = {name: flag for name, flag in _KINDS.items() if user or name != "user"}
    checked(libc.unshare(sum(kinds.values())))
    if user:
        maps = {"uid_map": f"{user} {user} 1", "setgroups": "deny", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
    handles = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in kinds]
    gateway = socket.socket()
    _raise_loopback(gateway)
    gateway.bind((b"127.0.0.1", _PROXY_PORT))
    gateway.listen(socket.SOMAXCONN)
    sock_diag = open_sock_diag()
    view.build()
    return [gateway.detach(), sock_diag.detach(), landlock.make_ruleset(view.policy, abi), *handles]


def _raise_loopback(ipv4: socket.socket) -> None:
    """With a second address of each family, or glibc's AI_ADDRCONFIG would not find localhost."""
    fcntl.ioctl(ipv4, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    second = socket.inet_aton("127.0.0.2")
    fcntl.ioctl(ipv4, _SET_ADDRESS, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, second))
    with suppress(OSError), socket.socket(socket.AF_INET6) as ipv6:  # It may be turned off.
        second = socket.inet_pton(socket.AF_INET6, "fe80::1")
        fcntl.ioctl(ipv6, _SET_ADDRESS, struct.pack("16sIi", second, 64, _LOOPBACK_INDEX))
