"""The figures as Markdown, and what they were measured on."""

import os
import platform
import re
from pathlib import Path
from statistics import median

import psutil

from benchmarks.figure import p99
from benchmarks.products.wakeful import Wakeful


def table(figures):
    peers = _peers(figures)
    rows = [_row(figure, peers) for figure in figures]
    return _markdown([["Median", "Wakeful", *peers, "Ratio", "Goal", "Met"], *rows])


def spreads(figures):
    peers = _peers(figures)
    rows = [[f"{it.name}, {it.unit}", *map(_spread, _samples(it, peers))] for it in figures]
    return _markdown([["Spread", "Wakeful", *peers], *rows])


def setting(peers):
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        "".join(f"{product.name} {product.version}, " for product in (Wakeful, *peers))
        + f"Python {platform.python_version()}, Linux {platform.release()}\n"
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    )


def _peers(figures):
    return sorted({peer for figure in figures for peer in figure.peers})


def _samples(figure, peers):
    return [figure.wakeful, *(figure.peers.get(peer) for peer in peers)]


def _row(figure, peers):
    goals = [f"{figure.times_less:g}x"] if figure.times_less else []
    goals += [f"{figure.at_most:,g} {figure.unit}"] if figure.at_most is not None else []
    goals += [f"{figure.at_least:,g} {figure.unit} or more"] if figure.at_least is not None else []
    return [
        figure.name,
        *(f"{_number(median(it))} {figure.unit}" if it else "-" for it in _samples(figure, peers)),
        f"{_number(figure.ratio)}x" if figure.peers else "-",
        ", ".join(goals),
        ("met" if figure.met else "NOT MET") if goals else "-",
    ]


def _spread(samples):
    if not samples:
        return "-"
    # With fewer samples, the 99th percentile is only the maximum again.
    tail = f", p99 {_number(p99(samples))}" if len(samples) >= 100 else ""
    return f"{_number(min(samples))} to {_number(max(samples))}{tail}, n={len(samples)}"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _markdown(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
