"""A person's decisions on deliveries, and what a delivery's fate changes in its task."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from wakeful.domain.delivery import FOLLOWERS, Delivery, DeliveryStatus
from wakeful.domain.types import Problem
from wakeful.engine.transitions import followers
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Transaction

Rule = Callable[[Transaction, Delivery, datetime], None]
"""Changes a delivery in place, or raises. `decide` stores it."""


def decide(tx: Transaction, deliveries: Sequence[Delivery], rule: Rule, now: datetime) -> None:
    """Apply a rule to deliveries of one run, and then wake or skip the tasks that waited for it."""
    for delivery in deliveries:
        was = delivery.status
        rule(tx, delivery, now)
        tx.deliveries.save(delivery, was=was)
    if deliveries:
        followers.after_decision(tx, deliveries[0].run_id, now)


def approve(tx: Transaction, draft: Delivery, now: datetime, body: str | None = None) -> None:
    if draft.due_at is not None and draft.due_at <= now:
        raise WakefulError("delivery_state_invalid", "The draft has expired.")
    if draft.channel == FOLLOWERS:
        draft.end(DeliveryStatus.SENT, None, now)
    else:
        draft.queue(now)
    if body is not None:
        draft.edited = True
        tx.deliveries.reword(draft.id, body)
    task, run = tx.tasks.get(draft.task_id or ""), tx.runs.get(draft.run_id or "")
    if task and run and draft.kind == "result":
        task.approved = run.made_with
        tx.tasks.save(task)


def reject(tx: Transaction, draft: Delivery, now: datetime, why: Problem | None = None) -> None:
    why = why or Problem(code="rejected", message=msg("It was rejected by hand."))
    draft.end(DeliveryStatus.REJECTED, why, now)
    forget_last_result(tx, draft)


def expire(tx: Transaction, draft: Delivery, now: datetime) -> None:
    why = Problem(code="expired", message=msg("Nobody approved it before its {--draft-expiry}."))
    decide(tx, [draft], partial(reject, why=why), now)


def forget_last_result(tx: Transaction, delivery: Delivery) -> None:
    """A result that nobody got must not make the next one count as unchanged."""
    if delivery.kind == "result" and (task := tx.tasks.get(delivery.task_id or "")):
        task.last_said = None
        tx.tasks.save(task)
