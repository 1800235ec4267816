"""What a run is told: when the last one began, what was sent, and where it stands."""

import os
import re
import subprocess

import pytest

from tests.support.model_server import call, error, report
from tests.support.receivers import reply
from wakeful.domain.run import Outcome, Result, RunStatus
from wakeful.engine.preparing.situation import LONGEST_RESULT, RESULTS_BUDGET
from wakeful.engine.upkeep.retention import Retention

pytestmark = pytest.mark.anyio

AGENT = {"script": None, "prompt": "Tell me"}


def said(output, status="success", **more):
    return Outcome(RunStatus.COMPLETED, Result(status=status, summary="Done"), output, **more)


async def run(world, task, outcome, **more):
    """An hour later."""
    await world.live_for("1h")
    world.runtime.outcome = outcome
    return (await world.call("task run-now", id=task, **more))["run"]["id"]


async def next_job(world, task):
    await run(world, task, said(""), noDeliver=True)
    return world.runtime.jobs[-1]


async def add(world, channels=True, **more):
    await world.call("channel add", name="phone", url=f"file://{world.workspace}/phone")
    return await world.add(**AGENT, deliver=["phone" if channels else "none"], **more)


@pytest.mark.parametrize("channels", [True, False])
async def test_trials_and_failures_move_nothing_and_a_quiet_run_only_the_time(world, channels):
    task = await add(world, channels)
    items = "\n".join(f"Item {n}: {'word ' * 40}." for n in range(25))
    await run(world, task, said(items))
    await run(world, task, said("UNTOLD"), noDeliver=True)
    await run(world, task, said("UNTOLD", "failure"))
    await run(world, task, Outcome.of(RunStatus.FAILED, "timeout", "Too long."))
    job = await next_job(world, task)
    assert job.last_run.started_at.hour == 1
    assert job.env["WAKEFUL_LAST_SUCCESS_AT"] == "2027-03-01T01:00:00.000Z"
    assert job.env["WAKEFUL_LAST_RUN_AT"] == "2027-03-01T04:00:00.000Z"

    await run(world, task, said("UNTOLD", notifies=False))
    await run(world, task, said("NO_REPLY"))
    world.configure("keep_runs = 1")
    await world.services[Retention].prune()
    job = await next_job(world, task)
    assert job.last_run.started_at.hour == 7
    assert f'<sent at="Mon 2027-03-01 01:00 UTC">\n{items}\n</sent>' in job.briefing.current
    assert job.briefing.current.count("<sent") == 1


async def test_only_a_draft_as_it_was_approved_counts_as_told(world):
    task = await add(world, hold="always", deliverWhen="change")
    first = await run(world, task, said("UNTOLD at first"))
    await world.call("delivery approve", id=first, body="As edited")
    await world.call("delivery reject", id=await run(world, task, said("UNTOLD again")))
    assert (await next_job(world, task)).last_run.id == first
    again = await run(world, task, said("UNTOLD again"))
    assert (await world.call("delivery get", id=again))["delivery"]["status"] == "held"
    current = (await next_job(world, task)).briefing.current
    assert ("As edited" in current, "UNTOLD" in current) == (True, False)


async def test_a_result_that_never_arrived_is_not_told(world, receiver):
    await world.call("channel add", name="gone", url=receiver.url)
    task = await world.add(**AGENT, deliver=["gone"])
    receiver.default = reply(410)
    await run(world, task, said("UNTOLD"))
    assert "UNTOLD" not in (await next_job(world, task)).briefing.current


async def test_results_are_whole_newest_first_and_within_a_budget(world):
    task = await add(world)
    for letter in "abc":
        await run(world, task, said(letter * (RESULTS_BUDGET // 2 - 10) + "</sent>"))
    current = (await next_job(world, task)).briefing.current
    assert 0 < current.index("cccc") < current.index("bbbb")
    assert ("aaaa" in current, current.count("</sent>")) == (False, 2)
    await run(world, task, said("d" * 1_000_000))
    current = (await next_job(world, task)).briefing.current
    assert "[Cut." in current
    assert len(current) < LONGEST_RESULT + 1000


@pytest.mark.long
async def test_a_continuing_session_pays_once_for_each_result(agent_world, model):
    task = await agent_world.add(**AGENT, session="single")
    news = "Grüße, " + "and more " * 30 + "end."
    model.script(report(output=news), report(notify=False), report(notify=False))
    for _ in range(3):
        await agent_world.call("task run-now", id=task)
    assert str(model.requests[-1].body).count(news) == 1
    assert "[as above]" in model.requests[-1].user_messages[-1]


@pytest.mark.long
async def test_the_agent_knows_where_it_stands(agent_world, model):
    world = agent_world
    git = ["git", "-C", world.workspace, "-c", "user.name=T", "-c", "user.email=t@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    task = await add(world, hold="always", worktree=True, verify="test -d .", tz="Asia/Shanghai")
    await world.add("publish", afterTask=task)
    made = (await world.call("task run-now", id=task))["run"]["id"]
    await world.call("task run-now", id=task, noDeliver=True)
    real, trial = (request.prompt for request in model.requests)
    for words in (
        *("as Markdown, to phone (", "the task publish", "is held until", "test -d ."),
        *(f"branch wakeful/{made}", "notebook set"),
    ):
        assert words in real
    assert ("trial" in real, "is a trial" in trial) == (False, True)
    assert "Last run: Mon 2027-03-01 08:00 CST (2027-03-01T00:00:00Z)" in trial


@pytest.mark.long
async def test_say_hi_is_a_small_request(agent_world, model):
    await agent_world.call("task run-now", id=await add(agent_world))
    assert len(model.requests[0].raw) < 4200  # The product's limit is 5,000.


@pytest.mark.long
async def test_help_lists_only_what_the_run_may_call(agent_world, model):
    async def offered(trial=False, **more):
        model.script(call("wakeful", operation="help"), error(400))
        task = await agent_world.add(**AGENT, **more)
        await agent_world.call("task run-now", id=task, noDeliver=trial)
        return {line.partition(":")[0] for line in model.requests[-1].tool_results[0].splitlines()}

    plain, free = await offered(), await offered(aiCanExit=True, canSchedule=True)
    assert {"notebook set", "memory add", "task add", "task stop"} <= plain
    enabling = {"run", "start", "rerun", "snooze", "run-now", "check-now", "reset-checkpoint"}
    assert free - plain == {"task exit", *(f"task {it}" for it in enabling)}
    assert not {it for it in free if it.startswith("goal")}
    assert {"task add", "task stop"} <= plain - await offered(trial=True)


@pytest.mark.long
async def test_a_run_has_its_tasks_zone(agent_world, model):
    world, zone = agent_world, {"tz": "Asia/Shanghai"}
    await world.jump("20h")  # It is Tuesday there.
    for env, offset in (({}, "+0800"), ({"TZ": "Asia/Tokyo"}, "+0900")):
        task = await world.add(script="date +%z", env=env, **zone)
        made = (await world.call("task run-now", id=task))["run"]["id"]
        assert (await world.call("run get", id=made))["run"]["output"].strip() == offset
    watch = await world.add(watchCommand="date +%z", **zone)
    assert (await world.task(watch))["triggerState"]["lastReading"]["text"] == "+0800"

    asked = {"at": "tomorrow 09:00", "origin": {"zone": "UTC"}}
    model.script(call("wakeful", operation="task preview", input=asked))
    await world.call("task run-now", id=await world.add(**AGENT, **zone))
    assert "2027-03-03T01:00:00.000Z" in model.requests[-1].tool_results[0]


@pytest.mark.long
async def test_the_readmes_task_misses_no_commit_and_repeats_none(agent_world, model):
    """The scripted agent knows only what its request says, as a real one does."""
    world = agent_world
    git = ["git", "-C", world.workspace, "-c", "user.name=T", "-c", "user.email=t@example.org"]

    async def commit_then_wait(subject, duration):
        await world.live_for("1h")
        env = {"GIT_COMMITTER_DATE": world.now.isoformat(), "PATH": os.environ["PATH"]}
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", subject], env=env, check=True)
        await world.live_for(duration)

    def agent(request):
        if not request.tool_results:
            since = re.search(r"Last run: .*\((.*Z)\)", request.prompt)
            return call("shell", command=f"git log --since={since[1] if since else '1980-01-01'}")
        subjects = re.findall(r"commit-\w+", request.tool_results[0])
        return report(output=" ".join(subjects) or "Nothing new", notify=bool(subjects))

    subprocess.run([*git, "init", "-q"], check=True)
    model.default = agent
    await world.call("channel add", name="phone", url=f"file://{world.workspace}/.git/phone")
    prompt = "Look at this repository and tell me what changed since the last run"
    task = await world.add(script=None, prompt=prompt, cron="0 8 * * mon-fri", deliver=["phone"])
    await commit_then_wait("commit-a", "8h")  # Monday's run.
    await commit_then_wait("commit-b", "1h")
    await world.call("task run-now", id=task, noDeliver=True)
    model.script(agent, error(400))
    await commit_then_wait("commit-c", "22h")  # Tuesday's fails.
    await commit_then_wait("commit-d", "2d")  # Wednesday's works, and Thursday's is quiet.
    await commit_then_wait("commit-e", "23h")
    results = [it["text"] for it in await world.messages("phone") if it["kind"] == "result"]
    assert results == ["commit-a", "commit-d commit-c commit-b", "commit-e"]
    assert [run["status"][0] for run in await world.runs(task)] == list("ccfccc")
