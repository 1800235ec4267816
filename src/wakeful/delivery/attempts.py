"""One attempt at a delivery, and what its answer means."""

import logging
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from wakeful.channels.protocol import Attempt, Message, Target
from wakeful.channels.router import ChannelRouter
from wakeful.delivery.alerts import Alerts
from wakeful.delivery.review_links import ReviewLinks, with_link, without_link
from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import LATE_AFTER, Delivery, DeliveryStatus, said_late
from wakeful.domain.run import Run
from wakeful.domain.run_view import run_view
from wakeful.domain.task import Task
from wakeful.domain.times import say_duration
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction

log = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(days=3)
_ALERT_AFTER = timedelta(hours=1)
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_ASKED = 2, 300, 3600
_CUT_OFF = Attempt("unknown", "The host stopped while it was being sent.")


@dataclass(frozen=True)
class Parcel:
    delivery: Delivery
    message: Message
    reworded: bool
    """Whether the delivery's text has gained a word of its lateness, which is not stored yet."""


def pack(tx: Reader, delivery: Delivery, links: ReviewLinks, now: datetime) -> Parcel:
    task = tx.tasks.get(delivery.task_id) if delivery.task_id else None
    run = tx.runs.get(delivery.run_id) if delivery.run_id else None
    name = task.spec.name if task else "Wakeful"
    stored = delivery.text
    delivery.text = _text_to_send(delivery, task, run, now)
    data: dict[str, object] = {"title": delivery.title, "text": delivery.text}
    data["task"] = {"id": task.id, "name": name} if task else None
    if run is not None:
        if delivery.kind == "alert" or delivery.edited:  # Neither may carry the run's own words.
            result = run.result and run.result.model_copy(update={"summary": ""})
            run = replace(run, result=result, output=delivery.text if delivery.edited else None)
        data["run"] = run_view(run, name, []).model_dump(mode="json", exclude={"deliveries"})
    message = Message(
        id=delivery.id,
        kind=delivery.kind,
        title=delivery.title,
        text=delivery.text,
        task_name=name,
        at=delivery.created_at,
        zone=task.spec.tz if task else "UTC",
        failed=delivery.bad_news,
        data=data,
    )
    link = links.url_for(tx, delivery)
    return Parcel(delivery, with_link(message, link) if link else message, delivery.text != stored)


def queue_again(tx: Transaction, delivery: Delivery, now: datetime) -> None:
    """For a resend by hand. The wait so far still makes it late."""
    task, run = tx.tasks.get(delivery.task_id or ""), tx.runs.get(delivery.run_id or "")
    if whole := tx.deliveries.get(delivery.id):
        tx.deliveries.reword(delivery.id, _text_to_send(whole, task, run, now))
    delivery.queue(now)


def _text_to_send(delivery: Delivery, task: Task | None, run: Run | None, now: datetime) -> str:
    is_late = now - (delivery.trying_since or now) > LATE_AFTER
    # Once a part is out, the text must stay as it is, or the rest would be cut elsewhere.
    if task and run and delivery.kind == "result" and is_late and not delivery.parts_sent:
        return said_late(delivery.text, run.scheduled_at, task.spec.tz)
    return delivery.text


@dataclass(frozen=True)
class Sender:
    ledger: Ledger
    router: ChannelRouter
    routes: Routes
    now: Callable[[], datetime]
    is_ours: Callable[[Transaction], bool]
    """Whether this host is the one that sends. In a fleet, that can change at any time."""

    async def send(self, parcel: Parcel) -> None:
        delivery = parcel.delivery
        try:
            if parcel.reworded:
                await self.ledger.write(lambda it: it.deliveries.reword(delivery.id, delivery.text))
            attempt = await self._attempt(delivery, parcel.message)
        except LedgerFault as fault:
            attempt = Attempt("not_sent", fault.message)
        except WakefulError as error:
            passing = error.code == "channel_unavailable"
            attempt = Attempt("not_sent" if passing else "refused", error.message)
        except Exception:
            log.exception("Delivery %s broke", delivery.id)
            sure = delivery.status is DeliveryStatus.QUEUED
            attempt = Attempt(
                "refused" if sure else "unknown", "Wakeful itself failed. See its log."
            )

        def store(tx: Transaction) -> None:
            if attempt is not None and self.is_ours(tx):
                conclude(tx, self.routes, delivery, attempt, self.now())

        if attempt is not None:
            await self.ledger.write_with_retry(store)

    async def _attempt(self, delivery: Delivery, message: Message) -> Attempt | None:
        channel = self.routes.channels.find(delivery.channel)
        # Planning comes first: it starts the sending child, while a crash still costs nothing.
        parts = await self.router.plan(channel.url, message)
        cuts = await self.router.parts_digest(channel.url, message) if parts > 1 else None
        # A new URL or a new version may cut the text elsewhere. Better twice than never.
        if (parts, cuts) != (delivery.parts, delivery.parts_digest):
            delivery.parts, delivery.parts_digest, delivery.parts_sent = parts, cuts, 0
        target = Target(channel.url, channel.signing_secret)
        attempt = Attempt("sent")
        while delivery.parts_sent < parts and attempt.verdict == "sent":
            if not await self._mark_sending(delivery):
                return None
            attempt = await self.router.send(target, message, delivery.parts_sent)
            delivery.parts_sent += attempt.verdict == "sent"
        return attempt

    async def _mark_sending(self, delivery: Delivery) -> bool:
        """On disk before the first byte of each part leaves."""
        marked = replace(
            delivery, status=DeliveryStatus.SENDING, due_at=None, updated_at=self.now()
        )
        was = delivery.status
        if ours := await self.ledger.write(
            lambda tx: self.is_ours(tx) and tx.deliveries.save(marked, was=was)
        ):
            delivery.status = DeliveryStatus.SENDING
        return ours


def conclude(
    tx: Transaction, routes: Routes, tried: Delivery, attempt: Attempt, now: datetime
) -> None:
    delivery = replace(tried, attempts=tried.attempts + 1)
    channel = routes.channels.get(delivery.channel)
    harmless = attempt.verdict == "unknown" and channel is not None and channel.deduplicates
    why = Problem(code=attempt.verdict, message=without_link(attempt.detail, delivery))
    if attempt.verdict == "sent":
        delivery.end(DeliveryStatus.SENT, None, now)
    elif (attempt.verdict == "not_sent" or harmless) and delivery.kind != "test":
        _retry(delivery, attempt, why, now)
    else:
        unknown = attempt.verdict == "unknown"
        delivery.end(DeliveryStatus.UNKNOWN if unknown else DeliveryStatus.FAILED, why, now)
    if not tx.deliveries.save(delivery, was=tried.status):
        return
    stuck = delivery.attempts > 1 and now - (delivery.trying_since or now) > _ALERT_AFTER
    if delivery.due_at is None or stuck:
        Alerts(tx, routes, now).about_delivery(delivery)
    if delivery.status is DeliveryStatus.FAILED:
        reset_last_said(tx, delivery)


def reset_last_said(tx: Transaction, delivery: Delivery) -> None:
    """A result that nobody got must not make the next one count as unchanged."""
    if delivery.kind == "result" and (task := tx.tasks.get(delivery.task_id or "")):
        task.last_said = None
        tx.tasks.save(task)


def _retry(delivery: Delivery, attempt: Attempt, why: Problem, now: datetime) -> None:
    # The count keeps a host that was off for days from giving up at its first try.
    if delivery.attempts > 10 and now - (delivery.trying_since or now) > GIVE_UP_AFTER:
        why.message += f" It was tried for {say_duration(GIVE_UP_AFTER)}."
        unknown = attempt.verdict == "unknown"
        delivery.end(DeliveryStatus.UNKNOWN if unknown else DeliveryStatus.FAILED, why, now)
        return
    wait = min(_FIRST_WAIT * 2 ** min(delivery.attempts - 1, 10), _LONGEST_WAIT)
    delivery.end(DeliveryStatus.QUEUED, why, now)
    seconds = max(wait, min(attempt.retry_after or 0, _LONGEST_ASKED))
    delivery.due_at = now + timedelta(seconds=round(seconds))


def recover(tx: Transaction, routes: Routes, now: datetime, under_way: Container[str]) -> None:
    for delivery in tx.deliveries.having(DeliveryStatus.SENDING):
        if delivery.id not in under_way:
            conclude(tx, routes, delivery, _CUT_OFF, now)


def expire_drafts(tx: Transaction, now: datetime) -> list[Delivery]:
    why = Problem(code="expired", message=msg("Nobody approved it before its {--draft-expiry}."))
    expired = [
        draft
        for channel in tx.deliveries.soonest(DeliveryStatus.HELD)
        for draft in tx.deliveries.due(DeliveryStatus.HELD, channel, now, 100)
    ]
    for draft in expired:
        draft.end(DeliveryStatus.REJECTED, why, now)
        tx.deliveries.save(draft, was=DeliveryStatus.HELD)
        reset_last_said(tx, draft)
    return expired
