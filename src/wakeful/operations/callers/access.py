"""Who a caller is, and which operations a token's scopes and agents open to it."""

import secrets
from typing import Any, get_args

from wakeful.domain.token import Scope, fingerprint
from wakeful.engine.engine import Engine
from wakeful.engine.lookup import find_agent, find_run, find_session, find_task
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers.outsiders import OWN_BUSINESS
from wakeful.operations.declare import Call, Operation

# By an operation's first word: the scope that may change such things. Any other is admin's alone.
_CHANGED_BY: dict[str, Scope] = {
    **dict.fromkeys(("task", "run", "notebook", "pause", "resume", "template"), "tasks"),
    **dict.fromkeys(("session", "goal"), "sessions"),
    "record": "records",
}
_ADMINS_ALONE = {"task approve", "task archive", "task delete", "session delete"}
_ADMINS_ALONE |= {"task draft", "task discuss", "task confirm"}
_ADMINS_ALONE |= {"task mark-read", "task dismiss", "session dismiss"}
_ADMINS_ALONE |= {"task allow-host", "session allow-host"}
_ADMINS_ALONE |= {"run diff", "run undo", "run redo"}  # A diff shows what is in files.
_NEEDED_BY_ALL = {"status", "agent", "runtime"}
_READABLE = {"usage", "delivery", "memory", "profile", "skill", "thing"}
ONLY_LOOKS = {
    "task preview",
    "task trigger validate",
    "skill list",
    "skill get",
    "runtime list",
    "runtime describe",
}
# These name no one agent, and keep to a tied token's agents by themselves.
_SELF_LIMITING = {
    *("task add", "task create-direct", "task list", "task preview", "task trigger validate"),
    *("session start", "goal create", "agent list", "runtime list", "runtime describe"),
    *("task calendar", "task overview", "task refusals"),
}


async def authenticate(engine: Engine, shown: str, *, same_machine: bool) -> Call:
    if secrets.compare_digest(shown.encode(), engine.parts.owner_token.encode()):
        return Call(engine, None, same_machine)
    if run := engine.dispatcher.runs.holder_of(shown):
        return Call(engine, run, same_machine)
    token = await engine.ledger.read(lambda tx: tx.tokens.shown(fingerprint(shown)))
    if token and token.is_valid(engine.clock.now()):
        return Call(engine, None, same_machine, token)
    # One answer for all, so that a wrong guess learns nothing.
    raise WakefulError(
        "unauthorized",
        "The token is missing, wrong, expired or revoked. Send one from `wakeful token create` as "
        "`Authorization: Bearer`, or set WAKEFUL_API_TOKEN.",
    )


def scopes_for(operation: Operation) -> set[Scope]:
    """Any one of these opens the operation."""
    group = operation.name.partition(" ")[0]
    scopes: set[Scope] = {"admin"}
    if operation.name in _ADMINS_ALONE:
        return scopes
    if group in _CHANGED_BY:
        scopes.add(_CHANGED_BY[group])
    if operation.reads or operation.name in ONLY_LOOKS:
        if group in (*_CHANGED_BY, *_NEEDED_BY_ALL, *_READABLE):
            scopes.add("read")
        if group in _NEEDED_BY_ALL:
            scopes.update(_CHANGED_BY.values())
    return scopes


def say_scopes(operation: Operation) -> str:
    """What a token needs for it, the narrowest first: `tasks` or `admin`."""
    if operation.name == "record to-task":
        return "`records` with `tasks`, or `admin`"
    *others, last = (f"`{it}`" for it in get_args(Scope) if it in scopes_for(operation))
    return f"{', '.join(others)} or {last}" if others else last


def may_call(call: Call, operation: Operation) -> bool:
    if call.run is not None:
        is_open = operation.name in OWN_BUSINESS or not call.run.started.has_outsider
        if call.run.started.drafting and not (operation.reads or operation.name in ONLY_LOOKS):
            return False
        return operation.for_runs and is_open
    if call.token is None or "admin" in call.token.scopes:
        return True
    makes_task = operation.name != "record to-task" or "tasks" in call.token.scopes
    return makes_task and not scopes_for(operation).isdisjoint(call.token.scopes)


def _suits_tied_token(operation: Operation) -> bool:
    """Whether `require_in_reach` can ever let it through."""
    group, fields = operation.name.partition(" ")[0], operation.input.model_fields.keys()
    by_id = group in ("task", "notebook", "run", "session", "goal", "agent") and "id" in fields
    return by_id or operation.name in _SELF_LIMITING or not fields.isdisjoint({"agent", "task"})


def may_ever_call(call: Call, operation: Operation) -> bool:
    """Whether to offer it. A token that is tied to agents cannot use all that its scopes open."""
    return may_call(call, operation) and (call.agents is None or _suits_tied_token(operation))


def require_callable(call: Call, operation: Operation) -> None:
    if may_call(call, operation):
        return
    if call.run is not None and call.run.started.drafting:
        why = msg("A discussion changes nothing. Call propose_task, and the person can confirm it.")
    elif call.run is not None:
        who = "A run that an outside caller worded" if operation.for_runs else "A run"
        why = msg(
            "{who} may not use `{name}`. Say in its result what the owner should do.",
            who=who,
            name=operation.name,
        )
    else:
        held = ", ".join(f"`{it}`" for it in call.token.scopes) if call.token else ""
        why = msg(
            "`{name}` needs the scope {operation}, and this token has {held}. Ask its owner for "
            "another, from `wakeful token create --scope`.",
            name=operation.name,
            operation=say_scopes(operation),
            held=held,
        )
    raise WakefulError("forbidden", why)


def require_in_reach(tx: Reader, call: Call, operation: Operation, given: Any) -> None:
    """For a token that is tied to agents, whatever belongs to another does not exist."""
    group, agents = operation.name.partition(" ")[0], call.agents
    named = {kind: getattr(given, kind, None) for kind in ("agent", "task")}
    if group in ("task", "notebook", "run", "session", "goal", "agent"):
        named["task" if group == "notebook" else group] = getattr(given, "id", None) or named.get(
            group
        )
    if group == "goal":
        named["session"] = getattr(given, "session", None)
    if not any(named.values()) and operation.name not in _SELF_LIMITING:
        message = msg(
            "This token is tied to agents, and may ask only about their tasks and sessions."
        )
        raise WakefulError("forbidden", message)
    for kind, reference in named.items():
        if reference is not None and _agent_of(tx, call, kind, reference, given) not in (
            agents or ()
        ):
            raise WakefulError(
                f"{kind}_not_found",
                "No {kind} has the id or name {reference!r}.",
                kind=kind,
                reference=reference,
            )


def require_sight_of_turn(tx: Reader, call: Call, operation: Operation, given: Any) -> None:
    """A turn belongs to its session and a review quotes sessions, so both need that scope."""
    if call.token and operation.name.startswith("run ") and "sessions" not in call.token.scopes:
        may_read = operation.reads and "read" in call.token.scopes
        task_id = None if may_read else find_run(tx, given.id).task_id
        if not may_read and (not task_id or task_id in tx.reviews.task_ids()):
            message = msg("That run holds a session's words. This token needs `sessions` for it.")
            raise WakefulError("forbidden", message)


def _agent_of(tx: Reader, call: Call, kind: str, reference: str, given: Any) -> str | None:
    try:
        if kind == "task":
            task = find_task(tx, reference, agents=call.agents)
            if getattr(given, "id", None) == reference:
                given.id = task.id  # Its name may be unique only among the token's own.
            return task.agent_id
        if kind == "agent":
            return find_agent(tx, reference).agent_id
        if kind == "run" and (run := find_run(tx, reference)).task_id:
            return find_task(tx, run.task_id).agent_id
        if kind == "run":
            reference = run.session_id or ""
        elif kind == "goal":
            reference = goal.session_id if (goal := tx.goals.get(reference)) else ""
        return find_session(tx, reference).agent_id
    except WakefulError:
        return None
