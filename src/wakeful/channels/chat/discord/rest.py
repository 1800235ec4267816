"""Discord's HTTP API, and the lookups whose answers do not change."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2

from wakeful import __version__
from wakeful.channels.chat.discord.url import Address
from wakeful.channels.chat.http import Api
from wakeful.channels.chat.protocol import cannot_listen
from wakeful.channels.protocol import WAIT, Attempt, failure, seconds_to_wait
from wakeful.errors import WakefulError

Json = dict[str, Any]

API = "/api/v10"
NEW_TOKEN = "Reset it on the Bot page of Discord's Developer Portal, and put it in the URL."
BAD_TOKEN = f"Discord refuses the bot's token. {NEW_TOKEN}"

_LONGEST_PAUSE, _MOST_PAUSES = 15, 3
_OPENING_TOO_FAST = 40003
_FIXES = {
    10003: "Check the channel's id in the URL. A person's id needs an @ before it.",
    10013: "Check the person's id in the URL.",
    50001: "Invite the bot to that server, and let it view the channel.",
    50007: "The person must share a server with the bot, and allow direct messages from it.",
    50008: "Name a text channel or a thread in the URL.",
    50013: "Let the bot send messages and attach files in that channel and its threads.",
    50033: "Check the person's id in the URL.",
    160002: "Let the bot read the message history of that channel.",
}


class Rest:
    def __init__(self, url: str, address: Address) -> None:
        headers = {
            "Authorization": f"Bot {address.token}",
            "User-Agent": f"DiscordBot (Wakeful, {__version__})",  # Other forms may be blocked.
        }
        self.api = Api(url, address.server + API, headers)
        self._kept: dict[str, Any] = {}
        self._private_channels: dict[str, str] = {}

    async def ask(self, method: str, path: str, **options: Any) -> Any:
        """For what may be repeated. Gives None for what is gone, or closed to the bot."""
        for pauses_left in range(_MOST_PAUSES, -1, -1):
            response = await self.api.request(method, path, **options)
            wait = _wait(response)
            if wait is None or wait > _LONGEST_PAUSE or not pauses_left:
                break
            await asyncio.sleep(wait)
        if response.status_code == 401:
            raise cannot_listen(BAD_TOKEN, lasting=True)
        if response.is_success:
            with suppress(ValueError):
                return response.json() if response.content else {}
        # Only with a code is it Discord's own word. A firewall's page must not cost a cursor.
        elif response.status_code in (400, 403, 404) and _body(response).get("code") not in (
            None,
            _OPENING_TOO_FAST,
        ):
            return None
        raise self._trouble(response)

    async def need(self, path: str) -> Any:
        if (found := await self.ask("GET", path)) is None:
            raise cannot_listen(f"The server does not give {path}. Check the channel's URL.")
        return found

    async def recall(self, path: str) -> Any:
        """Asks only until there is an answer."""
        if self._kept.get(path) is None:
            self._kept[path] = await self.ask("GET", path)
        return self._kept[path]

    async def channel_of(self, chat: str) -> str | Attempt:
        """The channel behind a home, or why a message cannot be sent there."""
        if not chat.startswith("@"):
            return chat
        if chat not in self._private_channels:
            person = {"recipient_id": chat[1:]}
            opened = await self.api.send(self.judge, "POST", "/users/@me/channels", json=person)
            if opened.verdict == "unknown":  # No message has left yet.
                return failure("not_sent", "Discord did not open the private chat", "", WAIT)
            if opened.message_id is None:
                return opened
            self._private_channels[chat] = opened.message_id
        return self._private_channels[chat]

    def note_private(self, chat: str, channel: str) -> None:
        """Saves a request before the first answer."""
        self._private_channels[chat] = channel

    def judge(self, response: httpx2.Response) -> Attempt:
        if response.is_success:
            return Attempt("sent", message_id=str(int(response.json()["id"])))
        body = _body(response)
        words, code = str(body.get("message", "")), body.get("code", 0)
        attempt = self.api.by_status(response, words)
        if code == _OPENING_TOO_FAST:
            return failure("not_sent", "Discord refused", self.api.quote(words), WAIT)
        if response.status_code == 401:
            return Attempt("refused", BAD_TOKEN)
        if attempt.verdict == "refused" and code in _FIXES:
            return failure("refused", "Discord refused", self.api.quote(words), _FIXES[code])
        return replace(attempt, retry_after=_wait(response) or attempt.retry_after)

    def _trouble(self, response: httpx2.Response) -> WakefulError:
        words = self.api.quote(str(_body(response).get("message", "not what was asked for")))
        why = f"Discord answered HTTP {response.status_code}: {words.rstrip('.')}. {WAIT}"
        return cannot_listen(why, wait=_wait(response))


def _body(response: httpx2.Response) -> Json:
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    return {}


def _wait(response: httpx2.Response) -> float | None:
    """The body has fractions of a second, which the header rounds up."""
    if response.status_code != 429:
        return None
    asked = _body(response).get("retry_after", response.headers.get("Retry-After", ""))
    return seconds_to_wait(str(asked))
