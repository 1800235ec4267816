"""Fifty agent runs due at once, and the memory and CPU that are still used afterwards."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.figure import Figure
from benchmarks.meters import family_memory, idle_cpu
from benchmarks.products.wakeful import Wakeful

NEEDS_PEERS = True
RUNS, STORED = 50, 10_000
REST, WATCHED = 70, 60


def measure(lab):
    drains, crowded, memory, cpu = (defaultdict(list) for _ in range(4))
    # Each round has new homes. Its processes stay, idle, so that one wait serves all rounds.
    with ExitStack() as running, ThreadPoolExecutor(20) as watchers:
        resting = []
        for turn in range(Wakeful.rounds):
            for kind in (it for it in lab.products if turn < it.rounds):
                product = running.enter_context(lab.new(kind))
                drains[kind.name].append(_drain(lab, product))
                resting.append((kind.name, watchers.submit(_at_rest, product.process.pid)))
        for kind in lab.products:
            with lab.new(kind) as product:
                product.store(STORED)
                crowded[kind.name].append(_drain(lab, product))
        for name, watcher in resting:
            held, spent = watcher.result()
            memory[name].append(held)
            cpu[name].append(spent)
    return [
        Figure.of(f"{RUNS} due runs drained", "ms", drains, times_less=4),
        Figure.of(f"{RUNS} due runs drained, {STORED:,} stored", "ms", crowded, times_less=30),
        Figure.of("Idle memory after runs", "MiB", memory, times_less=2),
        Figure.of("Idle CPU in a minute", "ms", cpu, times_less=2),
    ]


def _drain(lab, product):
    due, requests = lab.requests_of(product, [0] * RUNS)
    # Counting from its first request spares a peer its tick and its cold start.
    return (requests[-1].at - (due if isinstance(product, Wakeful) else requests[0].at)) * 1000


def _at_rest(pid):
    time.sleep(REST)
    return family_memory(pid), idle_cpu(pid, WATCHED)
