"""Making a home with a SQLite ledger the first of a fleet."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wakeful.config.home import Home
from wakeful.config.settings import LiveSettings
from wakeful.engine.clock import Clock
from wakeful.errors import WakefulError
from wakeful.fleet import key
from wakeful.fleet.mirror import Mirror
from wakeful.host import state_files
from wakeful.host.serve import assemble
from wakeful.ledger import copies
from wakeful.ledger.fleet.transaction import FleetReader, FleetTransaction
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.moving import UncommittedLedger, new_ledger
from wakeful.ledger.schema import REVISION
from wakeful.ledger.transaction import Transaction


def move(home: Home) -> dict[str, Any]:
    if (url := LiveSettings(home.config).get().database_url) is None:
        raise WakefulError(
            "database_url_missing",
            "Name an empty PostgreSQL database first: set database_url in {config}, or "
            "WAKEFUL_DATABASE_URL.",
            config=home.config,
        )
    if (revision := copies.revision(home.database, None)) is None:
        raise WakefulError(
            "ledger_missing",
            "{folder} has no SQLite ledger to move. Check WAKEFUL_HOME.",
            folder=home.folder,
        )
    with state_files.lock(home), TemporaryDirectory(dir=home.folder, prefix=".move-") as folder:
        state_files.refuse_second_move(home)
        scratch = Home(folder)
        with new_ledger(url) as ledger:
            if revision != REVISION:
                copies.migrated_snapshot(home.database, scratch.database)
            rows = ledger.fill_from((home if revision == REVISION else scratch).database)
            files, warnings = asyncio.run(_share_files(home, scratch, ledger))
            # Before the commit: at no moment may a host be able to start on each ledger.
            state_files.note_ledger(home, ledger.where)
    if any(Path(home.path("devices")).glob("*")):
        warnings.append("A fleet does not pair, so this home's paired devices now lie idle.")
    moved = {"source": home.database, "ledger": ledger.where, "rows": rows, "files": files}
    return moved | {"warnings": warnings}


async def _share_files(
    home: Home, scratch: Home, ledger: UncommittedLedger
) -> tuple[int, list[str]]:
    """Before the commit, so no host can take this home's work without its secrets or baselines."""

    async def ask_nobody(_: str | None) -> None:
        raise AssertionError("The key of a new ledger is its first home's")

    def keep_baselines(tx: Transaction) -> None:
        for file in Path(home.path("output")).glob("*/*/baselines/*.json"):
            task_id, folder = file.parts[-4:-2]
            if tx.tasks.get(task_id):
                FleetTransaction(tx).baselines.put(task_id, folder, file.stem, file.read_text())

    await ledger.write(keep_baselines)
    async with assemble(home, "", Clock(), scratch=scratch) as read_only:
        services = read_only.replacing({Ledger: ledger})
        mirror = services.call(Mirror, await services.call(key.obtain, ask_nobody))
        await mirror.sync()
    shared = await ledger.read(lambda tx: FleetReader(tx).files.versions_after(0))
    return len(shared.keys() - {key.PROOF}), mirror.troubles
