"""Time on the clock, and time on a core."""

import time
from pathlib import Path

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
    times = [process.cpu_times() for process in family(pid)]
    return sum(it.user + it.system + it.children_user + it.children_system for it in times)


def family(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def family_memory(pid):
    """Resident MiB."""
    return sum(process.memory_info().rss for process in family(pid)) / 2**20


def idle_cpu(pid, seconds):
    """Milliseconds on a core in that time. The scheduler's own count is finer than psutil's."""

    def by_thread():
        files = (it for p in family(pid) for it in Path(f"/proc/{p.pid}/task").glob("*/schedstat"))
        return {file: int(file.read_text().split()[0]) for file in files}

    before = by_thread()
    time.sleep(seconds)
    return sum(spent - before.get(thread, 0) for thread, spent in by_thread().items()) / 1e6
