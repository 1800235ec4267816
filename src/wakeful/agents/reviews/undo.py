"""Taking back a review's change, unless that would lose a later edit."""

import asyncio
from datetime import datetime

from wakeful.agents import facts
from wakeful.agents.reviews import passages
from wakeful.config.home import Home
from wakeful.domain.review import ReviewChange
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Transaction


async def undo(home: Home, ledger: Ledger, change: ReviewChange, now: datetime) -> ReviewChange:
    if change.target in ("notes", "skill"):
        skill = change.subject if change.target == "skill" else None
        if not await asyncio.to_thread(
            passages.change_back, home, change.profile, skill, change.before, change.after
        ):
            raise _edited_since(change)
    undone = change.model_copy(update={"undone_at": now})

    def write(tx: Transaction) -> None:
        if change.target == "memory":
            _undo_memory(tx, change, now)
        elif change.target == "thing":
            _undo_filing(tx, change)
        tx.reviews.save(undone)

    await ledger.write(write)
    return undone


def _undo_memory(tx: Transaction, change: ReviewChange, now: datetime) -> None:
    memory = tx.memories.get(change.profile, change.subject)
    if memory is None or memory.text != change.after:
        raise _edited_since(change)
    if change.before is None:
        tx.memories.delete(memory)
    else:
        facts.reword(tx, memory, change.before, now)


def _undo_filing(tx: Transaction, change: ReviewChange) -> None:
    thing = tx.things.get(change.profile, id=change.subject)
    rewrote = change.after != (change.before or "")
    if thing is None or (rewrote and thing.summary != change.after):
        raise _edited_since(change)
    for target in change.linked:
        tx.things.unlink(thing, target)
    if rewrote:
        thing.summary = change.before or ""
        tx.things.save(thing)
    taken_up = thing.summary or thing.name != change.name or tx.things.links(thing, 1).items
    if change.before is None and not taken_up:
        tx.things.delete(thing)


def _edited_since(change: ReviewChange) -> WakefulError:
    return WakefulError(
        "changed_since",
        f"What {change.id} wrote has since been edited or removed, so nothing was undone. Undo "
        "any later change first, or edit it by hand: `wakeful review changes` has the old text.",
    )
