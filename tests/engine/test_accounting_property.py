"""Random schedules, downtime, edits and crashes: each slot is accounted for exactly once.

The slots to expect are worked out here by brute force, with none of the engine's arithmetic.
"""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.world import open_world

pytestmark = pytest.mark.anyio

MINUTE = timedelta(minutes=1)
ZONE = ZoneInfo("Europe/Berlin")
BEFORE_THE_CLOCKS_GO_BACK = datetime(2027, 10, 30, 18, tzinfo=UTC)
CRONS = {
    "*/20 * * * *": lambda local: local.minute % 20 == 0,
    "5 * * * *": lambda local: local.minute == 5,
    "*/30 0-5 * * *": lambda local: local.minute % 30 == 0 and local.hour <= 5,
}


class Expected:
    """One task's slots, collected stretch by stretch."""

    def __init__(self, rng, now):
        self.slots = set()
        self.enabled = True
        self.since = now
        self.anchor = now + timedelta(seconds=2)
        self.timing = random_timing(rng)
        self.hours = rng.choice([None, None, (4, 22)])

    def collect(self, now):
        if self.enabled:
            self.slots |= {slot for slot in self._between(self.since, now) if self._active(slot)}
        self.since = max(self.since, now) if self.enabled else now

    def _between(self, after, through):
        if cron := self.timing.get("cron"):
            start = after.replace(second=0, microsecond=0)
            minutes = (start + n * MINUTE for n in range(1, (through - start) // MINUTE + 1))
            return [moment for moment in minutes if CRONS[cron](moment.astimezone(ZONE))]
        every = int(self.timing["every"][:-1]) * MINUTE
        grid = (self.anchor + n * every for n in range((through - self.anchor) // every + 1))
        return [slot for slot in grid if slot > after]

    def _active(self, slot):
        return not self.hours or self.hours[0] <= slot.astimezone(ZONE).hour < self.hours[1]


def random_timing(rng):
    if rng.random() < 0.5:
        return {"cron": rng.choice(list(CRONS))}
    return {"every": f"{rng.choice([17, 45, 60, 180])}m"}


async def add_task(world, rng):
    expected = Expected(rng, world.now)
    task = await world.add(
        **expected.timing,
        tz=ZONE.key,
        activeHours=expected.hours and "{}:00-{}:00".format(*expected.hours),
        missed=rng.choice(["once", "skip", "all"]),
        grace=rng.choice([None, "1h"]),
        jitter=rng.choice([None, "10m"]),
        tags=[rng.choice("ab")],
    )
    return task, expected


async def take_a_step(world, rng, tasks):
    task, expected = rng.choice(list(tasks.items()))
    span = timedelta(seconds=rng.randrange(1, 7200))
    match rng.choice(["live"] * 4 + ["sleep", "crash", "hold", "switch", "edit", "pause", "hand"]):
        case "live":
            await world.live_for(span)
        case "sleep":
            await world.jump(span * 3)
        case "crash":
            await world.crash(span * 3)
        case "hold" if world.runtime.holding:
            await world.release()
        case "hold":
            world.runtime.holding = True
        case "switch":
            expected.collect(world.now)
            expected.enabled = not expected.enabled
            await world.call("task start" if expected.enabled else "task stop", id=task)
        case "edit":
            expected.collect(world.now)
            timing = random_timing(rng)
            if "cron" in expected.timing:
                expected.anchor = world.now + timedelta(seconds=2)
            expected.timing = timing
            await world.call("task update", id=task, **timing)
        case "pause" if rng.random() < 0.4:
            await world.call("resume")
        case "pause":
            until = (world.now + span).isoformat()
            await world.call("pause", tag=rng.choice(["a", None]), until=until)
        case "hand" if (await world.task(task))["executionState"] == "idle":
            await world.call("task run-now", id=task)


@pytest.mark.parametrize("seed", range(12))
async def test_each_slot_is_accounted_for_exactly_once(tmp_path, database_url, seed):
    rng = random.Random(f"{seed} {database_url is None}")
    async with open_world(tmp_path, database_url, BEFORE_THE_CLOCKS_GO_BACK) as world:
        world.configure("max_concurrent_runs = 2")
        tasks = dict([await add_task(world, rng) for _ in range(3)])
        for _ in range(40):
            await take_a_step(world, rng, tasks)
            running = [
                job.run.task_id for job in world.runtime.jobs if job.run.id in world.runtime.held
            ]
            assert len(set(running)) == len(running) <= 2
        await world.release()

        executed = [job.run.id for job in world.runtime.jobs]
        assert len(set(executed)) == len(executed) > 0
        for task, expected in tasks.items():
            expected.collect(world.now)
            await world.call("task stop", id=task)
            accounted = []
            for run in await world.runs(task):
                assert run["status"] not in ("queued", "running")
                assert (run["startedAt"] is not None) == (run["id"] in executed)
                if run["cause"] != "manual":
                    first = datetime.fromisoformat(run["scheduledAt"])
                    last = datetime.fromisoformat(run["through"] or run["scheduledAt"])
                    covered = [slot for slot in expected.slots if first <= slot <= last]
                    assert len(covered) == run["count"], run
                    accounted += covered
            assert sorted(accounted) == sorted(expected.slots)
