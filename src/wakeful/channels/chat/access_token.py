"""A token that an app's secret buys, and that lasts for a while."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx2

from wakeful.channels.chat.http import Api
from wakeful.channels.protocol import CHECK_ARRIVAL, WAIT, Attempt

_RENEW_EARLY = 300


@dataclass(repr=False)
class AccessToken:
    api: Api
    path: str
    login: dict[str, str]
    read: Callable[[httpx2.Response], tuple[str, float] | Attempt]
    """Gives the token and the seconds that it lasts, or why there is none."""
    value: str = ""
    _renew_at: float = 0
    """By the wall clock, which goes on while a laptop sleeps."""
    _renewing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def renew(self) -> Attempt | None:
        """Get one if one is needed. Gives the reason if there is none."""
        async with self._renewing:
            if time.time() < self._renew_at:
                return None
            attempt = await self.api.send(self._keep, "POST", self.path, json=self.login)
        if attempt.verdict == "unknown":  # No message was in this request.
            detail = attempt.detail.replace(CHECK_ARRIVAL, WAIT)
            return Attempt("not_sent", detail, unreachable=True)
        return None if attempt.verdict == "sent" else attempt

    def expire(self) -> None:
        self._renew_at = 0

    def _keep(self, response: httpx2.Response) -> Attempt:
        if isinstance(found := self.read(response), Attempt):
            return found
        self.value, self._renew_at = found[0], time.time() + found[1] - _RENEW_EARLY
        return Attempt("sent")
