"""Cron expressions as croniter (Hermes), Croner (OpenClaw) and cron-parser (Yachiyo) mean them."""

import re
from typing import Literal

from wakeful.taskfiles.importers.job import Job, unsupported

_SPANS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_DAY, _WEEKDAY = 2, 4
_WHOLE_MINUTE = "2000-01-01T00:00:00Z"


def read_cron(job: Job, expression: str, *, seconds: Literal["first", "last"]) -> None:
    fields = expression.replace("?", "*").split()
    if len(fields) == 7 and fields.pop() != "*":
        raise unsupported(f"{expression!r} names years. Add it by hand, with --at or --deadline.")
    second = fields.pop(0 if seconds == "first" else 5) if len(fields) == 6 else "0"
    step = re.fullmatch(r"(?:\*|0(?=/))(?:/([1-9][0-9]?))?", second)
    if step and fields == ["*"] * 5 and 60 % int(step[1] or 1) == 0:
        job.choices |= {"every": f"{step[1] or 1}s", "startAt": _WHOLE_MINUTE}
        return
    if second.strip("0"):
        job.losses.append(
            f"Cron here has no seconds, so {expression!r} fires at the start of each of its "
            f"minutes, not at second {second}."
        )
    job.choices["cron"] = " ".join(_as_ours(fields) if len(fields) == 5 else fields)


def end_week_on_seven(weekdays: str) -> str:
    """In `sat-sun`, Sunday is the last day and not the first."""
    return re.sub(r"(?i)(?<!\bsun)(?<!\b0)-(sun|0)\b", "-7", weekdays)


def _as_ours(fields: list[str]) -> list[str]:
    if fields[_WEEKDAY].startswith("+"):
        fields[_WEEKDAY] = fields[_WEEKDAY][1:]
        if "*" not in (fields[_DAY], fields[_WEEKDAY]):
            raise unsupported(
                "Its + asks for the day and the weekday to match together. Add it by hand: "
                "'mon#1' in the weekday field is a month's first Monday."
            )
    elif "*" not in (fields[_DAY], fields[_WEEKDAY]):
        # There, either day field is enough. Here, as in Debian, both must match after a star.
        for place in (_DAY, _WEEKDAY):
            fields[place] = fields[place].replace("*", "{}-{}".format(*_SPANS[place]))
    weekdays = re.sub("(?i)#L", "L", end_week_on_seven(fields[_WEEKDAY]))
    # An open step would go on to 7, and so take in Sunday.
    fields[_WEEKDAY] = re.sub(r"(?<![^,])([0-6])/", r"\1-6/", weekdays)
    return [
        ",".join(_unwrapped(term, *span) for term in field.split(","))
        for field, span in zip(fields, _SPANS, strict=True)
    ]


def _unwrapped(term: str, lowest: int, highest: int) -> str:
    """22-2 goes through midnight."""
    ends = re.fullmatch("([0-9]{1,2})-([0-9]{1,2})", term)
    if ends and int(ends[1]) > int(ends[2]):
        return f"{ends[1]}-{max(highest, int(ends[1]))},{lowest}-{ends[2]}"
    return term
