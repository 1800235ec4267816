"""Making tasks of other schedulers' jobs, which the caller has read from their files."""

import asyncio
import shlex
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from wakeful.domain import lifecycle
from wakeful.domain.batches import in_batches
from wakeful.domain.choices import FilePath, Origin, Short
from wakeful.domain.compose import clean_tag
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.types import Model, option
from wakeful.errors import WakefulError
from wakeful.ledger.tables.sources import Provenance
from wakeful.operations.callers.origin import current_workspace
from wakeful.operations.declare import Call, operation
from wakeful.operations.taskfiles.batches import Wanted, store_all
from wakeful.operations.taskfiles.foreign_jobs import Converted, ForeignJob, convert
from wakeful.operations.tasks.authoring import AddTask
from wakeful.operations.tasks.readiness import obstacles
from wakeful.operations.tasks.views import Surroundings, TaskView, task_view

_CHECKS = ("trigger", "watchUrl", "watchCommand")
_ENABLED_AT_ONCE = 50  # They share a commit, and runs that are due wait for it.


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
    def place(self) -> str:
        """Within which a job is imported once."""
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


@dataclass(frozen=True)
class _Arrival:
    """A job whose task is new, or is an earlier import's that nobody has enabled yet."""

    job: ForeignJob
    task: Task
    needs: list[str]
    """What to settle before it is enabled."""
    notes: list[str]
    given: AddTask | None = None
    """None if the task is stored already."""

    @property
    def objections(self) -> list[str]:
        losses = self.task.spec.losses or self.job.losses
        return [*self.needs, *losses] or (["The job is paused."] if self.job.paused else [])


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
    jobs = {job.key: job for job in given.jobs}
    if len(jobs) < len(given.jobs):
        raise WakefulError("input_invalid", "Two jobs have the same key. Give each its own.")
    known = await call.engine.ledger.read(lambda tx: tx.sources.of(given.place, jobs))
    new, refused = await _new(call, given, [it for it in given.jobs if it.key not in known])
    waiting = await _waiting(call, jobs, known) if given.enable else []
    arrivals = await _with_needs(call, new + waiting)

    left_off = {it.job.key: it.objections for it in arrivals if it.objections and not it.given}
    taken = [it for it in arrivals if it.job.key not in left_off]
    items = await _views(call, await _take_in(call, given, taken))

    def skipped(job: ForeignJob) -> Skipped:
        if error := refused.get(job.key):
            return Skipped.of(job, code=error.code, reason=error.message)
        return _seen_before(job, known[job.key], left_off.get(job.key))

    return Imported(
        dry_run=given.dry_run,
        items=[items[key] for key in jobs if key in items],
        skipped=[skipped(job) for job in given.jobs if job.key not in items],
    )


async def _new(
    call: Call, given: Import, jobs: list[ForeignJob]
) -> tuple[list[_Arrival], dict[str, WakefulError]]:
    # Found once here, since finding it for each job would take most of the import's time.
    here, _ = await call.engine.ledger.read(lambda it: current_workspace(call, it, given.origin))
    folder = given.workspace or here
    defaults = {"tz": given.tz, "workspace": folder, "tags": given.tags, "origin": given.origin}
    made = await convert(call, jobs, defaults)
    arrivals = [
        _Arrival(job, it.task, job.doubts, it.notes_on(job), it.given)
        for job in jobs
        if isinstance(it := made[job.key], Converted)
    ]
    return arrivals, {key: it for key, it in made.items() if isinstance(it, WakefulError)}


async def _waiting(
    call: Call, jobs: dict[str, ForeignJob], known: dict[str, Provenance]
) -> list[_Arrival]:
    """The tasks of earlier imports that nobody has enabled yet."""
    todo = {it.task_id: it for it in known.values() if it.status is TaskStatus.TODO}
    seen = await call.engine.ledger.read(lambda tx: tx.task_batches.get(todo))

    def arrival(task: Task, earlier: Provenance) -> _Arrival:
        job = jobs[earlier.key]
        doubts = job.doubts + _gone_stale(job, task.spec, call.engine.clock.now())
        if _is_edited(job, earlier):
            doubts += _less_guarded(job, task.spec)
        return _Arrival(job, task, doubts, job.notes + _differences(job, earlier))

    return [arrival(it.task, todo[it.task.id]) for it in seen.values()]


def _gone_stale(job: ForeignJob, spec: TaskSpec, now: datetime) -> list[str]:
    """The old scheduler goes on between an import and its --enable."""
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
    """Or is read otherwise than by the release that imported it."""
    return earlier.memo.get("digest") not in (None, job.digest())


def _less_guarded(job: ForeignJob, spec: TaskSpec) -> list[str]:
    """Ways in which the task would run more often than its job, or tell other people."""
    doubts = []
    if spec.source is None and not job.choices.keys().isdisjoint(_CHECKS):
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


async def _with_needs(call: Call, arrivals: list[_Arrival]) -> list[_Arrival]:
    """With the channels, folders, skills, secrets and models that each lacks."""
    channels = call.engine.parts.routes.channels

    def unreachable(arrival: _Arrival) -> list[str]:
        return [
            f"Its channel does not exist yet: `wakeful channel add {name} "
            f"{shlex.quote(arrival.job.channels.get(name, 'URL'))}`."
            for name in arrival.task.spec.channels
            if channels.get(name) is None
        ]

    blocks = await obstacles(call.engine, [it.task for it in arrivals])
    return [
        replace(it, needs=[*it.needs, *unreachable(it), *blocked])
        for it, blocked in zip(arrivals, blocks, strict=True)
    ]


async def _take_in(call: Call, given: Import, arrivals: list[_Arrival]) -> list[_Arrival]:
    """Store the new tasks, and enable those that may be. Gives them all as they then are."""
    engine = call.engine
    ready = {it.task.id for it in arrivals if given.enable and not it.objections}
    if given.dry_run:
        for task in (it.task for it in arrivals if it.task.id in ready):
            lifecycle.enable(task, engine.clock.now())
        return arrivals

    def wanted(job: ForeignJob, added: AddTask, task: Task) -> Wanted:
        memo = {"readFrom": job.read_from, "digest": job.digest()}
        return Wanted(job.key, added, enable=task.id in ready, memo=memo)

    if new := [(wanted(it.job, it.given, it.task), it.task) for it in arrivals if it.given]:
        await store_all(call, given.place, new)
    enabled: dict[str, Task] = {}
    for ids in in_batches(ready - {task.id for _, task in new}, _ENABLED_AT_ONCE):
        changes = await asyncio.gather(*(engine.change(it, lifecycle.enable) for it in ids))
        enabled |= {it.task.id: it.task for it in changes}
    return [replace(it, task=enabled.get(it.task.id, it.task)) for it in arrivals]


async def _views(call: Call, arrivals: list[_Arrival]) -> dict[str, ImportedTask]:
    engine, tasks = call.engine, [it.task for it in arrivals]
    around = await engine.ledger.read(lambda it: Surroundings.read(it, tasks, engine.clock.now()))
    return await asyncio.to_thread(
        lambda: {
            it.job.key: ImportedTask.model_construct(
                **vars(task_view(engine, it.task, around)),
                where=it.job.where,
                warnings=[*it.task.spec.losses, *it.needs, *it.notes],
            )
            for it in arrivals
        }
    )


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
