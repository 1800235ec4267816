"""Wakeful, with no setting but the model."""

import asyncio
import time

import wakeful
from benchmarks import stock
from benchmarks.model import GREETING
from benchmarks.products import CACHE, PROMPT, iso
from tests.support.host import OVER, Host, eventually
from wakeful.ledger.ledger import Ledger

LATER = {"every": "2h", "startAt": "2099-01-01T00:00Z"}


class Wakeful(Host):
    name, version = "Wakeful", wakeful.__version__
    installed = CACHE / "wakeful"
    cli_needs_host = True
    rounds = 5
    spread = [number / 4 for number in range(200)]

    def __init__(self, folder, model):
        super().__init__(folder, model.config())

    def create_by_cli(self, name):
        return self._must("task", "add", name, "--every", "2h", "--start-at", LATER["startAt"],
                          "--prompt", PROMPT)  # fmt: skip

    def list_by_cli(self):
        return self._must("task", "list")

    def store(self, count, runs=0):
        """Gives the task that has half of the runs, and leaves the host stopped."""
        task = self.start().add("busy", prompt=PROMPT, **LATER)
        if runs:
            self.run_now(task)
        self.close()
        stock.multiply(self.home / "wakeful.db", task, count, runs)
        return task

    def start_with(self, offsets):
        self.start()
        first = round(time.time() + 5 + len(offsets) / 50)
        for number, offset in enumerate(offsets):
            self.add(f"hi-{number}", prompt=PROMPT, at=iso(first + offset))
        assert time.time() < first, "The first task fell due before the last was stored"
        return first

    def listen_on(self, telegram):
        self.start()
        self.call(
            "channel add", name="me", url=telegram.url(), listen=True, allowFrom=[telegram.owner]
        )

    def restart(self):
        self.close()
        return self.start()

    def stock(self, work):
        """Stop the host, and do `work` on its ledger: far quicker than having it all happen."""

        async def write():
            ledger = Ledger(str(self.home / "wakeful.db"))
            try:
                return await ledger.write(work)
            finally:
                await ledger.close()

        self.close()
        return asyncio.run(write())

    def confirm_greeted(self, count):
        """Gives the newest runs: at most 1,000."""

        def runs():
            return self.call("task runs", full=True, limit=count)["items"]

        eventually(lambda: all(run["status"] in OVER for run in runs()))
        endings = [(run["status"], run["output"]) for run in runs()]
        assert endings == [("completed", GREETING)] * count, endings
        return runs()

    def _must(self, *words):
        ran = self.cli(*words)
        assert ran.status == 0, ran
        return ran.stdout
