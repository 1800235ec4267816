"""From a file to its task's spec. What the file leaves to the moment is settled only once."""

import os
from datetime import datetime
from functools import cache, partial
from typing import Any

from wakeful.domain import lifecycle
from wakeful.domain.choices import Origin
from wakeful.domain.cron import without_idle_steps
from wakeful.domain.host_names import NAMING
from wakeful.domain.spec import TaskSpec
from wakeful.domain.times import canonical_zone, format_time, parse_time
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers import origin
from wakeful.operations.callers.local_files import is_local
from wakeful.operations.declare import Call
from wakeful.operations.taskfiles.apply.matching import Match
from wakeful.operations.tasks.named_hosts import after_owners_save
from wakeful.operations.tasks.specs import settle_choices
from wakeful.sandbox.git_remotes import remotes_of
from wakeful.taskfiles.reading import FileChoices

_TIMES = {"at": "at", "in_": "at", "start_at": "start_at", "deadline": "deadline"}
_COMMANDS = ("script", "trigger", "watch")
_BLANK = TaskSpec(name="")
Times = dict[str, list[str]]
"""For each key that gives a time: its words, and the instant that they were taken to mean."""


class Wording:
    def __init__(self, call: Call, where: Origin | None, now: datetime) -> None:
        self._call, self._where, self._now = call, where, now
        self._workspaces: dict[str, str] = {}
        self._find_remotes = cache(partial(remotes_of, call.engine.parts.home))

    def spec_of(
        self, tx: Reader, match: Match, old: TaskSpec | None, follows: str | None
    ) -> tuple[TaskSpec, Times]:
        chosen = match.file.choices
        zone = chosen.tz or (old and old.tz) or origin.default_zone(self._where)
        zone = canonical_zone(zone)
        times = self._times(match, old, zone)
        instants = {_TIMES[name]: meant for name, (_, meant) in times.items()}
        # `in` beside `at` is left in, to be refused.
        changes: dict[str, Any] = {} if chosen.at else {"in_": None}
        changes |= instants | {"origin": self._where, "after_task": None}
        base = TaskSpec(
            name=chosen.name,
            tz=zone,
            workspace="" if chosen.workspace else self._workspace(tx, match, old),
            after_task=follows,
            confined=chosen.confined or bool(old and old.confined),
        )
        # A time that has passed is refused only if the base lacks it.
        for name, meant in instants.items():
            if old is not None:
                setattr(base, name, getattr(old, name))
            elif not chosen.enabled:
                setattr(base, name, datetime.fromisoformat(meant))
        # A step that is never taken is refused only if the task does not have it already.
        if chosen.cron and old and old.cron and without_idle_steps(old.cron) != old.cron:
            base.cron = old.cron
        if old is not None and chosen.session:
            base.session = old.session if old.session == chosen.session else None
        draft = lifecycle.create(base, self._now)
        draft.id = match.task_id
        spec = settle_choices(self._call, tx, draft, chosen.model_copy(update=changes), self._now)
        _carry_over(spec, old, chosen)
        # Words that have not changed may be an export of another's.
        was = old or _BLANK
        changed = [it for it in (*NAMING, "workspace") if getattr(spec, it) != getattr(was, it)]
        spec.named_hosts = after_owners_save(self._find_remotes, was, spec, changed)
        spec.model_fields_set.clear()  # Nothing reads it, and it is half of the memory of a spec.
        return spec, times

    def _times(self, match: Match, old: TaskSpec | None, zone: str) -> Times:
        earlier = match.known.memo["times"] if match.known and old else {}
        times = {}
        for name, field in _TIMES.items():
            if (value := getattr(match.file.choices, name)) is None:
                continue
            words = str(value) if name == "in_" else f"{' '.join(value.lower().split())} {zone}"
            if old and name in earlier and earlier[name][0] == words:
                meant = datetime.fromisoformat(earlier[name][1])
                # Moving a task back to a time that has passed would fire it at once.
                if meant <= self._now:
                    meant = getattr(old, field) or meant
            else:
                meant = self._now + value if name == "in_" else parse_time(value, zone, self._now)
            times[name] = [words, format_time(meant)]
        return times

    def _workspace(self, tx: Reader, match: Match, old: TaskSpec | None) -> str:
        """That of a `task add` typed in the file's folder, or nothing for a managed one."""
        was_named = match.known and match.known.memo.get("names_workspace")
        if old and not was_named and not is_local(self._call, self._where):
            return old.workspace  # A checkout on another machine says nothing of the host's disk.
        if (folder := os.path.dirname(match.file.path)) not in self._workspaces:
            there = self._where and self._where.model_copy(update={"folder": folder})
            found = origin.current_workspace(self._call, tx, there)[0]
            self._workspaces[folder] = found or ""
        return self._workspaces[folder]


def _carry_over(spec: TaskSpec, old: TaskSpec | None, chosen: FileChoices) -> None:
    spec.outsider |= chosen.outsider
    if old is not None:
        spec.record_id, spec.losses = old.record_id, old.losses
        spec.outsider |= old.outsider and spec.prompt == old.prompt
        spec.run_worded = old.run_worded and spec.prompt == old.prompt
        if all(getattr(spec, name) == getattr(old, name) for name in _COMMANDS):
            spec.path = old.path or spec.path
