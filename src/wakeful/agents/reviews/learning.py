"""Self-Review's tools. Each tool's docstring is what the model reads."""

import asyncio
from typing import Annotated

from pydantic import StringConstraints

from wakeful.agents import facts
from wakeful.agents.briefing import quoted_notes
from wakeful.agents.reviews import passages
from wakeful.agents.reviews.desk import Desk
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.runtimes.builtin.tools.catalog import Tool
from wakeful.runtimes.protocol import HostTool

_MEMORIES_PER_SESSION = 6
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_Optional = Annotated[str, StringConstraints(max_length=1000)]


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


class Learning(Desk):
    def tools(self) -> list[HostTool]:
        return [
            self.offer(ChangeMemory, self._change_memory),
            self.offer(ChangeNotes, self._change_passage),
            self.offer(ReadSkill, self._read_skill),
            self.offer(ChangeSkill, self._change_passage),
        ]

    def background(self, tx: Reader) -> str:
        memories = {
            memory.id: f"- {memory.text} ({memory.id})"
            for item in self.news
            for memory in tx.memories.relevant(self.profile, item.text, _MEMORIES_PER_SESSION)
        }
        notes = {"memories": "\n".join(memories.values()), "undone-by-user": self.undone(tx)}
        return quoted_notes(notes)

    async def _change_memory(self, given: ChangeMemory) -> str:
        text = facts.clean_fact(given.text)

        def write(tx: Transaction) -> str:
            if known := tx.memories.saying(self.profile, text):
                return f"{known.id} already says that."
            if old := facts.find_memory(tx, self.profile, given.id) if given.id else None:
                memory = facts.reword(tx, old, text, self.now())
            else:
                memory = tx.memories.add(self.profile, text, self.task.id, self.now())
            before = old.text if old else None
            what = {"subject": memory.id, "before": before, "after": memory.text}
            self.note(tx, target="memory", why=given.why, **what)
            return f"Saved as {memory.id}."

        return await self.ledger.write(write)

    async def _read_skill(self, given: ReadSkill) -> str:
        read = asyncio.to_thread(passages.open_document, self.home, self.profile, given.skill)
        return (await read).body

    async def _change_passage(self, given: ChangeNotes) -> str:
        skill = given.skill if isinstance(given, ChangeSkill) else None
        old, new = (text.replace("\r\n", "\n") for text in (given.old, given.new))
        if old == new or "\0" in new or "\r" in new:
            raise WakefulError("input_invalid", "`new` must be plain text, and differ from `old`.")
        what = {"subject": skill or self.profile, "before": old or None, "after": new}
        # Noted first, so that no crash can leave a change that is not listed.
        change = await self.ledger.write(
            lambda tx: self.note(tx, target="skill" if skill else "notes", why=given.why, **what)
        )
        try:
            await asyncio.to_thread(passages.change, self.home, self.profile, skill, old, new)
        except WakefulError:
            await self.ledger.write(lambda tx: tx.reviews.withdraw(change))
            raise
        return "Changed."
