"""Where a task's work would go, for receipts and for checks by hand."""

import asyncio
from contextlib import suppress

from wakeful.domain.host import Host, Need
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import Problem
from wakeful.engine.parts import Parts
from wakeful.fleet.abilities import LACKS, can, may, why_stranded
from wakeful.ledger.fleet.placement import OFFERS, Answers
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.transaction import Reader

_ANSWER_WAIT = 2.0
_SAME_EVERYWHERE = ("secret_missing", "task_unreadable")


async def foresee(
    parts: Parts, spec: TaskSpec, here: list[Problem]
) -> tuple[list[Problem], list[str]]:
    answers, hosts = await _poll(parts, Need.of_work(spec))
    problems = [it for it in here if it.code not in LACKS]
    if why := why_stranded(answers, hosts, parts.clock.now()):
        return problems, [why.message]
    able = [name for name in hosts if may(answers, name)]
    if parts.name not in able:  # What is missing here need not be missing there.
        problems = [it for it in problems if it.code in _SAME_EVERYWHERE]
    if len(able) == 1 < len(hosts) and spec.host is None:
        lack = next(filter(None, answers.values()))
        return problems, [f"Only the host {able[0]} has {lack}, so no other can take over."]
    return problems, []


async def host_to_check(parts: Parts, task: Task) -> str | None:
    """The task's keeper, or else a host that could be, and this one if it could."""
    keeper = await parts.ledger.read(lambda tx: FleetTransaction(tx).keepers.of(task.id))
    answers, hosts = await _poll(parts, Need.of_work(task.spec))
    others = (name for name, host in hosts.items() if host.answers(parts.clock.now()))
    return next((it for it in (keeper or "", parts.name, *others) if can(answers, it)), None)


async def _poll(parts: Parts, need: Need) -> tuple[Answers, dict[str, Host]]:
    """Each host's answer, as far as they come within a moment."""
    ledger, now = parts.ledger, parts.clock.now()

    def look(tx: Reader) -> tuple[Answers, dict[str, Host]]:
        fleet = FleetTransaction(tx)
        return fleet.needs.answers([need.key])[need.key], fleet.hosts.all()

    def when_all_answered(tx: Reader) -> tuple[Answers, dict[str, Host]] | None:
        answers, hosts = look(tx)
        awaited = {name for name, host in hosts.items() if host.answers(now)} - answers.keys()
        return None if awaited else (answers, hosts)

    if found := await ledger.read(when_all_answered):
        return found
    await ledger.write(lambda tx: FleetTransaction(tx).needs.ask(need, now))
    with suppress(TimeoutError):
        async with asyncio.timeout(_ANSWER_WAIT):
            return await ledger.until(OFFERS, when_all_answered)
    return await ledger.read(look)
