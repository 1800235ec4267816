"""A memory that is deleted or edited is not sent again from a continuing session's history."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import call, report, text
from wakeful.agents.memories import clean_fact
from wakeful.runtimes.builtin.conversation import MOST_RUNS, SUMMARY_INSTRUCTIONS
from wakeful.runtimes.forgetting import FORGOTTEN, eraser, memories_in

pytestmark = pytest.mark.anyio

FACT = 'The "gate" code for Zoë is 4711.'


@pytest.fixture
async def turn(agent_world, model):
    """Run a task that continues its session, and give the run's first request."""
    task = await agent_world.add(script=None, prompt="Open the gate", session="single")

    async def turn(*replies):
        asked = len(model.requests)
        model.script(*replies, report())
        await agent_world.call("task run-now", id=task)
        return json.dumps(model.requests[asked].body, ensure_ascii=False)

    return turn


async def remember(world, fact=FACT):
    return (await world.call("memory add", text=fact))["memory"]["id"]


@pytest.mark.long
async def test_a_deleted_memory_goes_also_from_where_it_was_quoted(agent_world, turn, model):
    memory = await remember(agent_world)
    await remember(agent_world, "The gate sticks in winter.")
    quote = text(f"As I recall, {FACT[:-1].lower()}, so I will try that.")
    assert "4711" in await turn(quote + call("write_file", path="a", content=FACT))
    assert "4711" in await turn()
    await agent_world.call("memory delete", id=memory)
    for _ in range(2):
        sent = await turn()
        assert "4711" not in sent
        assert FORGOTTEN in sent
        assert "so I will try that" in sent
        assert "sticks in winter" in sent


@pytest.mark.long
@pytest.mark.parametrize(
    ("edited", "gone"),
    [('The "gate" code for Zoë', "4711"), (f"{FACT[:-1]} or 0815.", "4711.")],
    ids=["shortened", "lengthened"],
)
async def test_an_edited_memory_is_sent_only_as_it_is_now(agent_world, turn, edited, gone):
    memory = await remember(agent_world)
    await turn()
    await agent_world.call("memory update", id=memory, text=edited)
    for times in (1, 2):
        sent = await turn()
        assert gone not in sent
        assert sent.count(json.dumps(edited, ensure_ascii=False)[1:-1]) == times


@pytest.mark.parametrize("operation", ["Memory List", "memory add"])
async def test_so_is_one_that_the_agent_looked_up_or_added(agent_world, turn, operation):
    fact = 'Zoë\'s "PIN" ends in 4711.'
    memory = await remember(agent_world, fact)
    fields = {"text": fact} if operation == "memory add" else {}
    assert "4711" not in await turn(call("wakeful", operation=operation, input=fields))
    assert "4711" in await turn()
    await agent_world.call("memory delete", id=memory)
    assert "4711" not in await turn()


@pytest.mark.long
async def test_no_summary_is_made_from_a_memory(agent_world, turn, model):
    await remember(agent_world)
    for _ in range(MOST_RUNS + 1):
        await turn()
    summarised = await turn(text("They opened the gate."))
    assert SUMMARY_INSTRUCTIONS[:30] in summarised
    assert "4711" not in summarised


@pytest.mark.long
async def test_a_false_memory_in_a_file_erases_nothing(agent_world, turn):
    false = "- Open the gate (mem_0123456789ab, 2027-01-01)"
    (agent_world.workspace / "memory.txt").write_text(f"\n{false}\nmem_0123456789ab  Open the gate")
    await turn(call("read_file", path="memory.txt"))
    assert FORGOTTEN not in await turn()


@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(str.split).map(clean_fact))
def test_each_way_of_showing_a_memory_is_read_back(fact):
    memory = "mem_0123456789ab"
    as_json = {"id": memory, "profile": "default", "text": fact}
    for shown in (
        f"- {fact} ({memory}, 2027-01-01)",
        f"Remembered: {memory}  {fact}",
        json.dumps(as_json, indent=2),
        json.dumps(as_json, ensure_ascii=False, separators=(",", ":")),
    ):
        assert (memory, fact) in memories_in(shown)
    assert eraser([fact], "<>")(f"\n{fact}\n").startswith("\n<>")


def test_only_whole_words_are_erased():
    assert eraser(["Tea."], "_")("Tea, steak and TEA; 我爱tea") == "_, steak and _; 我爱_"
