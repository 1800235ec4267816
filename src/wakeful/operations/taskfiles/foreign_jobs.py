"""A job of another scheduler, as its caller has read it, and the task that it becomes."""

import asyncio
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from wakeful.domain.choices import FilePath, Short
from wakeful.domain.cron import without_idle_steps
from wakeful.domain.ids import digest
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.times import format_duration
from wakeful.domain.types import Model
from wakeful.errors import WakefulError
from wakeful.operations.declare import DECLARED, Call
from wakeful.operations.taskfiles.batches import Wanted, check_all
from wakeful.operations.tasks.authoring import AddTask

_ADD = next(it for it in DECLARED if it.input is AddTask)
_MOVING = ("startAt", "maxExecutions", "tz", "workspace")  # With each run, or with the flags.


class ForeignJob(Model):
    key: Short
    where: Short
    name: Short
    read_from: FilePath | None = None
    """Its file and machine, or else its scheduler's name, if it has one."""
    choices: dict[str, Any] = {}
    """The keys of `task add`."""
    paused: bool = False
    losses: list[str] = []
    doubts: list[str] = []
    notes: list[str] = []
    channels: dict[Short, str] = {}
    """Those that it delivers to, each with the shape of the URL to add it with."""

    def digest(self) -> str:
        """Another when the job has been edited."""
        settled = {key: it for key, it in self.choices.items() if key not in _MOVING}
        return digest(json.dumps(settled, sort_keys=True))

    def losing(self, loss: str, **choices: object) -> Self:
        changed = {"choices": self.choices | choices, "losses": [*self.losses, loss]}
        return self.model_copy(update=changed)


@dataclass(frozen=True)
class Converted:
    given: AddTask
    task: Task

    def notes_on(self, job: ForeignJob) -> list[str]:
        theirs, ours = job.choices.get("cron"), self.task.spec.cron
        if ours is None or ours.split() == str(theirs).split():
            return job.notes
        return [*job.notes, f"A step of {theirs!r} is never taken, so it is written as {ours!r}."]


async def convert(
    call: Call, jobs: Iterable[ForeignJob], defaults: dict[str, Any]
) -> dict[str, Converted | WakefulError]:
    """By key, each job's task or why it can have none. Nothing is stored."""
    results: dict[str, Converted | WakefulError] = {}
    least = format_duration(call.engine.parts.settings.get().min_interval)
    while jobs := list(jobs):
        results |= await _checked(call, jobs, defaults)
        jobs = filter(None, (_eased(job, results[job.key], least) for job in jobs))
    return results


async def _checked(
    call: Call, jobs: list[ForeignJob], defaults: dict[str, Any]
) -> dict[str, Converted | WakefulError]:
    """As `task add` checks, but for channels that are still to be added."""
    worded = await asyncio.to_thread(lambda: {it.key: _worded(it, defaults) for it in jobs})
    valid = {key: it for key, it in worded.items() if isinstance(it, AddTask)}
    wanted = [Wanted(key, it, enable=False) for key, it in valid.items()]
    checked = worded | dict(zip(valid, await check_all(call, wanted), strict=True))

    def result(job: ForeignJob) -> Converted | WakefulError:
        if isinstance(task := checked[job.key], WakefulError):
            return _in_its_terms(job, task)
        assert isinstance(task, Task)
        task.spec.losses = list(job.losses)
        task.spec.deliver = list(job.channels) or task.spec.deliver
        task.status = TaskStatus.STOPPED if job.paused else task.status
        return Converted(valid[job.key], task)

    return {job.key: result(job) for job in jobs}


def _worded(job: ForeignJob, defaults: dict[str, Any]) -> Model | WakefulError:
    fixed = {"name": job.name, "origin": defaults["origin"]}
    fixed |= {"deliver": []} if job.channels else {}
    try:
        # `task add` refuses a step that is never taken. An imported job keeps the slots it had.
        if isinstance(cron := job.choices.get("cron"), str):
            fixed["cron"] = without_idle_steps(cron)
        return _ADD.validate(defaults | job.choices | fixed)
    except WakefulError as error:
        return error


def _in_its_terms(job: ForeignJob, refusal: WakefulError) -> WakefulError:
    if refusal.code == "time_in_past" and "at" in job.choices:
        return WakefulError(
            refusal.code, "Its one time, {choices}, has passed.", choices=job.choices["at"]
        )
    return refusal


def _eased(job: ForeignJob, result: Converted | WakefulError, least: str) -> ForeignJob | None:
    """The job without what was refused, which is a loss. None if there is nothing to give up."""
    code = result.code if isinstance(result, WakefulError) else None
    every, delay = job.choices.get("every"), job.choices.get("jitter")
    if code == "interval_too_short" and every != least:
        return job.losing(
            f"It runs every {least}, not every {every}: that is min_interval. "
            "Lower that setting or add a watch, then change --every.",
            every=least,
        )
    if code == "jitter_too_long" and delay:
        loss = f"Its random delay of {delay} would reach the next slot, so it has none."
        return job.losing(loss, jitter=None)
    return None
