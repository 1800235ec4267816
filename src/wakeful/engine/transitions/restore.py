"""What becomes of the unfinished work in a ledger that was restored from a backup."""

from dataclasses import replace
from datetime import datetime

from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.run import RunStatus
from wakeful.domain.task import Pause
from wakeful.domain.token import Change
from wakeful.engine.transitions import check_slots, turns
from wakeful.engine.transitions.waiting import go_on
from wakeful.ledger.transaction import Reader, Transaction

_SUBJECT = "ledger"


def restored_at(tx: Reader) -> datetime | None:
    """What was done in a chat before this time may be missing from the ledger."""
    return tx.changes.last_at("restore", _SUBJECT)


def doubt_restored(tx: Transaction, now: datetime) -> dict[str, int]:
    """Whatever a backup shows as still to do may have been done since. Gives how much that is.

    It is marked as begun, so the next host treats it as it does a dead host's work: runs become
    `interrupted` and messages `unknown`, and neither is repeated unasked.
    """
    tx.changes.note(Change(at=now, actor="owner", operation="restore", subject=_SUBJECT))
    goals = tx.stats.sessions_with_active_goals()
    for session_id in goals:
        turns.pause_goal(tx, session_id, now)
    for task in filter(None, map(tx.tasks.get, tx.tasks.awaiting_check())):
        check_slots.abandon(tx, task)
        tx.tasks.save(task)
    for run in filter(None, map(tx.runs.get, tx.stats.runs_that_are(RunStatus.WAITING))):
        go_on(tx, run)
    # To go on from there would repeat whatever a run has done since, even one that had failed.
    tx.progress.forget_all()
    queued = filter(None, map(tx.runs.get, tx.stats.runs_that_are(RunStatus.QUEUED)))
    for run in [*tx.runs.running(), *queued]:
        tx.runs.mark_cancelling(run.id)  # Another attempt would repeat work too.
        begun = replace(run, status=RunStatus.RUNNING, started_at=run.started_at or now)
        tx.runs.save(replace(begun, between_calls=False), was=run.status)
    for it in tx.deliveries.having(DeliveryStatus.QUEUED):
        tx.deliveries.save(replace(it, status=DeliveryStatus.SENDING), was=it.status)
    # From the first slot that the backup has not seen, so that none of them is caught up.
    tx.pauses.end(None, now)
    tx.pauses.add(Pause(None, min(now, tx.stats.first_unclaimed_slot() or now), None))
    messages = tx.deliveries.counts(DeliveryStatus.SENDING, DeliveryStatus.HELD)
    return {
        "runs": len(tx.runs.running()),
        "messages": messages.get(DeliveryStatus.SENDING, 0),
        "drafts": messages.get(DeliveryStatus.HELD, 0),
        "goals": len(goals),
    }
