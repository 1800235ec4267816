"""Validates and runs detectors and watches. The caller commits the checkpoint that results."""

import asyncio
import time
import uuid
from functools import partial
from typing import Protocol

from wakeful.activation.check import Check, Checked
from wakeful.activation.conclude import conclude, unchanged
from wakeful.activation.confinement import require_readable
from wakeful.activation.detector import ask_detector, validate_detector
from wakeful.activation.headers import fill_headers, parse_headers
from wakeful.activation.kinds import find_kind, require_confinable, runs_in_host
from wakeful.activation.local import LocalWatcher
from wakeful.activation.memory import Memory
from wakeful.activation.remote_link import RemoteLink
from wakeful.activation.texts import clean
from wakeful.activation.watcher import Look, Unchanged, vet
from wakeful.domain.trigger import CheckFailed, CommandDetector, Trigger, Watch
from wakeful.domain.verdict import LONGEST_SUMMARY, Verdict
from wakeful.errors import WakefulError, msg
from wakeful.processes.scope import Supervisor
from wakeful.sandbox.policy import Policy


class HostWatcher(Protocol):
    """A kind of watch that only Wakeful's own tasks have, and that may read the host's state."""

    async def check(self, check: Check) -> Verdict:
        """Decide whether there is news. Wakeful compares nothing for it. Raises CheckFailed."""


class Checker:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._remote = RemoteLink(supervisor)
        self._host_watchers: dict[str, HostWatcher] = {}

    def register(self, kind: str, watcher: HostWatcher) -> None:
        """`validate` still refuses `kind` as unknown, so no user's task can name it."""
        self._host_watchers[kind] = watcher

    async def validate(self, source: Trigger | Watch, policy: Policy | None = None) -> None:
        """Refuse what cannot work, under `policy` if it is confined. Nothing is run or fetched."""
        if isinstance(source, Watch):
            parse_headers(source)
            kind = find_kind(source.kind)
            if policy is not None:
                require_confinable(kind)
            if runs_in_host(kind):
                vet(kind.load()(self._supervisor), source)
            else:
                await self._remote.validate(kind, source)
            if source.kind == "file":
                require_readable(policy, source.target)
        elif isinstance(source.detector, CommandDetector):
            validate_detector(source.detector, policy)

    async def check(self, request: Check) -> Checked:
        """Raises CheckFailed. Cancelling it ends whatever it started."""
        invocation_id, started = str(uuid.uuid4()), time.monotonic()
        source, reading = request.source, None
        try:
            if isinstance(source, Watch):
                exit_code, stderr = None, ""
                verdict, reading = await self._watch(source, request)
            elif isinstance(source.detector, CommandDetector):
                exit_code = 0
                verdict, stderr = await ask_detector(
                    self._supervisor, source.detector, request, invocation_id
                )
            else:
                raise CheckFailed(
                    "trigger_invalid", 'An "always" trigger has no detector to run. Give it one.'
                )
        except WakefulError as error:
            raise _as_told(error, request) from None
        duration_ms = round((time.monotonic() - started) * 1000)
        return Checked(verdict, invocation_id, duration_ms, exit_code, stderr, reading)

    async def close(self) -> None:
        await self._remote.close()

    async def _watch(self, watch: Watch, check: Check) -> tuple[Verdict, str | None]:
        if own := self._host_watchers.get(watch.kind):
            return await own.check(check), None
        kind, memory = find_kind(watch.kind), Memory(watch, check)
        if check.policy is not None:
            require_confinable(kind)
        try:
            if runs_in_host(kind):
                watcher: LocalWatcher = kind.load()(self._supervisor)
                vet(watcher, watch)
                seen = await watcher.look(watch, check, memory)
                return await asyncio.to_thread(conclude, watch, check, memory, seen)
            headers = fill_headers(watch, check.secrets)
            look = Look(
                watch.target, watch.select, headers, check.workspace, memory.hint, memory.old_form
            )
            ask = partial(self._remote.look, kind)
            reading = await (
                check.confinement.look(watch, look, ask) if check.confinement else ask(look)
            )
            if isinstance(reading, Unchanged):
                memory.keep_hint(reading.hint, memory.baseline)
                return unchanged(), None
            return await asyncio.to_thread(conclude, watch, check, memory, reading)
        except OSError as error:
            raise CheckFailed(
                "watch_storage_failed",
                msg(
                    "The watch cannot use {folder}: {error}. Check its space and permissions.",
                    folder=check.folder,
                    error=error,
                ),
            ) from None


def _as_told(error: WakefulError, check: Check) -> CheckFailed:
    """Masked and cut to fit, with the flag to give if the sandbox may be the cause."""
    failure = error if isinstance(error, CheckFailed) else CheckFailed(error.code, error.message)
    note = ""
    if check.confinement and not failure.code.startswith("sandbox_"):
        note = check.confinement.sandbox.explain(f"{error.message}\n{failure.stderr_tail}", True)
        note = clean(note, check.mask)[: LONGEST_SUMMARY // 2]
    start = clean(error.message, check.mask)[: LONGEST_SUMMARY - len(note) - bool(note)]
    failure.message = f"{start} {note}" if note else start
    failure.args = (failure.message,)
    return failure
