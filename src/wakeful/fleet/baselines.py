"""A watch's large baseline is a file. A copy in the ledger lets another host take over."""

import asyncio
from pathlib import Path
from typing import Any

from wakeful.activation.baselines import state_file
from wakeful.activation.check import Check, Checked
from wakeful.activation.checker import Checker
from wakeful.config.home import write_private
from wakeful.domain.trigger import Watch
from wakeful.ledger.fleet.transaction import FleetReader, FleetTransaction
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Transaction
from wakeful.processes.scope import Supervisor


class SharedChecker(Checker):
    def __init__(self, supervisor: Supervisor, ledger: Ledger) -> None:
        super().__init__(supervisor)
        self._ledger = ledger

    async def check(self, request: Check) -> Checked:
        if not isinstance(request.source, Watch):
            return await super().check(request)
        whose = request.task_id, request.folder.name
        if (before := _file_of(request, request.checkpoint.value)) and not before.exists():
            state = await self._ledger.read(
                lambda tx: FleetReader(tx).baselines.get(*whose, before.stem)
            )
            if state is not None:
                before.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                await asyncio.to_thread(write_private, str(before), state)
        checked = await super().check(request)
        if request.cause != "test" and (
            after := _file_of(request, checked.verdict.next_checkpoint)
        ):
            text = await asyncio.to_thread(after.read_text)

            def keep(tx: Transaction) -> None:
                if tx.tasks.get(request.task_id):
                    baselines = FleetTransaction(tx).baselines
                    baselines.put(*whose, after.stem, text)
                    baselines.keep_only(*whose, [it.stem for it in (before, after) if it])

            await self._ledger.write_with_retry(keep)
        return checked


def _file_of(request: Check, checkpoint: dict[str, Any] | None) -> Path | None:
    if checkpoint and "digest" in checkpoint and "state" not in checkpoint:
        return state_file(request.folder, str(checkpoint["digest"]))
    return None
