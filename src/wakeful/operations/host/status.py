"""The host as a whole: how it is, and holidays."""

import os
from collections.abc import Collection
from datetime import timedelta

from wakeful import __version__
from wakeful.domain.choices import Origin, Short
from wakeful.domain.compose import clean_tag
from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.run import OpenQuestion
from wakeful.domain.slots import upcoming
from wakeful.domain.task import Pause
from wakeful.domain.times import parse_time, say_time
from wakeful.domain.types import Instant, Model, Problem, option
from wakeful.errors import WakefulError
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers.origin import default_zone
from wakeful.operations.declare import Call, Nothing, operation
from wakeful.operations.host.persistence import Persistence, persistence
from wakeful.operations.host.questions import open_questions

_NEXT_SHOWN = 5
_LATELY = timedelta(days=1)
_UNFINISHED = (
    DeliveryStatus.HELD,
    DeliveryStatus.QUEUED,
    DeliveryStatus.UNKNOWN,
    DeliveryStatus.FAILED,
)


class PauseView(Model):
    tag: str | None
    since: Instant
    until: Instant | None


class DispatcherView(Model):
    alive: bool
    last_pass_at: Instant | None
    problem: Problem | None


class NextRun(Model):
    task_id: str
    name: str
    at: Instant


class Downtime(Model):
    since: Instant
    until: Instant


class Status(Model):
    version: str
    host: str
    url: str
    pid: int
    started_at: Instant
    home: str
    ledger: str
    model: str | None
    dispatcher: DispatcherView
    persistence: Persistence
    warnings: list[str]
    questions: list[OpenQuestion] = []
    last_downtime: Downtime | None = None
    """If it ended within the last day."""
    tasks: dict[str, int] = {}
    failing: int = 0
    """Tasks whose latest run or check went wrong."""
    runs: dict[str, int] = {}
    deliveries: dict[str, int] = {}
    next: list[NextRun] = []
    pauses: list[PauseView] = []


class PauseTasks(Model):
    tag: Short | None = option("Only the tasks with this tag (default: all).", "TAG")
    until: Short | None = option("Resume by itself at this time.", "TIME")
    origin: Origin | None = None


class ResumeTasks(Model):
    tag: Short | None = option("End only this tag's pause (default: every pause).", "TAG")


class Pauses(Model):
    changed: bool
    pauses: list[PauseView]
    warnings: list[str] = []


@operation("status", "wakeful status", reads=True)
async def status(call: Call, given: Nothing) -> Status:
    """Say whether the dispatcher is alive, what needs you, and what is next.

    The CLI exits 1 if nothing can fire.
    """
    engine, parts = call.engine, call.engine.parts
    trouble = engine.dispatcher.trouble
    try:
        counted = await engine.ledger.read(lambda tx: _count(call, tx))
    except LedgerFault as fault:
        counted, trouble = {}, Problem(code=fault.code, message=fault.message)
    return Status(
        version=__version__,
        host=parts.name,
        url=parts.url,
        pid=os.getpid(),
        started_at=engine.started_at,
        home=parts.home.folder,
        ledger=engine.ledger.where,
        model=parts.settings.get().model,
        dispatcher=DispatcherView(
            alive=trouble is None, last_pass_at=engine.dispatcher.last_pass_at, problem=trouble
        ),
        persistence=persistence(parts.home),
        warnings=engine.warnings(),
        **counted,
    )


def _count(call: Call, tx: Reader) -> dict[str, object]:
    now = call.engine.clock.now()
    pauses = tx.pauses.since(now)
    coming = [
        NextRun(task_id=task.id, name=task.spec.name, at=at)
        # With a pause, the soonest slots may not be the soonest runs.
        for task in tx.tasks.coming(200 if pauses else 2 * _NEXT_SHOWN)
        for at in upcoming(task, pauses, 1)
    ]
    down = tx.history.downtimes(now - _LATELY, now, 1)
    return {
        "last_downtime": Downtime(since=down[0].at, until=down[0].through) if down else None,
        "questions": open_questions(call, tx),
        "tasks": tx.tasks.counts(),
        "failing": count_failing(tx, None),
        "runs": tx.runs.live_counts(),
        "deliveries": tx.deliveries.counts(*_UNFINISHED),
        "next": sorted(coming, key=lambda run: run.at)[:_NEXT_SHOWN],
        "pauses": _views(pauses),
    }


def count_failing(tx: Reader, agents: Collection[str] | None) -> int:
    unseeing = tx.tasks.count(Filter(agents=agents, only_check_fails=True))
    return unseeing + tx.news.count_unseen("trouble", agents)


@operation("pause", 'wakeful pause --tag work --until "2027-08-16 07:00"', fails=("time_in_past",))
async def pause(call: Call, given: PauseTasks) -> Pauses:
    """Pause scheduled runs, for a holiday.

    Live runs finish, and `task run-now` still works. Paused slots are recorded as skipped, and are
    not caught up.
    """
    clock, zone = call.engine.clock, default_zone(given.origin)
    tag = None if given.tag is None else clean_tag(given.tag)
    until = None if given.until is None else parse_time(given.until, zone, clock.now())

    def write(tx: Transaction) -> Pauses:
        now = clock.now()
        if until is not None and until <= now:
            raise WakefulError("time_in_past", "{time} has passed.", time=say_time(until, zone))
        earlier = [pause for pause in tx.pauses.since(now) if pause.tag == tag]
        tx.pauses.end(tag, now)
        tx.pauses.add(Pause(tag, now, until))
        unused = tag is not None and not tx.tasks.page(1, None, Filter(tag=tag)).items
        return Pauses(
            changed=[pause.until for pause in earlier] != [until],
            pauses=_views(tx.pauses.since(now)),
            warnings=[f"No task has the tag {tag!r}."] if unused else [],
        )

    return await call.engine.write(write)


@operation("resume", "wakeful resume")
async def resume(call: Call, given: ResumeTasks) -> Pauses:
    """End a pause. Tasks go on from their next slot."""
    tag = None if given.tag is None else clean_tag(given.tag)

    def write(tx: Transaction) -> Pauses:
        now = call.engine.clock.now()
        ending = [pause for pause in tx.pauses.since(now) if tag in (None, pause.tag)]
        for pause in ending:
            tx.pauses.end(pause.tag, now)
        tx.tasks.hurry_events(now)
        return Pauses(changed=bool(ending), pauses=_views(tx.pauses.since(now)))

    return await call.engine.write(write)


def _views(pauses: list[Pause]) -> list[PauseView]:
    return [PauseView.of(pause) for pause in pauses]
