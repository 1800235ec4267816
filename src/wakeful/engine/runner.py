"""Carrying one started run through preflight, its runtime and verification to its settlement."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from wakeful.config.masking import Masker
from wakeful.config.models import credentials
from wakeful.domain.run import Outcome, Result, RunStatus
from wakeful.domain.times import format_duration, format_time
from wakeful.engine.parts import Parts
from wakeful.engine.preflight import Preflight, preflight
from wakeful.engine.recorder import RunRecorder
from wakeful.engine.settle import INTERRUPTED, Started, settle, wait_for_model
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Books
from wakeful.processes.environment import child_environment
from wakeful.processes.scope import Scope
from wakeful.runtimes.protocol import Job
from wakeful.runtimes.script import run_command

log = logging.getLogger(__name__)

_SETTLE_RETRY = 1.0


@dataclass
class LiveRun:
    started: Started
    recorder: RunRecorder
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    halted: Outcome | None = None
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

    def launch(self, started: Started) -> None:
        parts = self._parts
        live = LiveRun(started, RunRecorder(parts.ledger, parts.clock, started.run, started.task))
        scope = parts.supervisor.scope()
        live.work = asyncio.create_task(self._work(live, scope))
        live.settled = asyncio.create_task(self._see_through(live, scope))
        self.live[started.run.id] = live

    def holder_of(self, token: str) -> LiveRun | None:
        """The run whose token this is. A token dies when its run's work ends."""
        for live in self.live.values():
            if secrets.compare_digest(live.token.encode(), token.encode()):
                return None if live.work.done() else live
        return None

    async def halt(self, run_ids: Collection[str], outcome: Outcome) -> None:
        """End these runs, and return when their processes are gone and they are settled."""
        ending = [self.live[run_id] for run_id in run_ids if run_id in self.live]
        for live in ending:
            live.halt(outcome)
        await asyncio.gather(*(asyncio.shield(live.settled) for live in ending))

    async def finished(self) -> None:
        if self.live:
            await asyncio.wait([live.settled for live in self.live.values()])

    async def close(self) -> None:
        self._closing = True
        await self.halt(list(self.live), INTERRUPTED)

    async def _see_through(self, live: LiveRun, scope: Scope) -> None:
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
            await scope.close()
            await self._settle(live, _outcome(live))
        except Exception:
            log.exception("Run %s could not be settled; the next start will do it", run.id)
        finally:
            if self.live.get(run.id) is live:  # A run put back may have been started again.
                del self.live[run.id]
            self._on_settled()

    async def _work(self, live: LiveRun, scope: Scope) -> Outcome:
        parts, run, spec = self._parts, live.started.run, live.started.task.spec
        checked, live.recorder.mask = await asyncio.to_thread(self._check, live)
        if checked.problems:
            message = " ".join(problem.message for problem in checked.problems)
            return Outcome.of(RunStatus.BLOCKED, checked.problems[0].code, message)
        job = Job(
            run=run,
            spec=spec,
            now=parts.clock.now(),
            last_run=live.started.last_run,
            env=child_environment(spec.path, checked.granted | self._own_variables(live)),
            folder=Path(parts.home.path("output", run.task_id, run.id)),
            mask=live.recorder.mask,
            scope=scope,
            record=live.recorder,
        )
        return await _verified(job, await parts.runtimes[spec.runtime].run(job))

    def _check(self, live: LiveRun) -> tuple[Preflight, Masker]:
        parts = self._parts
        checked = preflight(live.started.task, parts.runtimes, parts.secrets)
        keys = credentials(parts.settings.get(), parts.secrets)
        return checked, Masker([*checked.secret_values, *keys, parts.owner_token, live.token])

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
        outcome = _masked(outcome, live.recorder.mask)
        wait = parts.settings.get().offline_wait

        def finish(books: Books) -> None:
            store_rest(books)
            if outcome.error is not None and outcome.error.code == "offline":
                wait_for_model(books, parts.clock, run, outcome.error, wait)
            else:
                settle(books, parts.clock, run, outcome)

        while True:
            try:
                await parts.ledger.write(finish)
                break
            except LedgerFault:
                if self._closing:
                    raise
                self._on_settled()  # The dispatcher then finds the fault too, and reports it.
                await asyncio.sleep(_SETTLE_RETRY)
        said = outcome.error.code if outcome.error else outcome.result and outcome.result.status
        log.info("Run %s of %s: %s (%s)", run.id, run.task_id, outcome.status, said or "no result")


def _outcome(live: LiveRun) -> Outcome:
    if live.work.cancelled():
        return live.halted or INTERRUPTED
    if (error := live.work.exception()) is None:
        return live.work.result()
    if isinstance(error, OSError):
        return Outcome.of(RunStatus.FAILED, "system_error", f"The system refused: {error}.")
    log.error("Run %s broke", live.started.run.id, exc_info=error)
    message = f"Wakeful itself failed ({type(error).__name__}). See `wakeful host logs`."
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


def _masked(outcome: Outcome, mask: Masker) -> Outcome:
    result, error = outcome.result, outcome.error
    return Outcome(
        outcome.status,
        result and result.model_copy(update={"summary": mask(result.summary)}),
        outcome.output and mask(outcome.output),
        error and error.model_copy(update={"message": mask(error.message)}),
    )
