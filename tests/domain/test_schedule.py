import json
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful.domain.choices import ScheduleChoices
from wakeful.domain.compose import compose
from wakeful.domain.schedule import Schedule
from wakeful.domain.spec import TaskSpec
from wakeful.errors import WakefulError

CASES = json.loads(Path(__file__).with_name("cron.json").read_text())
NOW = datetime(2027, 3, 1, tzinfo=UTC)


def schedule(now=NOW, **choices):
    return Schedule(compose(TaskSpec(name="t"), ScheduleChoices(**choices), now), now)


def slots(schedule, after, count):
    return list(islice(schedule.starting(schedule.after(after)), count))


@pytest.mark.parametrize("case", [c for c in CASES if "next" in c], ids=lambda c: c["why"])
def test_cron_follows_debian(case):
    after = datetime.fromisoformat(case["after"]).astimezone(UTC)
    found = slots(schedule(cron=case["cron"], tz=case["zone"]), after, len(case["next"]))
    assert found == [datetime.fromisoformat(moment) for moment in case["next"]]


@pytest.mark.parametrize(
    "cron",
    [c["cron"] for c in CASES if "invalid" in c] + ["0 0 8 * * *", "@reboot", "", "0 0 */31 2 1#5"],
)
def test_bad_or_never_matching_cron_is_refused(cron):
    with pytest.raises(WakefulError) as refused:
        schedule(cron=cron)
    assert refused.value.code == "cron_invalid"


def test_an_interval_keeps_its_length_across_a_clock_change():
    every = schedule(every="2h", start_at="2027-03-13 20:00", tz="America/New_York")
    assert {b - a for a, b in pairwise(slots(every, NOW, 10))} == {timedelta(hours=2)}


def test_active_hours_may_cross_midnight_and_leave_out_their_end():
    nightly = schedule(cron="0 */2 * * *", active_hours="22:00-04:00")
    assert [slot.hour for slot in slots(nightly, NOW, 6)] == [2, 22, 0, 2, 22, 0]


def test_jitter_is_spread_bounded_and_repeatable():
    hourly = schedule(cron="@hourly", jitter="10m")
    delays = [hourly.due(slot, "a") - slot for slot in slots(hourly, NOW, 200)]
    assert delays == [hourly.due(slot, "a") - slot for slot in slots(hourly, NOW, 200)]
    assert timedelta(0) <= min(delays) < timedelta(minutes=1)
    assert timedelta(minutes=9) < max(delays) < timedelta(minutes=10)


def test_jitter_stays_within_the_active_hours():
    late = schedule(cron="55 17 * * *", jitter="2h", active_hours="08:00-18:00")
    assert {late.due(slot, "a").hour for slot in slots(late, NOW, 50)} == {17}


def test_a_year_of_slots_is_counted_without_walking_them():
    end = NOW + timedelta(days=365)
    assert schedule(every="1s").count(NOW, end) == 365 * 86400 + 1
    assert schedule(cron="* * * * *", tz="Europe/Berlin").count(NOW, end) == 365 * 1440 + 1


@pytest.mark.long
@settings(max_examples=150)
@given(
    timing=st.sampled_from(
        [{"cron": cron} for cron in sorted({c["cron"] for c in CASES if "next" in c})]
        + [{"every": every} for every in ("17m", "5h", "1d")]
    ),
    case=st.sampled_from([c for c in CASES if "next" in c]),
    hours=st.sampled_from([None, "00:00-24:00", "01:15-02:45", "22:00-09:30"]),
    minutes=st.integers(0, 6 * 1440),
)
def test_counting_and_halving_agree_with_walking(timing, case, hours, minutes):
    start = datetime.fromisoformat(case["after"]).astimezone(UTC) - timedelta(days=2)
    spec = TaskSpec(name="t", tz=case["zone"], active_hours=hours, **timing)
    timetable = Schedule(spec, start)
    if (first := timetable.after(start)) is None:
        return
    through = first + timedelta(minutes=minutes)
    walked = list(takewhile(lambda slot: slot <= through, timetable.starting(first)))
    assert timetable.last(first, through) == walked[-1]
    assert timetable.count(first, walked[-1]) == len(walked)


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({}, "Only when run by hand"),
        ({"every": "60m"}, "Every hour (UTC)"),
        ({"every": "90m", "max_executions": 3}, "Every 1 hour 30 minutes, for 3 runs (UTC)"),
        ({"in_": "1d", "tz": "asia/tokyo"}, "Once, on Tue 2027-03-02 09:00 JST (Asia/Tokyo)"),
        ({"cron": "0 8 * * 1-5"}, "At 08:00 on Monday through Friday (UTC)"),
    ],
)
def test_a_schedule_is_said_in_words(choices, words):
    assert schedule(**choices).describe() == words
