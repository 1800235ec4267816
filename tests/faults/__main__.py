"""Run one trial, and print its figures: `python -m tests.faults`."""

import sys

from tests.faults.chat.checks import judge
from tests.faults.chat.trial import trial as chat_trial
from tests.faults.command import conduct, new_parser
from tests.faults.machine import enter_own_mounts
from tests.faults.trial import trial


def main():
    parser = new_parser("tests.faults")
    parser.add_argument("--kills", type=int, help="default: 200, or 50 with --chat")
    parser.add_argument("--chat", type=int, nargs="?", const=1000, metavar="COUNT",
                        help="the work is this many messages and taps (default: 1000)")  # fmt: skip
    parser.add_argument("--sabotage", action="store_true", help="break the safeguards of --chat")
    parser.add_argument("--no-mount", action="store_true", help="do without a tmpfs")
    parser.add_argument("--postgres", action="store_true", help="and lose commits' answers")
    given = parser.parse_args()
    if sys.platform != "linux":
        parser.error("The harness needs Linux.")
    if given.sabotage and not given.chat:
        parser.error("--sabotage needs --chat.")
    if given.kills is None:
        given.kills = 50 if given.chat else 200
    if not (given.no_mount or given.postgres):  # PostgreSQL will not run as a mapped root.
        enter_own_mounts()
    if given.chat:
        return conduct(lambda folder: chat_trial(folder, given), given, judge)
    return conduct(lambda folder: trial(folder, given.seed, given.kills, given.postgres), given)


sys.exit(main())
