"""What a review link can do. Its holder has no token, so these are no operations of the catalog."""

from typing import Literal

from wakeful.delivery.review_links import Review
from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.ids import digest
from wakeful.domain.token import Change
from wakeful.domain.types import Instant, MessageText, Model
from wakeful.engine.engine import Engine
from wakeful.engine.transitions import followers
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.delivery.deliveries import drop, release

Verdict = Literal["approve", "reject"]


class DraftForReview(Model):
    title: str
    text: str
    channels: list[str]
    why_held: MessageText
    created_at: Instant
    expires_at: Instant
    version: str
    """Stands for this text and these channels. A verdict must quote it."""


class ReviewState(Model):
    status: Literal["held", "approved", "rejected", "expired"]
    draft: DraftForReview | None = None
    """Only while it is held: a used link shows nothing of it."""


async def look(engine: Engine, ticket: str) -> ReviewState:
    return await engine.ledger.read(lambda tx: _state(tx, _open(engine, tx, ticket)))


async def decide(engine: Engine, ticket: str, verdict: Verdict, version: str) -> ReviewState:
    """A draft that is already decided stays as it is."""

    def write(tx: Transaction) -> ReviewState:
        review, now = _open(engine, tx, ticket), engine.clock.now()
        if (shown := _state(tx, review).draft) and shown.version != version:
            raise WakefulError("draft_changed", "The draft has changed. Read it again.")
        for draft in review.held:
            (release if verdict == "approve" else drop)(tx, draft, now)
            tx.deliveries.save(draft, was=DeliveryStatus.HELD)
            actor = f"review link ({review.request.channel})"
            tx.changes.note(
                Change(at=now, actor=actor, operation=f"delivery {verdict}", subject=draft.id)
            )
        followers.after_decision(tx, review.request.run_id, now)
        return _state(tx, review)

    await look(engine, ticket)  # A false ticket must not cost a write.
    return await engine.write(write)


def _open(engine: Engine, tx: Reader, ticket: str) -> Review:
    if review := engine.outbox.links.open(tx, ticket, engine.clock.now()):
        return review
    raise WakefulError("review_not_found", "This link has expired, or is not complete.")


def _state(tx: Reader, review: Review) -> ReviewState:
    if held := review.held:
        first = tx.deliveries.get(held[0].id) or held[0]
        channels = [draft.channel for draft in held]
        shown = DraftForReview(
            title=first.title,
            text=first.text,
            channels=channels,
            why_held=first.reason.message if first.reason else "",
            created_at=first.created_at,
            expires_at=review.expires_at,
            version=digest(f"{channels} {first.text}"),
        )
        return ReviewState(status="held", draft=shown)
    if any(draft.status is not DeliveryStatus.REJECTED for draft in review.drafts):
        return ReviewState(status="approved")
    expired = all(draft.reason and draft.reason.code == "expired" for draft in review.drafts)
    return ReviewState(status="expired" if expired else "rejected")
