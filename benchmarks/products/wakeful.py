"""Wakeful, with no setting but the model."""

import asyncio
import time
from datetime import UTC, datetime

from benchmarks.model import GREETING
from benchmarks.products import PROMPT
from tests.support.host import OVER, Host, eventually
from wakeful.ledger.ledger import Ledger


class Wakeful(Host):
    def create_by_cli(self, name):
        return self._must("task", "add", name, "--every", "2h", "--start-at", "2099-01-01T00:00Z",
                          "--prompt", PROMPT)  # fmt: skip

    def list_by_cli(self):
        return self._must("task", "list")

    def start_with(self, due):
        """Start, with a one-off for each of these times."""
        self.start()
        for number, moment in enumerate(due):
            at = datetime.fromtimestamp(moment, UTC).isoformat()
            self.add(f"hi-{number}", prompt=PROMPT, at=at)
        assert time.time() < min(due), "The first task fell due before the last was stored"

    def restart(self):
        self.close()
        return self.start()

    def stock(self, work):
        """Stop the host, and do `work` on its books: far quicker than having it all happen."""

        async def write():
            ledger = Ledger(str(self.home / "wakeful.db"))
            try:
                return await ledger.write(work)
            finally:
                await ledger.close()

        self.close()
        return asyncio.run(write())

    def confirm_greeted(self, count):
        """Gives the runs. Only the newest 1,000 are looked at."""

        def runs():
            return self.call("task runs", full=True, limit=1000)["items"]

        eventually(lambda: all(run["status"] in OVER for run in runs()))
        endings = [(run["status"], run["output"]) for run in runs()]
        assert endings == [("completed", GREETING)] * count, endings
        return runs()

    def _must(self, *words):
        ran = self.cli(*words)
        assert ran.status == 0, ran
        return ran.stdout
