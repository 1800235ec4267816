"""A session's turns: what each is told, and what it hands to the next."""

import asyncio
import json
from datetime import timedelta
from statistics import mean

import pytest

from tests.runtimes.rig import NOW, Notebook, happens
from tests.support.model_server import APIS, Hang, Raw, Say, call, error, report, text
from wakeful.errors import WakefulError
from wakeful.runtimes.builtin.conversation import LONGEST_SUMMARY, MOST_RUNS, SUMMARY_INSTRUCTIONS
from wakeful.runtimes.protocol import Briefing, HostTool


class Session:
    def __init__(self, rig):
        self.rig, self.history = rig, None

    def turn(self, prompt="Say hi", **choices):
        run = self.rig.run(prompt=prompt, history=self.history, **choices)
        self.history = run.histories[-1] if run.histories else self.history
        return run

    def chat(self, prompt, **choices):
        return self.turn(prompt, reports=False, attended=True, **choices)


@pytest.fixture
def session(rig):
    return Session(rig)


def summarising(summary, otherwise):
    return lambda request: summary if request.system == SUMMARY_INSTRUCTIONS else otherwise


def test_a_conversation_turn_just_answers(session, model):
    model.script(text("Looking") + call("list_files"), text("Nothing there"))
    run = session.chat("What is here?")
    assert (run.ending, run.outcome.result) == ("completed", None)
    assert (run.outcome.output, len(model.requests)) == ("Nothing there", 2)
    assert b"report_result" not in model.requests[0].raw
    assert b"Nobody can answer" not in model.requests[0].raw


def test_each_request_begins_as_the_one_before(session, model):
    first = session.turn(briefing=Briefing("Be brief.", "Memory one"))
    later = {"now": NOW + timedelta(days=1), "name": "Other"}
    second = session.turn(briefing=Briefing("Be brief.", "Memory two"), **later)
    changed = session.turn(briefing=Briefing("Be kind."))
    one, two, _ = (request.body for request in model.requests)
    assert (two["tools"], two["messages"][:2]) == (one["tools"], one["messages"])
    assert "Be brief." in model.requests[1].system
    assert "Memory two" in model.requests[1].user_messages[-1]
    assert [len(run.said("system")) for run in (first, second, changed)] == [2, 1, 2]
    assert (len(first.histories), first.said("user")) == (1, [])


def test_a_session_goes_on_from_api_to_api(rig, session, model, tmp_path):
    (tmp_path / "note").write_text("tea")
    for api in (*APIS, APIS[0]):
        rig.configure(model.config(api))
        model.script(text(f"I am {api}") + call("read_file", path="note"), report())
        assert session.turn().ending == "completed"
    for done, request in enumerate(model.requests[::2]):
        assert request.tool_results == ["tea", "Reported."] * done
        assert all(f"I am {api}".encode() in request.raw for api in APIS[:done])


def test_calls_of_a_cancelled_or_crashed_turn_get_results(rig, model):
    began = asyncio.Event()

    async def wait(_):
        began.set()
        await asyncio.Event().wait()

    async def cancelled():
        tools = [HostTool("wait", "Wait.", {"type": "object"}, wait)]
        run = asyncio.create_task(rig.running(record=record, host_tools=tools))
        await began.wait()
        run.cancel()
        await asyncio.wait([run])

    record = Notebook()
    model.script(call("shell", command="echo 7") + call("wait"))
    rig.wait(cancelled())
    for history, known in zip(record.histories, ("may not have run", "7"), strict=True):
        rig.run(history=history)
        first, second = model.requests[-1].tool_results
        assert known in first
        assert "may not have run" in second


def test_a_persons_words_are_kept_before_the_model_answers(rig, model):
    async def while_waiting():
        run = asyncio.create_task(rig.running(record=record, prompt="I am Ada", reports=False))
        await happens(hang.arrived)
        kept = list(record.histories)
        hang.release()
        await run
        return kept

    record, hang = Notebook(), Hang(text("Hello"))
    model.script(hang)
    assert "I am Ada" in rig.wait(while_waiting())[-1]


def test_a_failed_turn_leaves_a_history_that_can_be_sent(session, model):
    model.script(*[text("")] * 3, Say(calls=(("shell", '{"command": '),), ending="length"))
    assert session.turn("One").ending == "failed empty_reply"
    assert session.turn("Two").ending == "failed model_error"
    assert session.turn("Three").ending == "completed"
    messages = model.requests[-1].body["messages"]
    roles = ["system", "user", "assistant", "tool", "assistant", "user"]
    assert [m["role"] for m in messages] == roles
    assert json.loads(messages[2]["tool_calls"][0]["function"]["arguments"])


def test_an_offline_turn_leaves_no_trace(rig, session, dead_url):
    session.turn()
    before = session.history
    rig.configure(f'model = "gone:m"\n[providers.gone]\nbase_url = "{dead_url}"')
    assert (session.chat("Hello?").ending, session.history) == ("skipped offline", before)


def test_an_unreadable_history_is_noted(rig):
    run = rig.run(history='{"session": "of another runtime"}')
    assert run.ending == "completed"
    assert "cannot be read" in run.said("note")[0]


def test_history_holds_no_secret_old_or_new(rig, session, model):
    rig.secrets.set("OLD", 'old"value')
    model.script(text('It is old"value') + report('old"value new-value'))
    session.turn("Use new-value")
    assert "old" not in session.history
    rig.secrets.set("NEW", "new-value")
    session.turn()
    assert "new-value" not in f"{session.history}{model.requests[-1].raw}"


@pytest.mark.long
def test_a_late_run_costs_what_the_tenth_did(session, model):
    model.default = summarising(text("So far. " * 300), report(output="All is well. " * 30))
    costs, summaries = [], 0
    for _ in range(120):
        model.requests.clear()
        run = session.turn()
        assert run.usage.input_tokens == 100 * len(model.requests)
        costs.append(sum(len(request.raw) for request in model.requests))
        summaries += len(model.requests) - 1
    assert summaries == 12
    assert mean(costs[-18:]) == pytest.approx(mean(costs[30:48]), rel=0.02)
    assert mean(costs[-18:]) < 1.3 * costs[9]
    assert "So far." in model.requests[-1].prompt


@pytest.mark.parametrize("summary", [error(500), text("Half", "length")])
def test_excerpts_stand_in_for_a_summary_that_fails(session, model, summary):
    model.default = summarising(summary, report("Kept going"))
    runs = [session.turn(f"Errand {n}.") for n in range(MOST_RUNS + 2)]
    assert runs[-1].ending == "completed"
    assert "excerpts" in runs[-1].said("note")[-1]
    assert "Errand 0." in model.requests[-1].prompt
    assert len(json.loads(session.history)["summary"]) <= LONGEST_SUMMARY


def test_chat_is_folded_only_when_it_is_large(session, model):
    model.default = summarising(text("In short"), text("Indeed"))
    for n in range(30):
        session.chat(f"Remark {n}")
    assert len(model.requests[-1].user_messages) == len(model.requests) == 30
    for letter in "abc":
        session.chat(letter * 30_000)
    session.chat("And now?")
    assert "Remark 0" in model.requests[-2].prompt
    assert model.requests[-1].prompt.endswith("c" * 30_000)
    assert len(model.requests[-1].raw) < 40_000


def test_a_huge_turn_loses_its_results_and_keeps_its_words(session, model, tmp_path):
    (tmp_path / "big").write_text("x" * 15_000)
    model.script(Say(calls=(("read_file", {"path": "big"}),) * 6), text("All x"), text("Yes"))
    session.chat("Read it")
    session.chat("Sure?")
    assert b"All x" in model.requests[2].raw
    assert len(model.requests[2].raw) < 15_000


def test_a_history_that_the_model_cannot_take_is_folded(session, model):
    body = {"error": {"code": "context_length_exceeded", "message": "maximum context length"}}
    session.turn("x" * 9000)
    answer = summarising(text("In short"), report())
    model.default = lambda r: Raw(400, body) if b"x" * 9000 in r.raw else answer
    assert session.turn().ending == "completed"
    assert "In short" in model.requests[-1].prompt
    assert session.turn("x" * 9000).ending == "failed model_error"


def test_host_tools_are_offered_masked_and_bounded(rig, model):
    async def wakeful(arguments):
        if not arguments:
            raise WakefulError("usage", "Not with key-value.")
        return "key-value " * arguments["times"]

    rig.secrets.set("KEY", "key-value")
    tool = HostTool("wakeful", "x" * 500, {"type": "object", "properties": {}}, wakeful)
    model.script(call("wakeful") + call("wakeful", times=5000))
    refusal, result = rig.run(host_tools=[tool]).said("tool")
    assert refusal == "Error: Not with [secret]."
    assert result.startswith("[secret] ")
    assert len(result) < 21_000
    assert len(model.requests[0].raw) < 4300
