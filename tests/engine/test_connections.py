"""The hosts that a run reached or was refused, and what the owner does about the refused."""

import random

import pytest

from tests.support.world import SUCCESS
from wakeful.config.masking import Masker
from wakeful.domain.connections import MOST_OF_EACH, Connection, with_connection
from wakeful.domain.run import Outcome, RunStatus
from wakeful.errors import WakefulError
from wakeful.operations.callers.access import scopes_for
from wakeful.operations.catalog import all_operations

pytestmark = pytest.mark.anyio


async def add_agent(world, name="task", **choices):
    return await world.add(name, script=None, prompt="Work", **choices)


async def connect(world, operation, *, reached=(), refused=(), **fields):
    """Start a run by this operation, have it meet these hosts, and give its id."""
    world.runtime.holding = True
    await world.call(operation, **fields)
    job = world.runtime.jobs[-1]
    job.record.mask = Masker(["Hunter2Secret"])
    for hosts, allowed in ((reached, True), (refused, False)):
        for host in hosts:
            job.record.note_connection(host, allowed)
    world.runtime.release()
    await world.rest()
    return job.run.id


async def test_a_run_keeps_each_host_once_and_without_its_secrets(world):
    task = await add_agent(world)
    refused = ["hunter2secret.evil.example", "x" * 1000, "nul\0.example"]
    run = await connect(world, "task run-now", id=task, reached=["pypi.org"] * 3, refused=refused)
    await world.crash("1s")
    assert (await world.call("run get", id=run))["run"]["connections"] == [
        {"host": "pypi.org", "allowed": True},
        {"host": "[secret].evil.example", "allowed": False},
        {"host": "x" * 260, "allowed": False},
        {"host": "nul\0.example", "allowed": False},
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_refusal_survives_a_flood_of_allowed_and_made_up_hosts(seed):
    real = Connection(host="api.needed.example", allowed=False)
    flood = [
        *(Connection(host=f"site{n}.example", allowed=True) for n in range(150)),
        *(Connection(host=f"{n}.evil{n % 3}.example", allowed=False) for n in range(150)),
        real,
    ]
    random.Random(seed).shuffle(flood)
    known = []
    for connection in flood:
        known = with_connection(known, connection)
    assert real in known
    assert len(known) == 2 * MOST_OF_EACH


async def waiting(world):
    overview = await world.call("task overview")
    assert overview["counts"]["refusals"] == len(overview["refusals"])
    return {it["name"]: [host["host"] for host in it["hosts"]] for it in overview["refusals"]}


async def test_a_refusal_waits_until_a_run_succeeds_without_it(world):
    task = await add_agent(world)
    await connect(world, "task run-now", id=task, reached=["pypi.org"], refused=["a.test"])
    world.runtime.outcome = Outcome.of(RunStatus.FAILED, "model_error", "Down")
    await connect(world, "task run-now", id=task, refused=["b.test"])
    await world.call("task dismiss", id=task)
    assert await waiting(world) == {"task": ["b.test", "a.test"]}
    world.runtime.outcome = SUCCESS
    await connect(world, "task run-now", id=task, refused=["b.test"])
    assert await waiting(world) == {"task": ["b.test"]}
    await connect(world, "task run-now", id=task)
    assert await waiting(world) == {}


async def test_a_dismissed_host_stays_dismissed(world):
    task = await add_agent(world)
    await connect(world, "task run-now", id=task, refused=["ads.test"])
    assert (await world.call("task dismiss", id=task, refusals=True))["changed"]
    await connect(world, "task run-now", id=task)
    await connect(world, "task run-now", id=task, refused=["ads.test", "new.test"])
    assert await waiting(world) == {"task": ["new.test"]}


async def test_allowing_adds_to_the_list_and_any_grant_ends_the_wait(world):
    task = await add_agent(world, allowHost=["old.test"])
    refused = ["a.test", "b.test:8443", "10.0.0.5:80", "c.test"]
    await connect(world, "task run-now", id=task, refused=refused)
    allowed = await world.call("task allow-host", id=task, host=" HTTPS://A.test/x")
    assert allowed["allowHost"] == (await world.task(task))["allowHost"] == ["a.test", "old.test"]
    assert await waiting(world) == {"task": refused[1:]}
    await world.call("task update", id=task, prompt="Ask https://b.test:8443", allowHost=["*"])
    assert await waiting(world) == {"task": ["10.0.0.5:80"]}
    await world.call("task archive", id=task)
    assert await waiting(world) == {}


async def test_a_pasted_private_url_opens_only_its_port(world):
    task = await add_agent(world, allowHost=["http://localhost/app", "https://a.test/"])
    allowed = await world.call("task allow-host", id=task, host="https://10.0.0.5/8")
    assert allowed["allowHost"] == ["10.0.0.5:443", "a.test", "localhost:80"]


async def test_only_one_well_formed_host_is_offered_as_a_grant(world):
    task = await add_agent(world)
    odd = ["*", "*.test", "-x.test", "a.test,b.test", "a.test/<b>", "[", "hunter2secret.test"]
    await connect(world, "task run-now", id=task, refused=[*odd, "[fd00::1]:80"])
    [refusal] = (await world.call("task refusals", id=task))["items"]
    assert [it for it in refusal["hosts"] if it["grantable"]] == [
        {"host": "[fd00::1]:80", "grantable": True, "private": True}
    ]


@pytest.mark.parametrize(
    ("choices", "host", "code"),
    [
        ({}, "a b", "host_invalid"),
        ({}, " ", "host_invalid"),
        ({}, "10.0.0.0/8", "host_invalid"),
        ({"allowHost": [f"h{n}.test" for n in range(200)]}, "a.test", "host_invalid"),
        ({"network": False}, "a.test", "permission_mode_conflict"),
        ({"script": "true", "prompt": None}, "a.test", "option_conflict"),
    ],
)
async def test_a_grant_that_could_not_work_is_refused(world, choices, host, code):
    task = await world.add(**{"script": None, "prompt": "Work"} | choices)
    with pytest.raises(WakefulError) as refusal:
        await world.call("task allow-host", id=task, host=host)
    assert refusal.value.code == code


async def test_a_session_is_granted_by_itself_and_a_bound_task_through_it(world):
    await world.call("agent create", workspace=str(world.workspace))
    await connect(
        world, "session start", agent=str(world.workspace), prompt="Hi", refused=["a.test"]
    )
    session = world.runtime.jobs[-1].run.session_id
    await connect(world, "session send", id=session, prompt="Why not?")
    task = await add_agent(world, session=session)
    await connect(world, "task run-now", id=task, refused=["a.test", "b.test"])
    assert await waiting(world) == {"Hi": ["a.test"], "task": ["a.test", "b.test"]}

    await world.call("session allow-host", id=session, host="a.test")
    assert await waiting(world) == {"task": ["b.test"]}
    await world.call("task allow-host", id=task, host="b.test")
    await connect(world, "task run-now", id=task)
    assert world.runtime.jobs[-1].spec.allow_host == ["a.test", "b.test"]

    await connect(world, "session send", id=session, prompt="More", refused=["c.test"])
    await world.call("session dismiss", id=session)
    await connect(world, "session send", id=session, prompt="More", refused=["c.test", "d.test"])
    assert await waiting(world) == {"Hi": ["d.test"]}
    await world.jump("8d")
    assert await waiting(world) == {}


async def test_a_turn_in_a_tasks_session_is_granted_through_the_task(world):
    task = await add_agent(world)
    await connect(world, "task run-now", id=task)
    session = world.runtime.jobs[-1].run.session_id
    await connect(world, "session send", id=session, prompt="And?", refused=["a.test"])
    await world.call("session allow-host", id=session, host="a.test")
    assert ((await world.task(task))["allowHost"], await waiting(world)) == (["a.test"], {})
    await connect(world, "session send", id=session, prompt="And?", refused=["b.test"])
    await world.call("task delete", id=task)
    assert await waiting(world) == {}


@pytest.mark.parametrize("name", ["task allow-host", "session allow-host", "session dismiss"])
def test_only_an_admin_decides(name):
    [operation] = [it for it in all_operations() if it.name == name]
    assert (scopes_for(operation), operation.for_runs) == ({"admin"}, False)
