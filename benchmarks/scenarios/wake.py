"""From a task's due time to its first model request, and that request's size."""

import time

from benchmarks.figure import Figure
from benchmarks.products.hermes import TICK

NEEDS_HERMES = True
WAKEFUL_SAMPLES, WAKEFUL_GAP = 200, 0.25
HERMES_SAMPLES = 6
LEAD = 10


def measure(lab):
    with lab.wakeful() as wakeful:
        our_delays, our_sizes = _wake(lab, wakeful, WAKEFUL_SAMPLES, WAKEFUL_GAP, LEAD)
    with lab.hermes() as hermes:
        # Its delay depends on where in a tick the job falls, so these cover one tick evenly.
        gap = TICK / HERMES_SAMPLES
        their_delays, their_sizes = _wake(lab, hermes, HERMES_SAMPLES, gap, gap / 2 + 2)
    return [
        Figure("Due to first request", "ms", our_delays, their_delays, at_most=25),
        Figure('First request for "Say hi"', "bytes", our_sizes, their_sizes, times_less=10),
    ]


def _wake(lab, product, count, gap, lead):
    first = round(time.time() + lead)
    due = [first + number * gap for number in range(count)]
    requests = lab.requests_of(product, due)
    delays = [(request.at - moment) * 1000 for request, moment in zip(requests, due, strict=True)]
    return delays, [len(request.raw) for request in requests]
