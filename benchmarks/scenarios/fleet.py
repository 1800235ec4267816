"""Three hosts on PostgreSQL: lateness, takeover, what two more hosts add, and a run's cost."""

import time
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.figure import Figure
from benchmarks.meters import family_cpu, milliseconds
from benchmarks.model import GREETING
from benchmarks.postgres import metered_postgres
from benchmarks.products import PROMPT, iso
from benchmarks.products.wakeful import LATER
from tests.faults.record import seconds
from tests.support.fleet import Fleet
from tests.support.host import eventually
from tests.support.model_server import ModelServer, report

SPREAD = [number / 4 for number in range(60)]
BATCH, SLOW_MODEL = 72, 4
BURST = 200
IDLE = 6


def measure(lab):
    with (
        ModelServer() as model,
        metered_postgres(lab.scratch) as (url, meter),
        Fleet(Path(mkdtemp(dir=lab.scratch)), url, model.config()) as fleet,
    ):
        hosts = [fleet.home("a").start()]

        def agent_runs(offsets, thinking=0):
            model.default = lambda _: time.sleep(thinking) or report(GREETING)
            return _run(hosts, model, meter, offsets)

        alone = agent_runs([0] * BATCH, SLOW_MODEL)
        hosts += fleet.start(fleet.home("b"), fleet.home("c"))
        spread = agent_runs(SPREAD)
        together = agent_runs([0] * BATCH, SLOW_MODEL)
        burst = agent_runs([0] * BURST)
        connections = meter.connections() / len(hosts)
        with meter.cost() as idle:
            time.sleep(IDLE)
        takeover = _takeover(fleet)
    slow = f"{BATCH} runs on a {SLOW_MODEL} s model"
    return [
        Figure("Due to first request, three hosts", "ms", spread.lateness, at_most=50),
        Figure("Takeover after kill -9", "s", [takeover], at_most=45),
        Figure(f"{slow}, one host", "s", [alone.took]),
        Figure(f"{slow}, three hosts", "s", [together.took]),
        Figure("Three hosts against one", "times", [alone.took / together.took], at_least=2.7),
        Figure(f"{BURST} due runs drained, three hosts", "runs/s", [BURST / burst.took]),
        *_costs("a run on its own", spread, len(SPREAD)),
        *_costs("a run in a burst", burst, BURST),
        *_costs("an idle host's second", idle, len(hosts) * idle.seconds),
        Figure("CPU of the hosts, a run in a burst", "ms", [burst.cpu * 1000 / BURST]),
        Figure("Connections, a host", "", [connections]),
    ]


def _run(hosts, model, meter, offsets):
    """Have runs fall due this many seconds after the first, and see them all succeed."""
    host, count, before = hosts[0], len(offsets), len(model.requests)
    adding = median(milliseconds(host.add, prompt=PROMPT, **LATER)[0] for _ in range(9)) / 1000
    first = round(time.time() + 3 + 2 * count * adding)
    for offset in offsets:
        host.add(prompt=PROMPT, at=iso(first + offset))
    assert time.time() < first, "The first task fell due before the last was stored"
    time.sleep(max(0, first - time.time() - 0.1))
    cpu = _cpu(hosts)
    with meter.cost() as cost:
        model.wait_for(before + count, timeout=600)
        while host.call("status")["runs"]:
            time.sleep(0.25)
    cost.cpu = _cpu(hosts) - cpu
    runs = host.call("task runs", full=True, limit=count)["items"]
    assert Counter(run["output"] for run in runs) == {GREETING: count}
    arrivals = sorted(request.at for request in model.requests[before:])
    cost.lateness = [(at - first - it) * 1000 for at, it in zip(arrivals, offsets, strict=True)]
    cost.took = max(seconds(run["finishedAt"]) for run in runs) - first
    return cost


def _takeover(fleet):
    """From a host's death until another starts the run that had to wait for the dead one's."""
    host = fleet.hosts["a"]
    lost, waiting = (host.add(script=it, lock="one") for it in ("sleep 600", "touch began"))
    host.run_now(lost, wait=False)
    victim = fleet.hosts[eventually(lambda: host.runs(lost)[0]["host"])]
    host.run_now(waiting, wait=False)
    victim.kill()
    taken, _ = milliseconds(eventually, (fleet.workspace / "began").exists, 120)
    survivor = next(it for it in fleet.hosts.values() if it is not victim)
    assert survivor.runs(lost)[0]["error"]["code"] == "interrupted"
    return taken / 1000


def _costs(of, cost, count):
    return [
        Figure(f"Write lock, {of}", "ms", [cost.lock_ms / count]),
        Figure(f"Transactions that write, {of}", "", [cost.turns / count]),
        Figure(f"All transactions, {of}", "", [cost.transactions / count]),
        Figure(f"Statements, {of}", "", [cost.statements / count]),
        Figure(f"Executing them, {of}", "ms", [cost.server_ms / count]),
        Figure(f"WAL, {of}", "KiB", [cost.wal_bytes / 1024 / count]),
    ]


def _cpu(hosts):
    return sum(family_cpu(host.process.pid) for host in hosts)
