"""What the owner has yet to see, timelines, and how long a sign-in lasts."""

import pytest

from wakeful.domain.run import Outcome, Result, RunStatus
from wakeful.errors import WakefulError
from wakeful.operations.callers.signing_in import SignIns

pytestmark = pytest.mark.anyio


def ends(world, status, output):
    result = status and Result(status=status, summary=output)
    world.runtime.outcome = Outcome(RunStatus.COMPLETED, result, output)


async def listed(world, part):
    return [(it["name"], it["unseen"]) for it in (await world.call("task overview"))[part]]


async def test_results_are_one_to_a_task_with_the_unread_first(world):
    ends(world, "success", "News")
    await world.add("daily", every="1d")
    await world.add("chatty", every="10m")
    await world.live_for("25m")
    assert await listed(world, "results") == [("chatty", 3), ("daily", 1)]

    await world.call("task mark-read", id="chatty")
    await world.call("task run-now", id="chatty", noDeliver=True)
    ends(world, "success", "[SILENT]")
    await world.live_for("10m")
    await world.crash("1s")
    assert await listed(world, "results") == [("daily", 1), ("chatty", 0)]
    await world.call("task delete", id="daily")
    assert (await world.call("task overview"))["counts"]["unread"] == 0


async def test_a_failure_stays_until_it_is_mended_or_dismissed(world):
    ends(world, "failure", "No disk")
    await world.add("backup", every="1h")
    await world.add("by hand")
    await world.live_for("90m")
    assert await listed(world, "failing") == [("backup", 2)]
    failing = await world.call("task list", all=True, failing=True, summary=True)
    assert [it["name"] for it in failing["items"]] == ["backup"]
    assert failing["summary"]["counts"]["failing"] == 1

    await world.call("task dismiss", id="backup")
    assert await listed(world, "failing") == []
    await world.live_for("1h")
    assert await listed(world, "failing") == [("backup", 1)]
    ends(world, "success", "Saved")
    await world.live_for("1h")
    assert await listed(world, "failing") == []


async def test_what_is_coming_leaves_out_the_paused_and_the_distant(world):
    await world.add("later", **{"in": "25h"})
    await world.add("paused", tags=["work"], **{"in": "1h"})
    await world.add("soon", **{"in": "2h"})
    await world.call("pause", tag="work")
    overview = await world.call("task overview")
    assert ([it["name"] for it in overview["coming"]], overview["counts"]["coming"]) == (
        ["soon"],
        1,
    )


async def test_a_timeline_tells_runs_missed_slots_and_downtime_apart(world):
    ends(world, None, "Nothing reported")
    task = await world.add(every="1h", missed="skip")
    await world.live_for("10m")
    await world.crash("3h")
    ends(world, "success", "Fine")
    await world.live_for("16h")

    first = await world.call("task timeline", id=task, limit=16)
    rest = await world.call("task timeline", id=task, cursor=first["nextCursor"])
    assert {it["outcome"] for it in first["items"]} == {"completed"}
    story = [(it["outcome"], it["count"]) for it in rest["items"] if it["kind"] == "run"]
    assert story == [("missed", 3), ("unreported", 1)]
    assert [it["kind"] for it in rest["items"]].count("downtime") == 1
    recent = (await world.call("task list", all=True, summary=True))["summary"]["recent"][task]
    assert recent == first["items"][:14][::-1]


async def test_links_and_cookies_expire(world):
    used, late = [(await world.call("open"))["url"].partition("#")[2] for _ in range(2)]
    cookie = await world.services[SignIns].sign_in_by_link(used)
    await world.jump("11m")
    with pytest.raises(WakefulError, match="used or expired"):
        await world.services[SignIns].sign_in_by_link(late)
    assert await world.services[SignIns].signed_in(cookie, same_machine=False)
    await world.jump("30d")
    assert await world.services[SignIns].signed_in(cookie, same_machine=False) is None


async def test_status_tells_of_a_weekend_asleep_for_a_day(world):
    await world.add("daily", every="1d")
    await world.live_for("1h")
    assert (await world.call("status"))["lastDowntime"] is None
    await world.crash("2d")
    await world.live_for("1h")
    down = (await world.call("status"))["lastDowntime"]
    assert down["since"] < down["until"]
    await world.live_for("1d")
    assert (await world.call("status"))["lastDowntime"] is None
