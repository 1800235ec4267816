"""The clock starts at midnight, UTC, on Monday 1 March 2027."""

import asyncio

import pytest

from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio


async def refusal(call):
    with pytest.raises(WakefulError) as refused:
        await call
    return refused.value.code


async def test_a_created_task_waits_for_run_which_arms_it_once(world):
    given = {"script": "true", "every": "1h", "workspace": str(world.workspace)}
    task = (await world.call("task create-direct", name="t", **given))["task"]
    await world.live_for("3h")
    assert (task["status"], await world.runs("t")) == ("todo", [])
    replies = await asyncio.gather(*(world.call("task run", id="t") for _ in range(10)))
    assert sorted(reply["receipt"]["changed"] for reply in replies) == [False] * 9 + [True]
    await world.live_for("5s")
    assert await world.story("t") == ["03:00 schedule completed"]


async def test_a_task_with_no_schedule_runs_only_by_hand(world):
    task = await world.add(maxExecutions=1)
    await world.live_for("30d")
    assert await world.runs(task) == []
    await world.call("task run-now", id=task)
    assert (await world.task(task))["status"] == "done"


async def test_stop_ends_the_live_run_and_start_keeps_the_anchor(world):
    task = await world.add(every="1h", startAt="00:10")
    world.runtime.holding = True
    await world.live_for("20m")
    assert (await world.call("task stop", id=task))["receipt"]["executionState"] == "idle"
    await world.release()
    await world.live_for("3h")
    await world.call("task start", id=task)
    await world.live_for("1h")
    assert await world.story(task) == ["00:10 task_stopped cancelled", "04:10 schedule completed"]


async def test_only_a_change_of_timing_moves_the_schedule(world):
    task = await world.add(every="24h", startAt="07:00", maxExecutions=2)
    await world.live_for("13h")
    await world.call("task run-now", id=task)
    await world.call("task update", id=task, name="renamed")
    await world.crash("1m")
    assert (await world.task(task))["nextExecutionAt"] == "2027-03-02T07:00:00.000Z"
    await world.call("task update", id=task, startAt="06:00")
    await world.live_for("3d")
    assert await world.story(task) == [
        "07:00 schedule completed",
        "13:00 manual completed",
        "06:00 schedule completed",
    ]


async def test_a_waiting_run_uses_the_task_as_it_stands_when_it_starts(world):
    world.configure("max_concurrent_runs = 1")
    world.runtime.holding = True
    await world.add(once=True)
    task = await world.add(once=True, script="old")
    await world.call("task update", id=task, script="new")
    await world.release()
    assert world.runtime.jobs[-1].spec.script == "new"


async def test_stopped_paused_and_deleted_tasks_never_start_their_waiting_runs(world):
    world.configure("max_concurrent_runs = 1")
    world.runtime.holding = True
    for name in ("live", "stopped", "paused", "deleted"):
        await world.add(name, once=True, tags=[name])
    await world.call("task stop", id="stopped")
    await world.call("pause", tag="paused")
    await world.call("task delete", id="deleted")
    await world.call("task delete", id="live")
    await world.crash("1m")
    assert [job.spec.name for job in world.runtime.jobs] == ["live"]
    assert await world.story("stopped") == ["00:00 task_stopped cancelled"]
    assert await world.story("paused") == ["00:00 paused skipped"]
    assert len((await world.call("task list", all=True))["items"]) == 2


async def test_a_run_by_hand_leaves_a_stopped_task_stopped_and_never_overlaps(world):
    task = await world.add(cron="@daily")
    await world.call("task stop", id=task)
    world.runtime.holding = True
    await world.call("task run-now", id=task)
    assert await refusal(world.call("task run-now", id=task)) == "overlap"
    await world.release()
    assert (await world.task(task))["status"] == "stopped"


async def test_a_finished_one_off_keeps_its_history_and_rerun_fires_it_now(world):
    task = await world.add(at="01:00")
    await world.live_for("2h")
    assert await refusal(world.call("task run", id=task)) == "task_state_invalid"
    await world.call("task rerun", id=task)
    assert await world.story(task) == ["01:00 schedule completed", "02:00 schedule completed"]
    assert (await world.task(task))["status"] == "done"


async def test_a_one_off_that_passed_while_stopped_is_not_left_waiting(world):
    task = await world.add(at="01:00")
    await world.call("task stop", id=task)
    await world.live_for("2h")
    assert await refusal(world.call("task start", id=task)) == "time_in_past"


async def test_a_blocked_one_off_can_be_mended_and_rerun(world):
    task = await world.add(at="01:00", workspace=str(world.workspace / "later"))
    await world.live_for("2h")
    assert (await world.task(task))["status"] == "blocked"
    (world.workspace / "later").mkdir()
    await world.call("task rerun", id=task)
    assert await world.story(task) == [
        "01:00 workspace_missing blocked",
        "02:00 schedule completed",
    ]


async def test_blocked_runs_use_up_no_executions_and_mend_by_themselves(world):
    task = await world.add(cron="@hourly", maxExecutions=1, secrets=["KEY"])
    await world.live_for("2h")
    await world.call("secret set", name="KEY", value="hunter22")
    await world.live_for("5h")
    assert await world.story(task) == [
        "01:00 secret_missing blocked",
        "02:00 secret_missing blocked",
        "03:00 schedule completed",
    ]


async def test_catching_up_stops_at_max_executions(world):
    task = await world.add(cron="@hourly", missed="all", maxExecutions=2)
    await world.jump("3h30m")
    assert await world.story(task) == [
        "01:00 catch-up completed",
        "02:00 catch-up completed",
        "03:00 task_ended skipped",
    ]
    await world.call("task rerun", id=task)
    assert (await world.task(task))["executions"] == 0


async def test_a_deadline_ends_the_task_on_time_and_can_be_extended(world):
    task = await world.add(cron="@hourly", deadline="01:30")
    await world.live_for("1h10m")
    await world.call("task update", id=task, deadline="02:30")
    await world.live_for("1h20m")
    assert ((await world.task(task))["status"], len(await world.runs(task))) == ("done", 2)
    assert await refusal(world.call("task rerun", id=task)) == "task_ended"
    await world.call("task update", id=task, clear=["deadline"])
    assert (await world.call("task rerun", id=task))["task"]["status"] == "running"


async def test_archive_hides_a_task_until_rerun(world):
    task = await world.add(cron="@hourly")
    await world.call("task archive", id=task)
    await world.live_for("2h")
    assert (await world.call("task list"))["items"] == []
    assert await refusal(world.call("task run-now", id=task)) == "task_state_invalid"
    await world.call("task rerun", id=task)
    await world.live_for("1h")
    assert await world.story(task) == ["03:00 schedule completed"]


async def test_preview_shows_an_edit_without_making_it(world):
    task = await world.add(cron="0 7 * * *", tz="Asia/Tokyo")
    shown = await world.call("task preview", id=task, cron="0 6 * * *", count=1)
    assert shown["next"] == ["2027-03-01T21:00:00.000Z"]
    shown = await world.call("task preview", id=task, after="2027-06-01 12:00", count=1)
    assert shown["next"] == ["2027-06-01T22:00:00.000Z"]
