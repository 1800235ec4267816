"""The part of each day in which a channel's messages wait.

Nothing of the wait is stored. It is worked out from the channel, so new hours hold at once.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from wakeful.domain.schedule import ActiveHours
from wakeful.domain.time_words import DAY
from wakeful.errors import WakefulError


class QuietHours(ActiveHours):
    invalid = "quiet_hours_invalid"

    def __init__(self, text: str, zone: ZoneInfo) -> None:
        super().__init__(text, zone)
        if self._end - self._start == DAY:
            raise WakefulError(self.invalid, "That is the whole day, so nothing would be sent.")

    def until(self, moment: datetime) -> datetime | None:
        """When they end, if `moment` is within them."""
        begins, ends = self.window(moment)
        return ends if begins <= moment else None

    def time_outside(self, start: datetime, end: datetime) -> timedelta:
        outside = timedelta()
        while start < end:
            begins, ends = self.window(start)
            outside += max(min(begins, end) - start, timedelta())
            start = ends
        return outside
