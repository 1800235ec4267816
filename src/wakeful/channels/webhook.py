"""Signed webhooks, as the Standard Webhooks specification has them."""

import base64
import json
import secrets
from urllib.parse import SplitResult, urlsplit

from wakeful.channels.link import Link
from wakeful.channels.protocol import (
    Attempt,
    Channel,
    ChannelInfo,
    Message,
    Target,
    invalid,
)
from wakeful.channels.url_secrets import secret_values
from wakeful.channels.verdicts import CHECK_ARRIVAL
from wakeful.domain.times import format_time
from wakeful.errors import msg
from wakeful.processes.scope import Supervisor

_PREFIX = "webhook+"


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Webhooks(Link, Channel):
    def __init__(self, supervisor: Supervisor, time_limit: float) -> None:
        super().__init__(supervisor, "wakeful.channels.webhook_child", time_limit)

    async def inspect(self, url: str) -> ChannelInfo:
        address = _address(url, _PREFIX)
        server = address.netloc.rpartition("@")[2]
        hidden = address.path.strip("/") or address.query or address.username is not None
        masked = f"{_PREFIX}{address.scheme}://{server}{'/…' if hidden else ''}"
        plain = [address.geturl()] if hidden else []
        return ChannelInfo("Webhook", masked, (*secret_values(url), *plain), signed=True)

    async def send(self, target: Target, message: Message, part: int) -> Attempt:
        url = _address(target.url, _PREFIX).geturl()
        if not target.signing_secret:
            raise invalid(msg("The webhook has no signing secret. Add the channel again."))
        request = {"url": url, "id": message.id, "body": _body(message)}
        return await self.attempt("post", {**request, "secret": target.signing_secret})

    async def ping(self, url: str) -> str | None:
        attempt = await self.attempt("get", {"url": _address(url, "").geturl()})
        if attempt.verdict == "sent":
            return None
        return attempt.detail.replace(CHECK_ARRIVAL, "Check the monitor.").replace(
            "the channel's", "the heartbeat"
        )


def _body(message: Message) -> str:
    data = {
        **message.data,
        "title": message.title,
        "text": message.text,
        "taskName": message.task_name,
        "failed": message.failed,
    }
    event = {"type": f"wakeful.{message.kind}", "timestamp": format_time(message.at), "data": data}
    return json.dumps(event, ensure_ascii=False, separators=(",", ":"))


def _address(url: str, prefix: str) -> SplitResult:
    try:
        address = urlsplit(url[len(prefix) :])
        host = (address.hostname or "").encode("idna")
        sound = url.lower().startswith((f"{prefix}http://", f"{prefix}https://"))
        sound = sound and bool(host) and address.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        sound = False
    if not sound:
        raise invalid(
            msg(
                "The URL is malformed. Write it as {prefix}https://example.com/path.", prefix=prefix
            )
        )
    if address.fragment:
        raise invalid(msg("What follows # in a URL is never sent. Remove it, or write # as %23."))
    return address
