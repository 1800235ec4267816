"""Why a task did or did not fire at some time, in plain words, from the ledger alone."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeful.domain.places import say_pool
from wakeful.domain.run import Cause, Run, RunStatus
from wakeful.domain.slots import upcoming
from wakeful.domain.task import Task, TaskStatus, pause_of_slot
from wakeful.domain.times import MILLISECOND, say_duration, say_time
from wakeful.engine.transitions.waiting import say_wait
from wakeful.ledger.transaction import Reader

_NOT_ENABLED = {
    TaskStatus.TODO: "had not been enabled with `wakeful task run`",
    TaskStatus.STOPPED: "was stopped, and stopped time is not caught up",
    TaskStatus.BLOCKED: "was blocked",
    TaskStatus.DONE: "had ended",
    TaskStatus.ARCHIVED: "was archived",
}
_CHECKED = {
    "quiet": "checked and quiet, so nothing ran",
    "deduplicated": "checked and deduplicated: the event had been handled, so nothing ran",
    "error": "checked, and the check failed",
}


@dataclass(frozen=True)
class Explanation:
    at: datetime
    verdict: str
    """A run's status, a check's outcome, or another word such as no_slot or not_enabled."""
    text: str
    run: Run | None = None


def explain(tx: Reader, task: Task, at: datetime | None, now: datetime) -> Explanation:
    """With no time given, explains the latest slot and says what comes next."""
    explainer = _Explainer(tx, task, now)
    if at is not None:
        return explainer.at(at)
    latest = explainer.at(task.last_slot or now, exactly=True)
    # A run by hand or by an event has no slot.
    others = [explainer.say_held(it) for it in tx.runs.live(task.id) if it.id not in latest.text]
    text = " ".join(filter(None, [latest.text, *others, explainer.outlook()]))
    return Explanation(latest.at, latest.verdict, text, latest.run)


class _Explainer:
    def __init__(self, tx: Reader, task: Task, now: datetime) -> None:
        self._tx = tx
        self._task = task
        self._now = now

    def at(self, moment: datetime, *, exactly: bool = False) -> Explanation:
        # "08:00" means that whole minute, since an interval's slots fall between the seconds.
        precision = timedelta(seconds=1 if moment.second else 60)
        end = moment + (MILLISECOND if exactly or moment.microsecond else precision)
        runs, task_id = self._tx.runs, self._task.id
        before, after = runs.slot_up_to(task_id, moment), runs.slot_after(task_id, moment)
        if checked := self._checked(moment, end):
            return checked
        if before and moment <= (before.through or before.scheduled_at):
            return self._recorded(moment, before)
        if after and after.scheduled_at < end:
            return self._recorded(moment, after)
        if before and before.started_at and moment <= before.started_at < end:
            return self._recorded(moment, before)  # Jitter or a queue moved it to that time.
        verdict, text = self._to_come(moment, end) or self._no_slot(moment, end, before)
        return Explanation(moment, verdict, text)

    def _checked(self, moment: datetime, end: datetime) -> Explanation | None:
        task, checks = self._task, self._tx.checks
        if task.check_slot is not None and moment <= task.check_slot < end:
            said = f"The slot of {self._say(task.check_slot)} is being checked."
            return Explanation(moment, "checking", said)
        span = checks.up_to(task.id, moment)
        if span is None or span.through < moment:
            span, run = (
                checks.after(task.id, moment),
                self._tx.runs.slot_after(task.id, moment - MILLISECOND),
            )
            if span is None or span.first >= end or (run and run.scheduled_at < end):
                return None
        slots = f"The slot of {self._say(span.first)} was"
        if span.count > 1:
            first, last = self._say(span.first), self._say(span.through)
            slots = f"The {span.count:,} slots from {first} to {last} were"
        outcome, why = _CHECKED.get(span.outcome, span.outcome), span.message.rstrip(".")
        said = f"{slots} {outcome} ({span.code}): {why}."
        downtime = self._say_downtime(max(moment, span.first)) if span.outcome == "missed" else None
        return Explanation(moment, span.outcome, " ".join(filter(None, [said, downtime])))

    def outlook(self) -> str:
        task = self._task
        if task.status is not TaskStatus.RUNNING:
            return f"The task's status is now {task.status}. {task.reason or ''}".strip()
        until = task.snooze_end(self._now)
        snoozed = f"It is snoozed until {self._say(until)}. " if until else ""
        if times := upcoming(task, self._tx.pauses.since(self._now), 1):
            what = "check" if task.spec.condition else "run"
            return f"{snoozed}The next {what} is on {self._say(times[0])}."
        if task.next_slot and not until:
            return "It is paused until `wakeful resume`."
        return snoozed.strip() or "No slot is to come."

    def say_held(self, run: Run) -> str | None:
        if run.waiting:
            wait = say_wait(run.id, run.waiting, self._task.spec.tz)
            return f"Its run {run.id} has begun. {wait}"
        is_queued = run.status is RunStatus.QUEUED
        return f"Its run {run.id} is queued. {self._say_holdup(run)}" if is_queued else None

    def _recorded(self, moment: datetime, run: Run) -> Explanation:
        said: list[str | None] = [self._say_fate(run)]
        if run.status is RunStatus.MISSED or run.cause is Cause.CATCH_UP:
            said.append(self._say_downtime(max(moment, run.scheduled_at)))
        if run.status is RunStatus.MISSED:
            following = self._tx.runs.slot_after(self._task.id, run.through or run.scheduled_at)
            if following and following.cause is Cause.CATCH_UP:
                said.append(f"The catch-up run is {following.id} ({following.status}).")
        return Explanation(moment, run.status, " ".join(filter(None, said)), run)

    def _say_fate(self, run: Run) -> str:
        slot, why = f"The slot of {self._say(run.scheduled_at)}", run.error and run.error.message
        if run.through and run.count > 1:
            span = f"from {self._say(run.scheduled_at)} to {self._say(run.through)}"
            return f"It did not fire: the {run.count:,} slots {span} were {run.status}. {why}"
        if run.is_next_attempt:
            again = f"is to have attempt {run.attempt}, as {run.id}"
            return f"It fired. {slot} failed, and {again}. {self._say_holdup(run)}"
        if run.is_fresh:
            return f"{slot} is queued as {run.id}. {self._say_holdup(run)}"
        if run.started_at is None:
            return f"It did not fire. {slot} was {run.status}. {why}"
        late = timedelta(seconds=int((run.started_at - run.scheduled_at).total_seconds()))
        when = f"{say_duration(late)} later" if late > timedelta(0) else "on time"
        kind = "the catch-up run " if run.cause is Cause.CATCH_UP else ""
        fired = f"It fired. {slot} started {when}, as {kind}{run.id}"
        if run.attempt > 1:
            fired = f"It fired. {slot} failed, and had attempt {run.attempt} {when}, as {run.id}"
        if run.status is RunStatus.RUNNING:
            return f"{fired}, which is still running."
        if run.status is RunStatus.QUEUED:
            return f"{fired}, which is queued to go on. {self._say_holdup(run)}"
        if run.waiting:
            return f"{fired}. {say_wait(run.id, run.waiting, self._task.spec.tz)}"
        if why:
            return f"{fired}, which ended as {run.status}. {why}"
        result = f"{run.result.status}: {run.result.summary}" if run.result else "not reported"
        return f"{fired}, which completed. Its result was {result.rstrip('.')}."

    def _say_holdup(self, run: Run) -> str:
        if run.in_line_since:
            return (
                f"All places for {say_pool(run.pool)} are taken (max_concurrent_runs). It has "
                f"waited for one since {self._say(run.in_line_since)}."
            )
        if run.error:
            return run.error.message
        if run.ready_at and run.ready_at > self._now:
            return f"It starts at {self._say(run.ready_at)}."
        live = self._tx.runs.live(self._task.id)
        if (first := max(live, key=lambda it: it.attempt)).id != run.id:
            return f"It waits for the task's earlier run {first.id}."
        if any(it.id != run.id for it in self._tx.runs.live_in(run.session_id or "")):
            return "It waits for its turn in its session."
        return f"It waits for the lock {run.lock}." if run.lock else "It is about to start."

    def _to_come(self, moment: datetime, end: datetime) -> tuple[str, str] | None:
        task = self._task
        if task.next_slot is None:
            return (
                ("no_slot", f"It will not fire. {self.outlook()}") if moment > self._now else None
            )
        slot = (
            task.next_slot
            if task.next_slot >= moment
            else task.schedule.after(moment - MILLISECOND)
        )
        if (wakes := task.snooze_end(self._now)) and task.next_slot < moment <= wakes < end:
            last = task.schedule.last(task.next_slot, wakes)
            slot = last if task.put_off_to(last) else slot
        if slot is None or slot >= end:
            return None
        if pause := pause_of_slot(slot, task, self._tx.pauses.since(slot)):
            until = self._say(pause.until) if pause.until else "`wakeful resume`"
            why = f"it is {pause.kind} until {until}"
            return pause.kind, f"It will not fire at {self._say(slot)}: {why}."
        if task.put_off_to(slot):
            due = self._say(task.due(slot))
            return "snoozed", f"The slot of {self._say(slot)} is snoozed, and will fire at {due}."
        ending = " and the task has runs left" if task.spec.max_executions else ""
        due = self._say(task.schedule.due(slot, task.id))
        return "scheduled", f"It will fire at {due}, if the host is up{ending}."

    def _no_slot(self, moment: datetime, end: datetime, before: Run | None) -> tuple[str, str]:
        task, when = self._task, self._say(moment)
        stood = self._tx.tasks.standing_at(task.id, moment)
        if stood is None:
            created = self._say(task.created_at)
            return "not_created", f"At {when} the task did not exist. It was created {created}."
        if stood.status is not TaskStatus.RUNNING:
            since = f"(since {self._say(stood.at)})"
            said = f"At {when} the task {_NOT_ENABLED[stood.status]} {since}. {stood.reason or ''}"
            return "not_enabled", said.strip()
        unchanged = stood.schedule == task.schedule.describe()
        slot = task.schedule.after(moment - MILLISECOND) if unchanged else None
        if slot and task.last_slot and slot < end and slot <= task.last_slot:
            why = "keep_runs or keep_runs_for has removed its record"
            return "removed", f"{self._say(slot)} was a slot of this task, but {why}."
        hours = task.schedule.hours if unchanged else None
        outside = hours is not None and hours.window(moment)[0] > moment
        sentences = [
            f"{when} is {'outside the active hours' if outside else 'not a slot'} of this task.",
            f"Its schedule{' then' if moment < self._now else ''}: {stood.schedule}.",
            self._say_downtime(moment),
        ]
        if before is not None:
            last = self._say(before.through or before.scheduled_at)
            sentences.append(f"The latest slot before it, {last}, is recorded as {before.status}.")
        return "no_slot", " ".join(filter(None, sentences))

    def _say_downtime(self, moment: datetime) -> str | None:
        down = self._tx.uptime.downtime_at(moment)
        if down is None:
            return None
        return f"The host was down from {self._say(down.last_seen)} to {self._say(down.back_at)}."

    def _say(self, moment: datetime) -> str:
        return say_time(moment, self._task.spec.tz)
