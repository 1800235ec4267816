"""The outbox, what it has delivered, and the streaks that keep an alert from being repeated."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    update,
)

from wakeful.domain.chat import Place
from wakeful.domain.delivery import AWAITED, DELIVERY_MOVES, Delivery, DeliveryStatus
from wakeful.domain.run import Run
from wakeful.domain.types import Problem
from wakeful.ledger.schema import deliveries, posts, runs, streaks
from wakeful.ledger.tables import Page, Queries, require_move
from wakeful.ledger.tables.runs import BRIEF, load_run

OUTBOX = "outbox"
"""What to watch in order to hear of anything new to send."""

_WHOLE = select(deliveries)
_BRIEF = select(*(c for c in deliveries.c if c is not deliveries.c.text), literal("").label("text"))
_GET = _WHOLE.where(deliveries.c.id == bindparam("id"))
_WITH_STATUS = deliveries.c.status == bindparam("status")
_TO_CHANNEL = deliveries.c.channel == bindparam("channel")
_DUE = _WHOLE.where(_WITH_STATUS, _TO_CHANNEL, deliveries.c.due_at <= bindparam("now"))
_DUE = _DUE.order_by(deliveries.c.due_at, deliveries.c.seq).limit(bindparam("limit"))
_SOONEST = select(deliveries.c.channel, func.min(deliveries.c.due_at)).group_by(
    deliveries.c.channel
)
_SOONEST = _SOONEST.where(_WITH_STATUS, deliveries.c.due_at.is_not(None))
_NEXT_CHANNEL = select(func.min(deliveries.c.channel)).where(
    _WITH_STATUS, deliveries.c.channel > bindparam("channel")
)
_QUEUED = _BRIEF.where(deliveries.c.status == DeliveryStatus.QUEUED, _TO_CHANNEL)
_QUEUED = _QUEUED.where(deliveries.c.id.not_in(bindparam("but", expanding=True)))
_LINE = _QUEUED.order_by(deliveries.c.seq).limit(bindparam("limit"))
_IS_AWAITED = deliveries.c.place.is_not(None) | deliveries.c.kind.in_(AWAITED)
_AWAITED = _LINE.where(_IS_AWAITED)
_FRESH = _QUEUED.where(deliveries.c.due_at >= bindparam("since"))
_FRESH = _FRESH.order_by(deliveries.c.due_at, deliveries.c.seq).limit(bindparam("limit"))
_TESTS = _FRESH.where(deliveries.c.kind == "test")
_JUST_AWAITED = _FRESH.where(_IS_AWAITED, deliveries.c.attempts == 0)
_FRESH_FOR = timedelta(minutes=5)  # So that the search need not read a whole line.
_QUESTIONS = _BRIEF.where(deliveries.c.run_id == bindparam("run"), deliveries.c.kind == "question")
_INSERT = insert(deliveries)
_MOVE = update(deliveries).where(
    deliveries.c.id == bindparam("delivery"), deliveries.c.status == bindparam("was")
)
_END_STREAK = delete(streaks).where(streaks.c.subject == bindparam("subject"))


class DeliveriesReader(Queries):
    def get(self, delivery_id: str) -> Delivery | None:
        return next(iter(self._all(_GET, id=delivery_id)), None)

    def soonest(self, status: DeliveryStatus) -> dict[str, datetime]:
        """For each channel, when the first with this status is due."""
        return dict(iter(self._db.execute(_SOONEST, {"status": status})))

    def due(
        self, status: DeliveryStatus, channel: str, now: datetime, limit: int
    ) -> list[Delivery]:
        return self._all(_DUE, status=status, channel=channel, now=now, limit=limit)

    def channels_with(self, status: DeliveryStatus) -> list[str]:
        """One look-up for each, however many deliveries it has."""
        names = [""]
        while name := self._db.scalar(_NEXT_CHANNEL, {"status": status, "channel": names[-1]}):
            names.append(name)
        return names[1:]

    def line(
        self, channel: str, limit: int, but: Collection[str] = (), among: Collection[str] = ()
    ) -> list[Delivery]:
        """The channel's queued deliveries, oldest first and without their texts."""
        query = _LINE.where(deliveries.c.id.in_(among)) if among else _LINE
        return self._all(query, channel=channel, limit=limit, but=list(but))

    def tests(
        self, channel: str, now: datetime, limit: int, but: Collection[str]
    ) -> list[Delivery]:
        """The queued messages of `channel test`, for which a person is waiting."""
        since = now - _FRESH_FOR
        return self._all(_TESTS, channel=channel, since=since, limit=limit, but=list(but))

    def first_awaited(self, channel: str, but: Collection[str]) -> list[Delivery]:
        return self._all(_AWAITED, channel=channel, limit=1, but=list(but))

    def just_awaited(self, channel: str, now: datetime) -> list[Delivery]:
        """The same among those that have just been queued, which an index finds."""
        return self._all(_JUST_AWAITED, channel=channel, since=now - _FRESH_FOR, limit=1, but=[])

    def least_tried(self, channel: str, but: Collection[str]) -> Delivery | None:
        query = _QUEUED.order_by(deliveries.c.attempts, deliveries.c.seq).limit(1)
        return next(iter(self._all(query, channel=channel, but=list(but))), None)

    def queued_before(
        self, channel: str, moment: datetime, limit: int, *, alerts: bool = True
    ) -> list[Delivery]:
        query = _LINE.where(deliveries.c.trying_since < moment)
        query = query if alerts else query.where(deliveries.c.kind != "alert")
        return self._all(query, channel=channel, limit=limit, but=[])

    def having(self, *statuses: DeliveryStatus, channel: str | None = None) -> list[Delivery]:
        query = _BRIEF.where(deliveries.c.status.in_(statuses)).order_by(deliveries.c.seq)
        return self._all(query if channel is None else query.where(deliveries.c.channel == channel))

    def of_runs(self, run_ids: Collection[str]) -> dict[str | None, list[Delivery]]:
        found = defaultdict(list)
        query = _BRIEF.where(
            deliveries.c.run_id.in_(run_ids), deliveries.c.kind.in_(("result", "reply"))
        )
        for delivery in self._all(query.order_by(deliveries.c.seq)) if run_ids else ():
            found[delivery.run_id].append(delivery)
        return found

    def sent_to(self, channel: str, limit: int) -> list[Delivery]:
        """Newest first, without their texts. The last may still be waiting for its receipt."""
        # Adding "" keeps SQLite out of the index of statuses, from which it would sort them all.
        is_out = (deliveries.c.status + "").in_((DeliveryStatus.SENT, DeliveryStatus.SENDING))
        query = _BRIEF.where(_TO_CHANNEL, is_out).order_by(deliveries.c.seq.desc())
        return self._all(query.limit(limit), channel=channel)

    def posted_in(self, channel: str, chats: Collection[str], limit: int) -> list[Delivery]:
        """Those of the channel's latest that are in one of these chats, the last sent first."""
        latest = self.sent_to(channel, limit)
        its = posts.c.delivery_id.in_([it.id for it in latest])
        there = {*self._db.scalars(select(posts.c.delivery_id).where(its, posts.c.chat.in_(chats)))}
        found = (it for it in latest if it.id in there)
        return sorted(found, key=lambda it: it.updated_at, reverse=True)

    def unsent_questions(self, run_id: str) -> list[Delivery]:
        # Asked for by status, the database might read a dead channel's whole line.
        found = self._all(_QUESTIONS, run=run_id)
        return [it for it in found if it.status is DeliveryStatus.QUEUED]

    def counts(self, *statuses: DeliveryStatus) -> dict[str, int]:
        query = select(deliveries.c.status, func.count()).where(deliveries.c.status.in_(statuses))
        return dict(iter(self._db.execute(query.group_by(deliveries.c.status))))

    def page(self, limit: int, cursor: int | None, **having: str | None) -> Page[Delivery]:
        chosen = (deliveries.c[name] == value for name, value in having.items() if value)
        return self._page(_BRIEF.where(*chosen), limit, cursor, _load)

    def _all(self, query: Any, **values: object) -> list[Delivery]:
        return [_load(row) for row in self._db.execute(query, values)]


class DeliveriesWriter(DeliveriesReader):
    def add(self, delivery: Delivery) -> None:
        self._db.execute(_INSERT, _columns(delivery))
        self._touch(delivery)

    def save(self, delivery: Delivery, *, was: DeliveryStatus) -> bool:
        """Store all but its text, if its status is still `was`."""
        require_move(DELIVERY_MOVES, was, delivery.status)
        self._touch(delivery)
        values = {k: v for k, v in _columns(delivery).items() if k not in ("id", "text")}
        return (
            self._db.execute(_MOVE, {"delivery": delivery.id, "was": was, **values}).rowcount == 1
        )

    def hurry(self, channel: str, now: datetime) -> None:
        """End the back-off of the channel's queued deliveries."""
        queued = (deliveries.c.status == DeliveryStatus.QUEUED, deliveries.c.channel == channel)
        waiting = update(deliveries).where(*queued, deliveries.c.due_at > now)
        self._db.execute(waiting.values(due_at=now))
        self._touched.add(OUTBOX)  # Even if none backed off: its quiet hours may have changed.

    def reword(self, delivery_id: str, text: str) -> None:
        self._db.execute(update(deliveries).where(deliveries.c.id == delivery_id), {"text": text})

    def _touch(self, delivery: Delivery) -> None:
        self._touched.add(delivery.id)
        if delivery.due_at is not None:
            self._touched.add(OUTBOX)


class StreaksWriter(Queries):
    """The alerts sent about each subject since it last worked, so that none is repeated."""

    def note(self, subject: str, code: str, task_id: str | None) -> bool:
        """True if this is the streak's first trouble of its kind."""
        known = select(streaks).where(streaks.c.subject == subject, streaks.c.code == code)
        if new := self._db.execute(known).first() is None:
            self._db.execute(
                insert(streaks), {"subject": subject, "code": code, "task_id": task_id}
            )
        return new

    def renew(self, subject: str, code: str, task_id: str | None) -> bool:
        """As `note`, for a subject whose earlier troubles no longer matter."""
        self._db.execute(_END_STREAK.where(streaks.c.code != code), {"subject": subject})
        return self.note(subject, code, task_id)

    def end(self, subject: str) -> bool:
        """True if there was one."""
        return self._db.execute(_END_STREAK, {"subject": subject}).rowcount > 0


_PLAIN = [it.name for it in fields(Delivery) if it.name not in ("reason", "status", "place")]


def _columns(delivery: Delivery) -> dict[str, Any]:
    return {
        **{name: getattr(delivery, name) for name in (*_PLAIN, "status")},
        "place": delivery.place and delivery.place.model_dump(),
        "reason_code": delivery.reason and delivery.reason.code,
        "reason_message": delivery.reason and delivery.reason.message,
        "reason_wording": delivery.reason and delivery.reason.message,
    }


def _load(row: Any) -> Delivery:
    message = row.reason_wording or row.reason_message
    reason = Problem(code=row.reason_code, message=message) if row.reason_code else None
    stored = row._mapping
    plain = {name: stored[name] for name in _PLAIN}
    place = Place(**row.place) if row.place else None
    return Delivery(status=DeliveryStatus(row.status), reason=reason, place=place, **plain)


# One that is on its way counts, or the next run would queue the same news behind it.
_UNDELIVERED = (
    *(DeliveryStatus.HELD, DeliveryStatus.FAILED),
    *(DeliveryStatus.SUPPRESSED, DeliveryStatus.REJECTED),
)
_ITS_RESULT = (deliveries.c.run_id == runs.c.id, deliveries.c.kind == "result")
# A task with no channel is read in its runs.
_NO_CHANNEL = ~exists().where(*_ITS_RESULT)
_OF_TASK = runs.c.task_id == bindparam("task")
_STANDS = exists().where(*_ITS_RESULT, deliveries.c.status != DeliveryStatus.REJECTED)
_LAST_SUCCESS = BRIEF.where(_OF_TASK, runs.c.spoke == bindparam("spoke"), _NO_CHANNEL | _STANDS)
_LAST_SUCCESS = _LAST_SUCCESS.order_by(runs.c.seq.desc()).limit(1)
_REACHED = (*_ITS_RESULT, *(deliveries.c.status != status for status in _UNDELIVERED))
_EDITED = select(deliveries.c.text).where(*_REACHED, deliveries.c.edited).limit(1)
_TEXT = func.coalesce(_EDITED.scalar_subquery(), runs.c.output, "")
_SENT = select(runs.c.id, runs.c.finished_at, func.substr(_TEXT, 1, bindparam("longest")))
_SENT = _SENT.where(_OF_TASK, runs.c.spoke == bindparam("spoke"))
_SENT = _SENT.where(_NO_CHANNEL | exists().where(*_REACHED))
_SENT = _SENT.order_by(runs.c.seq.desc()).limit(bindparam("most"))


@dataclass(frozen=True)
class Sent:
    run_id: str
    at: datetime
    text: str


class DeliveredReader(Queries):
    """The results that reached a task's owner. Trials, failures and rejected drafts do not."""

    def last_success(self, task_id: str) -> Run | None:
        """The latest success, even a silent one. The index holds those apart: two look-ups."""
        asked = ({"task": task_id, "spoke": spoke} for spoke in (True, False))
        rows = [row for values in asked for row in self._db.execute(_LAST_SUCCESS, values)]
        return load_run(max(rows, key=lambda row: row.seq)) if rows else None

    def successes(self, task_id: str, most: int) -> list[tuple[str, bool]]:
        """The latest successes' ids, each with whether it predates recorded connections."""
        query = select(runs.c.seq, runs.c.id, runs.c.connections.is_(None).label("older"))
        query = query.where(_OF_TASK, runs.c.spoke == bindparam("spoke"))
        query = query.order_by(runs.c.seq.desc()).limit(most)
        asked = ({"task": task_id, "spoke": spoke} for spoke in (True, False))
        rows = [row for values in asked for row in self._db.execute(query, values)]
        return [(row.id, row.older) for row in sorted(rows, key=lambda row: -row.seq)[:most]]

    def results(self, task_id: str, most: int, longest: int) -> list[Sent]:
        """Newest first, each as it was approved, and cut to `longest` characters."""
        values = {"task": task_id, "spoke": True, "most": most, "longest": longest}
        return [Sent(*row) for row in self._db.execute(_SENT, values)]


_SUBJECT = "refused webhook "


class RefusedWebhooksReader(Queries):
    """When a task last refused a webhook, for each reason.

    Each reason is a streak whose code is the time, so no sender can add more rows.
    """

    def since(self, task_id: str, moment: datetime) -> dict[str, datetime]:
        rows = self._db.execute(select(streaks).where(_of(task_id)).order_by(streaks.c.subject))
        latest = {it.subject.rpartition(" ")[2]: datetime.fromisoformat(it.code) for it in rows}
        return {reason: at for reason, at in latest.items() if at > moment}


class RefusedWebhooksWriter(RefusedWebhooksReader):
    def note(self, task_id: str, reason: str, now: datetime) -> None:
        self._use(StreaksWriter).renew(f"{_SUBJECT}{task_id} {reason}", now.isoformat(), task_id)

    def forget(self, task_id: str) -> None:
        self._db.execute(delete(streaks).where(_of(task_id)))


def _of(task_id: str) -> ColumnElement[bool]:
    return (streaks.c.task_id == task_id) & streaks.c.subject.startswith(_SUBJECT)
