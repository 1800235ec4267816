"""Allowing a host that a task or a session was refused."""

from datetime import datetime
from functools import partial
from typing import ClassVar, TypeVar

from wakeful.domain import hosts, lifecycle
from wakeful.domain.cleaning import clean_allowed_hosts
from wakeful.domain.compose import check_action
from wakeful.domain.session import Session, SessionSettings
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import MessageText, Model, Short, argument
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_session, find_task
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.authoring import Specs
from wakeful.operations.tasks.views import NamedTask
from wakeful.runtimes.permissions import refuse_contradictions

Granted = TypeVar("Granted", TaskSpec, SessionSettings)
_BAD_HOST = ("host_invalid", "option_conflict", "permission_mode_conflict")
_HOST = "The host, as --allow-host takes it."


class AllowForTask(NamedTask):
    host: Short = argument(_HOST, "HOST")


class OfSession(Model):
    fails: ClassVar[tuple[str, ...]] = ("session_not_found",)
    id: Short = argument("The session's id.", "ID")


class AllowForSession(OfSession):
    host: Short = argument(_HOST, "HOST")


class Allowed(Model):
    allow_host: list[str]
    """All that it is granted now."""
    changed: bool
    warnings: list[MessageText]


@operation("task allow-host", "brief api.example.com", fails=_BAD_HOST, admin_only=True)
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
    "session allow-host", "ses_3f9a61c07b2e api.example.com", fails=_BAD_HOST, admin_only=True
)
async def allow_for_session(
    call: Call, given: AllowForSession, specs: Specs, commands: Commands
) -> Allowed:
    """Add a host to those that a session may reach, with effect from its next turn.

    A task's own session has the task's hosts, so there it is the task that gets it.
    """

    def read(tx: Reader) -> tuple[Session, Task | None]:
        session = find_session(tx, given.id)
        return session, task_of(tx, session)

    session, task = await call.read(read)
    if task is not None:
        return await _allow_task(call, specs, commands, task, given.host)
    old = session.settings.as_spec()
    await specs.vet(old, with_host(old, given.host))
    return await commands.write(lambda tx: allow_session(tx, given.id, given.host))


async def _allow_task(
    call: Call, specs: Specs, commands: Commands, task: Task, host: str
) -> Allowed:
    lifecycle.require_readable(task)
    check_action(wanted := with_host(task.spec, host))
    await specs.vet(task.spec, wanted)
    done = await commands.edit(task.id, partial(allow_task, host))
    warnings = await call.read(lambda tx: file_warnings(tx, task))
    return Allowed(allow_host=done.task.spec.allow_host, changed=done.changed, warnings=warnings)


def task_of(tx: Reader, session: Session) -> Task | None:
    """The task whose hosts the session has."""
    task = tx.tasks.get(session.task_id or "")
    return task if task and session.suits(task.spec) else None


def allow_task(host: str, tx: Transaction, task: Task, now: datetime) -> None:
    check_action(spec := with_host(task.spec, host))
    refuse_contradictions(spec)
    lifecycle.revise(task, spec, now)
    tx.refusals.close(task.id, task.spec.allow_host, dismiss=False)


def allow_session(tx: Transaction, session_id: str, host: str) -> Allowed:
    old = find_session(tx, session_id).settings
    spec = with_host(old, host)
    refuse_contradictions(spec.as_spec())
    tx.sessions.reconfigure(session_id, spec)
    tx.refusals.close(session_id, spec.allow_host, dismiss=False)
    return Allowed(allow_host=spec.allow_host, changed=spec != old, warnings=[])


def file_warnings(tx: Reader, task: Task) -> list[str]:
    return [
        msg(
            "It comes from {file}. Add the host to allow-host there, or `apply` will drop it.",
            file=it.source,
        )
        for it in tx.provenance.of_tasks([task.id])
        if it.source.startswith("/")
    ]


def with_host(spec: Granted, host: str) -> Granted:
    allowed = sorted({*spec.allow_host, *clean_allowed_hosts([host])})
    if len(allowed) > hosts.MOST_HOSTS:
        raise WakefulError(
            "host_invalid",
            "{--allow-host} takes {most_hosts} hosts at most. Use one such as *.example.com.",
            most_hosts=hosts.MOST_HOSTS,
        )
    return spec.model_copy(update={"allow_host": allowed})
