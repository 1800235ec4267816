"""In a fleet: an operation that needs one host's files or processes is done by that host."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from wakeful.domain.run import RunStatus
from wakeful.domain.spec import BUILTIN
from wakeful.domain.token import Token
from wakeful.domain.types import Model
from wakeful.engine.engine import Engine
from wakeful.engine.lookup import find_run, find_task
from wakeful.errors import WakefulError, load_error
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers.access import ONLY_LOOKS
from wakeful.operations.declare import Call, Operation
from wakeful.operations.finding import every_operation

if TYPE_CHECKING:
    from wakeful.fleet.member import Member
    from wakeful.operations.host.settings import SettingsReply

log = logging.getLogger(__name__)

_CHANGE_CONFIG = ("settings update", "model set", "provider set", "provider delete")
_CHANGE_SHARED_FILES = (
    *("secret", "channel", "profile", "skill", "record", "review", "task approve"),
    *_CHANGE_CONFIG,  # A provider's key is a secret.
)
_ON_A_TURN = ("session state", "session answer")
_ON_A_RECORDING = ("record transcribe", "record delete")
_ON_COPIES = ("run diff", "run undo", "run redo")
_ON_A_CHECK = ("task check-now", "task trigger test")


async def handle(call: Call, operation: Operation, fields: Any) -> Model:
    """The caller has been checked already."""
    parts, name = call.engine.parts, operation.name
    if not parts.cluster.is_fleet:
        return await operation.run(call, fields)
    if (host := await _host_for(call, name, fields)) not in (None, parts.name):
        try:
            return await _ask(call, str(host), operation, fields)
        except WakefulError as error:
            if not (operation.reads and error.code == "host_unreachable"):
                raise
    return await _handle_here(call, operation, fields)


async def _handle_here(call: Call, operation: Operation, fields: Any) -> Model:
    member, name = cast("Member", call.engine.parts.cluster), operation.name
    if operation.reads or name in ONLY_LOOKS or not name.startswith(_CHANGE_SHARED_FILES):
        return await operation.run(call, fields)
    await member.sync_files()  # Which also refuses a change that could not be passed on.
    reply = await operation.run(call, fields)
    await member.share_files()
    if name in _CHANGE_CONFIG:
        cast("SettingsReply", reply).warnings.append(
            f"Only the config.toml of {call.engine.parts.name} has changed. Make the same change "
            "on each host of `wakeful fleet status`; a key needs to be given only once."
        )
    return reply


@asynccontextmanager
async def answering_errands(engine: Engine) -> AsyncIterator[None]:
    if not engine.parts.cluster.is_fleet:
        yield
        return
    from wakeful.fleet import chores, errands

    operations = {operation.name: operation for operation in await every_operation()}
    answer = partial(_answer, engine, operations)
    serving = asyncio.create_task(errands.serve(engine.parts, answer))
    try:
        yield
    finally:
        await chores.end(serving)


async def _host_for(call: Call, name: str, fields: Any) -> str | None:
    def asking(tx: Reader) -> str | None:
        """Only external agents put questions to a person."""
        turns = tx.runs.live_in(fields.id)
        running = (it for it in turns if it.status is RunStatus.RUNNING and it.runtime != BUILTIN)
        return next((turn.host for turn in running), None)

    def last_tried(tx: Reader) -> str | None:
        """The files that wait for approval may be on that host alone."""
        task_id = find_task(tx, fields.id).id
        run = tx.runs.latest([task_id]).get(task_id)
        return run.host if run and run.error and run.error.code == "approval_needed" else None

    def with_audio(tx: Reader) -> str | None:
        from wakeful.ledger.fleet.transaction import FleetTransaction

        hosts = FleetTransaction(tx).hosts.all().values()
        return next((it.name for it in hosts if fields.id.strip() in it.card.own_records), None)

    read = call.engine.ledger.read
    if name in _ON_A_RECORDING:
        return await read(with_audio)
    if name in _ON_A_TURN:
        return await read(asking)
    if name in _ON_COPIES:
        return await read(lambda tx: find_run(tx, fields.id).host)
    if name in ("task approve", "task approvals"):
        return await read(last_tried)
    if name in _ON_A_CHECK and fields.id is not None:
        from wakeful.fleet.foresight import host_to_check

        task = await read(lambda tx: find_task(tx, fields.id))
        return await host_to_check(call.engine.parts, task)
    return None


async def _ask(call: Call, host: str, operation: Operation, fields: Model) -> Model:
    from wakeful.fleet import errands

    request = {
        "operation": operation.name,
        "fields": fields.model_dump(mode="json", exclude_unset=True),
        "token": call.token and call.token.model_dump(mode="json"),
    }
    reply = json.loads(await errands.ask(call.engine.parts, host, json.dumps(request)))
    if "refusal" in reply:
        raise load_error(reply["refusal"])
    return operation.output.model_validate_json(reply["data"])


async def _answer(engine: Engine, operations: dict[str, Operation], text: str) -> str:
    try:
        request = json.loads(text)
        operation = operations[request["operation"]]
        token = request["token"] and Token.model_validate(request["token"])
        call = Call(engine, None, same_machine=False, token=token)
        reply = await _handle_here(call, operation, operation.validate(request["fields"]))
        return json.dumps({"data": reply.model_dump_json()})
    except WakefulError as error:
        return json.dumps({"refusal": error.dump()})
    except Exception:
        log.exception("Another host's request failed")
        message = f"Wakeful itself failed. See `wakeful host logs` on {engine.parts.name}."
        return json.dumps({"refusal": WakefulError("internal_error", message).dump()})
