"""The host's hold on a child that sends."""

import asyncio
from collections.abc import Mapping
from typing import Any

from wakeful.channels.protocol import Attempt, invalid
from wakeful.channels.verdicts import CHECK_ARRIVAL, failure
from wakeful.errors import WakefulError
from wakeful.processes.peer import PeerGone
from wakeful.processes.resident import Resident
from wakeful.processes.scope import Supervisor

_PATIENCE = 20.0  # The child keeps the time limit itself. This is for one that is frozen.
_MEND = "If this repeats, check the machine's free memory, and restart the host."


class Link(Resident):
    def __init__(self, supervisor: Supervisor, module: str, time_limit: float) -> None:
        super().__init__(supervisor, module)
        self._time_limit = time_limit

    def warm(self) -> None:
        self.cast("ready", {})

    async def ask(self, method: str, params: Mapping[str, object]) -> Any:
        """A call that sends nothing."""
        try:
            return await self._call_within(_PATIENCE, method, params)
        except PeerGone as error:
            raise WakefulError(
                "channel_unavailable",
                "The process that sends messages is not available. {error}. {mend}",
                error=error,
                mend=_MEND,
            ) from None

    async def attempt(self, method: str, params: Mapping[str, object]) -> Attempt:
        try:
            # A child that dies while starting, or died while idle, has surely sent nothing.
            await self.ask("ready", {})
            params = {**params, "limit": self._time_limit}
            return Attempt(**await self._call_within(self._time_limit + _PATIENCE, method, params))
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
            raise invalid(answer["invalid"])
        return answer
