"""Marking the tasks and sessions that hold a limited token's words, which restricts their runs."""

from wakeful.domain.session import Session
from wakeful.domain.task import Task
from wakeful.ledger.transaction import Transaction


def mark_task(tx: Transaction, task: Task) -> None:
    if task.readable and not task.spec.outsider:
        task.spec.outsider = True
        tx.tasks.redefine(task)


def mark_session(tx: Transaction, session: Session) -> None:
    """Marks the task that owns the session too."""
    if task := tx.tasks.get(session.task_id or ""):
        mark_task(tx, task)
    tx.sessions.reconfigure(session.id, session.settings.model_copy(update={"outsider": True}))
