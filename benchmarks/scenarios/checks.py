"""What quiet checks cost, and how soon a webhook reaches the model."""

import time
from datetime import UTC, datetime

from benchmarks.figure import Figure
from benchmarks.meters import family_cpu, own_cpu
from benchmarks.products import PROMPT
from benchmarks.prose import Prose
from tests.support.model_server import call
from tests.support.web_server import WebServer

COMMANDS, COMMAND_EVERY, COMMAND_ROUNDS = 20, 2, 5
PAGES, PARAGRAPHS = 1000, 60
COLD_SAMPLES, WARM_SAMPLES = 5, 50
CONFINED_CHECKS = 100


def measure(lab):
    command, urls = _command_check(lab), _url_watches(lab)
    confined = _confined_check(lab)
    cold, warm = _webhooks(lab)
    return [
        Figure("Host CPU for a command check", "ms", [command], at_most=10),
        Figure("All CPU for a confined command check", "ms", [confined], at_most=100),
        Figure(f"{PAGES:,} URL watches a minute", "% of a core", [urls], at_most=25),
        Figure("Webhook to first request, warm", "ms", warm, at_most=50),
        Figure("Webhook to first request, cold", "ms", cold, at_most=2000),
    ]


def _command_check(lab):
    watches = [{"watchCommand": f"echo {number}"} for number in range(COMMANDS)]
    return _cpu_for_a_check(lab, watches, COMMAND_EVERY, COMMAND_ROUNDS, own_cpu) * 1000


def _confined_check(lab):
    """An agent makes the watch, since only then is it confined."""
    made = {"name": "made", "message": "News", "watchCommand": "echo 1"}
    with lab.wakeful() as wakeful:
        lab.model.script(call("wakeful", operation="task add", input=made))
        wakeful.start().run_now(wakeful.add("maker", prompt=PROMPT, canSchedule=True))
        wakeful.call("task check-now", id="made")  # Its baseline.
        before = family_cpu(wakeful.process.pid)
        for _ in range(CONFINED_CHECKS):
            assert wakeful.call("task check-now", id="made")["outcome"] == "quiet"
        return (family_cpu(wakeful.process.pid) - before) / CONFINED_CHECKS * 1000


def _url_watches(lab):
    prose = Prose()
    with WebServer() as site:
        # With no ETag, every check fetches its page and reads it.
        watches = [{"watchUrl": site.serve(f"/{number}", _page(prose))} for number in range(PAGES)]
        seconds = _cpu_for_a_check(lab, watches, 60, 1, family_cpu)
        assert len(site.visits) >= 1.99 * PAGES
    return seconds * PAGES / 60 * 100


def _page(prose):
    paragraphs = (
        f'<div class="item"><a href="/{prose.name()}">More</a><p>{prose.sentences(3)}</p></div>'
        for _ in range(PARAGRAPHS)
    )
    return f"<html><head><title>News</title></head><body>{''.join(paragraphs)}</body></html>"


def _cpu_for_a_check(lab, watches, every, rounds, cpu):
    """The slots are spread evenly, which costs the most: no two checks share a commit."""
    asked = len(lab.model.requests)
    with lab.wakeful() as wakeful:
        wakeful.start().call("pause")
        first, tasks = time.time() - every, []
        for number, watch in enumerate(watches):
            start = datetime.fromtimestamp(first + number * every / len(watches), UTC).isoformat()
            schedule = {"every": f"{every}s", "startAt": start}
            tasks.append(wakeful.add(f"watch-{number}", prompt=PROMPT, **schedule, **watch))
            wakeful.call("task check-now", id=tasks[-1])  # Its baseline.

        before = cpu(wakeful.process.pid)
        wakeful.call("resume")
        time.sleep(every * rounds)
        wakeful.call("pause")
        spent = cpu(wakeful.process.pid) - before
        states = [wakeful.task(task)["triggerState"] for task in tasks]
    assert all(state["quietCount"] == state["checkCount"] for state in states)
    assert len(lab.model.requests) == asked
    made, due = sum(state["checkCount"] - 1 for state in states), len(watches) * rounds
    assert made >= 0.99 * due, f"Only {made} of {due} checks were made"
    return spent / made


def _webhooks(lab):
    with lab.wakeful() as wakeful:
        workspace = str(wakeful.start().workspace)
        hook = wakeful.call(
            "task add", name="hook", prompt=PROMPT, onWebhook=True, workspace=workspace
        )
        task, key = hook["task"]["id"], {"Authorization": f"Bearer {hook['webhook']['secret']}"}

        def delay(number):
            asked, began = len(lab.model.requests), time.time()
            wakeful.http("POST", f"/hooks/{task}", f'{{"build": "b-{number}"}}', key)
            request = lab.model.wait_for(asked + 1)
            assert f"b-{number}" in request.prompt
            wakeful.settled(task, number + 1)
            return (request.at - began) * 1000

        cold = []
        for number in range(COLD_SAMPLES):
            wakeful.restart()  # A new host has no worker.
            cold.append(delay(number))
        warm = [delay(COLD_SAMPLES + number) for number in range(WARM_SAMPLES)]
        wakeful.confirm_greeted(COLD_SAMPLES + WARM_SAMPLES)
    return cold, warm
