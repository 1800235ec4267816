"""Things: named topics, each with a summary and links to what touches it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from wakeful.agents.profiles import Profiles
from wakeful.agents.things import (
    find_thing,
    kind_of_target,
    merge_things,
    rename_thing,
    set_summary,
    start_thing,
)
from wakeful.domain.thing import (
    LONGEST_NOTE,
    LONGEST_SUMMARY,
    Thing,
    ThingLink,
    ThingStatus,
    clean_summary,
)
from wakeful.domain.types import Instant, Model, Short, argument, option
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.agents.profiles import profile_name
from wakeful.operations.declare import Call, Listing, Paged, cursor_text, operation
from wakeful.operations.host.secrets import InProfile

_Rule = Callable[[Transaction, Thing], bool]
"""Changes a Thing, and gives whether anything changed."""

_BAD_NAME = ("thing_name_invalid", "thing_exists")
_SUMMARY = f"Where it stands, in up to {LONGEST_SUMMARY:,} characters."


class NamedThing(InProfile):
    fails: ClassVar[tuple[str, ...]] = ("thing_not_found",)
    name: Short = argument("The Thing's name or id.", "NAME")


class CreateThing(InProfile):
    name: Short = argument("A short name, in any script.", "NAME")
    summary: str | None = option(_SUMMARY, "TEXT", style="text")


class ListThings(Paged, InProfile):
    status: ThingStatus | None = option("Only those with news in three days, or only the rest.")


class GetThing(Paged, NamedThing):
    pass


class UpdateThing(NamedThing):
    summary: str = option(_SUMMARY, "TEXT", default=..., style="text")


class RenameThing(NamedThing):
    new_name: Short = argument("Its new name.", "NEW")


class MergeThing(NamedThing):
    into: Short = option("The Thing that stays.", "NAME", default=...)
    summary: str | None = option("Its new summary (default: both, joined).", "TEXT", style="text")


class UnlinkThing(NamedThing):
    target: Short = argument("The id of a session, record or run.", "ID")


class LinkThing(UnlinkThing):
    note: str | None = option("What it has to do with the Thing.", "TEXT", max_length=LONGEST_NOTE)


class ThingView(Model):
    id: str
    name: str
    mention: str
    """What brings it into a prompt."""
    profile: str
    status: ThingStatus
    summary: str
    link_count: int
    created_at: Instant
    news_at: Instant


class ThingReply(Model):
    thing: ThingView
    changed: bool = True


class ThingWithLinks(Model):
    thing: ThingView
    items: list[ThingLink]
    next_cursor: str | None


class ThingList(Listing):
    items: list[ThingView]


@dataclass
class Things:
    profiles: Profiles

    async def edit(self, call: Call, given: NamedThing, rule: _Rule) -> ThingReply:
        profile = await profile_name(call, given, self.profiles)

        def write(tx: Transaction) -> ThingReply:
            changed = rule(tx, thing := find_thing(tx, profile, given.name))
            return ThingReply(thing=_views(call, tx, [thing])[0], changed=changed)

        return await call.keep(write)


@operation(
    "thing create",
    '"Office move" --summary "The lease ends in May."',
    for_runs=True,
    fails=(*_BAD_NAME, "summary_too_large", "too_many_things"),
)
async def create(call: Call, given: CreateThing, profiles: Profiles) -> ThingReply:
    """Start a Thing: a topic that `#its-name` brings into any prompt."""
    profile = await profile_name(call, given, profiles)
    summary = clean_summary(call.masked(given.summary or ""))

    def write(tx: Transaction) -> ThingReply:
        thing = start_thing(tx, profile, call.masked(given.name), summary, call.now())
        return ThingReply(thing=_views(call, tx, [thing])[0])

    return await call.keep(write)


@operation("thing list", "--status active", reads=True, for_runs=True)
async def list_things(call: Call, given: ListThings, profiles: Profiles) -> ThingList:
    """List the profile's Things, those with the latest news first."""
    profile = await profile_name(call, given, profiles)
    standing = (given.status, call.now()) if given.status else None

    def read(tx: Reader) -> ThingList:
        page = tx.things.page(profile, given.limit, given.cursor or 0, standing)
        views = _views(call, tx, page.items)
        return ThingList(items=views, next_cursor=cursor_text(page.next_cursor))

    return await call.read(read)


@operation("thing get", "office-move", reads=True, for_runs=True)
async def get(call: Call, given: GetThing, profiles: Profiles) -> ThingWithLinks:
    """Show a Thing's summary, and its links, newest first."""
    profile = await profile_name(call, given, profiles)

    def read(tx: Reader) -> ThingWithLinks:
        thing = find_thing(tx, profile, given.name)
        page = tx.things.links(thing, given.limit, given.cursor)
        [view] = _views(call, tx, [thing])
        cursor = cursor_text(page.next_cursor)
        return ThingWithLinks(thing=view, items=page.items, next_cursor=cursor)

    return await call.read(read)


@operation(
    "thing update",
    'office-move --summary "Signed. Keys on 3 May."',
    for_runs=True,
    fails=("summary_too_large",),
)
async def update(call: Call, given: UpdateThing, things: Things) -> ThingReply:
    """Replace a Thing's summary."""
    summary = clean_summary(call.masked(given.summary))
    return await things.edit(call, given, partial(set_summary, summary=summary, now=call.now()))


@operation("thing rename", 'office-move "New office"', fails=_BAD_NAME)
async def rename(call: Call, given: RenameThing, things: Things) -> ThingReply:
    """Rename a Thing. A prompt that has the old name no longer brings it in."""
    return await things.edit(call, given, partial(rename_thing, name=given.new_name))


@operation(
    "thing merge",
    "lease --into office-move",
    fails=("option_conflict", "summary_too_large"),
)
async def merge(call: Call, given: MergeThing, things: Things) -> ThingReply:
    """Fold one Thing into another, which gets its links and its summary."""

    def rule(tx: Transaction, kept: Thing) -> bool:
        summary = given.summary and call.masked(given.summary)
        merge_things(tx, find_thing(tx, kept.profile, given.name), kept, summary)
        return True

    return await things.edit(call, NamedThing(name=given.into, profile=given.profile), rule)


@operation(
    "thing link",
    'office-move rec_7b01c9e4a2f6 --note "The second quote"',
    for_runs=True,
    fails=("link_target_not_found",),
)
async def link(call: Call, given: LinkThing, things: Things) -> ThingReply:
    """Link a session, record or run to a Thing. A link that is there stays as it is."""
    target, note = given.target.strip(), " ".join(call.masked(given.note or "").split())

    def rule(tx: Transaction, thing: Thing) -> bool:
        kind = kind_of_target(tx, thing.profile, target)
        if kind == "record" and call.run is not None:  # The link would show it the first words.
            raise WakefulError("forbidden", "A run may not read records, and so may not link one.")
        return tx.things.link(thing, kind, target, note, call.now())

    return await things.edit(call, given, rule)


@operation("thing unlink", "office-move rec_7b01c9e4a2f6")
async def unlink(call: Call, given: UnlinkThing, things: Things) -> ThingReply:
    """Take a link off a Thing. What it led to is untouched."""
    target = given.target.strip()
    return await things.edit(call, given, lambda tx, thing: tx.things.unlink(thing, target))


@operation("thing delete", "office-move --yes", confirm="Delete the Thing {name}?")
async def delete(call: Call, given: NamedThing, things: Things) -> ThingReply:
    """Delete a Thing and its links. What they led to is untouched."""

    def rule(tx: Transaction, thing: Thing) -> bool:
        tx.things.delete(thing)
        return True

    return await things.edit(call, given, rule)


def _views(call: Call, tx: Reader, things: list[Thing]) -> list[ThingView]:
    now, counts = call.now(), tx.things.link_counts([it.id for it in things])
    return [
        ThingView.of(
            it, mention=f"#{it.key}", status=it.status(now), link_count=counts.get(it.id, 0)
        )
        for it in things
    ]
