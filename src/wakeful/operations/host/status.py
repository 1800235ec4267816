"""The host's status, and pausing and resuming all of its tasks."""

import os
from collections.abc import Collection
from datetime import timedelta

from wakeful import __version__
from wakeful.config.home import Home
from wakeful.config.settings import LiveSettings
from wakeful.delivery.listener_health import chat_problems
from wakeful.delivery.routes import Routes
from wakeful.domain.choices import Origin
from wakeful.domain.cleaning import clean_tag
from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.run import OpenQuestion, Run
from wakeful.domain.slots import upcoming
from wakeful.domain.task import Pause
from wakeful.domain.times import parse_time, say_time
from wakeful.domain.types import Instant, Model, Problem, Short, option
from wakeful.engine.commands import Commands
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.engine import Engine
from wakeful.engine.identity import Identity
from wakeful.engine.transitions import pauses
from wakeful.engine.transitions.places import Places
from wakeful.engine.upkeep.persistence import MARK, outlook
from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers.origin import default_zone
from wakeful.operations.declare import Call, Nothing, operation

_QUESTIONS_SHOWN = 20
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


class Persistence(Model):
    outlives_logout: bool
    outlives_reboot: bool
    meaning: str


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
    """Those with the least time left. `task overview` counts them all."""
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


def persistence(home: Home) -> Persistence:
    """Whether this host will outlive a logout and a reboot."""
    return Persistence.model_validate(outlook(home, managed=MARK in os.environ))


def sees_host(call: Call) -> bool:
    """Deliveries, spending and conversations are the whole host's, and need a scope to read it."""
    may_read = call.token is None or not {"read", "admin"}.isdisjoint(call.token.scopes)
    return may_read and call.agents is None


def open_questions(call: Call, tx: Reader, limit: int) -> tuple[list[OpenQuestion], int]:
    """The first of the questions that the caller may see, and how many there are."""
    if call.token and {"read", "tasks", "admin"}.isdisjoint(call.token.scopes):
        return [], 0
    ids, count = tx.overview.asking(limit, call.agents, turns=sees_host(call))
    shown = [
        OpenQuestion(
            run_id=run.id,
            session_id=run.session_id,
            name=_name_of(tx, run),
            text=run.question.question or "",
        )
        for run in map(tx.runs.get, ids)
        if run and run.question
    ]
    return shown, count


def _name_of(tx: Reader, run: Run) -> str:
    if run.task_id:
        return tx.tasks.names([run.task_id]).get(run.task_id, "")
    session = tx.sessions.get(run.session_id or "")
    return session.title if session else ""


@operation("status", reads=True)
async def status(
    call: Call,
    given: Nothing,
    identity: Identity,
    home: Home,
    ledger: Ledger,
    settings: LiveSettings,
    dispatcher: Dispatcher,
    engine: Engine,
    places: Places,
    routes: Routes,
) -> Status:
    """Say whether the dispatcher is alive, what needs you, and what is next.

    The CLI exits 1 if nothing can fire.
    """
    trouble = dispatcher.trouble

    def read(tx: Reader) -> tuple[dict[str, object], list[str]]:
        chats = chat_problems(tx, routes, call.now()) if sees_host(call) else []
        starved = [line.message for line in places.starved(tx)]
        return _count(call, tx), [*starved, *(it.named for it in chats)]

    try:
        counted, warnings = await ledger.read(read)
    except LedgerFault as fault:
        counted, warnings, trouble = {}, [], Problem.of(fault)
    return Status(
        version=__version__,
        host=identity.name,
        url=identity.url,
        pid=os.getpid(),
        started_at=identity.started_at,
        home=home.folder,
        ledger=ledger.where,
        model=settings.get().model,
        dispatcher=DispatcherView(
            alive=trouble is None, last_pass_at=dispatcher.last_pass_at, problem=trouble
        ),
        persistence=persistence(home),
        warnings=[*engine.warnings(), *warnings],
        **counted,
    )


def _count(call: Call, tx: Reader) -> dict[str, object]:
    now = call.now()
    paused = tx.pauses.since(now)
    coming = [
        NextRun(task_id=task.id, name=task.spec.name, at=at)
        # With a pause, the soonest slots may not be the soonest runs.
        for task in tx.tasks.coming(200 if paused else 2 * _NEXT_SHOWN)
        for at in upcoming(task, paused, 1)
    ]
    down = tx.history.downtimes(now - _LATELY, now, 1)
    return {
        "last_downtime": Downtime(since=down[0].at, until=down[0].through) if down else None,
        "questions": open_questions(call, tx, _QUESTIONS_SHOWN)[0],
        "tasks": tx.tasks.counts(),
        "failing": count_failing(tx, None),
        "runs": tx.runs.live_counts(),
        "deliveries": tx.deliveries.counts(*_UNFINISHED),
        "next": sorted(coming, key=lambda run: run.at)[:_NEXT_SHOWN],
        "pauses": _views(paused),
    }


def count_failing(tx: Reader, agents: Collection[str] | None) -> int:
    failing_checks = tx.tasks.count(Filter(agents=agents, only_check_fails=True))
    return failing_checks + tx.news.count_unseen("trouble", agents)


@operation("pause", '--tag work --until "2027-08-16 07:00"', fails=("time_in_past",))
async def pause(call: Call, given: PauseTasks, commands: Commands) -> Pauses:
    """Pause scheduled runs, for a holiday.

    Live runs finish, and `task run-now` still works. Paused slots are recorded as skipped, and are
    not caught up.
    """
    zone = default_zone(given.origin)
    tag = None if given.tag is None else clean_tag(given.tag)
    until = None if given.until is None else parse_time(given.until, zone, call.now())

    def write(tx: Transaction) -> Pauses:
        now = call.now()
        if until is not None and until <= now:
            raise WakefulError(
                "time_in_past", "{time} has passed.", field="until", time=say_time(until, zone)
            )
        unused = tag is not None and not tx.tasks.page(1, None, Filter(tag=tag)).items
        return Pauses(
            changed=pauses.pause(tx, tag, until, now),
            pauses=_views(tx.pauses.since(now)),
            warnings=[msg("No task has the tag {tag!r}.", tag=tag)] if unused else [],
        )

    return await commands.write(write)


@operation("resume")
def resume(call: Call, given: ResumeTasks, tx: Transaction) -> Pauses:
    """End a pause. Tasks go on from their next slot."""
    tag = None if given.tag is None else clean_tag(given.tag)

    now = call.now()
    return Pauses(changed=pauses.resume(tx, tag, now), pauses=_views(tx.pauses.since(now)))


def _views(paused: list[Pause]) -> list[PauseView]:
    return [PauseView.of(pause) for pause in paused]
