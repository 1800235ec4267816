"""After the last blow: let the work come to rest, and take the record."""

from contextlib import suppress

from sqlalchemy import text

from tests.faults.machine import family
from tests.faults.record import Record, seconds, succeeded
from tests.faults.workload import WOKEN
from tests.support.host import OVER, Refused, eventually
from tests.support.model_server import INPUT_TOKENS

_PATIENCE = 40
_RESIDENTS = (
    "wakeful serve",
    "wakeful-watchdog",
    "builtin.worker",
    "webhook_child",
    "lease_watchdog",
    "channels.chat",
)
# No operation lists a detector's slots, so they are read from the ledger.
_CHECKED = text("""
    SELECT first / 1000, through / 1000, count FROM checks WHERE task_id = :task
    UNION ALL
    SELECT slot / 1000, slot / 1000, 1 FROM runs WHERE task_id = :task AND slot IS NOT NULL
""")


def take_record(host, work, database, *, now, blows, setting, has_takeovers=False):
    """Leaves the host dead. `database` is an SQLAlchemy engine."""
    work.stop_events()
    horizon = now()
    _finish_events(host, work)
    _come_to_rest(host, work, horizon)
    runs = [row for task in work.tasks.values() for row in _all(host, "task runs", id=task)]
    deliveries = _all(host, "delivery list")
    with database.connect() as ledger:
        checked = list(map(list, ledger.execute(_CHECKED, {"task": work.tasks["detector"]})))
        charged = int(ledger.scalar(text("SELECT sum(input_tokens) FROM spending")))
    logs = {
        row["id"]: [[it["role"], it["text"]] for it in host.log(row)]
        for row in runs
        if row["runtime"] == "builtin" and row["startedAt"]
    }
    return Record(
        blows=dict(sorted(blows.items())),
        setting=setting,
        has_takeovers=has_takeovers,
        first_slots=work.first_slots,
        detector=work.tasks["detector"],
        horizon=horizon,
        intervals={work.tasks[name]: every for name, (every, _) in work.timed.items()},
        runs=runs,
        checked=checked,
        deliveries=deliveries,
        logs=logs,
        tokens_charged=charged,
        signatures=work.signatures(),
        overlaps=work.overlaps(),
        met_the_model=work.agent.runs_met(),
        calls=work.calls(),
        tokens_given=work.agent.replies * INPUT_TOKENS,
        answered=work.owner.answered,
        answers_heard=work.agent.answers_heard(),
        acknowledged=work.acknowledged,
        received=work.inbox.taken,
        processes_left=processes_left(host),
    )


def _finish_events(host, work):
    """Do as an owner would: retry the runs that died before they did anything with their events."""
    retried = set()

    def all_handled():
        with suppress(Refused):  # It may be checking, or running.
            host.call("task check-now", id=work.tasks["detector"])  # Cuts a back-off short.
        rows = [row for name in WOKEN for row in _all(host, "task runs", id=work.tasks[name])]
        signatures = work.signatures()  # Read second, so that it has all of the runs that are over.
        settled = retried | {run for _, run, *_ in signatures}
        for row in rows:
            if row["status"] in ("failed", "completed") and row["id"] not in settled:
                with suppress(Refused):
                    host.call("run retry", id=row["id"])
                    retried.add(row["id"])
        return {event for line in signatures for event in line[3:]} >= set(work.acknowledged)

    allow_time_for(all_handled)


def _come_to_rest(host, work, horizon):
    def past_the_horizon(name):
        row = host.call("task runs", id=work.tasks[name], limit=1)["items"][0]
        return seconds(row["through"] or row["scheduledAt"]) + work.timed[name][0] > horizon

    def has_succeeded(task):
        return any(map(succeeded, _all(host, "task runs", id=task)))

    def live():
        rows = (host.call("task runs", id=task, limit=200)["items"] for task in work.tasks.values())
        return [row for page in rows for row in page if row["status"] not in OVER]

    def overdue(row):
        return seconds(row["scheduledAt"]) <= horizon

    def unsent():
        return any(host.call("delivery list", status=it)["items"] for it in ("queued", "sending"))

    allow_time_for(lambda: all(map(has_succeeded, work.tasks.values())))
    allow_time_for(lambda: all(map(past_the_horizon, work.timed)) and not any(map(overdue, live())))
    host.call("pause")
    allow_time_for(lambda: not any(row["startedAt"] for row in live()))
    work.owner.leave()
    allow_time_for(lambda: not any(row["startedAt"] for row in live()))  # One that it just resumed.
    allow_time_for(lambda: host.task(work.tasks["detector"])["executionState"] != "checking")
    allow_time_for(lambda: not unsent())


def processes_left(host):
    """First those that outlive their runs, then those that outlive the host."""

    def strays():
        return [it for it in family().values() if not any(name in it for name in _RESIDENTS)]

    allow_time_for(lambda: not strays())
    left = strays()
    host.kill()
    allow_time_for(lambda: not family())
    return left + list(family().values())


def allow_time_for(condition, seconds=_PATIENCE):
    """If it never comes true, the checks say what is wrong."""
    with suppress(AssertionError):
        eventually(condition, seconds)


def _all(host, operation, **fields):
    page = host.call(operation, limit=1000, **fields)
    rest = page["nextCursor"] and _all(host, operation, **fields | {"cursor": page["nextCursor"]})
    return page["items"] + (rest or [])
