"""From a task's due time to its first model request, and that request's size."""

from benchmarks.figure import Figure, p99

NEEDS_PEERS = True


def measure(lab):
    delays, sizes = {}, {}
    for kind in lab.products:
        with lab.new(kind) as product:
            delays[kind.name], requests = lateness(lab, product, kind.spread)
        sizes[kind.name] = [len(request.raw) for request in requests]
    return [
        Figure.of("Due to first request", "ms", delays, times_less=10, at_most=25),
        Figure("Due to first request, p99", "ms", [p99(delays["Wakeful"])], at_most=100),
        Figure.of('First request for "Say hi"', "bytes", sizes, times_less=10),
    ]


def lateness(lab, product, offsets):
    first, requests = lab.requests_of(product, offsets)
    pairs = zip(requests, offsets, strict=True)
    return [(request.at - first - offset) * 1000 for request, offset in pairs], requests
