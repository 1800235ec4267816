"""A provider's headers, window and cache, and a task's effort, on a real host."""

import tomllib
from urllib.parse import urlencode

import pytest

from tests.support.host import Refused
from tests.support.model_server import Say, call, report, text
from tests.support.visitor import Visitor


def test_headers_are_set_kept_and_removed_and_never_shown(host, model):
    host.configure(model.config() + "# Mine\n")
    host.call("secret set", name="GATE", value="gate-value")
    headers = "--header", "X-Team: team-blue", "--header", "X-Gate: ${GATE}"
    shown = host.cli("provider", "set", "local", *headers).stdout
    assert "local is also sent: X-Team, X-Gate" in shown
    assert "team-blue" not in f"{shown}{host.call('settings show')}"

    host.call("model set", model="local:other")
    model.script(report("It is gate-value"))
    assert host.run_once(prompt="Say hi")["output"] == "It is [secret]"
    for request in model.requests:
        assert (request.headers["x-team"], request.headers["x-gate"]) == ("team-blue", "gate-value")

    elsewhere = {"name": "local", "baseUrl": f"{model.base_url()}/elsewhere"}
    with pytest.raises(Refused, match="X-Gate is not sent to a new address"):
        host.call("provider set", headers=["x-team: red"], **elsewhere)
    host.call("provider set", headers=["x-team: red", "X-Gate:"], **elsewhere)
    config = (host.home / "config.toml").read_text()
    assert tomllib.loads(config)["providers"]["local"]["headers"] == {"x-team": "red"}
    assert "# Mine" in config


@pytest.mark.parametrize(
    "line", ["hush-hush", "Bad Name: hush", "A: hush${oops", "A: hushé", "Content-Length: hush"]
)
def test_a_bad_header_is_refused_without_its_value(host, line):
    with pytest.raises(Refused, match="input_invalid") as refused:
        host.call("provider set", name="ollama", headers=[line])
    assert "hush" not in refused.value.message


def test_the_settings_page_takes_headers(host, model):
    host.configure(model.config())
    visitor = Visitor(host).sign_in()
    form = urlencode({"name": "local", "headers": "X-Team: team-blue\r\n\r\nX-Two: 2\r\n"})
    sent = {"Origin": host.url, "Content-Type": "application/x-www-form-urlencoded"}
    with visitor.open("POST", "/do/provider/set", form, sent) as answer:
        assert answer.status == 200
    page = visitor.get("/settings").text
    assert "It has X-Team, X-Two." in page
    assert "Write ${NAME} for a secret" in page
    assert "team-blue" not in page


@pytest.mark.long
def test_init_and_doctor_name_the_fix_for_ollamas_window(host, model):
    loaded = {"name": "small:latest", "context_length": 4096}
    model.ollama["ps"] = lambda: {"models": [loaded]}

    def finding():
        return next(it for it in host.call("doctor")["findings"] if it["check"] == "model")

    said = host.cli("init", "--model", "ollama:small", "--base-url", model.base_url()).stdout
    assert "window of 4096 tokens" in said
    assert "OLLAMA_CONTEXT_LENGTH" in said
    assert (finding()["code"], finding()["message"] in said) == ("window_small", True)
    loaded["context_length"] = 32768
    assert finding()["status"] == "ok"


@pytest.mark.long
def test_a_cached_context_counts_by_its_price_in_every_budget(host, model):
    cached = {"input_tokens": 50, "cache_read_input_tokens": 100_000}
    step = call("list_files") + Say(edit=lambda body: body["usage"].update(cached))
    host.configure(model.config("anthropic", "anthropic:claude-sonnet-4-5"))
    host.call("secret set", name="ANTHROPIC_API_KEY", value="made-up-key")
    model.script(*[step] * 32)
    run = host.run_once(prompt="Work", budgets=["400000tokens/day"])
    assert (run["status"], run["usage"]["inputTokens"]) == ("completed", 32 * 100_050 + 100)
    model.script(*[step] * 32)
    assert host.run_now(run["taskId"])["error"]["code"] == "budget_exceeded"


def test_a_run_settles_whatever_usage_it_is_told(host, model):
    host.configure(model.config())
    model.script(report() + Say(edit=lambda body: body["usage"].update(prompt_tokens=2**64 - 1)))
    run = host.run_once(prompt="Say hi")
    assert (run["status"], run["usage"]["inputTokens"] < 2000) == ("completed", True)


def test_a_tasks_effort_is_its_sessions_too(host, model):
    host.configure(model.config())
    flags = "--prompt", "Think", "--effort", "high"
    task = host.data("task", "add", "deep", *flags)["task"]
    session = host.run_now(task["id"])["sessionId"]
    model.script(text("Indeed"))
    host.call("session send", id=session, prompt="Sure?")
    model.wait_for(2)
    assert task["effort"] == "high"
    assert [it.body["reasoning_effort"] for it in model.requests] == ["high", "high"]
    for choices in ({"prompt": "Go", "session": session}, {"script": "true"}):
        with pytest.raises(Refused, match="--effort"):
            host.call("task add", name="other", effort="low", **choices)
