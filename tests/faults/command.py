"""A trial as a command. It needs a process of its own, since it adopts every orphan."""

import argparse
import json
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.checks import GOES_ON, RESUMED, breaches
from tests.faults.record import Record


def new_parser(module):
    parser = argparse.ArgumentParser(prog=f"python -m {module}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--record", type=Path, help="keep the whole record here, as JSON")
    return parser


def conduct(trial, given, judge=None):
    """Run the trial in a new folder, print its figures, and give the exit status.

    `judge` gives a record's figures and breaches.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it too clears up.

    began = time.monotonic()
    with TemporaryDirectory(prefix="faults-") as folder:
        record = trial(Path(folder))
    if given.record:
        given.record.write_text(json.dumps(vars(record)))
    tables, found = judge(record) if judge else (figures(record), breaches(record))
    tables["Breaches"] = {check: len(it) for check, it in found.items()}
    for title, counts in tables.items():
        print(title, *(f"{count:8,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    for lines in filter(None, found.values()):
        print(*lines[:10], sep="\n")
    print(f"Seed {given.seed} took {time.monotonic() - began:.0f} s.")
    return 1 if any(found.values()) else 0


def figures(record):
    def noted(words):
        return sum(any(words in text for _, text in log) for log in record.logs.values())

    endings = Counter()
    for row in record.runs:
        why = (row["error"] or {}).get("code") or (row["result"] or {}).get("status")
        endings[f"{row['runtime']} {row['status']} {why}"] += row["count"]
    return {
        f"Blows ({record.setting})": record.blows,
        "Runs and slots": endings,
        "Deliveries": Counter(f"{it['kind']} {it['status']}" for it in record.deliveries),
        "Witnessed": {
            "runs": len(record.signatures),
            "agent runs": len(record.met_the_model),
            "agent runs that went on after a crash": noted(GOES_ON),
            "agent runs resumed": noted(RESUMED),
            "shell calls": len(record.calls),
            "answers": len(record.answered),
            "events acknowledged": len(record.acknowledged),
            "messages received": len(record.received),
            "runs retried": sum(row["cause"] == "retry" for row in record.runs),
        },
    }


def recorded(module, folder, *options, kind=Record):
    """The record of that command, for a test."""
    file = folder / "record.json"
    ran = subprocess.run(
        ["timeout", "360", sys.executable, "-m", module, *options, f"--record={file}"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert file.exists(), ran.stderr
    return kind(**json.loads(file.read_text()))
