"""Run one trial, and print its figures: `python -m tests.faults`."""

import argparse
import json
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.checks import breaches
from tests.faults.machine import enter_own_mounts
from tests.faults.trial import trial


def figures(record):
    endings = Counter()
    for row in record.runs:
        why = (row["error"] or {}).get("code") or (row["result"] or {}).get("status")
        endings[f"{row['runtime']} {row['status']} {why}"] += row["count"]
    return {
        f"Blows (disk: {record.disk})": record.blows,
        "Runs and slots": endings,
        "Deliveries": Counter(f"{it['kind']} {it['status']}" for it in record.deliveries),
        "Witnessed": {
            "runs": len(record.signatures),
            "agent runs": len(record.met_the_model),
            "events acknowledged": len(record.acknowledged),
            "messages received": len(record.received),
            "runs retried": sum(row["cause"] == "retry" for row in record.runs),
        },
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--record", type=Path, help="keep the whole record here, as JSON")
    parser.add_argument("--no-mount", action="store_true", help="do without a tmpfs")
    given = parser.parse_args()
    if sys.platform != "linux":
        parser.error("The harness needs Linux.")
    if not given.no_mount:
        enter_own_mounts()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it too clears up.

    began = time.monotonic()
    with TemporaryDirectory(prefix="faults-") as folder:
        record = trial(Path(folder), given.seed, given.kills)
    if given.record:
        given.record.write_text(json.dumps(vars(record)))
    found = breaches(record)
    tables = figures(record) | {"Breaches": {check: len(it) for check, it in found.items()}}
    for title, counts in tables.items():
        print(title, *(f"{count:8,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    for lines in filter(None, found.values()):
        print(*lines[:10], sep="\n")
    print(f"Seed {given.seed} took {time.monotonic() - began:.0f} s.")
    return 1 if any(found.values()) else 0


sys.exit(main())
