import pytest

from wakeful.domain.token import Token
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables.task_batches import Provenance
from wakeful.operations.declare import Call
from wakeful.operations.taskfiles.batches import Batches
from wakeful.operations.tasks.authoring import AddTask

pytestmark = pytest.mark.anyio


def wanted(key, **fields):
    return AddTask(**{"name": key, "script": "true", "every": "1h", "tz": "UTC"} | fields)


async def store(world, *batch):
    """The task named `off` is not enabled."""
    call, batches = Call(world.services, None, True), world.services[Batches]
    tasks = await batches.check_all(call, batch)
    added = [Provenance("peer", it.spec.name, it.id, {}) for it in tasks]
    await batches.store_all(call, "peer", [(it, it.spec.name != "off") for it in tasks], added)
    return tasks


async def test_stored_tasks_run_and_their_source_outlives_them(world):
    on, off = await store(world, wanted("on", tags=["a"]), wanted("off"))
    await world.live_for("1m")
    assert [run["status"] for run in await world.runs(on.id)] == ["completed"]
    assert len((await world.call("task list", tag="a", all=True))["items"]) == 1
    await world.call("task delete", id=on.id)
    known = await world.services[Ledger].read(lambda tx: tx.provenance.of("peer"))
    assert {key: (it.task_id, it.status) for key, it in known.items()} == {
        "on": (on.id, None),
        "off": (off.id, "todo"),
    }


async def test_a_key_that_is_taken_stores_none_of_the_batch(world):
    await store(world, wanted("a"))
    with pytest.raises(WakefulError, match="meanwhile"):
        await store(world, wanted("b"), wanted("a"))
    assert [it["name"] for it in (await world.call("task list", all=True))["items"]] == ["a"]


async def test_each_is_checked_as_task_add_checks_it(world):
    token = Token(name="ci", scopes=["tasks"], created_at=world.now)
    batch = [wanted("a", secrets=["KEY"]), wanted("b", every="0s"), wanted("c", profile="nobody")]
    call = Call(world.services, None, True, token)
    *refused, good = await world.services[Batches].check_all(call, [*batch, wanted("d")])
    assert [it.code for it in refused] == ["forbidden", "interval_too_short", "profile_not_found"]
    assert good.spec.confined
