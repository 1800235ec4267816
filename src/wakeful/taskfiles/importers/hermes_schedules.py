"""A Hermes schedule that is still the text that a person typed, as in a file edited by hand."""

import re
from datetime import UTC, datetime
from typing import Any

from wakeful.domain.times import parse_time
from wakeful.errors import WakefulError

_DURATION = re.compile(r"(every |in )?(\d{0,9}) ?(m|mins?|minutes?|h|hrs?|hours?|d|days?)")
_MINUTES = {"m": 1, "h": 60, "d": 1440}
_CRON = re.compile(r"@\w+|[\d*][\d*,/-]* [\d*][\d*,/-]*( \S+){3,4}")
_DAYS_AND_TIME = re.compile(r"(?:every )?([a-z, ]+?) (?:at )?(\d.*|noon|midday|midnight)")
_CLOCK_WORDS = {"noon": "12:00", "midday": "12:00", "midnight": "00:00"}
_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAYS = {
    **{day[:length]: str(n) for n, day in enumerate(_WEEK) for length in (3, 4, 5, None)},
    **dict.fromkeys(("day", "daily", "everyday"), "*"),
    **dict.fromkeys(("weekday", "weekdays"), "1-5"),
    **dict.fromkeys(("weekend", "weekends"), "0,6"),
}
_LONGEST = 200


def parse_schedule(text: str, next_run_at: object) -> dict[str, Any]:
    """The object that Hermes would have stored for it."""
    typed = " ".join(text.lower().split())
    if len(typed) > _LONGEST:
        raise _unreadable(typed, "is too long")
    if duration := _DURATION.fullmatch(typed):
        if duration[1] == "every ":
            minutes = int(duration[2] or 1) * _MINUTES[duration[3][0]]
            return {"kind": "interval", "minutes": minutes}
        if duration[1] is None:
            raise _unreadable(typed, "means once up to Hermes 0.19, and an interval after it")
        if next_run_at is None:
            raise _unreadable(typed, "does not say from when")
        return {"kind": "once", "run_at": next_run_at}
    if re.match(r"\d{4}-\d\d-\d\d", typed):
        return {"kind": "once", "run_at": text.strip()}
    if expression := typed if _CRON.fullmatch(typed) else _days_as_cron(typed):
        return {"kind": "cron", "expr": expression}
    raise _unreadable(typed, "is not one that Hermes reads")


def _days_as_cron(typed: str) -> str | None:
    """As in 'every monday and friday at 9am'."""
    if not (found := _DAYS_AND_TIME.fullmatch(typed)):
        return None
    days = [it for it in found[1].replace(",", " ").split() if it != "and"]
    clock = f"{found[2]}:00" if found[2].isdecimal() else _CLOCK_WORDS.get(found[2], found[2])
    if (
        not days
        or not all(it in _DAYS for it in days)
        or not re.fullmatch(r"[\d: ]+([ap]m)?", clock)
    ):
        return None
    try:
        at = parse_time(clock, "UTC", datetime.now(UTC))
    except WakefulError:
        return None
    return f"{at.minute} {at.hour} * * {','.join(_DAYS[it] for it in days)}"


def _unreadable(typed: str, why: str) -> WakefulError:
    return WakefulError(
        "job_invalid",
        "Its schedule {typed!r} {why}. Write it like 'every 30m', '0 9 * * *', 'every monday 9am' "
        "or '2027-03-01T09:00'.",
        typed=typed[:_LONGEST],
        why=why,
    )
