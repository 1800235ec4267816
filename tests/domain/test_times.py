from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.domain.times import canonical_zone, format_duration, parse_duration, parse_time
from wakeful.errors import WakefulError

NOW = datetime(2027, 2, 28, 12, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    "typed",
    [
        *("2027-03-01 08:00", "2027-03-01T08:00:00", " 2027/3/1   8:00 ", "2027-03-01T07:00Z"),
        *("2027-03-01T07:00:00.000Z", "2027-03-01 02:00-05:00", "2027-03-01 07:00 UTC"),
        *("1 March 2027 8am", "Mar 1, 2027 at 8:00 AM", "Tomorrow 08:00", "08:00", "8am"),
        *("Monday 08:00", "mon, 8am", "monday at 8am"),
    ],
)
def test_spellings_of_one_time(typed):
    assert parse_time(typed, "Europe/Berlin", NOW) == datetime(2027, 3, 1, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "hours"), [("sunday 13:00", 1), ("sunday 11:00", 167), ("saturday 12:00", 144)]
)
def test_a_weekday_is_the_next_one_or_the_latest(typed, hours):
    assert parse_time(typed, "UTC", NOW) == NOW + timedelta(hours=hours)
    assert parse_time(typed, "UTC", NOW, past=True) == NOW + timedelta(hours=hours, weeks=-1)


def test_a_bare_time_looks_back_when_asked_to():
    assert parse_time("14:00", "UTC", NOW, past=True) == NOW - timedelta(hours=22)
    assert parse_time("11:00", "UTC", NOW, past=True) == NOW - timedelta(hours=1)


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        ("01/02/2027 08:00", "time_invalid"),
        ("2027-02-30 08:00", "time_invalid"),
        ("2027-03-01 25:00", "time_invalid"),
        ("2027-03-01 08:00 EST", "time_invalid"),
        ("9999-12-31 23:59", "time_invalid"),
        ("30m", "time_invalid"),
        ("", "time_invalid"),
        ("2027-03-28 02:30", "time_nonexistent"),
        ("2027-10-31 02:30", "time_ambiguous"),
    ],
)
def test_a_time_without_exactly_one_meaning_is_refused(typed, code):
    with pytest.raises(WakefulError) as refused:
        parse_time(typed, "Europe/Berlin", NOW)
    assert refused.value.code == code


@pytest.mark.parametrize(
    "typed", ["1h30m", "90m", "5400s", "1.5h", " 1H 30M ", "1 hour 30 minutes"]
)
def test_spellings_of_one_duration(typed):
    assert parse_duration(typed) == timedelta(minutes=90)


@pytest.mark.parametrize("typed", ["30", "", "-5m", "5m30", "1y", "1,5h", "99999999d", "m"])
def test_bad_durations_are_refused(typed):
    with pytest.raises(WakefulError) as refused:
        parse_duration(typed)
    assert refused.value.code == "duration_invalid"


@given(st.integers(0, 3650 * 86400 * 1000))
def test_a_duration_survives_being_stored(milliseconds):
    span = timedelta(milliseconds=milliseconds)
    assert parse_duration(format_duration(span)) == span


def test_zones_take_any_case_and_suggest_the_name_of_a_city():
    assert canonical_zone(" america/new york") == "America/New_York"
    with pytest.raises(WakefulError, match="Did you mean Europe/Berlin"):
        canonical_zone("Berlin")
