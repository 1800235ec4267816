"""Making a check in a sandbox of its own, under its task's grants."""

import asyncio
from dataclasses import replace

from wakeful.activation.check import Check, Checked
from wakeful.activation.confinement import Confinement
from wakeful.activation.program import despite_cancellation
from wakeful.config.home import Home
from wakeful.domain.connections import LONGEST_HOST, Connection, with_connection
from wakeful.domain.spec import TaskSpec
from wakeful.domain.trigger import CheckFailed
from wakeful.engine.parts import Parts
from wakeful.engine.preparing.preflight import Provision
from wakeful.sandbox.changes.recording import Recording
from wakeful.sandbox.paths import policy_for
from wakeful.sandbox.policy import Policy
from wakeful.sandbox.run import Needs, Sandbox


async def policy_of_checks(home: Home, spec: TaskSpec) -> Policy | None:
    return await asyncio.to_thread(policy_for, home, spec) if spec.has_confined_checks else None


async def check_confined(parts: Parts, spec: TaskSpec, check: Check, given: Provision) -> Checked:
    """Raises CheckFailed. Either answer has the hosts that the check reached or was refused."""
    connections: list[Connection] = []

    def note(host: str, allowed: bool) -> None:
        new = Connection(host=check.mask.in_any_case(host)[:LONGEST_HOST], allowed=allowed)
        if new not in connections:
            connections[:] = with_connection(connections, new)

    # A check runs in the workspace itself, also where each run gets a worktree.
    spec = spec.model_copy(update={"worktree": False})
    if spec.watch is not None and spec.watch.kind == "git":  # Git writes only to its mirror.
        spec.permission_mode = "read-only"
    # A task has one check at a time, so crashes leave at most one folder of this name.
    name, scope = f"check_{check.task_id}", parts.supervisor.scope()
    sandbox = await asyncio.to_thread(
        Sandbox,
        parts.home,
        spec,
        scope,
        check.folder.with_name(name),
        Needs(secrets=given.bound),
        Recording(parts.home, spec, name, parts.company.tell_of_writing, keeps_copies=False),
        chosen=given.granted,
        on_connection=note,
    )
    confinement = Confinement(sandbox, scope, spec.listed_only)
    secrets = {**check.secrets, **{it.name: it.placeholder for it in given.bound}}
    try:
        checked = await parts.checker.check(
            replace(check, secrets=secrets, policy=sandbox.policy, confinement=confinement)
        )
    except CheckFailed as failure:
        failure.connections = connections
        raise
    finally:
        await despite_cancellation(sandbox.close())
    return replace(checked, connections=connections)
