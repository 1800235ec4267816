"""A process that runs one method of `Copier`, so that the host neither waits nor grows.

It reads one line of JSON, and writes one. It ends at once if its input closes: its host has died.
"""

import _thread
import gc
import json
import os
import resource
import sys

from wakeful.config.home import Home
from wakeful.errors import WakefulError
from wakeful.sandbox.changes.copier import Copier
from wakeful.sandbox.changes.snapshot import DEEPEST, Limits


def main() -> None:
    gc.disable()  # It would look through each of a snapshot's rows again and again.
    os.umask(0o077)
    _allow_open_files(DEEPEST + 100)
    asked = json.loads(sys.stdin.buffer.readline())
    _thread.start_new_thread(_end_with_host, ())
    copier = Copier(Home(asked["home"]), Limits(*asked["limits"]))
    try:
        reply = {"answer": getattr(copier, asked["method"])(**asked["params"])}
    except WakefulError as error:
        reply = {"refusal": [error.code, error.message]}
    except OSError as error:
        reply = {"refusal": ["system_error", f"The system refused: {error}"]}
    print(f"\n{json.dumps(reply)}", flush=True)
    os._exit(0)  # To free a large snapshot takes time, for nothing.


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def _end_with_host() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
