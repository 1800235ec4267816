"""A task's past on one line of time: its runs, its checks, and when no host was there."""

from wakeful.domain.mark import Mark
from wakeful.domain.types import Instant, Model
from wakeful.engine.lookup import find_task
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call, Paged, cursor_text, operation
from wakeful.operations.tasks.views import NamedTask


class AskTimeline(Paged, NamedTask):
    pass


class Timeline(Model):
    since: Instant
    until: Instant
    items: list[Mark]
    next_cursor: str | None


@operation(
    "task timeline",
    "wakeful task timeline brief",
    reads=True,
    fails=("task_not_found", "task_ambiguous"),
    on_task="reads",
)
async def timeline(call: Call, given: AskTimeline) -> Timeline:
    """List a task's latest runs, newest first, with the checks and host downtime among them.

    --limit and --cursor count runs, as in `task runs`.
    """
    now, most_others = call.now(), 2 * given.limit

    def read(tx: Reader) -> Timeline:
        task = find_task(tx, given.id)
        page = tx.history.runs(task.id, given.limit, given.cursor)
        ends = [it.through or it.at for it in page.items]
        until = max(ends) if ends and given.cursor else max([now, *ends])
        checks = tx.history.checks(task.id, until, most_others)
        since = min([it.at for it in (*page.items, *checks)], default=task.created_at)
        # It starts where both kinds are whole, since a gap would say that nothing happened.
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

    return await call.read(read)
