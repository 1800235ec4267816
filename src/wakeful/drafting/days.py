"""Whether a draft has the days that the person said. Words that cannot be read allow any."""

from datetime import date, datetime, timedelta

from cronsim import CronSim

from wakeful.drafting.phrases import EVERY_DAY, Phrase

DAY = timedelta(days=1)
WEEK = 7 * DAY
_SMALL_HOURS = range(5)


def has_days(said: Phrase, cron: CronSim) -> bool:
    counted = any(isinstance(it, tuple) for it in cron.weekdays)
    weekdays = {(it[0] if isinstance(it, tuple) else it) % 7 for it in cron.weekdays}
    is_monthly, days = len(cron.days) < 31, set(cron.days)
    if not _has_months(said, cron.months):
        return False
    if said.counts_weekdays:
        return (counted or is_monthly) and weekdays <= said.weekdays
    if said.days_of_month:
        return {it for it in days if it > 0} == said.days_of_month
    if said.has("last day"):
        return is_monthly and min(days) < 0
    if said.weekdays:
        following = {(day + 1) % 7 for day in said.weekdays}
        is_late = _is_late(said, max(cron.hours)) and weekdays == following
        return (weekdays == said.weekdays or is_late) and not (is_monthly or counted)
    if not said.is_understood:
        return True
    if said.has("month|year"):
        return is_monthly and days <= said.numbers(r"(?<!at )\b(\d\d?)\b(?!:)")
    return weekdays == EVERY_DAY and not is_monthly and WEEK not in said.spans


def has_date(said: Phrase, moment: datetime, now: datetime) -> bool:
    """Both are in the task's zone."""
    days = [moment.date()] + [moment.date() - DAY] * _is_late(said, moment.hour)
    if names_a_day(said):
        return any(_is_day(said, day, now.date()) for day in days)
    if spans := [it for it in said.spans if it >= DAY]:
        if said.has("every"):
            return moment - now <= max(spans) + DAY
        return any(day - now.date() in spans for day in days)
    if said.has(r"\d+[./]\d+"):  # 3/5 is March in one country and May in another.
        return {moment.day, moment.month} <= said.numbers()
    return not said.is_understood or moment - now <= DAY


def names_a_day(said: Phrase) -> bool:
    return bool(said.days_of_month or said.months or said.weekdays or said.days_ahead)


def _has_months(said: Phrase, months: set[int]) -> bool:
    if len(months) == 12:  # "Until June" names a month, and leaves none out.
        return not (said.months and said.days_of_month) or said.has("to")
    return bool(said.months & months) or said.has(r"\d+ month") or not said.is_understood


def _is_day(said: Phrase, day: date, today: date) -> bool:
    years = said.numbers(r"\b(2[01]\d\d)\b")
    for named, own in ((said.days_of_month, day.day), (said.months, day.month), (years, day.year)):
        if named and own not in named:
            return False
    if said.days_of_month or said.months:
        return True
    if said.weekdays:
        return day.isoweekday() % 7 in said.weekdays
    return (day - today).days in said.days_ahead


def _is_late(said: Phrase, hour: int) -> bool:
    """Friday at midnight, and Friday night at 1, may be on Saturday."""
    return hour == 0 or (hour in _SMALL_HOURS and said.has("night"))
