"""The part of each day in which a task has slots."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from wakeful.errors import WakefulError

_RANGE = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*[-\u2013]\s*(\d\d?)(?::([0-5]\d))?", re.ASCII)
_DAY = 24 * 60


class ActiveHours:
    """From the start up to, but not including, the end. It may cross midnight."""

    def __init__(self, text: str, zone: ZoneInfo) -> None:
        found = _RANGE.fullmatch(text.strip())
        numbers = [int(number or 0) for number in found.groups()] if found else [0] * 4
        self._start, self._end = numbers[0] * 60 + numbers[1], numbers[2] * 60 + numbers[3]
        if self._start == self._end or self._start >= _DAY or self._end > _DAY:
            raise WakefulError(
                "active_hours_invalid",
                f"{text!r} is not a part of the day. Write it like 08:00-18:00 or 22:00-06:00.",
            )
        self._zone = zone

    def __str__(self) -> str:
        return "-".join(f"{m // 60:02}:{m % 60:02}" for m in (self._start, self._end))

    def window(self, moment: datetime) -> tuple[datetime, datetime]:
        """The opening and closing of the window that holds `moment`, or else of the next."""
        day = moment.astimezone(self._zone).date() - timedelta(days=1)
        end = self._end if self._end > self._start else self._end + _DAY
        while True:
            midnight = datetime.combine(day, time(), self._zone)
            opens, closes = (
                (midnight + timedelta(minutes=minutes)).astimezone(UTC)
                for minutes in (self._start, end)
            )
            if closes > max(moment, opens):  # A clock change can swallow a short window.
                return opens, closes
            day += timedelta(days=1)
