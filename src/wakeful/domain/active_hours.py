"""The part of each day in which a task has slots."""

import re
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from itertools import product
from zoneinfo import ZoneInfo

from wakeful.domain.spelling import to_english
from wakeful.domain.time_of_day import (
    DAY,
    HALF_DAY,
    TimeOfDay,
    Unclear,
    find_time_of_day,
    say_clock,
)
from wakeful.errors import WakefulError

_STORED = re.compile(r"\d\d:\d\d ?- ?\d\d:\d\d")
_RANGE = re.compile(r"(?:from |between )?(.+?) ?(?:-+|~| to | until | and ) ?(.+)")
_SIX_AM, _ONE_PM = timedelta(hours=6), timedelta(hours=13)
_REMEMBERED = 256  # Every listing reads each task's hours.


class ActiveHours:
    """From the start up to, but not including, the end. It may cross midnight."""

    def __init__(self, text: str, zone: ZoneInfo) -> None:
        try:
            self._start, self._end = _read_range(text)
        except Unclear as error:
            how = str(error) or "Write it like 08:00-18:00 or 22:00-06:00."
            raise WakefulError(
                "active_hours_invalid",
                "{text!r} is not one part of the day. {how}",
                text=text,
                how=how,
            ) from None
        self._zone = zone

    def __str__(self) -> str:
        return _say_range(self._start, self._end)

    def window(self, moment: datetime) -> tuple[datetime, datetime]:
        """The opening and closing of the window that holds `moment`, or else of the next."""
        day = moment.astimezone(self._zone).date() - timedelta(days=1)
        end = self._end if self._end > self._start else self._end + DAY
        while True:
            midnight = datetime.combine(day, time(), self._zone)
            opens, closes = ((midnight + it).astimezone(UTC) for it in (self._start, end))
            if closes > max(moment, opens):  # A clock change can swallow a short window.
                return opens, closes
            day += timedelta(days=1)


def _say_range(start: timedelta, end: timedelta) -> str:
    return f"{say_clock(start)}-{say_clock(end)}"


@lru_cache(_REMEMBERED)
def _read_range(text: str) -> tuple[timedelta, timedelta]:
    if not (found := _RANGE.fullmatch(words := to_english(text))):
        raise Unclear
    first, last = _read_end(found[1]), _read_end(found[2])
    start, end = first.since_midnight, last.since_midnight
    if first.has_half or last.has_half:
        start, end = _likeliest(first, last)
    elif end <= start < _ONE_PM and not (last.is_certain or _STORED.fullmatch(words)):
        # 9-5 is a working day to most people, and twenty hours on a 24-hour clock.
        raise _either([(start, end + HALF_DAY), (start, end), (start + HALF_DAY, end)])
    elif first.is_spoken and not first.is_certain and start < _SIX_AM and end < HALF_DAY:
        raise _either([(start, end), (start + HALF_DAY, end + HALF_DAY)])  # 2点到5点
    if start == end or start >= DAY or end > DAY:
        raise Unclear
    return start, end


def _read_end(words: str) -> TimeOfDay:
    before, clock, after = find_time_of_day(re.sub(r"\b(?<![:.])\d\d?$", r"\g<0>:00", words))
    if clock is None or before or after or clock.since_midnight % timedelta(minutes=1):
        raise Unclear
    return clock


def _likeliest(first: TimeOfDay, last: TimeOfDay) -> tuple[timedelta, timedelta]:
    """Where one end says am or pm, the other is on a 12-hour clock too, as in 9-5pm."""
    starts, ends = (
        {it.since_midnight} if it.is_certain else {it.since_midnight, it.since_midnight + HALF_DAY}
        for it in (first, last)
    )
    ranges = sorted(product({start % DAY for start in starts}, ends))
    within_day = [(start, end) for start, end in ranges if start < (end or DAY)]
    if len({start for start, _ in within_day if start}) > 1:  # 8-10pm
        raise _either(within_day)
    return min(within_day or ranges, key=lambda it: (it[1] - it[0]) % DAY or DAY)


def _either(ranges: list[tuple[timedelta, timedelta]]) -> Unclear:
    real = (_say_range(start % DAY, end) for start, end in ranges if start != end)
    return Unclear(f"It is ambiguous: write {' or '.join(real)}.")
