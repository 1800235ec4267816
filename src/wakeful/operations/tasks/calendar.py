"""The slots of many tasks over some days: what became of those that are past, and those to come."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from wakeful.domain.choices import Whereabouts
from wakeful.domain.cleaning import clean_tag
from wakeful.domain.slots import upcoming
from wakeful.domain.task import Pause, Task, TaskStatus
from wakeful.domain.times import MILLISECOND, parse_time
from wakeful.domain.types import Duration, Instant, Model, Short, option
from wakeful.errors import WakefulError
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers.origin import default_zone
from wakeful.operations.declare import Call, operation

MOST_TASKS = 60
MOST_SLOTS = 300
MOST_IN_A_DAY = 4
"""A task with more is named once, as frequent, and its slots are not listed."""
_FURTHEST = timedelta(days=366)


class AskCalendar(Model):
    from_: Short | None = option("The first day (default: today).", "DATE", alias="from")
    days: int = option("How many days (default: 7).", "N", default=7, ge=1, le=42)
    tz: Short | None = option("The zone that days begin in (default: yours).", "ZONE")
    tag: Short | None = option("Only tasks with this tag.", "TAG")
    query: Short | None = option("Only tasks with this in the name, prompt or script.", "TEXT")
    origin: Whereabouts = None


class Slot(Model):
    at: Instant
    task_id: str
    name: str
    outcome: str = "planned"
    """Or `snoozed`, or its run's status, or `failure` for a run that completed with that result."""
    run_id: str | None = None
    count: int = 1


class Day(Model):
    date: str
    slots: list[Slot]


class FrequentTask(Model):
    task_id: str
    name: str
    schedule: str
    cron: str | None
    every: Duration | None
    active_hours: str | None
    snoozed_until: Instant | None = None


class Calendar(Model):
    tz: str
    days: list[Day]
    frequent: list[FrequentTask]
    complete: bool
    """False if tasks were left out. Those that are shown have all of their slots."""


@operation(
    "task calendar",
    "--from 2027-03-01 --days 14 --tag work",
    reads=True,
    fails=("time_invalid", "zone_unknown"),
)
def calendar(call: Call, given: AskCalendar, tx: Reader) -> Calendar:
    """List each day's slots, for the tasks of all workspaces.

    A task with more than 4 slots a day is named once instead. It shows the newest 60 tasks and
    about 300 slots at most; `complete` says whether that was all.
    """
    now, zone = call.now(), ZoneInfo(default_zone(given.origin, given.tz))
    # Noon, as some zones have days with no midnight.
    first = parse_time(f"{given.from_ or 'today'} 12:00", zone.key, now).astimezone(zone).date()
    dates = [first + timedelta(days=n) for n in range(given.days)]
    start, end = _midnight(first, zone), _midnight(dates[-1] + timedelta(days=1), zone)
    if start > now + _FURTHEST:
        raise WakefulError("time_invalid", "The calendar looks a year ahead. Use `task preview`.")
    tag = clean_tag(given.tag) if given.tag else None
    which = Filter(tag=tag, text=given.query, agents=call.agents, slots_within=(start, end))
    page, pauses = tx.tasks.page(MOST_TASKS, None, which), tx.pauses.since(now)
    slots: list[Slot] = []
    frequent, complete = [], page.next_cursor is None
    for task in page.items:
        if len(slots) >= MOST_SLOTS:
            complete = False
            break
        if (own := _slots(tx, task, pauses, start, end)) is None:
            words, until = task.schedule.describe(), task.snooze_end(max(now, start))
            frequent.append(
                FrequentTask.of(task.spec, task_id=task.id, schedule=words, snoozed_until=until)
            )
        slots += own or ()
    days = {day: Day(date=day.isoformat(), slots=[]) for day in dates}
    for slot in sorted(slots, key=lambda it: (it.at, it.name)):
        if day := days.get(slot.at.astimezone(zone).date()):  # Jitter may push one out.
            day.slots.append(slot)
    return Calendar(tz=zone.key, days=[*days.values()], frequent=frequent, complete=complete)


def _slots(
    tx: Reader, task: Task, pauses: list[Pause], start: datetime, end: datetime
) -> list[Slot] | None:
    """A task's past and planned slots in the period, or None if there are too many to list."""
    schedule, name = task.schedule, task.spec.name
    since = max(start, task.created_at) - MILLISECOND
    soon = list(islice(schedule.starting(schedule.after(since)), MOST_IN_A_DAY + 1))
    packed = len(soon) > MOST_IN_A_DAY and soon[-1] - soon[0] < timedelta(hours=23)
    if packed and soon[0] < end and task.status is TaskStatus.RUNNING:
        return None
    most = MOST_IN_A_DAY * ((end - start).days + 1)
    slots = [
        Slot(
            at=run.scheduled_at,
            task_id=task.id,
            name=name,
            outcome="failure" if run.result and run.result.status == "failure" else run.status,
            run_id=run.id,
            count=run.count,
        )
        for run in tx.runs.of_slots(task.id, start, end, most + 1)
    ]
    coming = upcoming(_as_at(task, start), pauses, most + 1, before=end)
    slots += [Slot(at=at, task_id=task.id, name=name) for at in coming]
    snoozed = islice(_snoozed(task, start, end), most + 1)
    slots += [Slot(at=at, task_id=task.id, name=name, outcome="snoozed") for at in snoozed]
    return slots if len(slots) <= most else None


def _snoozed(task: Task, start: datetime, end: datetime) -> Iterable[datetime]:
    """The slots of the period that a snooze will skip."""
    if task.snoozed_until is None or task.next_slot is None:
        return ()
    end, schedule = min(end, task.snoozed_until), task.schedule
    first = task.next_slot if task.next_slot >= start else schedule.after(start - MILLISECOND)
    return takewhile(lambda it: it < end and not task.put_off_to(it), schedule.starting(first))


def _as_at(task: Task, moment: datetime) -> Task:
    """The task as it will be at `moment`, if each slot until then has a run."""
    if (
        task.next_slot is None
        or max(task.next_slot, task.snoozed_until or task.next_slot) >= moment
    ):
        return task
    slot, executions = task.schedule.after(moment - MILLISECOND), task.executions
    if slot and task.spec.max_executions and task.spec.condition is None:
        executions += task.schedule.count(task.next_slot, slot) - 1
    return replace(task, next_slot=slot, executions=executions)


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
