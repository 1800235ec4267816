"""Code that a confined run may have planted for a task's unconfined commands."""

import os
from collections.abc import Iterator, Mapping

from wakeful.config.home import Home
from wakeful.config.mcp import McpServer
from wakeful.domain.spec import TaskSpec
from wakeful.domain.trigger import CommandDetector
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.changes.named import git_files, named_files, with_links, words_of


def held_files(
    home: Home, spec: TaskSpec, env: Mapping[str, str], servers: Mapping[str, McpServer]
) -> dict[str, str]:
    """Each file that waits for the owner's approval, with the run that changed it."""
    journal = Journal(home)
    if journal.is_empty:
        return {}
    trusted = set(_trusted(spec, env, servers))
    return journal.unapproved(sorted({real for path in trusted for real in with_links(path)}))


def _trusted(
    spec: TaskSpec, env: Mapping[str, str], servers: Mapping[str, McpServer]
) -> Iterator[str]:
    watch, here = spec.watch, spec.workspace
    for line in (
        *((spec.script, spec.verify) if spec.mode == "full" else ()),
        watch.target if watch and watch.kind == "command" else None,
    ):
        if line:
            yield from named_files(words_of(line), here, env)
    programs = [(it.command, it.args, here) for name, it in servers.items() if name in spec.mcp]
    if spec.trigger and isinstance(spec.trigger.detector, CommandDetector):
        command = spec.trigger.detector.command
        programs.append((command.executable, command.args, command.cwd or here))
    for program, arguments, cwd in programs:
        if program:
            words = {program, *arguments}.union(*map(words_of, arguments))
            yield from named_files(words, cwd, env)
    if watch and watch.kind == "git":
        for repository in {"", watch.target, watch.target.partition("#")[0]}:
            yield from git_files(os.path.join(here, repository.removeprefix("file://")))
    if spec.worktree:
        yield from git_files(here)
    if spec.env_file:  # The host reads it, and a variable can make any program run code.
        yield spec.env_file
