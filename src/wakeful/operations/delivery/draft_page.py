"""The page behind a draft's link. Its reader has no token, so these are not operations."""

from dataclasses import dataclass
from typing import Literal

from wakeful.delivery.draft_links import LinkedDrafts
from wakeful.delivery.outbox import Outbox
from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.ids import digest
from wakeful.domain.token import Change
from wakeful.domain.types import Instant, MessageText, Model
from wakeful.engine.clock import Clock
from wakeful.engine.commands import Commands
from wakeful.engine.transitions import deliveries
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction

Decision = Literal["approve", "reject"]


class ShownDraft(Model):
    title: str
    text: str
    channels: list[str]
    why_held: MessageText
    created_at: Instant
    expires_at: Instant
    version: str
    """A digest of the text and the channels. A decision must quote it."""


class DraftState(Model):
    status: Literal["held", "approved", "rejected", "expired"]
    draft: ShownDraft | None = None
    """Only while it is held: a used link shows nothing of it."""


@dataclass
class DraftPage:
    ledger: Ledger
    clock: Clock
    commands: Commands
    outbox: Outbox

    async def look(self, ticket: str) -> DraftState:
        return await self.ledger.read(lambda tx: _state(tx, self._open(tx, ticket)))

    async def decide(self, ticket: str, decision: Decision, version: str) -> DraftState:
        """A draft that is already decided stays as it is."""
        rule = deliveries.approve if decision == "approve" else deliveries.reject

        def write(tx: Transaction) -> DraftState:
            linked, now = self._open(tx, ticket), self.clock.now()
            if (shown := _state(tx, linked).draft) and shown.version != version:
                raise WakefulError("draft_changed", "The draft has changed. Read it again.")
            actor, operation = f"review link ({linked.request.channel})", f"delivery {decision}"
            for draft in linked.held:
                tx.changes.note(Change(at=now, actor=actor, operation=operation, subject=draft.id))
            deliveries.decide(tx, linked.held, rule, now)
            return _state(tx, linked)

        await self.look(ticket)  # A forged ticket must not cost a write.
        return await self.commands.write(write)

    def _open(self, tx: Reader, ticket: str) -> LinkedDrafts:
        if linked := self.outbox.links.open(tx, ticket, self.clock.now()):
            return linked
        raise WakefulError("review_not_found", "This link has expired, or is not complete.")


def _state(tx: Reader, linked: LinkedDrafts) -> DraftState:
    if held := linked.held:
        first = tx.deliveries.get(held[0].id) or held[0]
        channels = [draft.channel for draft in held]
        shown = ShownDraft(
            title=first.title,
            text=first.text,
            channels=channels,
            why_held=first.reason.message if first.reason else "",
            created_at=first.created_at,
            expires_at=linked.expires_at,
            version=digest(f"{channels} {first.text}"),
        )
        return DraftState(status="held", draft=shown)
    if any(draft.status is not DeliveryStatus.REJECTED for draft in linked.drafts):
        return DraftState(status="approved")
    expired = all(draft.reason and draft.reason.code == "expired" for draft in linked.drafts)
    return DraftState(status="expired" if expired else "rejected")
