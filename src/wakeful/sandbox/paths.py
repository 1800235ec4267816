"""From what a task chose to the policy of one of its runs."""

import os
import time
from collections.abc import Sequence
from functools import lru_cache

from wakeful.config.home import Home
from wakeful.domain.spec import TaskSpec
from wakeful.processes.environment import child_environment
from wakeful.sandbox.places import (
    HARMLESS_DEVICES,
    SYSTEM,
    credential_stores,
    system_secrets,
    trusted_code,
    user_homes,
)
from wakeful.sandbox.policy import Policy, allows, is_within
from wakeful.sandbox.repository import checkout_around, store_of_worktree
from wakeful.sandbox.toolchains import toolchains

_LOOK_AGAIN_AFTER = 30
"""Seconds for which what was found of the system and its toolchains is taken to hold."""


def policy_for(
    home: Home, spec: TaskSpec, reads: Sequence[str] = (), writes: Sequence[str] = ()
) -> Policy:
    """`reads` and `writes` are what Wakeful itself opens to the run, as real paths."""
    own = os.path.realpath(home.folder)
    # A setting or a secret may be a link to somewhere else.
    linked = (os.path.realpath(home.path(it)) for it in ("config.toml", "secrets", "channels"))
    hidden = [own, *linked, *credential_stores()]
    frozen = [*hidden, *trusted_code()]

    managed = (os.path.realpath(home.path(name)) for name in ("workspaces", "worktrees"))
    is_managed = is_within(os.path.dirname(spec.workspace), *managed)
    readable = [*HARMLESS_DEVICES, *reads, *writes, *spec.allow_read, *spec.allow_write]
    writable = [*writes, *spec.allow_write]
    # To name a closed place as the workspace does not open it.
    if is_managed or not is_within(spec.workspace, *hidden):
        readable.append(spec.workspace)
    if is_managed or not is_within(spec.workspace, *frozen):
        writable.append(spec.workspace)
    if spec.mode == "read-only":
        writable = [*writes]
    may_write = dict.fromkeys(frozen, False) | dict.fromkeys([*HARMLESS_DEVICES, *writable], True)
    readable += filter(None, map(store_of_worktree, (spec.workspace, *writes)))

    standard, aliases = _open_to_all(spec, tuple(hidden), frozenset(frozen))
    may_read = standard | dict.fromkeys(hidden, False) | dict.fromkeys(readable, True)
    # Git would take the rest of the checkout for deleted, and `git commit -a` would record that.
    top = checkout_around(spec.workspace) if not is_managed else None
    has_git = top and not allows(may_read, top) and allows(may_read, f"{top}/.git")
    return Policy(
        reads=may_read,
        writes=may_write,
        network=spec.network,
        aliases=(*aliases, *user_homes(), home.folder),
        listed=(top,) if top and has_git else (),
    )


def _open_to_all(
    spec: TaskSpec, hidden: tuple[str, ...], frozen: frozenset[str]
) -> tuple[dict[str, bool], tuple[str, ...]]:
    path = child_environment(spec.path, spec.env)["PATH"]
    # Nearly every task has the same answer, so only the folders that bear on it are in the key.
    folders = {it for folder in path.split(os.pathsep) for it in (folder, os.path.realpath(folder))}
    own = dict.fromkeys(frozen, False) | dict.fromkeys((spec.workspace, *spec.allow_write), True)
    writable = frozenset(it for it in folders if allows(own, it))
    return _find_installed(path, writable, hidden, time.monotonic() // _LOOK_AGAIN_AFTER)


@lru_cache(maxsize=16)
def _find_installed(
    path: str, writable: frozenset[str], hidden: tuple[str, ...], _period: float
) -> tuple[dict[str, bool], tuple[str, ...]]:
    """Rules for the system and the toolchains, and those of their paths that pass a link."""
    rules = dict.fromkeys(map(os.path.realpath, SYSTEM), True)
    homes = {os.path.realpath(it) for it in user_homes()} - {"/"}
    closed = [*system_secrets(), *(it for it in homes if allows(rules, it) and it not in rules)]
    rules |= dict.fromkeys(closed, False)
    aliases = [it for it in SYSTEM if os.path.realpath(it) != it]
    for found in dict.fromkeys(toolchains(path, writable.__contains__)):
        real = os.path.realpath(found) if os.path.exists(found) else None
        if real and not is_within(real, *hidden) and not any(is_within(it, real) for it in homes):
            if not allows(rules, real):
                rules[real] = True
            if real != found:
                aliases.append(found)
    return rules, tuple(aliases)


def repository_advice(policy: Policy, workspace: str) -> str | None:
    """A warning for a workspace that is a part of a checkout, where git does not work."""
    top = checkout_around(workspace)
    if top is None or allows(policy.reads, f"{top}/.git"):
        return None
    return (
        f"The workspace is inside the repository {top}, whose other files and history the sandbox "
        f"closes. If the agent needs git, add --allow-read {top}, or --worktree."
    )


def fenced_in(policy: Policy, folder: str) -> list[str]:
    """The closed places that exist inside an open folder."""
    closed = (path for path, is_open in policy.writes.items() if not is_open)
    return sorted(path for path in closed if is_within(path, folder) and os.path.exists(path))
