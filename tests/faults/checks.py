"""The promises. Each check yields the ways in which a record breaks one."""

from collections import Counter

from tests.faults.record import seconds, succeeded


def no_slot_runs_twice(record):
    timed = [(task, slot) for task, _, slot, *_ in record.signatures if task in record.intervals]
    yield from (f"{task} ran more than once for {slot}" for task, slot in _repeated(timed))
    runs = [run for _, run, *_ in record.signatures]
    yield from (f"{run} began more than once" for run in _repeated(runs))


def every_slot_is_accounted_for(record):
    """The slots are worked out here, by arithmetic that shares nothing with the engine's."""
    for task, interval in record.intervals.items():
        spans = [
            (seconds(it["scheduledAt"]), seconds(it["through"] or it["scheduledAt"]), it["count"])
            for it in record.runs
            if it["taskId"] == task
        ]
        yield from _miscounted(record, task, interval, spans)
    yield from _miscounted(record, record.detector, 1, record.checked)


def _miscounted(record, task, interval, spans):
    accounts = Counter()
    for first, last, count in spans:
        accounts.update(first + number * interval for number in range(count))
        if last != first + (count - 1) * interval:
            yield f"{task} has a span whose count does not fit it"
    due = set(range(record.first_slots[task], int(record.horizon) + 1, interval))
    for slot in sorted(due | {slot for slot in accounts if slot <= record.horizon}):
        if accounts[slot] != (slot in due):
            yield f"{task} has {accounts[slot]} rows for second {slot - record.first_slots[task]}"


def no_runs_overlap(record):
    yield from (f"{run} began before the run ahead of it had ended" for run in record.overlaps)


def the_ledger_agrees_with_the_witnesses(record):
    signed = {run: (task, seconds(slot)) for task, run, slot, *_ in record.signatures}
    started = {
        row["id"]: (row["taskId"], seconds(row["scheduledAt"]))
        for row in record.runs
        if row["startedAt"]
    }
    for run in signed:
        if started.get(run) != signed[run]:
            yield f"{run} did work that the ledger does not show"
    for row in filter(succeeded, record.runs):
        if row["id"] not in signed:
            yield f"{row['id']} is called a success, and did no work"
        if row["runtime"] == "builtin" and row["id"] not in record.met_the_model:
            yield f"{row['id']} is called a success, and the model never saw its work"


def every_event_runs_once(record):
    handled = [event for _, _, _, *events in record.signatures for event in events]
    yield from (f"{event} was lost" for event in sorted(set(record.acknowledged) - set(handled)))
    yield from (f"{event} ran more than once" for event in _repeated(handled))


def no_delivery_arrives_twice(record):
    ids = [delivery for delivery, _, _ in record.received]
    yield from (f"{delivery} arrived more than once" for delivery in _repeated(ids))
    results = [run for _, kind, run in record.received if kind == "wakeful.result"]
    yield from (f"the result of {run} arrived more than once" for run in _repeated(results))


def no_delivery_is_lost(record):
    arrived = {delivery for delivery, _, _ in record.received}
    for it in record.deliveries:
        true = ("sent", "unknown") if it["id"] in arrived else ("unknown", "suppressed")
        if it["status"] not in true:
            yield f"{it['id']} is {it['status']}, which is not what the receiver saw"
    told = {
        it["runId"]
        for it in record.deliveries
        if it["kind"] == "result" and it["status"] != "suppressed"
    }
    for row in filter(succeeded, record.runs):
        if row["id"] not in told:
            yield f"the result of {row['id']} was never sent"


def no_run_is_stuck(record):
    for row in record.runs:
        overdue = seconds(row["scheduledAt"]) <= record.horizon
        if row["status"] == "running" or (row["status"] == "queued" and overdue):
            yield f"{row['id']} is still {row['status']}"


def no_run_meets_a_bug(record):
    for row in record.runs:
        if (row["error"] or {}).get("code") == "internal_error":
            yield f"{row['id']} failed inside Wakeful"


def no_process_is_left(record):
    yield from (f"`{command}` was left" for command in record.processes_left)


CHECKS = (
    no_slot_runs_twice,
    every_slot_is_accounted_for,
    no_runs_overlap,
    the_ledger_agrees_with_the_witnesses,
    every_event_runs_once,
    no_delivery_arrives_twice,
    no_delivery_is_lost,
    no_run_is_stuck,
    no_run_meets_a_bug,
    no_process_is_left,
)


def breaches(record):
    return {check.__name__: list(check(record)) for check in CHECKS}


def _repeated(things):
    return [thing for thing, count in Counter(things).items() if count > 1]
