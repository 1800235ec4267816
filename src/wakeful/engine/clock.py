"""What the dispatcher waits for: the wall clock, which notices sleep, and a wake-up call."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta

from wakeful.domain.times import to_milliseconds

NAP = 1.0
"""The longest that the dispatcher goes without reading the clock, in seconds."""
_GAP = timedelta(seconds=3 * NAP)


class Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_read = self.awake_since = self._wall()

    def now(self) -> datetime:
        with self._lock:
            now = self._wall()
            # Sleep, a stopped process and a clock set forward look alike, and are treated alike.
            if now - self._last_read > _GAP or now < self.awake_since:
                self.awake_since = now
            self._last_read = now
            return now

    def _wall(self) -> datetime:
        return to_milliseconds(datetime.now(UTC))


class Wakeup(asyncio.Event):
    """Set by whoever gives the dispatcher something to do, so that nobody need import it."""
