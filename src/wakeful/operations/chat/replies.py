"""Replying to a delivery from outside its chat."""

from wakeful.delivery.routes import Routes
from wakeful.domain.chat import Heard, Place
from wakeful.domain.cleaning import clean_text
from wakeful.domain.delivery import DeliveryStatus, FullRunView, RunView
from wakeful.domain.types import Model, argument, new_id, switch
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_run
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.chat.hearing import Hearing
from wakeful.operations.chat.responding import Responder
from wakeful.operations.declare import Call, operation
from wakeful.operations.delivery.deliveries import NamedDelivery, find_deliveries
from wakeful.operations.tasks.runs import Awaitable, view_of

_NEVER_SEEN = (DeliveryStatus.HELD, DeliveryStatus.SUPPRESSED, DeliveryStatus.REJECTED)


class Reply(Awaitable, NamedDelivery):
    text: str = argument("What to say.", "TEXT")
    wait: bool = switch("Wait for the answer.")


class Replied(Model):
    channel: str
    run: FullRunView | None
    """The turn that answers it. None if it needed no model."""
    said: list[str]
    """What Wakeful answered by itself."""


@operation(
    "delivery reply",
    'dlv_7b01c9e4a2f6 "Dig into item 2"',
    fails=(
        *("delivery_state_invalid", "delivery_ambiguous", "channel_not_found"),
        *("prompt_empty", "prompt_too_large", "rate_limited"),
    ),
    admin_only=True,
)
async def reply(
    call: Call,
    given: Reply,
    routes: Routes,
    commands: Commands,
    ledger: Ledger,
    responder: Responder,
) -> Replied:
    """Do what a reply in a chat does. The answer goes to the delivery's channel.

    It has the run's grants only if that channel is the owner's own.
    """
    text = clean_text("prompt", given.text)

    def write(tx: Transaction) -> Hearing:
        first, *others = find_deliveries(tx, given.id)
        if others:
            raise WakefulError(
                "delivery_ambiguous",
                "That run went to several channels. Name one of {ids}.",
                ids=", ".join(f"{it.id} ({it.channel})" for it in (first, *others)),
            )
        if first.status in _NEVER_SEEN:
            raise WakefulError(
                "delivery_state_invalid",
                "The delivery is {status}, so its channel has nothing to reply to.",
                status=first.status,
            )
        channel, now = routes.channels.find(first.channel), call.now()
        task = tx.tasks.get(first.task_id or "")
        place = first.place or (task.spec.place_on(channel.name) if task else None)
        place = place or Place(chat=channel.home or "")
        heard = Heard(id=new_id("msg"), at=now, sender=call.actor, place=place, text=text)
        is_owner = channel.is_owners(is_private=channel.is_private)
        about = tx.deliveries.get(first.id)
        responder.respond(hearing := Hearing(tx, now, channel, heard, is_owner, about, call.actor))
        return hearing

    hearing = await commands.write(write)
    for work in hearing.afterwards:
        await work()
    run = None
    if turn := hearing.turn:

        def look(tx: Reader) -> RunView | None:
            return None if given.waits_for(now := find_run(tx, turn.id)) else view_of(tx, now)

        run = await ledger.until(turn.id, look)
    return Replied(channel=hearing.channel.name, run=run, said=[it.text for it in hearing.said])
