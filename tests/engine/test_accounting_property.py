"""Random schedules, downtime, edits and crashes: each slot is accounted for exactly once.

The slots to expect are worked out here by brute force, with none of the engine's arithmetic.
"""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.world import open_world

pytestmark = pytest.mark.anyio

moment = datetime.fromisoformat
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
            return [time for time in minutes if CRONS[cron](time.astimezone(ZONE))]
        every = int(self.timing["every"][:-1]) * MINUTE
        grid = (self.anchor + n * every for n in range((through - self.anchor) // every + 1))
        return [slot for slot in grid if slot > after]

    def _active(self, slot):
        return not self.hours or self.hours[0] <= slot.astimezone(ZONE).hour < self.hours[1]


def random_timing(rng):
    if rng.random() < 0.5:
        return {"cron": rng.choice(list(CRONS))}
    return {"every": f"{rng.choice([17, 45, 60, 180])}m"}


async def add_task(world, rng, action):
    expected = Expected(rng, world.now)
    task = await world.add(
        **action,
        **expected.timing,
        tz=ZONE.key,
        activeHours=expected.hours and "{}:00-{}:00".format(*expected.hours),
        missed=rng.choice(["once", "skip", "all"]),
        grace=rng.choice([None, "1h"]),
        jitter=rng.choice([None, "10m"]),
        tags=[rng.choice("ab")],
    )
    return task, expected


async def take_a_step(world, rng, tasks, stretches):
    task, expected = rng.choice(list(tasks.items()))
    span = timedelta(seconds=rng.randrange(1, 7200))
    steps = ["sleep", "crash", "hold", "switch", "edit", "pause", "hand", "snooze"]
    match rng.choice(["live"] * 4 + steps):
        case "live":
            await world.live_for(span)
        case "sleep" | "crash" as absence:
            # A slot that is waiting out its jitter is not due yet, and can still be missed.
            stretches["down"].append([world.now - 10 * MINUTE, world.now + span * 3])
            await (world.jump if absence == "sleep" else world.crash)(span * 3)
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
            end_pauses(world.now, stretches["a"] + stretches[None])
            await world.call("resume")
        case "pause":
            tag, until = rng.choice(["a", None]), world.now + span
            end_pauses(world.now, stretches[tag])
            stretches[tag].append([world.now, until])
            await world.call("pause", tag=tag, until=until.isoformat())
        case "snooze" if expected.enabled:
            await world.call("task snooze", id=task, until=(world.now + span).isoformat())
            stretches.setdefault(task, []).append([world.now - 10 * MINUTE, world.now + span])
        case "hand" if (await world.task(task))["executionState"] == "idle":
            await world.call("task run-now", id=task)


def end_pauses(now, pauses):
    for pause in pauses:
        pause[1] = min(pause[1], now)


def within(time, stretches):
    return any(start <= time <= end for start, end in stretches)


def check_reason(run, covered, task, runs, stretches):
    """A row must not only be there: what it says must be true."""
    pauses = stretches[None] + stretches["a"] * ("a" in task["tags"])
    code, first = (run["error"] or {}).get("code"), covered[0]
    snoozes = stretches.get(task["id"], [])
    if code == "snoozed":
        assert within(first if run["through"] else moment(run["finishedAt"]), snoozes), run
    if task["message"] and within(min(covered), snoozes):  # It may have been put off.
        return
    if run["status"] == "missed" or run["cause"] == "catch-up":
        assert all(within(slot, stretches["down"]) for slot in covered), run
    if code == "paused":
        assert within(first if run["through"] else moment(run["finishedAt"]), pauses), run
    if run["startedAt"]:
        assert not any(start < first < end for start, end in pauses), run
    if run["status"] == "missed" and task["missed"] != "skip" and not task["grace"]:
        later = [
            it for it in runs if it["cause"] != "manual" and it["scheduledAt"] > run["through"]
        ]
        assert later, f"nothing caught up with {run}"
        assert later[0]["cause"] == "catch-up" or later[0]["status"] == "skipped", run
    if run["cause"] == "schedule" and not run["through"] and not task["jitter"]:
        earlier = [it for it in runs if it["scheduledAt"] < run["scheduledAt"] and it["startedAt"]]
        assert all(moment(it["finishedAt"]) <= first for it in earlier), f"{run} overlapped"


@pytest.mark.parametrize("seed", range(6))
async def test_each_slot_is_accounted_for_exactly_once(tmp_path, database_url, seed):
    rng = random.Random(f"{seed} {database_url is None}")
    async with open_world(tmp_path, database_url, BEFORE_THE_CLOCKS_GO_BACK) as world:
        world.configure("max_concurrent_runs = 2")
        action = {"script": None, "message": "Remember"} if seed % 2 else {}
        tasks = dict([await add_task(world, rng, action) for _ in range(3)])
        stretches = {"down": [], "a": [], None: []}
        for _ in range(40):
            await take_a_step(world, rng, tasks, stretches)
            running = [
                job.run.task_id for job in world.runtime.jobs if job.run.id in world.runtime.held
            ]
            assert len(set(running)) == len(running) <= 2
        await world.release()

        executed = [job.run.id for job in world.runtime.jobs]
        assert len(set(executed)) == len(executed) > 0
        for task, expected in tasks.items():
            expected.collect(world.now)
            stopped = (await world.call("task stop", id=task))["task"]
            accounted, runs = [], await world.runs(task)
            for run in runs:
                assert run["status"] not in ("queued", "running")
                assert (run["startedAt"] is not None) == (run["id"] in executed)
                if run["cause"] != "manual":
                    first = moment(run["scheduledAt"])
                    last = moment(run["through"] or run["scheduledAt"])
                    covered = [slot for slot in expected.slots if first <= slot <= last]
                    assert len(covered) == run["count"], run
                    check_reason(run, covered, stopped, runs, stretches)
                    accounted += covered
            assert sorted(accounted) == sorted(expected.slots)
