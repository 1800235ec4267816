"""The runs that are working on this host."""

import asyncio
import secrets
from dataclasses import dataclass, field

from wakeful.domain.run import OpenQuestion, Outcome
from wakeful.engine.preparing.worktree import Worktree
from wakeful.engine.running.recorder import RunRecorder
from wakeful.engine.transitions.start import Started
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


class LiveRuns(dict[str, LiveRun]):
    """By id. The runner adds and removes them; anyone may look."""

    def __init__(self) -> None:
        super().__init__()

    def questions(self) -> list[OpenQuestion]:
        return [
            OpenQuestion(
                run_id=run_id,
                session_id=live.started.run.session_id,
                name=live.started.spec.name,
                text=asked.text,
            )
            for run_id, live in self.copy().items()  # A reader's thread may be asking.
            if (asked := live.recorder.question)
        ]

    def holder_of(self, token: str) -> LiveRun | None:
        """The run whose token this is. A token dies when its run's work ends."""
        for live in self.values():
            if secrets.compare_digest(live.token.encode(), token.encode()):
                return None if live.work.done() else live
        return None
