"""What Linux sets up once for all the commands of a run: namespaces, a broker, or both."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial

from wakeful.sandbox.kernel import landlock
from wakeful.sandbox.kernel.broker import Broker, Handler
from wakeful.sandbox.kernel.connections import Connections, SocketLender
from wakeful.sandbox.kernel.file_calls import change_metadata, open_terminal, with_terminals
from wakeful.sandbox.kernel.gateway import LOOPBACK, Gateway
from wakeful.sandbox.kernel.launch import Launch
from wakeful.sandbox.kernel.libc import prctl
from wakeful.sandbox.kernel.linux import restriction
from wakeful.sandbox.kernel.namespaces import make_namespaces
from wakeful.sandbox.kernel.seccomp import Limits
from wakeful.sandbox.kernel.tier import find_tier
from wakeful.sandbox.network.reach import Reach
from wakeful.sandbox.policy import Policy
from wakeful.sandbox.repository import small_text

_SET_CHILD_SUBREAPER = 36
_LONGEST_WAIT, _PAUSE = 10.0, 0.02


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
