"""Durations, zones and times: how people type them and how Wakeful says them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from wakeful.errors import WakefulError, did_you_mean

MILLISECOND = timedelta(milliseconds=1)
LONGEST_DURATION = timedelta(days=3650)
YEARS = range(1971, 2200)

_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SPELLINGS = {
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    "ms": 0.001,
}
_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d{1,9})?)\s*([a-z]+)\s*", re.ASCII)
_CLOCK = re.compile(
    r"(?:^|[\s,t])(?:at )?(?P<hour>\d{1,2})(?=:|\s?[ap]m)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?)?"
    r"\s?(?P<half>[ap]m)?\s?(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?)?$"
)
# Only spellings with one meaning: 01/02/2027 is January in one country and February in another.
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAYS = {it: number for number, name in enumerate(_DAY_NAMES) for it in (name, name[:3])}


def parse_duration(text: str) -> timedelta:
    typed = text.strip().lower()[:100]
    amounts = _AMOUNT.findall(typed)
    if not amounts or _AMOUNT.sub("", typed) or any(u not in _SPELLINGS for _, u in amounts):
        raise WakefulError(
            "duration_invalid",
            f"{text[:100]!r} is not a duration. Give a number and a unit: 90s, 5m, 1h30m or 1d.",
        )
    seconds = sum(float(amount) * _SPELLINGS[unit] for amount, unit in amounts)
    if seconds > LONGEST_DURATION.total_seconds():
        raise WakefulError("duration_invalid", f"{text!r} is too long. The limit is 3650d.")
    return timedelta(milliseconds=round(seconds * 1000))


def _amounts(span: timedelta) -> list[tuple[float, str]]:
    rest = span.total_seconds()
    amounts = []
    for unit, size in _UNITS.items():
        amount = rest // size if size > 1 else round(rest, 3)
        rest -= amount * size
        if amount:
            amounts.append((amount, unit))
    return amounts or [(0, "second")]


def format_duration(span: timedelta) -> str:
    """As it is typed: 1h30m."""
    return "".join(f"{amount:g}{unit[0]}" for amount, unit in _amounts(span))


def say_duration(span: timedelta) -> str:
    """As it is spoken: 1 hour 30 minutes."""
    return " ".join(f"{n:g} {unit}{'' if n == 1 else 's'}" for n, unit in _amounts(span))


@cache
def canonical_zone(name: str) -> str:
    """The IANA name for a zone typed in any letter case."""
    names = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    typed = name.strip().lower().replace(" ", "_")
    if typed in names:
        return names[typed]
    cities = [zone for zone in names.values() if zone.lower().endswith(f"/{typed}")]
    hint = did_you_mean(cities[0] if cities else name[:100], sorted(names.values()))
    raise WakefulError(
        "zone_unknown",
        f"{name[:100]!r} is not a time zone. Use an IANA name such as Europe/Berlin.{hint}",
    )


def parse_time(text: str, zone: str, now: datetime, *, past: bool = False) -> datetime:
    """The instant that `text` names in `zone`.

    A time of day, bare or on a weekday, is its next occurrence, or its latest if `past` is set.
    """
    typed = " ".join(text[:100].lower().split())
    if typed == "now":
        return now
    local_now = now.astimezone(ZoneInfo(zone))
    found = _CLOCK.search(typed)
    day_text = typed[: found.start()] if found else typed
    try:
        clock = _read_clock(found) if found else time()
        local_now = local_now.astimezone(clock.tzinfo or local_now.tzinfo)
        gone = clock.replace(tzinfo=None) <= local_now.time()
        if found and not day_text:
            day = local_now.date() + timedelta(days=gone - past)
        elif found and (weekday := _WEEKDAYS.get(day_text.strip(" ,"))) is not None:
            ahead = (weekday - local_now.weekday()) % 7 or 7 * gone
            day = local_now.date() + timedelta(days=ahead - 7 * past)
        else:
            day = _read_date(day_text, local_now.date())
    except ValueError:
        raise WakefulError(
            "time_invalid",
            f"{text[:100]!r} is not a time with one meaning. Write it like '2027-03-01 08:00', "
            "'2027-03-01T08:00:00+01:00', '1 March 2027 8am', 'tomorrow 08:00', 'friday 5pm' "
            "or '08:00'.",
        ) from None
    return _to_instant(datetime.combine(day, clock, local_now.tzinfo), text)


def _read_clock(found: re.Match[str]) -> time:
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    offset = "Z" if found["offset"] in ("z", "utc") else found["offset"] or ""
    return time.fromisoformat(
        f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}{offset}"
    )


def _read_date(text: str, today: date) -> date:
    text = text.replace(",", "").strip()
    if text in _DAYS_AHEAD:
        return today + timedelta(days=_DAYS_AHEAD[text])
    for spelling in _DATES:
        try:
            day = datetime.strptime(text, spelling).date()  # noqa: DTZ007
        except ValueError:
            continue
        if day.year in YEARS:
            return day
    raise ValueError(text)


def _to_instant(local: datetime, text: str) -> datetime:
    first, second = (local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    if first > second:
        raise WakefulError(
            "time_nonexistent",
            f"{text!r} does not exist in {local.tzinfo}: the clocks jump over it. "
            "Choose a time before or after the change.",
        )
    if first < second:
        raise WakefulError(
            "time_ambiguous",
            f"{text!r} happens twice in {local.tzinfo}, as the clocks go back. Add the offset: "
            f"{local.isoformat()} or {local.replace(fold=1).isoformat()}.",
        )
    return to_milliseconds(first)


def to_milliseconds(moment: datetime) -> datetime:
    """Drop what the ledger does not store, so that a time equals itself after a round trip."""
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def say_time(moment: datetime, zone: str) -> str:
    local = moment.astimezone(ZoneInfo(zone))
    return local.strftime(f"%a %Y-%m-%d %H:%M{':%S' if local.second else ''} %Z")
