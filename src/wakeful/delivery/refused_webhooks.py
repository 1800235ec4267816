"""Telling the owner that a webhook was refused. A stranger may have sent it, so none is quoted."""

from datetime import datetime, timedelta
from enum import StrEnum

from wakeful.delivery.alerts import Alerts
from wakeful.delivery.routes import Routes
from wakeful.domain.task import Task, TaskStatus
from wakeful.domain.times import say_time
from wakeful.errors import msg
from wakeful.ledger.transaction import Reader, Transaction

REMEMBERED = timedelta(days=3)


class Refusal(StrEnum):
    """Its value is what the owner is told."""

    NO_PROOF = msg(
        "It had no signature or token of a known kind. Give the sender the task's secret."
    )
    WRONG_PROOF = msg(
        "Its signature or token was wrong. Give the sender the task's secret, or use the "
        "sender's own with `wakeful task webhook ID --use-secret NAME`."
    )
    STALE = msg("Its signed time was over 5 minutes off. Check this machine's clock.")
    SECRET_MISSING = msg("The secret that the task names is not set. Run `wakeful secret set`.")
    TOO_LARGE = msg("It was over 1 MiB.")
    TOO_MANY = msg("Too many came at once, or too many were waiting.")
    NOT_ENABLED = msg("The task was not enabled.")


def note_refusal(tx: Transaction, routes: Routes, task: Task, why: Refusal, now: datetime) -> None:
    """Record a refusal, and alert unless the same reason came up within `REMEMBERED`."""
    is_new = why.name not in tx.refused_webhooks.since(task.id, now - REMEMBERED)
    tx.refused_webhooks.note(task.id, why.name, now)
    if is_new and task.status is TaskStatus.RUNNING:
        Alerts(tx, routes, now).about_refused_webhook(task, why)


def refusal_warnings(tx: Reader, task: Task, now: datetime) -> list[str]:
    if not task.spec.on_webhook:
        return []
    latest = tx.refused_webhooks.since(task.id, now - REMEMBERED)
    return [
        msg(
            "A webhook was refused at {when}: {why}",
            when=say_time(latest[why.name], task.spec.tz),
            why=msg(why.value),
        )
        for why in Refusal
        if why.name in latest
    ]
