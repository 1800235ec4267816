"""Cron expressions, with Debian's rules across clock changes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache

from cronsim import CronSim, CronSimError

from wakeful.domain.spelling import MONTHS, WEEKDAYS, number_of, to_ascii, to_english
from wakeful.domain.times import MILLISECOND
from wakeful.errors import WakefulError, msg

ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)
_REMEMBERED = 1024  # Every listing reads and describes each task's expression.
_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY = range(5)
_LOWEST = (0, 0, 1, 1, 0)
_SIZES = (60, 24, 31, 12, 7)
_MOST_LISTED = 12
_ORDINALS = {"1": "1st", "2": "2nd", "3": "3rd"}  # cronsim writes "21th".


class Cron:
    """An expression as it is stored. What a person types goes through `clean_cron` first."""

    def __init__(self, expression: str, zone: tzinfo = UTC) -> None:
        self._expression = ALIASES.get(expression.strip().lower(), expression)
        self._zone = zone
        self._counted: dict[tuple[object, ...], int] = {}
        try:
            # Programs disagree on whether a sixth field comes first or last, so none is guessed.
            if (fields := len(self._expression.split())) != 5:
                raise CronSimError(f"It has {fields} field{'' if fields == 1 else 's'}, not 5")
            self.parsed = _parse(self._expression)
        except CronSimError as error:
            raise WakefulError(
                "cron_invalid",
                "{expression!r} is not a cron expression that can match. {error}. Write 'minute "
                "hour day-of-month month day-of-week', as in '0 8 * * mon-fri', or one of "
                "{aliases}.",
                expression=expression,
                error=error,
                aliases=", ".join(ALIASES),
            ) from None

    def after(self, moment: datetime) -> datetime | None:
        for local in CronSim(self._expression, moment.astimezone(self._zone)):
            # In a repeated hour cronsim may offer the first pass, which is already over.
            if (slot := local.astimezone(UTC)) > moment:
                return slot
        return None

    def count(self, after: datetime, through: datetime) -> int:
        """Counted a day at a time, as a year offline would take seconds one slot at a time."""
        total = 0
        while (first := self.after(after)) is not None and first <= through:
            day = first.astimezone(self._zone).date()
            midnight = datetime.combine(day + timedelta(days=1), time(), self._zone)
            after = max(first, min(through, midnight.astimezone(UTC) - MILLISECOND))
            total += self._count_within_day(first, after)
        return total

    def _count_within_day(self, first: datetime, through: datetime) -> int:
        before, start, end = (
            moment.astimezone(self._zone)
            for moment in (first - _LONGEST_CLOCK_CHANGE, first, through)
        )
        shape = (start.time(), through - first, *(t.utcoffset() for t in (before, start, end)))
        if shape not in self._counted:
            count = 1
            while (slot := self.after(first)) is not None and slot <= through:
                first, count = slot, count + 1
            self._counted[shape] = count
        return self._counted[shape]

    def describe(self) -> str:
        return _describe(self._expression)


@lru_cache(_REMEMBERED)
def _parse(expression: str) -> CronSim:
    return CronSim(expression, datetime.min.replace(tzinfo=UTC))


@lru_cache(_REMEMBERED)
def _describe(expression: str) -> str:
    """The expression in words. A misleading step such as `*/45` has its values listed."""
    listed = {
        step: ",".join(map(str, step.values))
        for step in _steps(expression)
        if (step.is_uneven or len(step.values) == 1) and 0 < len(step.values) <= _MOST_LISTED
    }
    words = _parse(_replaced(expression, listed)).explain()
    both = " if it's on " if _parse(expression).day_and else ", and also on "
    words = re.sub(r"([23])([123])th", lambda it: it[1] + _ORDINALS[it[2]], words)
    return words.replace(" and on ", both)


@dataclass(frozen=True)
class _Step:
    """A term such as `*/15` or `9-17/2`."""

    place: int
    span: str
    size: int

    def __str__(self) -> str:
        return f"{self.span}/{self.size}"

    @property
    def values(self) -> list[int]:
        """Empty for `L`, which is no number."""
        fields = [str(self) if place == self.place else "*" for place in range(5)]
        it = _parse(" ".join(fields))
        values = (it.minutes, it.hours, it.days, it.months, it.weekdays)[self.place]
        numbers = {value for value in values if isinstance(value, int) and value >= 0}
        return sorted({it % 7 for it in numbers} if self.place == _WEEKDAY else numbers)

    @property
    def is_idle(self) -> bool:
        """Whether it is never taken. A field's whole length, as in minutes `*/60`, is."""
        is_whole_field = self.size == _SIZES[self.place] and bool(self.values)
        return len(self.values) < 2 and not is_whole_field

    @property
    def is_uneven(self) -> bool:
        """Whether it goes on to the field's end, and is cut short where the field starts again."""
        is_open = "-" not in self.span or self.span == _whole_span(self.place)
        divides = self.size == 1 if self.place == _DAY else _SIZES[self.place] % self.size == 0
        return is_open and not divides

    @property
    def instead(self) -> str:
        if self.place == _MONTH:
            return msg("List the months that you mean")
        return msg(
            "For an even gap, use {--every} {span}",
            span=f"{self.size}{'mhd'[min(self.place, _DAY)]}",
        )


def _whole_span(place: int) -> str:
    return f"{_LOWEST[place]}-{_LOWEST[place] + _SIZES[place] - 1}"


def _steps(expression: str) -> Iterator[_Step]:
    for place, field in enumerate(expression.split()):
        for span, _, size in (term.partition("/") for term in field.split(",")):
            if size:
                yield _Step(place, span, int(size))


def _replaced(expression: str, steps: dict[_Step, str]) -> str:
    def term(place: int, text: str) -> str:
        span, _, size = text.partition("/")
        return steps.get(_Step(place, span, int(size or 0)), text)

    fields = enumerate(expression.split())
    return " ".join(",".join(term(place, it) for it in field.split(",")) for place, field in fields)


def clean_cron(typed: str) -> str:
    """The expression to store, from one with long or Chinese names, or a range that wraps."""
    text = re.sub(r" ?, ?", ",", to_ascii(typed))
    fields = text.split()
    if len(fields) != 5:
        return text
    fields[_MONTH] = _with_short_names(fields[_MONTH], MONTHS)
    fields[_WEEKDAY] = _with_short_names(fields[_WEEKDAY], WEEKDAYS)
    return " ".join(
        ",".join(_unwrapped(term, place) for term in field.split(","))
        for place, field in enumerate(fields)
    )


def _with_short_names(field: str, names: tuple[str, ...]) -> str:
    if not field.isascii():
        field = to_english(field).replace(" to ", "-").replace(" ", "")
        field = re.sub(r"(\d+)月", r"\1", field) if names is MONTHS else field
    return re.sub(
        "[A-Za-z]{4,}",
        lambda it: it[0] if number_of(it[0].lower(), names) is None else it[0][:3],
        field,
    )


def _unwrapped(term: str, place: int) -> str:
    """`sat-sun`, `nov-feb` and hours `22-2` as two ranges. Others may be slips, and are left."""
    if not (found := re.fullmatch(r"(\w+)-(\w+)(/\d+)?", term.lower(), re.ASCII)):
        return term
    first, last, step = found.groups()
    if place == _HOUR and first.isdecimal() and last.isdecimal() and not step:
        if 0 < int(last) < int(first) <= 12 and last[0] != "0":
            raise WakefulError(
                "cron_invalid",
                "The hours {term} are ambiguous, as cron has a 24-hour clock. Write "
                "{first}-{evening}, or {first}-23,0-{last} to go through midnight.",
                term=term,
                first=first,
                evening=int(last) + 12,
                last=last,
            )
        return _two_ranges(first, "23", "0", last) if int(last) < int(first) else term
    if place == _WEEKDAY and last in ("sun", "0") and first not in ("sun", "0"):
        return f"{first}-7{step}" if step else _two_ranges(first, "sat", "sun", "sun")
    names = {_MONTH: MONTHS, _WEEKDAY: (WEEKDAYS[-1], *WEEKDAYS[:-1])}.get(place, ())
    start, end = number_of(first, names), number_of(last, names)
    if start is not None and end is not None and end < start and not step:
        return _two_ranges(first, names[-1][:3], names[0][:3], last)
    return term


def _two_ranges(*ends: str) -> str:
    return ",".join("-".join(dict.fromkeys(pair)) for pair in (ends[:2], ends[2:]))


def refuse_idle_steps(expression: str) -> None:
    """Refuse a step that is longer than its range: minutes `*/90` would fire hourly."""
    cron = Cron(expression)
    for step in _steps(expression):
        if step.is_idle:
            raise WakefulError(
                "cron_invalid",
                "The step in {step} is longer than its range, so it is never taken, and "
                "{expression!r} means: {cron}. For that, write {plain!r}. {instead}.",
                step=step,
                expression=expression,
                cron=cron.describe(),
                plain=without_idle_steps(expression),
                instead=step.instead,
            )


def without_idle_steps(expression: str) -> str:
    """An expression with the same slots that `refuse_idle_steps` lets through."""
    Cron(expression)
    idle = [step for step in _steps(expression) if step.is_idle]
    firsts = {it: it.span.partition("-")[0].replace("*", str(_LOWEST[it.place])) for it in idle}
    if _stars(plain := _replaced(expression, firsts)) == _stars(expression):
        return plain
    starred = {it: f"*/{_SIZES[it.place]}" for it in idle if it.span == "*"}
    return _replaced(expression, firsts | starred)


def _stars(expression: str) -> tuple[bool, bool]:
    """A leading star decides what a clock change does, and whether both day fields must match."""
    starts = [field[0] for field in expression.split()]
    return "*" in starts[:_DAY], "*" in starts[_DAY::2]


def uneven_steps(expression: str) -> Iterator[str]:
    """A warning for each step whose gaps are not all the same."""
    for step in _steps(expression):
        if step.is_uneven:
            yield msg(
                "Cron starts {step} again at its field's end, so its gaps differ. {instead}.",
                step=step,
                instead=step.instead,
            )
