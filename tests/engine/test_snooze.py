"""`task snooze`: what is skipped, what is put off, and what shows it."""

from datetime import timedelta

import pytest

from wakeful.delivery.routes import Routes
from wakeful.domain.run import Outcome, RunStatus
from wakeful.engine.commands import Commands
from wakeful.engine.transitions.restore import doubt_restored
from wakeful.engine.transitions.snooze import remind_again
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio

HOURLY = "0 * * * *"
REMINDER = {"script": None, "message": "Stretch"}
FAILED = Outcome.of(RunStatus.FAILED, "script_failed", "No.")


async def snooze(world, task, span):
    return await world.call("task snooze", id=task, **{"for": span})


def starts(world):
    return [f"{job.run.started_at:%H:%M}" for job in world.runtime.jobs]


def clocks(times):
    return [it[11:16] for it in times]


async def test_its_slots_are_one_skipped_span_and_it_ends_by_itself(world):
    task, other = await world.add(cron=HOURLY), await world.add("other", cron=HOURLY)
    receipt = (await snooze(world, task, "3h30m"))["receipt"]
    assert receipt["changed"]
    assert receipt["statusMeaning"].startswith("Snoozed until")
    assert clocks(receipt["nextExecutions"]) == ["04:00", "05:00", "06:00"]
    assert "it is snoozed until" in await world.explain(task, "2027-03-01 02:00")
    assert "It is snoozed until" in await world.explain(task)
    await world.call("resume")
    await world.live_for("1h30m")
    await world.crash("1h")
    await world.live_for("1h30m")
    assert await world.story(task) == ["01:00 snoozed skipped x3", "04:00 schedule completed"]
    assert (await world.task(task))["snoozedUntil"] is None
    assert len(await world.runs(other)) == 4


async def test_a_one_off_is_put_off_and_its_grace_counts_from_the_end(world):
    task = await world.add(at="01:00", missed="skip")
    assert clocks((await snooze(world, task, "2h"))["receipt"]["nextExecutions"]) == ["02:00"]
    await world.live_for("90m")
    await world.call("task snooze", id=task, until="2027-03-03 03:00")
    for at in ("2027-03-01 01:00", "2027-03-03 03:00"):
        assert "is snoozed, and will fire at" in await world.explain(task, at)
    await world.crash("2d")
    await world.live_for("2h")
    assert (starts(world), await world.story(task)) == (["03:00"], ["01:00 schedule completed"])
    assert (await world.task(task))["status"] == "done"


@pytest.mark.parametrize(
    ("span", "story", "times"),
    [
        ("3h30m", ["01:00 snoozed skipped x2", "03:00 schedule completed"], ["03:30", "04:00"]),
        ("4h", ["01:00 snoozed skipped x3"], ["04:00"]),
    ],
)
@pytest.mark.parametrize("asleep", [False, True])
async def test_a_repeating_reminder_is_said_once_at_the_end(world, span, story, times, asleep):
    task = await world.add(**REMINDER, cron=HOURLY)
    planned = clocks((await snooze(world, task, span))["receipt"]["nextExecutions"])
    await (world.jump if asleep else world.live_for)("3h10m")
    await world.live_for("55m")
    assert await world.story(task) == [*story, "04:00 schedule completed"]
    assert starts(world) == times == planned[: len(times)]


async def test_a_reminder_that_was_given_is_given_again_and_is_not_late(world):
    await world.call("channel add", name="phone", url=f"file://{world.workspace}/phone")
    world.runtime.outcome = Outcome(RunStatus.COMPLETED, world.runtime.outcome.result, "Stretch")
    task = await world.add(**REMINDER, at="01:00", deliver=["phone"])
    await world.live_for("65m")
    await snooze(world, task, "1h")
    await world.live_for("3h")
    assert starts(world) == ["01:00", "02:05"]
    assert [it["text"] for it in await world.messages("phone")] == ["Stretch"] * 2


@pytest.mark.parametrize(
    "timing", [{"at": "01:00"}, {"cron": "0 1 * * *"}, {"cron": "0 1,2 * * *"}]
)
async def test_remind_again_gives_one_more_at_the_time_last_asked_for(world, timing):
    task = await world.add(**REMINDER, **timing)

    def tap(tx):
        until = world.now + timedelta(hours=1)
        remind_again(tx, world.engine.clock, world.services[Routes], tx.tasks.get(task), until)

    await world.live_for("1h")
    for _ in range(2):
        await world.live_for("10m")
        await world.services[Commands].write(tap)
    await world.live_for("5h")
    assert starts(world) == ["01:00", "02:20"]


async def test_start_ends_it_and_what_was_put_off_runs_at_once(world):
    once, hooked = await world.add(at="01:00"), await world.add("hooked", onWebhook=True)
    for task in (once, hooked):
        await snooze(world, task, "9h")
    await world.webhook(hooked, "news")
    await world.live_for("2h5m")
    assert not starts(world)
    for task in (once, hooked):
        reply = await world.call("task start", id=task)
        assert (reply["receipt"]["changed"], reply["task"]["snoozedUntil"]) == (True, None)
    assert starts(world) == ["02:05"] * 2
    assert await world.story(once) == ["01:00 schedule completed"]


async def test_events_and_owed_news_wait_for_the_end(world):
    task = await world.add(**REMINDER, onWebhook=True)
    succeeds, world.runtime.outcome = world.runtime.outcome, FAILED
    await world.webhook(task, "owed")
    world.runtime.outcome = succeeds
    await snooze(world, task, "100m")
    await world.webhook(task, "new")
    await world.live_for("3h")
    assert starts(world) == ["00:00", "01:40"]
    assert [it.event_id for it in world.runtime.jobs[-1].evidence] == ["owed", "new"]


@pytest.mark.parametrize("woken", [False, True])
async def test_a_one_offs_next_attempt_waits_too(world, woken):
    world.runtime.outcome = FAILED
    task = await world.add(at="01:00", retries=1, retryDelay="10m")
    await world.live_for("65m")
    await snooze(world, task, "2h")
    await world.live_for("1h")
    if woken:
        await world.call("task start", id=task)
    await world.live_for("3h")
    assert starts(world) == ["01:00", "02:05" if woken else "03:05"]


async def test_a_stop_drops_the_snooze_and_accounts_for_the_slot(world):
    task = await world.add(**REMINDER, cron="0 1,5 * * *")
    await snooze(world, task, "4h")
    await world.live_for("2h")
    assert (await world.call("task stop", id=task))["task"]["snoozedUntil"] is None
    assert (await world.call("task start", id=task))["task"]["snoozedUntil"] is None
    await world.live_for("4h")
    assert await world.story(task) == ["01:00 task_changed skipped", "05:00 schedule completed"]


@pytest.mark.parametrize(
    ("restored_after", "story"), [("1h", "schedule completed"), ("5h", "paused skipped")]
)
async def test_a_restore_doubts_a_put_off_slot_only_if_it_may_have_run(
    world, restored_after, story
):
    task = await world.add(at="01:00")
    await snooze(world, task, "5h")
    await world.live_for("2h")
    world.engine.clock.time += timedelta(hours=int(restored_after[0]))
    await world.services[Commands].write(lambda tx: doubt_restored(tx, world.now))
    await world.call("resume")
    await world.live_for("5h")
    assert await world.story(task) == [f"01:00 {story}"]


async def test_the_calendar_shows_it(world):
    await snooze(world, await world.add("daily", cron="0 9 * * *"), "2d")
    await snooze(world, await world.add("once", at="01:00"), "30h")
    await snooze(world, await world.add("often", every="5m"), "26h")
    found = await world.call("task calendar", tz="UTC", days=2, **{"from": "2027-03-02"})
    slots = [
        (it["at"][8:16], it["name"], it["outcome"]) for d in found["days"] for it in d["slots"]
    ]
    assert slots == [
        ("02T06:00", "once", "planned"),
        ("02T09:00", "daily", "snoozed"),
        ("03T09:00", "daily", "planned"),
    ]
    assert found["frequent"][0]["snoozedUntil"].startswith("2027-03-02T02:00")


async def test_what_is_refused(world):
    task = await world.add(cron=HOURLY, deadline="2027-03-02 00:00")

    async def code(**fields):
        with pytest.raises(WakefulError) as refused:
            await world.call("task snooze", id=task, **fields)
        return refused.value.code

    assert await code() == await code(until="05:00", **{"for": "1h"}) == "input_invalid"
    assert await code(until="2027-02-01 05:00") == "time_in_past"
    assert await code(**{"for": "2d"}) == "task_ended"
    await world.call("task stop", id=task)
    assert await code(until="05:00") == "task_state_invalid"
