"""Time on the clock, and time on a core."""

import time

import psutil


def milliseconds(work, /, *arguments, **named):
    """How long the work took, and what it gave."""
    began = time.perf_counter()
    given = work(*arguments, **named)
    return (time.perf_counter() - began) * 1000, given


def own_cpu(pid):
    """Seconds, in all of the process's threads."""
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def family_cpu(pid):
    """Seconds, with those of its descendants, living or ended."""
    root = psutil.Process(pid)
    family = [process.cpu_times() for process in (root, *root.children(recursive=True))]
    return sum(it.user + it.system + it.children_user + it.children_system for it in family)
