"""A run while it works."""

import asyncio
import secrets
from dataclasses import dataclass, field

from wakeful.domain.run import Outcome
from wakeful.engine.preparing.worktree import Worktree
from wakeful.engine.running.recorder import RunRecorder
from wakeful.engine.running.start import Started
from wakeful.ledger.faults import LedgerFault
from wakeful.processes.scope import Scope
from wakeful.sandbox.run import Sandbox


@dataclass
class LiveRun:
    started: Started
    recorder: RunRecorder
    scope: Scope
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    halted: Outcome | None = None
    worktree: Worktree | None = None
    sandbox: Sandbox | None = None
    unverified: Outcome | None = None
    stored: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when it is settled, or when `fault` has first prevented that."""
    fault: LedgerFault | None = None
    work: asyncio.Task[Outcome] = field(init=False)
    settled: asyncio.Task[None] = field(init=False)

    def halt(self, outcome: Outcome) -> None:
        """End the work with this outcome, unless it already has one."""
        if self.halted is None:
            self.halted = outcome
            self.work.cancel()
