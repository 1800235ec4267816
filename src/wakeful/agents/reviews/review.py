"""A built-in review is an ordinary task, with this watch and this runtime."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from wakeful.activation.check import Check
from wakeful.agents.reviews.news import read_news, unread
from wakeful.config.home import Home
from wakeful.domain.run import Outcome, Result, RunStatus
from wakeful.domain.spec import TaskSpec
from wakeful.domain.times import format_time
from wakeful.domain.types import Problem, new_id
from wakeful.domain.verdict import Event, Handoff, Reason, Verdict
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader
from wakeful.runtimes.protocol import Job
from wakeful.runtimes.registry import Runtimes

_NOTHING_NEW = "Nothing new to review"


@dataclass
class ReviewWatch:
    ledger: Ledger

    async def check(self, check: Check) -> Verdict:
        def count_unread(tx: Reader) -> int:
            task = tx.tasks.get(check.task_id)
            records, sessions = unread(tx, task, check.checked_at) if task else ([], [])
            return len(records) + len(sessions)

        if not (count := await self.ledger.read(count_unread)):
            return Verdict(decision="quiet", reason=Reason(code="unchanged", message=_NOTHING_NEW))
        # The id is new each time, so that what a failed run left unread is not taken for a repeat.
        event = Event(id=new_id("review"), kind="review", occurred_at=format_time(check.checked_at))
        return Verdict(
            decision="activate",
            reason=Reason(code="unreviewed", message=f"{count} to review"),
            event=event,
            handoff=Handoff(summary=f"{count} to review"),
        )


@dataclass
class ReviewRuntime:
    """Runs the task's own runtime with the review's evidence and tools."""

    home: Home
    ledger: Ledger
    runtimes: Runtimes
    now: Callable[[], datetime]
    share_files: Callable[[], Awaitable[None]]

    def check(self, spec: TaskSpec) -> list[Problem]:
        return self.runtimes[spec.runtime].check(spec)

    def vet(self, spec: TaskSpec) -> None:
        self.runtimes[spec.runtime].vet(spec)

    def warm(self, spec: TaskSpec) -> None:
        self.runtimes[spec.runtime].warm(spec)

    async def close(self) -> None:
        """It holds nothing of its own."""

    async def run(self, job: Job) -> Outcome:
        """It finds its news itself, so that a run by hand or a retry has the same limits."""
        from wakeful.agents.reviews.filing import Filing
        from wakeful.agents.reviews.learning import Learning

        ledger, runtime = self.ledger, self.runtimes[job.spec.runtime]
        if (task := await ledger.read(lambda tx: tx.tasks.get(job.run.task_id or ""))) is None:
            return await runtime.run(job)
        if not (news := await ledger.read(lambda tx: read_news(tx, task, job.now))):
            return Outcome(RunStatus.COMPLETED, Result(status="success", summary=_NOTHING_NEW))
        kind = Learning if task.spec.review == "self" else Filing
        desk = kind(self.home, ledger, self.now, job.mask, task, job.run.id, news)
        limit = f"This run may make {desk.most_changes} changes."
        told = "\n\n".join(
            [job.briefing.current, limit, job.mask(await ledger.read(desk.background))]
        )
        outcome = await runtime.run(
            replace(
                job,
                # A secret may have been stored since a transcript was.
                evidence=[replace(it, text=job.mask(it.text)).as_evidence(job.now) for it in news],
                briefing=replace(job.briefing, current=told.strip()),
                host_tools=desk.tools(),
            )
        )
        with suppress(WakefulError, OSError):  # The fleet says so, and tries again.
            await self.share_files()  # So that any host can undo what it changed.
        if outcome.result is not None and outcome.result.status == "success":
            through = {item.id: item.through for item in news}
            await ledger.write(lambda tx: tx.reviews.mark_read(task.id, through, self.now()))
        return outcome
