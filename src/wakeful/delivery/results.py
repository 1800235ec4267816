"""Putting a completed run's result in the outbox, in the transaction that settles the run."""

from datetime import datetime

from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import Delivery, DeliveryStatus, why_held, why_not_said, words_of
from wakeful.domain.ids import digest
from wakeful.domain.run import Run
from wakeful.domain.task import Task
from wakeful.domain.times import say_time
from wakeful.domain.types import Problem
from wakeful.ledger.books import Books


def post_result(
    books: Books, routes: Routes, task: Task, run: Run, now: datetime
) -> list[Delivery]:
    spec, text = task.spec, words_of(run)
    silence, hold = why_not_said(spec, run, task.last_said), why_held(spec, run, task.approved)
    if silence is None:
        task.last_said = digest(text.strip())
    elif silence.code not in ("no_deliver", "unchanged", "repeated_failure"):
        task.last_said = None  # After a quiet spell, the same words are news again.
    if silence is None and run.succeeded:
        books.news.add("result", run, now)
    unreported = "" if run.result else " (result not reported)"
    title = spec.name + (unreported if run.succeeded else ": failure")
    channels = routes.for_results(spec)
    posted = [Delivery.queued(it, "result", title, "" if silence else text, now) for it in channels]
    for delivery in posted:
        if silence is not None:
            delivery.end(DeliveryStatus.SUPPRESSED, silence, now)
        elif hold is not None:
            delivery.end(DeliveryStatus.HELD, hold, now)
            delivery.due_at = now + spec.draft_expiry if spec.draft_expiry else None
    if posted and hold and not silence and spec.review_via:
        posted.append(_for_review(spec.review_via, posted, hold, run, spec.tz))
    for delivery in posted:
        delivery.task_id, delivery.run_id, delivery.bad_news = task.id, run.id, not run.succeeded
        books.deliveries.add(delivery)
    return posted


def _for_review(channel: str, held: list[Delivery], why: Problem, run: Run, zone: str) -> Delivery:
    draft = held[0]
    until = f" It expires on {say_time(draft.due_at, zone)}." if draft.due_at else ""
    text = (
        f"{draft.text.rstrip()}\n\n"
        f"This draft is for {', '.join(it.channel for it in held)}. {why.message}{until}\n"
        f"Send it with `wakeful delivery approve {run.id}`, "
        f"or drop it with `wakeful delivery reject {run.id}`."
    )
    return Delivery.queued(channel, "draft", f"Draft: {draft.title}", text, draft.created_at)
