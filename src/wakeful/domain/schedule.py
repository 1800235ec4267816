"""When a task has slots. Date arithmetic only: nothing here reads a clock."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from itertools import product
from zoneinfo import ZoneInfo

from wakeful.domain.cron import Cron
from wakeful.domain.spec import TaskSpec
from wakeful.domain.spelling import to_english
from wakeful.domain.time_words import (
    DAY,
    HALF_DAY,
    TimeOfDay,
    Unclear,
    find_time_of_day,
    say_clock,
)
from wakeful.domain.times import MILLISECOND, format_time, say_duration, say_time, say_zone
from wakeful.errors import WakefulError

FIRST_SLOT_DELAY = timedelta(seconds=2)
_WINDOWS_TO_TRY = 800  # Over two years of active hours, so both halves of a clock change are seen.


@dataclass(frozen=True)
class Interval:
    """Slots at anchor + n * every, so a slow run or a late start never shifts the later ones."""

    anchor: datetime
    every: timedelta

    def after(self, moment: datetime) -> datetime:
        return self.anchor + self._passed(moment) * self.every

    def count(self, after: datetime, through: datetime) -> int:
        return max(0, self._passed(through) - self._passed(after))

    def _passed(self, moment: datetime) -> int:
        return max(0, (moment - self.anchor) // self.every + 1)


class Schedule:
    def __init__(self, spec: TaskSpec, anchor: datetime) -> None:
        self._spec = spec
        zone = ZoneInfo(spec.tz)
        self.hours = ActiveHours(spec.active_hours, zone) if spec.active_hours else None
        self._pattern: Interval | Cron | None = None
        if spec.every is not None:
            self._pattern = Interval(spec.start_at or anchor, spec.every)
        elif spec.cron is not None:
            self._pattern = Cron(spec.cron, zone)

    def after(self, moment: datetime) -> datetime | None:
        """The first slot later than `moment`."""
        at, deadline = self._spec.at, self._spec.deadline
        slot = at if at is not None and at > moment else self._repeat_after(moment)
        return slot if slot is None or deadline is None or slot < deadline else None

    def _repeat_after(self, moment: datetime) -> datetime | None:
        if self._pattern is None:
            return None
        for _ in range(_WINDOWS_TO_TRY):
            slot = self._pattern.after(moment)
            if slot is None or self.hours is None:
                return slot
            opens, _closes = self.hours.window(slot)
            if opens <= slot:
                return slot
            moment = opens - MILLISECOND
        return None

    def starting(self, slot: datetime | None) -> Iterator[datetime]:
        while slot is not None:
            yield slot
            slot = self.after(slot)

    def count(self, first: datetime, last: datetime) -> int:
        """How many slots there are from one slot to another, both included."""
        if self._pattern is None or first == last:
            return 1
        if self.hours is None:
            return 1 + self._pattern.count(first, last)
        total, counted = 1, first
        while counted < last:
            opens, closes = self.hours.window(counted + MILLISECOND)
            through = min(last, closes - MILLISECOND)
            total += self._pattern.count(max(counted, opens - MILLISECOND), through)
            counted = through
        return total

    def last(self, first: datetime, through: datetime) -> datetime:
        """The latest slot from the slot `first` up to `through`, found by halving."""
        slot, probe = first, first
        while slot < through:
            later = self.after(probe)
            if later is not None and later <= through:
                slot = later
            else:
                through = probe
            probe = slot + (through - slot) // MILLISECOND // 2 * MILLISECOND
        return slot

    def due(self, slot: datetime, seed: str) -> datetime:
        """The slot plus its jitter, which is the same each time that it is asked."""
        if not self._spec.jitter:
            return slot
        limit = slot + self._spec.jitter
        if self.hours is not None:
            limit = min(limit, self.hours.window(slot)[1])
        if self._spec.deadline is not None:
            limit = min(limit, self._spec.deadline)
        share = zlib.crc32(f"{format_time(slot)}{seed}".encode()) / 2**32
        return slot + int(share * max(0, (limit - slot) // MILLISECOND)) * MILLISECOND

    def describe(self) -> str:
        spec = self._spec
        if isinstance(self._pattern, Cron):
            words = self._pattern.describe()
        elif spec.every is not None:
            words = f"Every {say_duration(spec.every)}"
            if words.count(" ") == 2:
                words = words.replace("Every 1 ", "Every ")
            if spec.start_at is not None:
                words += f" from {say_time(spec.start_at, spec.tz)}"
        elif spec.at is not None:
            words = f"Once, on {say_time(spec.at, spec.tz)}"
        else:
            words = "Once, as soon as it is enabled" if spec.once else ""
        if self.hours is not None:
            words += f", within {self.hours}"
        if spec.jitter:
            words += f", up to {say_duration(spec.jitter)} later"
        words = ", and ".join(filter(None, [words, *spec.event_words])) or "only when run by hand"
        words = words[0].upper() + words[1:]
        if spec.deadline is not None:
            words += f", until {say_time(spec.deadline, spec.tz)}"
        if spec.max_executions is not None:
            words += f", for {spec.max_executions} run{'' if spec.max_executions == 1 else 's'}"
        needs_zone = spec.repeats or (spec.at and spec.tz != "UTC")  # A time ends in its UTC.
        return f"{words} ({say_zone(spec.tz)})" if needs_zone else words


_STORED = re.compile(r"\d\d:\d\d ?- ?\d\d:\d\d")
_RANGE = re.compile(r"(?:from |between )?(.+?) ?(?:-+|~| to | until | and ) ?(.+)")
_SIX_AM, _ONE_PM = timedelta(hours=6), timedelta(hours=13)
_REMEMBERED = 256  # Every listing reads each task's hours.


class ActiveHours:
    """The part of each day that has slots: up to but not including its end, maybe past midnight."""

    invalid = "active_hours_invalid"

    def __init__(self, text: str, zone: ZoneInfo) -> None:
        try:
            self._start, self._end = _read_range(text)
        except Unclear as error:
            how = str(error) or "Write it like 08:00-18:00 or 22:00-06:00."
            raise WakefulError(
                self.invalid,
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
