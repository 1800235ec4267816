"""The hosts that a run reached or was refused, and what the owner does about the refused."""

import random

import pytest

from wakeful.config.masking import Masker
from wakeful.domain.connections import MOST_OF_EACH, Connection, with_connection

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
