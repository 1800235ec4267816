"""Looking at tasks, and at their past and coming slots."""

from datetime import datetime

from pydantic import Field

from wakeful.domain import lifecycle
from wakeful.domain.choices import ScheduleChoices, Whereabouts
from wakeful.domain.cleaning import clean_tag
from wakeful.domain.compose import compose
from wakeful.domain.delivery import RunView
from wakeful.domain.run import Mark
from wakeful.domain.slots import upcoming
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.times import canonical_zone, parse_time
from wakeful.domain.types import Instant, Model, Short, argument, option, switch
from wakeful.engine.diagnosis import explain as explaining
from wakeful.engine.lookup import find_task
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables import PAGE_BYTES
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers.from_chat import owner_in_chat
from wakeful.operations.callers.origin import current_workspace, default_zone
from wakeful.operations.declare import Call, Paged, cursor_text, operation
from wakeful.operations.host.status import count_failing
from wakeful.operations.tasks.receipt import Receipts, TaskReply
from wakeful.operations.tasks.runs import view_of
from wakeful.operations.tasks.views import NamedTask, Surroundings, TaskView, TaskViews


class ListTasks(Paged):
    status: TaskStatus | None = option("Only tasks with this status.")
    tag: Short | None = option("Only tasks with this tag.", "TAG")
    query: Short | None = option("Only tasks with this in the name, prompt or script.", "TEXT")
    all: bool = switch("Every workspace's, archived ones too.")
    failing: bool = switch("Only tasks whose latest run or check went wrong.")
    waiting: bool = switch("Only tasks with a run that waits for an answer or for its model.")
    summary: bool = switch("With --json: add latest outcomes, and all statuses and tags.")
    origin: Whereabouts = None


class ListSummary(Model):
    recent: dict[str, list[Mark]]
    """By task, oldest first."""
    counts: dict[str, int]
    """Of all tasks, by status, and of those that are `failing` or `waiting`."""
    tags: list[str]


class TaskList(Model):
    items: list[TaskView]
    workspace: str | None
    elsewhere: int
    filtered: bool
    """Whether only some of the tasks here were asked for."""
    summary: ListSummary | None = Field(None, exclude_if=lambda it: it is None)
    next_cursor: str | None


class Preview(ScheduleChoices):
    id: Short | None = argument("A task's id, or its name.", "ID", default=None)
    after: Short | None = option("Give the times after this one (default: now).", "TIME")
    count: int = option("How many times (default: 5).", "N", default=5, ge=1, le=1000)


class Times(Model):
    description: str
    tz: str
    next: list[Instant]
    enabled: bool


class Explain(NamedTask):
    at: Short | None = option("The time to explain (default: the latest slot).", "TIME")


class Explained(Model):
    task_id: str
    at: Instant
    verdict: str
    explanation: str
    run: RunView | None


class AskTimeline(Paged, NamedTask):
    pass


class Timeline(Model):
    since: Instant
    until: Instant
    items: list[Mark]
    next_cursor: str | None


@operation("task list", "--status running --tag work", reads=True, for_runs=True)
def list_tasks(call: Call, given: ListTasks, tx: Reader, views: TaskViews) -> TaskList:
    """List the tasks of the current workspace, newest first, and say how many are elsewhere.

    From the home folder, or from another machine, it lists those of all workspaces.
    """
    tag = clean_tag(given.tag) if given.tag else None
    if given.summary and call.run is not None:
        raise WakefulError("forbidden", "A summary counts every profile's tasks. Leave it out.")
    is_everywhere = given.all or owner_in_chat(call.run)
    here = None if is_everywhere else current_workspace(call, tx, given.origin)[0]
    which = Filter(
        given.status,
        tag,
        given.query,
        call.own_profile,
        here,
        given.all,
        call.agents,
        failing=given.failing,
        waiting=given.waiting,
    )
    page = tx.tasks.page(given.limit, given.cursor, which, PAGE_BYTES)
    around = Surroundings.read(tx, page.items, call.now())
    return TaskList(
        items=[views.of(task, around) for task in page.items],
        next_cursor=cursor_text(page.next_cursor),
        workspace=here,
        filtered=any((given.status, tag, given.query, given.failing, given.waiting)),
        elsewhere=tx.tasks.count_elsewhere(which) if here else 0,
        summary=_summary(call, tx, page.items) if given.summary else None,
    )


def _summary(call: Call, tx: Reader, tasks: list[Task]) -> ListSummary:
    more = {
        "failing": count_failing(tx, call.agents),
        "waiting": tx.tasks.count(Filter(agents=call.agents, waiting=True)),
    }
    return ListSummary(
        recent=tx.history.recent([task.id for task in tasks]),
        counts=tx.tasks.counts(call.agents) | more,
        tags=tx.overview.tags(call.agents),
    )


@operation("task get", "brief", reads=True, on_task="reads")
async def get(call: Call, given: NamedTask, receipts: Receipts) -> TaskReply:
    """Show a task, when it runs next, and anything that would block it."""
    task = await call.read(lambda tx: find_task(tx, given.id))
    return await receipts.reply("get", task, changed=False)


@operation(
    "task preview",
    '--cron "0 9 * * 5#2" --tz Europe/London --count 3',
    fails=("task_not_found", "cron_invalid", "zone_unknown", "schedule_conflict", "time_invalid"),
    on_task="reads",
    only_looks=True,
)
def preview(call: Call, given: Preview, tx: Reader) -> Times:
    """Say a schedule in words, with its next times. Nothing is stored.

    Give a task, schedule flags, or both to see what `task update` would do. For a task that is not
    enabled, these are the times it would have.
    """
    now = call.now()
    if given.id is None:
        task = lifecycle.create(
            TaskSpec(name="preview", tz=default_zone(given.origin, given.tz)), now
        )
    else:
        task = find_task(tx, given.id)
    enabled = task.status is TaskStatus.RUNNING
    zone = canonical_zone(given.tz or task.spec.tz)
    after = parse_time(given.after, zone, now) if given.after else now
    _set_as_enabled(task, compose(task.spec, given, min(now, after)), now, after)
    if given.id is None and not task.spec.is_scheduled:
        raise WakefulError(
            "input_invalid", msg("Name a task, or give {--cron}, {--every} or {--at}.")
        )
    times = upcoming(task, tx.pauses.since(after) if given.id else [], given.count)
    words = task.schedule.describe()
    return Times(description=words, tz=task.spec.tz, next=times, enabled=enabled)


def _set_as_enabled(task: Task, spec: TaskSpec, now: datetime, after: datetime) -> None:
    """Change an unsaved copy of a task to how it would be at `after`, enabled with this spec."""
    if task.status not in (TaskStatus.RUNNING, TaskStatus.STOPPED):
        task.anchor, task.executions = lifecycle.create(spec, now).anchor, 0
    if task.status is not TaskStatus.RUNNING:
        task.snoozed_until = None
    lifecycle.revise(task, spec, now)
    if task.status is not TaskStatus.RUNNING or after != now:
        task.status = TaskStatus.RUNNING
        task.next_slot = after if spec.once else task.schedule.after(after)


@operation(
    "task explain", 'brief --at "today 08:00"', reads=True, fails=("time_invalid",), on_task="reads"
)
def explain(call: Call, given: Explain, tx: Reader) -> Explained:
    """Say why a task did or did not fire at some time.

    A bare time of day means the latest one that has passed, in the task's zone.
    """
    now = call.now()
    task = find_task(tx, given.id)
    at = parse_time(given.at, task.spec.tz, now, past=True) if given.at else None
    said = explaining.explain(tx, task, at, now)
    run = view_of(tx, said.run, full=False) if said.run else None
    return Explained(
        task_id=task.id, at=said.at, verdict=said.verdict, explanation=said.text, run=run
    )


@operation("task timeline", "brief", reads=True, on_task="reads")
def timeline(call: Call, given: AskTimeline, tx: Reader) -> Timeline:
    """List a task's latest runs, newest first, with the checks and host downtime among them.

    --limit and --cursor count runs, as in `task runs`.
    """
    now, most_others = call.now(), 2 * given.limit
    task = find_task(tx, given.id)
    page = tx.history.runs(task.id, given.limit, given.cursor)
    ends = [it.through or it.at for it in page.items]
    until = max(ends) if ends and given.cursor else max([now, *ends])
    checks = tx.history.checks(task.id, until, most_others)
    since = min([it.at for it in (*page.items, *checks)], default=task.created_at)
    # Start where neither runs nor checks are cut off, or a gap would look like idleness.
    if page.next_cursor:
        since = min(it.at for it in page.items)
    if len(checks) == most_others:
        since = max(since, checks[-1].at)
    checks = [it for it in checks if (it.through or it.at) >= since]
    marks = [*page.items, *checks, *tx.history.downtimes(since, until, most_others)]
    return Timeline(
        since=since,
        until=until,
        items=sorted(marks, key=lambda it: it.at, reverse=True),
        next_cursor=cursor_text(page.next_cursor),
    )
