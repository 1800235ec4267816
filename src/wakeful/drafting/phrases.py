"""What a quotation of the person says of time: its clock times, intervals, days and dates."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile

from wakeful.drafting.vocabulary import MONTHS, WEEKDAYS, is_known, translate

EVERY_DAY = frozenset(range(7))
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_PARTS = {"half": 30, "quarter": 15}
_UNIT, _WEEKDAY, _MONTH = (f"(?:{'|'.join(it)})" for it in (_SECONDS, WEEKDAYS, MONTHS))
_HOUR = r"(?<![\d:])(?P<hour>\d\d?)(?![\d:])"
_BEFORE_NO_CLOCK = r"\b(?! (?:oclock|hour|day|th|times))"
_LONGEST = 100


def _clock(found: re.Match[str], sign: int = 1) -> str:
    minutes = sign * (_PARTS.get(found["minutes"]) or int(found["minutes"]))
    hour, minute = divmod(int(found["hour"]) * 60 + minutes, 60)
    return f"{hour or 12}:{minute:02}" if int(found["hour"]) else f"{hour % 24:02}:{minute:02}"


def _clock_before(found: re.Match[str]) -> str:
    return _clock(found, -1)


def _date(found: re.Match[str]) -> str:
    month = int(found["month"])
    return f"{MONTHS[month - 1]} {found['day']} th" if 1 <= month <= 12 else found[0]


_Rules = tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...]
# In this order they bring every way of saying a thing to one.
_RULES: _Rules = (
    (r"\b([2-5])0 (?:- )?([1-9])\b(?![:.])", r"\1\2"),
    (r"\b([01]?\d|2[0-3])([0-5]\d)(?= [ap]m)|(?<=at )([01]?\d|2[0-3])([0-5]\d)\b", r"\1\3:\2\4"),
    (r"last workday", "last day"),
    (r"workday", "mon to fri"),
    (rf"\bam (?={_WEEKDAY}|night|afternoon|\d)", ""),  # German, for "on".
    (rf"({_WEEKDAY}) tomorrow", r"\1 morning"),  # Freitagmorgen
    (r"(?<=\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)", lambda it: f" year {_date(it)}"),
    (r"\b(?P<month>\d\d?) month (?P<day>\d\d?) (?:day|th)", _date),
    (
        r"(?<!at )\b(?P<day>\d\d?)\.(?P<month>\d\d?)(?: \.(?= )|\.(?=\d{4}))",
        lambda it: f"{_date(it)} ",
    ),
    (rf"(?<![\d:])(?<!at )(\d\d?) (?:th |\. )?({_MONTH})\b(?! \d\d? th)", r"\2 \1 th"),
    (rf"\b({_MONTH}|month(?= \d+ day)) (\d\d?)\b(?![:.]\d| th| [ap]m)(?: day)?", r"\1 \2 th"),
    (rf"\b(?:other|second|2 th) (?={_UNIT})", "2 "),
    (rf"every (?:other|second|2 th|2) (?={_WEEKDAY}(?!.*month))", "every 2 week "),
    (rf"\bsecond (?={_WEEKDAY})", "2 th "),
    (rf"({_UNIT}) 1 times", r"\1"),
    (rf"\b(?:1 )?({_UNIT}) (\d+) times", r"\2 times \1"),
    (r"\b(at|a|every day) (\d\d?) hour\b", r"\1 \2 oclock"),
    (r"hour and (?=\d+ minute)", "hour "),
    (r"\ba (?=half|quarter)|(?<=half )a |(?<=quarter )(?:a|1) ", ""),
    (r"\b(\d\d?)\.(\d\d)\b(?! hour)", r"\1:\2"),
    (rf"\b(?P<minutes>half|quarter|\d\d?)(?: minute)? (?:past|(?<=quarter )in) {_HOUR}", _clock),
    (rf"\b(?P<minutes>half|quarter|\d\d?(?= minute))(?: minute)? to {_HOUR}", _clock_before),
    (rf"{_HOUR}(?: oclock)? less (?P<minutes>quarter|\d\d?)", _clock_before),
    (rf"{_HOUR}(?: oclock)?(?: and)? (?P<minutes>half|quarter){_BEFORE_NO_CLOCK}", _clock),
    (rf"{_HOUR} oclock (?P<minutes>\d\d?){_BEFORE_NO_CLOCK}(?!:)(?: minute)?", _clock),
    (rf"{_HOUR} (?P<minutes>[0-5]\d){_BEFORE_NO_CLOCK}(?!:| minute)", _clock),
    (rf"\b(?P<minutes>half) {_HOUR}{_BEFORE_NO_CLOCK}", _clock),
)
# "10 to 6" and "9 y 20" may be one time or two.
_OTHER_READINGS: _Rules = (
    (rf"\b(?P<minutes>5|10|20|25) to {_HOUR}", _clock_before),
    (rf"{_HOUR} and (?P<minutes>\d?[05])\b(?!:)", _clock),
)
_SPAN = re.compile(
    r"\b(?:(?P<count>\d{1,6}(?:[.,]\d+)?) (?:and )?)?(?:(?P<times>times) (?:a |every )?)?"
    rf"(?:(?P<part>half|quarter) )?(?P<unit>{_UNIT})\b"
    r"(?: (?:and )?(?:(?P<more>half)|(?<=hour )(?P<minutes>\d\d?) minute))?"
)
_COUNTED = re.compile(r"\d+ (?:th|times|month|year)\b")
_CLOCK = re.compile(r"(?<![\d:])(\d\d?)(?::(\d\d))?(?!\d)(?: oclock)?(?: ([ap])m)?")


@dataclass(frozen=True)
class Phrase:
    text: str
    """In the small English of the vocabulary."""
    is_understood: bool
    """It has no other word, so what is not found in it was not said."""

    def has(self, pattern: str) -> bool:
        return bool(re.search(rf"\b(?:{pattern})\b", self.text))

    def numbers(self, pattern: str = r"(\d{1,9})") -> set[int]:
        return set(map(int, re.findall(pattern, self.text)))

    @property
    def spans(self) -> set[timedelta]:
        return {timedelta(seconds=it) for found in _SPAN.finditer(self.text) for it in _span(found)}

    @property
    def clocks(self) -> set[int]:
        """Minutes since midnight. "At 8" gives both the morning's and the evening's."""
        text = _SPAN.sub("", _COUNTED.sub("", self.text))
        return {
            hour * 60 + int(minute or 0)
            for said, minute, half in _CLOCK.findall(f"{text} {_rewrite(text, _OTHER_READINGS)}")
            for hour in self._hours(said, half)
        }

    @property
    def weekdays(self) -> frozenset[int]:
        """Sunday is 0. Empty if it names none."""
        if not (self.has("except") and self.has(_WEEKDAY)):
            return _weekdays(self.text)
        # Languages put the exception on either side, but it is single days that are taken out.
        ranges = " ".join(re.findall(rf"{_WEEKDAY} to {_WEEKDAY}", self.text))
        singles = _weekdays(re.sub(rf"{_WEEKDAY} to {_WEEKDAY}", "", self.text))
        return (
            (_weekdays(ranges) or EVERY_DAY) - singles if singles else EVERY_DAY - _weekdays(ranges)
        )

    @property
    def is_one_time(self) -> bool:
        is_delay = self.has(r"in (?:a|half|\d+)|later") and not self.clocks
        return bool(is_delay or self.days_ahead) and not (self.has("every|times") or self.weekdays)

    @property
    def counts_weekdays(self) -> bool:
        """As in "the first Monday"."""
        return self.has(rf"(?:[1-5] th|last) (?:week )?{_WEEKDAY}")

    @property
    def days_of_month(self) -> set[int]:
        return self.numbers(rf"\b(\d\d?) th\b(?! (?:week )?{_WEEKDAY})")

    @property
    def months(self) -> set[int]:
        return {number for number, name in enumerate(MONTHS, 1) if self.has(name)}

    @property
    def days_ahead(self) -> set[int]:
        return {n for n, word in enumerate(("today", "tomorrow", "overmorrow")) if self.has(word)}

    def _hours(self, said: str, half: str) -> set[int]:
        if not 1 <= (hour := int(said)) <= 12:
            return {hour % 24} if hour <= 24 else set()
        early, late = hour % 12, hour % 12 + 12
        if half:
            return {late if half == "p" else early}
        by_period = {
            "morning": early,
            "afternoon": late,
            "night": early if early < 5 else late,
        }
        named = {reading for period, reading in by_period.items() if self.has(period)}
        return named or ({hour} if int(said[0]) == 0 else {early, late})


def read_quote(quote: str, words: str) -> Phrase | None:
    """None unless the person said it: word by word, since an answer may complete a request."""
    quoted, messages = translate(quote)[:_LONGEST], list(map(translate, words.splitlines()))
    spoken = {token for token in quoted if token[0].isalnum()}
    if not spoken or spoken.difference(*messages):
        return None
    whole = next((wide for it in messages for wide in _widened(quoted, it)), quoted)
    return Phrase(_rewrite(" ".join(whole), _RULES), all(map(is_known, spoken)))


def _widened(quoted: list[str], message: list[str]) -> Iterator[list[str]]:
    """With the words of time on either side, so that "at 8" cannot hide "every weekday"."""
    for start in range(len(message)):
        if message[start : (end := start + len(quoted))] == quoted:
            before = list(takewhile(is_known, reversed(message[:start][-_LONGEST:])))
            yield [*reversed(before), *quoted, *takewhile(is_known, message[end:][:_LONGEST])]


def _rewrite(text: str, rules: _Rules) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _span(found: re.Match[str]) -> Iterator[float]:
    unit, count = _SECONDS[found["unit"]], float((found["count"] or "0").replace(",", "."))
    if found["times"]:
        yield unit / (count or 1)
        return
    amount = (count + _PARTS.get(found["part"], 0) / 60 or 1) + 0.5 * bool(found["more"])
    yield amount * unit + int(found["minutes"] or 0) * 60
    if found["minutes"] and not count:  # 毎時15分 is hourly, at a quarter past.
        yield unit


def _weekdays(text: str) -> frozenset[int]:
    days: set[int] = set()
    for first, last in re.findall(
        rf"\b({_WEEKDAY})\b(?: (?:to|a|-) (?:week )?({_WEEKDAY}))?", text
    ):
        start, end = WEEKDAYS.index(first), WEEKDAYS.index(last or first)
        days |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
    return frozenset(days)
