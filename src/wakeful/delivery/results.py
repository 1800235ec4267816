"""Putting a completed run's result in the outbox, in the transaction that settles the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import (
    FOLLOWERS,
    Delivery,
    DeliveryStatus,
    is_silent,
    said_late,
    why_held,
    why_not_said,
    words_of,
)
from wakeful.domain.ids import digest
from wakeful.domain.run import Run
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.times import say_time
from wakeful.domain.types import Problem
from wakeful.errors import msg
from wakeful.ledger.transaction import Transaction


@dataclass(frozen=True)
class Posted:
    """What `post_result` put in the outbox."""

    deliveries: Sequence[Delivery] = ()
    kept_back: Problem | None = None
    """Why a result that needed approval got no draft, in which case no follower gets it."""

    @property
    def is_held(self) -> bool:
        return any(it.status is DeliveryStatus.HELD for it in self.deliveries)

    @property
    def channels(self) -> list[str]:
        """The channels for which something was queued."""
        return [it.channel for it in self.deliveries if it.status is DeliveryStatus.QUEUED]


def post_result(
    tx: Transaction,
    routes: Routes,
    task: Task,
    run: Run,
    now: datetime,
    *,
    late_for: datetime | None,
    postscript: str,
    followed: bool,
) -> Posted:
    """Queue, hold or suppress the result for each channel. A draft leaves out `postscript`."""
    spec, text = task.spec, words_of(run)
    silence, hold = why_not_said(spec, run, task.last_said), why_held(spec, run, task.approved)
    if silence is None:
        task.last_said = digest(text.strip())
    elif silence.code not in ("no_deliver", "unchanged", "repeated_failure"):
        task.last_said = None  # After a quiet spell, the same words are news again.
    if silence is None and run.succeeded:
        tx.news.add("result", run, now)
    unreported = "" if run.result else " (result not reported)"
    title = spec.name + (unreported if run.succeeded else ": failure")
    message = said_late(text, late_for, spec.tz) if late_for else text
    message += f"\n\n{postscript}" if postscript and not hold else ""

    posted = [
        Delivery.queued(it, "result", title, "" if silence else message, now)
        for it in routes.for_results(spec)
    ]
    for delivery in posted if silence else ():
        delivery.end(DeliveryStatus.SUPPRESSED, silence, now)
    drafts, kept_back = posted if hold and not silence else [], None
    if hold and followed and not drafts and not is_silent(text):
        if silence is None or (silence.code == "not_a_failure" and run.notifies):
            drafts = [Delivery.queued(FOLLOWERS, "result", title, text, now)]
            posted = [*posted, *drafts]
        else:
            why = msg("{id} had no draft to approve. {message}", id=run.id, message=silence.message)
            kept_back = Problem(code="not_approved", message=why)
    if drafts and hold:
        posted = [*posted, *_hold(spec, run, drafts, hold, now)]
    for delivery in posted:
        delivery.task_id, delivery.run_id, delivery.bad_news = task.id, run.id, not run.succeeded
        tx.deliveries.add(delivery)
    return Posted(posted, kept_back)


def hold_answer(tx: Transaction, task: Task, turn: Run, answer: Delivery, now: datetime) -> None:
    """Somebody else asked for these words, so no earlier approval covers them."""
    why = Problem(code="hold_answer", message=msg("It answers somebody in the task's audience."))
    for delivery in (answer, *_hold(task.spec, turn, [answer], why, now)):
        delivery.task_id, delivery.run_id = task.id, turn.id
        tx.deliveries.add(delivery)


def _hold(
    spec: TaskSpec, run: Run, drafts: list[Delivery], why: Problem, now: datetime
) -> list[Delivery]:
    """Gives the message for the reviewer, if there is one."""
    for draft in drafts:
        draft.end(DeliveryStatus.HELD, why, now)
        draft.due_at = now + spec.draft_expiry if spec.draft_expiry else None
    return (
        [_approval_request(spec.review_via, drafts, why, run, spec.tz)] if spec.review_via else []
    )


def _approval_request(
    channel: str, held: list[Delivery], why: Problem, run: Run, zone: str
) -> Delivery:
    draft = held[0]
    until = f" It expires on {say_time(draft.due_at, zone)}." if draft.due_at else ""
    text = (
        f"{draft.text.rstrip()}\n\n"
        f"This draft is for {', '.join(it.channel for it in held)}. {why.message}{until}\n"
        f"Send it with `wakeful delivery approve {run.id}`, "
        f"or drop it with `wakeful delivery reject {run.id}`."
    )
    return Delivery.queued(channel, "draft", f"Draft: {draft.title}", text, draft.created_at)
