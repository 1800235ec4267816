"""Accounting for a task's due slots: each becomes a run, or part of a skipped or missed span."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from wakeful.domain.run import Cause, Run, RunStatus
from wakeful.domain.task import Pause, Task, TaskStatus, pause_of_slot, with_backoff
from wakeful.domain.times import MILLISECOND, say_duration
from wakeful.domain.types import Problem
from wakeful.errors import msg

MOST_CATCH_UPS = 25
ONE_OFF_GRACE = timedelta(hours=24)
_ON_TIME = timedelta(minutes=1)

_PAUSED = {
    "paused": msg("The task was paused. Paused time is not caught up."),
    "snoozed": msg("The task was snoozed. Snoozed time is not caught up."),
    "backoff": msg("The model had failed several times in a row, so some slots were left out."),
}
OVERLAP = Problem(
    code="overlap",
    message=msg(
        "The run or check before had not finished, and a task never overlaps itself. Schedule it "
        "less often, or shorten its {--timeout}."
    ),
)
_STILL_QUEUED = Problem(
    code="overlap",
    message=msg(
        "The run before was still waiting to start, for a place or for its model, and stands for "
        "this slot too. If that is common, raise max_concurrent_runs."
    ),
)
_RETRYING = Problem(
    code="overlap",
    message=msg(
        "The run before had failed, and its next attempt stands for this slot too. If that is "
        "common, shorten its {--retry-delay}."
    ),
)


@dataclass(frozen=True)
class Circumstances:
    now: datetime
    awake_since: datetime
    """When the host last started, or woke from sleep."""
    pauses: list[Pause]
    live_runs: int
    """Queued, running and waiting runs, plus a check that is under way."""
    why_busy: Problem


def why_paused(pause: Pause) -> Problem:
    return Problem(code=pause.kind, message=_PAUSED[pause.kind])


def why_busy(live: list[Run]) -> Problem:
    """Why a slot is skipped, while these runs of its task or a check are not over."""
    if any(run.is_next_attempt for run in live):
        return _RETRYING
    run = next((run for run in live if run.waiting), None)
    if run is None or run.waiting is None:
        return _STILL_QUEUED if live and all(run.is_fresh for run in live) else OVERLAP
    if run.waiting.kind == "model":
        message = msg("The run before, {id}, was waiting for its model's provider.", id=run.id)
    else:
        message = msg(
            "The run before, {id}, was waiting for an answer: {question}",
            id=run.id,
            question=run.waiting.question,
        )
    return Problem(code="overlap", message=message)


def without_question(why: Problem) -> Problem:
    """For an alert, which may go where a hold keeps a model's words from."""
    said, waited, _ = why.message.partition(" waiting for an answer")
    is_quoting = why.code == OVERLAP.code and waited
    return Problem(code=why.code, message=f"{said}{waited}.") if is_quoting else why


def account(task: Task, given: Circumstances) -> list[Run]:
    """Give the rows for every slot that is due, oldest first, and move the task past them."""
    return list(_DueSlots(task, given).rows())


def abandon(task: Task, slot: datetime, now: datetime) -> Run:
    """The row for a slot that was waiting out its jitter or a snooze when the task changed."""
    task.last_slot = slot
    message = msg("The task was stopped or rescheduled before this slot's jitter had passed.")
    if task.snoozed_until and slot < task.snoozed_until:
        message = msg("The task was stopped or rescheduled while this slot was snoozed.")
    return _span(
        task, slot, slot, RunStatus.SKIPPED, Problem(code="task_changed", message=message), now
    )


def upcoming(
    task: Task, pauses: list[Pause], count: int, before: datetime | None = None
) -> list[datetime]:
    """The next times at which the task will run, jitter and pauses considered."""
    schedule, spec = task.schedule, task.spec
    slot = task.next_slot if task.status is TaskStatus.RUNNING else None
    if spec.max_executions is not None:
        count = min(count, spec.max_executions - task.executions)
    pauses = with_backoff(task, pauses)
    times: list[datetime] = []
    while slot is not None and len(times) < count and (before is None or slot < before):
        if pause := pause_of_slot(slot, task, pauses):
            slot = pause.until and _first_beyond(task, slot, pause.until)
        else:
            times.append(task.due(slot))
            slot = schedule.after(slot) if len(times) < count else None
    return times


def _first_beyond(task: Task, slot: datetime, end: datetime) -> datetime | None:
    """The next slot that may run, when `slot` is in a pause that lasts until `end`."""
    if task.snoozed_until and slot < task.snoozed_until:
        last = task.schedule.last(slot, end - MILLISECOND)
        if last > slot and task.put_off_to(last):
            return last
    return task.schedule.after(end - MILLISECOND)


class _DueSlots:
    def __init__(self, task: Task, given: Circumstances) -> None:
        self._task = task
        self._spec = task.spec
        self._schedule = task.schedule
        self._given = given
        self._pauses = with_backoff(task, given.pauses)

    def rows(self) -> Iterator[Run]:
        task, now = self._task, self._given.now
        if task.next_slot is None or self._due(task.next_slot) > now:
            return
        final = self._schedule.last(task.next_slot, now)
        if self._due(final) > now:  # Its jitter or its snooze has yet to pass.
            final = self._schedule.last(task.next_slot, final - MILLISECOND)

        while (first := task.next_slot) is not None and first <= final:
            pause = pause_of_slot(first, task, self._pauses)
            changes = [pause.until] if pause else self._pause_starts(first)
            ends = [change - MILLISECOND for change in changes if change is not None]
            last = self._schedule.last(first, min([final, *ends]))
            if last > first and task.put_off_to(last):  # It gets a turn of its own.
                last = self._schedule.last(first, last - MILLISECOND)
            if pause:
                yield self._span(first, last, RunStatus.SKIPPED, why_paused(pause))
            else:
                yield from self._unpaused(first, last, may_run=last == final)
            task.last_slot, task.next_slot = last, self._schedule.after(last)

    def _pause_starts(self, after: datetime) -> list[datetime | None]:
        return [p.since for p in self._pauses if p.applies_to(self._task) and p.since > after]

    def _unpaused(self, first: datetime, last: datetime, *, may_run: bool) -> Iterator[Run]:
        given, policy = self._given, self._spec.missed
        over = self._spec.deadline is not None and self._spec.deadline + _ON_TIME <= given.now
        prompt = self._due(last) >= max(given.awake_since, given.now - _ON_TIME)
        on_time = prompt and (first == last or policy == "skip")
        chosen = []
        if may_run and not over:
            chosen = [last] if on_time else self._catch_ups(first, last)

        if not chosen or chosen[0] > first:
            through = self._schedule.last(first, chosen[0] - MILLISECOND) if chosen else last
            yield self._span(first, through, RunStatus.MISSED, self._why_missed(first))
        for slot in chosen:
            # A one-off has no later slot, so it waits behind a trial run instead.
            waits = (policy == "all" and not on_time) or (
                self._spec.is_one_off and not self._spec.condition
            )
            if given.live_runs and not waits:
                yield self._span(slot, slot, RunStatus.SKIPPED, given.why_busy)
            elif on_time:
                yield self._task.new_run(Cause.SCHEDULE, slot, slot=slot)
            else:
                run = self._task.new_run(Cause.CATCH_UP, slot, slot=slot)
                run.covers_from = slot if policy == "all" else first
                yield run

    def _catch_ups(self, first: datetime, last: datetime) -> list[datetime]:
        """The latest slots that the task's policy and grace allow, oldest first."""
        most = max(0, MOST_CATCH_UPS - self._given.live_runs) if self._spec.missed == "all" else 1
        grace = self._grace()
        return [
            slot
            for slot in islice(self._backwards(first, last), most)
            if grace is None or self._given.now - self._due(slot) <= grace
        ][::-1]

    def _backwards(self, first: datetime, last: datetime) -> Iterator[datetime]:
        yield last
        while last > first:
            last = self._schedule.last(first, last - MILLISECOND)
            yield last

    def _grace(self) -> timedelta | None:
        if self._spec.grace is not None:
            return self._spec.grace
        if self._spec.missed == "skip":
            return -MILLISECOND
        return ONE_OFF_GRACE if self._spec.is_one_off else None

    def _why_missed(self, first: datetime) -> Problem:
        policy = {
            "once": msg("{--missed} once makes up for the latest slot only"),
            "skip": msg("{--missed} skip makes up for none"),
            "all": msg(
                "{--missed} all makes up for the latest {n} slots at most", n=MOST_CATCH_UPS
            ),
        }[self._spec.missed]
        if (grace := self._grace()) is not None and grace >= timedelta(0):
            limit = msg("no slot runs more than its {--grace} of {n} late", n=say_duration(grace))
            alone = self._spec.is_one_off or self._spec.missed == "skip"
            policy = limit if alone else msg("{policy}, and {limit}", policy=policy, limit=limit)
        if self._due(first) >= self._given.awake_since:
            cause = msg("The host was up but stalled, as by a full disk (see `wakeful host logs`)")
            why = msg("{cause}; {policy}.", cause=cause, policy=policy)
            return Problem(code="host_stalled", message=why)
        why = msg("The host was down or asleep; {policy}.", policy=policy)
        return Problem(code="host_down", message=why)

    def _due(self, slot: datetime) -> datetime:
        return self._task.due(slot)

    def _span(self, first: datetime, last: datetime, status: RunStatus, why: Problem) -> Run:
        return _span(self._task, first, last, status, why, self._given.now)


def _span(
    task: Task, first: datetime, last: datetime, status: RunStatus, why: Problem, now: datetime
) -> Run:
    run = task.new_run(Cause.SCHEDULE, first, slot=first)
    run.session_id = None
    run.count, run.through = task.schedule.count(first, last), last
    run.status, run.error, run.finished_at = status, why, now
    return run
