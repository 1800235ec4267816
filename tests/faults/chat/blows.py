"""What is done to the host and to Slack's child while people talk, and what each kill caught."""

import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from tests.faults import blows
from tests.faults.chat.inquest import CHILD, stored_keys, under_way
from tests.faults.inquest import allow_time_for
from tests.faults.machine import family
from tests.support.host import alive, eventually

STEPS = (
    *("before storing", "after storing", "while acting", "after acting"),
    *("before sending", "after sending"),
)
_KILLS_TO_EACH_OTHER_BLOW = 50
_STAGES = {
    "message": "stored, and not acted on",
    "turn": "acted on, with its turn not over",
    "queued": "acted on, with its answer not sent",
    "sending": "being sent",
}


class Tripwire:
    def __init__(self, host):
        self._file = host.home.with_name("tripwire")
        host.env["TRIPWIRE"] = str(self._file)
        host.env["PYTHONPATH"] = str(Path(__file__).with_name("tripwires"))

    @contextmanager
    def at(self, step):
        self._file.write_text(step)
        yield
        self._file.unlink()


class Blows(blows.Blows):
    def __init__(self, seed, host, model, work, disk, store, tripwire):
        super().__init__(seed, host, model, work, None, disk, store)
        self._tripwire, self._ledger = tripwire, store.engine()
        self.caught = Counter()
        """How many kills of the host found something at each stage."""
        self.unstored = set()
        """What was seen to be acknowledged while the ledger did not have it."""
        self.outlived = []
        self._seen = set()
        """What earlier hosts stored."""

    def deal(self, kills):
        steps = [*STEPS, None]
        others = {
            "kill -9 child": lambda: self._child().kill(),
            "SIGSTOP child": lambda: self._during(self._child_frozen(), 1, 2),
            "SIGSTOP host": lambda: self._during(self._frozen(), 1, 2),
            "disk is full": lambda: self._during(self._watched(self._disk.full()), 1, 2),
            "ledger is locked": lambda: self._during(self._watched(self._store.locked()), 1, 7),
            "stop and start": self._stop_and_start,
            "restart with drain": self._drain,
        }
        others["kill -9 child, frozen"] = lambda: self._during(self._child_frozen(dies=True), 1, 2)
        plan = [
            *((None, partial(self._kill_at, steps[n % len(steps)])) for n in range(kills)),
            *list(others.items()) * int(kills / _KILLS_TO_EACH_OTHER_BLOW + 0.5),
        ]
        self._dice.shuffle(plan)
        for number, (name, blow) in enumerate(plan):
            self._settle()
            self._work.go_on_to((number + 0.4) / len(plan))
            self._work.until_quiet()
            self._work.go_on_to((number + 1) / len(plan))
            blow()
            self.dealt.update([name] if name else [])
            self._work.until_quiet()
            print(f"Blow {number + 1} of {len(plan)}", end="\r", file=sys.stderr)

    def _settle(self):
        """A host that was killed as soon as it started would never get to a turn."""
        eventually(lambda: self._work.servers["slack"].sockets, 90)
        self._work.tap_again()
        asked = len(self._model.requests)
        if self._dice.random() < 0.4 and "turn" in under_way(self._ledger):
            allow_time_for(lambda: len(self._model.requests) > asked, 10)

    def _kill_at(self, step):
        is_tripped = False
        if step:
            with self._tripwire.at(step), suppress(subprocess.TimeoutExpired):
                is_tripped = self._host.process.wait(5) == -signal.SIGKILL
        else:
            time.sleep(self._dice.uniform(0, 0.3))
        self.dealt[f"kill -9 host, {step if is_tripped else 'at any moment'}"] += 1
        self._kill_host()
        self._start_host()

    def _kill_host(self):
        self._host.process.kill()
        self._host.process.wait()
        stored = self._audit()
        self.caught.update(_STAGES[it] for it in under_way(self._ledger))
        # Not Slack's: what is caught up from its history is never acknowledged at all.
        given = (it for it in self._work.given if it[0].service == "telegram")
        fresh = [it for it in given if it[1] not in self._seen]
        if any(key in stored and not is_taken() for _, key, is_taken in fresh):
            self.caught["stored, and not acknowledged"] += 1
        self._seen = stored
        super()._kill_host()

    def _start_host(self):
        self._note_children()
        super()._start_host()

    def _stop_and_start(self):
        self._host.stop()
        self.outlived += [it for it in family().values() if CHILD in it]
        self._audit()
        self._start_host()

    def _drain(self):
        child = self._child()
        self._host.process.send_signal(signal.SIGUSR2)
        eventually(lambda: not alive(child.pid), 90)

    def _note_children(self):
        try:
            eventually(lambda: not any(CHILD in it for it in family().values()), 10)
        except AssertionError:
            self.outlived.append(CHILD)

    def _audit(self):
        taken = {key for _, key, is_taken in list(self._work.given) if is_taken()}
        stored = stored_keys(self._ledger)  # Read second, so that it has all that was taken.
        self.unstored |= taken - stored
        return stored

    @contextmanager
    def _watched(self, trouble):
        with trouble:
            yield
            self._audit()

    @contextmanager
    def _child_frozen(self, dies=False):
        (child := self._child()).suspend()
        yield
        with suppress(psutil.NoSuchProcess):
            child.kill() if dies else child.resume()

    def _child(self):
        """Slack's listener. The other is the idle one that read the URLs."""
        found = eventually(lambda: [it for it, command in family().items() if CHILD in command])
        return max(found, key=psutil.Process.create_time)
