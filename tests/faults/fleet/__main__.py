"""Run one trial of a fleet, and print its figures: `python -m tests.faults.fleet`."""

import os
import sys

from tests.faults.command import conduct, new_parser
from tests.faults.fleet.blows import NAMES
from tests.faults.fleet.trial import trial
from tests.support.namespaces import IP
from tests.support.postgres import programs


def main():
    parser = new_parser("tests.faults.fleet")
    parser.add_argument("--rounds", type=int, default=4, help="how often each blow is dealt")
    parser.add_argument("--blows", nargs="+", choices=NAMES, default=NAMES, metavar="BLOW",
                        help=f"of {', '.join(NAMES)}")  # fmt: skip
    parser.add_argument("--sabotage", action="store_true", help="break the hosts' safeguards")
    given = parser.parse_args()
    if sys.platform != "linux" or os.geteuid() != 0 or not IP or not programs():
        parser.error("This harness needs Linux, root, iproute2 and PostgreSQL's server.")
    plan = [*given.blows] * given.rounds
    return conduct(lambda folder: trial(folder, given.seed, plan, given.sabotage), given)


sys.exit(main())
