"""Cron expressions as croniter (Hermes), Croner (OpenClaw) and cron-parser (Yachiyo) mean them."""

import re
from typing import Literal

from cronsim.cronsim import CronSimError, Field

from wakeful.errors import msg
from wakeful.taskfiles.importers.job import Job, unsupported

Dialect = Literal["croniter", "croner", "cron-parser"]

_FIELDS = (Field.MINUTE, Field.HOUR, Field.DAY, Field.MONTH, Field.DOW)
_SPANS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_DAY, _WEEKDAY = 2, 4
_WHOLE_MINUTE = "2000-01-01T00:00:00Z"
_RANGE_OR_STEP = re.compile(r"(\w+)(?=[-/])(?:-(\w+))?(/\d+)?")
_UNSURE = {
    # Hermes's own commands refuse # and L, and beside other days croniter skips some of them.
    "croniter": re.compile(r"#|\bl", re.I),
    # These change their meaning from one release to the next, or in a list.
    "croner": re.compile(r"\?|\b(0|sun)-sun|(#\w|\dl),|,\S*(#|\dl)", re.I),
}


def read_cron(job: Job, expression: str, dialect: Dialect) -> None:
    fields = expression.replace("?", "*").split()
    if len(fields) == 7 and fields.pop() != "*":
        why = msg("{cron!r} names years. Add it by hand, with --at or --deadline.", cron=expression)
        raise unsupported(why)
    second = fields.pop(5 if dialect == "croniter" else 0) if len(fields) == 6 else "0"
    step = re.fullmatch(r"(?:\*|0(?=/))(?:/([1-9][0-9]?))?", second)
    if step and fields == ["*"] * 5 and 60 % int(step[1] or 1) == 0:
        job.choices |= {"every": f"{step[1] or 1}s", "startAt": _WHOLE_MINUTE}
        return
    if second.strip("0"):
        job.losses.append(
            f"Cron here has no seconds, so {expression!r} fires at the start of each of its "
            f"minutes, not at second {second}."
        )
    if len(fields) != 5:
        job.choices["cron"] = expression  # For the host to refuse, as `task add` would.
        return
    meant = _as_croniter_reads(fields) if dialect == "croniter" else fields
    job.choices["cron"] = ours = " ".join(_as_ours(meant, dialect))
    if meant != fields:
        job.notes.append(f"{expression!r} is written as {ours!r}, which is how Hermes read it.")
    if dialect in _UNSURE and _UNSURE[dialect].search(expression):
        job.losses.append(
            f"{expression!r} is read as {ours!r}, but may have fired at other times. Check that."
        )


def end_week_on_seven(weekdays: str) -> str:
    """Write Sunday as 7 where it ends a range, as in `sat-sun`."""
    return re.sub(r"(?i)(?<!\bsun)(?<!\b0)-(sun|0)\b", "-7", weekdays)


def _as_croniter_reads(fields: list[str]) -> list[str]:
    try:
        read = [
            ",".join(_as_croniter_reads_term(term, place) for term in field.split(","))
            for place, field in enumerate(fields)
        ]
        for place, other in ((_DAY, _WEEKDAY), (_WEEKDAY, _DAY)):
            # A field that leaves no day out is a star, if the other has one.
            is_star = "*" in fields[other] and fields[other] != "*" and _is_whole(read, place)
            if is_star or "*" in fields[place].split(","):
                read[place] = "*"
    except CronSimError:
        return fields
    return read


def _as_croniter_reads_term(term: str, place: int) -> str:
    """Equal ends are the whole cycle, so hours `23/3` are `*/3`. Weekday 7 starts the week."""
    if not (parts := _RANGE_OR_STEP.fullmatch(term)):
        return term
    (lowest, highest), step = _SPANS[place], parts[3] or ""
    first, last = (_FIELDS[place].int(it.upper()) for it in (parts[1], parts[2] or str(highest)))
    if first == last or (place == _WEEKDAY and (first, last) == (7, 0)):
        return f"{lowest}-{highest}{step}"
    return f"0-{last}{step}" if place == _WEEKDAY and first == 7 else term


def _is_whole(fields: list[str], place: int) -> bool:
    lowest, highest = _SPANS[place]
    days = _FIELDS[place].parse(_in_order(fields, "croniter")[place].upper())
    days |= {0} if place == _WEEKDAY and 7 in days else set()
    return days >= {*range(lowest, highest + 1)}


def _as_ours(fields: list[str], dialect: Dialect) -> list[str]:
    *others, weekdays = fields
    ours = [*others, weekdays.removeprefix("+")]
    if "*" not in (ours[_DAY], ours[_WEEKDAY]):
        if weekdays.startswith("+"):
            raise unsupported(
                "Its + asks for the day and the weekday to match together. Add it by hand: "
                "'mon#1' in the weekday field is a month's first Monday."
            )
        # There, either day field is enough. Here, as in Debian, both must match after a star.
        for place in (_DAY, _WEEKDAY):
            ours[place] = ours[place].replace("*", "{}-{}".format(*_SPANS[place]))
    return _in_order(ours, dialect)


def _in_order(fields: list[str], dialect: Dialect) -> list[str]:
    """The fields, with every range rewritten to go from low to high."""
    weekdays = re.sub("(?i)#L", "L", end_week_on_seven(fields[_WEEKDAY]))
    if dialect != "cron-parser":  # In which, as here, an open step goes on to 7: Sunday.
        weekdays = re.sub(r"(?<![^,])(\w+)(?<!7)/", r"\1-6/", weekdays)
    return [
        ",".join(_unwrapped(term, *span) for term in field.split(","))
        for field, span in zip([*fields[:_WEEKDAY], weekdays], _SPANS, strict=True)
    ]


def _unwrapped(term: str, lowest: int, highest: int) -> str:
    """Split a range that wraps round, such as 22-2, into two."""
    ends = re.fullmatch("([0-9]{1,2})-([0-9]{1,2})", term)
    if ends and int(ends[1]) > int(ends[2]):
        return f"{ends[1]}-{max(highest, int(ends[1]))},{lowest}-{ends[2]}"
    return term
