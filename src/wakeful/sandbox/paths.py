"""From what a task chose to the policy of one of its runs."""

import os
from collections.abc import Sequence

from wakeful.config.home import Home
from wakeful.domain.spec import TaskSpec
from wakeful.sandbox.places import HARMLESS_DEVICES, credential_stores, trusted_code
from wakeful.sandbox.policy import Policy, is_within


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
    return Policy(
        reads={"/": True} | dict.fromkeys(hidden, False) | dict.fromkeys(readable, True),
        writes=dict.fromkeys(frozen, False) | dict.fromkeys([*HARMLESS_DEVICES, *writable], True),
        network=spec.network,
    )


def fenced_in(policy: Policy, folder: str) -> list[str]:
    """The closed places that exist inside an open folder."""
    closed = (path for path, is_open in policy.writes.items() if not is_open)
    return sorted(path for path in closed if is_within(path, folder) and os.path.exists(path))
