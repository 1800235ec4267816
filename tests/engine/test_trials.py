"""A trial stores no state, and a watch shows what it reads wherever it is made or tried."""

import asyncio

import pytest

from tests.support.model_server import call, report
from tests.support.web_server import WebServer
from wakeful.engine import checks
from wakeful.engine.commands import Commands
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio

AGENT = {"script": None, "prompt": "Tell me"}


@pytest.fixture
def site():
    with WebServer() as site:
        yield site


async def trial(world, task):
    made = (await world.call("task run-now", id=task, noDeliver=True))["run"]["id"]
    return await world.call("run get", id=made)


@pytest.mark.long
async def test_a_trials_agent_leaves_nothing_behind(agent_world, model):
    world = agent_world
    task = await world.add(**AGENT, session="single", aiCanExit=True, maxExecutions=2)
    model.script(report(output="REAL"))
    await world.call("task run-now", id=task)
    await world.call("notebook set", id=task, body="Before")
    operations = {
        "notebook set": {"body": "TRIED"},
        "memory add": {"text": "TRIED"},
        "task comment": {"body": "TRIED"},
        "thing create": {"name": "TRIED"},
        "task exit": {"reason": "TRIED"},
        "task add": {"name": "TRIED", "message": "Hello"},
    }
    model.script(
        *(call("wakeful", operation=name, input=it) for name, it in operations.items()),
        call("exit_task", reason="TRIED"),
        report(output="TRIED"),
    )
    assert (await trial(world, task))["run"]["result"]["status"] == "success"
    *rehearsed, refused, _ = model.requests[-1].tool_results[-7:]
    assert all(it.endswith("A trial keeps nothing.") for it in rehearsed)
    assert "is a trial" in refused
    assert "REAL" in str(model.requests[1].body)  # It had the session's history.

    for listing in ("memory list", "thing list"):
        assert (await world.call(listing))["items"] == []
    assert len((await world.call("task list", all=True))["items"]) == 1
    assert (await world.call("task comments", id=task))["items"] == []
    now = await world.task(task)
    assert (now["status"], now["executions"]) == ("running", 1)
    await world.call("task run-now", id=task)
    assert "Before" in model.requests[-1].user_messages[-1]
    assert "TRIED" not in str(model.requests[-1].body)


async def test_a_script_knows_that_it_is_a_trial(world):
    task = await world.add()
    await trial(world, task)
    await world.call("task run-now", id=task)
    assert [job.env.get("WAKEFUL_TRIAL") for job in world.runtime.jobs] == ["1", None]


@pytest.mark.long
async def test_a_trial_of_a_watch_hands_over_its_reading_and_uses_up_no_news(world, site):
    task = await world.add(**AGENT, watchUrl=site.serve("/", "<p>5.00"), cron="@hourly")
    [reading] = (await trial(world, task))["evidence"]
    assert (reading["reasonCode"], reading["handoff"]["text"]) == ("reading", "5.00")
    assert [it.handoff.text for it in world.runtime.jobs[0].evidence] == ["5.00"]

    await world.live_for("1h")
    before = (await world.task(task))["triggerState"]
    site.serve("/", "<p>4.00")
    news, reading = (await trial(world, task))["evidence"]
    assert (news["handoff"]["text"], reading["handoff"]["text"]) == ("-5.00\n+4.00", "4.00")
    assert (await world.task(task))["triggerState"] == before
    await world.live_for("1h")
    assert [it.handoff.text for it in world.runtime.jobs[-1].evidence] == ["-5.00\n+4.00"]
    assert world.runtime.jobs[-1].run.delivers


@pytest.mark.long
async def test_a_watch_that_sees_nothing_says_so_when_it_is_made_and_tried(world, site):
    made = await world.call(
        "task add", name="tea", message="Hi", watchUrl=site.serve("/", "<p>Tea"), select=".price"
    )
    for reply in (made, await world.call("task get", id="tea")):
        assert "matches nothing" in reply["receipt"]["warnings"][0]
    run = (await trial(world, "tea"))["run"]
    assert (run["status"], run["error"]["code"], world.runtime.jobs) == (
        "blocked",
        "watch_no_match",
        [],
    )
    mended = await world.call("task update", id="tea", select="p")
    assert mended["task"]["triggerState"]["lastReading"]["text"] == "Tea"
    assert "matches nothing" not in str(mended["receipt"]["warnings"])
    assert (await world.call("task trigger test", id="tea"))["reading"] == "Tea"


async def test_the_reading_follows_the_checks(world, site):
    page = site.serve("/", "<p class=price></p>Tea")
    task = await world.add(watchUrl=page, select=".price", cron="@hourly")
    assert "reads nothing at all" in str((await world.call("task get", id=task))["receipt"])
    site.serve("/", f"<p class=price>{'9' * 600}")
    await world.live_for("2h")
    reading = (await world.task(task))["triggerState"]["lastReading"]
    assert (reading["text"], reading["cut"]) == ("9" * 500, True)


async def test_a_slow_target_does_not_hold_up_the_making_of_its_watch(world, monkeypatch):
    monkeypatch.setattr(checks, "SECONDS_FOR_FIRST_READING", 0.2)
    async with asyncio.timeout(20):
        task = await world.add(watchCommand="sleep 25")
    assert "No answer came" in (await world.call("task get", id=task))["receipt"]["warnings"][0]


async def test_a_servers_retry_after_holds_the_checks_back(world, site):
    page = site.serve("/", status=429, headers={"Retry-After": "7200"})
    await world.add(watchUrl=page, cron="*/10 * * * *")
    await world.live_for("10m")
    asked = len(site.visits)
    await world.live_for("119m")
    assert len(site.visits) == asked
    await world.live_for("1m")
    assert len(site.visits) == asked + 1


async def test_a_review_has_no_trial(world):
    await world.call("review start")
    [review, *_] = (await world.call("task list", all=True))["items"]
    with pytest.raises(WakefulError, match="has no trial"):
        await trial(world, review["id"])


async def test_a_trial_of_a_confined_watch_reads_no_private_page(world, site):
    task = await world.add(**AGENT, watchUrl=site.serve("/", "<p>Private"))

    def confine(it, _now):
        it.spec = it.spec.model_copy(update={"confined": True})

    await world.services[Commands].change(task, confine)
    site.visits.clear()
    assert (await trial(world, task))["run"]["error"]["code"] == "sandbox_denied"
    assert site.visits == []
