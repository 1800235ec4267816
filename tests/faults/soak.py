"""Many runs on one host, to see whether it grows: `python -m tests.faults.soak`."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.support.host import Host, eventually
from tests.support.model_server import ModelServer, call, report
from tests.support.receivers import WebhookReceiver

_WARM_UP_ROUNDS = 2
_KINDS = (
    {"script": "echo $WAKEFUL_RUN_ID", "deliver": ["hook"]},
    {"script": "echo $WAKEFUL_RUN_ID; sleep 600 >/dev/null 2>&1 &", "deliver": ["none"]},
    {"script": "seq 1000; echo $WAKEFUL_RUN_ID >&2", "deliver": ["none"]},
    {"prompt": "Look round the workspace", "deliver": ["hook"]},
)


@dataclass(frozen=True)
class Size:
    host_mib: float
    children_mib: float
    descriptors: int
    children: int


# A pool may open one more connection for each caller. Over 16,000 runs, 5 MiB is 330 bytes each.
ALLOWED_GROWTH = Size(host_mib=5, children_mib=5, descriptors=len(_KINDS), children=0)


def size_of(host):
    process = psutil.Process(host.process.pid)
    children = process.children(recursive=True)
    return Size(
        host_mib=round(process.memory_info().rss / 2**20, 1),
        children_mib=round(sum(child.memory_info().rss for child in children) / 2**20, 1),
        descriptors=sum(member.num_fds() for member in (process, *children)),
        children=len(children),
    )


def growth(sizes):
    """What is larger at the end than it was after the warm-up, by more than is allowed."""
    warm, last = vars(sizes[_WARM_UP_ROUNDS - 1]), vars(sizes[-1])
    return [
        f"{name} grew from {warm[name]} to {last[name]}"
        for name, allowed in vars(ALLOWED_GROWTH).items()
        if last[name] - warm[name] > allowed
    ]


def soak(folder, runs, rounds=10):
    """Yields the number of runs so far and the host's size at rest, after each round."""
    with Host(folder) as host, ModelServer() as model, WebhookReceiver() as receiver:
        model.default = lambda asked: (
            report() if asked.tool_results else call("shell", command="ls")
        )
        host.configure(model.config())
        host.start().add_channel("hook", receiver)
        tasks = [host.add(f"task-{number}", **kind) for number, kind in enumerate(_KINDS)]
        each, done = runs // rounds // len(tasks), 0

        def repeat(task):
            for run in map(host.run_now, [task] * each):
                assert (run["result"] or {}).get("status") == "success", run

        for _ in range(rounds):
            with ThreadPoolExecutor(len(tasks)) as pool:
                list(pool.map(repeat, tasks))
            # A child that has been idle leaves, so each must have worked just before the look.
            list(map(host.run_now, tasks))
            done += each + 1
            receiver.wait_for(done * sum(kind["deliver"] == ["hook"] for kind in _KINDS), 120)
            eventually(lambda: not host.call("delivery list", status="sending")["items"])
            model.requests.clear()
            yield done * len(tasks), size_of(host)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak")
    parser.add_argument("--runs", type=int, default=20_000)
    runs, began, sizes = parser.parse_args().runs, time.monotonic(), []
    print("| Runs | Host, MiB | Children, MiB | Descriptors | Children |\n|---|---|---|---|---|")
    with TemporaryDirectory(prefix="soak-") as folder:
        for done, size in soak(Path(folder), runs):
            sizes.append(size)
            print(f"| {done:,} | {' | '.join(map(str, astuple(size)))} |", flush=True)
    print("\n".join(growth(sizes)) or "Flat.", f"It took {time.monotonic() - began:.0f} s.")
    return 1 if growth(sizes) else 0


if __name__ == "__main__":
    sys.exit(main())
