"""Channels: where results and alerts go."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from wakeful.channels.protocol import ChannelInfo
from wakeful.channels.router import ChannelRouter, new_signing_secret
from wakeful.config.channels import Channel
from wakeful.delivery.listener_health import ChatProblem, ListenerView, listener_of, problems_of
from wakeful.delivery.routes import Routes
from wakeful.domain.chat import IGNORED
from wakeful.domain.chat_services import chat_service_of
from wakeful.domain.choices import Origin
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.quiet_hours import QuietHours
from wakeful.domain.times import canonical_zone
from wakeful.domain.types import (
    FilePath,
    Instant,
    MessageText,
    Model,
    Short,
    argument,
    option,
    switch,
)
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_agent
from wakeful.engine.transitions import turns
from wakeful.engine.transitions.settle import CANCELLED
from wakeful.errors import Option, WakefulError, msg
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers import origin
from wakeful.operations.declare import Call, Listing, Paged, operation
from wakeful.operations.delivery.deliveries import DeliveryReply, reply_for

_UNSENT = (DeliveryStatus.HELD, DeliveryStatus.QUEUED, DeliveryStatus.SENDING)
_BAD_CHOICES = (
    "channel_invalid",
    "option_conflict",
    "agent_not_found",
    "zone_unknown",
    "quiet_hours_invalid",
)
MOST_ALLOWED = 200
_IGNORED_SHOWN = 10
_HEARD = ("done", "paired", "refused", "failed")


class NamedChannel(Model):
    name: Short = argument("The channel's name.", "NAME")


class ChatChoices(Model):
    listen: bool = switch("Take replies, taps and messages from the chat.")
    allow_from: list[Short] | None = option(
        "Hear this person, by the service's id for them. Nobody else is heard.",
        "ID",
        max_length=MOST_ALLOWED,
    )
    own: bool = switch("The chat is yours: whoever is allowed in it has your grants.")
    not_own: bool = switch("It is not yours, even if it is a private chat with one allowed person.")
    agent: FilePath | None = option("The agent that answers (default: one of its own).", "ID")
    quiet_hours: Short | None = option(
        "Hold its messages in this part of each day, such as 22:00-07:00.", "RANGE"
    )
    tz: Short | None = option("The time zone of the people there (default: yours).", "ZONE")
    origin: Origin | None = None


class UpdateChannel(ChatChoices, NamedChannel):
    clear: list[Literal["listen", "allow-from", "own", "agent", "quiet-hours"]] | None = option(
        "Put a flag back to its default.", "FIELD"
    )


class AddChannel(ChatChoices, NamedChannel):
    url: str = option(
        "An Apprise URL, webhook+https://…, file:///folder or desktop://. Leave this out to type "
        "it unseen or pipe it in.",
        "URL",
        default=...,
        style="secret",
    )
    deduplicates: bool = switch(
        "The receiver drops a repeated id, so a message that may not have arrived is sent again."
    )
    replace: bool = switch("Give an existing channel a new URL.")


class IgnoredSender(Model):
    sender: str
    """The id that --allow-from takes."""
    code: str
    why: MessageText
    at: Instant


class ChannelView(Model):
    name: str
    service: str
    url: str
    deduplicates: bool
    created_at: Instant | None
    listen: bool
    allow_from: list[str]
    own: bool
    """Whether those who are allowed have the owner's grants."""
    agent: str | None
    tz: str
    quiet_hours: str | None
    own_is_chosen: bool
    """Whether --own or --not-own decided `own`."""
    chat: str | None
    """Where its bot sends results."""
    listener: ListenerView | None
    pairing: Literal["open", "used", "expired"] | None
    """What became of its latest code."""
    last_heard_at: Instant | None
    ignored: list[IgnoredSender]
    """The latest whom its bot did not answer."""
    problems: list[ChatProblem]


class ChannelReply(Model):
    channel: ChannelView
    signing_secret: str | None = None
    """For a webhook, and only when it is added."""


class ChannelList(Listing):
    items: list[ChannelView]


@operation(
    "channel add",
    "phone ntfys://ntfy.sh/my-secret-topic",
    fails=("channel_exists", *_BAD_CHOICES),
)
async def add(
    call: Call, given: AddChannel, routes: Routes, router: ChannelRouter, commands: Commands
) -> ChannelReply:
    """Name a place that results can go to. Nothing is sent; `channel test` does that.

    The URL is a secret, and is never shown again. For a webhook, the reply has the signing secret.
    """
    channels, url = routes.channels, given.url.strip()
    old = channels.get(given.name)
    new = old or Channel(
        name=given.name.strip().lower(),
        service="",
        url=url,
        masked_url="",
        tz=origin.default_zone(given.origin),
    )
    new = await _with_url(router, await _chosen(call, new, given), url)
    if old and not given.replace:
        raise WakefulError(
            "channel_exists", "{name} exists. Add {--replace} to change its URL.", name=old.name
        )
    if old:
        new = _without_old_trust(old, new, given)
    _tidy_people(new, given)
    # A folder knows a message by its id, and never takes one twice.
    new.deduplicates = given.deduplicates or url.lower().startswith("file:")
    new.created_at = call.now()
    await _save(call, routes, commands, new)
    return ChannelReply(channel=await _viewed(call, routes, new), signing_secret=new.signing_secret)


@operation(
    "channel update",
    "phone --listen --allow-from 123456789",
    fails=("channel_not_found", *_BAD_CHOICES),
)
async def update(
    call: Call, given: UpdateChannel, routes: Routes, router: ChannelRouter, commands: Commands
) -> ChannelReply:
    """Change how a channel listens, or its quiet hours.

    --allow-from replaces its whole list. --listen tries a bot that was refused again at once.
    """
    if not given.model_dump(exclude_defaults=True, exclude={"name", "origin"}):
        raise WakefulError("input_invalid", "Nothing to change. Give a flag, or --clear FIELD.")
    old = routes.channels.find(given.name)
    new = await _chosen(call, old, given, given.clear or ())
    if new.listen and not old.listen:
        new = await _with_url(router, new, new.url)
        if old.account is None and new.home is None:  # Apprise has a default, and a bot has none.
            raise WakefulError(
                "channel_invalid",
                "The URL names no recipient, so results would stop until somebody paired. Put one "
                "in it (for mail, to=), with `wakeful channel add {name} URL --replace --listen`.",
                name=old.name,
            )
    _tidy_people(new, given)
    await _save(call, routes, commands, new)
    if given.listen:
        await _retry_if_refused(call, routes, commands, new)
    return ChannelReply(channel=await _viewed(call, routes, routes.channels.find(new.name)))


async def _retry_if_refused(
    call: Call, routes: Routes, commands: Commands, channel: Channel
) -> None:
    """As if its bot's latest URL were given again. The cause may be mended at the service."""
    listener = await call.read(lambda tx: listener_of(tx, channel))
    if listener and listener.state == "refused" and channel.account:
        latest = routes.channels.listening()[channel.account][0]
        await _save(call, routes, commands, latest.model_copy(update={"created_at": call.now()}))


def _tidy_people(channel: Channel, given: ChatChoices) -> None:
    ids = channel.allow_from
    if given.allow_from and (service := chat_service_of(channel.url)):
        service.check_people(ids := list(map(service.tidy, ids)))
    channel.allow_from = list(dict.fromkeys(ids))


def _without_old_trust(old: Channel, new: Channel, given: ChatChoices) -> Channel:
    """To another bot, an id may mean somebody else. Another chat may have other readers."""
    changes: dict[str, object] = {}
    is_same_bot = _is_same_bot(old, new)
    if not is_same_bot and given.allow_from is None:
        changes["allow_from"] = []
    if not is_same_bot or new.home != old.home:
        changes["pairing"] = None
        if old.own and not given.own:
            changes["own"] = False if given.not_own else None
    return new.model_copy(update=changes)


def _is_same_bot(old: Channel, new: Channel) -> bool:
    """A Matrix token does not say whose it is, but people and rooms have one id for every bot."""
    if old.account and new.account and old.service == new.service == "Matrix":
        return old.masked_url == new.masked_url
    return old.account == new.account


async def _chosen(
    call: Call, old: Channel, given: ChatChoices, cleared: Sequence[str] = ()
) -> Channel:
    if given.own and given.not_own:
        raise WakefulError("option_conflict", msg("Give {--own} or {--not-own}, not both."))
    changes: dict[str, object] = {}
    if given.listen:
        changes["listen"] = True
    if given.own or given.not_own:
        changes["own"] = given.own
    if given.allow_from is not None:
        ids = (it.strip() for each in given.allow_from for it in each.split(","))
        changes["allow_from"] = list(filter(None, ids))
    if given.tz:
        changes["tz"] = canonical_zone(given.tz)
    elif "tz" not in old.model_fields_set:  # The desktop, or one from before channels had a zone.
        changes["tz"] = origin.default_zone(given.origin)
    if given.quiet_hours is not None:
        try:
            changes["quiet_hours"] = str(QuietHours(given.quiet_hours, ZoneInfo(old.tz)))
        except WakefulError as error:
            error.field = "quiet_hours"
            raise
    if name := given.agent:
        changes["agent"] = (await call.read(lambda tx: find_agent(tx, name))).agent_id
    for flag in dict.fromkeys(cleared):
        if (field := flag.replace("-", "_")) in changes:
            raise WakefulError(
                "option_conflict", "{option} is both set and cleared.", option=Option(f"--{flag}")
            )
        changes[field] = Channel.model_fields[field].get_default()
    new = old.model_copy(update=changes)
    if given.allow_from and not new.listen:
        why = msg("{--allow-from} is for a channel that listens. Add {--listen}.")
        raise WakefulError("option_conflict", why, field="allow_from")
    return new


async def _with_url(router: ChannelRouter, channel: Channel, url: str) -> Channel:
    """The channel with this URL, and all that follows from it."""
    facts: dict[str, object]
    if (bot := await router.inspect_bot(url, listens=channel.listen)) is None:
        found = await router.inspect(url)
        secret = (channel.signing_secret or new_signing_secret()) if found.signed else None
        facts = {"account": None, "home": None, "is_private": False, "has_buttons": False}
    else:
        found, secret = ChannelInfo(bot.service, bot.masked, (url, *bot.secret_values)), None
        facts = {"account": bot.account, "has_buttons": bot.has_buttons, "mark": bot.mark}
        now = {"account": bot.account, "service": bot.service, "masked_url": bot.masked}
        # Else it keeps the chat that it paired in.
        if bot.home or not _is_same_bot(channel, channel.model_copy(update=now)):
            facts |= {"home": bot.home, "is_private": bot.is_private}
        if not (channel.listen or facts.get("home", channel.home)):
            raise WakefulError(
                "channel_invalid", msg("The URL names no chat. Add one, or add {--listen}.")
            )
    values = list(found.secret_values)
    shown = {"service": found.service, "masked_url": found.masked, "secret_values": values}
    return channel.model_copy(update={"url": url, "signing_secret": secret, **shown, **facts})


async def _save(call: Call, routes: Routes, commands: Commands, channel: Channel) -> None:
    old, cluster = routes.channels.get(channel.name), commands.cluster

    def begin_afresh(tx: Transaction) -> None:
        """A channel's file may have gone while no host was there to tidy up after it."""
        if old is None or not _is_same_bot(old, channel):
            tx.chats.forget_channel(channel.name)
        if cluster.is_current(tx):
            tx.listeners.keep_only(list(routes.channels.listening()))

    if channel.listen:
        await call.write(begin_afresh)
    await asyncio.to_thread(routes.channels.save, channel)
    if old:
        await cluster.share_files()  # First, or the host that sends would try the old URL again.
        await call.write(lambda tx: tx.deliveries.hurry(channel.name, call.now()))
    if old and _trusts_less(old, channel):
        await _end_turns(call, commands, channel)


def _trusts_less(old: Channel, new: Channel) -> bool:
    has_lost_people = not {*old.allow_from} <= {*new.allow_from} or old.listen > new.listen
    return has_lost_people or (old.own != new.own and not new.own)


async def _end_turns(call: Call, commands: Commands, channel: Channel) -> None:
    """A turn keeps the grants that it was queued with, and so does a goal that it has set."""

    def pause_goals(tx: Transaction) -> list[str]:
        asked = tx.runs.live_turns_for(channel.name)
        for session_id in {it.session_id for it in asked if it.session_id}:
            turns.pause_goal(tx, session_id, call.now())
        return [it.id for it in asked]

    await commands.end_runs(await commands.write(pause_goals), CANCELLED)


@operation("channel list", reads=True)
def list_channels(call: Call, given: Paged, tx: Reader, routes: Routes) -> ChannelList:
    """List the channels, with their URLs masked, and say whether each one listens."""
    channels = routes.channels.all()
    channels.sort(key=lambda it: it.created_at.timestamp() if it.created_at else 0, reverse=True)
    return ChannelList.of_list([_view(tx, routes, it, call.now()) for it in channels], given)


@operation("channel get", "phone", fails=("channel_not_found",), reads=True)
def get(call: Call, given: NamedChannel, tx: Reader, routes: Routes) -> ChannelReply:
    """Show a channel, and why its bot is silent.

    To find your own id, write to the bot: you are then listed as ignored.
    """
    return ChannelReply(channel=_view(tx, routes, routes.channels.find(given.name), call.now()))


@operation(
    "channel test",
    "phone",
    fails=("channel_not_found", "delivery_failed", "delivery_unknown"),
    slow=True,
)
async def test(call: Call, given: NamedChannel, routes: Routes, ledger: Ledger) -> DeliveryReply:
    """Send a test message, with no task and no model, and say whether it arrived."""
    channel = routes.channels.find(given.name)
    text = f"If you can read this, the channel {channel.name} works."
    test = Delivery.queued(channel.name, "test", "A test from Wakeful", text, call.now())
    await call.write(lambda tx: tx.deliveries.add(test))

    def concluded(tx: Reader) -> DeliveryReply | None:
        reply = reply_for(tx, routes, test.id, call.now())
        return None if reply.delivery.status in _UNSENT else reply

    reply = await ledger.until(test.id, concluded)
    if why := reply.delivery.reason:
        code = f"delivery_{reply.delivery.status}"
        raise WakefulError(code, why.message, reply.model_dump(mode="json"))
    return reply


@operation(
    "channel delete",
    "phone --yes",
    fails=("channel_not_found", "channel_in_use"),
    confirm="Delete the channel {name}?",
)
async def delete(
    call: Call, given: NamedChannel, routes: Routes, commands: Commands
) -> ChannelReply:
    """Delete a channel that no task, setting or unsent message needs."""
    channel = routes.channels.find(given.name)

    def users(tx: Reader) -> list[str]:
        tasks = tx.tasks.using_channel(channel.name)
        unsent = len(tx.deliveries.having(*_UNSENT, channel=channel.name))
        return [
            *(f"the task {task.spec.name!r} ({task.id})" for task in tasks),
            *(["config.toml"] if channel.name in routes.named_in_settings() else []),
            *([f"{unsent} unsent message(s); see `wakeful delivery list`"] if unsent else []),
        ]

    if using := await call.read(users):
        raise WakefulError(
            "channel_in_use",
            "{name} is used by {using}. Change that first.",
            name=channel.name,
            using=", ".join(using),
        )
    routes.channels.delete(channel)

    def forget(tx: Transaction) -> None:
        tx.streaks.end(f"channel {channel.name}")
        tx.chats.forget_channel(channel.name)

    await call.write(forget)
    await _end_turns(call, commands, channel)
    gone = channel.model_copy(update={"listen": False})
    return ChannelReply(channel=await _viewed(call, routes, gone))


async def _viewed(call: Call, routes: Routes, channel: Channel) -> ChannelView:
    return await call.read(lambda tx: _view(tx, routes, channel, call.now()))


def _view(tx: Reader, routes: Routes, channel: Channel, now: datetime) -> ChannelView:
    heard, ignored = [], []
    if channel.listen and (bot := channel.account):
        heard = tx.inbox.latest(bot, _HEARD, None, MOST_ALLOWED)
        ignored = tx.inbox.latest(bot, list(IGNORED), channel.created_at, _IGNORED_SHOWN)
    return ChannelView.of(
        channel,
        url=channel.masked_url,
        own=channel.is_owners(is_private=channel.is_private),
        own_is_chosen=channel.own is not None,
        chat=channel.home,
        listener=listener_of(tx, channel),
        pairing=channel.pairing and channel.pairing.state(now),
        last_heard_at=next((it.at for it in heard if channel.allows(it.sender)), None),
        ignored=[
            IgnoredSender(sender=it.sender, code=it.outcome, why=IGNORED[it.outcome], at=it.at)
            for it in ignored
            if not (it.outcome == "stranger" and channel.allows(it.sender))
        ],
        problems=problems_of(tx, routes, channel, now),
    )
