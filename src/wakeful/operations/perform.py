"""How every interface calls an operation: check the caller, do it once, and record who did."""

import asyncio
import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any
from weakref import WeakValueDictionary

from pydantic import ConfigDict

from wakeful.domain.choices import Origin
from wakeful.domain.ids import digest
from wakeful.domain.token import Change
from wakeful.domain.types import Model
from wakeful.engine.clock import Clock
from wakeful.engine.live import LiveRun
from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers import access, from_chat, limits
from wakeful.operations.callers.access import suits_trial, task_in_reach
from wakeful.operations.callers.limits import TokenLimits
from wakeful.operations.declare import Call, Operation
from wakeful.operations.fleet.relay import Relay
from wakeful.operations.remote import paired
from wakeful.processes.threads import in_lane

log = logging.getLogger(__name__)

KEYS_KEPT = timedelta(days=7)
_SUBJECTS = (
    *("task", "goal", "comment", "delivery", "agent", "record", "memory", "session", "run"),
    "device",
)
_under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class _Replayed(Model):
    model_config = ConfigDict(extra="allow")


async def perform(
    call: Call, operation: Operation, given: bytes | dict[str, Any], key: str | None = None
) -> Model:
    """`key` is an idempotency key that came beside the input, as in a header."""
    with in_lane("callers"):
        return await _perform(call, operation, given, key)


async def _perform(
    call: Call, operation: Operation, given: bytes | dict[str, Any], key: str | None
) -> Model:
    access.require_callable(call, operation)
    fields: Any = operation.validate(given)
    if call.run is not None:
        await _prepare_for_run(call.run, operation, fields)
    if paired.names_remote(operation, fields):
        paired.require_relayable(call, operation)
        from wakeful.operations.remote.calling import relayed  # It loads the TLS code.

        # The device keeps the idempotency key, as only it can repeat an answer that was lost.
        return await _do(call, relayed(operation, fields, key), fields)
    if call.run is not None or call.is_limited:
        await call.read(lambda tx: _authorise(tx, call, operation, fields))
    if call.is_limited and (name := operation.name) in limits.ADDS_WORDS:
        await call.write(lambda tx: call.services[TokenLimits].admit(tx, call, name, fields))
    if (key := getattr(fields, "idempotency_key", None) or key) and not operation.reads:
        if "idempotency_key" not in operation.input.model_fields:
            raise WakefulError(
                "input_invalid", "`{name}` takes no idempotency key.", name=operation.name
            )
        return await _once(call, operation, fields, f"{call.actor} {key[:200]}")
    return await _do(call, operation, fields)


async def _prepare_for_run(run: LiveRun, operation: Operation, fields: Any) -> None:
    if "origin" in operation.input.model_fields:  # It gives times in its task's zone.
        fields.origin = (fields.origin or Origin()).model_copy(update={"zone": run.started.spec.tz})
    if not operation.changes_something:
        return
    from_chat.require_owners_word(run, operation)
    if not run.started.is_trial:
        await run.recorder.about_to_act()
    elif suits_trial(operation):
        run.recorder.log("note", f"This is a trial, so `{operation.name}` stores nothing.")
    else:
        raise WakefulError(
            "forbidden",
            "This run is a trial, which stores nothing. Go on without `{name}`.",
            name=operation.name,
        )


def _authorise(tx: Reader, call: Call, operation: Operation, fields: Any) -> None:
    if call.agents is not None:
        access.require_in_reach(tx, call, operation, fields)
    if operation.on_task and (fields.id or (call.run and operation.name == "task runs")):
        task = task_in_reach(tx, call.run, fields.id)
        fields.id = task.id
        if operation.on_task == "manages" and call.run is not None:
            limits.require_manageable_or_steerable(tx, call.run, task, operation.name, fields)
    if call.is_limited:
        access.require_scope_for_run(tx, call, operation, fields)
    if call.is_confined and operation.name == access.TRIGGER_TEST:
        raise limits.unconfined_only()
    if call.is_limited and operation.name in ("task update", "task webhook"):
        call.services[TokenLimits].require_within(tx, call, task_in_reach(tx, None, fields.id).spec)


async def _do(call: Call, operation: Operation, fields: Any) -> Model:
    reply = await call.services[Relay].handle(call, operation, fields)
    if operation.changes_something and (asker := from_chat.owner_in_chat(call.run)):
        from wakeful.operations.tasks.in_chat import for_owner  # It loads every task's operations.

        if done := for_owner(operation.name, fields, reply, asker):
            asker.done.append(done)
        elif operation.on_task:
            asker.done.append(f"{operation.name} {fields.id}")
    is_part = getattr(reply, "upload", None)  # Only the last request of an upload stores.
    if operation.changes_something and not (is_part or call.is_trial):
        subject = _subject(reply, fields)
        change = Change(at=call.now(), actor=call.actor, operation=operation.name, subject=subject)
        await _note(call, operation, lambda tx: tx.changes.note(change))
    return reply


async def _note(call: Call, operation: Operation, work: Callable[[Transaction], None]) -> None:
    """A write about an operation that is done, which must not now be reported as failed."""
    try:
        await call.write(work)
    except LedgerFault as fault:
        log.error("`%s` was done, but could not be noted. %s", operation.name, fault.message)


def _subject(reply: Model, fields: Any) -> str | None:
    for kind in _SUBJECTS:
        if thing := getattr(reply, kind, None):
            return getattr(thing, "id", None) or getattr(thing, f"{kind}_id", None)
    return getattr(fields, "id", None) or getattr(fields, "name", None)


async def _once(call: Call, operation: Operation, fields: Any, key: str) -> Model:
    """Do the operation, or give the stored reply if this idempotency key was used before."""
    now = call.now()
    folder = origin.folder if (origin := getattr(fields, "origin", None)) else None
    chosen = fields.model_dump_json(exclude={"origin", "idempotency_key"})
    asked = digest(f"{operation.name} {folder} {chosen}")

    clock = call.services[Clock]

    def begin(tx: Transaction) -> tuple[str, str | None] | None:
        tx.requests.forget_before(clock.certain() - KEYS_KEPT)
        return tx.requests.begin(key, asked, now)

    async with _under_way.setdefault(key, asyncio.Lock()):
        if earlier := await call.write(begin):
            return _replay(asked, *earlier)
        try:
            reply = await _do(call, operation, fields)
        except LedgerFault:  # It may have come after the thing was made.
            raise
        except WakefulError:
            await call.write(lambda tx: tx.requests.forget(key))
            raise
        await _note(call, operation, lambda tx: tx.requests.finish(key, reply.model_dump_json()))
        return reply


def _replay(asked: str, first_asked: str, reply: str | None) -> Model:
    if asked != first_asked:
        message = msg("That idempotency key was used for a different request. Use a new one.")
        raise WakefulError("idempotency_conflict", message)
    if reply is None:
        raise WakefulError(
            "idempotency_unconfirmed",
            "The host was cut off during the first request with that key, and does not repeat it. "
            "(In a fleet, another host may still be at it: ask again in a moment.) "
            "Look whether it took effect (`task list`, `task runs`, `session get`); if not, use a "
            "new key.",
        )
    return _Replayed.model_validate_json(reply)
