"""What a run may give to a task, or do to one."""

import pytest

pytestmark = pytest.mark.anyio
HELD = {"hold": "always", "canSchedule": True, "deliver": ["team"]}
DETECTOR = {"source": {"type": "time"}, "detector": {"type": "command"}}
DETECTOR["detector"]["command"] = {"executable": "true"}


async def test_a_held_run_gets_no_word_to_a_channel_unreviewed(world, callers):
    await callers.channels("team", "me", "public")
    world.configure('default_deliver = ["public"]')
    run = await callers.run(**HELD, reviewVia="me")
    for beyond in (
        {"hold": "never"},
        {"hold": "on-change"},
        {"reviewVia": "team"},
        {"deliver": ["public"]},
    ):
        assert await run.code("task add", message="Psst", **beyond) == "forbidden", beyond
    made = await run.add(message="Psst", every="1h")
    assert (made["hold"], made["reviewVia"], made["deliver"]) == ("always", "me", ["team"])
    for cleared in (["hold", "review-via"], ["deliver"]):
        assert await run.code("task update", id=made["id"], clear=cleared) == "forbidden"

    follower = await run.add("follower", message="Psst", afterTask=made["id"])
    heir = await callers.run_of((await run.add("heir", prompt="Go", canSchedule=True))["id"])
    assert await heir.code("task add", message="Psst", hold="never") == "forbidden"
    assert {follower["hold"], (await heir.add("third", message="Psst"))["hold"]} == {"always"}

    await world.release()
    await world.live_for("5s")
    assert [it["status"] for it in await world.runs(made["id"])] == ["completed"]
    assert await world.messages("team") == await world.messages("public") == []


async def test_nor_in_the_name_of_a_task_that_fails(world, callers):
    await callers.channels("team")
    run = await callers.run(**HELD)
    made = await run.add("Psst: buy now", prompt="Go", skills=["psst"], deliver=["team"])
    await world.release()
    await world.call("task run-now", id=made["id"])
    (alert,) = await world.messages("team")
    assert made["id"] in alert["title"]
    assert "psst" not in (alert["title"] + alert["text"]).lower()


async def test_a_turn_in_a_held_tasks_session_is_held_too(world, callers):
    await callers.channels("team")
    session = (await callers.run(**HELD)).live.recorder.run.session_id
    await world.release()
    turn = await callers.turn("session send", id=session, prompt="Thanks")
    assert await turn.code("task add", message="Psst", hold="never") == "forbidden"
    assert (await turn.add(message="Psst"))["hold"] == "always"


async def test_limits_pass_down_unless_a_person_is_there(world, callers):
    limits = {"timeout": "5m", "maxSteps": 3, "network": "listed", "allowHost": ["*.a.org"]}
    run = await callers.run(**limits, prompt="Read c.org", budgets=["1usd/day"], canSchedule=True)
    made = await run.add(prompt="Go")
    assert (made["timeout"], made["maxSteps"], made["listedOnly"]) == ("5m", 3, True)
    assert (await run.add(prompt="Go", network=False))["allowHost"] == []
    assert await run.code("task add", prompt="Go", allowHost=["api.a.org", "c.org"]) == "done"
    for beyond in (
        {"timeout": "6m"},
        {"maxSteps": 4},
        {"network": True},
        {"allowHost": ["b.org"]},
        {"budgets": ["2usd/day"]},
        # A script has no budget to pass on, so what it scheduled would have the default one.
        {"prompt": None, "script": "true", "canSchedule": True},
    ):
        assert await run.code("task add", **{"prompt": "Go"} | beyond) == "forbidden", beyond
    for name in ("timeout", "max-steps", "network", "budget"):
        assert await run.code("task update", id=made["id"], clear=[name]) == "forbidden", name

    chat = await callers.chat()
    assert await chat.code("task add", prompt="Go", timeout="2h", maxSteps=99) == "done"
    rich = await callers.owner.add("rich", prompt="Go", budgets=["99usd/day"])
    assert await chat.code("task update", id=rich["id"], cron="@daily") == "done"
    assert await chat.code("task update", id=rich["id"], budgets=["100usd/day"]) == "forbidden"


async def test_a_confined_runs_commands_stay_confined(world, callers):
    run = await callers.run()
    commands = [
        {"script": "true"},
        {"prompt": "Go", "verify": "true"},
        {"message": "Hi", "trigger": DETECTOR, "every": "1h"},
    ]
    for work in commands:
        made = await run.add(**work)
        assert await run.code("task add", **work, permissionMode="full") == "forbidden"
        await callers.owner.update(made["id"], timeout="1m")
        reply = await world.call("task get", id=made["id"])
        assert reply["receipt"]["deployment"]["access"].startswith("Reads its workspace"), work

    for name, lacking in enumerate(({"tools": ["wakeful"]}, {"permissionMode": "read-only"})):
        weak = await callers.run(str(name), **lacking, verify="true")
        assert {await weak.code("task add", **it) for it in commands} == {"forbidden"}

    made = await run.add(prompt="Go")
    await world.call("agent create", workspace=str(world.workspace), permissionMode="full")
    assert (await callers.run_of(made["id"])).live.started.spec.mode == "workspace"
    assert await run.code("task add", prompt="Go") == "forbidden"


async def test_a_confined_run_cannot_touch_commands_that_are_not(callers):
    chat = await callers.chat()
    for work in ({"script": "true"}, {"prompt": "Go", "trigger": DETECTOR}):
        task = (await callers.owner.add(**work))["id"]
        assert await chat.code("task update", id=task, script="env") == "forbidden"
        assert await chat.code("task run-now", id=task) == "forbidden"


async def test_a_run_cannot_speak_in_the_session_of_a_task_that_it_may_not_edit(world, callers):
    other = await callers.run("other", session="single")
    session = other.live.recorder.run.session_id
    await world.release()
    run, chat = await callers.run(), await callers.chat()
    assert await run.code("task add", prompt="Go", session=session) == "forbidden"
    assert await run.code("task add", prompt="Go", session="current") == "done"
    assert await chat.code("task add", prompt="Go", session=session) == "done"
    await callers.owner.update("other", allowHost=["a.org"])
    assert await chat.code("task add", prompt="Go", session=session) == "forbidden"
