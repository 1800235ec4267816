"""What Linux sets up once for all the commands of a run: namespaces, a broker, or both."""

import errno
import os
import socket
import stat
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial

from wakeful.sandbox.kernel import landlock
from wakeful.sandbox.kernel.broker import HERE, Broker, Call, Handler, closing
from wakeful.sandbox.kernel.connections import Connections, SocketLender
from wakeful.sandbox.kernel.gateway import LOOPBACK, Gateway
from wakeful.sandbox.kernel.launch import Launch
from wakeful.sandbox.kernel.libc import checked, failure, libc, path_of, prctl
from wakeful.sandbox.kernel.linux import restriction
from wakeful.sandbox.kernel.namespaces import make_namespaces
from wakeful.sandbox.kernel.seccomp import Limits
from wakeful.sandbox.kernel.tier import find_tier
from wakeful.sandbox.network.reach import Reach
from wakeful.sandbox.policy import Policy, Rules, allows
from wakeful.sandbox.repository import small_text

_SET_CHILD_SUBREAPER = 36
_LONGEST_WAIT, _PAUSE = 10.0, 0.02

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
# For each call, which of its arguments are the descriptor, the path, the new value and the flags.
_LAYOUTS = {
    **dict.fromkeys(("chmod", "chown", "lchown", "utime", "utimes"), (None, 0, 1, None)),
    **dict.fromkeys(("fchmod", "fchown"), (0, None, 1, None)),
    **dict.fromkeys(("fchmodat", "futimesat"), (0, 1, 2, None)),
    **dict.fromkeys(("fchmodat2", "utimensat"), (0, 1, 2, 3)),
    "fchownat": (0, 1, 2, 4),
}


class Enclosure:
    """Every method but `open` blocks, so call them off the event loop."""

    def __init__(self, policy: Policy, reach: Reach | None) -> None:
        self._policy, self._tier = policy, find_tier()
        self._held = ExitStack()
        self._broker: Broker | None = None
        self._spaces = make_namespaces(policy) if self._tier.namespaces else None
        self.is_guarded = not self._spaces
        self.listener: socket.socket | None = None
        """For the gateway, if commands are to have a network."""
        if self._spaces:
            self._held.callback(self._spaces.close)
        if reach is not None and self._spaces:
            self.listener = socket.socket(fileno=os.dup(self._spaces.gateway))
        elif reach is not None and self._tier.sockets:
            self.listener = socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN)
        self._limits = Limits(
            "none" if not self.listener else "any" if self._spaces else "tcp",
            "free" if self._spaces else "brokered" if self._tier.brokers_files else "refused",
            brokers_connections=bool(self._tier.sockets),
            lends_sockets=self._tier.sockets == "lent",
            brokers_terminals=policy.terminals and not self._spaces and self._tier.brokers_files,
        )
        if self._limits.brokers_terminals:
            self._policy = with_terminals(policy)
        if self._limits.needs_broker and not self._spaces and ptrace_needs_ancestry():
            adopt_orphans()

    def open(self, gateway: Gateway | None) -> None:
        if not self._limits.needs_broker:
            return
        handlers: dict[str, Handler] = {"ioctl": open_terminal}
        lender = SocketLender() if self._limits.lends_sockets else None
        if lender:
            self._held.callback(lender.close)
            handlers |= {"socket": lender.lend, "bind": lender.before_bind}
        if self._limits.brokers_connections:
            by_landlock = landlock.version() >= landlock.SOCKETS_SINCE
            connections = Connections(
                gateway,
                self._spaces.sock_diag if self._spaces else None,
                None if by_landlock else self._policy.sockets,
                lender,
            )
            self._held.callback(connections.close)
            handlers |= {"connect": connections.connect, "listen": connections.listen}
        of_files = partial(change_metadata, self._policy.writes)
        self._broker = Broker(lambda name: handlers.get(name, of_files))
        self._held.callback(self._broker.close)

    def prepare(self, command: Sequence[str], folder: str | None) -> Launch:
        channel = self._broker.channel if self._broker else None
        if not (spaces := self._spaces):
            ruleset = landlock.make_ruleset(self._policy, landlock.version(), connects=False)
            return Launch(command, restriction(ruleset, self._limits, channel), ruleset)
        restrict = restriction(spaces.ruleset, self._limits, channel)

        def enter() -> None:
            spaces.join(os.getcwd() if folder else "/")
            restrict()

        return Launch(command, enter)

    def close(self) -> None:
        self._held.close()


def ptrace_needs_ancestry() -> bool:
    return small_text("/proc/sys/kernel/yama/ptrace_scope").strip() == "1"


@cache
def adopt_orphans() -> None:
    """Keep a command's background processes within the broker's reach.

    Under Yama, as on Ubuntu, a plain user's process may look only into its own descendants. A
    server that a shell leaves behind is no longer one, unless the host adopts it, and reaps it too.
    """
    prctl(_SET_CHILD_SUBREAPER, 1)
    threading.Thread(target=_reap, name="reaper", daemon=True).start()


def _reap() -> None:
    while True:
        with suppress(OSError):  # There is no child, or it has been waited for.
            if ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
                _wait_for_starter_to_reap(ended.si_pid)
                os.waitpid(ended.si_pid, os.WNOHANG)
                continue
        time.sleep(_PAUSE)


def _wait_for_starter_to_reap(pid: int) -> None:
    """The host needs its own children's status. They lead a session, or are in the host's."""
    give_up = time.monotonic() + _LONGEST_WAIT
    while os.getsid(pid) in (pid, os.getsid(0)) and time.monotonic() < give_up:
        time.sleep(_PAUSE)


def change_metadata(writes: Rules, call: Call) -> None:
    """Change a mode, owner or time, only where the command may write. Landlock ignores these."""
    folder_at, path_at, value_at, flags_at = _LAYOUTS[call.name]
    flags = _NO_FOLLOW * (call.name == "lchown") if flags_at is None else call.integer(flags_at)
    folder = HERE if folder_at is None else call.integer(folder_at)
    path = b""
    if path_at is not None and (call.arguments[path_at] or folder == HERE):
        path = call.read_path(call.arguments[path_at])
        if not path and not flags & _EMPTY_PATH:
            raise failure(errno.ENOENT)
    with call.find(folder, path, follow=not flags & _NO_FOLLOW) as held:
        if not _is_writable(writes, held, is_own=not path):
            raise failure(errno.EPERM)
        file = f"/proc/self/fd/{held}"  # This leads to a link itself, and not on to its target.
        if "chown" in call.name:
            os.chown(file, call.integer(value_at), call.integer(value_at + 1))
        elif "chmod" not in call.name:
            checked(libc.utimensat(HERE, file.encode(), _times(call, call.arguments[value_at]), 0))
        elif stat.S_ISLNK(os.fstat(held).st_mode):
            raise failure(errno.ENOTSUP)
        else:
            os.chmod(file, stat.S_IMODE(call.integer(value_at) & 0xFFFF))
    call.answer()


def _is_writable(writes: Rules, held: int, *, is_own: bool) -> bool:
    path, found = path_of(held), os.fstat(held)
    if stat.S_ISCHR(found.st_mode) or stat.S_ISBLK(found.st_mode):
        return False  # Writing to /dev/null is harmless. Changing its mode is not.
    if not found.st_nlink or not os.path.isabs(path):  # It has no name, as a pipe has none.
        return is_own and not path.startswith("anon_inode")
    # On a mount that the command has detached, a file's path is not the one it has here.
    return allows(writes, path) and os.path.samestat(found, os.lstat(path))


def _times(call: Call, address: int) -> bytes | None:
    """As utimensat takes them. None is now."""
    if not address:
        return None
    if call.name == "utime":
        accessed, modified = struct.unpack("=2q", call.read(address, 16))
        return struct.pack("=4q", accessed, 0, modified, 0)
    times = list(struct.unpack("=4q", call.read(address, 32)))
    if call.name != "utimensat":
        times[1::2] = [microseconds * 1000 for microseconds in times[1::2]]
    return struct.pack("=4q", *times)


def with_terminals(policy: Policy) -> Policy:
    devices = dict.fromkeys(map(os.path.realpath, ("/dev/ptmx", "/dev/tty")), True)
    return policy._replace(reads={**policy.reads, **devices}, writes={**policy.writes, **devices})


def open_terminal(call: Call) -> None:
    """Open the far end of a terminal whose near end the command holds, as glibc's openpty asks.

    Access to /dev/pts itself would open the owner's terminals too.
    """
    about, flags = f"fdinfo/{call.integer(0)}", call.integer(2)
    number = call.field(about, "tty-index")
    how = flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY
    with closing(os.open(f"/dev/pts/{number}", how)) as far_end:
        if call.field(about, "tty-index") != number:  # Closed meanwhile, and so maybe another's.
            raise failure(errno.EIO)
        call.give(far_end, flags)
