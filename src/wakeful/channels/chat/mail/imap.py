"""One folder on an IMAP server. It is opened read-only, so nothing is ever marked or moved."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from typing import Any

from imapclient import IMAPClient, SocketTimeout
from imapclient.exceptions import CapabilityError, IMAPClientAbortError, IMAPClientError

from wakeful import __version__
from wakeful.channels.chat.mail.headers import LONGEST_HEADERS, Headers
from wakeful.channels.chat.mail.url import APPLICATION, Account
from wakeful.channels.chat.protocol import cannot_listen
from wakeful.channels.protocol import CONNECT_LIMIT, TIME_LIMIT, causes, judge_no_connection
from wakeful.channels.sending import on_own_thread
from wakeful.channels.url_secrets import quote_safely
from wakeful.domain.ids import digest

LARGEST_MAIL = 36 * 2**20
"""Room for the largest file, in base64."""
RENEW_AFTER = 45.0
POLL_EVERY = 15.0
_PIECE = 2**20
_PASSING = re.compile(r"\[(?:UNAVAILABLE|INUSE|LIMIT|SERVERBUG)\]|too many|try again", re.I)
_FIXES = {
    "STARTTLS": "The password is not sent in clear. Use imap=imaps://HOST.",
    "the login": "Check the password in the channel's URL, and that IMAP is turned on.",
    "the folder": "Check folder= in the channel's URL.",
}


@dataclass(frozen=True)
class Entry:
    validity: int
    uid: int
    at: datetime
    size: int
    headers: Headers

    @property
    def key(self) -> str:
        """The same after the folder is numbered anew."""
        return self.headers.message_id or digest(self.headers.raw.decode("latin-1"))


class Folder:
    validity: int
    next_uid: int | None
    count: int

    def __init__(self, account: Account, client: Any) -> None:
        self._account, self._client = account, client

    async def log_in(self) -> None:
        account, client = self._account, self._client
        if account.imap.mode == "starttls":
            await self._ask(client.starttls, account.tls(), about="STARTTLS")
        await self._ask(client.login, account.user, account.password, about="the login")
        if await self._ask(client.has_capability, "ID"):  # NetEase opens no folder without it.
            await self._ask(client.id_, {"name": APPLICATION, "version": __version__})

    async def refresh(self) -> None:
        """Opening it again shows a new UIDVALIDITY, and new mail on servers that never tell."""
        name = self._account.folder
        state = await self._ask(self._client.select_folder, name, True, about="the folder")
        self.validity, self.count = state[b"UIDVALIDITY"], state[b"EXISTS"]
        self.next_uid = state.get(b"UIDNEXT")

    async def after(self, uid: int) -> list[int]:
        if not self.count or (self.next_uid and self.next_uid <= uid + 1):
            return []
        # n:* includes the last mail even if that is below n.
        return [it for it in await self._search("UID", f"{uid + 1}:*") if it > uid]

    async def last(self, count: int) -> list[int]:
        return await self._search(f"{max(1, self.count - count + 1)}:*") if self.count else []

    async def since(self, day: date) -> list[int]:
        return await self._search("SINCE", day)

    async def entries(self, uids: list[int]) -> list[Entry]:
        """Less those that are gone."""
        wanted = ["INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[HEADER]<0.{LONGEST_HEADERS}>"]
        found = await self._ask(self._client.fetch, uids, wanted)
        return [
            Entry(self.validity, uid, at.astimezone(UTC), it[b"RFC822.SIZE"], Headers(_body(it)))
            for uid, it in found.items()
            if (at := it.get(b"INTERNALDATE"))
        ]

    async def content(self, entry: Entry, alive: Callable[[], Awaitable[None]] | None) -> bytes:
        """In pieces, so that a slow line is not taken for a deaf one. Of a huge mail, the first."""
        mail = b""
        while True:
            wanted = [f"BODY.PEEK[]<{len(mail)}.{_PIECE}>"]
            found = await self._ask(self._client.fetch, [entry.uid], wanted)
            mail += (piece := _body(found.get(entry.uid, {})))
            if len(piece) != _PIECE or max(entry.size, len(mail)) > LARGEST_MAIL:
                return mail
            if alive:
                await alive()

    async def wait(self, most: float) -> bool:
        """Whether the server had news. Ending IDLE takes an answer, which a deaf one lacks."""
        if not await self._ask(self._client.has_capability, "IDLE"):
            await asyncio.sleep(min(most, POLL_EVERY))
            return False
        return bool(await self._ask(self._idle, most))

    def _idle(self, most: float) -> object:
        # IMAPClient shows news that comes as IDLE begins only when IDLE ends, so ask for it first.
        if news := self._client.noop()[1]:
            return news
        self._client.idle()
        return self._client.idle_check(most) + self._client.idle_done()[1]

    async def _search(self, *criteria: object) -> list[int]:
        return sorted(await self._ask(self._client.search, list(criteria)))

    async def _ask(self, command: Callable[..., Any], *given: object, about: str = "") -> Any:
        try:
            return await on_own_thread(partial(command, *given))
        except (OSError, IMAPClientError) as error:
            raise _explained(self._account, error, about) from None


@asynccontextmanager
async def opened(account: Account) -> AsyncIterator[Folder]:
    server, timeout = account.imap, SocketTimeout(CONNECT_LIMIT, TIME_LIMIT)
    secure = {"ssl": server.mode == "ssl", "ssl_context": account.tls(), "timeout": timeout}
    try:
        client = await on_own_thread(partial(IMAPClient, server.host, server.port, **secure))
    except (OSError, IMAPClientError) as error:
        raise _explained(account, error, "") from None
    client.normalise_times = False
    try:
        folder = Folder(account, client)
        await folder.log_in()
        await folder.refresh()
        yield folder
    finally:
        with suppress(OSError):  # This wakes a thread that waits on it. Beneath TLS, if any.
            socket.socket.shutdown(client.socket(), socket.SHUT_RDWR)
        with suppress(OSError):
            client.shutdown()


def _body(fetched: dict[bytes, Any]) -> bytes:
    return next((value or b"" for name, value in fetched.items() if name.startswith(b"BODY[")), b"")


def _explained(account: Account, error: Exception, about: str) -> Exception:
    words = quote_safely(account.url, re.sub(r"^b'(.*)'$", r"\1", str(error))).rstrip(".")
    if any(isinstance(it, OSError | IMAPClientAbortError) for it in causes(error)):
        outcome = judge_no_connection(error, words)
        why = f"IMAP at {account.imap.host}:{account.imap.port}: {outcome.detail}"
        return cannot_listen(why, lasting=outcome.verdict == "refused")
    if about and (isinstance(error, CapabilityError) or not _PASSING.search(str(error))):
        why = f"The IMAP server refused {about}: {words}. {_FIXES[about]}"
        return cannot_listen(why, lasting=True)
    return cannot_listen(f"The IMAP server answered: {words}. This usually passes by itself.")
