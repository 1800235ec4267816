"""Making tasks of other schedulers' jobs, which the caller has read from their files."""

import asyncio
import shlex
from dataclasses import replace
from typing import Any, Literal

from wakeful.domain import lifecycle
from wakeful.domain.choices import FilePath, Origin, Short
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.times import format_duration
from wakeful.domain.types import Model, option
from wakeful.errors import WakefulError
from wakeful.ledger.sources import Provenance, in_parts
from wakeful.operations.authoring import AddTask
from wakeful.operations.batches import Wanted, check_all, store_all
from wakeful.operations.declare import DECLARED, Call, operation
from wakeful.operations.origin import current_workspace
from wakeful.operations.readiness import obstacles
from wakeful.operations.views import Surroundings, TaskView, task_view

_ADD = next(it for it in DECLARED if it.input is AddTask)
_ENABLED_AT_ONCE = 50  # They share a commit, and runs that are due wait for it.

Made = dict[str, tuple[Wanted, Task] | WakefulError]


class ForeignJob(Model):
    key: Short
    where: Short
    name: Short
    choices: dict[str, Any] = {}
    """The keys of `task add`."""
    paused: bool = False
    losses: list[str] = []
    doubts: list[str] = []
    notes: list[str] = []
    channels: dict[Short, str] = {}
    """Those that it delivers to, each with the shape of the URL to add it with."""


class Import(Model):
    source: Literal["hermes", "openclaw", "crontab", "system-crontab", "yachiyo"] = option(
        "Where the jobs come from. A system crontab has a user column.",
        "SOURCE",
        default=...,
        style="positional",
    )
    jobs: list[ForeignJob] = option(
        "Its job file; - is stdin. Over the API, the jobs as read from that.",
        "FILE",
        default=...,
        style="positional",
        max_length=1000,
    )
    dry_run: bool = option("Show the result, and store nothing.", default=False, style="switch")
    enable: bool = option(
        "Enable each task that is whole, ready and not paused, earlier imports' too.",
        default=False,
        style="switch",
    )
    tz: Short | None = option("The zone of jobs that have none (default: yours).", "ZONE")
    workspace: FilePath | None = option(
        "The folder of the jobs that name none.", "DIR", style="path"
    )
    origin: Origin | None = None


class ImportedTask(TaskView):
    where: str
    """The job's id or line."""
    warnings: list[str]


class Skipped(Model):
    where: str
    name: str
    code: str
    reason: str
    task_id: str | None = None


class Imported(Model):
    dry_run: bool
    items: list[ImportedTask]
    skipped: list[Skipped]


@operation(
    "import",
    "crontab -l | wakeful import crontab - --dry-run",
    fails=("file_unreadable", "import_invalid", "import_too_large", "zone_unknown"),
    slow=True,
)
async def import_jobs(call: Call, given: Import) -> Imported:
    """Make tasks of the jobs in Hermes, OpenClaw, Yachiyo or a crontab.

    Each job becomes a task, or is skipped with the reason. The tasks are not enabled, so that
    nothing fires from two schedulers: stop the other one, then import again with --enable. One
    that lost something on the way has a warning for each loss, and only `task run` enables it.
    A job is imported once, even if its task is deleted later.
    """
    engine, source = call.engine, given.source.removeprefix("system-")
    jobs = {job.key: job for job in given.jobs}
    if len(jobs) < len(given.jobs):
        raise WakefulError("input_invalid", "Two jobs have the same key. Give each its own.")
    known = await engine.ledger.read(lambda books: books.sources.of(source, jobs))
    skipped = {key: _known(jobs[key], it) for key, it in known.items()}

    wanted: dict[str, Wanted] = {}
    new: dict[str, Task] = {}
    fresh = [job for key, job in jobs.items() if key not in known]
    for key, made in (await _make(call, given, source, fresh)).items():
        if isinstance(made, WakefulError):
            skipped[key] = _skip(jobs[key], made.code, made.message)
        else:
            wanted[key], new[key] = made

    waiting = await _waiting(call, jobs, known) if given.enable else {}
    tasks = new | waiting
    blocks = dict(zip(tasks, await obstacles(engine, list(tasks.values())), strict=True))
    needs = {key: _needs(call, jobs[key], task) + blocks[key] for key, task in tasks.items()}
    ready = {
        key
        for key, task in tasks.items()
        if given.enable and not (needs[key] or jobs[key].paused or jobs[key].losses)
    }
    for key in waiting.keys() - ready:
        why = needs[key] + jobs[key].losses or ["The job is paused."]
        skipped[key].code, skipped[key].reason = "not_enabled", " ".join(why)
        del tasks[key]

    if given.dry_run:
        for key in ready:
            lifecycle.enable(tasks[key], engine.clock.now())
    else:
        if new:
            stored = [(replace(wanted[key], enable=key in ready), it) for key, it in new.items()]
            await store_all(call, source, stored)
        for keys in in_parts(ready & waiting.keys(), _ENABLED_AT_ONCE):
            changes = (engine.change(tasks[key].id, lifecycle.enable) for key in keys)
            tasks |= zip(keys, (it.task for it in await asyncio.gather(*changes)), strict=True)

    shown = [(job, tasks[key], needs[key]) for key, job in jobs.items() if key in tasks]
    return Imported(
        dry_run=given.dry_run,
        items=await _views(call, shown),
        skipped=[skipped[key] for key in jobs if key not in tasks],
    )


async def _make(call: Call, given: Import, source: str, jobs: list[ForeignJob]) -> Made:
    """Each job's task, checked as `task add` would, but for channels that are still to be added."""
    made: Made = {}
    # Found once here, since finding it for each job would take most of the import's time.
    here, _ = await call.engine.ledger.read(lambda it: current_workspace(call, it, given.origin))
    defaults = {"tz": given.tz, "workspace": given.workspace or here, "tags": [source]}

    def word(job: ForeignJob) -> Wanted | None:
        choices = defaults | job.choices | {"name": job.name, "origin": given.origin}
        try:
            added = _ADD.validate(choices | ({"deliver": []} if job.channels else {}))
        except WakefulError as error:
            made[job.key] = error
            return None
        assert isinstance(added, AddTask)
        return Wanted(job.key, added, enable=False)

    wanted = await asyncio.to_thread(lambda: list(filter(None, map(word, jobs))))
    for it, checked in zip(wanted, await check_all(call, wanted), strict=True):
        made[it.key] = (it, checked) if isinstance(checked, Task) else checked
    eased = []
    for job in jobs:
        if isinstance(result := made[job.key], tuple):
            task = result[1]
            task.spec.losses = job.losses
            task.spec.deliver = list(job.channels) or task.spec.deliver
            task.status = TaskStatus.STOPPED if job.paused else task.status
        elif _ease(call, job, result):
            eased.append(job)
    return made | await _make(call, given, source, eased) if eased else made


def _ease(call: Call, job: ForeignJob, refusal: WakefulError) -> bool:
    """Give up what Wakeful would refuse, as a loss. False if the job cannot be saved that way."""
    least = format_duration(call.engine.parts.settings.get().min_interval)
    if refusal.code == "interval_too_short" and job.choices.get("every") != least:
        job.losses.append(
            f"It runs every {least}, not every {job.choices.get('every')}: that is min_interval. "
            "Lower that setting or add a watch, then change --every."
        )
        job.choices["every"] = least
        return True
    if refusal.code == "jitter_too_long":
        delay = job.choices.pop("jitter")
        job.losses.append(f"Its random delay of {delay} would reach the next slot, so it has none.")
        return True
    if refusal.code == "time_in_past" and "at" in job.choices:
        refusal.message = f"Its one time, {job.choices['at']}, has passed."
    return False


async def _waiting(
    call: Call, jobs: dict[str, ForeignJob], known: dict[str, Provenance]
) -> dict[str, Task]:
    """The tasks of earlier imports that nobody has enabled yet."""
    keys = {it.task_id: key for key, it in known.items() if it.status is TaskStatus.TODO}
    seen = await call.engine.ledger.read(lambda books: books.task_batches.get(keys))
    found = [it.task for it in seen.values()]
    for task in found:
        job = jobs[keys[task.id]]
        job.losses = task.spec.losses or job.losses
        if task.spec.at and task.spec.at <= call.engine.clock.now():
            job.doubts.append("Its one time has passed. Move it with --at.")
        if task.spec.cron and (zone := str(job.choices.get("tz", task.spec.tz))).lower() != (
            task.spec.tz.lower()
        ):
            job.doubts.append(f"Its task is in {task.spec.tz}, not {zone}. Use `task update --tz`.")
    return {keys[task.id]: task for task in found}


def _needs(call: Call, job: ForeignJob, task: Task) -> list[str]:
    channels = call.engine.parts.routes.channels
    return job.doubts + [
        f"Its channel does not exist yet: `wakeful channel add {name} "
        f"{shlex.quote(job.channels.get(name, 'URL'))}`."
        for name in task.spec.channels
        if channels.get(name) is None
    ]


async def _views(call: Call, shown: list[tuple[ForeignJob, Task, list[str]]]) -> list[ImportedTask]:
    engine, tasks = call.engine, [task for _, task, _ in shown]
    around = await engine.ledger.read(lambda it: Surroundings.read(it, tasks, engine.clock.now()))
    return await asyncio.to_thread(
        lambda: [
            ImportedTask.model_construct(
                **vars(task_view(engine, task, around)),
                where=job.where,
                warnings=[*job.losses, *needs, *job.notes],
            )
            for job, task, needs in shown
        ]
    )


def _known(job: ForeignJob, earlier: Provenance) -> Skipped:
    if earlier.status is None:
        return _skip(job, "task_deleted", "It was imported before, and its task was deleted.")
    why = "It was imported before. Later changes to the job are not copied."
    return _skip(job, "already_imported", why, earlier.task_id)


def _skip(job: ForeignJob, code: str, reason: str, task_id: str | None = None) -> Skipped:
    return Skipped(where=job.where, name=job.name, code=code, reason=reason, task_id=task_id)
