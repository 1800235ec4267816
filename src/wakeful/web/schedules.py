"""A task's schedule in the visitor's language. In English, the domain's own words serve."""

# ruff: noqa: RUF001 (Chinese has its own comma.)

import re
from collections.abc import Iterator
from datetime import timedelta

from wakeful.domain.cron import ALIASES
from wakeful.domain.times import parse_duration, say_time
from wakeful.domain.zones import say_zone
from wakeful.operations.tasks.views import TaskView
from wakeful.web.formats import day_and_time, duration
from wakeful.web.host_words import translated
from wakeful.web.visit import _, current

_START = re.compile(r" from \w{3} \d{4}-\d\d-\d\d [\d:]+ [\w+-]+")
_DAY_NAMES = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAYS = dict(zip("01234567", "日一二三四五六日", strict=True))
_WEEKDAYS |= dict(zip(_DAY_NAMES, "日一二三四五六", strict=True))


def schedule(task: TaskView) -> str:
    """The zone is named only if it is not the visitor's, and decides something."""
    visit = current.get()
    words = _in_english(task)
    if visit.language == "zh":
        words = "，".join(_translated_parts(task)) or _("Only when run by hand")
    matters = task.cron or task.active_hours
    return f"{words} ({say_zone(task.tz)})" if matters and task.tz != visit.zone.key else words


def briefly(english: str) -> str:
    """Without when an interval began, and without the visitor's own zone."""
    return _START.sub("", english).removesuffix(f" ({current.get().zone.key})")


def repeating(
    english: str, cron: str | None, every: timedelta | str | None, hours: str | None
) -> str:
    """For what is less than a task: a calendar's entry, or a draft."""
    if current.get().language == "en" or not (cron or every):
        return translated(english)
    span = parse_duration(every) if isinstance(every, str) else every
    return "，".join(_repeating_parts(cron, span, hours))


def _in_english(task: TaskView) -> str:
    """With its times in the visitor's zone. The next time stands beside it, so no start is said."""
    words = _START.sub("", task.schedule).removesuffix(f" ({say_zone(task.tz)})")
    for moment in filter(None, (task.at, task.deadline)):
        words = words.replace(say_time(moment, task.tz), day_and_time(moment))
    return words.replace("Once, on ", "Once: ")


def _translated_parts(task: TaskView) -> Iterator[str]:
    yield from _repeating_parts(task.cron, task.every, task.active_hours)
    if task.is_one_off and task.at:
        yield _("Once, on {time}", time=day_and_time(task.at))
    elif task.is_one_off:
        yield _("Once, as soon as it is enabled")
    yield from map(translated, task.event_words)
    if task.deadline:
        yield _("until {time}", time=day_and_time(task.deadline))
    if task.max_executions:
        yield _("for {n} runs", n=task.max_executions)


def _repeating_parts(cron: str | None, every: timedelta | None, hours: str | None) -> Iterator[str]:
    if cron:
        yield cron_in_chinese(cron)
    if every:
        yield _("Every {span}", span=duration(every))
    if hours:
        yield _("within {hours}", hours=hours)


def cron_in_chinese(expression: str) -> str:
    """The usual shapes. Any other is shown as it was written."""
    match ALIASES.get(expression.lower(), expression).lower().split():
        case [minute, "*", "*", "*", "*"] if minute.isdigit():
            return f"每小时第 {int(minute)} 分"
        case [minute, "*", "*", "*", "*"] if step := re.fullmatch(r"\*/(5|10|15|20|30)", minute):
            return f"每 {step[1]} 分钟"
        case [minute, hour, day, "*", weekday] if minute.isdigit() and hour.isdigit():
            time, named = f"{int(hour):02}:{int(minute):02}", re.split(r"([,-])", weekday)
            if weekday == "*" and (day == "*" or day.isdigit()):
                return f"每天 {time}" if day == "*" else f"每月 {int(day)} 日 {time}"
            if day == "*" and all(it in _WEEKDAYS for it in named[::2]):
                joins = {",": "、", "-": "至"}
                return f"每{''.join(joins.get(it) or f'周{_WEEKDAYS[it]}' for it in named)} {time}"
    return f"按 cron {expression}"
