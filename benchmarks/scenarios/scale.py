"""A host with 100,000 tasks and 1,000,000 runs, beside one with a page of each."""

from statistics import median

from benchmarks.figure import Figure
from benchmarks.meters import family_memory, milliseconds
from benchmarks.products import PROMPT
from benchmarks.products.wakeful import LATER, Wakeful
from benchmarks.scenarios.footprint import restarts
from benchmarks.scenarios.wake import lateness

TASKS, RUNS = 100_000, 1_000_000
SAMPLES = 40
ALLOWED = 1.5
OPERATIONS = {
    "task list": lambda host, _: host.call("task list", all=True)["items"],
    "task list --status": lambda host, _: host.call("task list", status="running")["items"],
    # Only the oldest task matches, so this is the slowest search.
    "task list --query": lambda host, _: host.call("task list", query="busy")["items"],
    "task runs": lambda host, _: host.call("task runs")["items"],
    "task runs ID": lambda host, task: host.call("task runs", id=task)["items"],
    "CLI list, here": lambda host, _: host.list_by_cli().count("stored-") >= 49,
    "task get": lambda host, task: host.task(task)["lastRun"],
    "status": lambda host, _: host.call("status")["next"],
    "task add": lambda host, _: host.add("new", prompt=PROMPT, **LATER),
}


def measure(lab):
    with lab.wakeful() as small, lab.wakeful() as large:
        busy = {small: small.store(50, 100), large: large.store(TASKS, RUNS)}
        starts = restarts(large)
        small.start()
        assert large.call("status")["tasks"] == {"running": TASKS}
        figures = [within(name, "ms", *_in_turns(ask, busy)) for name, ask in OPERATIONS.items()]
        memory = [[family_memory(host.process.pid)] for host in busy]
        for host in busy:
            host.close()
        late = [lateness(lab, host, Wakeful.spread[:SAMPLES])[0] for host in busy]
    return [
        Figure("Start to ready, at scale", "ms", starts, at_most=1000),
        within("Due to first request", "ms", *late),
        within("Memory", "MiB", *memory),
        *figures,
    ]


def _in_turns(ask, busy):
    samples = {host: [] for host in busy}
    for _ in range(SAMPLES):
        for host, task in busy.items():
            taken, answer = milliseconds(ask, host, task)
            assert answer
            samples[host].append(taken)
    return samples.values()


def within(name, unit, small, large):
    return Figure(f"{name}, at scale", unit, large, at_most=round(ALLOWED * median(small), 1))
