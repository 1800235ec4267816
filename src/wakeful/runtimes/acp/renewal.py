"""Keeping an OAuth login fresh while a sandboxed agent uses it.

A refresh token never enters the sandbox. When the access token expires, the agent itself is started
outside it, on the user's own files and with no text from any run, and refreshes as it always does.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from wakeful.errors import WakefulError

_MARGIN = 10.0
"""Seconds that a token must still last, for a request to arrive with it."""


class Token(NamedTuple):
    value: str
    expires: float
    """In seconds since the epoch."""


IsFresh = Callable[[], Awaitable[bool]]


class AccessToken:
    """Read from the user's login for each request, since any program of theirs may rotate it."""

    def __init__(self, read: Callable[[], Token]) -> None:
        self._read = read
        self._token = read()
        self._given_up_on: str | None = None

    async def current(self, renew: Callable[[IsFresh], Awaitable[None]]) -> str:
        if not await self._is_fresh() and (stale := self._token).value != self._given_up_on:
            await asyncio.sleep(stale.expires - time.time())  # OpenCode renews no sooner.
            await renew(self._is_fresh)
            self._given_up_on = stale.value
            await self._is_fresh()
        return self._token.value

    async def _is_fresh(self) -> bool:
        with suppress(WakefulError, LookupError, TypeError):  # Half written, or logged out since.
            self._token = await asyncio.to_thread(self._read)
        return self._token.expires > time.time() + _MARGIN


class Renewals:
    """Two at once could spend a refresh token twice, and one cut short could lose the new one."""

    def __init__(self) -> None:
        self._one_at_a_time = asyncio.Lock()
        self._going: set[asyncio.Task[None]] = set()

    async def run(self, renewal: Coroutine[Any, Any, None]) -> None:
        """It goes on even if the run that needed it ends."""

        async def in_turn() -> None:
            async with self._one_at_a_time:
                await renewal

        task = asyncio.create_task(in_turn())
        self._going.add(task)
        task.add_done_callback(self._going.discard)
        await asyncio.shield(task)

    async def close(self) -> None:
        await asyncio.gather(*self._going, return_exceptions=True)
