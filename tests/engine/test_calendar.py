"""The calendar, on a fake clock that starts on Monday 1 March 2027."""

import pytest

from wakeful.operations.tasks import calendar

pytestmark = pytest.mark.anyio


async def week(world, **asked):
    found = await world.call("task calendar", **{"tz": "UTC"} | asked)
    found["story"] = [
        f"{day['date'][5:]} {slot['name']} {slot['outcome']}"
        for day in found["days"]
        for slot in day["slots"]
    ]
    return found


async def test_it_shows_what_ran_and_what_will_in_the_askers_days(world):
    await world.add("thrice", cron="0 23 * * *", maxExecutions=3)
    await world.add("paused", cron="0 9 * * sat,sun", tags=["home"])
    await world.add("often", every="1m", startAt="2027-03-03 00:00")
    await world.add("by hand")
    await world.live_for("1d")
    await world.call("pause", tag="home", until="2027-03-07 00:00")

    found = await week(world, **{"from": "2027-03-01"})
    assert found["story"] == [
        *("03-01 thrice completed", "03-02 thrice planned", "03-03 thrice planned"),
        "03-07 paused planned",
    ]
    assert ([it["name"] for it in found["frequent"]], found["complete"]) == (["often"], True)
    tokyo = await week(world, tz="Asia/Tokyo", query="thrice", **{"from": "2027-03-04"})
    assert tokyo["story"] == ["03-04 thrice planned"]


async def test_it_says_when_tasks_are_left_out(world, monkeypatch):
    monkeypatch.setattr(calendar, "MOST_SLOTS", 7)
    for name in ("old", "new"):
        await world.add(name, cron="0 8 * * *", tags=[name])
    found = await week(world)
    assert (len(found["story"]), found["complete"]) == (7, False)
    assert (await week(world, tag="old"))["complete"]
