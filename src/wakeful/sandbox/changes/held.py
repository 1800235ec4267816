"""Code that a confined run may have planted for a task's unconfined commands."""

import glob
import os
from collections.abc import Iterator, Mapping
from itertools import islice

from wakeful.config.home import Home
from wakeful.config.mcp import McpServer
from wakeful.domain.spec import BUILTIN, MODELLESS, TaskSpec
from wakeful.domain.trigger import CommandDetector
from wakeful.sandbox.changes.data_marks import DataMarks
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.changes.named import git_files, named_files, with_links, words_of

# Where external agents find a project's hooks, plugins and MCP servers.
_AGENT_SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    *(".codex/config.toml", ".codex/hooks.json", ".gemini/settings.json", ".gemini/.env"),
    *("opencode.json", "opencode.jsonc", ".opencode/*", ".opencode/*/*"),
)
_MOST_MATCHES = 1000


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
    """Files that give orders to git, to an agent or to the host, and so are never data."""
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
