"""The calendar: a week of slots, with the outcome of each past one."""

from datetime import date, timedelta

from wakeful.web.page import PageRequest, View, page

_WEEK = timedelta(days=7)


@page("/calendar", needs="task calendar")
async def week(request: PageRequest) -> View:
    today = request.now.astimezone(request.zone).date()
    monday = today - timedelta(days=today.weekday())
    asked = {name: request.param(name) for name in ("tag", "query")}
    asked["from"] = request.query.get("from") or monday.isoformat()
    calendar = await request.perform("task calendar", **asked)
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
