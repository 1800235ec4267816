"""The one tool of the Things Daily Review. It can add, and cannot delete."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from wakeful.agents.briefing import quoted_notes
from wakeful.agents.reviews.desk import Desk
from wakeful.agents.things import kind_of_target, start_thing
from wakeful.domain.thing import LONGEST_NOTE, Thing, clean_summary, key_of
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.runtimes.builtin.tools.catalog import Tool
from wakeful.runtimes.protocol import HostTool

_MOST_LISTED = 200
_ROOM_FOR_SUMMARIES = 12_000


class FileUnder(Tool):
    """File sessions and records, by their eventId, under a Thing, which is started if it is new.
    `note` says in a line what happened. `summary` replaces the Thing's summary."""

    name = "file_under"
    thing: Annotated[str, Field(max_length=200)]
    ids: Annotated[list[str], Field(min_length=1, max_length=100)]
    note: Annotated[str, Field(max_length=LONGEST_NOTE)] = ""
    summary: str = ""


@dataclass
class Filing(Desk):
    seen: dict[str, str] = field(default_factory=dict)
    """The summaries that the model has been shown whole, by their Thing's id."""

    def tools(self) -> list[HostTool]:
        return [self.offer(FileUnder, self._file_under)]

    def background(self, tx: Reader) -> str:
        lines, room = [], _ROOM_FOR_SUMMARIES
        for thing in tx.things.page(self.profile, _MOST_LISTED).items:
            if (room := room - len(thing.summary)) >= 0:
                self.seen[thing.id] = thing.summary
            lines.append(f"- {thing.name}: {self.seen.get(thing.id, '[…]')}")
        return quoted_notes({"things": "\n".join(lines), "undone-by-user": self.undone(tx)})

    async def _file_under(self, given: FileUnder) -> str:
        summary, note = clean_summary(given.summary), " ".join(given.note.split())
        if strays := {*given.ids} - {item.id for item in self.news}:
            raise WakefulError("input_invalid", f"{min(strays)[:100]} is not an eventId above.")

        def write(tx: Transaction) -> tuple[Thing, str]:
            now, found = self.now(), tx.things.get(self.profile, key=key_of(given.thing))
            before = found.summary if found else None
            if found and summary and before not in ("", self.seen.get(found.id)):
                return found, f"Nothing was filed. Repeat it, keeping what is true of: {before}"
            thing = found or start_thing(tx, self.profile, given.thing, summary, now)
            if summary not in ("", thing.summary):
                thing.summary, thing.news_at = summary, now
                tx.things.save(thing)
            linked = [
                it
                for it in given.ids
                if tx.things.link(thing, kind_of_target(tx, self.profile, it), it, note, now)
            ]
            if linked or thing.summary != before:
                what = {"subject": thing.id, "name": thing.name, "linked": linked, "why": note}
                self.note(tx, target="thing", before=before, after=thing.summary, **what)
            return thing, f"Filed under {thing.name}."

        thing, said = await self.ledger.write(write)
        if summary:  # It has now either written the summary, or been told it.
            self.seen[thing.id] = thing.summary
        return said
