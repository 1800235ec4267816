"""What is delivered, held or alerted, on a fake clock, to real folders and a real receiver."""

from dataclasses import replace

import pytest

from tests.support.detector import Detector
from tests.support.receivers import reply
from wakeful.domain.run import Cause, Outcome, Result, RunStatus
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio

MODEL_ERROR = Outcome.of(RunStatus.FAILED, "model_error", "It said no.")


def said(output, status="success", **more):
    return Outcome(RunStatus.COMPLETED, Result(status=status, summary="PRIVATE"), output, **more)


@pytest.fixture
async def world(world):
    for name in ("team", "owner"):
        await world.call("channel add", name=name, url=f"file://{world.workspace}/{name}")
    return world


async def run(world, task, outcome, **more):
    world.runtime.outcome = outcome
    started = (await world.call("task run-now", id=task, **more))["run"]
    return (await world.call("run get", id=started["id"]))["run"]


async def fate(world, task, outcome, **more):
    [delivery] = (await run(world, task, outcome, **more))["deliveries"]
    return (delivery["reason"] or {}).get("code", delivery["status"])


async def titles(world, channel):
    sent = await world.call("delivery list", channel=channel, status="sent", limit=1000)
    return [delivery["title"] for delivery in reversed(sent["items"])]


def texts(world, channel):
    return "".join(file.read_text() for file in (world.workspace / channel).rglob("*.md"))


async def test_when_to_speak(world):
    task = await world.add(deliver=["team"])
    for outcome, expected in [
        (said(" [SILENT]\n"), "silent_marker"),
        (said("**NO_REPLY**"), "silent_marker"),
        (said("HEARTBEAT_OK"), "silent_marker"),
        (said(" \n"), "empty_output"),
        (said("All well", notifies=False), "notify_false"),
        (said("It printed [SILENT] twice"), "sent"),
        (said("[SILENT]", "failure", notifies=False), "sent"),
    ]:
        assert await fate(world, task, outcome) == expected
    assert await fate(world, task, said("A trial", "failure"), noDeliver=True) == "no_deliver"
    assert await titles(world, "team") == ["task", "task: failure"]


async def test_deliver_when(world):
    changes = await world.add(deliver=["team"], deliverWhen="change")
    fates = [await fate(world, changes, said(text)) for text in ("a", "a\n", "", "a", "b", "a")]
    assert fates == ["sent", "unchanged", "empty_output", "sent", "sent", "sent"]
    failures = await world.add(deliver=["team"], deliverWhen="failure")
    assert await fate(world, failures, said("fine")) == "not_a_failure"
    assert await fate(world, failures, said("broken", "failure")) == "sent"


async def test_the_default_channel_is_used_unless_a_task_opts_out(world):
    world.configure('default_deliver = "team"')
    assert await fate(world, await world.add(), said("hi")) == "sent"
    assert (await run(world, await world.add(deliver=["none"]), said("hi")))["deliveries"] == []


async def test_a_draft_goes_to_its_reviewer_and_waits_for_approval(world):
    task = await world.add(deliver=["team"], hold="always", reviewVia="owner")
    held = await run(world, task, said("First words"))
    assert (held["deliveries"][0]["status"], texts(world, "team")) == ("held", "")
    assert f"delivery approve {held['id']}" in texts(world, "owner")
    await world.call("delivery approve", id=held["id"], body="Better words")
    assert "Better words" in texts(world, "team")
    assert "First words" not in texts(world, "team")
    with pytest.raises(WakefulError, match="is sent"):
        await world.call("delivery approve", id=held["id"])
    await run(world, task, MODEL_ERROR)
    assert (await titles(world, "owner"))[-1] == "task: failed"


async def test_on_change_holds_until_the_new_prompt_is_approved(world):
    task = await world.add(script=None, prompt="One", deliver=["team"], hold="on-change")
    first = await run(world, task, said("a"))
    await world.call("delivery approve", id=first["deliveries"][0]["id"])
    assert await fate(world, task, said("b")) == "sent"
    await world.call("task update", id=task, prompt="Two")
    [held] = (await run(world, task, said("c")))["deliveries"]
    assert "the prompt changed" in held["reason"]["message"]
    await world.call("delivery reject", id=held["id"])
    assert await fate(world, task, said("d")) == "hold_changed"


async def test_a_draft_expires(world):
    task = await world.add(deliver=["team"], hold="always", draftExpiry="1h")
    draft = (await run(world, task, said("Stale")))["id"]
    await world.live_for("61m")
    expired = (await world.call("delivery get", id=draft))["delivery"]
    assert (expired["status"], expired["reason"]["code"]) == ("rejected", "expired")


@pytest.mark.long
async def test_sixty_failures_across_a_restart_are_one_alert_and_one_recovery(world):
    task = await world.add(deliver=["team"], cron="* * * * *")
    world.runtime.outcome = said("", "failure")
    await world.live_for("30m")
    await world.crash("10s")
    await world.live_for("30m")
    world.runtime.outcome = Outcome.of(RunStatus.FAILED, "timeout", "Too long.")
    await world.live_for("2m")
    world.runtime.outcome = said("")
    await world.live_for("2m")
    assert await titles(world, "team") == ["task: failure", "task: failed", "task: recovered"]
    assert len(await world.runs(task)) == 64


async def test_an_alert_goes_to_the_alert_channel_and_carries_no_output(world, receiver):
    receiver.secret = (await world.call("channel add", name="pager", url=receiver.url))[
        "signingSecret"
    ]
    world.configure('alert_channel = "pager"')
    await run(world, await world.add(deliver=["team"]), said("PRIVATE too", "failure"))
    [alert] = receiver.requests
    assert (alert.event["type"], b"PRIVATE" in alert.raw) == ("wakeful.alert", False)
    assert "PRIVATE too" in texts(world, "team")


async def test_missed_and_interrupted_runs_alert_but_a_pause_does_not(world):
    world.configure('alert_channel = "owner"')
    await world.add(cron="@hourly", missed="skip")
    await world.call("pause", until="2027-03-01T02:30Z")
    await world.live_for("2h40m")
    assert await titles(world, "owner") == []
    await world.jump("2h")
    world.runtime.holding = True
    await world.live_for("30m")
    await world.crash("1m")
    assert await titles(world, "owner") == ["task: missed", "task: failed"]


async def test_a_blocked_detector_alerts_once_and_so_does_its_recovery(world):
    detector = Detector(world.workspace)
    await world.add(trigger=detector.trigger, cron="@hourly", deliver=["team"])
    detector.fail()
    await world.live_for("8h")
    detector.quiet()
    await world.live_for("2h")
    assert await titles(world, "team") == ["task: blocked", "task: recovered"]


async def test_a_lasting_model_error_blocks_the_task_after_three(world):
    task = await world.add(cron="@hourly", deliver=["team"])
    world.runtime.outcome = replace(MODEL_ERROR, lasting=True)
    await world.live_for("9h")
    assert (len(await world.runs(task)), (await world.task(task))["status"]) == (3, "blocked")
    assert await titles(world, "team") == ["task: failed", "task: blocked"]


async def test_a_passing_model_error_backs_off_instead(world):
    task = await world.add(cron="*/5 * * * *")
    world.runtime.outcome = MODEL_ERROR
    await world.live_for("49m")
    world.runtime.outcome = said("Back")
    await world.live_for("6m")
    assert (await world.story(task))[3:] == [
        "00:20 model_error failed",
        "00:25 backoff skipped",
        "00:30 model_error failed",
        "00:35 backoff skipped x3",
        "00:50 schedule completed",
        "00:55 schedule completed",
    ]


@pytest.mark.long
async def test_a_dead_channel_is_retried_for_days_and_then_reported(world, receiver):
    await world.call("channel add", name="dead", url=receiver.url)
    world.configure('alert_channel = "dead"')
    receiver.default = reply(503, retry_after=3600)
    sent = await run(world, await world.add(deliver=["dead"]), said("Brief"))
    await world.live_for("7d")
    listed = (await world.call("delivery list"))["items"]
    assert [(it["kind"], it["status"]) for it in listed] == [
        ("alert", "failed"),
        ("alert", "failed"),
        ("result", "failed"),
    ]
    assert len(world.runtime.jobs) == 1
    receiver.default = None
    await world.call("delivery resend", id=sent["id"])
    assert [request.id for request in receiver.requests].count(listed[-1]["id"]) > 70
    assert (await titles(world, "dead")) == ["task", "Channel dead: recovered"]


@pytest.mark.parametrize("output", ["", "PRIVATE", "NO_REPLY"])
async def test_a_failure_with_no_output_is_one_message_with_its_cause_once(world, output):
    await run(world, await world.add(deliver=["team"]), said(output, "failure"))
    assert [message["text"] for message in await world.messages("team")] == ["PRIVATE"]


async def test_a_late_result_says_when_it_was_due(world):
    world.runtime.outcome = said("Stand-up")
    await world.add(deliver=["team"], cron="0 9 * * *", tz="Asia/Shanghai")
    await world.live_for("2h")
    await world.crash("1d")
    assert [message["text"] for message in await world.messages("team")] == [
        "Stand-up",
        "Late: this was due on Tue 2027-03-02 09:00 CST.\n\nStand-up",
    ]


async def test_so_does_one_that_waited_for_its_turn(world):
    world.runtime.outcome, world.runtime.holding = said("Brief"), True
    await world.add("first", at="01:00", lock="desk", deliver=["none"])
    await world.add("second", at="01:01", lock="desk", deliver=["team"])
    await world.live_for("2h")
    await world.release()
    assert "due on Mon 2027-03-01 01:01 UTC" in texts(world, "team")


async def test_and_one_that_waited_for_its_channel_but_not_an_approved_draft(world, receiver):
    added = await world.call("channel add", name="down", url=receiver.url)
    receiver.secret, receiver.default = added["signingSecret"], reply(503, retry_after=1800)
    await run(world, await world.add(deliver=["down"]), said("Brief"))
    draft = await run(world, await world.add(deliver=["team"], hold="always"), said("Draft"))
    await world.live_for("45m")
    receiver.default = None
    await world.live_for("15m")
    await world.call("delivery approve", id=draft["id"])
    late = "Late: this was due on Mon 2027-03-01 00:00 UTC.\n\nBrief"
    assert receiver.requests[-1].event["data"]["text"] == late
    assert [it["text"] for it in await world.messages("down")] == [late]
    assert [it["text"] for it in await world.messages("team")] == ["Draft"]


async def test_so_does_one_whose_run_was_slept_through_but_not_one_that_took_long(world):
    world.runtime.outcome = said("Brief")
    await world.add(deliver=["team"], cron="0 1 * * *")
    world.runtime.holding = True
    await world.live_for("1h25m")
    await world.release()
    world.runtime.holding = True
    await world.live_for("23h35m")
    await world.jump("8h")
    await world.release()
    assert [it["text"] for it in await world.messages("team")] == [
        "Brief",
        "Late: this was due on Tue 2027-03-02 01:00 UTC.\n\nBrief",
    ]


async def test_so_does_one_that_is_resent_much_later(world, receiver):
    added = await world.call("channel add", name="down", url=receiver.url)
    receiver.secret, receiver.default = added["signingSecret"], reply(400)
    failed = await run(world, await world.add(deliver=["down"]), said("Brief"))
    await world.live_for("3h")
    receiver.default = None
    await world.call("delivery resend", id=failed["id"])
    late = "Late: this was due on Mon 2027-03-01 00:00 UTC.\n\nBrief"
    assert (await world.messages("down"))[0]["text"] == late


async def test_so_does_one_for_a_file_that_changed_during_a_pause(world):
    world.runtime.outcome = said("Filed")
    task = await world.add(deliver=["team"], onFile=f"{world.workspace}/*.csv")
    await world.call("pause")
    await world.webhook(task, "a.csv", Cause.FILE)
    await world.live_for("3h")
    await world.call("resume")
    assert "due on Mon 2027-03-01 00:00 UTC" in texts(world, "team")
