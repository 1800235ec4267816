"""Every slot is accounted for. The clock starts at midnight, UTC, on Monday 1 March 2027."""

from datetime import timedelta

import pytest

from wakeful.domain import slots
from wakeful.domain.run import Outcome, RunStatus

pytestmark = pytest.mark.anyio


async def test_an_interval_starts_after_two_seconds_and_never_drifts(world):
    task = await world.add(every="1h")
    world.runtime.holding = True
    await world.live_for("40m")
    await world.release()
    await world.live_for("2h")
    times = [run["scheduledAt"][11:] for run in await world.runs(task)]
    assert times == ["00:00:02.000Z", "01:00:02.000Z", "02:00:02.000Z"]


async def test_slots_during_a_run_are_one_skipped_span(world):
    task = await world.add(cron="@hourly")
    world.runtime.holding = True
    await world.live_for("4h30m")
    await world.release()
    await world.live_for("1h")
    assert await world.story(task) == [
        "01:00 schedule completed",
        "02:00 overlap skipped x3",
        "05:00 schedule completed",
    ]
    assert "never overlaps itself" in await world.explain(task, "03:00")


@pytest.mark.parametrize("absence", ["jump", "crash"])
@pytest.mark.parametrize(
    ("choices", "story"),
    [
        ({}, ["01:00 host_down missed x2", "03:00 catch-up completed"]),
        ({"missed": "skip"}, ["01:00 host_down missed x3"]),
        ({"missed": "all"}, [f"0{hour}:00 catch-up completed" for hour in (1, 2, 3)]),
        ({"grace": "10m"}, ["01:00 host_down missed x3"]),
        (
            {"missed": "all", "grace": "2h"},
            ["01:00 host_down missed", "02:00 catch-up completed", "03:00 catch-up completed"],
        ),
        ({"deadline": "02:30"}, ["01:00 host_down missed x2"]),
    ],
)
async def test_downtime_follows_the_missed_policy(world, absence, choices, story):
    task = await world.add(cron="@hourly", **choices)
    await getattr(world, absence)("3h30m")
    assert await world.story(task) == story


async def test_a_catch_up_run_is_told_its_window_and_explain_names_the_downtime(world):
    task = await world.add(cron="@hourly")
    await world.live_for("20m")
    await world.jump("9h")
    [job] = world.runtime.jobs
    assert job.env["WAKEFUL_CATCH_UP_FROM"] == "2027-03-01T01:00:00.000Z"
    said = await world.explain(task, "04:00")
    assert "down from Mon 2027-03-01 00:20 UTC to Mon 2027-03-01 09:20 UTC" in said
    assert job.run.id in said


async def test_a_year_offline_is_one_row_and_missed_all_is_capped(world):
    task = await world.add(cron="* * * * *", missed="all")
    await world.crash("365d")
    missed, *caught_up = await world.runs(task)
    assert missed["count"] == 365 * 1440 - slots.MOST_CATCH_UPS
    assert [run["status"] for run in caught_up] == ["completed"] * slots.MOST_CATCH_UPS


@pytest.mark.parametrize(("down", "status"), [("24h", "completed"), ("26h", "missed")])
async def test_a_one_off_runs_late_within_its_grace(world, down, status):
    task = await world.add(at="01:00")
    await world.crash(down)
    assert [run["status"] for run in await world.runs(task)] == [status]
    ended = await world.task(task)
    assert ended["status"] == "done"
    assert status in ended["statusReason"]


async def test_a_clock_set_back_repeats_nothing_even_after_a_stop_and_start(world):
    task = await world.add(cron="*/5 * * * *")
    await world.live_for("11m")
    await world.jump(-timedelta(minutes=8))
    await world.call("task stop", id=task)
    await world.call("task start", id=task)
    await world.live_for("13m")
    assert await world.story(task) == [f"00:{m:02} schedule completed" for m in (5, 10, 15)]


async def test_runs_beyond_the_limit_wait_their_turn(world):
    world.configure("max_concurrent_runs = 1")
    world.runtime.holding = True
    for minute in range(1, 6):
        await world.add(f"t{minute}", at=f"00:0{minute}")
    await world.live_for("10m")
    assert (await world.task("t5"))["executionState"] == "queued"
    assert len(world.runtime.jobs) == 1
    await world.release()
    assert [job.spec.name for job in world.runtime.jobs] == ["t1", "t2", "t3", "t4", "t5"]


async def test_a_crash_interrupts_what_ran_and_keeps_what_only_waited(world):
    world.configure("max_concurrent_runs = 1")
    world.runtime.holding = True
    running, waiting = await world.add(at="00:01"), await world.add(at="00:02")
    await world.live_for("5m")
    world.runtime.holding = False
    await world.crash("1m")
    assert await world.story(running) == ["00:01 interrupted failed"]
    assert await world.story(waiting) == ["00:02 schedule completed"]
    assert len(world.runtime.jobs) == 2


async def test_jitter_delays_the_start_but_not_the_slot(world):
    task = await world.add(cron="@hourly", jitter="30m")
    promised = (await world.task(task))["nextExecutionAt"]
    await world.live_for("1h45m")
    [run] = await world.runs(task)
    assert run["scheduledAt"] == "2027-03-01T01:00:00.000Z"
    assert run["startedAt"] == promised > run["scheduledAt"]


async def test_a_pause_lets_live_runs_finish_and_is_not_caught_up(world):
    work, other = await world.add(cron="@hourly", tags=["Work"]), await world.add(cron="@hourly")
    world.runtime.holding = True
    await world.live_for("1h10m")
    await world.call("pause", tag="work", until="2027-03-01T05:30Z")
    await world.release()
    assert (await world.task(work))["nextExecutionAt"] == "2027-03-01T06:00:00.000Z"
    await world.live_for("1h")
    await world.crash("3h35m")
    await world.live_for("20m")
    assert await world.story(work) == [
        "01:00 schedule completed",
        "02:00 paused skipped x4",
        "06:00 schedule completed",
    ]
    assert "02:00 schedule completed" in await world.story(other)


async def test_resume_ends_a_pause_and_a_run_by_hand_ignores_it(world):
    task = await world.add(cron="@hourly")
    assert (await world.call("pause"))["changed"]
    await world.live_for("90m")
    assert (await world.task(task))["nextExecutionAt"] is None
    await world.call("task run-now", id=task)
    assert (await world.call("resume"))["changed"]
    await world.live_for("1h")
    assert await world.story(task) == [
        "01:00 paused skipped",
        "01:30 manual completed",
        "02:00 schedule completed",
    ]


@pytest.mark.long
async def test_an_offline_model_is_waited_for_without_holding_a_place(world):
    world.configure("max_concurrent_runs = 1")
    online, world.runtime.outcome = (
        world.runtime.outcome,
        Outcome.of(RunStatus.SKIPPED, "offline", "No connection."),
    )
    first, second = await world.add(at="00:01"), await world.add(at="00:03")
    await world.live_for("5m59s")
    assert await world.story(first) == ["00:01 offline queued"]
    await world.live_for("2s")
    assert await world.story(first) == ["00:01 offline skipped"]
    world.runtime.outcome = online
    await world.live_for("20s")
    assert await world.story(second) == ["00:03 schedule completed"]


async def test_one_task_that_cannot_be_claimed_stops_no_other(world, monkeypatch):
    tasks = [await world.add(name, cron="@hourly") for name in ("a", "bad", "c")]
    account = slots.account
    monkeypatch.setattr(slots, "account", lambda t, c: 1 / (t.spec.name != "bad") and account(t, c))
    await world.live_for("2h")
    assert [len(await world.runs(task)) for task in tasks] == [2, 0, 2]
    assert (await world.task("bad"))["status"] == "blocked"


async def test_explain_covers_times_that_had_no_run(world):
    await world.live_for("1h30m")
    task = await world.add(cron="@hourly", activeHours="02:00-06:00")
    await world.live_for("1h")
    await world.call("task stop", id=task)
    await world.live_for("2h")
    await world.call("task start", id=task)
    await world.live_for("3h")
    expected = {
        "01:00": "did not exist",
        "02:00": "It fired",
        "02:15": "not a slot",
        "03:00": "was stopped",
        "07:00": "outside the active hours",
        "tomorrow 02:00": "It will fire at Tue 2027-03-02 02:00 UTC",
        None: "The next run is on Tue 2027-03-02 02:00 UTC",
    }
    for at, words in expected.items():
        assert words in await world.explain(task, at)
