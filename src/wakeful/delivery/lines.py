"""A channel's queued messages are a line: while the first waits for its next try, so do the rest.

So a dead channel costs the same however many wait, and they keep their order. To tell a dead
channel from a message that is itself at fault, a second message is tried right after the first
has failed. If that one arrives, the first is set aside, and is retried by itself from then on.

In the channel's quiet hours the line stands still, but for what a person has just asked for.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from wakeful.channels.protocol import Attempt
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.quiet_hours import QuietHours
from wakeful.ledger.transaction import Reader

_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_ASKED = 2, 300, 3600
_TRIES_BEFORE_DOUBT = 3


@dataclass(frozen=True)
class Line:
    """What the sending host has learnt of one channel. The waits themselves are in the ledger."""

    failures: int = 0
    """Tries in a row that must be repeated, not counting those of messages set aside."""
    backlog_until: datetime | None = None
    """What was queued by then has waited for the channel, and goes one at a time."""
    suspect: str | None = None
    """The first message, if it has just failed in a way that may be its own fault."""
    aside: frozenset[str] = frozenset()

    def next(
        self,
        tx: Reader,
        channel: str,
        now: datetime,
        at_once: int,
        busy: Collection[str],
        quiet: QuietHours | None,
    ) -> tuple[list[Delivery], datetime | None]:
        """The messages to send now, without their texts, and when more will be due."""
        if len(busy) >= at_once:
            return [], None
        room, queued = at_once - len(busy), tx.deliveries
        if tests := queued.tests(channel, now, room, busy):
            return tests, None
        if quiet and (morning := quiet.until(now)):
            awaited = [] if busy else queued.first_awaited(channel, self.aside)
            due_at = waits_until(awaited[0], now) if awaited else None
            return ([], min(due_at, morning)) if due_at else (awaited, morning)
        line = queued.line(channel, room, {*busy, *self.aside})
        if line and (due_at := waits_until(line[0], now)):
            return [] if busy else self._to_clear_doubt(tx, line[0]), due_at
        from_night = line and quiet and quiet.until(line[0].trying_since or now)
        if from_night or (line and self._has_waited(line[0])):
            if busy:
                return [], None
            if from_night and not self.failures and (awaited := queued.just_awaited(channel, now)):
                return awaited, None
            room = 1
        aside = queued.line(channel, len(self.aside), busy, self.aside) if self.aside else []
        waits = {it.id: waits_until(it, now) for it in (*aside, *line)}
        due = [it for it in (*aside, *line) if not waits[it.id]]
        return due[:room], min(filter(None, waits.values()), default=None)

    def before(self, due: Delivery) -> "Line":
        """A host that has just started learns from a retry that the rest must wait for it."""
        is_retry = due.attempts and due.id not in self.aside
        return replace(self, failures=1) if is_retry and not self.failures else self

    def after(self, tried: Delivery, attempt: Attempt) -> "Line":
        """`tried` is the delivery as the attempt has left it."""
        if tried.status is DeliveryStatus.SENT:
            # Only the suspect's try, or that of the message after it, can end the doubt.
            at_fault = {self.suspect} if self.suspect and tried.kind != "test" else set()
            has_recovered = self.failures or (tried.attempts > 1 and tried.id not in self.aside)
            return Line(
                backlog_until=tried.updated_at if has_recovered else self.backlog_until,
                aside=(self.aside | at_fault) - {tried.id},
            )
        if tried.status is not DeliveryStatus.QUEUED:
            return replace(self, suspect=None, aside=self.aside - {tried.id})
        if tried.id in self.aside:
            return self
        is_first = self.suspect in (None, tried.id)
        # Retry-After is about the service, and holds for any other message too.
        may_be_at_fault = not attempt.unreachable and not attempt.retry_after
        in_doubt = is_first and may_be_at_fault and tried.attempts >= _TRIES_BEFORE_DOUBT
        return replace(self, failures=self.failures + 1, suspect=tried.id if in_doubt else None)

    def _has_waited(self, first: Delivery) -> bool:
        since, until = first.trying_since, self.backlog_until
        return bool(self.failures or first.attempts or (since and until and since <= until))

    def _to_clear_doubt(self, tx: Reader, first: Delivery) -> list[Delivery]:
        if first.id != self.suspect:
            return []
        if (second := tx.deliveries.least_tried(first.channel, {first.id, *self.aside})) is None:
            return []
        if second.updated_at <= first.updated_at:
            return [second]
        # It came later, and would overtake the first if the channel has recovered meanwhile.
        return [first]


def waits_until(delivery: Delivery, now: datetime) -> datetime | None:
    """When its back-off ends. A longer one than any that is given comes from a wrong clock."""
    due_at = delivery.due_at if delivery.attempts else None
    return due_at if due_at and now < due_at <= now + timedelta(seconds=_LONGEST_ASKED) else None


def backoff(attempts: int, asked: float | None) -> timedelta:
    """The wait before the next attempt. `asked` is the service's Retry-After, in seconds."""
    wait = min(_FIRST_WAIT * 2 ** min(attempts - 1, 10), _LONGEST_WAIT)
    return timedelta(seconds=round(max(wait, min(asked or 0, _LONGEST_ASKED))))
