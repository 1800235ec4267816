"""Providers, retries, the fallback, and being offline."""

import ssl
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from tests.support.model_server import Drop, Hang, ModelServer, Raw, call, error, report, text
from wakeful.config.endpoint import Endpoint


def at(url, api="openai-chat", name="local"):
    return f'[providers.{name}]\napi = "{api}"\nbase_url = "{url}"\n'


@pytest.mark.long
def test_passing_faults_are_retried_without_repeating_work(rig, model, api, tmp_path):
    model.script(call("shell", command="echo x >> tally"), error(429), error(503), Drop(), report())
    run = rig.run()
    assert (run.ending, len(model.requests), len(run.said("note"))) == ("completed", 5, 3)
    assert (tmp_path / "tally").read_text() == "x\n"
    assert run.usage.input_tokens == 200


def test_retries_are_bounded_and_no_sdk_adds_its_own(rig, model, api):
    model.default = error(500, "On fire")
    run = rig.run()
    assert (run.ending, len(model.requests)) == ("failed model_error", 5)
    assert "(HTTP 500): On fire" in run.outcome.error.message


def test_retry_after_is_waited_for(rig, model):
    model.script(error(429, retry_after=1))
    assert rig.run().ending == "completed"
    assert model.requests[1].at - model.requests[0].at >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_very_long_retry_after_is_not_waited_for(rig, model, api, as_date):
    model.script(
        error(429, retry_after=formatdate(time.time() + 900, usegmt=True) if as_date else 900)
    )
    run = rig.run()
    assert (run.ending, len(model.requests)) == ("failed model_error", 1)
    assert "asks for a wait" in run.outcome.error.message


@pytest.mark.parametrize(("status", "fix"), [(401, "wakeful secret set"), (404, "model name")])
def test_lasting_faults_name_the_fix_at_once(rig, model, api, status, fix):
    model.default = error(status)
    run = rig.run()
    assert (run.ending, len(model.requests)) == ("failed model_error", 1)
    assert fix in run.outcome.error.message


@pytest.mark.parametrize("spare_api", ["openai-chat", "openai-responses", "anthropic", "google"])
def test_the_fallback_continues_the_conversation(rig, model, api, spare_api):
    with ModelServer() as spare:
        rig.configure(model.config(api) + spare.provider("spare", spare_api))
        model.script(text("Looking") + call("shell", command="echo seen"))
        model.default = error(503)
        spare.script(call("list_files"))
        run = rig.run(fallback_model="spare:other")
    assert (run.ending, run.model, run.usage.input_tokens) == ("completed", "spare:other", 300)
    assert (len(model.requests), len(spare.requests)) == (6, 2)
    assert spare.requests[0].tool_results == ["seen\n[Exit status 0]"]


def test_no_connection_is_offline(rig, api, dead_url):
    rig.configure(at(dead_url, api))
    run = rig.run(model="local:a", fallback_model="local:b")
    assert (run.ending, run.usage) == ("skipped offline", None)
    assert dead_url.removeprefix("http://") in run.outcome.error.message


def test_a_reachable_fallback_is_not_offline(rig, model, dead_url):
    rig.configure(model.config() + at(dead_url, name="away"))
    choices = {"model": "away:a", "fallback_model": "local:b"}
    assert rig.run(**choices).model == "local:b"
    model.default = error(401)
    assert rig.run(**choices).ending == "failed model_error"


def test_losing_the_server_after_work_is_a_failure(rig, model):
    def go_away(_):
        model.close()
        return Drop()

    model.script(call("list_files"), go_away)
    assert rig.run().ending == "failed model_error"


def test_an_untrusted_certificate_is_not_offline(rig, api):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        rig.configure(at(f"https://127.0.0.1:{server.server_port}", api))
        run = rig.run(model="local:a")
    assert run.ending == "failed model_error"
    assert "SSL_CERT_FILE" in run.outcome.error.message


def test_an_unpinned_task_follows_the_default_model(rig, model):
    rig.configure(model.config(model="local:newer"))
    rig.run()
    rig.run(model="local:pinned")
    assert [request.model for request in model.requests] == ["newer", "pinned"]


def test_a_changed_key_is_used_at_once(rig, model, api):
    rig.configure(model.config(api) + 'api_key_env = "MY_KEY"')
    for key in ("first-key", "second-key"):
        rig.secrets.set("MY_KEY", key)
        rig.run()
        assert model.requests[-1].key == key


@pytest.mark.parametrize(
    ("name", "api", "search", "priced"),
    [
        ("anthropic:claude-sonnet-4-5", "anthropic", b'"type":"web_search_', True),
        ("openai:gpt-5", "openai-responses", b'"type":"web_search"', True),
        ("google:gemini-3-flash-preview", "google", b"googleSearch", True),
        ("google:gemini-2.5-flash", "google", None, True),
        ("openrouter:openai/gpt-5", "openai-chat", b"openrouter:web_search", True),
        ("ollama:qwen3", "openai-chat", None, False),
    ],
)
def test_built_in_providers(rig, model, name, api, search, priced):
    provider = name.partition(":")[0]
    rig.configure(model.config(api, name))
    rig.secrets.set(f"{provider.upper()}_API_KEY", "made-up-key")
    model.script(call("list_files"))
    run = rig.run()
    assert (run.ending, run.model, bool(run.usage.cost_usd)) == ("completed", name, priced)
    assert search in model.requests[0].raw if search else b'earch"' not in model.requests[0].raw
    problems = rig.runtime.check(rig.spec(tools=["web_search"]))
    assert [p.code for p in problems] == ([] if search else ["search_not_configured"])


def test_cost_adds_up(rig, model):
    rig.configure(model.config("anthropic", "anthropic:claude-sonnet-4-5"))
    rig.secrets.set("ANTHROPIC_API_KEY", "made-up-key")
    model.script(call("list_files"))
    assert rig.run().usage.cost_usd == pytest.approx((200 * 3 + 20 * 15) / 1e6)


def test_a_refused_provider_search_is_dropped_unless_the_task_names_it(rig, model):
    rig.configure(model.config("openai-responses", "openai:gpt-4.1-nano"))
    rig.secrets.set("OPENAI_API_KEY", "made-up-key")
    refusal = error(400, "Tool 'web_search' is not supported with this model")
    model.default = lambda request: refusal if b"web_search" in request.raw else report()
    run = rig.run()
    assert run.ending == "completed"
    assert "without the provider's web search" in run.said("note")[0]
    assert "[search]" in rig.run(tools=["web_search"]).outcome.error.message


def test_check_covers_model_and_fallback(rig, model):
    assert rig.runtime.check(rig.spec()) == []
    rig.configure("")
    problems = rig.runtime.check(rig.spec(fallback_model="anthropic:claude"))
    assert [p.code for p in problems] == ["model_not_configured", "credential_missing"]
    assert rig.run().ending == "blocked model_not_configured"


def test_try_model(rig, model, api, dead_url):
    def trial(url):
        return rig.wait(rig.runtime.try_model(Endpoint("p", "m", api, url, "made-up-key")))

    model.script(report(), error(401, "made-up-key is wrong"), error(503), Raw(200, "rubbish"))
    assert trial(model.base_url(api)) is None
    assert model.requests[0].tools == ["report_result"]
    assert "[secret] is wrong" in trial(model.base_url(api)).message
    assert [trial(model.base_url(api)).code for _ in range(2)] == ["model_error"] * 2
    assert trial(dead_url).code == "offline"


def test_try_model_does_not_wait_for_ever(rig, model, monkeypatch):
    monkeypatch.setattr("wakeful.runtimes.builtin.runtime.TRIAL_SECONDS", 0.1)
    model.default = Hang()
    endpoint = Endpoint("p", "m", "openai-chat", model.base_url(), None)
    assert "did not answer" in rig.wait(rig.runtime.try_model(endpoint)).message
