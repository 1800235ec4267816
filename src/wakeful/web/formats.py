"""Times, amounts, statuses, messages and schedules, in the reader's language and zone."""

# ruff: noqa: RUF001 (Chinese has its own comma.)

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from markupsafe import Markup

from wakeful.domain.cron import ALIASES
from wakeful.domain.delivery import RunView
from wakeful.domain.run import Mark, outcome_of
from wakeful.domain.spec import EVENT_SOURCES
from wakeful.domain.times import parse_duration, say_time, say_zone
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, as_message, input_key, msg
from wakeful.operations.drafting.candidates import Candidate
from wakeful.operations.tasks.views import TaskView
from wakeful.web.languages import CODE_CONTEXT, VERDICT_CONTEXT
from wakeful.web.markdown import code_spans
from wakeful.web.page import _, current_request, gettext

_INITIALS = {"api": "API", "ci": "CI", "mcp": "MCP", "url": "URL"}
_START = re.compile(r" from \w{3} \d{4}-\d\d-\d\d [\d:]+ [\w+-]+")
_DAY_NAMES = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAYS = dict(zip("01234567", "日一二三四五六日", strict=True))
_WEEKDAYS |= dict(zip(_DAY_NAMES, "日一二三四五六", strict=True))
STATUSES = {
    "todo": (msg("Not enabled"), "muted"),
    "enabled": (msg("Scheduled"), "good"),
    "ready": (msg("Ready"), "good"),
    "stopped": (msg("Stopped"), "muted"),
    "blocked": (msg("Blocked"), "bad"),
    "done": (msg("Finished"), "info"),
    "not done": (msg("Not done"), "bad"),
    "archived": (msg("Archived"), "muted"),
    "idle": (msg("Idle"), "muted"),
    "checking": (msg("Checking"), "busy"),
    "queued": (msg("Queued"), "info"),
    "running": (msg("Running"), "busy"),
    "waiting": (msg("Waiting"), "warn"),
    "stopping": (msg("Stopping"), "warn"),
    "completed": (msg("Completed"), "good"),
    "failed": (msg("Failed"), "bad"),
    "cancelled": (msg("Cancelled"), "muted"),
    "skipped": (msg("Skipped"), "muted"),
    "missed": (msg("Missed"), "warn"),
    "success": (msg("Success"), "good"),
    "failure": (msg("Failure"), "bad"),
    "unreported": (msg("Not reported"), "info"),
    "failing": (msg("Failing"), "bad"),
    "held": (msg("Held"), "warn"),
    "sending": (msg("Sending"), "busy"),
    "sent": (msg("Sent"), "good"),
    "unknown": (msg("Unknown"), "warn"),
    "suppressed": (msg("Suppressed"), "muted"),
    "rejected": (msg("Rejected"), "muted"),
    "active": (msg("Active"), "good"),
    "paused": (msg("Paused"), "warn"),
    "snoozed": (msg("Snoozed"), "muted"),
    "quiet": (msg("Quiet"), "calm"),
    "deduplicated": (msg("Seen before"), "calm"),
    "activate": (msg("Found news"), "good"),
    "error": (msg("Error"), "bad"),
    "down": (msg("Host down"), "muted"),
}
"""Labels and colours. A task's `running` is `enabled` here, or `ready` with no schedule."""


def status_label(status: str) -> str:
    return _(STATUSES[status][0]) if status in STATUSES else status


def outcome(run: RunView) -> str:
    return outcome_of(run.status, run.result.status if run.result else None)


def tone(status: str) -> str:
    return STATUSES[status][1] if status in STATUSES else "muted"


def _local(moment: datetime) -> datetime:
    return moment.astimezone(current_request.get().zone)


def day(moment: datetime) -> str:
    """Today, Yesterday, Mon 4 Jan, or 4 Jan 2025."""
    at, today = _local(moment).date(), _local(current_request.get().now).date()
    if abs(ahead := (at - today).days) < 2:
        return _("Tomorrow") if ahead > 0 else _("Yesterday") if ahead else _("Today")
    if current_request.get().language == "zh":
        return f"{f'{at.year}年' * (at.year != today.year)}{at.month}月{at.day}日"
    return f"{at:%a} {at.day} {at:%b}" if at.year == today.year else f"{at.day} {at:%b %Y}"


def clock(moment: datetime) -> str:
    return f"{_local(moment):%H:%M}"


def day_and_time(moment: datetime) -> str:
    return f"{day(moment)} {clock(moment)}"


def when(moment: datetime | None, *, relative: bool = False) -> Markup:
    if moment is None:
        return Markup("—")
    at = _local(moment)
    return Markup('<time datetime="{}" title="{}"{}>{}</time>').format(
        at.isoformat(timespec="seconds"),
        f"{at:%Y-%m-%d %H:%M:%S %Z}",
        " data-relative" * relative,
        day_and_time(moment),
    )


def ago(moment: datetime | None) -> Markup:
    """A time that the browser shows as `5 min ago` or `in 2 hr`, and keeps up to date."""
    return when(moment, relative=True)


def caption(mark: Mark) -> str:
    """As in `Missed (3) · Yesterday 08:00 to Today 08:00`."""
    if mark.through in (None, mark.at):
        return f"{status_label(mark.outcome)} · {day_and_time(mark.at)}"
    count = f" ({mark.count:,})" * (mark.count > 1)
    span = _(
        "{first} to {last}", first=day_and_time(mark.at), last=day_and_time(mark.through or mark.at)
    )
    return f"{status_label(mark.outcome)}{count} · {span}"


def duration(span: timedelta | float | None) -> str:
    if span is None:
        return "—"
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if seconds < 1:
        return _("{n} ms", n=round(seconds * 1000))
    if seconds < 10:
        return _("{n} s", n=f"{round(seconds, 1):g}")
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [
        days and _("{n} d", n=days),
        hours and _("{n} h", n=hours),
        minutes and _("{n} min", n=minutes),
        seconds and _("{n} s", n=seconds),
    ]
    return " ".join([part for part in parts if part][:2])


def money(usd: float | None) -> str:
    if usd is None:
        return "—"
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def number(count: float | None) -> str:
    return "—" if count is None else f"{count:,.0f}"


def translated(
    text: str | None, code: str | None = None, name_option: Callable[[str], str] = str
) -> str:
    """A message with no translation stays English, after the catalog's sentence for its code."""
    message = as_message(text or "")
    is_known = gettext(message.template) != message.template
    lead = "" if is_known or not code else _about(CODE_CONTEXT, code)
    return lead + message.worded(gettext, name_option)


def message_html(text: str | None) -> Markup:
    """A warning or a reason, which has no code, as HTML."""
    return code_spans(translated(text))


def problem_html(error: Problem) -> Markup:
    return code_spans(translated(error.message, error.code))


def verdict(code: str) -> str:
    """A verdict of `task explain`. Empty in English, where the explanation itself says it."""
    return _about(VERDICT_CONTEXT, code)


def _about(context: str, code: str) -> str:
    found = current_request.get().translations.pgettext(context, code)
    return "" if found == code else found


def label(name: str) -> str:
    """The English label for a name: `base-url` gives `Base URL`."""
    words = " ".join(_INITIALS.get(word, word) for word in name.strip("-").split("-"))
    return words[:1].upper() + words[1:]


def for_form(error: WakefulError) -> dict[str, Any]:
    """An error as forms.js shows it, with labels in place of flags.

    `reason` goes beside the field, and `error` anywhere else. `options` has the label used for
    each option, which the script replaces with the form's own if it has that control.
    """
    options: dict[str, str] = {}

    def name_option(flag: str) -> str:
        return options.setdefault(flag.removeprefix("--"), f"“{gettext(label(flag))}”")

    whole = reason = translated(error.beside_field, error.code, name_option)
    if error.beside_field != error.message:
        whole = _("Bad {where}: {why}", where=error.params["where"], why=reason)
    return {"error": whole, "reason": reason, "field": error.field, "options": options}


def schedule(task: TaskView) -> str:
    """A task's schedule. Its zone is named only if that matters and is not the browser's."""
    request = current_request.get()
    words = _in_english(task)
    if request.language == "zh":
        words = "，".join(_translated_parts(task)) or _("Only when run by hand")
    matters = task.cron or task.active_hours
    return f"{words} ({say_zone(task.tz)})" if matters and task.tz != request.zone.key else words


def short_schedule(english: str) -> str:
    """A schedule without an interval's start, and without the zone if that is the browser's."""
    return _START.sub("", english).removesuffix(f" ({current_request.get().zone.key})")


def repeating(
    english: str, cron: str | None, every: timedelta | str | None, hours: str | None
) -> str:
    """A schedule that has no TaskView, as in the calendar."""
    if current_request.get().language == "en" or not (cron or every):
        return translated(english)
    span = parse_duration(every) if isinstance(every, str) else every
    return "，".join(_repeating_parts(cron, span, hours))


def candidate_schedule(candidate: Candidate) -> str:
    given, times = candidate.fields, candidate.next_executions
    has_events = any(given.get(input_key(name)) for name in EVENT_SOURCES)
    if has_events or current_request.get().language == "en":
        return candidate.schedule
    if given.get("at") and times:
        return _("Once, on {time}", time=day_and_time(times[0]))
    return repeating(candidate.schedule, *map(given.get, ("cron", "every", "activeHours")))


def _in_english(task: TaskView) -> str:
    """With times in the browser's zone, and no start, as the next time is shown beside it."""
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
    """Words for the common forms of cron. Any other is shown as it was written."""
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
