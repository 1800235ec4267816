"""Importing a large Hermes job file through the CLI, and importing it again."""

import json

from benchmarks.figure import Figure
from benchmarks.meters import milliseconds
from benchmarks.products import PROMPT

JOBS = 10_000


def measure(lab):
    with lab.wakeful() as wakeful:
        file = wakeful.start().workspace / "jobs.json"
        file.write_text(json.dumps({"jobs": list(map(_job, range(JOBS)))}, indent=2))
        (first, made), (again, known) = (
            milliseconds(wakeful.cli, "import", "hermes", str(file)) for _ in range(2)
        )
        assert f"{JOBS:,} imported (0 enabled), 0 skipped" in made.stdout, made
        assert f"0 imported (0 enabled), {JOBS:,} skipped" in known.stdout, known
        assert wakeful.call("status")["tasks"] == {"todo": JOBS}
    return [
        Figure(f"Import of {JOBS:,} jobs", "ms", [first], at_most=10_000),
        Figure(f"Import of {JOBS:,} jobs again, unchanged", "ms", [again], at_most=3000),
    ]


def _job(number):
    schedules = (
        {"kind": "cron", "expr": f"{number % 60} {number // 60 % 24} * * 1-5"},
        {"kind": "interval", "minutes": 30 + number % 600},
        {"kind": "once", "run_at": "2099-03-14T09:30:00+00:00"},
    )
    return {
        "id": f"{number:012x}",
        "name": f"job-{number}",
        "prompt": f"{PROMPT} ({number})",
        "schedule": schedules[number % 3],
        "repeat": {"times": None, "completed": 0},
        "enabled": True,
        "state": "scheduled",
        "next_run_at": "2099-03-14T09:30:00+00:00",
        "deliver": "local",
    }
