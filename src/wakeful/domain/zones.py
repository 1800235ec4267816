"""Which zones someone may mean by an offset, an abbreviation, a place or a misspelt name."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from wakeful.domain.spelling import to_english
from wakeful.errors import msg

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
