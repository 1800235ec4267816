"""Pinging an outside monitor while all is well, so that it notices when all is not."""

import asyncio
import logging
import time
from collections.abc import Callable

from wakeful.channels.router import ChannelRouter
from wakeful.config.settings_file import LiveSettings

log = logging.getLogger(__name__)

_LOOK_EVERY = 5.0


class Heartbeat:
    def __init__(
        self, settings: LiveSettings, router: ChannelRouter, healthy: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._router = router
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
                trouble = await self._router.ping(settings.heartbeat_url)
                if trouble and trouble != self.trouble:
                    log.warning("The heartbeat failed: %s", trouble)
                self.trouble = trouble
            await asyncio.sleep(min(interval, _LOOK_EVERY))
