"""Editing a passage of a profile's notes or skills, and undoing any change of a review."""

import asyncio
import os
import threading
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from wakeful.agents.documents import LARGEST_DOCUMENT, read_document
from wakeful.agents.memories import reword
from wakeful.agents.profiles import Profiles
from wakeful.agents.skills import Skills
from wakeful.config.home import Home, write_private
from wakeful.domain.review import ReviewChange
from wakeful.errors import WakefulError, msg
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Transaction

_editing = threading.Lock()


@dataclass(frozen=True)
class Document:
    path: str
    heading: str
    """A skill's front matter, which can grant tools to some agents and so is never edited."""
    body: str


def open_document(home: Home, profile_name: str, skill_name: str | None) -> Document:
    """The skill's instructions, or else the profile's notes."""
    profile = Profiles(home).find(profile_name)
    if skill_name is None:
        path, heading, body = profile.user_notes_path, "", profile.user_notes
    else:
        skill = Skills(home, profile).find(skill_name)
        if skill.problem:
            raise WakefulError(skill.problem.code, skill.problem.message)
        path, body = skill.path, skill.instructions
        heading = read_document(path, "skill_invalid").removesuffix(body)
        heading += "" if body else "\n\n"
    if not Path(path).resolve().is_relative_to(Path(profile.folder).resolve()):
        raise WakefulError(
            "forbidden", "{path} is linked from elsewhere, so no review edits it.", path=path
        )
    return Document(path, heading, body)


def edit_passage(home: Home, profile: str, skill: str | None, old: str | None, new: str) -> None:
    """Replace `old` with `new`, or with no `old`, add `new` at the end."""
    with _editing:
        document = open_document(home, profile, skill)
        if old and document.body.count(old) != 1:
            raise WakefulError("input_invalid", "`old` must occur exactly once. Copy it exactly.")
        body = document.body.replace(old, new) if old else f"{document.body}\n\n{new}".strip()
        if body.count(new) != 1:  # An undo could not tell which one is the review's.
            raise WakefulError("input_invalid", "The text already has the words of `new`.")
        _save(document, body)


def _restore_passage(
    home: Home, profile: str, skill: str | None, old: str | None, new: str
) -> bool:
    """Reverse `edit_passage`, keeping edits around it. False if the passage itself was edited."""
    with _editing:
        document = open_document(home, profile, skill)
        restored_by_hand = old is not None and new in old and old in document.body
        if document.body.count(new) != 1 or restored_by_hand:
            return False
        above, _, below = document.body.partition(new)
        if old is None and below[:1].strip("\n"):  # Its last line has been carried on.
            return False
        _save(document, above + old + below if old else above.removesuffix("\n\n") + below)
        return True


def _save(document: Document, body: str) -> None:
    text = f"{document.heading}{body.strip()}\n"
    if len(text.encode(errors="replace")) > LARGEST_DOCUMENT:
        raise WakefulError("input_invalid", "{path} is as long as it may be.", path=document.path)
    try:
        os.makedirs(os.path.dirname(document.path), mode=0o700, exist_ok=True)
        write_private(document.path, text)
    except OSError as error:
        message = msg(
            "Cannot write {path}: {strerror}.", path=document.path, strerror=error.strerror
        )
        raise WakefulError("system_error", message) from None


async def undo(home: Home, ledger: Ledger, change: ReviewChange, now: datetime) -> ReviewChange:
    """Take a change back, unless that would lose a later edit."""
    if change.target in ("notes", "skill"):
        skill = change.subject if change.target == "skill" else None
        if not await asyncio.to_thread(
            _restore_passage, home, change.profile, skill, change.before, change.after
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
        reword(tx, memory, change.before, now)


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
        "What {id} wrote has since been edited or removed, so nothing was undone. Undo "
        "any later change first, or edit it by hand: `wakeful review changes` has the old text.",
        id=change.id,
    )
