"""Carrying one started run through preflight, its runtime and verification to its settlement."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from wakeful.config.masking import Masker
from wakeful.domain.run import Outcome, Result, Run, RunStatus
from wakeful.domain.times import format_duration, format_time
from wakeful.domain.types import Problem
from wakeful.engine.parts import Parts
from wakeful.engine.preflight import preflight
from wakeful.engine.recorder import RunRecorder
from wakeful.engine.settle import INTERRUPTED, Started, settle, wait_for_model
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Books
from wakeful.processes.capture import Capture
from wakeful.processes.environment import child_environment
from wakeful.processes.scope import Scope
from wakeful.runtimes.protocol import LONGEST_OUTPUT, Job
from wakeful.runtimes.script import run_command

log = logging.getLogger(__name__)


@dataclass
class LiveRun:
    started: Started
    recorder: RunRecorder
    scope: Scope
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    halted: Outcome | None = None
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


class Runner:
    def __init__(self, parts: Parts, on_settled: Callable[[], None]) -> None:
        self._parts = parts
        self._on_settled = on_settled
        self._closing = False
        self.live: dict[str, LiveRun] = {}

    def launch(self, started: Started) -> LiveRun:
        parts = self._parts
        recorder = RunRecorder(parts, started.run, started.task)
        live = LiveRun(started, recorder, parts.supervisor.scope())
        live.work = asyncio.create_task(self._work(live))
        live.settled = asyncio.create_task(self._see_through(live))
        self.live[started.run.id] = live
        return live

    def holder_of(self, token: str) -> LiveRun | None:
        """The run whose token this is. A token dies when its run's work ends."""
        for live in self.live.values():
            if secrets.compare_digest(live.token.encode(), token.encode()):
                return None if live.work.done() else live
        return None

    async def halt(self, run_ids: Collection[str], outcome: Outcome) -> None:
        """End these runs, and return when they are gone and settled. Raises if they cannot be."""
        ending = [self.live[run_id] for run_id in run_ids if run_id in self.live]
        for live in ending:
            live.halt(outcome)
        for live in ending:
            await live.stored.wait()
            if live.fault is not None and not live.settled.done():
                message = f"{live.fault.message} The run has ended, and will be recorded then."
                raise LedgerFault(live.fault.code, message)

    async def finished(self) -> None:
        if self.live:
            await asyncio.wait([live.settled for live in self.live.values()])

    async def close(self) -> None:
        self._closing = True
        for live in self.live.values():
            live.halt(INTERRUPTED)
        await self.finished()

    async def _see_through(self, live: LiveRun) -> None:
        run, timeout = live.started.run, live.started.task.spec.timeout
        too_long = Outcome.of(
            RunStatus.FAILED,
            "timeout",
            f"The run was ended after its --timeout of {format_duration(timeout)}. "
            "Raise that, or read `wakeful run logs` to see where it hung.",
        )
        try:
            await asyncio.wait([live.work], timeout=timeout.total_seconds())
            if not live.work.done():
                live.halt(too_long)
                await asyncio.wait([live.work])
            await live.scope.close()
            await self._settle(live, _outcome(live))
        except Exception:
            log.exception("Run %s could not be settled; the next start will do it", run.id)
        finally:
            if self.live.get(run.id) is live:  # A run put back may have been started again.
                del self.live[run.id]
            live.stored.set()
            self._on_settled()

    async def _work(self, live: LiveRun) -> Outcome:
        parts, run, spec = self._parts, live.started.run, live.started.task.spec
        checked = await asyncio.to_thread(preflight, live.started.task, parts)
        live.recorder.mask = checked.masker(live.token)
        if checked.problems:
            message = " ".join(problem.message for problem in checked.problems)
            return Outcome.of(RunStatus.BLOCKED, checked.problems[0].code, message)
        parts.warm_channels(spec)
        job = Job(
            run=run,
            spec=spec,
            message=spec.prompt or "",
            now=parts.clock.now(),
            last_run=live.started.last_run,
            evidence=live.started.evidence,
            env=child_environment(spec.path, checked.granted | self._own_variables(live)),
            folder=self._folder(run),
            mask=live.recorder.mask,
            scope=live.scope,
            record=live.recorder,
        )
        live.unverified = await parts.runtimes[spec.runtime].run(job)
        return await _verified(job, live.unverified)

    def _folder(self, run: Run) -> Path:
        return Path(self._parts.home.path("output", run.task_id, run.id))

    def _own_variables(self, live: LiveRun) -> dict[str, str]:
        run, last = live.started.run, live.started.last_run
        times = {
            "WAKEFUL_SCHEDULED_AT": run.scheduled_at,
            "WAKEFUL_LAST_RUN_AT": last and last.started_at,
            "WAKEFUL_CATCH_UP_FROM": run.covers_from,
        }
        return {
            "WAKEFUL_URL": self._parts.url,
            "WAKEFUL_API_TOKEN": live.token,
            "WAKEFUL_TASK_ID": run.task_id,
            "WAKEFUL_RUN_ID": run.id,
            "WAKEFUL_RUN_CAUSE": run.cause,
            **{name: format_time(moment) for name, moment in times.items() if moment},
        }

    async def _settle(self, live: LiveRun, outcome: Outcome) -> None:
        parts, run = self._parts, live.recorder.run
        store_rest = await live.recorder.rest()
        outcome = _fit_to_store(outcome, live.recorder.mask, self._folder(run))
        wait = parts.settings.get().offline_wait

        def finish(books: Books) -> None:
            store_rest(books)
            if outcome.error is not None and outcome.error.code == "offline":
                wait_for_model(books, parts, run, outcome.error, wait)
            else:
                settle(books, parts, run, outcome)

        def delayed(fault: LedgerFault) -> None:
            live.fault = fault
            live.stored.set()
            if self._closing:
                raise fault
            self._on_settled()  # The dispatcher then finds the fault too, and reports it.

        await parts.ledger.insist(finish, delayed)
        said = outcome.error.code if outcome.error else outcome.result and outcome.result.status
        log.info("Run %s of %s: %s (%s)", run.id, run.task_id, outcome.status, said or "no result")


def _outcome(live: LiveRun) -> Outcome:
    if live.work.cancelled():
        halted = live.halted or INTERRUPTED
        if live.unverified is None or halted.error is None:
            return halted
        message = f"Its work was done, but not its --verify. {halted.error.message}"
        error = Problem(code=halted.error.code, message=message)
        return Outcome(halted.status, output=live.unverified.output, error=error)
    if (raised := live.work.exception()) is None:
        return live.work.result()
    if isinstance(raised, OSError):
        return Outcome.of(RunStatus.FAILED, "system_error", f"The system refused: {raised}.")
    log.error("Run %s broke", live.started.run.id, exc_info=raised)
    message = f"Wakeful itself failed ({type(raised).__name__}). See `wakeful host logs`."
    return Outcome.of(RunStatus.FAILED, "internal_error", message)


async def _verified(job: Job, outcome: Outcome) -> Outcome:
    failed = outcome.result is not None and outcome.result.status == "failure"
    if job.spec.verify is None or outcome.status is not RunStatus.COMPLETED or failed:
        return outcome
    job.record.log("note", f"Verifying: {job.spec.verify}")
    verdict, _ = await run_command(job, job.spec.verify, "verify")
    if verdict.status == "success":
        return outcome
    summary = f"Verification failed. {verdict.summary}"
    return replace(outcome, result=Result(status="failure", summary=summary))


def _fit_to_store(outcome: Outcome, mask: Masker, folder: Path) -> Outcome:
    def fit(text: str, limit: int, name: str) -> str:
        if len(text) <= limit + 1000:  # With room for the note of a cut already made.
            return mask(text)
        capture = Capture(limit, folder / name, mask)
        capture.feed(text.encode(errors="replace"))
        return capture.close()

    result, error = outcome.result, outcome.error
    return replace(
        outcome,
        result=result
        and result.model_copy(update={"summary": fit(result.summary, 1000, "summary")}),
        output=outcome.output and fit(outcome.output, LONGEST_OUTPUT, "output"),
        error=error and error.model_copy(update={"message": fit(error.message, 4000, "error")}),
    )
