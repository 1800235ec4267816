"""Durations, zones and times: how people type them and how Wakeful says them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from wakeful.domain.spelling import MONTHS, WEEKDAYS, number_of, to_ascii, to_english
from wakeful.domain.time_words import (
    DAY,
    HALF_DAY,
    TimeOfDay,
    Unclear,
    find_time_of_day,
    read_date,
    say_clock,
)
from wakeful.errors import WakefulError, msg

_MOST_SUGGESTED = 3
# The zone database says nothing of where people live, so these are suggested before the rest.
_POPULOUS = (
    *("Asia/Shanghai", "Asia/Kolkata", "America/New_York", "America/Chicago", "America/Denver"),
    *("America/Los_Angeles", "Europe/London", "Europe/Berlin", "Europe/Paris", "Europe/Athens"),
    *("Europe/Moscow", "Europe/Istanbul", "Asia/Tokyo", "Asia/Seoul", "Asia/Singapore"),
    *("Asia/Taipei", "Asia/Jakarta", "Asia/Bangkok", "Asia/Dhaka", "Asia/Karachi", "Asia/Dubai"),
    *("Africa/Lagos", "Africa/Cairo", "Africa/Johannesburg", "Africa/Nairobi", "America/Toronto"),
    *("America/Sao_Paulo", "America/Mexico_City", "America/Bogota", "America/Halifax"),
    *("America/Anchorage", "Australia/Sydney", "Pacific/Auckland", "Pacific/Honolulu"),
)
# Common names that the database lacks.
_OTHER_NAMES = {
    "Asia/Shanghai": "北京 上海 中国 中國 中国标准 深圳 广州 杭州 成都 bjt peking shenzhen"
    " guangzhou hangzhou chengdu nanjing wuhan",
    "Asia/Hong_Kong": "香港",
    "Asia/Taipei": "台北 臺北",
    "Asia/Singapore": "新加坡 sgt",
    "Asia/Tokyo": "东京 東京 日本 osaka",
    "Asia/Kolkata": "mumbai delhi new_delhi bangalore bengaluru chennai",
    "Europe/London": "伦敦 uk united_kingdom england",
    "America/New_York": "纽约 美东 et boston washington miami",
    "America/Chicago": "ct dallas houston austin",
    "America/Denver": "mt",
    "America/Los_Angeles": "洛杉矶 美西 pt san_francisco seattle california",
}
_TYPED_OFFSET = re.compile(r"(?:etc/)?(?:utc|gmt)? ?([+-]) ?(\d\d?)(?::?([0-5]\d)|(\.\d\d?))?")


def suggest_zones(name: str) -> str:
    """Sentences to append to a refusal, or nothing when no zone is likely."""
    typed = re.sub(r"[东東] ?(\d+) ?[区區]", r"+\1", to_english(name.replace("时间", "")))
    if found := _TYPED_OFFSET.fullmatch(re.sub(r"西 ?(\d+) ?[区區]", r"-\1", typed)):
        span = timedelta(hours=int(found[2]) + float(found[4] or 0), minutes=int(found[3] or 0))
        return _with_offset(-span if found[1] == "-" else span)
    if meanings := say_abbreviation(typed):
        return f" {meanings}"
    zones = _of_place(typed)[:_MOST_SUGGESTED]
    return msg(" Did you mean {names}?", names=" or ".join(zones)) if zones else ""


def say_abbreviation(word: str) -> str:
    """Where it is used, with one zone for each meaning. Nothing if it is used nowhere."""
    meanings: dict[timedelta, str] = {}
    for zone, seasons in _seasons().items():
        for offset, abbreviation in seasons:
            if abbreviation.lower() == word:
                meanings.setdefault(offset, zone)
    said = [f"{zone} ({say_offset(offset)})" for offset, zone in meanings.items()]
    return f"{word.upper()} is the time in {' or '.join(said)}." if said else ""


def say_offset(offset: timedelta) -> str:
    minutes = offset // timedelta(minutes=1)
    return "UTC{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60))


def say_zone(zone: str) -> str:
    """With its real offset if its name has the opposite sign, as Etc/GMT+8 does."""
    offset = _offset_in_name(zone)
    return f"{zone}, which is {say_offset(-offset)}" if offset else zone


def sign_warning(zone: str) -> str | None:
    if not (offset := _offset_in_name(zone)):
        return None
    return msg(
        "{zone} is {offset}: its name has the opposite sign.{others}",
        zone=zone,
        offset=say_offset(-offset),
        others=_with_offset(offset),
    )


def _offset_in_name(zone: str) -> timedelta | None:
    found = re.fullmatch(r"Etc/GMT([+-]\d+)", zone)
    return timedelta(hours=int(found[1])) if found else None


def _with_offset(offset: timedelta) -> str:
    if not offset:
        return msg(" Did you mean {names}?", names="UTC")
    said = say_offset(offset)
    winter, summer = (
        ", ".join([zone for zone, it in _seasons().items() if it[n][0] == offset][:_MOST_SUGGESTED])
        for n in (0, 1)
    )
    if winter:
        return msg(" Zones at {offset}: {zones}.", offset=said, zones=winter)
    if summer:
        return msg(" Zones at {offset} in summer: {zones}.", offset=said, zones=summer)
    return msg(" No zone is at {offset}.", offset=said)


def _of_place(typed: str) -> list[str]:
    from difflib import get_close_matches

    place = re.sub(r"( standard| daylight)? time$", "", typed.rpartition("/")[2]).replace(" ", "_")
    places = _places()
    close = [place] if place in places else [it for it in places if it.startswith(f"{place}_")]
    # Only the place is compared, and closely: Asia/Brunei is not nearly Asia/Beijing.
    close = close or get_close_matches(place, places, 1, cutoff=0.8)
    return list(dict.fromkeys(zone for it in close for zone in places[it]))


@cache
def _places() -> dict[str, list[str]]:
    """Zones by their city, their country, and their note in the database, such as Pacific."""
    countries = {code: name for code, name, *_ in _table("iso3166.tab")}
    places = {name: [zone] for zone, names in _OTHER_NAMES.items() for name in names.split()}
    for code, _, zone, *note in _rows():
        names = (zone.rpartition("/")[2], countries[code], *note)
        for name in {re.split(r" \(| - | Time", it)[0] for it in names}:
            places.setdefault(name.lower().replace(" ", "_"), []).append(zone)
    return places | {"utc": ["UTC"], "z": ["UTC"]}


@cache
def _seasons() -> dict[str, list[tuple[timedelta, str]]]:
    """Each zone's offset and abbreviation this year: in its winter, then in its summer."""
    moments = [datetime(datetime.now(UTC).year, month, 15, tzinfo=UTC) for month in (1, 7)]
    seasons = {}
    for _, _, zone, *_ in _rows():
        local = [it.astimezone(ZoneInfo(zone)) for it in moments]
        seasons[zone] = sorted((it.utcoffset() or timedelta(0), f"{it:%Z}") for it in local)
    return seasons


def _rows() -> list[list[str]]:
    rank = {zone: place for place, zone in enumerate(_POPULOUS)}
    return sorted(_table("zone.tab"), key=lambda row: rank.get(row[2], len(rank)))


def _table(name: str) -> Iterator[list[str]]:
    from importlib.resources import files

    text = files("tzdata.zoneinfo").joinpath(name).read_text(encoding="utf-8")
    return (line.split("\t") for line in text.splitlines() if not line.startswith("#"))


MILLISECOND = timedelta(milliseconds=1)
LONGEST_DURATION = timedelta(days=3650)

_LONGEST_TEXT = 100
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
_FROM_NOW = re.compile(r"in (.+?)(?:'? time)?|(.+) (?:later|from now)|(?P<ago>.+) ago")
_COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)(?:t(\d\d)(\d\d)(\d\d)?|$)")
_ZONE_NAME = re.compile(r"\(?\b(?!etc/)([a-z]+(?:/[a-z_-]+)+)\)?")
_OFFSET = re.compile(
    r" ?(?:z|utc|gmt|(?:(?:utc|gmt) ?(?=[+-])|(?=[+-]\d\d))"
    r"(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?)(?= |$)"
)
# 9:00-10:00, but not within an ISO 8601 time, where that is an offset.
_HOURS = re.compile(r"(?<![t:\d])(?<!-\d\d )(\d\d?)(?::\d\d|(?::\d\d)? ?[ap]m)-(\d\d)(?!\d)")
_ABBREVIATION = re.compile(r" (?!(?:today|next|last|this|the|day|on|in)\b)([a-z]{2,5})(?= |$)")
_REAL_OFFSETS = (timedelta(hours=-12), timedelta(hours=14))
_HOW_TO_WRITE = (
    "Write it like '2027-03-01 08:00', '2027-03-01T08:00:00+01:00', '1 March 2027 8am', "
    "'tomorrow 08:00', 'friday 5pm' or '08:00'."
)


def parse_duration(text: str) -> timedelta:
    typed = to_english(text.strip()[:_LONGEST_TEXT]).replace("half an hour", "30m")
    typed = re.sub(r"(?<=[a-z])(, and|,| and) (?=\d)", " ", re.sub(r"^an? ", "1 ", typed))
    amounts = _AMOUNT.findall(typed)
    if not amounts or _AMOUNT.sub("", typed) or any(u not in _SPELLINGS for _, u in amounts):
        raise WakefulError(
            "duration_invalid",
            "{text!r} is not a duration. Give a number and a unit: 90s, 5m, 1h30m or 1d.",
            text=text[:100],
        )
    seconds = sum(float(amount) * _SPELLINGS[unit] for amount, unit in amounts)
    if seconds > LONGEST_DURATION.total_seconds():
        raise WakefulError(
            "duration_invalid", "{text!r} is too long. The limit is 3650d.", text=text
        )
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
    if (typed := to_ascii(name).lower().replace(" ", "_")) in names:
        return names[typed]
    raise WakefulError(
        "zone_unknown",
        "{name!r} is not a time zone. Use an IANA name such as Europe/Berlin.{hint}",
        field="tz",
        name=name[:100],
        hint=suggest_zones(name[:100]),
    )


def parse_time(text: str, zone: str, now: datetime, *, past: bool = False) -> datetime:
    """The instant that `text` names in `zone`.

    What recurs, as a time of day or a weekday does, is its next occurrence, or its latest if
    `past` is set.
    """
    try:
        if len(typed := to_ascii(text)) > _LONGEST_TEXT:
            raise Unclear
        words = _COMPACT.sub(_with_marks, to_english(typed).removesuffix("."))
        if words == "now":
            return now
        if (span := _span_from_now(words)) is not None:
            return to_milliseconds(now + span)
        return _to_instant(*_read_local(words, ZoneInfo(zone), now, past), text)
    except Unclear as error:
        raise WakefulError(
            "time_invalid",
            "{text!r} is not a time with one meaning. {error}",
            text=text[:100],
            error=str(error) or _HOW_TO_WRITE,
        ) from None


def _with_marks(compact: re.Match[str]) -> str:
    """ISO 8601's basic form, 20270301T0800, as its extended one."""
    clock = ":".join(filter(None, compact.groups()[3:]))
    return f"{'-'.join(compact.groups()[:3])} {clock}".strip()


def _span_from_now(words: str) -> timedelta | None:
    if found := _FROM_NOW.fullmatch(words):
        with suppress(WakefulError):
            return parse_duration("".join(found.groups(""))) * (-1 if found["ago"] else 1)
    return None


def _read_local(
    words: str, zone: ZoneInfo, now: datetime, past: bool
) -> tuple[datetime, str | None]:
    """The time on the wall clock, and the zone's abbreviation if one was typed."""
    if named := _ZONE_NAME.search(words):
        with suppress(WakefulError):  # If it is no zone, it stays and is refused.
            zone = ZoneInfo(canonical_zone(named[1]))
            words = " ".join(words.replace(named[0], " ").split())
    if (hours := _HOURS.search(words)) and int(hours[1]) <= int(hours[2]):
        raise Unclear("Give one time, not a range. If that is an offset, put UTC before it.")
    before, clock, after = find_time_of_day(" ".join(re.sub("[()]", " ", words).split()))
    offset, abbreviation, after = _take_zone(after)
    day_words = " ".join(re.sub(r",|\b(on|the|of)\b", " ", f"{before} {after}").split())
    _require_clear(clock, day_words)
    local_now = now.astimezone(offset or zone).replace(tzinfo=None)
    since_midnight = clock.since_midnight if clock else timedelta(0)
    if not day_words:
        since_midnight %= DAY
    if clock and (span := _span_from_now(day_words)) and not span % DAY:
        day = local_now.date() + span
    else:
        is_over = datetime.combine(local_now, time()) + since_midnight <= local_now
        day = read_date(day_words, local_now.date(), is_over_today=is_over, past=past)
    return datetime.combine(day, time(), offset or zone) + since_midnight, abbreviation


def _take_zone(words: str) -> tuple[tzinfo | None, str | None, str]:
    """The offset or the abbreviation that follows a time of day, and the remaining words."""
    if found := _OFFSET.match(words):
        span = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
        span = -span if found["sign"] == "-" else span
        if not _REAL_OFFSETS[0] <= span <= _REAL_OFFSETS[1]:  # As in 22:00-13:00.
            raise Unclear("No zone has that offset. Give one time, not a range.")
        return timezone(span), None, words[found.end() :]
    found = _ABBREVIATION.match(words)
    if found and number_of(found[1], (*WEEKDAYS, *MONTHS)) is None:
        return None, found[1], words[found.end() :]
    if words[:1] not in ("", " ", ","):
        raise Unclear
    return None, None, words


def _require_clear(clock: TimeOfDay | None, day_words: str) -> None:
    if clock is None:
        if number := re.fullmatch(r"(?:[a-z]*day |tomorrow )?(0?[1-9]|1[0-2])", day_words):
            raise _morning_or_evening(timedelta(hours=int(number[1])))
        if re.fullmatch(r"\d+ ?([smhdw]|(min|hour|day)s?)", day_words):
            raise Unclear(f"For that long from now, write 'in {day_words}'.")
        if not day_words:
            raise Unclear
    elif clock.is_midnight and day_words:
        raise Unclear("Midnight could start that day or end it. Write 00:00 or 24:00.")
    elif not clock.is_certain:
        # Chinese counts 9点 on a 24-hour clock, but 3点 is nearly always in the afternoon.
        is_small_hour = clock.is_spoken and clock.since_midnight < timedelta(hours=6)
        if clock.is_bare or is_small_hour:
            raise _morning_or_evening(clock.since_midnight)


def _morning_or_evening(clock: timedelta) -> Unclear:
    early, late = say_clock(clock), say_clock(clock + HALF_DAY)
    return Unclear(f"It could be {early} or {late}. Write one of those, or add am or pm.")


def _to_instant(local: datetime, abbreviation: str | None, text: str) -> datetime:
    passes = [local.replace(fold=fold) for fold in (0, 1)]
    if passes[0].astimezone(UTC) > passes[1].astimezone(UTC):
        raise WakefulError(
            "time_nonexistent",
            "{text!r} does not exist in {tzinfo}: the clocks jump over it. Choose a time before "
            "or after the change.",
            text=text,
            tzinfo=local.tzinfo,
        )
    instants = {it.astimezone(UTC) for it in passes if abbreviation in (None, f"{it:%Z}".lower())}
    if len(instants) > 1:
        raise WakefulError(
            "time_ambiguous",
            "{text!r} happens twice in {tzinfo}, as the clocks go back. Add the offset: {first} "
            "or {second}.",
            text=text,
            tzinfo=local.tzinfo,
            first=passes[0].isoformat(),
            second=passes[1].isoformat(),
        )
    if not instants:
        meanings = say_abbreviation(abbreviation or "")
        raise Unclear(
            meanings
            and f"{meanings} But the zone here is {local.tzinfo}, which is on {local:%z} then. "
            "Write an offset such as +08:00 or a zone's name in its place, or leave it out."
        )
    return instants.pop()


def to_milliseconds(moment: datetime) -> datetime:
    """Drop what the ledger does not store, so that a time equals itself after a round trip."""
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def say_time(moment: datetime, zone: str) -> str:
    local = moment.astimezone(ZoneInfo(zone))
    other = local.replace(fold=1 - local.fold)
    # Where the clocks went back and the abbreviation stayed, only the offset tells the two apart.
    is_unclear = other.utcoffset() != local.utcoffset() and other.tzname() == local.tzname()
    seconds, label = ":%S" if local.second else "", "%z" if is_unclear else "%Z"
    return local.strftime(f"%a %Y-%m-%d %H:%M{seconds} {label}")
