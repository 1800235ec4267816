"""Run the chosen scenarios, and print their figures."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import report, scenarios
from benchmarks.isolation import enter_loopback_only, is_isolated
from benchmarks.lab import Lab
from benchmarks.model import instant_model
from benchmarks.products import CACHE
from benchmarks.products.hermes import Hermes
from benchmarks.products.openclaw import OpenClaw


def main():
    known = scenarios.discover()
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=f"of {', '.join(known)}")
    parser.add_argument("--openclaw", action="store_true", help="measure OpenClaw as well")
    parser.add_argument("--quick", action="store_true", help="leave out the silences of `chat`")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in known]:
        parser.error(f"{unknown[0]} is no scenario. Choose from {', '.join(known)}.")
    chosen = {name: known[name] for name in given.names or known}
    peers = []
    if any(getattr(scenario, "NEEDS_PEERS", False) for scenario in chosen.values()):
        peers = [Hermes, OpenClaw] if given.openclaw else [Hermes]
    own_peers = [peer for it in chosen.values() for peer in getattr(it, "PEERS", ())]
    if not is_isolated():
        CACHE.mkdir(exist_ok=True)
        for part in (*peers, *own_peers, *chosen.values()):
            if hasattr(part, "install"):
                part.install()
    enter_loopback_only()

    load_before, figures = os.getloadavg()[0], []
    # Not in /tmp, which may be in memory, where a durable write costs nothing.
    with TemporaryDirectory(prefix="bench-", dir=CACHE) as scratch, instant_model() as model:
        lab = Lab(Path(scratch), model, peers, given.quick)
        for name, scenario in chosen.items():
            print(f"{name}: {scenario.__doc__.splitlines()[0]}", file=sys.stderr)
            measured = scenario.measure(lab)
            print(f"{report.table(measured)}\n", file=sys.stderr)
            figures += measured
    setting = report.setting({it.name: it for it in (*peers, *own_peers)}.values())
    print(f"\n{report.table(figures)}\n\n{report.spreads(figures)}\n\n{setting}")
    print(f"Load average: {load_before:.1f} before, {os.getloadavg()[0]:.1f} after")
    return 0 if all(figure.met for figure in figures) else 1


sys.exit(main())
