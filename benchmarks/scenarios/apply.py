"""Applying a folder of 10,000 task files from a terminal, while another task falls due."""

import os
import pty
import subprocess
from contextlib import suppress
from datetime import datetime

from benchmarks.figure import Figure
from benchmarks.meters import milliseconds
from benchmarks.products import PROMPT
from tests.support.host import WAKEFUL

TASKS = 10_000


def measure(lab):
    with lab.wakeful() as wakeful:
        ticker = wakeful.start().add("ticker", message="tick", every="1s")
        write_files(wakeful.workspace, "")
        first = apply(wakeful, f"{TASKS:,} created.")
        again = [apply(wakeful, f"{TASKS:,} unchanged.") for _ in range(3)]
        write_files(wakeful.workspace, " Be brief.")
        changed = apply(wakeful, f"{TASKS:,} updated.")
        assert wakeful.call("status")["tasks"] == {"running": TASKS + 1}
        ticks = wakeful.runs(ticker)
        late = max(lateness(run) for run in ticks if run["startedAt"])
        lost = sum(run["count"] for run in ticks if run["status"] in ("missed", "skipped"))
    return [
        Figure(f"Apply {TASKS:,} new files", "ms", [first], at_most=10_000),
        Figure("Apply them again, unchanged", "ms", again, at_most=3000),
        Figure("Apply them again, all changed", "ms", [changed], at_most=10_000),
        Figure("Latest start of a run meanwhile", "ms", [late], at_most=1000),
        Figure("Its slots missed or skipped meanwhile", "", [lost], at_most=0),
    ]


def write_files(folder, more):
    """Yearly, at many times of day, so that none fires and few share a schedule."""
    month = (datetime.now().astimezone().month + 5) % 12 + 1
    for number in range(TASKS):
        cron = f"{number % 60} {number // 60 % 24} {number % 28 + 1} {month} *"
        head = f"cron: {cron}\ntz: Europe/Berlin\ntag: team-{number % 20}\ntimeout: 10m"
        (folder / f"task-{number}.md").write_text(f"---\n{head}\n---\n{PROMPT}{more}\n")


def apply(wakeful, expected):
    taken, shown = milliseconds(on_terminal, wakeful, "apply", str(wakeful.workspace))
    assert expected in shown, shown[-1000:]
    assert f" of {TASKS:,}" in shown, "It showed no progress"
    return taken


def on_terminal(wakeful, *words):
    screen, terminal = pty.openpty()
    with subprocess.Popen([WAKEFUL, *words], env=wakeful.env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while more := os.read(screen, 65536):
                shown += more
    os.close(screen)
    return shown.decode()


def lateness(run):
    started, due = (datetime.fromisoformat(run[key]) for key in ("startedAt", "scheduledAt"))
    return (started - due).total_seconds() * 1000
