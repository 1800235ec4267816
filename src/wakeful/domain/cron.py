"""Cron expressions, with Debian's rules across clock changes."""

from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from wakeful.domain.times import MILLISECOND
from wakeful.errors import WakefulError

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


class Cron:
    def __init__(self, expression: str, zone: ZoneInfo) -> None:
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
                f"{expression!r} is not a cron expression that can match. {error}. Write "
                "'minute hour day-of-month month day-of-week', as in '0 8 * * mon-fri', "
                f"or one of {', '.join(ALIASES)}.",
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
        return _describe(self.parsed)


@lru_cache(_REMEMBERED)
def _parse(expression: str) -> CronSim:
    return CronSim(expression, datetime.min.replace(tzinfo=UTC))


@lru_cache(_REMEMBERED)
def _describe(parsed: CronSim) -> str:
    words = parsed.explain()
    return words if parsed.day_and else words.replace(" and on ", ", and also on ")
