"""Storing a webhook whose signature has been checked."""

from wakeful.domain.run import Cause
from wakeful.domain.task import TaskStatus
from wakeful.domain.verdict import Evidence
from wakeful.engine.transitions.events import receive
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Transaction

_MOST_WAITING = 1000


def store_webhook(tx: Transaction, task_id: str, evidence: Evidence, key: str | None) -> bool:
    """False if it is a duplicate, going by `key`, which is the sender's own id for it."""
    if key is not None and tx.events.knows(task_id, key):
        return False
    task = tx.tasks.get(task_id)
    if task is None or task.status is not TaskStatus.RUNNING:
        raise WakefulError("task_state_invalid", "The task is not enabled, so it will not run.")
    if len(tx.events.waiting(task_id)) >= _MOST_WAITING:
        raise WakefulError(
            "rate_limited", "{count} events are waiting. Send it later.", count=_MOST_WAITING
        )
    receive(tx, task, Cause.WEBHOOK, evidence, evidence.detected_at, key=key)
    return True
