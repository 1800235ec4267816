"""What a review can change, as the tools that its model is given, and undoing a change.

Each tool's docstring is what the model reads.
"""

import asyncio
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, StringConstraints

from wakeful.agents.briefing import quoted_notes
from wakeful.agents.memories import clean_fact, find_memory, reword
from wakeful.agents.profiles import LARGEST_DOCUMENT, Profiles, read_document
from wakeful.agents.skills import Skills
from wakeful.agents.things import kind_of_target, set_summary, start_thing
from wakeful.config.home import Home, write_private
from wakeful.config.masking import Masker
from wakeful.domain.review import REVIEWS, ReviewChange
from wakeful.domain.task import Task
from wakeful.domain.thing import LONGEST_NOTE, Thing, clean_summary, key_of
from wakeful.domain.tools import Tool, ToolError, tool_schema
from wakeful.errors import WakefulError, msg
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.runtimes.protocol import HostTool

T = TypeVar("T", bound=Tool)
_MOST_LISTED = 200
_ROOM_FOR_SUMMARIES = 12_000
_MEMORIES_PER_SESSION = 6
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_Optional = Annotated[str, StringConstraints(max_length=1000)]
_editing = threading.Lock()


@dataclass
class ReviewTools(ABC):
    """The tools of one run of a review, which record each change and limit their number."""

    home: Home
    ledger: Ledger
    now: Callable[[], datetime]
    mask: Masker
    task: Task
    run_id: str
    unread: dict[str, str]
    """The text of each session and record that the run is shown, by id."""

    @abstractmethod
    def tools(self) -> list[HostTool]: ...

    @abstractmethod
    def background(self, tx: Reader) -> str:
        """What the model is told of earlier work, so that it does not repeat it."""

    @property
    def profile(self) -> str:
        return self.task.spec.profile

    @property
    def most_changes(self) -> int:
        return REVIEWS[self.task.spec.review or ""].most_changes

    def _host_tool(self, tool: type[T], handler: Callable[[T], Awaitable[str]]) -> HostTool:
        async def call(arguments: dict[str, Any]) -> str:
            try:
                given = tool.parse(arguments)
            except ToolError as error:
                raise WakefulError("input_invalid", str(error)) from None
            texts = {key: self.mask(it).strip() for key, it in given if isinstance(it, str)}
            return await handler(given.model_copy(update=texts))

        shape = tool_schema(tool)
        return HostTool(shape["name"], shape["description"], shape["parameters"], call)

    def _record(self, tx: Transaction, **what: Any) -> ReviewChange:
        """Record a change. Past the limit it raises, which rolls back the transaction."""
        if tx.reviews.changes_by(self.run_id) >= self.most_changes:
            message = f"One review makes {self.most_changes} changes at most. Call report_result."
            raise WakefulError("review_limit", message)
        change = ReviewChange(profile=self.profile, run_id=self.run_id, at=self.now(), **what)
        tx.reviews.note(self.task.id, change)
        return change

    def _undone_by_user(self, tx: Reader) -> str:
        recent = tx.reviews.changes([self.task.id], 100).items
        lines = [f"- {it.name or it.target}: {it.after[:200]}" for it in recent if it.undone_at]
        return "\n".join(lines[:10])


class FileUnder(Tool):
    """File sessions and records, by their eventId, under a Thing, which is started if it is new.
    `note` says in a line what happened. `summary` replaces the Thing's summary."""

    name = "file_under"
    thing: Annotated[str, Field(max_length=200)]
    ids: Annotated[list[str], Field(min_length=1, max_length=100)]
    note: Annotated[str, Field(max_length=LONGEST_NOTE)] = ""
    summary: str = ""


@dataclass
class ThingsReviewTools(ReviewTools):
    """It can add, and cannot delete."""

    seen: dict[str, str] = field(default_factory=dict)
    """The summaries that the model has been shown whole, by their Thing's id."""

    def tools(self) -> list[HostTool]:
        return [self._host_tool(FileUnder, self._file_under)]

    def background(self, tx: Reader) -> str:
        lines, room = [], _ROOM_FOR_SUMMARIES
        for thing in tx.things.page(self.profile, _MOST_LISTED).items:
            if (room := room - len(thing.summary)) >= 0:
                self.seen[thing.id] = thing.summary
            lines.append(f"- {thing.name}: {self.seen.get(thing.id, '[…]')}")
        return quoted_notes(
            {"things": "\n".join(lines), "undone-by-user": self._undone_by_user(tx)}
        )

    async def _file_under(self, given: FileUnder) -> str:
        summary, note = clean_summary(given.summary), " ".join(given.note.split())
        if strays := {*given.ids} - self.unread.keys():
            raise WakefulError("input_invalid", f"{min(strays)[:100]} is not an eventId above.")

        def write(tx: Transaction) -> tuple[Thing, str]:
            now, found = self.now(), tx.things.get(self.profile, key=key_of(given.thing))
            before = found.summary if found else None
            if found and summary and before not in ("", self.seen.get(found.id)):
                return found, f"Nothing was filed. Repeat it, keeping what is true of: {before}"
            thing = found or start_thing(tx, self.profile, given.thing, summary, now)
            if summary:
                set_summary(tx, thing, summary, now)
            linked = [
                it
                for it in given.ids
                if tx.things.link(thing, kind_of_target(tx, self.profile, it), it, note, now)
            ]
            if linked or thing.summary != before:
                what = {"subject": thing.id, "name": thing.name, "linked": linked, "why": note}
                self._record(tx, target="thing", before=before, after=thing.summary, **what)
            return thing, f"Filed under {thing.name}."

        thing, said = await self.ledger.write(write)
        if summary:  # It has now either written the summary, or been told it.
            self.seen[thing.id] = thing.summary
        return said


class ChangeMemory(Tool):
    """Remember one fact. To correct a memory instead, give its `id`."""

    name = "change_memory"
    text: _Text
    why: _Text
    id: _Optional = ""


class ChangeNotes(Tool):
    """Add a passage to the notes about the user. To replace one instead, give it as `old`."""

    name = "change_notes"
    new: _Text
    why: _Text
    old: _Optional = ""


class ReadSkill(Tool):
    """Read a skill's instructions, by its name."""

    name = "read_skill"
    skill: _Text


class ChangeSkill(ChangeNotes):
    """Add a passage to a skill's instructions. To replace one instead, give it as `old`."""

    name = "change_skill"
    skill: _Text


class SelfReviewTools(ReviewTools):
    def tools(self) -> list[HostTool]:
        return [
            self._host_tool(ChangeMemory, self._change_memory),
            self._host_tool(ChangeNotes, self._change_passage),
            self._host_tool(ReadSkill, self._read_skill),
            self._host_tool(ChangeSkill, self._change_passage),
        ]

    def background(self, tx: Reader) -> str:
        memories = {
            memory.id: f"- {memory.text} ({memory.id})"
            for text in self.unread.values()
            for memory in tx.memories.relevant(self.profile, text, _MEMORIES_PER_SESSION)
        }
        notes = {
            "memories": "\n".join(memories.values()),
            "undone-by-user": self._undone_by_user(tx),
        }
        return quoted_notes(notes)

    async def _change_memory(self, given: ChangeMemory) -> str:
        text = clean_fact(given.text)

        def write(tx: Transaction) -> str:
            if known := tx.memories.saying(self.profile, text):
                return f"{known.id} already says that."
            if old := find_memory(tx, self.profile, given.id) if given.id else None:
                memory = reword(tx, old, text, self.now())
            else:
                memory = tx.memories.add(self.profile, text, self.task.id, self.now())
            before = old.text if old else None
            what = {"subject": memory.id, "before": before, "after": memory.text}
            self._record(tx, target="memory", why=given.why, **what)
            return f"Saved as {memory.id}."

        return await self.ledger.write(write)

    async def _read_skill(self, given: ReadSkill) -> str:
        read = asyncio.to_thread(_open_document, self.home, self.profile, given.skill)
        return (await read).body

    async def _change_passage(self, given: ChangeNotes) -> str:
        skill = given.skill if isinstance(given, ChangeSkill) else None
        old, new = (text.replace("\r\n", "\n") for text in (given.old, given.new))
        if old == new or "\0" in new or "\r" in new:
            raise WakefulError("input_invalid", "`new` must be plain text, and differ from `old`.")
        what = {"subject": skill or self.profile, "before": old or None, "after": new}
        # Recorded first, so that no crash can leave a change that is not listed.
        change = await self.ledger.write(
            lambda tx: self._record(tx, target="skill" if skill else "notes", why=given.why, **what)
        )
        try:
            await asyncio.to_thread(_edit_passage, self.home, self.profile, skill, old, new)
        except WakefulError:
            await self.ledger.write(lambda tx: tx.reviews.withdraw(change))
            raise
        return "Changed."


@dataclass(frozen=True)
class Document:
    path: str
    heading: str
    """A skill's front matter, which can grant tools to some agents and so is never edited."""
    body: str


def _open_document(home: Home, profile_name: str, skill_name: str | None) -> Document:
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


def _edit_passage(home: Home, profile: str, skill: str | None, old: str | None, new: str) -> None:
    """Replace `old` with `new`, or with no `old`, add `new` at the end."""
    with _editing:
        document = _open_document(home, profile, skill)
        if old and document.body.count(old) != 1:
            raise WakefulError("input_invalid", "`old` must occur exactly once. Copy it exactly.")
        body = document.body.replace(old, new) if old else f"{document.body}\n\n{new}".strip()
        if body.count(new) != 1:  # An undo could not tell which one is the review's.
            raise WakefulError("input_invalid", "The text already has the words of `new`.")
        _save(document, body)


def _restore_passage(
    home: Home, profile: str, skill: str | None, old: str | None, new: str
) -> bool:
    """Reverse `_edit_passage`, keeping edits around it. False if the passage itself was edited."""
    with _editing:
        document = _open_document(home, profile, skill)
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
