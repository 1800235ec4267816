"""Real detectors on a fake clock, which starts at midnight, UTC, on Monday 1 March 2027."""

import pytest

from tests.support.detector import Detector
from tests.support.web_server import WebServer
from wakeful.domain.run import Outcome, RunStatus, Usage
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio


@pytest.fixture
def detector(world):
    return Detector(world.workspace)


async def state(world, task):
    return (await world.task(task))["triggerState"]


async def test_quiet_checks_make_no_run_and_are_still_accounted_for(world, detector):
    task = await world.add(trigger=detector.trigger, cron="*/10 * * * *", maxExecutions=1)
    await world.live_for("1h")
    await world.crash("35m")
    assert await world.runs(task) == []
    assert (await state(world, task))["checkCount"] == len(detector.requests) == 7
    assert "The 6 slots" in await world.explain(task, "00:30")
    assert "quiet" in await world.explain(task, "00:30")
    assert "The host was down" in await world.explain(task, "01:10")
    assert detector.requests[0]["invocation"]["scheduledAt"] == "2027-03-01T00:10:00.000Z"
    assert (await world.task(task))["status"] == "running"


async def test_an_event_runs_once_and_its_checkpoint_is_kept(world, detector):
    task = await world.add(trigger=detector.trigger, cron="@hourly")
    detector.activate("e1", nextCheckpoint={"seen": 1})
    await world.live_for("2h")
    assert await world.story(task) == ["01:00 detector completed"]
    assert [item.event_id for item in world.runtime.jobs[0].evidence] == ["e1"]
    assert detector.requests[1]["checkpoint"]["value"] == {"seen": 1}
    now = await state(world, task)
    assert (now["lastOutcome"], now["checkpointRevision"]) == ("deduplicated", 2)
    assert (now["pendingActivation"], now["recentEventIds"][0]["id"]) == (None, "e1")


async def test_run_now_asks_no_detector(world, detector):
    task = await world.add(trigger=detector.trigger, cron="@hourly")
    await world.call("task run-now", id=task)
    assert (await world.story(task), detector.requests) == (["00:00 manual completed"], [])


async def test_failures_back_off_then_block_and_a_good_check_resumes(world, detector):
    task = await world.add(trigger=detector.trigger, cron="* * * * *")
    detector.quiet(nextCheckpoint={"kept": True})
    await world.live_for("1m")
    detector.fail()
    await world.live_for("2h20m")
    times = [request["invocation"]["checkedAt"][11:16] for request in detector.requests]
    assert times == ["00:01", "00:02", "00:07", "00:17", "00:37", "01:17", "02:17"]
    blocked = await world.task(task)
    assert (blocked["status"], blocked["triggerState"]["checkpoint"]) == ("blocked", {"kept": True})
    assert blocked["triggerState"]["lastError"]["code"] == "detector_nonzero_exit"
    assert "held back" in await world.explain(task, "00:10")

    detector.activate("e1")
    await world.live_for("56m")
    assert await world.story(task) == ["03:17 detector completed"]
    resumed = await world.task(task)
    assert (resumed["status"], resumed["triggerState"]["consecutiveFailures"]) == ("running", 0)


async def test_a_network_that_is_down_delays_a_watch_and_never_blocks_it(world):
    with WebServer() as site:
        task = await world.add(watchUrl=site.serve("/", "old"), cron="*/5 * * * *")
        await world.live_for("5m")
        site.serve("/", status=503)
        await world.live_for("1h")
        assert (await world.task(task))["status"] == "running"
        site.serve("/", "new")
        await world.live_for("10m")
    assert await world.story(task) == ["01:10 detector completed"]
    assert "new" in world.runtime.jobs[0].evidence[0].handoff.text


@pytest.mark.parametrize(("answer", "status"), [("quiet", "done"), ("fail", "blocked")])
async def test_a_one_off_ends_with_its_one_check(world, detector, answer, status):
    getattr(detector, answer)()
    task = await world.add(trigger=detector.trigger, at="01:00")
    await world.live_for("5h")
    assert ((await world.task(task))["status"], len(detector.requests)) == (status, 1)


async def test_an_activation_that_did_no_work_waits_and_is_resumed_without_a_check(world, detector):
    task = await world.add(trigger=detector.trigger, cron="@hourly")
    detector.activate("e1")
    working, world.runtime.outcome = (
        world.runtime.outcome,
        Outcome.of(RunStatus.BLOCKED, "no", "No."),
    )
    await world.live_for("1h")
    for operation, more in [
        ("run-now", {}),
        ("reset-checkpoint", {}),
        ("update", {"clear": ["trigger"]}),
    ]:
        with pytest.raises(WakefulError) as refused:
            await world.call(f"task {operation}", id=task, **more)
        assert refused.value.code == "activation_pending"
    world.runtime.outcome = working
    await world.live_for("1h")
    assert await world.story(task) == ["01:00 no blocked", "02:00 detector completed"]
    assert (len(detector.requests), world.runtime.jobs[1].evidence[0].event_id) == (1, "e1")


async def test_stop_drops_a_pending_activation_and_keeps_the_checkpoint(world, detector):
    task = await world.add(trigger=detector.trigger, cron="@hourly")
    detector.activate("e1", nextCheckpoint={"seen": 1})
    world.runtime.holding = True
    await world.live_for("1h")
    await world.call("task stop", id=task)
    now = await state(world, task)
    assert (now["pendingActivation"], now["checkpoint"]) == (None, {"seen": 1})


async def test_an_interrupted_run_keeps_its_evidence_for_retry(world, detector):
    task = await world.add(trigger=detector.trigger, cron="@hourly")
    detector.activate("e1")
    world.runtime.holding = True
    await world.live_for("1h")
    world.runtime.holding = False
    await world.crash("90m")
    await world.live_for("1h")
    [interrupted] = await world.runs(task)
    await world.call("run retry", id=interrupted["id"])
    assert world.runtime.jobs[1].evidence == world.runtime.jobs[0].evidence != []


async def test_check_now_runs_for_a_stopped_task_and_its_failure_does_not_block(world, detector):
    task = await world.add(trigger=detector.trigger, cron="@hourly")
    detector.fail()
    for _ in range(6):
        with pytest.raises(WakefulError) as refused:
            await world.call("task check-now", id=task)
    assert (refused.value.code, refused.value.data["outcome"]) == ("detector_check_failed", "error")
    assert (await world.task(task))["status"] == "running"
    await world.call("task stop", id=task)
    detector.activate("e1")
    assert (await world.call("task check-now", id=task))["outcome"] == "activate"
    assert await world.story(task) == ["00:00 detector completed"]
    assert (await world.task(task))["status"] == "stopped"


async def test_a_test_stores_nothing_and_reset_keeps_the_settled_ids(world, detector):
    task = await world.add(trigger=detector.trigger, cron="@hourly")
    detector.activate("e1", nextCheckpoint={"seen": 1})
    tested = await world.call("task trigger test", id=task, checkpoint={"other": 1})
    assert (tested["decision"], (await state(world, task))["checkCount"]) == ("activate", 0)
    assert detector.requests[0]["checkpoint"] == {"revision": 0, "value": {"other": 1}}
    await world.live_for("1h")
    now = (await world.call("task reset-checkpoint", id=task))["task"]["triggerState"]
    assert (now["checkpoint"], now["checkpointRevision"], len(now["recentEventIds"])) == (
        None,
        2,
        1,
    )
    assert (await world.call("task update", id=task, clear=["trigger"]))["task"][
        "triggerState"
    ] is None


async def test_savings_are_the_quiet_checks_times_a_usual_run(world, detector):
    task = await world.add(trigger=detector.trigger, every="1m", script=None, prompt="Look")
    await world.live_for("10m")
    detector.activate("e1")
    world.runtime.holding = True
    await world.live_for("30s")
    world.runtime.jobs[0].record.spend(
        "m", Usage(input_tokens=900, output_tokens=100, cost_usd=0.01)
    )
    await world.release()
    assert (await world.call("task get", id=task))["savings"] == {
        "checksMade": 11,
        "modelCallsAvoided": 10,
        "estimatedTokensSaved": 10_000,
        "estimatedUsdSaved": 0.1,
    }
    assert world.runtime.warmed == []
