"""A draft's times are the person's: the model quotes their words, and the schedule must agree."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from wakeful.domain.cron import Cron
from wakeful.domain.spec import TaskSpec
from wakeful.drafting.days import DAY, WEEK, has_date, has_days, names_a_day
from wakeful.drafting.orders import OR_ASK
from wakeful.drafting.phrases import EVERY_DAY, Phrase, read_quote
from wakeful.drafting.proposal import Proposal
from wakeful.errors import WakefulError

UNSAID = "time_not_given"
_MEND_DAYS = "Use the person's, and quote all their words for them. If they named none, call ask."
_MINUTE = timedelta(minutes=1)
_UNITS = (timedelta(seconds=1), _MINUTE, timedelta(hours=1), DAY, WEEK)
_MINUTES_A_DAY = DAY // _MINUTE


def require_said(proposal: Proposal, spec: TaskSpec, words: str, now: datetime) -> None:
    """`now` is in the person's own zone."""
    # Each is read without the other: "daily until Friday" is not for Fridays.
    when, end = _without(proposal.when_words, proposal.end_words), proposal.end_words
    ending = read_quote(end, _without(words, when.strip())) or read_quote(end, words)
    _require_end(spec, ending, now)
    if not spec.is_scheduled:
        if spec.source or not (spec.has_events or proposal.by_hand):
            raise _unsaid("It would never run. Give it a schedule")
        return
    said = read_quote(when, _without(words, end)) or read_quote(proposal.when_words, words)
    if spec.source and spec.every and not (said and (said.spans or said.clocks)):
        return  # How often a watch looks is no appointment, and a quiet look costs nothing.
    if said is None:
        raise _unsaid("whenWords must be the person's own words. Copy them exactly")
    city = spec.tz.rpartition("/")[2].replace("_", " ").casefold()
    if spec.tz != str(now.tzinfo) and said.is_understood and city not in words.casefold():
        raise _unasked("Leave out tz, or copy the place that the person names into whenWords.")
    now = now.astimezone(ZoneInfo(spec.tz))
    if spec.is_one_off:
        _require_once(said, spec.at or now, now)
    elif said.is_one_time:
        raise _unsaid("whenWords give one time. Use the schedule in, or at")
    elif spec.every:
        _require_interval(said, spec, spec.every, now)
    elif spec.cron and ("*" in when.split() or when.startswith("@")):
        if spec.cron not in words:
            raise _unasked("The person wrote a cron expression. Copy it exactly.")
    elif spec.cron:
        _require_cron(said, Cron(spec.cron, ZoneInfo(spec.tz)).parsed)
    if spec.active_hours:
        for edge in spec.active_hours.split("-"):
            _require_clock(said, int(edge[:2]) % 24 * 60 + int(edge[3:]))


def _without(text: str, part: str) -> str:
    return text.replace(part, "\n") if part else text


def _require_end(spec: TaskSpec, said: Phrase | None, now: datetime) -> None:
    if said is None:
        if spec.deadline or (spec.max_executions and not spec.is_one_off):
            raise _unasked("Copy the person's words about the end into endWords, or give no end.")
    elif spec.deadline and names_a_day(said):
        zone = ZoneInfo(spec.tz)
        if not has_date(said, spec.deadline.astimezone(zone), now.astimezone(zone)):
            raise _unasked("The deadline is not on the day that endWords say.")


def _require_once(said: Phrase, at: datetime, now: datetime) -> None:
    if said.has("every"):
        raise _unsaid("whenWords repeat. Use the schedule daily, or interval")
    is_delay = not (said.spans and said.clocks)  # Unlike "in 3 days at 9".
    if not (is_delay and any(abs(at - now - it) < _MINUTE for it in _spans(said))):
        _require_moment(said, at, now)


def _require_interval(said: Phrase, spec: TaskSpec, every: timedelta, now: datetime) -> None:
    is_clocked = said.clocks and said.spans and not (spec.start_at or spec.active_hours)
    if every not in _spans(said) or is_clocked:
        raise _unsaid("whenWords do not give just that interval. For a time of day, use daily")
    if spec.start_at:
        _require_moment(said, spec.start_at, now)
    elif said.weekdays and said.weekdays != EVERY_DAY:
        raise _unsaid(
            "An interval runs on all days. Use daily or cron, or startAt for every 2 weeks"
        )
    elif every in (DAY, WEEK) and not (said.numbers() or spec.source):
        raise _unsaid("That would run at whatever time it is now. Use daily")


def _require_moment(said: Phrase, moment: datetime, now: datetime) -> None:
    local = moment.astimezone(now.tzinfo)
    _require_clock(said, local.hour * 60 + local.minute)
    if not has_date(said, local, now):
        raise _unasked(f"whenWords do not say {local:%A %Y-%m-%d}. {_MEND_DAYS}")


def _require_cron(said: Phrase, cron: CronSim) -> None:
    times = sorted(hour * 60 + minute for hour in cron.hours for minute in cron.minutes)
    if not _steps_through(said, times):
        for time in times:
            _require_clock(said, time)
    if said.spans and min(said.spans) > DAY and WEEK not in said.spans and not said.has("month"):
        raise _unasked("That skips no days or weeks. Use interval, with startAt.")
    if not has_days(said, cron):
        raise _unasked(f"Those are not the days that whenWords say. {_MEND_DAYS}")


def _steps_through(said: Phrase, times: list[int]) -> bool:
    """Whether these times are an interval that was said, through a day or the hours said."""
    gaps = [(it - times[n - 1]) % _MINUTES_A_DAY for n, it in enumerate(times)]
    pause, *steps = sorted(gaps, reverse=True)
    if len(set(steps)) != 1 or (step := steps[0]) * _MINUTE not in _spans(said):
        return False
    if pause == step:
        offsets = {0, *said.numbers(), *(it % 60 for it in said.clocks)}
        offsets |= {15, 30, 45} if said.has("half|quarter") else set()
        is_bounded = said.has(r"\d+(?: [ap]m| oclock)?(?: to | - |-| and )\d+")
        return not is_bounded and (times[0] in offsets or bool(said.clocks & {*times}))
    first, last = times[gaps.index(pause)], times[gaps.index(pause) - 1]
    ends = {_MINUTES_A_DAY, *said.clocks}
    return first in said.clocks and any(last - 60 < end <= last + step for end in ends)


def _require_clock(said: Phrase, minutes: int) -> None:
    if minutes not in said.clocks:
        time = "{:02}:{:02}".format(*divmod(minutes, 60))
        raise _unsaid(f"whenWords do not say {time}. Use the person's time or interval")


def _spans(said: Phrase) -> set[timedelta]:
    """A number before a word that cannot be read may be of any unit."""
    if said.spans or said.is_understood:
        return said.spans
    return {number * unit for number in said.numbers(r"\b(\d{1,4})\b") for unit in _UNITS}


def _unsaid(why: str) -> WakefulError:
    return WakefulError(UNSAID, f"{why}. {OR_ASK}")


def _unasked(why: str) -> WakefulError:
    return WakefulError("not_asked_for", why)
