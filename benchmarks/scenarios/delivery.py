"""From a settled run to its webhook's receiver, and a full outbox drained."""

from dataclasses import replace
from datetime import UTC, datetime

from benchmarks.figure import Figure
from tests.support.host import eventually
from tests.support.receivers import WebhookReceiver
from wakeful.domain.delivery import Delivery
from wakeful.domain.types import new_id

COLD_SAMPLES, WARM_SAMPLES = 5, 100
QUEUED = 1000
TEXT = "The build is green."


def measure(lab):
    with lab.wakeful() as wakeful, WebhookReceiver() as hook:
        channel = wakeful.start().add_channel("hook", hook)
        task = wakeful.add(message=TEXT, deliver=[channel])
        cold = [_settled_to_sent(wakeful.restart(), task, hook) for _ in range(COLD_SAMPLES)]
        warm = [_settled_to_sent(wakeful, task, hook) for _ in range(WARM_SAMPLES)]
        drained = _drain(wakeful, task, channel, hook)
    return [
        Figure("Settled to sent, warm", "ms", warm, at_most=50),
        Figure("Settled to sent, cold", "ms", cold, at_most=500),
        Figure(f"{QUEUED:,} queued webhooks drained", "ms", [drained], at_most=5000),
    ]


def _settled_to_sent(wakeful, task, hook):
    before = len(hook.requests)
    run = wakeful.run_now(task)
    request = hook.wait_for(before + 1)
    assert request.id == wakeful.delivered(run, "sent")["id"]
    return (request.at - _seconds(run["finishedAt"])) * 1000


def _drain(wakeful, task, channel, hook):
    def queue(tx):
        """Each has its own run, as a result does."""
        now, run, ids = datetime.now(UTC), tx.runs.last_executed(task), []
        for _ in range(QUEUED):
            tx.runs.add(copy := replace(run, id=new_id("run"), output=TEXT))
            delivery = Delivery.queued(channel, "result", "Build", TEXT, now)
            tx.deliveries.add(replace(delivery, task_id=task, run_id=copy.id))
            ids.append(delivery.id)
        return ids

    before = len(hook.requests)
    ids = wakeful.stock(queue)
    wakeful.start()
    last = hook.wait_for(before + QUEUED, timeout=60)

    def all_sent():
        stored = wakeful.call("delivery list", limit=QUEUED)["items"]
        return {it["id"] for it in stored if it["status"] == "sent"} == set(ids)

    eventually(all_sent)
    requests = hook.requests[before:]
    assert sorted(request.id for request in requests) == sorted(ids)
    assert all(request.event["data"]["text"] == TEXT for request in requests)
    began = _seconds(wakeful.call("status")["startedAt"])
    assert began < requests[0].at
    return (last.at - began) * 1000


def _seconds(moment):
    return datetime.fromisoformat(moment).timestamp()
