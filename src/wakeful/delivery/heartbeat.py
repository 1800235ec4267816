"""Pinging an outside monitor while all is well, so that it notices when all is not."""

import asyncio
import logging
import time
from collections.abc import Callable

from wakeful.channels.courier import Courier
from wakeful.config.settings_file import LiveSettings

log = logging.getLogger(__name__)

_LOOK_EVERY = 5.0


class Heartbeat:
    def __init__(
        self, settings: LiveSettings, courier: Courier, healthy: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._courier = courier
        self._healthy = healthy
        self.trouble: str | None = None

    async def run(self) -> None:
        pinged = float("-inf")
        while True:
            settings = self._settings.get()
            interval = max(settings.heartbeat_interval.total_seconds(), 1)
            if settings.heartbeat_url is None:
                self.trouble = None
            elif time.monotonic() - pinged >= interval and self._healthy():
                pinged = time.monotonic()
                trouble = await self._courier.ping(settings.heartbeat_url)
                if trouble and trouble != self.trouble:
                    log.warning("The heartbeat failed: %s", trouble)
                self.trouble = trouble
            await asyncio.sleep(min(interval, _LOOK_EVERY))
