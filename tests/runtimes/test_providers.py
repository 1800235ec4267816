"""What each vendor demands of a request, and what it charges for."""

import json

import pytest

from tests.support.model_server import Say, call, error, report
from wakeful.config.endpoint import Endpoint
from wakeful.domain.budget import counted_input

# As version 0.1 stored a run, which ends on a tool's result.
RELEASED_HISTORY = (
    '{"format":"builtin-1","system_digest":"","summary":"","turns":[{"is_run":true,"messages":['
    '{"role":"user","text":"The first errand"},{"role":"model","text":"","calls":[{"id":"call_1",'
    '"name":"report_result","arguments":{"status":"success","summary":"Done"}}],"encoded":""},'
    '{"role":"tool","call_id":"call_1","name":"report_result","text":"Reported.","failed":false}]}]}'
)


@pytest.fixture
def ask(rig, model):
    """Run with the named model, and give its last request's body."""

    def ask(name, api="openai-chat", **choices):
        rig.configure(model.config(api, name))
        rig.secrets.set(f"{name.partition(':')[0].upper()}_API_KEY", "made-up-key")
        assert rig.run(**choices).ending == "completed"
        return model.requests[-1].body

    return ask


@pytest.mark.parametrize(
    ("provider", "url", "vendor"),
    [
        ("DeepSeek", "http://gateway/v1", "deepseek"),
        ("mine", "https://api.deepseek.com/v1", "deepseek"),
        ("kimi", "http://gateway/v1", "moonshotai"),
        ("local", "http://gpu:11434/v1", "ollama"),
        ("local", "http://gpu:8080/v1", None),
    ],
)
def test_a_vendor_is_known_by_name_or_address(provider, url, vendor):
    assert Endpoint(provider, "m", "openai-chat", url, None).vendor == vendor


@pytest.mark.parametrize(
    "name", ["deepseek:deepseek-reasoner", "gateway:deepseek-v4-pro", "kimi:kimi-k2.5"]
)
def test_reasoning_goes_back_with_each_call(ask, model, name):
    def think(body):
        body["choices"][0]["message"]["reasoning_content"] = "Look first"

    model.script(call("list_files") + Say(edit=think))
    messages = ask(name, history=RELEASED_HISTORY)["messages"]
    replies = [it for it in messages if it["role"] == "assistant"]
    assert [it["reasoning_content"] for it in replies] == [" ", " ", "Look first"]
    assert [it["content"] for it in replies] == [None, "Noted.", None]


def test_a_stored_run_is_closed_as_mistral_demands(ask):
    messages = ask("local:devstral-small", history=RELEASED_HISTORY)["messages"]
    assert [it["role"] for it in messages[1:]] == ["user", "assistant", "tool", "assistant", "user"]
    assert messages[1]["content"] == "The first errand"
    assert (len(called := messages[3]["tool_call_id"]), called.isalnum()) == (9, True)


@pytest.mark.parametrize(
    ("name", "asks"), [("anthropic/claude-sonnet-4.5", 1), ("openai/gpt-5", 0)]
)
def test_claude_is_cached_through_openrouter(ask, model, name, asks):
    model.script(call("list_files"))
    ask(f"openrouter:{name}")
    for request in model.requests:
        assert json.dumps(request.body["messages"][-1]).count("cache_control") == asks
        assert "stream_options" not in request.body


def test_openai_is_asked_to_store_nothing(ask):
    body = ask("openai:gpt-5", "openai-responses")
    assert (body["store"], "reasoning.encrypted_content" in body["include"]) == (False, True)


@pytest.mark.parametrize(
    ("name", "counted"),
    [("openai:gpt-5", 11_000), ("openai:gpt-4o", 51_000), ("local:unpriced", 11_000)],
)
def test_cache_reads_count_by_their_price(rig, model, name, counted):
    cached = {"prompt_tokens": 101_000, "prompt_tokens_details": {"cached_tokens": 100_000}}
    rig.configure(model.config(model=name))
    rig.secrets.set("OPENAI_API_KEY", "made-up-key")
    model.script(report() + Say(edit=lambda body: body["usage"].update(cached)))
    usage = rig.run(tools=[]).usage
    assert (usage.input_tokens, counted_input(usage)) == (101_000, counted)


@pytest.mark.parametrize("cost", [-1, 1e300, float("nan")])
def test_a_charge_that_cannot_be_true_is_left_out(rig, model, cost):
    rig.configure(model.config(model="openrouter:some/model"))
    rig.secrets.set("OPENROUTER_API_KEY", "made-up-key")
    model.script(report() + Say(edit=lambda body: body["usage"].update(cost=cost)))
    run = rig.run()
    assert (run.ending, run.usage.cost_usd) == ("completed", None)


@pytest.mark.parametrize(
    ("name", "api", "effort", "sent"),
    [
        ("local:unknown", "openai-chat", "high", '"reasoning_effort": "high"'),
        ("local:unknown", "openai-chat", "off", '"reasoning_effort": "none"'),
        ("ollama:qwen3", "openai-chat", "minimal", '"reasoning_effort": "low"'),
        ("openrouter:some/model", "openai-chat", "low", '"effort": "low"'),
        ("deepseek:deepseek-v4-pro", "openai-chat", "max", '"reasoning_effort": "max"'),
        ("zai:glm-5", "openai-chat", "off", '"thinking": {"type": "disabled"'),
        ("openai:gpt-5", "openai-responses", "low", '"effort": "low"'),
        ("local:unknown", "openai-responses", "medium", '"effort": "medium"'),
        ("anthropic:claude-sonnet-4-5", "anthropic", "low", '"budget_tokens": 2048'),
        ("anthropic:claude-sonnet-5-6", "anthropic", "high", '"effort": "high"'),
        ("local:unknown", "anthropic", "high", '"thinking": {'),
        ("google:gemini-3-flash-preview", "google", "low", '"thinking_level": "LOW"'),
        ("google:gemini-2.5-flash-lite", "google", "off", '"thinking_budget": 0'),
    ],
)
def test_effort_reaches_each_api(ask, name, api, effort, sent):
    assert sent in json.dumps(ask(name, api, effort=effort))
    assert sent not in json.dumps(ask(name, api))


def test_a_model_that_never_reasons_takes_off_and_refuses_more(ask, rig, model):
    assert "reasoning" not in ask("openai:gpt-4o", "openai-responses", effort="off")
    model.default = error(400, "Unsupported parameter: 'reasoning.effort'")
    assert "Change --effort high" in rig.run(effort="high").outcome.error.message


def test_extra_headers_are_sent_and_never_repeated(rig, model, api):
    headers = 'headers = { X-Team = "team-blue", authorization = "Token ${GATE}" }'
    rig.configure(model.config(api) + headers)
    assert rig.run().ending == "blocked credential_missing"
    rig.secrets.set("GATE", "gate-value")
    model.script(error(403, "No entry for team-blue with gate-value"))
    assert "for [secret] with [secret]" in rig.run().outcome.error.message
    sent = model.requests[0].headers
    assert (sent["x-team"], sent["authorization"]) == ("team-blue", "Token gate-value")
