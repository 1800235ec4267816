"""The hosts that runs were refused: showing them, and allowing or dismissing them."""

from datetime import datetime
from typing import TypeVar

from wakeful.domain import lifecycle
from wakeful.domain.compose import check_action
from wakeful.domain.host_names import awaits_grant
from wakeful.domain.hosts import (
    MOST_HOSTS,
    clean_host,
    clean_hosts,
    is_one_host,
    is_private,
    split_host,
)
from wakeful.domain.session import Session, SessionSettings, with_defaults
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import Instant, MessageText, Model, Short, option
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_session, find_task
from wakeful.engine.transitions.start import session_spec
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.news import Refusal
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call, operation
from wakeful.operations.host.status import sees_host
from wakeful.operations.tasks.authoring import Specs
from wakeful.operations.tasks.views import NamedTask, Reference

Granted = TypeVar("Granted", TaskSpec, SessionSettings)

MOST_LISTED = 200
_BAD_HOST = ("host_invalid", "option_conflict", "permission_mode_conflict")
_HOST = "The host, as --allow-host takes it."


class RefusedHost(Model):
    host: str
    """A model chose it, so it can be any text."""
    grantable: bool
    """Whether it is one well-formed host, and no pattern."""
    private: bool


class RefusalView(Model):
    task_id: str | None
    session_id: str | None
    """Given in place of a task's id, for a conversation."""
    name: str
    run_id: str | None
    """The latest run that was refused. None if it was the task's check."""
    at: Instant
    hosts: list[RefusedHost]


class ListRefusals(Model):
    id: Reference | None = option("A task's id or name (default: all).", "ID", style="positional")


class Refusals(Model):
    items: list[RefusalView]
    total: int


class AllowForTask(NamedTask):
    host: Short = option(_HOST, "HOST", default=..., style="positional")


class OfSession(Model):
    id: Short = option("The session's id.", "ID", default=..., style="positional")


class AllowForSession(OfSession):
    host: Short = option(_HOST, "HOST", default=..., style="positional")


class Allowed(Model):
    allow_host: list[str]
    """All that it is granted now."""
    changed: bool
    warnings: list[MessageText]


class Noted(Model):
    changed: bool


@operation("task refusals", "wakeful task refusals", reads=True, fails=("task_not_found",))
def list_refusals(call: Call, given: ListRefusals, tx: Reader) -> Refusals:
    """List the refused hosts that wait to be allowed or dismissed.

    It gives the latest 200 tasks and sessions. A host leaves the list by itself when a later run
    of its task succeeds without it, or a week after its session was last refused any.
    """
    if given.id is None:
        return waiting_refusals(call, tx, MOST_LISTED)
    found = tx.refusals.of_task(find_task(tx, given.id).id)
    return _listed(tx, found, len(found), MOST_LISTED)


@operation(
    "task allow-host",
    "wakeful task allow-host brief api.example.com",
    fails=("task_not_found", *_BAD_HOST),
    admin_only=True,
)
async def allow_for_task(
    call: Call, given: AllowForTask, specs: Specs, commands: Commands
) -> Allowed:
    """Add a host to those that a task may reach, with effect from its next run.

    A task that speaks in an existing session has that session's hosts, so the session gets it too.
    """
    task = await call.read(lambda tx: find_task(tx, given.id))
    if task.spec.is_bound and task.spec.session:
        of_session = AllowForSession(id=task.spec.session, host=given.host)
        await allow_for_session(call, of_session, specs, commands)
    return await _allow_task(call, specs, commands, task, given.host)


@operation(
    "session allow-host",
    "wakeful session allow-host ses_3f9a61c07b2e api.example.com",
    fails=("session_not_found", *_BAD_HOST),
    admin_only=True,
)
async def allow_for_session(
    call: Call, given: AllowForSession, specs: Specs, commands: Commands
) -> Allowed:
    """Add a host to those that a session may reach, with effect from its next turn.

    A task's own session has the task's hosts, so there it is the task that gets it.
    """

    def read(tx: Reader) -> tuple[Session, Task | None]:
        session = find_session(tx, given.id)
        task = tx.tasks.get(session.task_id or "")
        return session, task if task and session.suits(task.spec) else None

    def write(tx: Transaction) -> Allowed:
        old = find_session(tx, given.id).settings
        spec = _with_host(old, given.host)
        tx.sessions.reconfigure(given.id, spec)
        tx.refusals.close(given.id, spec.allow_host, dismiss=False)
        return Allowed(allow_host=spec.allow_host, changed=spec != old, warnings=[])

    session, task = await call.read(read)
    if task is not None:
        return await _allow_task(call, specs, commands, task, given.host)
    old = session.settings.as_spec()
    await specs.vet(old, _with_host(old, given.host))
    return await commands.write(write)


@operation(
    "session dismiss",
    "wakeful session dismiss ses_3f9a61c07b2e",
    fails=("session_not_found",),
    admin_only=True,
)
async def dismiss_for_session(call: Call, given: OfSession, commands: Commands) -> Noted:
    """Take the hosts that a session was refused off the overview, for good."""

    def write(tx: Transaction) -> bool:
        return tx.refusals.close(find_session(tx, given.id).id, None, dismiss=True)

    return Noted(changed=await commands.write(write))


async def _allow_task(
    call: Call, specs: Specs, commands: Commands, task: Task, host: str
) -> Allowed:
    lifecycle.require_readable(task)
    wanted = _with_host(task.spec, host)
    check_action(wanted)
    await specs.vet(task.spec, wanted)

    def add(tx: Transaction, task: Task, now: datetime) -> None:
        lifecycle.revise(task, _with_host(task.spec, host), now)
        tx.refusals.close(task.id, task.spec.allow_host, dismiss=False)

    done = await commands.edit(task.id, add)
    sources = await call.read(lambda tx: tx.provenance.of_tasks([task.id]))
    warnings: list[str] = [
        msg(
            "It comes from {file}. Add the host to allow-host there, or `apply` will drop it.",
            file=it.source,
        )
        for it in sources
        if it.source.startswith("/")
    ]
    return Allowed(allow_host=done.task.spec.allow_host, changed=done.changed, warnings=warnings)


def _with_host(spec: Granted, host: str) -> Granted:
    hosts = sorted({*spec.allow_host, *(clean_hosts([host]) or [clean_host(host)])})
    if len(hosts) > MOST_HOSTS:
        raise WakefulError(
            "host_invalid",
            "{--allow-host} takes {most_hosts} hosts at most. Use one such as *.example.com.",
            most_hosts=MOST_HOSTS,
        )
    return spec.model_copy(update={"allow_host": hosts})


def waiting_refusals(call: Call, tx: Reader, limit: int) -> Refusals:
    """The refusals that still wait. It reads more than `limit`, as some were granted since."""
    now, most = call.now(), min(5 * limit, MOST_LISTED)
    found, total = tx.refusals.waiting(most, now, call.agents, with_sessions=sees_host(call))
    return _listed(tx, found, total, limit)


def _listed(tx: Reader, found: list[Refusal], total: int, limit: int) -> Refusals:
    items: list[RefusalView] = []
    for refusal in found:
        name, spec = _name_and_spec(tx, refusal)
        if not any(awaits_grant(spec, it) for it in refusal.hosts):
            total -= 1
        elif len(items) < limit:
            hosts = [_describe(it) for it in refusal.hosts if awaits_grant(spec, it)]
            items.append(RefusalView.of(refusal, name=name, hosts=hosts))
    return Refusals(items=items, total=total)


def _name_and_spec(tx: Reader, refusal: Refusal) -> tuple[str, TaskSpec]:
    """The name of the task or session that was refused, and the spec of its next run."""
    if refusal.task_id is None:
        own = find_session(tx, refusal.session_id or "")
        return own.title, session_spec(tx, own)
    task = find_task(tx, refusal.task_id)
    if task.spec.is_bound and (session := tx.sessions.get(task.spec.session or "")):
        return task.spec.name, session_spec(tx, session)
    return task.spec.name, with_defaults(task.spec, tx.agents.get(task.agent_id))


def _describe(host: str) -> RefusedHost:
    grantable = is_one_host(host)
    return RefusedHost(
        host=host, grantable=grantable, private=grantable and is_private(split_host(host)[0])
    )
