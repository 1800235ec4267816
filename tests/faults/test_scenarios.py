"""The scenarios in docs/faults.md that no other suite shows whole."""

import ast
import asyncio
import re
import sqlite3
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.faults.machine import SteppedClock
from tests.support.host import Refused, eventually
from tests.support.model_server import Hang, call, report
from tests.support.world import open_world
from wakeful.engine.transitions.claim import claim_due

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]


def test_the_table_names_real_tests_for_every_scenario():
    table = (ROOT / "docs/faults.md").read_text().partition("## Scenarios")[2]
    rows = re.findall(r"(?m)^\| (\d+) \|.*\|(.*)\|$", table)
    assert [int(number) for number, _ in rows] == list(range(1, 26))
    for number, cell in rows:
        named = re.findall(r"`(.+?)`", cell)
        assert named, number
        for file, _, test in (name.partition("::") for name in named):
            module = ast.parse((ROOT / file).read_text())
            assert test in [getattr(it, "name", None) for it in module.body], (number, test)


def test_runs_side_by_side_keep_their_own_model_and_folder(host, model):
    host.configure(model.config(model="local:usual"))
    tasks = {}
    for name in ("north", "south"):
        (folder := host.workspace / name).mkdir()
        choices = {"model": f"local:{name}", "workspace": str(folder)}
        tasks[name] = host.add(name, prompt="Where are you?", **choices)
    both_asked = Hang(call("shell", command='basename "$PWD"'))
    model.default = lambda it: (
        report(f"{it.model} in {it.tool_results[0].split()[0]}") if it.tool_results else both_asked
    )
    for task in tasks.values():
        host.call("task update", id=task, **{"in": "1s"})
    model.wait_for(2)
    both_asked.release()
    for name, task in tasks.items():
        [timed] = host.settled(task)
        by_hand = host.run_now(task)
        host.call("run retry", id=timed["id"])
        retried = host.settled(task, 3)[-1]
        for run in (timed, by_hand, retried):
            assert run["result"]["summary"] == f"{name} in {name}"
    host.call("task update", id=tasks["north"], clear=["model"])
    assert host.run_now(tasks["north"])["result"]["summary"] == "usual in north"
    with pytest.raises(Refused, match="input_invalid"):
        host.call("task update", id=tasks["north"], modle="local:south")


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", datetime(2027, 3, 13, tzinfo=UTC), ["13T07:30", "14T07:00", "15T06:30"]),
        ("30 1 * * *", datetime(2027, 11, 6, tzinfo=UTC), ["06T05:30", "07T05:30", "08T06:30"]),
    ],
)
async def test_a_daily_task_runs_once_on_the_night_of_a_clock_change(
    tmp_path, cron, start, expected
):
    async with open_world(tmp_path, None, start) as world:
        task = await world.add(cron=cron, tz="America/New_York")
        await world.live_for(timedelta(days=3))
        assert [job.run.scheduled_at.strftime("%dT%H:%M") for job in world.runtime.jobs] == expected
        assert len(await world.runs(task)) == 3


def test_a_task_keeps_its_zone_when_the_host_moves(new_host):
    host, clock = new_host, SteppedClock(new_host)

    def set_clock(to):
        clock.step(round(datetime.fromisoformat(to).timestamp() - clock.now()))

    set_clock("2031-01-10T12:00Z")
    tokyo = host.start().add(script="true", cron="0 7 * * *", tz="Asia/Tokyo")
    set_clock("2031-01-10T21:59:59Z")
    host.settled(tokyo)
    host.stop()
    host.env["TZ"] = "America/New_York"
    assert host.start().task(tokyo)["nextExecutionAt"] == "2031-01-11T22:00:00.000Z"
    assert "2031-01-11 17:00:00 EST" in host.cli("task", "get", tokyo).stdout
    set_clock("2031-01-11T21:59:59Z")
    assert [(run["scheduledAt"], run["status"]) for run in host.settled(tokyo, 2)] == [
        ("2031-01-10T22:00:00.000Z", "completed"),
        ("2031-01-11T22:00:00.000Z", "completed"),
    ]
    # Made in winter, in the maker's own zone, and due in summer.
    summer = host.data("task", "add", "summer", "--script", "true", "--cron", "0 7 1 7 *")
    assert summer["task"]["nextExecutionAt"] == "2031-07-01T11:00:00.000Z"


def test_with_no_host_nothing_is_saved_and_the_reply_names_the_fix(new_host):
    words = ("task", "add", "nightly", "--script", "true", "--cron", "@daily")
    for_people, for_programs = new_host.cli(*words), new_host.cli(*words, "--json")
    assert (for_people.status, for_programs.status) == (3, 3)
    assert "wakeful host start" in for_people.stderr
    assert "wakeful host start" in for_programs.json["error"]
    assert new_host.start().call("task list")["items"] == []


_STUCK_LOOP = """
import asyncio
from wakeful.engine import dispatcher

dispatcher._STUCK_AFTER = 0.1
dispatcher.Dispatcher._sleep = lambda *_: asyncio.sleep(600)
"""


def test_a_live_host_whose_loop_is_stuck_says_that_nothing_will_fire(new_host, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_STUCK_LOOP)
    new_host.env["PYTHONPATH"] = str(tmp_path)
    host = new_host.start()
    del host.env["PYTHONPATH"]
    try:
        eventually(lambda: host.http("GET", "/healthz") == (503, {"status": "dispatcher_stuck"}))
        flags = ("--script", "true", "--cron", "@daily")
        for_people = host.cli("task", "add", "first", *flags)
        [warning] = host.data("task", "add", "second", *flags)["receipt"]["warnings"]
        for said in (for_people.stdout + for_people.stderr, warning):
            assert "will not fire" in said
            assert "wakeful host stop" in said
        assert host.cli("status").status == 1
    finally:
        host.kill()


@pytest.mark.anyio
async def test_a_failed_read_is_reported_and_the_loop_goes_on_without_spinning(
    tmp_path, monkeypatch
):
    passes = []

    def fail_once(*given):
        passes.append(time.monotonic())
        if len(passes) == 1:
            raise sqlite3.OperationalError("disk I/O error")
        claim_due(*given)

    async with open_world(tmp_path, None) as world:
        await world.add(every="1h")
        monkeypatch.setattr("wakeful.engine.dispatcher.claim_due", fail_once)
        world.engine.clock.move_awake_to(world.now + timedelta(seconds=2))
        dispatcher, troubles = world.engine.dispatcher, set()
        loop = asyncio.create_task(dispatcher.run())
        while not world.runtime.jobs:
            troubles.add(dispatcher.trouble is not None)
            await asyncio.sleep(0.01)
        assert (True in troubles, dispatcher.trouble) == (True, None)
        dispatcher.stop()
        await loop
    assert passes[1] - passes[0] > 0.5
