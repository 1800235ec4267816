"""What a host does for the fleet between passes: when it hears news, and at intervals."""

import asyncio
import logging
import shutil
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from wakeful.domain.run import Outcome, RunStatus
from wakeful.engine.engine import Engine
from wakeful.engine.parts import Parts
from wakeful.engine.transitions.check_results import still_wanted
from wakeful.fleet.abilities import forget_old_needs
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader

log = logging.getLogger(__name__)

_PATIENCE = 3.0
_IDS_AT_ONCE = 1000
_ERRANDS_KEPT = timedelta(days=1)


async def repeat(
    ledger: Ledger, chore: Callable[[], Awaitable[object]], every: float | None, *news: str
) -> None:
    said = None
    with ExitStack() as stack:
        heard = asyncio.Event()
        for key in news:
            stack.enter_context(ledger.watching(key, heard))
        while True:
            heard.clear()
            try:
                await chore()
                said = None
            except LedgerFault:  # The heartbeat reports it.
                pass
            except Exception as error:
                if repr(error) != said:
                    log.exception("A chore for the fleet failed")
                said = repr(error)
            with suppress(TimeoutError):
                async with asyncio.timeout(every):
                    await heard.wait()


async def end(work: asyncio.Task[None]) -> None:
    while not work.done():  # A connection that breaks just then may swallow the cancellation.
        work.cancel()
        await asyncio.wait([work], timeout=_PATIENCE)


async def hand_back(engine: Engine, *, just_told: bool) -> None:
    """A stopping host may wait long for its last runs. Other work should not wait with it."""
    checking = set(engine.dispatcher.checking)

    def release(tx: Reader) -> None:
        fleet = FleetTransaction(tx)
        fleet.keepers.release_all(engine.parts.name, but=checking)
        if just_told:
            fleet.jobs.withdraw()

    await engine.ledger.write(release)


async def end_unwanted(engine: Engine, worker: int) -> None:
    """End the runs and checks that were cancelled through another host."""
    checking = dict(engine.dispatcher.checking_slots)

    def look(tx: Reader) -> tuple[dict[str, Outcome], list[str]]:
        aborted = FleetTransaction(tx).jobs.aborted(worker).items()
        overtaken = [
            task_id
            for task_id, checked in checking.items()
            if not (task := tx.tasks.get(task_id))
            or not still_wanted(task, checked, checked.check_slot)
        ]
        return {it: Outcome(RunStatus.CANCELLED, error=why) for it, why in aborted}, overtaken

    if engine.dispatcher.runs or checking:
        aborted, overtaken = await engine.ledger.read(look)
        for run_id in aborted.keys() & engine.dispatcher.runs.keys():
            engine.dispatcher.runs[run_id].halt(aborted[run_id])
        for task_id in overtaken:
            if engine.dispatcher.checking_slots.get(task_id) is checking[task_id]:
                await engine.dispatcher.cancel_check(task_id)


def _delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


async def tidy(parts: Parts, discard: Callable[[Path], None] = _delete) -> None:
    """Remove this home's output of whatever was deleted or pruned through another host."""
    output = Path(parts.home.path("output"))
    folders = await asyncio.to_thread(
        lambda: [it for kind in ("task_*", "ses_*", "*/run_*") for it in output.glob(kind)]
    )
    while folders:
        batch = {folder.name: folder for folder in folders[-_IDS_AT_ONCE:]}
        del folders[-_IDS_AT_ONCE:]
        gone = batch.keys() - await parts.ledger.read(partial(_owned, set(batch)))
        for folder in sorted(batch[it] for it in gone):
            if folder.exists():  # Or it went with its task's.
                await asyncio.to_thread(discard, folder)

    def forget(tx: Reader) -> None:
        forget_old_needs(tx, parts.clock.now())
        FleetTransaction(tx).errands.forget(parts.clock.now() - _ERRANDS_KEPT)

    await parts.ledger.write(forget)


def _owned(ids: set[str], tx: Reader) -> set[str]:
    return FleetTransaction(tx).files.owners_among(ids)
