"""Agent runs on a real host, against a scripted model."""

import psutil
import pytest

from tests.support.host import Refused, eventually
from tests.support.model_server import Hang, ModelServer, call, error, report, text


@pytest.fixture
def host(host, model):
    host.configure(model.config())
    return host


def test_a_schedule_wakes_an_agent_which_uses_a_tool_and_reports(host, model):
    (host.workspace / "notes.txt").write_text("The sky is green.")
    model.script(call("read_file", path="notes.txt"), report("Read it", output="Green."))
    [run] = host.settled(host.add("sky", prompt="What colour is the sky?", once=True))
    assert (run["status"], run["output"], run["model"]) == ("completed", "Green.", "local:scripted")
    assert run["usage"] == {"inputTokens": 200, "outputTokens": 20, "costUsd": None}
    log = [entry for entry in host.log(run) if entry["role"] != "system"]
    assert [entry["role"] for entry in log] == ["user", "tool_call", "tool", "tool_call"]
    assert "The sky is green." in log[2]["text"]
    assert len(model.requests[0].raw) < 4300  # A tenth of what the best peer sends.

    again = host.run_now("sky")
    assert again["sessionId"] != run["sessionId"]
    assert "Last run: none" in model.requests[0].prompt
    assert "Last run: none" not in model.requests[2].prompt


def test_a_missing_model_warns_and_blocks_until_it_is_configured(host, model):
    host.configure("")
    reply = host.call("task add", name="t", prompt="Hi")
    assert "wakeful init" in reply["receipt"]["warnings"][0]
    run = host.run_now("t")
    assert (run["status"], run["error"]["code"]) == ("blocked", "model_not_configured")
    assert (run["sessionId"], model.requests) == (None, [])
    host.configure(model.config())
    assert host.run_now("t")["status"] == "completed"


def test_a_missing_key_blocks_until_the_secret_is_set(host, model):
    host.configure(model.config() + 'api_key_env = "LOCAL_KEY"\n')
    task = host.add(prompt="Hi")
    assert host.run_now(task)["error"]["code"] == "credential_missing"
    host.call("secret set", name="LOCAL_KEY", value="key-1234")
    assert host.run_now(task)["status"] == "completed"
    assert model.requests[0].key == "key-1234"


def test_a_task_follows_the_default_model_unless_pinned(host, model):
    pinned, following = host.add(prompt="Hi", model="local:pinned"), host.add(prompt="Hi")
    host.configure(model.config(model="local:newer"))
    assert [host.run_now(t)["model"] for t in (pinned, following)] == [
        "local:pinned",
        "local:newer",
    ]
    host.call("task update", id=pinned, clear=["model"])
    assert host.run_now(pinned)["model"] == "local:newer"


def test_a_model_error_is_a_failed_run_with_no_output(host, model):
    model.script(error(401, "Bad key"))
    run = host.run_once(prompt="Hi")
    assert (run["status"], run["error"]["code"]) == ("failed", "model_error")
    assert (run["result"], run["output"]) == (None, None)


def test_an_agent_that_never_reports_is_shown_as_not_reported(host, model):
    model.default = text("All is well.")
    run = host.run_once(prompt="Hi")
    assert (run["status"], run["result"], run["output"]) == ("completed", None, "All is well.")
    assert "not reported" in host.cli("task", "runs").stdout


def test_verify_overrides_a_claimed_success(host):
    run = host.run_once(prompt="Write report.md", verify="test -s report.md")
    assert (run["status"], run["result"]["status"]) == ("completed", "failure")


@pytest.mark.long
def test_a_timeout_ends_the_request_and_keeps_what_was_spent(host, model):
    host.run_once(prompt="Warm the worker")
    model.script(call("list_files"), hang := Hang())
    run = host.run_once(prompt="Hi", timeout="2s")
    assert (run["error"]["code"], run["usage"]["inputTokens"]) == ("timeout", 100)
    assert hang.abandoned.wait(10)


def test_an_agent_can_end_its_task_when_allowed(host, model):
    model.script(call("exit_task", reason="It shipped"))
    task = host.add(prompt="Has it shipped?", cron="@yearly", aiCanExit=True)
    assert host.run_now(task)["status"] == "completed"
    assert host.task(task)["statusReason"] == "A run ended it: It shipped"


@pytest.mark.long
def test_an_offline_model_is_waited_for_and_then_skipped(host):
    with ModelServer() as gone:
        config = gone.config()
    host.configure(f'offline_wait = "1s"\n{config}')
    run = host.run_once(prompt="Hi")
    assert (run["status"], run["error"]["code"], run["sessionId"]) == ("skipped", "offline", None)

    host.configure(config)
    task = host.add(prompt="Hi", once=True)
    eventually(lambda: [run for run in host.runs(task) if run["error"]])
    with ModelServer(gone.port) as back:
        [run] = host.settled(task)
    assert (run["status"], run["error"], len(back.requests)) == ("completed", None, 1)
    assert [entry["role"] for entry in host.log(run)].count("user") == 1


def test_a_short_interval_is_refused_only_when_it_wakes_a_model(host, model):
    with pytest.raises(Refused, match="interval_too_short"):
        host.add(prompt="Hi", every="1m")
    task = host.add(script="true", every="1m")
    with pytest.raises(Refused, match="interval_too_short"):
        host.call("task update", id=task, prompt="Hi")


def test_the_host_itself_never_loads_a_model_library(host):
    host.run_once(prompt="Hi")
    loaded = " ".join(region.path for region in psutil.Process(host.process.pid).memory_maps())
    assert "pydantic_core" in loaded
    assert "jiter" not in loaded  # Every provider's SDK brings it.


def test_a_looping_agent_is_stopped_between_steps_by_its_budget(host, model):
    model.default = call("list_files")
    run = host.run_once(prompt="Loop", budgets=["300tokens/run"])
    assert (run["status"], run["error"]["code"]) == ("failed", "budget_exceeded")
    assert len(model.requests) == 3
    assert "local:scripted" in host.cli("usage").stdout
