"""Reading a watch's target with nothing at stake: as the watch is made, and for a trial."""

import asyncio

from wakeful.activation.conclude import say_target
from wakeful.domain.evidence import Evidence
from wakeful.domain.run import Cause
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.times import format_time
from wakeful.domain.trigger import CheckFailed
from wakeful.domain.trigger_state import Reading, evidence_of
from wakeful.domain.types import Problem
from wakeful.domain.verdict import Handoff
from wakeful.engine.checking.checks import Checks
from wakeful.engine.checking.verdicts import note_refusals
from wakeful.engine.parts import Parts
from wakeful.engine.running.start import Started
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Transaction

SECONDS_FOR_FIRST_READING = 10
_NOT_THIS_HOST = ("no_host", "workspace_missing")


def is_readable(spec: TaskSpec) -> bool:
    """A detector is not: whatever else it does, it really does."""
    return spec.watch is not None and not spec.review


async def read_first(parts: Parts, checks: Checks, task: Task) -> None:
    """Note in the task what its new watch reads, or why it cannot."""
    text, error, now = None, None, parts.clock.now()
    refusal: CheckFailed | None = None
    try:
        async with asyncio.timeout(SECONDS_FOR_FIRST_READING):
            text = (await checks.rehearse(task.id)).reading
    except TimeoutError:
        message = msg(
            "No answer came in {seconds_for_first_reading} s. A check waits longer.",
            seconds_for_first_reading=SECONDS_FOR_FIRST_READING,
        )
        error = Problem(code="watch_timeout", message=message)
    except WakefulError as failure:
        if parts.company.is_fleet and failure.code in _NOT_THIS_HOST:
            return  # The host that can take the task reads it at its first check.
        error = Problem.of(failure)
        refusal = failure if isinstance(failure, CheckFailed) else None

    def note(task: Task) -> None:
        task.state.note_reading(text, now)
        if error is not None:
            task.state.last_reading = Reading(text="", cut=False, read_at=now, error=error)

    def store(tx: Transaction) -> None:
        if (stored := tx.tasks.get(task.id)) and stored.spec.watch == task.spec.watch:
            note(stored)
            tx.tasks.save(stored)
            note_refusals(tx, stored, refusal.connections if refusal else [], now)

    note(task)
    await parts.ledger.write(store)


async def trial_evidence(parts: Parts, checks: Checks, started: Started) -> list[Evidence]:
    """Any news that a real check would find now, and the whole reading. Raises CheckFailed."""
    run, watch = started.run, started.spec.watch
    assert run.task_id is not None
    assert watch is not None
    checked, now = await checks.rehearse(run.task_id), parts.clock.now()
    news = evidence_of(checked.verdict, now)
    summary = f"{say_target(watch, parts.mask)}: all that the watch reads now"
    reading = Evidence(
        event_id=checked.invocation_id,
        event_kind=f"watch.{watch.kind}",
        occurred_at=format_time(now),
        detected_at=now,
        reason_code="reading",
        handoff=Handoff(summary=summary, text=checked.reading),
    )
    evidence = [news, reading] if news else [reading]

    def store(tx: Transaction) -> None:
        if not tx.events.of_run(run.id):  # It is read again each time its model is tried.
            for item in evidence:
                tx.events.add(started.owner_id, Cause.DETECTOR, item, run_id=run.id, owed=False)

    await parts.ledger.write(store)
    return evidence
