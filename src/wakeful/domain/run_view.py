"""A run as callers and webhooks see it."""

from wakeful.domain.connections import Connection
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.run import Cause, Result, Run, RunStatus, Usage
from wakeful.domain.types import Instant, Model, Problem


class DeliveryBrief(Model):
    id: str
    channel: str
    status: DeliveryStatus
    reason: Problem | None


class RunView(Model):
    id: str
    task_id: str | None
    task_name: str | None
    cause: Cause
    status: RunStatus
    scheduled_at: Instant
    started_at: Instant | None
    finished_at: Instant | None
    count: int
    through: Instant | None
    covers_from: Instant | None
    retry_of: str | None
    result: Result | None
    error: Problem | None
    session_id: str | None
    runtime: str
    model: str | None
    host: str | None
    worktree: str | None
    digests: dict[str, str]
    usage: Usage
    connections: list[Connection]
    deliveries: list[DeliveryBrief]


class FullRunView(RunView):
    output: str | None


def run_view(
    run: Run, task_name: str | None, deliveries: list[Delivery], *, full: bool = True
) -> RunView:
    return (FullRunView if full else RunView).of(
        run,
        task_name=task_name,
        usage=run.usage or Usage(),
        deliveries=[DeliveryBrief.of(delivery) for delivery in deliveries],
    )
