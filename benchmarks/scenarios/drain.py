"""Fifty agent runs due at once, and the memory that is still held afterwards."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil

from benchmarks.figure import Figure

NEEDS_HERMES = True
RUNS, ROUNDS = 50, 5
LEAD = 6
REST = 70


def measure(lab):
    ours, theirs, our_memory, their_memory = [], [], [], []
    # Each round has new homes. Its processes stay, idle, so that one wait serves all rounds.
    with ExitStack() as running, ThreadPoolExecutor(2 * ROUNDS) as watchers:
        for _ in range(ROUNDS):
            wakeful = running.enter_context(lab.wakeful())
            due = round(time.time() + LEAD)
            requests = lab.requests_of(wakeful, [due] * RUNS)
            ours.append((requests[-1].at - due) * 1000)
            our_memory.append(watchers.submit(_memory_at_rest, wakeful))

            hermes = running.enter_context(lab.hermes())
            requests = lab.requests_of(hermes, [time.time()] * RUNS)
            # Counting from its first request spares Hermes its tick and its cold start.
            theirs.append((requests[-1].at - requests[0].at) * 1000)
            their_memory.append(watchers.submit(_memory_at_rest, hermes))
        memory = [[watcher.result() for watcher in side] for side in (our_memory, their_memory)]
    return [
        Figure(f"{RUNS} due runs drained", "ms", ours, theirs, times_less=4),
        Figure("Idle memory after them", "MiB", *memory, times_less=2),
    ]


def _memory_at_rest(product):
    time.sleep(REST)
    root = psutil.Process(product.process.pid)
    tree = [root, *root.children(recursive=True)]
    return sum(process.memory_info().rss for process in tree) / 2**20
