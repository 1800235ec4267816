"""Times, amounts and statuses, as the visitor would say them."""

from datetime import datetime, timedelta

from markupsafe import Markup

from wakeful.domain.mark import Mark, outcome_of
from wakeful.domain.run_view import RunView
from wakeful.errors import msg
from wakeful.web.visit import _, current

STATUSES = {
    "todo": (msg("Not enabled"), "muted"),
    "enabled": (msg("Scheduled"), "good"),
    "ready": (msg("Ready"), "good"),
    "stopped": (msg("Stopped"), "muted"),
    "blocked": (msg("Blocked"), "bad"),
    "done": (msg("Finished"), "info"),
    "archived": (msg("Archived"), "muted"),
    "idle": (msg("Idle"), "muted"),
    "checking": (msg("Checking"), "busy"),
    "queued": (msg("Queued"), "info"),
    "running": (msg("Running"), "busy"),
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
    "quiet": (msg("Quiet"), "calm"),
    "deduplicated": (msg("Seen before"), "calm"),
    "activate": (msg("Found news"), "good"),
    "error": (msg("Error"), "bad"),
    "down": (msg("Host down"), "muted"),
}
"""Each one's word and tone. A task's `running` is `enabled` here, or `ready` with no schedule."""


def word(status: str) -> str:
    return _(STATUSES[status][0]) if status in STATUSES else status


def outcome(run: RunView) -> str:
    return outcome_of(run.status, run.result.status if run.result else None)


def tone(status: str) -> str:
    return STATUSES[status][1] if status in STATUSES else "muted"


def local(moment: datetime) -> datetime:
    return moment.astimezone(current.get().zone)


def day(moment: datetime) -> str:
    """Today, Yesterday, Mon 4 Jan, or 4 Jan 2025."""
    at, today = local(moment).date(), local(current.get().now).date()
    if abs(ahead := (at - today).days) < 2:
        return _("Tomorrow") if ahead > 0 else _("Yesterday") if ahead else _("Today")
    if current.get().language == "zh":
        return f"{f'{at.year}年' * (at.year != today.year)}{at.month}月{at.day}日"
    return f"{at:%a} {at.day} {at:%b}" if at.year == today.year else f"{at.day} {at:%b %Y}"


def clock(moment: datetime) -> str:
    return f"{local(moment):%H:%M}"


def day_and_time(moment: datetime) -> str:
    return f"{day(moment)} {clock(moment)}"


def when(moment: datetime | None, *, relative: bool = False) -> Markup:
    if moment is None:
        return Markup("—")
    at = local(moment)
    return Markup('<time datetime="{}" title="{}"{}>{}</time>').format(
        at.isoformat(timespec="seconds"),
        f"{at:%Y-%m-%d %H:%M:%S %Z}",
        " data-relative" * relative,
        day_and_time(moment),
    )


def ago(moment: datetime | None) -> Markup:
    """The browser words it, as `5 min ago` or `in 2 hr`, and keeps it true."""
    return when(moment, relative=True)


def caption(mark: Mark) -> str:
    """As in `Missed (3) · Yesterday 08:00 to Today 08:00`."""
    if mark.through in (None, mark.at):
        return f"{word(mark.outcome)} · {day_and_time(mark.at)}"
    count = f" ({mark.count:,})" * (mark.count > 1)
    span = _(
        "{first} to {last}", first=day_and_time(mark.at), last=day_and_time(mark.through or mark.at)
    )
    return f"{word(mark.outcome)}{count} · {span}"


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
