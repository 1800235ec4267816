"""The Task Center with 10,000 tasks and 1,000,000 runs, and whether open tabs make runs late."""

import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median
from types import SimpleNamespace

from benchmarks.figure import Figure, p99
from benchmarks.meters import family_memory, milliseconds
from benchmarks.products.wakeful import Wakeful
from benchmarks.scenarios.wake import lateness
from tests.support.visitor import Visitor

TASKS, RUNS, TABS = 10_000, 1_000_000, 10
SAMPLES = 20
OFFSETS = Wakeful.spread[:60]


def measure(lab):
    with lab.wakeful() as host:
        busy = host.store(TASKS, RUNS)
        _give_each_task_news(host)
        visitor = Visitor(host.start()).sign_in()
        pages = _pages(host, visitor, busy)
        times = {
            name: [_time(visitor, path) for _ in range(SAMPLES)] for name, path in pages.items()
        }
        heaviest = max(_weight(visitor, path) for path in pages.values())
        memory = family_memory(host.process.pid)
        host.close()
        alone = lateness(lab, host, OFFSETS)[0]
        host.close()
        watched = _lateness_with_tabs(lab, host, visitor, ["/", "/tasks", f"/tasks/{busy}"])
    return [
        *(Figure(f"Page {name}", "ms", samples, at_most=50) for name, samples in times.items()),
        Figure("Heaviest page with its assets, compressed", "KB", [heaviest], at_most=200),
        Figure("Memory, once every page was served", "MiB", [memory]),
        Figure("Due to first request, no tab", "ms", alone),
        Figure(
            f"Due to first request, {TABS} tabs", "ms", watched, at_most=round(median(alone) + 10)
        ),
        Figure(f"Due to first request, {TABS} tabs, p99", "ms", [p99(watched)], at_most=100),
    ]


def _give_each_task_news(host):
    """An unread result for every task, and a failure for one in ten."""
    with closing(sqlite3.connect(host.home / "wakeful.db")) as db, db:
        for kind, one_in in (("result", 1), ("trouble", 10)):
            db.execute(
                "INSERT OR REPLACE INTO news (task_id, kind, run_id, at, unseen, is_new) "
                "SELECT task_id, ?, id, finished_at, 1, 1 FROM runs "
                "WHERE seq IN (SELECT max(seq) FROM runs GROUP BY task_id) AND seq / 2 % ? = 0",
                (kind, one_in),
            )


def _pages(host, visitor, busy):
    """All that the sidebar offers, and those that lie behind the tasks."""
    sidebar = visitor.get("/").text.partition("</nav>")[0]
    paths = dict.fromkeys(re.findall(r'<a [^>]*href="(/[^"]*)"', sidebar))
    return {path: path for path in paths} | {
        "/tasks, searched": "/tasks?query=busy",  # Only the oldest task matches.
        "/tasks, failing": "/tasks?status=failing",
        "/tasks/ID": f"/tasks/{busy}",
        "/tasks/ID/edit": f"/tasks/{busy}/edit",
        "/runs/ID": f"/runs/{host.task(busy)['lastRun']['id']}",
    }


def _time(visitor, path):
    taken, answer = milliseconds(visitor.get, path)
    assert answer.status == 200, path
    return taken


def _weight(visitor, path):
    page = visitor.get(path)
    assets = set(re.findall(r'"(/static/[^"#]+)', page.text))
    return (len(page.raw) + sum(len(visitor.get(it).raw) for it in assets)) / 1000


def _lateness_with_tabs(lab, host, visitor, paths):
    """Each tab is visible and has its own stream, which is the worst that a browser does."""
    over, opened = threading.Event(), []

    def tab(path):
        refreshes = 0
        with visitor.open("GET", "/live") as stream:
            # It reads all that has come, refreshes once, and rests as live.js does.
            while not over.is_set() and stream.read1():
                taken, _ = milliseconds(visitor.get, path, {"Wakeful-Refresh": "1"})
                refreshes += 1
                over.wait(min(max(1, taken / 200), 5))
        return refreshes

    def start_with(offsets):
        first = host.start_with(offsets)
        opened.extend(tabs.submit(tab, paths[number % len(paths)]) for number in range(TABS))
        return first

    watched = SimpleNamespace(start_with=start_with, confirm_greeted=host.confirm_greeted)
    with ThreadPoolExecutor(TABS) as tabs:
        try:
            late = lateness(lab, watched, OFFSETS)[0]
        finally:
            over.set()
            host.call("resume")  # Any change ends the wait of a tab that is listening.
        assert all(it.result() > 2 for it in opened)
    return late
