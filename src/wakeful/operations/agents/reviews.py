"""The built-in reviews: turning them on and off, and seeing and undoing what they changed."""

import asyncio
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from wakeful.config.home import Home
from wakeful.config.review_choice import forget_choice, read_choice
from wakeful.domain.choices import Origin
from wakeful.domain.review import REVIEWS, ReviewChange, ReviewKind, review_spec
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.domain.task import DORMANT
from wakeful.domain.types import MessageText, Model, Short, argument
from wakeful.engine.clock import Clock
from wakeful.engine.commands import Commands
from wakeful.engine.transitions import reviews
from wakeful.errors import WakefulError, msg
from wakeful.ledger.ledger import Ledger
from wakeful.operations.callers import origin
from wakeful.operations.declare import Call, InProfile, Listing, Paged, operation
from wakeful.operations.tasks.receipt import Receipts
from wakeful.operations.tasks.views import TaskView

log = logging.getLogger(__name__)


class WhichReviews(InProfile):
    kind: ReviewKind | None = argument("self or things (default: both).", "KIND", default=None)

    @property
    def kinds(self) -> list[str]:
        return [self.kind] if self.kind else list(REVIEWS)


class StartReviews(WhichReviews):
    origin: Origin | None = None


class ListReviewChanges(Paged, WhichReviews):
    pass


class NamedChange(Model):
    id: Short = argument("The change's id.", "ID")


class ReviewView(Model):
    kind: str
    name: str
    on: bool
    task: TaskView | None
    """None until it is first turned on."""


class ReviewList(Model):
    items: list[ReviewView]
    next_cursor: str | None = None
    warnings: list[MessageText]


class ReviewChangeList(Listing):
    items: list[ReviewChange]


class ReviewChangeReply(Model):
    change: ReviewChange
    changed: bool


@dataclass
class ReviewTasks:
    """Lists the reviews' tasks, and turns them on and off. Each is made when first turned on."""

    home: Home
    ledger: Ledger
    clock: Clock
    commands: Commands
    receipts: Receipts

    async def ids(self, profile: str, kinds: Iterable[str]) -> dict[str, str]:
        found = await self.ledger.read(lambda tx: tx.reviews.of_profile(profile))
        return {kind: found[kind] for kind in kinds if kind in found}

    async def listed(self, profile: str, kinds: list[str]) -> ReviewList:
        ids = await self.ids(profile, kinds)
        found = await self.ledger.read(
            lambda tx: {it: tx.tasks.get(ids.get(it, "")) for it in kinds}
        )
        items, warnings = [], []
        for kind, task in found.items():
            reply = await self.receipts.reply("get", task, changed=False) if task else None
            on = task is not None and task.status not in DORMANT
            view = reply.task if reply else None
            items.append(ReviewView(kind=kind, name=REVIEWS[kind].name, on=on, task=view))
            warnings += reply.receipt.warnings if reply and on else []
        return ReviewList(items=items, warnings=list(dict.fromkeys(warnings)))

    async def turn_on(self, profile: str, kinds: Iterable[str], zone: str) -> None:
        workspace = origin.managed_workspace(self.home, "reviews")
        await asyncio.to_thread(os.makedirs, workspace, exist_ok=True)
        for kind in kinds:
            spec = review_spec(kind, profile, workspace, zone)
            create = partial(reviews.create_if_missing, spec=spec, now=self.clock.now())
            await self.commands.change(await self.ledger.write(create), reviews.turn_on)

    async def turn_off(self, profile: str, kinds: Iterable[str]) -> None:
        for task_id in (await self.ids(profile, kinds)).values():
            await self.commands.halt(task_id, reviews.turn_off)

    async def prepare(self) -> None:
        """As a host starts: take up this version's prompts, and what `init` chose with no host."""
        if await self.ledger.read(lambda tx: tx.reviews.task_ids()):
            await self.ledger.write(reviews.update_prompts)
        if choice := read_choice(self.home):
            try:
                if choice.on:
                    zone = origin.default_zone(None, choice.zone)
                    await self.turn_on(DEFAULT_PROFILE, REVIEWS, zone)
                else:
                    await self.turn_off(DEFAULT_PROFILE, REVIEWS)
            except WakefulError as error:  # No reason to keep every other task from running.
                log.warning("The reviews are not as `init` chose: %s", error.message)
            else:
                forget_choice(self.home)


@operation("review start", fails=("zone_unknown",))
async def start(call: Call, given: StartReviews, tasks: ReviewTasks) -> ReviewList:
    """Turn on a profile's Self-Review (12:00) and Things Daily Review (22:00).

    Each asks the model once a day, and only if there is something new. They are tasks, so
    `task update` moves them or gives them another model.
    """
    profile = call.find_profile(given).name
    await tasks.turn_on(profile, given.kinds, origin.default_zone(given.origin))
    return await tasks.listed(profile, given.kinds)


@operation("review stop", "self")
async def stop(call: Call, given: WhichReviews, tasks: ReviewTasks) -> ReviewList:
    """Turn reviews off, and end their live runs. Their schedules and changes are kept."""
    profile = call.find_profile(given).name
    await tasks.turn_off(profile, given.kinds)
    return await tasks.listed(profile, given.kinds)


@operation("review list", reads=True)
async def list_reviews(call: Call, given: WhichReviews, tasks: ReviewTasks) -> ReviewList:
    """Say whether a profile's reviews are on, and when they next look."""
    return await tasks.listed(call.find_profile(given).name, given.kinds)


@operation("review changes", "self", reads=True)
async def list_changes(
    call: Call, given: ListReviewChanges, tasks: ReviewTasks
) -> ReviewChangeList:
    """List what a profile's reviews changed, with the text before and after, newest first."""
    ids = await tasks.ids(call.find_profile(given).name, given.kinds)
    page = await call.read(
        lambda tx: tx.reviews.changes([*ids.values()], given.limit, given.cursor)
    )
    return ReviewChangeList.of_page(page)


@operation("review undo", "chg_7b01c9e4a2f6", fails=("change_not_found", "changed_since"))
async def undo_change(
    call: Call, given: NamedChange, home: Home, ledger: Ledger
) -> ReviewChangeReply:
    """Take back one change of a review's. It refuses if that would lose a later edit."""
    from wakeful.agents.reviews.changes import undo

    change = await call.read(lambda tx: tx.reviews.change(given.id.strip()))
    if change is None:
        message = msg("No change has the id {id!r}. See `wakeful review changes`.", id=given.id)
        raise WakefulError("change_not_found", message)
    if change.undone_at is not None:
        return ReviewChangeReply(change=change, changed=False)
    undone = await undo(home, ledger, change, call.now())
    return ReviewChangeReply(change=undone, changed=True)
