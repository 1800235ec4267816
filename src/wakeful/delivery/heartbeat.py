"""Pings an outside monitor while the host is healthy, so that it notices when the pings stop."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from wakeful.channels.router import ChannelRouter
from wakeful.config.settings import LiveSettings

log = logging.getLogger(__name__)

_LOOK_EVERY = 5.0


@dataclass
class Heartbeat:
    settings: LiveSettings
    router: ChannelRouter
    healthy: Callable[[], bool]
    trouble: str | None = None
    """Why the latest ping failed."""

    async def run(self) -> None:
        pinged = float("-inf")
        while True:
            settings = self.settings.get()
            interval = max(settings.heartbeat_interval.total_seconds(), 1)
            if settings.heartbeat_url is None:
                self.trouble = None
            elif time.monotonic() - pinged >= interval and self.healthy():
                pinged = time.monotonic()
                trouble = await self.router.ping(settings.heartbeat_url)
                if trouble and trouble != self.trouble:
                    log.warning("The heartbeat failed: %s", trouble)
                self.trouble = trouble
            await asyncio.sleep(min(interval, _LOOK_EVERY))
