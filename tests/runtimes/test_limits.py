"""Which of the providers' refusals pass, and when. The bodies follow their documented forms."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from zoneinfo import ZoneInfo

import httpx2
import pytest

from tests.runtimes.rig import Notebook, happens
from tests.support.model_server import Hang, Raw, error, text
from wakeful.config.endpoint import Endpoint
from wakeful.domain.outage import Outlook
from wakeful.runtimes.builtin.toolset import ToolSet

HOUR = 3600


def anthropic(status, kind, message="No", headers=None, **more):
    body = {"type": "error", "error": {"type": kind, "message": message, **more}}
    return "anthropic", Raw(status, body, headers or {})


def openai(code, message="No", headers=None, **more):
    body = {"error": {"message": message, "type": code, "param": None, "code": code, **more}}
    return "openai-responses", Raw(429, body, headers or {})


def google(quota, value="20"):
    kind = "type.googleapis.com/google.rpc."
    details = [
        {"@type": f"{kind}QuotaFailure", "violations": [{"quotaId": quota, "quotaValue": value}]},
        {"@type": f"{kind}RetryInfo", "retryDelay": "36s"},
    ]
    fields = {"code": 429, "message": "No", "status": "RESOURCE_EXHAUSTED", "details": details}
    return "google", Raw(429, {"error": fields})


def openrouter(code, metadata, headers=None, status=None):
    body = {"error": {"code": code, "message": "No", "metadata": metadata}}
    return "openai-chat", Raw(status or code, body, headers or {})


def spent(prefix, remaining, reset, value):
    return {f"{prefix}{remaining}": "0", f"{prefix}{reset}": value}


def free_models(now):
    return {"headers": spent("X-RateLimit-", "Remaining", "Reset", f"{(now + HOUR) * 1000:.0f}")}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


STATED = {
    "seconds": lambda now: anthropic(429, "rate_limit_error", headers={"retry-after": "3600"}),
    "a date": lambda now: ("google", error(503, retry_after=formatdate(now + HOUR, usegmt=True))),
    "anthropic's headers": lambda now: anthropic(
        429,
        "rate_limit_error",
        headers=spent("anthropic-ratelimit-tokens-", "remaining", "reset", stamp(now + HOUR)),
    ),
    "openai's headers": lambda now: openai(
        "rate_limit_exceeded",
        headers=spent("x-ratelimit-", "remaining-tokens", "reset-tokens", "59m60s")
        | {"x-ratelimit-remaining-requests": "5", "x-ratelimit-reset-requests": "9h0m0s"},
    ),
    "openai's words": lambda now: openai("rate_limit_exceeded", "Please try again in 1h0m0.2s."),
    "a plan's window": lambda now: openai("usage_limit_reached", resets_at=int(now + HOUR)),
    "openrouter's day": lambda now: openrouter(429, free_models(now)),
    "the same with 200": lambda now: openrouter(429, free_models(now), status=200),
    "openrouter's budget in flight": lambda now: openrouter(
        402, {"limit_source": "openrouter_in_flight_budget"}, {"Retry-After": "3600"}
    ),
}


def refused(rig, model, api, reply):
    rig.configure(model.config(api))
    model.default = reply
    run = rig.run(can_wait=True)
    assert run.ending == "failed model_error"
    return run


@pytest.mark.parametrize("form", STATED)
def test_a_stated_reset_is_passed_on_and_not_slept_for(rig, model, form):
    run = refused(rig, model, *STATED[form](time.time()))
    [fault] = run.failure.faults
    assert fault.retry_after == pytest.approx(HOUR, abs=60)
    assert (len(model.requests), run.outcome.lasting, bool(run.progress)) == (1, False, True)


def test_googles_quotas_of_a_minute_and_of_a_day(rig, model):
    run = refused(rig, model, *google("GenerateRequestsPerMinutePerProjectPerModel"))
    assert run.failure.faults[0].retry_after == pytest.approx(36, abs=5)
    run = refused(rig, model, *google("GenerateRequestsPerDayPerProjectPerModel-FreeTier"))
    reset = datetime.now(UTC) + timedelta(seconds=run.failure.faults[0].retry_after + 1)
    assert reset.astimezone(ZoneInfo("America/Los_Angeles")).strftime("%H:%M") == "00:00"


@pytest.mark.parametrize(
    "refusal",
    [
        anthropic(401, "authentication_error"),
        anthropic(402, "billing_error"),
        anthropic(429, "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        openai("insufficient_quota", headers={"Retry-After": "60"}),
        openai("rate_limit_exceeded", "Request too large for gpt-5 on tokens per min (TPM)"),
        google("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "0"),
        google("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "0"),
        openrouter(402, {}),
    ],
)
def test_what_time_will_not_mend_is_not_waited_for(rig, model, refusal):
    run = refused(rig, model, *refusal)
    assert (run.failure, run.outcome.lasting, len(model.requests)) == (None, True, 1)


@pytest.mark.parametrize("reset", ["soon", "-5", "nan", "9" * 400, "2027-01-01T00:00:00", ""])
def test_a_reset_that_makes_no_sense_is_none(rig, model, reset):
    headers = spent("x-ratelimit-", "remaining", "reset", reset)
    run = refused(rig, model, "openai-chat", error(429, headers=headers))
    assert run.failure.faults[0].retry_after is None


def test_a_model_is_waited_for_even_if_the_other_is_broken(rig, model):
    model.default = lambda request: error(503 if request.model == "a" else 401)
    for first, second in ("ab", "ba"):
        run = rig.run(model=f"local:{first}", fallback_model=f"local:{second}", can_wait=True)
        assert [fault.model for fault in run.failure.faults] == ["local:a"]


@pytest.mark.parametrize("models", [("local:other", "local:busy"), ("local:busy", "local:other")])
@pytest.mark.parametrize(
    ("reply", "said", "is_costly"), [(text(""), "nothing", True), (error(401), "API key", False)]
)
def test_the_other_models_lasting_fault_is_told_and_counted_if_paid(
    rig, model, models, reply, said, is_costly
):
    model.default = lambda asked: error(429, retry_after=100) if asked.model == "busy" else reply
    run = rig.run(model=models[0], fallback_model=models[1], can_wait=True)
    assert run.failure.was_costly == is_costly
    assert said in " ".join(run.said("note"))


def test_a_held_model_is_not_asked_but_the_fallback_is(rig, model):
    choices = {"model": "local:a", "outlook": Outlook({"local:a": "It failed."}), "can_wait": True}
    assert not rig.run(**choices).failure.faults[0].was_asked
    assert rig.run(**choices, fallback_model="local:b").ending == "completed"
    assert [request.model for request in model.requests] == ["b"]


def test_runs_that_fail_together_share_the_quick_retries(rig, model):
    retry = Hang(error(529))
    model.script(error(529), retry)
    model.default = error(529)

    class Follower(Notebook):
        def log(self, role, text):
            if role == "note":
                retry.release()
            return super().log(role, text)

    async def both():
        first = asyncio.create_task(rig.running())
        await happens(retry.arrived)
        await asyncio.gather(first, rig.running(record=Follower()))

    rig.wait(both())
    assert len(model.requests) == 5 + 2


@pytest.mark.long
def test_silence_is_told_from_faults_that_are_retried_in_place(rig, model, api, monkeypatch):
    from wakeful.runtimes.builtin.worker import exchange, transport

    monkeypatch.setattr(transport, "TIMEOUT", httpx2.Timeout(10, read=0.05))
    model.default = Hang()
    endpoint = Endpoint("p", "m", api, model.base_url(api), None)
    question = ToolSet(()).question("Be brief", [{"role": "user", "text": "Hi"}])
    assert rig.wait(exchange.ask(endpoint, question, print, False))["kind"] == "silent"


@pytest.mark.parametrize(
    ("can_wait", "ending"), [(False, "completed"), (True, "failed model_error")]
)
def test_a_run_that_cannot_wait_sleeps_longer(rig, model, monkeypatch, can_wait, ending):
    monkeypatch.setattr("wakeful.runtimes.builtin.models.LONGEST_PAUSE", 0.001)
    model.script(error(429, headers={"retry-after-ms": "10"}))
    assert rig.run(can_wait=can_wait).ending == ending


def test_a_run_that_cannot_wait_fails(rig, model):
    model.default = error(429, retry_after=121)
    run = rig.run(can_wait=False)
    assert (run.ending, run.failure, len(model.requests)) == ("failed model_error", None, 1)
