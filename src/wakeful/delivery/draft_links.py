"""The "review links" of --review-via, which approve or reject a draft without signing in.

A link is the id of the message that was sent for review, and a signature. It is made as that
message leaves and is stored nowhere, so no reader of the outbox, the ledger or a log can find it.
"""

import hmac
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from wakeful.channels.protocol import Message
from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.ledger.transaction import Reader

LONGEST_LIFE = timedelta(days=7)
_TICKET = re.compile(r"([0-9a-f]{12})[0-9a-f]{32}")  # Hex, which no chat's markup will mangle.
_ON_THIS_MACHINE = ("file:", "desktop:")  # A run could read these, and approve its own draft.


@dataclass(frozen=True)
class LinkedDrafts:
    """The drafts that one link decides on."""

    request: Delivery
    """The message that the reviewer was sent."""
    drafts: list[Delivery]
    """One for each channel that the result is meant for."""

    @classmethod
    def of(cls, tx: Reader, request: Delivery) -> "LinkedDrafts":
        run_id = request.run_id or ""
        return cls(request, tx.deliveries.of_runs([run_id])[run_id])

    @property
    def held(self) -> list[Delivery]:
        return [draft for draft in self.drafts if draft.status is DeliveryStatus.HELD]

    @property
    def expires_at(self) -> datetime:
        expiries = [draft.due_at for draft in self.held if draft.due_at]
        return min([self.request.created_at + LONGEST_LIFE, *expiries])


@dataclass(frozen=True)
class DraftLinks:
    routes: Routes
    key: Callable[[], str]

    def url_for(self, tx: Reader, delivery: Delivery) -> str | None:
        """The link that this message should carry, if any."""
        address = self.routes.settings.get().public_url
        if delivery.kind != "draft" or address is None:
            return None
        reviewer = self._url_of(delivery)
        audience = map(self._url_of, LinkedDrafts.of(tx, delivery).drafts)
        if reviewer.lower().startswith(_ON_THIS_MACHINE) or reviewer in audience:
            return None
        return f"{address}/review/{self._ticket(delivery.id)}"

    def open(self, tx: Reader, ticket: str, now: datetime) -> LinkedDrafts | None:
        """None for a ticket that is forged or has expired."""
        found = _TICKET.fullmatch(ticket)
        if not found or not hmac.compare_digest(ticket, self._ticket(f"dlv_{found[1]}")):
            return None
        request = tx.deliveries.get(f"dlv_{found[1]}")
        linked = LinkedDrafts.of(tx, request) if request else None
        return linked if linked and now < linked.expires_at else None

    def _ticket(self, request_id: str) -> str:
        signature = hmac.digest(self.key().encode(), f"review {request_id}".encode(), "sha256")
        return request_id.removeprefix("dlv_") + signature[:16].hex()

    def _url_of(self, delivery: Delivery) -> str:
        channel = self.routes.channels.get(delivery.channel)
        return channel.url if channel else ""


def with_link(message: Message, url: str) -> Message:
    """The link comes first, where neither a cut nor the draft's own markup can hide it."""
    text = f"Approve or reject: {url}\n\n{message.text}"
    return replace(message, text=text, data=message.data | {"text": text, "reviewUrl": url})


def without_link(complaint: str, delivery: Delivery) -> str:
    """Remove the ticket from a service's error, which is stored and may quote the message."""
    ticket = re.escape(delivery.id.removeprefix("dlv_")) + "[0-9a-f]+"
    return re.sub(ticket, "…", complaint)
