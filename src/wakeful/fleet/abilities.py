"""What this host can do: its answers to the fleet's needs, and what all the answers come to."""

import asyncio
import os
from datetime import datetime, timedelta

from wakeful.domain.host import Host, Need
from wakeful.domain.spec import TaskSpec
from wakeful.domain.types import Problem
from wakeful.engine.parts import Parts
from wakeful.errors import msg
from wakeful.ledger.fleet.placement import Answers
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.transaction import Reader

NO_HOST = "no_host"
LACKS = (NO_HOST, "workspace_missing", "runtime_missing", "runtime_unknown")
"""The codes of what one host may lack and another have."""

_SURVEYED_AT_ONCE = 500
_NEEDS_KEPT = timedelta(days=2)
_MOST_NAMED = 5


async def survey(parts: Parts, *, again: bool) -> None:
    """Answer new needs. With `again`, also see whether recent answers still hold."""
    asked = await parts.ledger.read(
        lambda tx: FleetTransaction(tx).needs.to_survey(parts.name, _SURVEYED_AT_ONCE, again=again)
    )

    def look() -> dict[str, str | None]:  # Outside any transaction: a mount may hang.
        lacks = ((need.key, lack_of(parts, need), before) for need, before in asked)
        return {key: lack for key, lack, before in lacks if before != {parts.name: lack}}

    if asked and (news := await asyncio.to_thread(look)):
        await parts.ledger.write(lambda tx: FleetTransaction(tx).needs.answer(parts.name, news))


def forget_old_needs(tx: Reader, now: datetime) -> None:
    fleet = FleetTransaction(tx)
    fleet.needs.forget(now - _NEEDS_KEPT, but=fleet.jobs.queues().keys())


def lack_of(parts: Parts, need: Need) -> str | None:
    if need.near not in (None, parts.name):
        return f"what {need.near} keeps for it"
    if need.label is not None and need.label not in parts.labels:
        return f"the label {need.label}"
    if need.workspace is not None and not os.path.isdir(need.workspace):
        return f"the workspace {need.workspace}"
    if need.runtime is not None:
        spec = TaskSpec(name="", prompt="", runtime=need.runtime, path=need.path)
        if any(it.code in LACKS for it in parts.runtimes[need.runtime].check(spec)):
            return f"the runtime {need.runtime}"
    return None


def can(answers: Answers, host: str) -> bool:
    return host in answers and answers[host] is None


def may(answers: Answers, host: str) -> bool:
    """It can, or has yet to say."""
    return answers.get(host) is None


def why_stranded(answers: Answers, hosts: dict[str, Host], now: datetime) -> Problem | None:
    """None if some host that takes work may be able to."""
    if any(may(answers, name) and host.state(now) == "up" for name, host in hosts.items()):
        return None
    reasons = [
        f"{name} lacks {lack}" if (lack := answers.get(name)) else f"{name} is {host.state(now)}"
        for name, host in hosts.items()
    ]
    more = f"; and {len(reasons) - _MOST_NAMED} more" if len(reasons) > _MOST_NAMED else ""
    message = msg(
        "No host can take it: {reasons}{more}. Start or resume a host that can, or change the "
        "task. See `wakeful fleet status`.",
        reasons="; ".join(reasons[:_MOST_NAMED]),
        more=more,
    )
    return Problem(code=NO_HOST, message=message)
