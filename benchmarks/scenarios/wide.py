"""Every reading operation and page, and the common changes, on a small home and a large one.

Each door reports its slowest few, and so do the lists that grow with the home.
A new operation or page is timed without being named here.
"""

import json
import re
import time
from functools import partial
from importlib import import_module
from pkgutil import walk_packages
from statistics import median

from benchmarks import stock
from benchmarks.figure import Figure
from benchmarks.meters import milliseconds
from benchmarks.products import PROMPT
from benchmarks.products.wakeful import LATER
from benchmarks.scenarios.scale import within
from tests.support.host import COMMANDS
from tests.support.visitor import Visitor
from wakeful.operations.catalog import all_operations
from wakeful.web import pages
from wakeful.web.page import PAGES

SIZES = {
    "small": {"tasks": 60, "runs": 120, "others": 60, "workspaces": 3},
    "large": {"tasks": 100_000, "runs": 1_000_000, "others": 100_000, "workspaces": 400},
}
SAMPLES = {"HTTP": 11, "MCP": 3, "CLI": 3, "web": 5}
SHOWN = 4
LISTS = re.compile(r"\b(list|runs|comments|search|audit)\b")
LEFT_OUT = {
    "candidate get": "It needs a model's draft, and reads one row.",
    "doctor": "It checks the whole database file, on purpose.",
    "task trigger validate": "It reads nothing that is stored.",
    "/records/{id}/audio": "It sends a file.",
    "/runs/{id}/log": "It is a stream.",
    "/sessions/{id}/arriving": "It is a stream.",
}
PAGE_QUERIES = (
    *("/tasks?query=busy", "/tasks?status=failing", "/tasks?tag=team-7", "/usage?days=90"),
    *("/calendar?query=busy", "/outbox?status=held", "/sessions?query=hi"),
)


def measure(lab):
    times = {size: time_all(lab, **counts) for size, counts in SIZES.items()}
    small, large = (times[size]["HTTP"] for size in SIZES)
    lists = [within(it, "ms", small[it], large[it]) for it in small if LISTS.search(it)]
    slowest = [
        Figure(f"{door}, {size}: {name}", "ms", by_door[door][name])
        for door in SAMPLES
        for size, by_door in times.items()
        for name in sorted(by_door[door], key=lambda it: -median(by_door[door][it]))[:SHOWN]
    ]
    good = Figure(f"Of {len(lists)} lists, within 1.5x", "", [sum(it.met for it in lists)])
    return [*slowest, good, *(it for it in lists if not it.met)]


def time_all(lab, **counts):
    """Samples by door and by request."""
    with lab.wakeful() as host:
        ids = _one_of_each(host.start())
        host.close()
        stock.diversify(host.home / "wakeful.db", ids["task"], host.workspace, **counts)
        (host.workspace / "1").mkdir()
        asked, visitor = dict(_requests(ids)), Visitor(host.start()).sign_in()
        time.sleep(5)  # The templates are compiled in the background meanwhile.
        doors = {
            door: {name: partial(send, host, *request) for name, request in asked.items()}
            for door, send in {"HTTP": _by_http, "MCP": _by_mcp, "CLI": _by_cli}.items()
        }
        doors["web"] = {name: partial(_visit, visitor, path) for name, path in _pages(ids)}
        return {
            door: {
                name: [milliseconds(send)[0] for _ in range(SAMPLES[door])]
                for name, send in requests.items()
            }
            for door, requests in doors.items()
        }


def _one_of_each(host):
    """What each group of operations, or of pages, knows its subject by."""
    here, skill = str(host.workspace), host.workspace / "method"
    skill.mkdir()
    (skill / "SKILL.md").write_text("---\nname: method\ndescription: A way to work.\n---\nThink.")
    host.data("skill", "add", str(skill))
    host.call("channel add", name="folder", url=f"file://{here}/sent")
    agent = host.call("agent create", workspace=here)["agent"]["agentId"]
    task = host.add("busy", prompt=PROMPT, deliver=["folder"], tags=["rare"], **LATER)
    run = host.run_now(task)
    delivery = host.delivered(run, "sent")["id"]
    host.call("task comment", id=task, body="Thank you.")
    goal = host.call("goal create", objective=PROMPT, session=run["sessionId"])["goal"]["id"]
    host.call("goal cancel", id=goal)
    host.call("memory add", text="Say hi to visitors.")
    record = host.call("record create", text="Say hi to the team.")["record"]["id"]
    thing = host.call("thing create", name="Greetings")["thing"]["id"]
    host.call("thing link", name="Greetings", target=run["id"])
    return {
        "task": task,
        "notebook": task,
        "run": run["id"],
        "session": run["sessionId"],
        "agent": agent,
        "goal": goal,
        "record": record,
        "thing": thing,
        "skill": "method",
        "delivery": delivery,
        "outbox": delivery,
        "profile": "default",
        "template": "morning-brief",
        "runtime": "builtin",
    }


def _requests(ids):
    """Each as its name, and then its operation and fields."""
    task, rare = {"id": ids["task"]}, {"query": "busy"}
    more = {
        "task list": [
            rare,
            {"query": "pricing"},
            {"tag": "team-7"},
            {"tag": "rare"},
            {"status": "running"},
            {"status": "blocked"},
            {"failing": True},
            {"all": True},
        ],
        "task runs": [task],
        "task calendar": [rare],
        "session list": [{"agent": ids["agent"]}, {"noTasks": True}],
        "delivery list": [{"status": "held"}, {"task": ids["task"]}],
        "record list": [{"query": "team"}, {"tag": "pricing"}],
        "usage": [{"days": 90}],
        "audit": [{"subject": ids["task"]}],
    }
    changes = {
        "task add": {"name": "new", "prompt": PROMPT, **LATER},
        "task update": task | {"timeout": "10m"},
        "task stop": task,
        "task start": task,
        "task mark-read": task,
        "memory add": {"text": "Be brief."},
        "record create": {"text": "A note."},
        "pause": {"tag": "team-7"},
        "resume": {},
    }
    for operation in all_operations():
        name = operation.name
        if not operation.changes_something and name not in LEFT_OUT:
            needed = {
                key: "hi" if key == "query" else ids[name.split()[0]]
                for key, field in operation.fields().items()
                if field["required"] or (key == "id" and name not in more)
            }
            for fields in ({}, *more.get(name, ())):
                label = " ".join([name, *(f"{key}={value}" for key, value in fields.items())])
                yield re.sub(r"[a-z]+_[0-9a-f]{8,}", "ID", label), (name, needed | fields)
    yield from ((name, (name, fields)) for name, fields in changes.items())


def _pages(ids):
    for module in walk_packages(pages.__path__, f"{pages.__name__}."):
        import_module(module.name)
    for page in PAGES:
        if page.method == "GET" and not page.public and page.path not in LEFT_OUT:
            subject = page.path.split("/")[1].removesuffix("s")
            yield page.path, re.sub(r"{\w+}", ids.get(subject, ""), page.path)
    yield from ((path, path) for path in PAGE_QUERIES)


def _by_http(host, operation, fields):
    host.call(operation, **fields)


def _by_mcp(host, operation, fields):
    asked = {"name": "wakeful", "arguments": {"operation": operation, "input": fields}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked}
    headers = dict.fromkeys(("Accept", "Content-Type"), "application/json")
    headers["Authorization"] = f"Bearer {host.token}"
    _, reply = host.http("POST", "/mcp", json.dumps(message), headers)
    assert not reply["result"].get("isError"), (operation, reply)


def _by_cli(host, operation, fields):
    """From inside one of the workspaces."""
    words = operation.split()
    for option in (it for it in COMMANDS[operation].options if it.key in fields):
        flag, value = f"--{option.flag}", str(fields[option.key])
        words += {"positional": [value], "switch": [flag]}.get(option.kind, [flag, value])
    ran = host.cli(*words, cwd=host.workspace / "1")
    assert ran.status == 0, (words, ran)


def _visit(visitor, path):
    assert visitor.get(path).status == 200, path
