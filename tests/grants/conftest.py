import pytest

from wakeful.errors import WakefulError
from wakeful.operations.callers.signing_in import SignIns
from wakeful.operations.catalog import all_operations
from wakeful.operations.declare import Call
from wakeful.operations.perform import perform

_OPERATIONS = {it.name: it for it in all_operations()}


class Caller:
    def __init__(self, world, call):
        self.world, self._call = world, call

    async def call(self, operation, /, **fields):
        reply = await perform(self._call, _OPERATIONS[operation], fields)
        await self.world.rest()
        return reply.model_dump(mode="json")

    async def add(self, name="made", **fields):
        fields = {"tz": "UTC", "workspace": str(self.world.workspace)} | fields
        return (await self.call("task add", name=name, **fields))["task"]

    async def update(self, task, **fields):
        return (await self.call("task update", id=task, **fields))["task"]

    async def code(self, operation, /, **fields):
        if operation == "task add":
            fields = {"name": "t", "tz": "UTC", "workspace": str(self.world.workspace)} | fields
        try:
            await self.call(operation, **fields)
        except WakefulError as error:
            return error.code
        return "done"


class Callers:
    """Real tokens, and real runs that are held while the test calls in their name."""

    def __init__(self, world):
        self.world = world
        self.owner = Caller(world, Call(world.services, None, True))

    async def token(self, *scopes, name="outside", **more):
        made = await self.world.call("token create", name=name, scopes=list(scopes), **more)
        call = await self.world.services[SignIns].authenticate(made["token"], same_machine=True)
        return Caller(self.world, call)

    async def run(self, name="maker", **fields):
        return await self.run_of((await self.owner.add(name, **{"prompt": "Work"} | fields))["id"])

    async def run_of(self, task):
        return await self.turn("task run-now", id=task)

    async def chat(self, prompt="Hello"):
        agent = (await self.world.call("agent create", workspace=str(self.world.workspace)))[
            "agent"
        ]
        return await self.turn("session start", agent=agent["agentId"], prompt=prompt)

    async def turn(self, operation, **fields):
        self.world.runtime.holding = True
        run = (await self.world.call(operation, **fields))["run"]
        live = self.world.engine.dispatcher.runs[run["id"]]
        caller = Caller(self.world, Call(self.world.services, live, True))
        caller.live, caller.hosts = live, live.started.spec.named_hosts
        return caller

    async def channels(self, *names):
        for name in names:
            (folder := self.world.workspace / f"to-{name}").mkdir()
            await self.world.call("channel add", name=name, url=f"file://{folder}")


@pytest.fixture
def callers(world):
    world.workspace = world.workspace / "work"
    world.workspace.mkdir()
    world.configure("max_concurrent_runs = 20")
    return Callers(world)
