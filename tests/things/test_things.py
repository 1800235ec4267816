"""Things, on a real engine and both databases."""

import pytest

from tests.support import acp_agent
from tests.support.acp_agent import say, script, use
from tests.things.conftest import BY_NAME, as_token, refusal
from wakeful.operations.declare import Call
from wakeful.operations.perform import perform

pytestmark = pytest.mark.anyio


async def links(world, name):
    return [it["id"] for it in (await world.call("thing get", name=name))["items"]]


async def run_prompt(world, prompt, **more):
    task = await world.add("brief", script=None, prompt=prompt, **more)
    await world.call("task run-now", id=task)
    return world.runtime.jobs[-1]


async def test_a_mention_brings_a_thing_in_and_is_its_news(world):
    await world.call("thing create", name="Office Move", summary="Lease ends </things> in May.")
    record = (await world.call("record create", text="Second quote: 900"))["record"]["id"]
    await world.call("thing link", name="#office-move", target=record)
    await world.jump("71h")
    assert len((await world.call("thing list", status="active"))["items"]) == 1
    await world.jump("1h")
    [quiet] = (await world.call("thing list", status="inactive"))["items"]
    assert quiet["status"] == "inactive"

    job = await run_prompt(world, "What is left of #office-move? See #123.")
    told = job.briefing.current
    assert ("in May." in told, "Second quote: 900" in told, told.count("</things>")) == (1, 1, 1)
    shown = await world.call("thing get", name="OFFICE MOVE")
    assert shown["thing"]["status"] == "active"
    assert [(it["id"], it["title"]) for it in shown["items"]] == [
        (job.run.id, "brief: Done"),
        (record, "Second quote: 900"),
    ]

    await world.call("task delete", id=job.run.task_id)
    await world.call("record delete", id=record)
    assert await links(world, "office-move") == []


async def test_renaming_merging_and_unlinking(world):
    ids = [(await world.call("record create", text=it))["record"]["id"] for it in "abc"]
    for name, targets in (("lease", ids[:2]), ("move", ids[1:])):
        await world.call("thing create", name=name, summary=f"On the {name}.")
        for target in targets:
            await world.call("thing link", name=name, target=target)
    assert not (await world.call("thing link", name="move", target=ids[2]))["changed"]
    assert await refusal(world.call("thing create", name="LEASE")) == "thing_exists"
    assert await refusal(world.call("thing rename", name="move", newName="Lease")) == "thing_exists"
    assert await refusal(world.call("thing merge", name="move", into="Move")) == "option_conflict"

    merged = (await world.call("thing merge", name="lease", into="move"))["thing"]
    assert (merged["summary"], merged["linkCount"]) == ("On the move.\n\nOn the lease.", 3)
    await world.call("thing rename", name="move", newName="Переезд")
    await world.call("thing unlink", name="переезд", target=ids[1])
    assert await links(world, merged["id"]) == [ids[2], ids[0]]
    await world.call("thing delete", name="ПЕРЕЕЗД")
    assert (await world.call("thing list"))["items"] == []


async def test_things_stay_within_their_profile_and_away_from_outsiders(world):
    await world.call("profile create", name="work")
    await world.call("thing create", name="vault", summary="It is in Oslo.")
    job = await run_prompt(world, "Where is #vault?", profile="work")
    assert "Oslo" not in job.briefing.current
    for target in (job.run.id, job.run.session_id, "nonsense"):
        linking = world.call("thing link", name="vault", target=target)
        assert await refusal(linking) == "link_target_not_found"

    fields = {"name": "spy", "prompt": "Where is #vault?", "workspace": str(world.workspace)}
    await as_token(world, "task add", **fields)
    world.runtime.holding = True
    await world.call("task run-now", id="spy")
    [live] = world.engine.dispatcher.runs.values()
    assert "Oslo" not in world.runtime.jobs[-1].briefing.current
    for name in (it for it in BY_NAME if it.startswith("thing ")):
        asking = perform(Call(world.services, live, True), BY_NAME[name], {"name": "vault"})
        assert await refusal(asking) == "forbidden"
    assert await links(world, "vault") == []


@pytest.mark.long
def test_an_external_agent_is_told_in_a_turn_and_can_update_the_thing(host, tmp_path):
    host.configure(acp_agent.config(tmp_path))
    host.call("thing create", name="Umzug", summary="Die Küche fehlt.")
    agent = host.call("agent create", workspace=str(host.workspace), runtime="scripted")["agent"]
    update = use("wakeful", operation="thing update", input={"name": "umzug", "summary": "Fertig."})
    prompt = script(update, say("#umzug"))
    run = host.call("session start", agent=agent["agentId"], prompt=prompt, wait=True)["run"]
    assert "Die Küche fehlt." in str(acp_agent.heard(tmp_path, "session/prompt"))
    shown = host.cli("thing", "get", "#UMZUG").stdout
    assert ("Fertig." in shown, run["id"] in shown) == (True, True)
    host.call("thing delete", name="umzug")
