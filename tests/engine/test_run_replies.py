"""What `run get` says beside the run itself."""

import pytest

from tests.support.model_server import error, report

pytestmark = pytest.mark.anyio


async def reply_of(world, task, **more):
    made = (await world.call("task run-now", id=task, **more))["run"]["id"]
    return await world.call("run get", id=made)


@pytest.mark.long
async def test_a_run_that_got_no_reply_is_no_change_of_model(agent_world, model):
    task = await agent_world.add(script=None, prompt="Hi")
    model.script(report(), error(400), report())
    assert [(await reply_of(agent_world, task))["changes"] for _ in range(3)] == [[], [], []]
    await agent_world.call("task update", id=task, model="local:other")
    [change] = (await reply_of(agent_world, task))["changes"]
    assert change == "the model changed from local:scripted to local:other"


async def test_a_trials_reading_names_its_target_but_no_secret(world):
    await world.call("secret set", name="KEY", value="hunter22")
    task = await world.add(watchCommand="echo tea # hunter22")
    [reading] = (await reply_of(world, task, noDeliver=True))["evidence"]
    assert reading["handoff"]["summary"] == "echo tea # [secret]: all that the watch reads now"


async def test_why_a_run_was_blocked_is_stored_to_be_translated_with_no_secret(world):
    await world.call("secret set", name="KEY", value="hunter22")
    (gone := world.workspace / "hunter22").mkdir()
    task = await world.add(workspace=str(gone))
    gone.rmdir()
    run_id = (await reply_of(world, task))["run"]["id"]
    why = (await world.engine.ledger.read(lambda tx: tx.runs.get(run_id))).error.message
    assert why.template.startswith("The workspace {workspace} is not a folder.")
    assert why.params["workspace"] == str(world.workspace / "[secret]")
