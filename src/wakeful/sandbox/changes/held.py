"""Finds the files that a confined run may have planted for a task's unconfined commands."""

import glob
import json
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

from wakeful.config.home import Home, write_private
from wakeful.config.mcp import McpServer
from wakeful.domain.spec import BUILTIN, MODELLESS, TaskSpec
from wakeful.domain.trigger import CommandDetector
from wakeful.errors import WakefulError
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.changes.named import git_files, named_files, with_links, words_of
from wakeful.sandbox.policy import lineage

# Where external agents find a project's hooks, plugins and MCP servers.
_AGENT_SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    *(".codex/config.toml", ".codex/hooks.json", ".gemini/settings.json", ".gemini/.env"),
    *("opencode.json", "opencode.jsonc", ".opencode/*", ".opencode/*/*"),
)
_MOST_MATCHES = 1000

MOST_MARKS = 100


def held_files(
    home: Home,
    spec: TaskSpec,
    env: Mapping[str, str],
    servers: Mapping[str, McpServer],
    task_id: str | None = None,
) -> dict[str, str]:
    """Each file that waits for the owner's approval, with the run that changed it."""
    journal = Journal(home)
    if journal.is_empty:
        return {}
    named, settings = with_links(_named(spec, env, servers)), with_links(_settings(spec))
    held = journal.unapproved(sorted(named | settings)) if named or settings else {}
    data = DataMarks(home, task_id).among(held.keys() - settings) if held and task_id else ()
    return {path: run_id for path, run_id in held.items() if path not in data}


def _named(
    spec: TaskSpec, env: Mapping[str, str], servers: Mapping[str, McpServer]
) -> Iterator[str]:
    here = spec.workspace
    watch, trigger = (None, None) if spec.has_confined_checks else (spec.watch, spec.trigger)
    for line in (
        *((spec.script, spec.verify) if spec.mode == "full" else ()),
        watch.target if watch and watch.kind == "command" else None,
    ):
        if line:
            yield from named_files(words_of(line), here, env)
    programs = [(it.command, it.args, here) for name, it in servers.items() if name in spec.mcp]
    if trigger and isinstance(trigger.detector, CommandDetector):
        command = trigger.detector.command
        programs.append((command.executable, command.args, command.cwd or here))
    for program, arguments, cwd in programs:
        if program:
            words = {program, *arguments}.union(*map(words_of, arguments))
            yield from named_files(words, cwd, env)


def _settings(spec: TaskSpec) -> Iterator[str]:
    """Files that configure git, an agent or the host. They can never be marked as data."""
    watch, here = spec.watch, spec.workspace
    if watch and watch.kind == "git" and not spec.has_confined_checks:
        for repository in {"", watch.target, watch.target.partition("#")[0]}:
            yield from git_files(os.path.join(here, repository.removeprefix("file://")))
    if spec.worktree:
        yield from git_files(here)
    if spec.mode == "full" and spec.runtime not in (BUILTIN, *MODELLESS):
        for pattern in _AGENT_SETTINGS:
            matches = islice(glob.iglob(pattern, root_dir=here, include_hidden=True), _MOST_MATCHES)
            yield from (os.path.join(here, it) for it in matches)
    if spec.env_file:  # The host reads it, and a variable can make any program run code.
        yield spec.env_file


class DataMarks:
    """The files that the owner says one task reads only as data, so that they need no approval."""

    def __init__(self, home: Home, task_id: str) -> None:
        self._file = home.path("sandbox", "data", task_id)

    def all(self) -> list[str]:
        """Real paths, whose names may have `*`, `?` and `[…]` in them."""
        try:
            with open(self._file, "rb") as file:
                return list(json.load(file))
        except (FileNotFoundError, ValueError):
            return []

    def change(self, add: list[str], remove: list[str]) -> bool:
        """Add and remove marks. Gives whether anything changed."""
        marks, gone = self.all(), set[str]()
        for path in remove:
            if not (named := {path, _real(path), _pattern(_real(path))}.intersection(marks)):
                known = f"Its marks are: {', '.join(marks)}." if marks else "It has no marks."
                raise WakefulError(
                    "mark_not_found",
                    "{path} is not marked as data. {known}",
                    path=path,
                    known=known,
                )
            gone |= named
        new = sorted({*marks, *map(_checked, add)} - gone)
        if len(new) > MOST_MARKS:
            raise WakefulError(
                "input_invalid",
                "A task can have {most_marks} marks. Use a pattern, as in 'charts/*.png'.",
                most_marks=MOST_MARKS,
            )
        if not new:
            self.forget()
        elif new != marks:
            os.makedirs(os.path.dirname(self._file), exist_ok=True)
            write_private(self._file, json.dumps(new))
        return new != marks

    def forget(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._file)

    def among(self, paths: Iterable[str]) -> set[str]:
        marks = self.all()
        marked = (it for it in paths if any(it == m or PurePath(it).match(m) for m in marks))
        return set(filter(can_be_data, marked))


def can_be_data(path: str) -> bool:
    """Only a plain file can: a link, hard or not, could have the command send another file."""
    with suppress(OSError):
        found = os.lstat(path)
        return stat.S_ISREG(found.st_mode) and found.st_nlink == 1 and not _is_gits(path)
    return False


def _is_gits(path: str) -> bool:
    return any(name.endswith(".git") for name in path.split("/"))


def _real(path: str) -> str:
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name)


def _checked(path: str) -> str:
    if os.path.isdir(real := _real(path)):
        raise WakefulError(
            "path_invalid",
            "{path} is a folder. Name a file, or a pattern such as '{path}/*.png'.",
            path=path,
        )
    if _is_gits(real) or (os.path.lexists(real) and not can_be_data(real)):
        raise WakefulError(
            "path_invalid",
            "{path} cannot be data: only a plain file can, and no link or file of git's.",
            path=path,
        )
    if "**" in real and not os.path.lexists(real):
        raise WakefulError(
            "path_invalid",
            "{path} has **, which marks do not know. Give each level, as in '*/*.png'.",
            path=path,
        )
    return _pattern(real)


def _pattern(real: str) -> str:
    """Escape the part that exists, such as a folder `Reports [2024]` or a file named `*`."""
    there = next(it for it in lineage(real) if os.path.lexists(it))
    return glob.escape(there) + real[len(there) :]
