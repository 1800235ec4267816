"""--after-task."""

import pytest

from wakeful.domain.run import Outcome, Result, RunStatus
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio

OUTCOMES = {
    "success": Outcome(RunStatus.COMPLETED, Result(status="success", summary="s"), "out"),
    "failure": Outcome(RunStatus.COMPLETED, Result(status="failure", summary="s"), "out"),
    "failed": Outcome.of(RunStatus.FAILED, "timeout", "Too long."),
    "unreported": Outcome(RunStatus.COMPLETED, None, "out"),
    "blocked": Outcome.of(RunStatus.BLOCKED, "no", "No."),
}


@pytest.mark.parametrize(
    ("ending", "followers"),
    [
        ("success", ["always", "success"]),
        ("failure", ["always", "failure"]),
        ("failed", ["always", "failure"]),
        ("unreported", ["always"]),
        ("blocked", []),
    ],
)
async def test_a_task_follows_the_runs_that_it_asked_for(world, ending, followers):
    await world.add("first")
    for when in ("success", "failure", "always"):
        await world.add(when, afterTask="first", when=when)
    world.runtime.outcome = OUTCOMES[ending]
    await world.call("task run-now", id="first")
    _, *jobs = world.runtime.jobs
    assert sorted(job.spec.name for job in jobs) == followers
    assert ("not_reported skipped" in str(await world.story("success"))) == (ending == "unreported")
    for job in jobs:
        assert (job.run.cause, job.evidence[0].handoff.text) == ("task", OUTCOMES[ending].output)


async def test_a_trial_starts_no_follower(world):
    await world.add("next", afterTask=await world.add("first"))
    await world.call("task run-now", id="first", noDeliver=True)
    assert await world.runs("next") == []


async def test_cycles_are_refused(world):
    await world.add("a")
    await world.add("b", afterTask="a")
    await world.add("c", afterTask="b")
    for earlier in ("a", "c"):
        with pytest.raises(WakefulError) as refused:
            await world.call("task update", id="a", afterTask=earlier)
        assert refused.value.code == "task_cycle"


async def test_events_wait_through_a_blocked_run_and_a_crash(world):
    await world.add("first")
    await world.add("next", afterTask="first", secrets=["KEY"])
    await world.call("task run-now", id="first")
    assert (await world.task("next"))["waitingEvents"] == 1
    await world.crash("1m")
    await world.call("secret set", name="KEY", value="hunter22")
    await world.call("task run-now", id="first")
    assert [run["status"] for run in await world.runs("next")] == ["blocked", "completed"]
    assert len(world.runtime.jobs[-1].evidence) == 2


async def test_events_that_could_not_run_are_tried_again_by_themselves(world):
    await world.add("next", afterTask=await world.add("first"), secrets=["KEY"])
    await world.call("task run-now", id="first")
    await world.call("secret set", name="KEY", value="hunter22")
    await world.live_for("1h")
    assert await world.story("next") == ["00:00 secret_missing blocked", "00:15 task completed"]


async def test_events_wait_out_a_pause(world):
    await world.add("next", afterTask=await world.add("first"))
    await world.call("pause")
    await world.call("task run-now", id="first")
    await world.live_for("1h5m")
    await world.call("resume")
    assert await world.story("next") == ["01:05 task completed"]
