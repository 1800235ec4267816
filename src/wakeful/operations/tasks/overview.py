"""What needs the owner, what is new, what is running and what is next."""

from datetime import datetime, timedelta
from functools import partial

from wakeful.domain.delivery import RunView, run_view
from wakeful.domain.run import OpenQuestion, RunStatus
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.types import Instant, MessageText, Model, option
from wakeful.engine.budgets import Budgets, day_of
from wakeful.engine.commands import Commands
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.engine import Engine
from wakeful.engine.lookup import find_task
from wakeful.engine.transitions import owed_news
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call, Nothing, operation
from wakeful.operations.delivery.deliveries import FullDeliveryView
from wakeful.operations.host.status import PauseView, Questions, count_failing, sees_host
from wakeful.operations.host.usage import BudgetView, budget_views
from wakeful.operations.tasks.refusals import Noted, RefusalView, waiting_refusals
from wakeful.operations.tasks.views import NamedTask, Reference, Surroundings, TaskView, TaskViews

SHOWN = 8


class NewsItem(Model):
    task_id: str
    name: str
    run_id: str
    at: Instant
    unseen: int
    """Of a task's results, those since it was marked read. Of its failures, those in a row."""
    status: RunStatus
    text: MessageText
    code: str | None
    """Of the run's error."""
    owed_events: int = 0
    """Of a failing task's news, how many events are neither told nor dismissed."""
    offered_again: bool = False
    """Whether all of those go to its next run, with no need of the owner."""


class Today(Model):
    tokens: int
    cost_usd: float
    budgets: list[BudgetView]


class Overview(Model):
    """Each list has its first few. `counts` has how many there are in all."""

    counts: dict[str, int]
    questions: list[OpenQuestion]
    blocked: list[TaskView]
    failing: list[NewsItem]
    failing_checks: list[TaskView]
    """Tasks whose watch or detector cannot see, though no run failed. They count as failing."""
    refusals: list[RefusalView]
    deliveries: list[FullDeliveryView]
    results: list[NewsItem]
    busy: list[RunView]
    coming: list[TaskView]
    pauses: list[PauseView]
    today: Today | None
    warnings: list[MessageText]


class MarkRead(Model):
    id: Reference | None = option("A task's id or name (default: all).", "ID", style="positional")


class Dismiss(NamedTask):
    refusals: bool = option(
        "Dismiss the hosts that it was refused instead, for good.", default=False, style="switch"
    )


@operation("task overview", "wakeful task overview", reads=True)
async def overview(
    call: Call,
    given: Nothing,
    views: TaskViews,
    questions: Questions,
    budgets: Budgets,
    engine: Engine,
    dispatcher: Dispatcher,
) -> Overview:
    """Show what needs you, the latest results, what is running and the next 24 hours."""
    agents, now, whole = call.agents, call.now(), sees_host(call)
    shares = budget_views(budgets, now)
    trouble = [dispatcher.trouble.message] if dispatcher.trouble else []
    warnings = [*trouble, *engine.warnings()] if whole else []

    def read(tx: Reader) -> Overview:
        statuses = tx.tasks.counts(agents)
        counts = {
            "tasks": sum(statuses.values()),
            "blocked": statuses.get(TaskStatus.BLOCKED, 0),
            "failing": count_failing(tx, agents),
            "unread": tx.news.count_unseen("result", agents),
        }
        undecided, counts["deliveries"] = tx.overview.undecided(SHOWN) if whole else ([], 0)
        blocked, failing_checks, coming = _tasks(call, views, tx, now, counts)
        tokens, usd = tx.overview.spent_on(day_of(now))
        refusals = waiting_refusals(call, tx, SHOWN)
        counts["refusals"] = refusals.total
        return Overview(
            refusals=refusals.items,
            questions=questions.open(call, tx),
            blocked=blocked,
            failing_checks=failing_checks,
            failing=_failing(tx, agents),
            deliveries=[FullDeliveryView.of(tx.deliveries.get(it)) for it in undecided],
            results=[NewsItem.of(it) for it in tx.news.latest("result", SHOWN, agents)],
            busy=_busy(call, tx, counts),
            coming=coming,
            counts=counts,
            pauses=[PauseView.of(pause) for pause in tx.pauses.since(now)],
            today=Today(tokens=tokens, cost_usd=usd, budgets=shares) if whole else None,
            warnings=warnings,
        )

    return await call.read(read)


def _failing(tx: Reader, agents: list[str] | None) -> list[NewsItem]:
    items = [NewsItem.of(it) for it in tx.news.latest("trouble", SHOWN, agents)]
    owing = tx.events.owed([it.task_id for it in items])
    for item in items:
        if owed := owing.get(item.task_id):
            item.owed_events, item.offered_again = owed.count, owed.waiting == owed.count
    return items


def _tasks(
    call: Call, views: TaskViews, tx: Reader, now: datetime, counts: dict[str, int]
) -> tuple[list[TaskView], list[TaskView], list[TaskView]]:
    """Those that are blocked, those whose checks fail, and those that are coming."""
    failing = tx.tasks.page(SHOWN, None, Filter(agents=call.agents, only_check_fails=True)).items
    blocked = tx.tasks.page(SHOWN, None, Filter(TaskStatus.BLOCKED, agents=call.agents)).items
    # With a pause, the soonest slots may not be the soonest runs.
    end, most = now + timedelta(days=1), 5 * SHOWN if tx.pauses.since(now) else SHOWN
    ids, all_due = tx.overview.due_by(end, most, call.agents)
    due = [task for task in map(tx.tasks.get, ids) if task]
    around = Surroundings.read(tx, blocked + failing + due, now)
    view = partial(views.of, around=around)
    coming = [it for it in map(view, due) if it.next_execution_at and it.next_execution_at <= end]
    counts["coming"] = len(coming) + (0 if around.pauses else all_due - len(ids))
    coming.sort(key=lambda it: it.next_execution_at or end)
    return list(map(view, blocked)), list(map(view, failing)), coming[:SHOWN]


def _busy(call: Call, tx: Reader, counts: dict[str, int]) -> list[RunView]:
    ids = []
    for status in (RunStatus.RUNNING, RunStatus.QUEUED):
        found, counts[status] = tx.overview.runs_with(status, SHOWN, call.agents)
        ids += found
    runs = [run for run in map(tx.runs.get, ids[:SHOWN]) if run]
    names = tx.tasks.names([run.task_id for run in runs])
    return [run_view(run, names.get(run.task_id), [], full=False) for run in runs]


@operation(
    "task mark-read", "wakeful task mark-read brief", fails=("task_not_found",), admin_only=True
)
def mark_read(call: Call, given: MarkRead, tx: Transaction) -> Noted:
    """Mark a task's results as read, or those of all tasks."""
    task_id = find_task(tx, given.id).id if given.id else None
    return Noted(changed=tx.news.mark_read(task_id))


@operation(
    "task dismiss", "wakeful task dismiss backup", fails=("task_not_found",), admin_only=True
)
async def dismiss(call: Call, given: Dismiss, commands: Commands) -> Noted:
    """Take a task's failure off the overview, and drop the news that failed runs left owed.

    Its runs stay as they are, each with its evidence for `run retry`.
    """
    changed = False

    def drop(tx: Transaction, task: Task, now: datetime) -> None:
        nonlocal changed
        if given.refusals:
            changed = tx.refusals.close(task.id, None, dismiss=True)
        else:
            changed = owed_news.dismiss(tx, task, now) | tx.news.end_trouble(task.id)

    await commands.edit(given.id, drop)
    return Noted(changed=changed)
