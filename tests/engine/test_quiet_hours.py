"""A channel's quiet hours hold its messages, in order, and nothing else."""

import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.engine.test_dead_channels import DOWN, Service
from tests.support.world import SUCCESS
from wakeful.channels.protocol import Attempt
from wakeful.channels.router import ChannelRouter
from wakeful.config.home import Home
from wakeful.delivery import outbox
from wakeful.domain.chat import Place
from wakeful.domain.delivery import Delivery
from wakeful.domain.quiet_hours import QuietHours
from wakeful.domain.run import Outcome
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio


@pytest.fixture
async def far(world, monkeypatch):
    """The world begins at midnight, with `far` quiet until 07:00."""
    await world.call("channel add", name="far", url="file:///far", quietHours="10pm-7am", tz="UTC")
    await world.call("channel add", name="near", url="file:///near")
    service = Service(world)
    service.default = None
    monkeypatch.setattr(world.services[ChannelRouter], "send", service.send)
    world.runtime.outcome = Outcome(SUCCESS.status, SUCCESS.result, "News")
    return service


async def view(world, delivery):
    return (await world.call("delivery get", id=delivery))["delivery"]


async def test_runs_happen_and_their_results_wait_until_morning(world, far):
    task = await world.add(cron="0 */3 * * *", deliver=["far", "near"])
    await world.live_for("6h59m")
    assert (len(await world.runs(task)), far.arrived) == (2, ["News"] * 2)
    waiting = (await world.call("delivery list", channel="far"))["items"]
    assert {(it["status"], it["reason"]["code"], it["dueAt"]) for it in waiting} == {
        ("queued", "quiet_hours", "2027-03-01T07:00:00.000Z")
    }
    await world.crash("30s")
    await world.live_for("30s")
    first, second = far.arrived[2:]
    assert (first[:5], "03:00" in first, "06:00" in second) == ("Late:", True, True)


@pytest.mark.parametrize("ending", ["morning", "host down", "cleared", "moved", "another zone"])
async def test_what_waited_goes_one_at_a_time(world, far, monkeypatch, ending):
    at_once = []

    async def send(target, message, part):
        at_once.append(len(world.engine.outbox.sending))
        return await far.send(target, message, part)

    monkeypatch.setattr(world.services[ChannelRouter], "send", send)
    for kind in (kinds := ["result", "alert", "draft", "question"]):
        await far.queue(kind, kind=kind)
    assert not far.tried
    if ending in ("morning", "host down"):
        await (world.live_for if ending == "morning" else world.crash)("7h")
    else:
        change = {"cleared": {"clear": ["quiet-hours"]}, "moved": {"quietHours": "01:00-07:00"}}
        await world.call("channel update", name="far", **change.get(ending, {"tz": "Asia/Tokyo"}))
    assert (far.arrived, set(at_once)) == (kinds, {1})


async def test_answers_and_tests_go_at_once(world, far):
    def asked(tx):
        question = Delivery.queued("far", "question", "Title", "placed", world.now)
        question.place = Place(chat="")
        tx.deliveries.add(question)

    await far.queue("result", "another")
    far.default = DOWN
    await far.queue("a", "b", kind="reply")
    far.default = None
    await world.live_for("2s")
    await world.engine.ledger.write(asked)
    await far.queue("test", kind="test")
    assert far.arrived == ["a", "b", "test", "placed"]
    world.engine.clock.time += timedelta(hours=7)
    await far.queue("in the morning", kind="reply")
    assert far.arrived[4:] == ["in the morning", "result", "another"]


async def test_a_retry_waits_and_the_night_does_not_make_it_stuck(world, far):
    world.configure('alert_channel = "near"')
    await world.live_for("21h50m")
    far.default = DOWN
    [delivery] = await far.queue("a")
    await world.live_for("10m")
    far.tried.clear()
    await world.live_for("8h59m")
    assert (far.tried, (await view(world, delivery))["reason"]["code"]) == ([], "quiet_hours")
    await world.live_for("45m")
    assert (set(far.tried), far.arrived) == ({"a"}, [])
    await world.live_for("15m")
    assert "is still being retried" in far.arrived[0]


async def test_a_text_that_has_begun_is_finished_and_a_failed_rest_waits(world, far, monkeypatch):
    sent, router = [], world.services[ChannelRouter]

    async def send(target, message, part):
        sent.append(part)
        world.engine.clock.time += timedelta(minutes=1)
        return DOWN if len(sent) == 3 else Attempt("sent")

    monkeypatch.setattr(router, "send", send)
    monkeypatch.setattr(router, "plan", lambda *_: asyncio.sleep(0, 3))
    monkeypatch.setattr(router, "parts_digest", lambda *_: asyncio.sleep(0, "cuts"))
    await world.live_for("21h59m30s")
    await far.queue("long")
    await world.live_for("8h")
    assert sent == [0, 1, 2]
    await world.live_for("1h")
    assert sent == [0, 1, 2, 2]


@pytest.mark.parametrize(("expiry", "is_over"), [("2h", True), ("9h", False)])
async def test_a_draft_expires_as_its_owner_asked_and_its_request_says_so(
    world, far, expiry, is_over
):
    held = {"deliver": ["near"], "hold": "always", "reviewVia": "far", "draftExpiry": expiry}
    task = await world.add(cron="0 1 * * *", **held)
    warnings = (await world.call("task get", id=task))["receipt"]["warnings"]
    assert any("draft would expire" in it for it in warnings) == is_over
    await world.live_for("7h")
    [request] = far.arrived
    assert request.startswith("This draft no longer waits") == is_over


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"message": "Stretch", "at": "06:00"}, "falls in the quiet hours of far"),
        ({"message": "Stretch", "at": "07:00"}, None),
        ({"prompt": "Look", "at": "06:00", "answerWithin": "30m"}, "question would go unasked"),
        ({"prompt": "Look", "at": "06:00"}, None),
    ],
)
async def test_the_receipt_warns_of_what_cannot_wait(world, far, fields, warning):
    task = await world.add(script=None, deliver=["far"], **fields)
    warnings = (await world.call("task get", id=task))["receipt"]["warnings"]
    assert [warning in it for it in warnings if "quiet hours" in it] == [True] * bool(warning)


async def test_the_loop_makes_no_query_until_morning_or_a_change(world, far, monkeypatch):
    await far.queue("a")
    box, passes, napped = world.engine.outbox, [], asyncio.Semaphore(0)
    dispatch, loop = box.dispatch, asyncio.get_running_loop()

    def now():
        loop.call_soon_threadsafe(napped.release)
        return world.now

    async def counted():
        passes.append(world.now)
        return await dispatch()

    monkeypatch.setattr(outbox, "_NAP", 0.001)
    monkeypatch.setattr(box, "dispatch", counted)
    monkeypatch.setattr(box, "now", now)
    box.start()
    async with asyncio.timeout(30):
        for _ in range(40):
            await napped.acquire()
        assert len(passes) == 1
        await world.perform("channel update", name="far", clear=["quiet-hours"])
        while not far.arrived:
            await napped.acquire()


async def test_a_channel_from_before_zones_takes_the_callers(world, far):
    old = '{"name": "old", "service": "Folder", "maskedUrl": "file:///old", "url": "file:///old"}'
    Path(world.services[Home].path("channels"), "old.json").write_text(old)
    world.engine.outbox.routes.channels.load()
    origin = {"zone": "Asia/Tokyo"}
    reply = await world.call("channel update", name="old", quietHours="22:00-07:00", origin=origin)
    assert reply["channel"]["tz"] == "Asia/Tokyo"


@pytest.mark.parametrize("hours", ["", "night", "10-7", "00:00-24:00", "07:00-07:00"])
async def test_hours_that_are_refused(world, far, hours):
    with pytest.raises(WakefulError) as refused:
        await world.call("channel update", name="far", quietHours=hours)
    assert refused.value.code == "quiet_hours_invalid"


@pytest.mark.parametrize(("evening", "hours"), [((3, 27, 21), 8), ((10, 30, 20), 10)])
def test_they_follow_the_clock_when_it_changes(evening, hours):
    quiet = QuietHours("22:00-07:00", ZoneInfo("Europe/Berlin"))
    begins = datetime(2027, *evening, tzinfo=UTC)
    assert quiet.until(begins - timedelta(seconds=1)) is None
    assert quiet.until(begins) == begins + timedelta(hours=hours)
    assert quiet.time_outside(begins, begins + timedelta(hours=12)) == timedelta(hours=12 - hours)
