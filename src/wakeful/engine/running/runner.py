"""Carrying one started run through preflight, its runtime and verification to its settlement."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wakeful.config.masking import Masker
from wakeful.domain.run import WORKLESS, OpenQuestion, Outcome, Result, RunStatus
from wakeful.domain.times import format_duration
from wakeful.domain.types import Problem
from wakeful.engine.checking.checks import Checks
from wakeful.engine.checking.readings import is_readable, trial_evidence
from wakeful.engine.checking.reviews import review
from wakeful.engine.parts import Parts
from wakeful.engine.preparing.job import Toolkit, make_job, output_folder
from wakeful.engine.running.live import LiveRun
from wakeful.engine.running.recorder import RunRecorder
from wakeful.engine.running.settle import INTERRUPTED, settle, wait_for_model
from wakeful.engine.running.start import Started
from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.transaction import Transaction
from wakeful.processes.capture import Capture
from wakeful.runtimes.protocol import LONGEST_OUTPUT, Job
from wakeful.runtimes.script import run_command

log = logging.getLogger(__name__)

_TIDY_SECONDS = 60


class Runner:
    def __init__(
        self, parts: Parts, checks: Checks, toolkit: Toolkit, on_room: Callable[[], None]
    ) -> None:
        self._parts = parts
        self._checks = checks
        self._toolkit = toolkit
        self._on_room = on_room
        self._closing = False
        self.live: dict[str, LiveRun] = {}

    def launch(self, started: Started) -> LiveRun:
        parts = self._parts
        recorder = RunRecorder(parts, started, on_waiting=self._on_room)
        live = LiveRun(started, recorder, parts.supervisor.scope())
        live.work = asyncio.create_task(self._work(live))
        live.settled = asyncio.create_task(self._see_through(live))
        self.live[started.run.id] = live
        if cut_off := parts.company.cut_off:  # The host stood still just after the commit.
            live.halt(cut_off)
        return live

    def questions(self) -> list[OpenQuestion]:
        return [
            OpenQuestion(
                run_id=run_id,
                session_id=live.started.run.session_id,
                name=live.started.spec.name,
                text=asked.text,
            )
            for run_id, live in self.live.copy().items()  # A reader's thread may be asking.
            if (asked := live.recorder.question)
        ]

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
                message = msg(
                    "{message} The run has ended, and will be recorded then.",
                    message=live.fault.message,
                )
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
        run, timeout = live.started.run, live.started.spec.timeout
        too_long = Outcome.of(
            RunStatus.FAILED,
            "timeout",
            msg(
                "The run was ended after its {--timeout} of {duration}. Raise that, or read "
                "`wakeful run logs` to see where it hung.",
                duration=format_duration(timeout),
            ),
        )
        try:
            await asyncio.wait([live.work], timeout=timeout.total_seconds())
            if not live.work.done():
                live.halt(too_long)
                await asyncio.wait([live.work])
            await self._tidy(live)
            await self._settle(live, _outcome(live))
        except Exception:
            log.exception("Run %s could not be settled; the next start will do it", run.id)
        finally:
            if self.live.get(run.id) is live:  # A run put back may have been started again.
                del self.live[run.id]
            live.stored.set()
            self._on_room()

    async def _work(self, live: LiveRun) -> Outcome:
        parts = self._parts
        try:
            if live.started.spec.prompt is not None:
                live.recorder.require_budget()
            if live.started.is_trial and is_readable(live.started.spec):
                live.started.evidence[:] = await trial_evidence(parts, self._checks, live.started)
            job = await make_job(parts, live, self._toolkit)
        except WakefulError as error:
            return Outcome.of(RunStatus.BLOCKED, error.code, error.message)
        if live.started.task is not None:
            if job.spec.review:
                return await review(parts, live.started.task, job)
            parts.warm_channels(job.spec)
        live.unverified = await parts.runtimes[job.spec.runtime].run(job)
        return await _verified(job, live.unverified)

    async def _tidy(self, live: LiveRun) -> None:
        await live.scope.close()
        if live.worktree is not None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIDY_SECONDS):
                    if await live.worktree.remove_if_saved():
                        live.recorder.note_worktree(None)
            await live.scope.close()

    async def _settle(self, live: LiveRun, outcome: Outcome) -> None:
        parts, run = self._parts, live.recorder.run
        store_rest = await live.recorder.rest()
        outcome = _fit_to_store(outcome, live.recorder.mask, output_folder(parts, live.started))
        wait = parts.settings.get().offline_wait

        def finish(tx: Transaction) -> None:
            if not store_rest(tx):
                return
            if outcome.error is not None and outcome.error.code == "offline":
                wait_for_model(tx, parts, run, outcome.error, wait)
            else:
                settle(tx, parts, run, outcome)
                if live.started.comments and outcome.status not in WORKLESS:
                    given = [comment.id for comment in live.started.comments]
                    tx.comments.mark_given(given, run.id, run.session_id)

        def delayed(fault: LedgerFault) -> None:
            live.fault = fault
            live.stored.set()
            if self._closing:
                raise fault
            self._on_room()  # The dispatcher then finds the fault too, and reports it.

        await parts.ledger.write_with_retry(finish, delayed)
        said = outcome.error.code if outcome.error else outcome.result and outcome.result.status
        log.info(
            "Run %s of %s: %s (%s)",
            run.id,
            live.started.owner_id,
            outcome.status,
            said or "no result",
        )


def _outcome(live: LiveRun) -> Outcome:
    if live.work.cancelled():
        halted = live.halted or INTERRUPTED
        if live.unverified is None or halted.error is None:
            return halted
        message = msg(
            "Its work was done, but not its {--verify}. {message}", message=halted.error.message
        )
        error = Problem(code=halted.error.code, message=message)
        return Outcome(halted.status, output=live.unverified.output, error=error)
    if (raised := live.work.exception()) is None:
        return live.work.result()
    if isinstance(raised, OSError):
        return Outcome.of(
            RunStatus.FAILED, "system_error", msg("The system refused: {raised}.", raised=raised)
        )
    log.error("Run %s broke", live.started.run.id, exc_info=raised)
    message = msg(
        "Wakeful itself failed ({name}). See `wakeful host logs`.", name=type(raised).__name__
    )
    return Outcome.of(RunStatus.FAILED, "internal_error", message)


async def _verified(job: Job, outcome: Outcome) -> Outcome:
    failed = outcome.result is not None and outcome.result.status == "failure"
    if job.spec.verify is None or outcome.status is not RunStatus.COMPLETED or failed:
        return outcome
    await job.record.about_to_act()
    job.record.log("note", f"Verifying: {job.spec.verify}")
    verdict, _ = await run_command(job, job.spec.verify, "verify")
    if verdict.status == "success":
        return outcome
    summary = f"Verification failed. {verdict.summary}"
    return replace(outcome, result=Result(status="failure", summary=summary), harmless=False)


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
