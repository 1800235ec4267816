"""Who is heard, on which channel, and whether as the owner."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from wakeful.config.channels import Channel
from wakeful.domain.chat import Heard
from wakeful.domain.delivery import Delivery
from wakeful.engine.transitions.restore import restored_at
from wakeful.ledger.transaction import Reader

_TOKEN_LASTS = timedelta(days=30)


class Ignored(Exception):
    """It wakes no model, decides nothing and gets no answer. The argument says why."""


def admit(
    tx: Reader, channels: Sequence[Channel], heard: Heard, now: datetime
) -> tuple[Channel, Delivery | None]:
    """Of one bot's channels, the one that it was said on, and the message that it answers."""
    if heard.is_automatic:
        raise Ignored("automatic")
    here = [it for it in channels if it.is_home_of(heard)]
    if not (here or heard.is_private):
        raise Ignored("elsewhere")
    if not (allowed := [it for it in here or channels if it.allows(heard.sender)]):
        raise Ignored("stranger")
    if (restored := restored_at(tx)) and heard.at < restored:  # It may have been obeyed already.
        raise Ignored("restored")
    about = _answered(tx, allowed[0].account or "", heard)
    # Only the address that a mail went to knows its id, which therefore stands in for a signature.
    if not heard.is_proven and (about is None or now - about.created_at > _TOKEN_LASTS):
        raise Ignored("unproven")
    if not (heard.is_addressed or heard.tap or about):
        raise Ignored("unaddressed")
    if about and (its := [it for it in allowed if it.name == about.channel]):
        return its[0], about
    if not heard.is_proven:
        raise Ignored("unproven")
    return max(allowed, key=lambda it: is_owner(it, heard)), None


def is_owner(channel: Channel, heard: Heard) -> bool:
    """Never without proof: anybody who is shown one of our mails can forge a reply to it."""
    is_private = heard.is_private and channel.is_home_of(heard)
    return heard.is_proven and channel.is_owners(is_private=is_private)


def _answered(tx: Reader, account: str, heard: Heard) -> Delivery | None:
    if heard.tap:
        return tx.deliveries.get(heard.tap.value.partition(" ")[0])
    chat = None if heard.is_proven else heard.place.chat
    ids = (tx.chats.delivery_of(account, it, chat) for it in heard.replies_to)
    found = list(filter(None, map(tx.deliveries.get, filter(None, ids))))
    if not found or tx.chats.tapped_for(found[0].id, "edit"):
        return next(iter(found), None)
    # In a thread, the answer to a command must not come between a person and the run.
    return next((it for it in found if it.run_id), found[0])
