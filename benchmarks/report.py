"""The figures as Markdown, and what they were measured on."""

import math
import os
import platform
import re
from pathlib import Path
from statistics import median

import psutil

import wakeful

_HEADINGS = ["Median", "Wakeful", "Hermes", "Ratio", "Goal", "Met"]


def table(figures):
    return _markdown([_HEADINGS, *map(_row, figures)]) + "\n\n" + _markdown(_spreads(figures))


def setting(lab):
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hermes = f"{lab.hermes().version()}, " if lab.hermes_program else ""
    return (
        f"Wakeful {wakeful.__version__}, {hermes}"
        f"Python {platform.python_version()}, Linux {platform.release()}\n"
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    )


def _row(figure):
    return [
        figure.name,
        f"{_number(median(figure.wakeful))} {figure.unit}",
        f"{_number(median(figure.hermes))} {figure.unit}" if figure.hermes else "-",
        f"{_number(figure.ratio)}x" if figure.hermes else "-",
        f"{figure.times_less:g}x" if figure.times_less else f"{figure.at_most:,g} {figure.unit}",
        "met" if figure.met else "NOT MET",
    ]


def _spreads(figures):
    rows = [["Spread", "Wakeful", "Hermes"]]
    return rows + [[f"{f.name}, {f.unit}", _spread(f.wakeful), _spread(f.hermes)] for f in figures]


def _spread(samples):
    if not samples:
        return "-"
    ordered, count = sorted(samples), len(samples)
    # With fewer samples, the 99th percentile is only the maximum again.
    p99 = f", p99 {_number(ordered[math.ceil(count * 0.99) - 1])}" if count >= 100 else ""
    return f"{_number(ordered[0])} to {_number(ordered[-1])}{p99}, n={count}"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _markdown(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
