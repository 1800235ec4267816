"""The built-in reviews: turning them on and off, and seeing and undoing what they changed."""

import asyncio
import logging
import os
from datetime import datetime

from wakeful.config.review_choice import forget_choice, read_choice
from wakeful.domain import lifecycle
from wakeful.domain.choices import Origin, Short
from wakeful.domain.ids import agent_id_of
from wakeful.domain.review import REVIEWS, ReviewChange, ReviewKind, review_spec, up_to_date
from wakeful.domain.task import DORMANT, Task, TaskStatus
from wakeful.domain.types import MessageText, Model, option
from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Transaction
from wakeful.operations.agents.profiles import InProfile, profile_of
from wakeful.operations.callers import origin
from wakeful.operations.declare import Call, Paged, cursor_text, operation
from wakeful.operations.tasks.receipt import task_reply
from wakeful.operations.tasks.views import TaskView

log = logging.getLogger(__name__)

_NO_PROFILE = ("profile_not_found",)


class WhichReviews(InProfile):
    kind: ReviewKind | None = option("self or things (default: both).", "KIND", style="positional")

    @property
    def kinds(self) -> list[str]:
        return [self.kind] if self.kind else list(REVIEWS)


class StartReviews(WhichReviews):
    origin: Origin | None = None


class ListChanges(Paged, WhichReviews):
    pass


class NamedChange(Model):
    id: Short = option("The change's id.", "ID", default=..., style="positional")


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


class ReviewChangeList(Model):
    items: list[ReviewChange]
    next_cursor: str | None


class ReviewChangeReply(Model):
    change: ReviewChange
    changed: bool


@operation("review start", "wakeful review start", fails=(*_NO_PROFILE, "zone_unknown"))
async def start(call: Call, given: StartReviews) -> ReviewList:
    """Turn on a profile's Self-Review (12:00) and Things Daily Review (22:00).

    Each asks the model once a day, and only if there is something new. They are tasks, so
    `task update` moves them or gives them another model.
    """
    profile, zone = (await profile_of(call, given)).name, origin.default_zone(given.origin)
    for kind in given.kinds:
        await call.engine.change(await _task_of(call, kind, profile, zone), _turn_on)
    return await list_reviews(call, given)


@operation("review stop", "wakeful review stop self", fails=_NO_PROFILE)
async def stop(call: Call, given: WhichReviews) -> ReviewList:
    """Turn reviews off, and end their live runs. Their schedules and changes are kept."""
    for task_id in (await _task_ids(call, given)).values():
        await call.engine.halt(task_id, _turn_off)
    return await list_reviews(call, given)


@operation("review list", "wakeful review list", reads=True, fails=_NO_PROFILE)
async def list_reviews(call: Call, given: WhichReviews) -> ReviewList:
    """Say whether a profile's reviews are on, and when they next look."""
    engine, task_ids = call.engine, await _task_ids(call, given)
    tasks = await engine.ledger.read(
        lambda tx: {kind: tx.tasks.get(task_ids.get(kind, "")) for kind in given.kinds}
    )
    items, warnings = [], []
    for kind, task in tasks.items():
        reply = await task_reply(engine, "get", task, changed=False) if task else None
        on = task is not None and task.status not in DORMANT
        view = reply.task if reply else None
        items.append(ReviewView(kind=kind, name=REVIEWS[kind].name, on=on, task=view))
        warnings += reply.receipt.warnings if reply and on else []
    return ReviewList(items=items, warnings=list(dict.fromkeys(warnings)))


@operation("review changes", "wakeful review changes self", reads=True, fails=_NO_PROFILE)
async def list_changes(call: Call, given: ListChanges) -> ReviewChangeList:
    """List what a profile's reviews changed, with the text before and after, newest first."""
    task_ids = list((await _task_ids(call, given)).values())
    page = await call.engine.ledger.read(
        lambda tx: tx.reviews.changes(task_ids, given.limit, given.cursor)
    )
    return ReviewChangeList(items=page.items, next_cursor=cursor_text(page.next_cursor))


@operation(
    "review undo",
    "wakeful review undo chg_7b01c9e4a2f6",
    fails=("change_not_found", "changed_since"),
)
async def undo_change(call: Call, given: NamedChange) -> ReviewChangeReply:
    """Take back one change of a review's. It refuses if that would lose a later edit."""
    from wakeful.agents.reviews.changes import undo

    engine = call.engine
    change = await engine.ledger.read(lambda tx: tx.reviews.change(given.id.strip()))
    if change is None:
        message = msg("No change has the id {id!r}. See `wakeful review changes`.", id=given.id)
        raise WakefulError("change_not_found", message)
    if change.undone_at is not None:
        return ReviewChangeReply(change=change, changed=False)
    undone = await undo(engine.parts.home, engine.ledger, change, engine.clock.now())
    return ReviewChangeReply(change=undone, changed=True)


async def prepare_reviews(engine: Engine) -> None:
    """As a host starts: take up this version's prompts, and what `init` chose with no host."""

    def refresh(tx: Transaction, task_ids: list[str]) -> None:
        for task in filter(None, map(tx.tasks.get, task_ids)):
            if task.spec.review in REVIEWS and (spec := up_to_date(task.spec)) != task.spec:
                task.spec = spec
                tx.tasks.redefine(task)

    if task_ids := await engine.ledger.read(lambda tx: tx.reviews.task_ids()):
        await engine.ledger.write(lambda tx: refresh(tx, task_ids))
    if choice := read_choice(engine.parts.home):
        call = Call(engine, None, True)
        try:
            if choice.on:
                await start(call, StartReviews(origin=Origin(zone=choice.zone)))
            else:
                await stop(call, WhichReviews())
        except WakefulError as error:  # No reason to keep every other task from running.
            log.warning("The reviews are not as `init` chose: %s", error.message)
        else:
            forget_choice(engine.parts.home)


def _turn_on(task: Task, now: datetime) -> None:
    (lifecycle.rerun if task.status is TaskStatus.BLOCKED else lifecycle.enable)(task, now)


def _turn_off(task: Task, now: datetime) -> None:
    lifecycle.stop(task, now)
    lifecycle.finish(task, TaskStatus.STOPPED, None)  # Also one that is blocked.


async def _task_ids(call: Call, given: WhichReviews) -> dict[str, str]:
    profile = (await profile_of(call, given)).name
    found = await call.engine.ledger.read(lambda tx: tx.reviews.of_profile(profile))
    return {kind: found[kind] for kind in given.kinds if kind in found}


async def _task_of(call: Call, kind: str, profile: str, zone: str) -> str:
    """The id of the review's task, which is made when it is first wanted."""
    now, workspace = call.engine.clock.now(), origin.managed_workspace(call, "reviews")
    await asyncio.to_thread(os.makedirs, workspace, exist_ok=True)

    def write(tx: Transaction) -> str:
        if task_id := tx.reviews.of_profile(profile).get(kind):
            return task_id
        task = lifecycle.create(review_spec(kind, profile, workspace, zone), now)
        task.agent_id, task.made_by = agent_id_of(workspace), "wakeful"
        tx.tasks.add(task)
        tx.reviews.add(task)
        return task.id

    return await call.engine.ledger.write(write)
