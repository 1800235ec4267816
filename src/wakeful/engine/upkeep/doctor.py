"""Examining all that runs depend on. Nothing here changes or sends anything."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import Literal
from urllib.parse import urlsplit

from wakeful.config.models import Endpoint, find_endpoint
from wakeful.domain.agent import with_defaults
from wakeful.domain.budget import Spend
from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.granted_hosts import awaits_grant
from wakeful.domain.run import RunStatus
from wakeful.domain.spec import BUILTIN, TaskSpec
from wakeful.domain.task import DORMANT, Task, TaskStatus, pause_at
from wakeful.domain.times import say_time
from wakeful.domain.types import Model, Problem
from wakeful.engine.parts import Parts
from wakeful.engine.preparing.preflight import preflight
from wakeful.engine.running.budgets import Budgets
from wakeful.engine.running.start import missing_session
from wakeful.engine.upkeep.needed_grants import needed_grants
from wakeful.errors import WakefulError, msg
from wakeful.ledger import copies
from wakeful.ledger.schema import REVISION
from wakeful.ledger.transaction import Reader
from wakeful.sandbox import availability, describe, withheld

_LOW_DISK = 200 << 20
_RECENT = timedelta(days=7)
_CLOCK_SLACK = timedelta(minutes=1)
_CONNECT_SECONDS = 5


class Finding(Model):
    check: str
    subject: str | None = None
    status: Literal["ok", "warning", "fault"]
    code: str | None = None
    message: str
    """With the fix, unless all is well."""


def ok(check: str, message: str, subject: str | None = None) -> Finding:
    return Finding(check=check, subject=subject, status="ok", message=message)


def warning(check: str, code: str, message: str, subject: str | None = None) -> Finding:
    return Finding(check=check, subject=subject, status="warning", code=code, message=message)


def fault(check: str, cause: Problem | WakefulError, subject: str | None = None) -> Finding:
    return Finding(
        check=check, subject=subject, status="fault", code=cause.code, message=cause.message
    )


async def examine(parts: Parts, *, try_models: bool) -> list[Finding]:
    found, readable = await asyncio.to_thread(_database, parts)
    specs: list[TaskSpec] = []
    of_ledger: list[Finding] = []
    if readable:
        try:
            of_ledger = await parts.ledger.read(lambda tx: _failed_sends(tx, parts))
            found.append(await parts.ledger.read(lambda tx: _clock(tx, parts)))
            of_ledger += [it async for it in _tasks(parts, specs)]
        except WakefulError as error:
            found.append(fault("database", error))
    found += _settings(parts)
    found += await _models(parts, specs, try_models)
    found += [
        await _runtimes(parts),
        *await asyncio.to_thread(_sandbox),
        *await _channels(parts),
        *of_ledger,
    ]
    mask = parts.mask
    return [
        it.model_copy(
            update={"message": mask(it.message), "subject": it.subject and mask(it.subject)}
        )
        for it in found
    ]


def _database(parts: Parts) -> tuple[list[Finding], bool]:
    """And whether its tasks can be read."""
    path, where, found = parts.home.database, parts.ledger.where, []
    url = None if where == path else parts.settings.get().database_url
    if (free := shutil.disk_usage(parts.home.folder).free) < _LOW_DISK:
        message = f"The home's disk has {free >> 20} MiB left. Free some, or set keep_runs."
        found.append(warning("database", "disk_low", message))
    try:
        if (revision := copies.revision(path, url)) and url is None:
            copies.verify(path)
    except WakefulError as error:
        return [*found, fault("database", error)], False
    if revision != REVISION:
        step = "backs it up and migrates it" if revision else "makes it"
        message = f"The ledger is not ready, so no task was checked. `wakeful host start` {step}."
        return [*found, warning("database", "ledger_not_ready", message)], False
    verdict = "answers, with the right schema" if url else "passes a full integrity check"
    return [*found, ok("database", f"{where} {verdict}.")], True


def _clock(tx: Reader, parts: Parts) -> Finding:
    now, seen = parts.clock.now(), tx.figures.last_awake()
    if seen is None or seen <= now + _CLOCK_SLACK:
        return ok("clock", f"It is {say_time(now, 'UTC')}, and nothing on record is later.")
    message = (
        f"It is {say_time(now, 'UTC')}, but the host was awake on {say_time(seen, 'UTC')}. If the "
        "clock is wrong now, turn on network time. If it was then, mend the tasks that say so."
    )
    return warning("clock", "clock_behind", message)


def _settings(parts: Parts) -> list[Finding]:
    routes = parts.routes
    problems = [Problem(code="config_invalid", message=it) for it in parts.settings.warnings()]
    problems += _missing_channels(parts, routes.named_in_settings())
    return [fault("settings", it) for it in problems] or [ok("settings", "They are valid.")]


def _missing_channels(parts: Parts, names: list[str]) -> Iterator[Problem]:
    for name in dict.fromkeys(names):
        if not parts.routes.channels.get(name):
            message = msg(
                "The channel {name} does not exist. Run `wakeful channel add {name} URL`.",
                name=name,
            )
            yield Problem(code="channel_not_found", message=message)


async def _models(parts: Parts, specs: list[TaskSpec], paid: bool) -> list[Finding]:
    settings = parts.settings.get()
    own = [spec for spec in specs if spec.runtime == BUILTIN]
    chat = {settings.model, *(name for it in own for name in (it.model, it.fallback_model))}
    names = sorted(filter(None, {*chat, settings.transcription_model}))
    if not names:
        message = (
            "None is configured, so no prompt can use the built-in runtime. Run `wakeful init`."
        )
        return [warning("model", "model_not_configured", message)]
    return await asyncio.gather(*(_model(parts, it, paid and it in chat) for it in names))


async def _model(parts: Parts, name: str, paid: bool) -> Finding:
    try:
        endpoint = find_endpoint(name, parts.settings.get(), parts.secrets)
    except WakefulError as error:
        return fault("model", error, name)
    if problem := await (parts.runtimes.builtin.try_model if paid else _connect)(endpoint):
        return fault("model", problem, name)
    for message in await parts.runtimes.builtin.check_window(endpoint, load=paid):
        return warning("model", "window_small", message, name)
    return ok("model", "It answered." if paid else "It is reachable. No request was made.", name)


async def _connect(endpoint: Endpoint) -> Problem | None:
    from wakeful.sandbox.network.owners_proxy import owners_proxy  # urllib.request is heavy.

    address = urlsplit(endpoint.base_url)
    if proxy := owners_proxy(address.scheme, address.hostname or ""):
        address = urlsplit(proxy)
    try:
        port = address.port or (443 if address.scheme == "https" else 80)
        async with asyncio.timeout(_CONNECT_SECONDS):
            _, connection = await asyncio.open_connection(address.hostname, port)
    except (OSError, ValueError) as error:
        return Problem(
            code="offline",
            message=msg(
                "Nothing answers at {hostname} ({error}). Start its server, or check the network "
                "and [providers.{provider}].",
                hostname=address.hostname,
                error=str(error) or "timed out",
                provider=endpoint.provider,
            ),
        )
    connection.close()
    return None


async def _runtimes(parts: Parts) -> Finding:
    """One that is missing or broken is the fault of each task that uses it."""
    path = os.environ.get("PATH")
    described = [await parts.runtimes.describe(it, path, ask=False) for it in parts.runtimes]
    installed = ", ".join(it.name for it in described if it.installed)
    return ok("runtimes", f"Installed: {installed}. `wakeful runtime list` has the others.")


def _sandbox() -> list[Finding]:
    if lack := availability():
        return [warning("sandbox", lack.code, f"Agents get no shell. {lack.message}")]
    lacks = [warning("sandbox", "sandbox_limited", message) for message in withheld()]
    return [ok("sandbox", describe()), *lacks]


async def _channels(parts: Parts) -> list[Finding]:
    found = []
    for channel in parts.routes.channels.all():
        try:
            await parts.router.inspect(channel.url)
            found.append(ok("channel", "Its URL is valid. Nothing was sent.", channel.name))
        except WakefulError as error:
            found.append(fault("channel", error, channel.name))
    return found


def _failed_sends(tx: Reader, parts: Parts) -> list[Finding]:
    since = parts.clock.now() - _RECENT
    troubled = tx.deliveries.having(
        DeliveryStatus.FAILED, DeliveryStatus.UNKNOWN, DeliveryStatus.QUEUED
    )
    latest = {it.channel: (it.id, it.reason) for it in troubled if it.updated_at > since}
    return [
        warning(
            "channel",
            "delivery_failed",
            f"{delivery} is not known to have arrived: {reason.message} Try `wakeful channel test "
            f"{name}`, and see `wakeful delivery list`.",
            name,
        )
        for name, (delivery, reason) in latest.items()
        if reason
    ]


async def _tasks(parts: Parts, specs: list[TaskSpec]) -> AsyncIterator[Finding]:
    """Adds to `specs` those of the tasks that can still run."""
    tasks = await parts.ledger.read(lambda it: it.tasks.page(sum(it.tasks.counts().values()) + 1))
    now, budgets = parts.clock.now(), Budgets(parts.settings)  # With no host, none is loaded.
    await parts.ledger.read(lambda tx: budgets.load(tx, now))
    pauses = await parts.ledger.read(lambda tx: tx.pauses.since(now))
    for task in tasks.items:
        if task.status is not TaskStatus.DONE:
            spec, found = await _task(parts, task, budgets, pause_at(now, task, pauses) is not None)
            specs.append(spec)
            for finding in found:
                yield finding


async def _task(
    parts: Parts, task: Task, budgets: Budgets, paused: bool
) -> tuple[TaskSpec, list[Finding]]:
    agent, session, last, refusals = await parts.ledger.read(
        lambda tx: (
            tx.agents.get(task.agent_id),
            tx.sessions.get(task.session_id or ""),
            tx.runs.last_executed(task.id),
            tx.refusals.of_task(task.id),
        )
    )
    name, rerun = task.spec.name, f"`wakeful task rerun {task.id}`"
    given = await asyncio.to_thread(preflight, with_defaults(task.spec, agent), task, parts)
    problems, placement = await parts.company.foresee(given.spec, given.problems)
    problems += missing_session(task, session)
    problems += _missing_channels(parts, list(task.spec.channels))
    if task.status is TaskStatus.BLOCKED and task.readable:
        problems.append(
            Problem(
                code="task_blocked",
                message=msg("{reason} Then run {rerun}.", reason=task.reason, rerun=rerun),
            )
        )
    if task.is_ahead_of(parts.clock.now()):
        message = msg(
            "Its slots are on record ahead of the clock. If the clock is right, run {rerun}.",
            rerun=rerun,
        )
        problems.append(Problem(code="clock_behind", message=message))
    if task.spec.prompt is not None:
        pressing = budgets.pressing(task.id, task.spec, Spend(), parts.clock.now())
        problems += [
            Problem(code="budget_exceeded", message=str(it)) for it in pressing if it.is_spent
        ]
    dormant = task.status in DORMANT  # Nothing is lost by these.
    found = [
        warning("task", it.code, it.message, name) if dormant else fault("task", it, name)
        for it in problems
    ]
    found += [warning("task", "placement", message, name) for message in placement]
    if paused and task.status is TaskStatus.RUNNING:
        found.append(warning("task", "paused", "It is paused. `wakeful resume` ends that.", name))
    if error := task.state.last_error:
        message = msg(
            "Its last check failed: {message} Try `wakeful task check-now {id}`.",
            message=error.message,
            id=task.id,
        )
        found.append(warning("task", error.code, message, name))
    if last and (
        last.status is RunStatus.FAILED or (last.result and last.result.status != "success")
    ):
        message = msg("Its last run failed. See `wakeful run get {id}`.", id=last.id)
        found.append(warning("task", "last_run_failed", message, name))
    if task.readable and (advice := await needed_grants(parts, task, given)):
        found.append(warning("task", "grants_needed", advice, name))
    refused = [host for it in refusals for host in it.hosts if awaits_grant(given.spec, host)]
    if refused:
        message = msg(
            "It was refused {refused}, which {--allow-host} would open. See `wakeful task "
            "refusals {id}`.",
            refused=", ".join(refused[:5]),
            id=task.id,
        )
        found.append(warning("task", "host_refused", message, name))
    return given.spec, found or [ok("task", "It is ready.", name)]
