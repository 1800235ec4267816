"""The database's clock, which all hosts go by whatever their own say."""

import time
from datetime import UTC, datetime, timedelta

from wakeful.domain.host import Timing
from wakeful.domain.times import to_milliseconds
from wakeful.engine.clock import Clock
from wakeful.ledger.fleet.shared import Stretch

_JITTER = timedelta(seconds=1)
# Linux's monotonic clock stands still while the machine sleeps.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def steady() -> float:
    """Seconds that nobody can set, and that count sleep too."""
    return time.clock_gettime(_STEADY)


class FleetClock(Clock):
    """`awake_since` is the fleet's: the end of the last time in which no host was up."""

    def __init__(self, timing: Timing) -> None:
        self._gap = timedelta(seconds=timing.silence + timing.patience)
        self._set_at = datetime.now(UTC), steady()
        super().__init__()

    def set(self, now: datetime, stretch: Stretch) -> None:
        with self._lock:
            self._set_at = (now := now.astimezone(UTC)), steady()
            unbroken = stretch and stretch[0] <= now <= stretch[1] + self._gap
            self.awake_since = stretch[0] if stretch and unbroken else to_milliseconds(now)

    def now(self) -> datetime:
        with self._lock:
            # Each setting comes a little late, by its own amount. That must not turn time back.
            if not self._last_read - _JITTER < (now := self._wall()) < self._last_read:
                self._last_read = now
            return self._last_read

    def _wall(self) -> datetime:
        then, at = self._set_at
        return to_milliseconds(then + timedelta(seconds=steady() - at))
