"""The size of a fresh install, and the time from start to ready."""

import subprocess

from benchmarks.figure import Figure
from benchmarks.meters import milliseconds
from benchmarks.products import CACHE, pip_install
from benchmarks.products.wakeful import Wakeful

NEEDS_PEERS = True
STARTS = 5


def install():
    pip_install(Wakeful.installed, CACHE.parent)


def measure(lab):
    starts = {}
    for kind in lab.products:
        with lab.new(kind) as product:
            starts[kind.name] = restarts(product)
    sizes = {kind.name: [_megabytes(kind.installed)] for kind in lab.products}
    return [
        Figure.of("Start to ready", "ms", starts, at_most=1000),
        Figure.of("Installed size", "MiB", sizes, times_less=2),
    ]


def restarts(product):
    """The first start makes the home, and is dropped."""
    taken = []
    for _ in range(STARTS + 1):
        product.close()
        taken.append(milliseconds(product.start)[0])
    return taken[1:]


def _megabytes(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024
