"""Replies that are of no use: they are asked for again, nudged once, then left to the fallback."""

import json

import pytest

from tests.support.model_server import Raw, Say, Stream, call, error, report, text
from wakeful.runtimes.builtin.models import NUDGES

FILTERED = text("", ending="content_filter")


def gemini(reason):
    return Say(edit=lambda body: body.update(candidates=[{"finishReason": reason}]))


def chat_message(**fields):
    return Say(edit=lambda body: body["choices"][0]["message"].update(fields))


def blocked_prompt(body):
    body.update(candidates=[], promptFeedback={"blockReason": "PROHIBITED_CONTENT"})


def only_from(name, reply):
    return lambda request: reply if request.model == name else report("From the spare")


def assert_retried_nudged_and_replaced(rig, model, reply, nudge):
    model.default = only_from("scripted", reply)
    run = rig.run(fallback_model="local:spare")
    assert (run.outcome.output, run.model) == ("From the spare", "local:spare")
    assert [NUDGES[nudge] in it.message for it in model.requests] == [False, False, True, False]
    return run


@pytest.mark.parametrize(("reply", "nudge"), [(text(" \n"), "empty"), (FILTERED, "unusable")])
def test_an_empty_or_filtered_turn(rig, model, api, reply, nudge):
    run = assert_retried_nudged_and_replaced(rig, model, reply, nudge)
    assert run.usage.input_tokens == 400


@pytest.mark.parametrize(
    ("api", "reply", "nudge"),
    [
        ("google", gemini("MALFORMED_FUNCTION_CALL"), "unusable"),
        ("google", gemini("UNEXPECTED_TOOL_CALL"), "unusable"),
        ("google", gemini("RECITATION"), "unusable"),
        ("google", gemini("OTHER"), "empty"),
        ("google", Say(edit=blocked_prompt), "unusable"),
        ("openai-chat", chat_message(refusal="I cannot help with that"), "unusable"),
        ("openai-chat", chat_message(reasoning_content="Let me think"), "empty"),
        ("openai-chat", text("Half a sent", ending="error"), "unusable"),
        ("openai-chat", text("Half a sent", ending="insufficient_system_resource"), "unusable"),
        ("openai-chat", error(500, "error parsing tool call: raw='{'"), "unusable"),
        ("openai-chat", Raw(400, {"error": {"code": "tool_use_failed"}}), "unusable"),
    ],
    indirect=["api"],
)
def test_each_vendors_way_to_fail(rig, model, api, reply, nudge):
    assert_retried_nudged_and_replaced(rig, model, reply, nudge)


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (text(""), "empty_reply", "replied with nothing"),
        (chat_message(refusal="I cannot"), "model_error", "content filter: I cannot"),
    ],
)
def test_with_no_fallback_the_run_fails_and_all_is_counted(rig, model, reply, code, words):
    model.default = reply
    run = rig.run()
    assert (run.ending, run.usage.input_tokens) == (f"failed {code}", 300)
    assert words in run.outcome.error.message


def test_a_nudge_that_works_stays_in_the_conversation(rig, model, tmp_path):
    model.script(call("shell", command="echo x >> tally"), text(""), text(""), call("list_files"))
    assert rig.run(max_steps=3).ending == "completed"
    nudged, later = (it.body["messages"] for it in model.requests[-2:])
    assert [it["role"] for it in nudged[-3:]] == ["tool", "assistant", "user"]
    assert later[: len(nudged)] == nudged
    assert (tmp_path / "tally").read_text() == "x\n"


def test_an_empty_turn_after_the_answer_and_the_reminder_is_no_fault(rig, model, api):
    model.script(text("It is 42"), text(""))
    run = rig.run()
    assert (run.outcome.output, len(model.requests), run.said("note")) == ("It is 42", 2, [])


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "Upstream is down"}},
        {"error": "Upstream is down"},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Upstream is down"}},
    ],
)
@pytest.mark.parametrize("in_stream", [False, True])
def test_an_error_in_http_200_is_retried_and_then_the_fallback_asked(
    rig, model, api, body, in_stream
):
    name = "event: error\n" * (api == "anthropic")
    reply = Stream([f"{name}data: {json.dumps(body)}\n\n"]) if in_stream else Raw(200, body)
    model.default = only_from("scripted", reply)
    run = rig.run(fallback_model="local:spare")
    assert (run.outcome.output, len(model.requests)) == ("From the spare", 6)
    assert "Upstream is down" in run.said("note")[0]


@pytest.mark.parametrize("api", ["openai-responses"], indirect=True)
@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "code": "server_error", "message": "Upstream is down"},
        {
            "type": "response.failed",
            "response": {
                "id": "resp_1",
                "status": "failed",
                "output": [],
                "error": {"code": "server_error", "message": "Upstream is down"},
            },
        },
    ],
)
def test_so_is_a_response_that_fails_once_begun(rig, model, api, event):
    begun = {"type": "response.created", "response": {"id": "resp_1", "model": "m", "output": []}}
    model.script(Stream(f"data: {json.dumps(it)}\n\n" for it in (begun, event)))
    run = rig.run()
    assert (run.ending, "Upstream is down" in run.said("note")[0]) == ("completed", True)


@pytest.mark.parametrize(
    "body", ["", "{}", '{"choices": [', {"choices": []}, {"code": 500, "msg": "Busy"}]
)
def test_so_is_json_that_is_no_reply(rig, model, body):
    model.script(Raw(200, body))
    assert (rig.run().ending, len(model.requests)) == ("completed", 2)


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        ({"error": {"code": 401, "message": "No auth"}}, "wakeful secret set"),
        ({"error": {"type": "insufficient_quota", "message": "Pay"}}, "Add credit"),
        ("<html>Welcome to nginx</html>", "base_url"),
    ],
)
def test_one_that_will_last_is_not_retried(rig, model, body, fix):
    model.default = Raw(200, body)
    run = rig.run()
    assert (run.ending, len(model.requests), run.outcome.lasting) == ("failed model_error", 1, True)
    assert fix in run.outcome.error.message
