"""The host's side of the channels that children send to: Apprise's services, and webhooks."""

import asyncio
import base64
import json
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult, urlsplit

from wakeful.channels.outcomes import CHECK_ARRIVAL, failure
from wakeful.channels.protocol import Attempt, Channel, ChannelInfo, Message, Target, invalid
from wakeful.channels.url_secrets import secret_values
from wakeful.domain.times import format_time
from wakeful.errors import WakefulError, load_message
from wakeful.processes.peer import PeerGone, Resident
from wakeful.processes.scope import Supervisor

_FROZEN_AFTER = 20.0  # The child keeps the time limit itself. This is for one that is frozen.

_PREFIX = "webhook+"


class SenderLink(Resident):
    def __init__(self, supervisor: Supervisor, module: str, time_limit: float) -> None:
        super().__init__(supervisor, module)
        self._time_limit = time_limit

    def warm(self) -> None:
        self.cast("ready", {})

    async def ask(self, method: str, params: Mapping[str, object]) -> Any:
        """Make a call that sends no message."""
        try:
            return await self._call_within(_FROZEN_AFTER, method, params)
        except PeerGone as error:
            raise WakefulError(
                "channel_unavailable",
                "The process that sends messages is not available. {error}. If this repeats, "
                "check the machine's free memory, and restart the host.",
                error=error,
            ) from None

    async def attempt(self, method: str, params: Mapping[str, object]) -> Attempt:
        try:
            # A child that dies while starting, or died while idle, has surely sent nothing.
            await self.ask("ready", {})
            params = {**params, "limit": self._time_limit}
            return Attempt(
                **await self._call_within(self._time_limit + _FROZEN_AFTER, method, params)
            )
        except PeerGone as error:
            cause = "The process that sends messages was lost in mid-send"
            return failure("unknown", cause, str(error), CHECK_ARRIVAL)

    async def _call_within(self, seconds: float, method: str, params: Mapping[str, object]) -> Any:
        try:
            async with asyncio.timeout(seconds):
                answer = await self.call(method, params)
        except TimeoutError:
            raise PeerGone("It stopped answering") from None
        if isinstance(answer, dict) and "invalid" in answer:
            raise invalid(load_message(answer) or answer["invalid"])
        return answer


class Services(SenderLink, Channel):
    """Chat, mail and push services."""

    def __init__(self, supervisor: Supervisor, time_limit: float) -> None:
        super().__init__(supervisor, "wakeful.channels.apprise_child", time_limit)

    async def inspect(self, url: str) -> ChannelInfo:
        found = await self.ask("inspect", {"url": url})
        return ChannelInfo(found["service"], found["masked"], tuple(found["secret_values"]))

    async def plan(self, url: str, message: Message) -> int:
        return int(await self.ask("plan", {"url": url, "letter": _letter(message)}))

    async def parts_digest(self, url: str, message: Message) -> str | None:
        return await self.ask("parts_digest", {"url": url, "letter": _letter(message)}) or None

    async def send(self, target: Target, message: Message, part: int) -> Attempt:
        request = {"url": target.url, "letter": _letter(message), "part": part}
        return await self.attempt("send", request)


def _letter(message: Message) -> dict[str, object]:
    return {
        "title": message.headline,
        "text": message.text,
        "whereabouts": message.whereabouts,
        "failed": message.failed,
        "from_script": message.from_script,
    }


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Webhooks(SenderLink, Channel):
    """Signed as the Standard Webhooks specification says."""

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
            raise invalid("The webhook has no signing secret. Add the channel again.")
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
            "The URL is malformed. Write it as {prefix}https://example.com/path.", prefix=prefix
        )
    if address.fragment:
        raise invalid("What follows # in a URL is never sent. Remove it, or write # as %23.")
    return address
