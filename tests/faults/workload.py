"""The work that a host is given, and the witnesses outside it that see the work done."""

import itertools
import json
import re
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path

from tests.support.model_server import call, report
from tests.support.receivers import Reply, WebhookReceiver

# A run's first act: one line with its task, id, slot and the events on its stdin.
SIGN = (
    "echo $WAKEFUL_TASK_ID $WAKEFUL_RUN_ID $WAKEFUL_SCHEDULED_AT "
    "$(grep -o 'evt-[a-z]*-[0-9]*') >> witness; echo $WAKEFUL_RUN_ID"
)
_RUN_ID = r"(?m)^run_\w+$"
_HANDLE = f"{SIGN}; sleep 0.2"
_DAEMON = "setsid sleep 600 >/dev/null 2>&1 &"
# The kernel holds this lock for as long as a process of the run lives, whatever the ledger says.
ALONE = "exec 9> {}.lock; flock -n 9 || echo $WAKEFUL_RUN_ID >> overlaps"
_DETECTOR = {
    "executable": sys.executable,
    "args": ["-S", str(Path(__file__).with_name("news_detector.py"))],
}
_TRIGGER = {"source": {"type": "time"}, "detector": {"type": "command", "command": _DETECTOR}}
_AGENT = {"prompt": "Sign the witness file", "timeout": "8s"}
TIMED = {
    "quick": (1, {"script": SIGN}),
    "slow": (
        1,
        {"script": f"{SIGN}; {_DAEMON} {ALONE.format('slow')}; sleep 1.2", "missed": "skip"},
    ),
    "thorough": (5, {"script": f"{SIGN}; sleep 0.05", "missed": "all"}),
    "agent-a": (2, _AGENT),
    "agent-b": (3, _AGENT),
}
"""Each task's interval in seconds, and its other choices."""
WOKEN = ("webhook", "detector")


class Inbox(WebhookReceiver):
    """Notes each message that it did not turn away, as (delivery id, kind, run id)."""

    def __init__(self):
        super().__init__()
        self.taken = []

    def _answer(self, request):
        answer = super()._answer(request)
        if not isinstance(answer, Reply):
            run = request.body["data"].get("run") or {}
            self.taken.append((request.id, request.body["type"], run.get("id")))
        return answer


class Workload:
    def __init__(self, host, model, inbox, timed=TIMED):
        self.timed = timed
        self._host, self._model, self.inbox = host, model, inbox
        self.host_is_up, self._ending = threading.Event(), threading.Event()
        self._sender = threading.Thread(target=self._send_events, daemon=True)
        self.tasks, self.first_slots, self.acknowledged = {}, {}, []
        model.default = _act
        host.configure(f'min_interval = "1s"\ndefault_deliver = ["inbox"]\n{model.config()}')
        for name in ("news", "witness", "overlaps"):
            (host.workspace / name).touch()

    def begin(self):
        host = self._host.start()
        host.add_channel("inbox", self.inbox)
        for name, (seconds, choices) in self.timed.items():
            self._add_timed(name, seconds, **choices)
        self.tasks["webhook"] = host.add("webhook", script=_HANDLE, onWebhook=True)
        self._add_timed("detector", 1, script=_HANDLE, trigger=json.dumps(_TRIGGER))
        self._secret = host.call("task webhook", id=self.tasks["webhook"])["webhook"]["secret"]
        self.host_is_up.set()
        self._sender.start()

    def stop_events(self):
        self._ending.set()
        self._sender.join(30)

    def signatures(self):
        """Each line of the witness file, as [task, run, slot, *events]."""
        lines = (self._host.workspace / "witness").read_text().splitlines()
        return [line.split() for line in lines]

    def overlaps(self):
        return (self._host.workspace / "overlaps").read_text().split()

    def runs_the_model_met(self):
        results = (result for asked in self._model.requests for result in asked.tool_results)
        return sorted({run for result in results for run in re.findall(_RUN_ID, result)})

    def _add_timed(self, name, seconds, **choices):
        first = int(time.time()) + 3
        start = datetime.fromtimestamp(first, UTC).isoformat()
        task = self.tasks[name] = self._host.add(
            name, every=f"{seconds}s", startAt=start, **choices
        )
        self.first_slots[task] = first

    def _send_events(self):
        for number in itertools.count():
            with (self._host.workspace / "news").open("a") as news:
                news.write(f"evt-news-{number}\n")
            self.acknowledged.append(f"evt-news-{number}")
            while not self._post(number):  # With the same key, as a real sender does.
                if self._ending.wait(0.1):
                    return
            self.acknowledged.append(f"evt-hook-{number}")
            if self._ending.wait(0.2):
                return

    def _post(self, number):
        path, body = f"/hooks/{self.tasks['webhook']}", json.dumps({"is": f"evt-hook-{number}"})
        headers = {"Authorization": f"Bearer {self._secret}", "Idempotency-Key": str(number)}
        with suppress(OSError, HTTPException, ValueError):
            # A dead host's port may be someone else's by now.
            return (
                self.host_is_up.is_set() and self._host.http("POST", path, body, headers)[0] == 200
            )
        return False


def _act(asked):
    time.sleep(0.1)  # Long enough for a kill to land in mid-request.
    if not asked.tool_results:
        return call("shell", command=SIGN)
    [result] = asked.tool_results
    return report(result, "success" if re.search(_RUN_ID, result) else "failure")
