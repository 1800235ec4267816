"""Letting a person in with a one-time code, which they send to the bot."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from wakeful.channels.router import ChannelRouter
from wakeful.config.channels import Channel
from wakeful.delivery.routes import Routes
from wakeful.domain.chat import CODE_LETTERS, Heard, Pairing
from wakeful.domain.ids import digest
from wakeful.domain.types import Instant, Model
from wakeful.engine.cluster import Cluster
from wakeful.errors import WakefulError
from wakeful.operations.declare import Call, operation
from wakeful.operations.delivery.channels import NamedChannel

CODE_LASTS = timedelta(minutes=15)
_LINK_WITHIN = 5.0


class PairingCode(Model):
    channel: str
    code: str
    expires_at: Instant
    link: str | None
    """Where the service has one, an address that opens a chat with the bot."""


@operation("channel pair", "phone", fails=("channel_not_found", "channel_not_listening"))
async def pair(
    call: Call, given: NamedChannel, routes: Routes, router: ChannelRouter, cluster: Cluster
) -> PairingCode:
    """Give a code that lets one person in. They send it to the bot within 15 minutes.

    It replaces any earlier code. If the channel's URL names no chat, it gets the one that the code
    is sent in.
    """
    if not (channel := routes.channels.find(given.name)).listen:
        raise WakefulError(
            "channel_not_listening",
            "{name} does not listen. Run `wakeful channel update {name} --listen`.",
            name=channel.name,
        )
    letters = "".join(secrets.choice(CODE_LETTERS) for _ in range(10))
    code, until = f"{letters[:5]}-{letters[5:]}", call.now() + CODE_LASTS
    pairing = Pairing(digest=digest(letters), until=until)
    await asyncio.to_thread(routes.channels.save, channel.model_copy(update={"pairing": pairing}))
    await cluster.share_files()
    link = None
    with suppress(WakefulError, TimeoutError):  # The code works without it.
        link = await asyncio.wait_for(router.bots.link(channel, code), _LINK_WITHIN)
    return PairingCode(channel=channel.name, code=code, expires_at=until, link=link)


def paired(channels: Sequence[Channel], heard: Heard, now: datetime) -> Channel | None:
    """The channel whose code this message has, as it is once its sender is let in."""
    for channel in channels if heard.is_proven and not heard.is_automatic else ():
        is_in_reach = channel.home is None or channel.is_home_of(heard) or heard.is_private
        if (pairing := channel.pairing) and is_in_reach and pairing.is_in(heard, now):
            new = [] if channel.allows(heard.sender) else [heard.sender]
            used = pairing.model_copy(update={"used_by": heard.id})
            changes = {"allow_from": [*channel.allow_from, *new], "pairing": used}
            return channel.settled_in(heard).model_copy(update=changes)
    return None
