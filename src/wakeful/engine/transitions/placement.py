"""What happens to a queued run while no host of a fleet can take it."""

from datetime import datetime

from wakeful.domain.run import Run, RunStatus
from wakeful.domain.types import Problem
from wakeful.ledger.transaction import Transaction

NO_HOST = "no_host"


def mark_stranded(tx: Transaction, run: Run, why: Problem, now: datetime) -> None:
    """The run stays queued and shows why. Its offline_wait counts from now."""
    run.error, run.offline_since = why, now
    tx.runs.save(run, was=RunStatus.QUEUED)


def clear_stranded(tx: Transaction, run: Run) -> None:
    if run.error is not None and run.error.code == NO_HOST:
        run.error = run.offline_since = None
        tx.runs.save(run, was=RunStatus.QUEUED)
