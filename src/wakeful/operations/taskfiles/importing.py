"""Making tasks of other schedulers' jobs, which the caller has read from their files."""

import asyncio
import json
import shlex
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from wakeful.config.settings import LiveSettings
from wakeful.delivery.routes import Routes
from wakeful.domain import lifecycle
from wakeful.domain.choices import Origin
from wakeful.domain.cleaning import clean_tag
from wakeful.domain.cron import without_idle_steps
from wakeful.domain.ids import digest
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.times import format_duration
from wakeful.domain.types import FilePath, Model, Short, argument, in_batches, option, switch
from wakeful.errors import WakefulError
from wakeful.ledger.tables.task_batches import Provenance
from wakeful.operations.callers.origin import current_workspace
from wakeful.operations.declare import OPERATIONS, Call, operation
from wakeful.operations.taskfiles.batches import Batches
from wakeful.operations.tasks.authoring import AddTask
from wakeful.operations.tasks.receipt import TaskWarnings
from wakeful.operations.tasks.views import Surroundings, TaskView, TaskViews

# These change with each of the job's runs, or with the import's flags, so they are no edit.
_NOT_EDITS = ("startAt", "maxExecutions", "tz", "workspace")
_CHECKS = ("trigger", "watchUrl", "watchCommand")
_ENABLED_AT_ONCE = 50  # They share a commit, and runs that are due wait for it.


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
    """The channels that it delivers to, each with an example of the URL to add it with."""

    def digest(self) -> str:
        """Changes when the job is edited."""
        settled = {key: it for key, it in self.choices.items() if key not in _NOT_EDITS}
        return digest(json.dumps(settled, sort_keys=True))

    def memo(self) -> dict[str, Any]:
        return {"readFrom": self.read_from, "digest": self.digest()}

    def with_loss(self, loss: str, **choices: object) -> Self:
        changed = {"choices": self.choices | choices, "losses": [*self.losses, loss]}
        return self.model_copy(update=changed)


def _as_input(job: ForeignJob, defaults: dict[str, Any]) -> Model | WakefulError:
    fixed = {"name": job.name, "origin": defaults["origin"]}
    fixed |= {"deliver": []} if job.channels else {}
    try:
        # `task add` refuses a step that is never taken. An imported job keeps the slots it had.
        if isinstance(cron := job.choices.get("cron"), str):
            fixed["cron"] = without_idle_steps(cron)
        return OPERATIONS["task add"].validate(defaults | job.choices | fixed)
    except WakefulError as error:
        return error


def _completed(job: ForeignJob, result: object) -> object:
    """Give a checked task what `task add` does not take, or word its refusal for the job."""
    if isinstance(result, Task):
        result.spec.losses = list(job.losses)
        result.spec.deliver = list(job.channels) or result.spec.deliver  # They may not exist yet.
        result.status = TaskStatus.STOPPED if job.paused else result.status
    elif isinstance(result, WakefulError) and result.code == "time_in_past" and "at" in job.choices:
        return WakefulError(result.code, "Its one time, {at}, has passed.", at=job.choices["at"])
    return result


def _cron_notes(job: ForeignJob, spec: TaskSpec) -> list[str]:
    theirs = job.choices.get("cron")
    if spec.cron is None or spec.cron.split() == str(theirs).split():
        return []
    return [f"A step of {theirs!r} is never taken, so it is written as {spec.cron!r}."]


def _without_refused(job: ForeignJob, result: object, least: str) -> ForeignJob | None:
    """The job with a refused interval or jitter given up as a loss. None for any other result."""
    code = result.code if isinstance(result, WakefulError) else None
    every, delay = job.choices.get("every"), job.choices.get("jitter")
    if code == "interval_too_short" and every != least:
        return job.with_loss(
            f"It runs every {least}, not every {every}: that is min_interval. "
            "Lower that setting or add a watch, then change --every.",
            every=least,
        )
    if code == "jitter_too_long" and delay:
        loss = f"Its random delay of {delay} would reach the next slot, so it has none."
        return job.with_loss(loss, jitter=None)
    return None


class Import(Model):
    source: Literal["hermes", "openclaw", "crontab", "system-crontab", "yachiyo"] = argument(
        "Where the jobs come from. A system crontab has a user column.", "SOURCE"
    )
    jobs: list[ForeignJob] = argument(
        "Its job file; - is stdin. Over the API, the jobs as read from that.",
        "FILE",
        max_length=1000,
    )
    dry_run: bool = switch("Show the result, and store nothing.")
    enable: bool = switch(
        "Enable each task that is whole, ready and not paused, earlier imports' too."
    )
    tz: Short | None = option("The zone of jobs that have none (default: yours).", "ZONE")
    workspace: FilePath | None = option(
        "The folder of the jobs that name none.", "DIR", style="path"
    )
    scheduler: Short | None = option(
        "A name for this machine or home, which keeps its jobs apart from another's like them.",
        "NAME",
        flag="from",
    )
    origin: Origin | None = None

    @property
    def tags(self) -> list[str]:
        named = [] if self.scheduler is None else [clean_tag(self.scheduler)]
        return [self.source.removeprefix("system-"), *named]

    @property
    def source_name(self) -> str:
        """The source that the jobs' keys belong to. Each key is imported once from it."""
        return ":".join(self.tags)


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


@dataclass
class _Import:
    """A job whose task is new, or is an earlier import's that nobody has enabled yet."""

    job: ForeignJob
    task: Task
    needs: list[str]
    """What is missing or in doubt, and so keeps it from being enabled."""
    notes: list[str]
    is_new: bool

    @property
    def objections(self) -> list[str]:
        losses = self.task.spec.losses or self.job.losses
        return [*self.needs, *losses] or (["The job is paused."] if self.job.paused else [])


@dataclass
class Importer:
    settings: LiveSettings
    routes: Routes
    batches: Batches
    warnings: TaskWarnings
    views: TaskViews

    async def run(self, call: Call, given: Import) -> Imported:
        jobs = {job.key: job for job in given.jobs}
        if len(jobs) < len(given.jobs):
            raise WakefulError("input_invalid", "Two jobs have the same key. Give each its own.")
        known = await call.read(lambda tx: tx.provenance.of(given.source_name, jobs))
        unknown = [it for it in given.jobs if it.key not in known]
        made = await self._convert(call, given, unknown)
        imports = [
            _Import(job, task, job.doubts, job.notes + _cron_notes(job, task.spec), is_new=True)
            for job in unknown
            if isinstance(task := made[job.key], Task)
        ]
        imports += await _waiting(call, jobs, known) if given.enable else []
        await self._add_needs(imports)

        left_off = {it.job.key: it.objections for it in imports if it.objections and not it.is_new}
        taken = [it for it in imports if it.job.key not in left_off]
        await self._store(call, given, taken)
        items = await self._views(call, taken)

        def skipped(job: ForeignJob) -> Skipped:
            if isinstance(error := made.get(job.key), WakefulError):
                return Skipped.of(job, code=error.code, reason=error.message)
            return _seen_before(job, known[job.key], left_off.get(job.key))

        return Imported(
            dry_run=given.dry_run,
            items=[items[key] for key in jobs if key in items],
            skipped=[skipped(job) for job in given.jobs if job.key not in items],
        )

    async def _convert(
        self, call: Call, given: Import, jobs: list[ForeignJob]
    ) -> dict[str, object]:
        """By key, each job's task or its refusal, as by `task add`. Nothing is stored."""
        # Found once here, since finding it for each job would take most of the import's time.
        here, _ = await call.read(lambda it: current_workspace(call, it, given.origin))
        folder = given.workspace or here
        defaults = {"tz": given.tz, "workspace": folder, "tags": given.tags, "origin": given.origin}
        least = format_duration(self.settings.get().min_interval)
        made: dict[str, object] = {}
        while jobs:
            inputs = await asyncio.to_thread(
                dict, ((it.key, _as_input(it, defaults)) for it in jobs)
            )
            valid = {key: it for key, it in inputs.items() if isinstance(it, AddTask)}
            tasks = await self.batches.check_all(call, valid.values())
            checked = inputs | dict(zip(valid, tasks, strict=True))
            made |= {job.key: _completed(job, checked[job.key]) for job in jobs}
            jobs = [it for job in jobs if (it := _without_refused(job, made[job.key], least))]
        return made

    async def _add_needs(self, imports: list[_Import]) -> None:
        """Add the channels, folders, skills, secrets and models that each lacks."""
        obstacles = await self.warnings.obstacles([it.task for it in imports])
        for it, blocked in zip(imports, obstacles, strict=True):
            missing = [
                f"Its channel does not exist yet: `wakeful channel add {name} "
                f"{shlex.quote(it.job.channels.get(name, 'URL'))}`."
                for name in it.task.spec.channels
                if self.routes.channels.get(name) is None
            ]
            it.needs = [*it.needs, *missing, *blocked]

    async def _store(self, call: Call, given: Import, imports: list[_Import]) -> None:
        """Store the new tasks, and enable those that may be."""
        ready = {it.task.id: it for it in imports if given.enable and not it.objections}
        if given.dry_run:
            for it in ready.values():
                lifecycle.enable(it.task, call.now())
            return
        if new := [it for it in imports if it.is_new]:
            source, tasks = given.source_name, [(it.task, it.task.id in ready) for it in new]
            added = [Provenance(source, it.job.key, it.task.id, it.job.memo()) for it in new]
            await self.batches.store_all(call, source, tasks, added)
        change = self.batches.commands.change
        for ids in in_batches((id for id, it in ready.items() if not it.is_new), _ENABLED_AT_ONCE):
            for changed in await asyncio.gather(*(change(it, lifecycle.enable) for it in ids)):
                ready[changed.task.id].task = changed.task

    async def _views(self, call: Call, imports: list[_Import]) -> dict[str, ImportedTask]:
        tasks = [it.task for it in imports]
        around = await call.read(lambda it: Surroundings.read(it, tasks, call.now()))
        return await asyncio.to_thread(
            lambda: {
                it.job.key: ImportedTask.model_construct(
                    **vars(self.views.of(it.task, around)),
                    where=it.job.where,
                    warnings=[*it.task.spec.losses, *it.needs, *it.notes],
                )
                for it in imports
            }
        )


@operation(
    "import",
    example="crontab -l | wakeful import crontab - --dry-run",
    fails=("file_unreadable", "import_invalid", "import_too_large", "zone_unknown"),
    slow=True,
)
async def import_jobs(call: Call, given: Import, importer: Importer) -> Imported:
    """Make tasks of the jobs in Hermes, OpenClaw, Yachiyo or a crontab.

    Each job becomes a task, or is skipped with the reason. The tasks are not enabled, so that
    nothing fires from two schedulers: stop the other one, then import again with --enable. One
    that lost something on the way has a warning for each loss, and only `task run` enables it.
    A job is imported once, even if its task is deleted later.
    """
    return await importer.run(call, given)


async def _waiting(
    call: Call, jobs: dict[str, ForeignJob], known: dict[str, Provenance]
) -> list[_Import]:
    """The tasks of earlier imports that nobody has enabled yet."""
    todo = {it.task_id: it for it in known.values() if it.status is TaskStatus.TODO}
    seen = await call.read(lambda tx: tx.task_batches.get(todo))

    def pending(task: Task, earlier: Provenance) -> _Import:
        job = jobs[earlier.key]
        doubts = job.doubts + _gone_stale(job, task.spec, call.now())
        if _is_edited(job, earlier):
            doubts += _less_guarded(job, task.spec)
        return _Import(job, task, doubts, job.notes + _differences(job, earlier), is_new=False)

    return [pending(it.task, todo[it.task.id]) for it in seen.values()]


def _gone_stale(job: ForeignJob, spec: TaskSpec, now: datetime) -> list[str]:
    """Doubts that arose since the import, while the old scheduler went on running the job."""
    zone, left = str(job.choices.get("tz", spec.tz)), job.choices.get("maxExecutions")
    doubts = []
    if spec.at and spec.at <= now:
        doubts.append("Its one time has passed. Move it with --at.")
    if spec.cron and zone.lower() != spec.tz.lower():
        doubts.append(
            f"Its task is in {spec.tz}, not {zone}. Repeat the --tz of its import, or use "
            "`task update --tz`."
        )
    if isinstance(left, int) and left < (spec.max_executions or 0):
        doubts.append(f"It has run since its import. Use `task update --max-executions {left}`.")
    return doubts


def _is_edited(job: ForeignJob, earlier: Provenance) -> bool:
    """Also true if this release reads the job differently from the one that imported it."""
    return earlier.memo.get("digest") not in (None, job.digest())


def _less_guarded(job: ForeignJob, spec: TaskSpec) -> list[str]:
    """Ways in which the task would run more often than its job, or tell other people."""
    doubts = []
    if spec.condition is None and not job.choices.keys().isdisjoint(_CHECKS):
        doubts.append(
            "The job checks for news first, and its task would run at every slot. Give it that "
            "watch or detector with `task update`."
        )
    if "deliver" in job.choices and set(job.channels) != set(spec.deliver or ()):
        flags = " ".join(f"--deliver {it}" for it in job.channels or ["none"])
        doubts.append(f"The job has other recipients than its task. Use `task update {flags}`.")
    return doubts


def _differences(job: ForeignJob, earlier: Provenance) -> list[str]:
    there, remarks = earlier.memo.get("readFrom"), []
    if there is None or there != job.read_from:  # What was piped in may be any machine's.
        remarks.append(
            f"Its task came from {there or 'standard input'}. If this job is another "
            "machine's or home's, import it with --from NAME."
        )
    if _is_edited(job, earlier):
        remarks.append("The job has changed since, and its task has not. See `task update`.")
    return remarks


def _seen_before(job: ForeignJob, earlier: Provenance, objections: list[str] | None) -> Skipped:
    task_id = earlier.task_id if earlier.status else None
    if task_id is None:
        code, why = "task_deleted", ["It was imported before, and its task was deleted."]
    elif objections:
        code, why = "not_enabled", objections
    else:
        code, why = "already_imported", ["It was imported before."]
    reason = " ".join(why + _differences(job, earlier))
    return Skipped.of(job, code=code, reason=reason, task_id=task_id)
