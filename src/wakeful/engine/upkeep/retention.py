"""Removing the runs that keep_runs and keep_runs_for no longer cover, a few at a time."""

import asyncio
import logging
import shutil
from functools import partial
from itertools import count

from wakeful.engine.parts import Parts
from wakeful.engine.upkeep import copies
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.tables.retention import Limits
from wakeful.ledger.transaction import Reader, Transaction

log = logging.getLogger(__name__)

_BATCH = 10  # A slot that comes due waits for one batch at most.
_EVERY = 30.0
_TURNS_AN_HOUR, _TURNS_TO_COMPACT = 120, 20


async def keep_pruning(parts: Parts) -> None:
    for turn in count():
        try:
            if removed := await prune(parts):
                log.info("Retention removed %d run(s)", removed)
            if turn % _TURNS_AN_HOUR == 1:  # Not at once: the host has just started.
                await copies.expire(parts)
            if turn % _TURNS_TO_COMPACT == 1:
                await copies.tidy_journal(parts, findings_too=turn % (24 * _TURNS_AN_HOUR) == 1)
            if turn:  # The host has done it as it started.
                await copies.finish_records(parts)
        except Exception as error:
            log.error("Retention failed: %s", error, exc_info=not isinstance(error, LedgerFault))
        await asyncio.sleep(_EVERY)


async def prune(parts: Parts) -> int:
    if (limits := _limits(parts)) is None:
        return 0
    removed = 0
    for task_id in await parts.ledger.read(lambda tx: tx.retention.tasks_over(limits)):
        # The search is a read, so that only the deleting holds up other writes.
        while found := await parts.ledger.read(partial(_expired, parts, task_id, None)):
            gone, sessions = await parts.ledger.write(partial(_forget, parts, task_id, found))
            await asyncio.to_thread(_remove_output, parts, task_id, gone, sessions)
            removed += len(gone)
    return removed


def _limits(parts: Parts) -> Limits | None:
    settings = parts.settings.get()
    most, age = settings.keep_runs, settings.keep_runs_for
    if most is None and age is None:
        return None
    now = parts.clock.now()
    return Limits(most, None if age is None else now - age, now)


def _expired(parts: Parts, task_id: str, among: list[str] | None, tx: Reader) -> list[str]:
    task, limits = tx.tasks.get(task_id), _limits(parts)
    if task is None or limits is None or not task.readable:
        return []
    return tx.retention.expired(task, limits, _BATCH, among)


def _forget(
    parts: Parts, task_id: str, found: list[str], tx: Transaction
) -> tuple[list[str], list[str]]:
    """Gives the runs and the sessions that are gone."""
    still = _expired(parts, task_id, found, tx)  # Someone may have spoken or resent since.
    return still, tx.retention.forget(still)


def _remove_output(parts: Parts, task_id: str, run_ids: list[str], sessions: list[str]) -> None:
    for session_id in sessions:
        shutil.rmtree(parts.home.path("output", session_id), ignore_errors=True)
    for run_id in run_ids:
        shutil.rmtree(parts.home.path("output", task_id, run_id), ignore_errors=True)
