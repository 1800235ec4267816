"""Reads the time of day (09:30, 9pm, noon) and the day (tomorrow, March 1st) from typed words."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from wakeful.domain.spelling import MONTHS, WEEKDAYS, number_of

HALF_DAY, DAY = timedelta(hours=12), timedelta(hours=24)

_CLOCK = re.compile(
    r"(?:^|[\s,t])(?:at )?(?P<hour>\d\d?)(?=:|(?:\.\d\d)? ?[ap]m| ?o'?clock)"
    r"(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?)?(?!\d)"
    r"(?P<spoken>点| ?o'?clock)?(?: ?(?P<half>[ap]m))?"
)
_HOURS_OF = {
    "morning": range(12),
    **dict.fromkeys(("noon", "midday"), range(11, 15)),
    "afternoon": range(12, 24),
    **dict.fromkeys(("evening", "night"), range(17, 25)),
    "midnight": range(24, 25),
}
_PART = re.compile(rf"\b(?:in the |at )?({'|'.join(_HOURS_OF)})\b")
_MONTH = "|".join(name[:3] for name in MONTHS)
# A number alone is an hour only after "at", or before a part of the day where it is no date's.
_LONE_HOUR = re.compile(
    rf"\bat \d\d?(?=$|[ ,])(?! ({_MONTH}))"
    rf"|(^|(?<=day )|(?<=tomorrow ))\d\d?(?= (today |tomorrow )?{_PART.pattern})"
)


class Unclear(ValueError):
    """The words have no meaning, or several. Any message names the readings and the fix."""


@dataclass(frozen=True)
class TimeOfDay:
    since_midnight: timedelta
    """24 hours or more for the end of the day, as in `24:00` and `tonight at 12:30`."""
    has_half: bool
    """Whether am, pm or a part of the day was said."""
    is_certain: bool
    """Whether it cannot be twelve hours later. `09:00` and `9am` cannot; `9:00` might."""
    is_spoken: bool
    """Whether it was said with 点."""
    is_bare: bool
    """Whether it is an hour alone, as in `at 9`."""
    is_midnight: bool
    """Whether it is the word, which does not say at which end of a day it is."""


def say_clock(since_midnight: timedelta) -> str:
    return "{:02}:{:02}".format(*divmod(since_midnight // timedelta(minutes=1), 60))


def find_time_of_day(words: str) -> tuple[str, TimeOfDay | None, str]:
    """The words before it, the time, and the words after it. `words` are from `to_english`."""
    words = re.sub(r"\bmidnight tonight|\btonight (at )?midnight", "tonight 12:00", words)
    words = re.sub(r"\bthis (?=morning|afternoon|evening)", "today ", words)
    words = words.replace("tonight", "today night").replace("last night", "yesterday night")
    part = _PART.search(words)
    if not _CLOCK.search(words):
        words = _LONE_HOUR.sub(r"\g<0> o'clock", words, count=1)
    if part:
        is_hour = part[1] in ("noon", "midday", "midnight") and not _CLOCK.search(words)
        words = " ".join(_PART.sub(" 12:00 " if is_hour else " ", words, count=1).split())
    if found := _CLOCK.search(words):
        return words[: found.start()], _read(found, part and part[1]), words[found.end() :]
    if part:
        raise Unclear("Add the hour, as in 'tomorrow 9am'.")
    return words, None, ""


def _read(found: re.Match[str], part: str | None) -> TimeOfDay:
    hour, minute, second = int(found["hour"]), int(found["minute"] or 0), found["second"] or "0"
    if minute > 59 or float(second) >= 60 or (found["half"] and not 1 <= hour <= 12):
        raise Unclear
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    if part:
        is_said = found["half"] and hour  # 12am at night is the end of the day.
        fitting = {hour} if is_said else {hour, hour + 12, hour or 24}
        if not (fitting := fitting.intersection(_HOURS_OF[part])):
            raise Unclear("Write the hour on a 24-hour clock, as in 01:00, and name its own day.")
        hour = max(fitting)
    whole, _, fraction = second.partition(".")
    since = timedelta(
        hours=hour, minutes=minute, seconds=int(whole), milliseconds=int(f"{fraction:0<3.3}")
    )
    if since > DAY and not (part and hour == 24):
        raise Unclear
    return TimeOfDay(
        since,
        has_half=bool(found["half"] or part),
        is_certain=bool(found["half"] or part or found["hour"][0] == "0" or hour > 12),
        is_spoken=found["spoken"] == "点",
        is_bare=not found["minute"],
        is_midnight=part == "midnight",
    )


YEARS = range(1971, 2200)

_EVERYDAY = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_DAYS_AHEAD = {
    "day before yesterday": -2,
    "yesterday": -1,
    "today": 0,
    "tomorrow": 1,
    "day after tomorrow": 2,
    "2 days after tomorrow": 3,
}
_STEPS = {"last": -1, "this": 0, "next": 1}
_RECENT = timedelta(days=31)
_IN_LEAP_YEAR = datetime(2000, 1, 1, tzinfo=UTC)


def read_date(words: str, today: date, *, is_over_today: bool, past: bool) -> date:
    """A day that recurs is its next occurrence, or its latest if `past` is set.

    `is_over_today` says whether the time of day that goes with it has passed today.
    """
    if not words:
        return today + timedelta(days=is_over_today - past)
    weekday, words = _take_weekday(words)
    if weekday is not None and re.fullmatch(r"((last|this|next)( week)?)?", words):
        ahead = (weekday - today.weekday()) % 7 or 7 * is_over_today
        ahead = _days_to(weekday, words, today, past) if words else ahead - 7 * past
        return today + timedelta(days=ahead)
    if words in _DAYS_AHEAD:
        days = [today + timedelta(days=_DAYS_AHEAD[words])]
    else:
        days = _calendar_dates(_with_names(words, today), today, past)
    fitting = sorted({day for day in days if weekday in (None, day.weekday())})
    if days and not fitting:
        raise Unclear(f"{days[0]} is a {days[0]:%A}. Correct the weekday or the date.")
    if len(fitting) != 1:
        raise _either(fitting) if fitting else Unclear
    return fitting[0]


def _either(days: list[date]) -> Unclear:
    readings = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
    return Unclear(f"It could be {readings}. Write {' or '.join(map(str, days))}.")


def _take_weekday(words: str) -> tuple[int | None, str]:
    for word in re.finditer(r"\b([a-z]+)\b\.?", words):
        if (weekday := number_of(word[1], WEEKDAYS)) is not None:
            return weekday, " ".join(f"{words[: word.start()]} {words[word.end() :]}".split())
    return None, words


def _days_to(weekday: int, which: str, today: date, past: bool) -> int:
    """Weeks start on Monday."""
    within_week, step = weekday - today.weekday(), _STEPS[which.removesuffix(" week")]
    if which == "this":
        return -(-within_week % 7) if past else within_week % 7
    ahead = within_week + 7 * step
    # On a Wednesday, some mean by "next Friday" the nearest one, and some next week's.
    if which in _STEPS and within_week * step > 0:
        raise _either(sorted(today + timedelta(days=it) for it in (within_week, ahead)))
    return ahead


def _with_names(words: str, today: date) -> str:
    """With `next month` and `next year` as the month and the year that they are."""

    def name(found: re.Match[str]) -> str:
        if found[2] == "year":
            return str(today.year + _STEPS[found[1]])
        year, month = divmod(today.year * 12 + today.month - 1 + _STEPS[found[1]], 12)
        return f"{year} {MONTHS[month]}"

    return re.sub(r"\b(last|this|next) (month|year)\b", name, words)


def _calendar_dates(words: str, today: date, past: bool) -> list[date]:
    """Every date that the words may mean."""
    for spelling in _EVERYDAY:
        with suppress(ValueError):
            day = datetime.strptime(words, spelling).date()  # noqa: DTZ007
            return [day] if day.year in YEARS else []
    days = _ask_dateutil(words)
    if re.search(r"\d{4}", words):
        return [day for day in days if day.year in YEARS]
    return [it for day in days for it in _in_likely_years(day, today, past)]


def _ask_dateutil(words: str) -> list[date]:
    """It guesses and fills in, so a reading counts only if it uses each number exactly once."""
    from dateutil.parser import parse

    numbers = [int(it) for it in re.findall(r"\d+", words)]
    names = [it for it in re.findall(r"[^\W\d]+", words) if it not in ("st", "nd", "rd", "th")]
    has_year = bool(re.search(r"\d{4}", words))
    if any(number_of(it, MONTHS) is None for it in names) or len(names) > 1:
        return []
    # Without a year, 9-17 and 9.30 look more like hours than dates.
    if len(names) + len(numbers) != 2 + has_year or not (has_year or names or "/" in words):
        return []
    days = []
    for day_first in (True, False) if numbers[0] < 1000 else (False,):
        with suppress(ValueError, OverflowError):
            day = parse(words, default=_IN_LEAP_YEAR, dayfirst=day_first).date()
            used = [day.year] * has_year + [day.month] * (not names) + [day.day]
            # Nobody writes the year, then the day, then the month.
            if used == numbers or (sorted(used) == sorted(numbers) and numbers[0] < 1000):
                days.append(day)
    return days


def _in_likely_years(day: date, today: date, past: bool) -> list[date]:
    """The next such date. One that has only just gone by may be meant too, not a year's wait."""
    sign, dates = -1 if past else 1, []
    for year in range(today.year - sign, today.year + 5 * sign, sign):
        with suppress(ValueError):  # 29 February
            dates.append(day.replace(year=year))
    recent = [it for it in dates if timedelta(0) < sign * (today - it) <= _RECENT]
    return [it for it in dates if sign * (it - today) >= timedelta(0)][:1] + recent
