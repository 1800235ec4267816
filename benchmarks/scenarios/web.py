"""The Task Center with 10,000 tasks and 1,000,000 runs, and whether open tabs make runs late."""

import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median
from types import SimpleNamespace

from benchmarks import stock
from benchmarks.figure import Figure, p99
from benchmarks.meters import family_memory, milliseconds
from benchmarks.products.wakeful import Wakeful
from benchmarks.scenarios.wake import lateness
from tests.support.visitor import Visitor

TASKS, RUNS, TABS = 10_000, 1_000_000, 10
SAMPLES, LISTED = 20, 50
OFFSETS = Wakeful.spread[:60]


def measure(lab):
    with lab.wakeful() as host:
        busy = host.store(TASKS, RUNS)
        _give_each_task_news(host)
        library = _fill_library(host)
        opening, visitor = milliseconds(Visitor(host.start()).sign_in)
        time.sleep(5)  # The templates are compiled in the background meanwhile.
        pages = _pages(host, visitor, busy) | library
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
        Figure("First request of a host's life", "ms", [opening]),
        Figure("Slowest first visit to a page", "ms", [max(it[0] for it in times.values())]),
        Figure("Heaviest page with its assets, compressed", "KB", [heaviest], at_most=200),
        Figure("Memory, once every page was served", "MiB", [memory]),
        Figure("Due to first request, no tab", "ms", alone),
        Figure(
            f"Due to first request, {TABS} tabs", "ms", watched, at_most=round(median(alone) + 10)
        ),
        Figure(f"Due to first request, {TABS} tabs, p99", "ms", [p99(watched)], at_most=100),
    ]


def _fill_library(host):
    """More of everything than a page shows. Gives the pages that the sidebar does not offer."""
    call, words = host.start().call, "A sentence with a **bold** word, as people write. " * 6
    call("channel add", name="team", url=f"file://{host.workspace}/team")
    draft = host.run_once("Draft", message=words, deliver=["team"], hold="always")
    for number in range(LISTED):
        (folder := host.workspace / f"project-{number}").mkdir()
        agent = call("agent create", workspace=str(folder))["agent"]["agentId"]
        call("goal create", agent=agent, objective=words, maxTurns=1)
        record = call("record create", text=f"{words} #tag{number}")["record"]["id"]
        call("thing create", name=f"Topic {number}", summary=words)
        call("thing link", name="Topic 0", target=record)
        call("memory add", text=f"{number}. {words}")
        call("secret set", name=f"KEY_{number}", value=f"a-secret-value-{number}")
        call("token create", name=f"token-{number}", scopes=["read"])
        (skill := host.home / f"profiles/default/skills/skill-{number}").mkdir(parents=True)
        head = f"---\nname: {skill.name}\ndescription: A method.\n---\n"
        (skill / "SKILL.md").write_text(head + words)
    chat = call("session start", agent=agent, prompt=words, wait=True)["session"]["sessionId"]
    for _ in range(LISTED):
        call("session send", id=chat, prompt=words, wait=True)
    thing = call("thing get", name="Topic 0")["thing"]["id"]
    host.close()
    stock.multiply_library(host.home / "wakeful.db", TASKS)
    tabs = ["/outbox?status=all", "/sessions", "/sessions?query=sentence", "/usage?days=90"]
    tabs += ["/memory/notes", "/memory/reviews", "/skills/skill-0", "/welcome"]
    tabs += ["/settings/channels", "/settings/secrets", "/settings/tokens"]
    return {path: path for path in tabs} | {
        "/agents/ID": f"/agents/{agent}",
        "/sessions/ID": f"/sessions/{chat}",
        "/records/ID": f"/records/{record}",
        "/things/ID": f"/things/{thing}",
        "/outbox/ID": f"/outbox/{draft['deliveries'][0]['id']}",
    }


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
        "/tasks/ID/trials": f"/tasks/{busy}/trials",
        "/runs/ID": f"/runs/{host.task(busy)['lastRun']['id']}",
    }


def _time(visitor, path):
    """A browser asks twice: as its link leads, and then with its key."""
    doorstep, _ = milliseconds(visitor.get, path, {"Wakeful-Key": None})
    taken, answer = milliseconds(visitor.get, path)
    assert answer.status == 200, path
    return doorstep + taken


def _weight(visitor, path):
    page = visitor.get(path)
    assets = set(re.findall(r'"(/static/[^"#]+)', page.text)) | {"/static/enter.js"}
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
