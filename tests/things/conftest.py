import pytest

from tests.support.world import open_world
from wakeful.domain.token import Token
from wakeful.errors import WakefulError
from wakeful.operations.catalog import all_operations
from wakeful.operations.declare import Call
from wakeful.operations.perform import perform

BY_NAME = {operation.name: operation for operation in all_operations()}


async def refusal(doing):
    with pytest.raises(WakefulError) as refused:
        await doing
    return refused.value.code


async def as_token(world, operation, scopes=("tasks", "sessions", "records"), **fields):
    token = Token(name="guest", scopes=list(scopes), created_at=world.now)
    reply = await perform(Call(world.services, None, True, token), BY_NAME[operation], fields)
    await world.rest()
    return reply.model_dump(mode="json")


@pytest.fixture
async def thinking(tmp_path, model):
    """A world whose runs use the built-in runtime, on the scripted model."""
    async with open_world(tmp_path, None, model=model) as world:
        yield world
