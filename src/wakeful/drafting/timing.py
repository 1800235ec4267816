"""A draft's times are the person's: the model quotes their words, and the numbers must agree."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import timedelta
from zoneinfo import ZoneInfo

from wakeful.domain.spec import TaskSpec
from wakeful.domain.times import parse_duration
from wakeful.drafting.phrases import DELAY, HOUR, REPETITION, numbers_in
from wakeful.drafting.proposal import Proposal
from wakeful.errors import WakefulError

UNSAID = "time_not_given"
OR_ASK = "If they gave no time, call ask."
_UNITS = (1, 60, 3600, 86400, 7 * 86400)
_WRITTEN_CLOCK = re.compile(r"(?<!\d)(\d\d?)(?:[:.h](\d\d))?\s?(?:([ap])\.?m\b)?")
_SURELY_CLOCK = re.compile(r"\d\d?:\d\d|\bat \d+|\d\d?\s?(?:[ap]\.?m\b|uhr|o'clock|[点點])")
_SPELT_SPAN = re.compile(r"\b\d{1,3}(?:\.\d+)? ?(?:second|minute|hour|day)s?\b")


def require_said(proposal: Proposal, spec: TaskSpec, words: str) -> None:
    when, words = _folded(proposal.when_words), _folded(words)
    ends = spec.deadline or (spec.max_executions and not spec.is_one_off)
    if ends and not _is_quoted(_folded(proposal.end_words), words):
        message = "Copy the person's words about the end into endWords, or give it no end."
        raise WakefulError("not_asked_for", message)
    if not spec.is_scheduled:
        if spec.source or not (spec.has_events or proposal.by_hand):
            raise _unsaid("It would never run. Give cron, every, at or in")
        return
    if spec.source and spec.every and not numbers_in(when) & numbers_in(words):
        return  # How often a watch looks is no appointment, and a quiet look costs nothing.
    if not _is_quoted(when, words):
        raise _unsaid("whenWords must be the person's own words. Copy them exactly")
    if spec.is_one_off and REPETITION.search(when):
        raise _unsaid(f"{when!r} repeats. Use cron or every")
    if spec.repeats and DELAY.search(when) and not REPETITION.search(when):
        raise _unsaid(f"{when!r} is one time. Use the schedule in")
    span = _span(proposal, spec)
    if span and not _agrees(span, when):
        raise _unsaid(f"{when!r} does not give that interval. For a time of day, use cron or at")
    for hour, minute in () if "in" in proposal.fields else _clock_times(spec):
        if not _says_clock(when, hour, minute):
            raise _unsaid(f"{when!r} does not say {hour:02}:{minute:02}. Use the person's time")


def _span(proposal: Proposal, spec: TaskSpec) -> timedelta | None:
    """The interval or delay, which a cron expression has too if it steps through the day."""
    if spec.cron is None:
        return parse_duration(proposal.fields["in"]) if "in" in proposal.fields else spec.every
    minutes, hours, *_ = ("0 *" if spec.cron.lower() == "@hourly" else f"{spec.cron} 0").split()
    for field, unit in ((minutes, "minutes"), (hours, "hours")):
        if "*" in field or "/" in field:
            return timedelta(**{unit: int(field.partition("/")[2].partition(",")[0] or 1)})
    return None


def _unsaid(why: str) -> WakefulError:
    return WakefulError(UNSAID, f"{why}. {OR_ASK}")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _is_quoted(quote: str, words: str) -> bool:
    """Word by word, since an answer may complete what the request began."""
    pieces = re.findall(r"[^\W\d]+", quote)
    is_there = all(piece in words for piece in pieces) and numbers_in(quote) <= numbers_in(words)
    return is_there and bool(pieces or numbers_in(quote))


def _agrees(span: timedelta, quote: str) -> bool:
    quote = _SURELY_CLOCK.sub(" ", quote)  # "At 2am" is no interval of 2 hours.
    if (spelt := _SPELT_SPAN.findall(quote)) and "half" not in quote:
        return span in map(parse_duration, [*spelt, " ".join(spelt)])
    figures = [float(it.replace(",", ".")) for it in re.findall(r"\d+(?:[.,]\d+)?", quote)]
    seconds, amounts = span.total_seconds(), {*figures, *numbers_in(quote)}
    if any(seconds == amount * unit for amount in amounts for unit in _UNITS):
        return True
    if len(figures) == 2 and seconds == figures[0] * 3600 + figures[1] * 60:
        return True
    return seconds == 3600 and bool(HOUR.search(quote))


def _clock_times(spec: TaskSpec) -> Iterator[tuple[int, int]]:
    if spec.at is not None:
        local = spec.at.astimezone(ZoneInfo(spec.tz))
        yield local.hour, local.minute
    elif spec.cron and spec.cron.startswith("@"):
        yield from [(0, 0)] * (spec.cron.lower() != "@hourly")
    elif spec.cron:
        minutes, hours = spec.cron.split()[:2]
        for hour in re.findall(r"(?:^|,)(\d+)", hours):  # Of a range, its start.
            yield int(hour), int(minutes) if minutes.isdigit() else 0


def _says_clock(quote: str, hour: int, minute: int) -> bool:
    exact = [it for it in _WRITTEN_CLOCK.findall(quote) if it[1] or it[2]]
    for said_hour, said_minute, half in exact:
        hours = {int(said_hour)} if said_hour[0] == "0" else _readings(int(said_hour))
        if half:
            hours = {int(said_hour) % 12 + 12 * (half == "p")}
        if hour in hours and minute == int(said_minute or 0):
            return True
    rest = numbers_in(_WRITTEN_CLOCK.sub(lambda it: " " if it[2] or it[3] else it[0], quote))
    hours = {reading for number in rest for reading in _readings(number)}
    # "Half past seven", "halb acht" and "a quarter to eight" give their minutes in words.
    if minute in (30, 45) and (hour + 1) % 24 in hours and rest & {15, 30}:
        return True
    return hour in hours and (minute == 0 or minute in rest)


def _readings(hour: int) -> set[int]:
    """ "At 8" may be the morning or the evening."""
    return (
        {hour % 24, (hour + 12) % 24} if 1 <= hour <= 12 else {hour % 24} if hour <= 24 else set()
    )
