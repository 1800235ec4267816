"""What Linux sets up once for all the commands of a run: namespaces, a broker, or both."""

import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from wakeful.sandbox.kernel import landlock
from wakeful.sandbox.kernel.broker import Broker, Handler
from wakeful.sandbox.kernel.connections import Connections
from wakeful.sandbox.kernel.door import LOOPBACK, Door
from wakeful.sandbox.kernel.launch import Launch
from wakeful.sandbox.kernel.lender import Lender
from wakeful.sandbox.kernel.linux import restriction
from wakeful.sandbox.kernel.metadata import change_metadata
from wakeful.sandbox.kernel.namespaces import make_namespaces
from wakeful.sandbox.kernel.orphans import adopt_orphans, needs_ancestry
from wakeful.sandbox.kernel.seccomp import Limits
from wakeful.sandbox.kernel.terminals import open_terminal, with_terminals
from wakeful.sandbox.kernel.tier import find_tier
from wakeful.sandbox.network.reach import Reach
from wakeful.sandbox.policy import Policy


class Enclosure:
    """All but `open` blocks, so use it off the event loop."""

    def __init__(self, policy: Policy, reach: Reach | None) -> None:
        self._policy, self._tier = policy, find_tier()
        self._held = ExitStack()
        self._broker: Broker | None = None
        self._spaces = make_namespaces(policy) if self._tier.namespaces else None
        self.is_guarded = not self._spaces
        self.listener: socket.socket | None = None
        """For the door, if commands are to have a network."""
        if self._spaces:
            self._held.callback(self._spaces.close)
        if reach is not None and self._spaces:
            self.listener = socket.socket(fileno=os.dup(self._spaces.door))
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
        if self._limits.needs_broker and not self._spaces and needs_ancestry():
            adopt_orphans()

    def open(self, door: Door | None) -> None:
        if not self._limits.needs_broker:
            return
        handlers: dict[str, Handler] = {"ioctl": open_terminal}
        lender = Lender() if self._limits.lends_sockets else None
        if lender:
            self._held.callback(lender.close)
            handlers |= {"socket": lender.lend, "bind": lender.before_bind}
        if self._limits.brokers_connections:
            by_landlock = landlock.version() >= landlock.SOCKETS_SINCE
            connections = Connections(
                door,
                self._spaces.diagnosis if self._spaces else None,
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
