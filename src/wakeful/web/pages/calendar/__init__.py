"""A week of slots: what became of those that are past, and those to come."""

from datetime import date, timedelta

from wakeful.web.page import View, page
from wakeful.web.visit import Visit

_WEEK = timedelta(days=7)


@page("/calendar", needs="task calendar")
async def week(visit: Visit) -> View:
    today = visit.now.astimezone(visit.zone).date()
    monday = today - timedelta(days=today.weekday())
    asked = {name: visit.query.get(name) or None for name in ("tag", "query")}
    asked["from"] = visit.query.get("from") or monday.isoformat()
    calendar = await visit.ask("task calendar", **asked)
    days = {date.fromisoformat(day.date): day.slots for day in calendar.days}
    return View(
        "calendar/week.html",
        calendar=calendar,
        days=days,
        today=today,
        first=min(days),
        last=max(days),
        earlier=min(days) - _WEEK,
        later=min(days) + _WEEK,
    )
