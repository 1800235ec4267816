"""Pausing all tasks, or those with a tag, and resuming them."""

from datetime import datetime

from wakeful.domain.task import Pause
from wakeful.ledger.transaction import Transaction


def pause(tx: Transaction, tag: str | None, until: datetime | None, now: datetime) -> bool:
    """Replace the tag's pause. False if it already had one that ends at the same time."""
    earlier = [it.until for it in tx.pauses.since(now) if it.tag == tag]
    tx.pauses.end(tag, now)
    tx.pauses.add(Pause(tag, now, until))
    return earlier != [until]


def resume(tx: Transaction, tag: str | None, now: datetime) -> bool:
    """End the tag's pause, or with no tag every pause. False if there was none."""
    ending = [it for it in tx.pauses.since(now) if tag in (None, it.tag)]
    for it in ending:
        tx.pauses.end(it.tag, now)
    tx.tasks.hurry_events(now)
    return bool(ending)
