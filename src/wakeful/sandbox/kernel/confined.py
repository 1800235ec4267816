"""Starting processes under a policy."""

import asyncio
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wakeful.errors import WakefulError
from wakeful.processes.scope import Child, Scope
from wakeful.sandbox import availability
from wakeful.sandbox.policy import Policy

if sys.platform == "darwin":
    from wakeful.sandbox.kernel.seatbelt import prepare
else:
    from wakeful.sandbox.kernel.linux import prepare


@dataclass(frozen=True)
class Confined:
    """Stands in for a scope. It starts nothing that it cannot confine."""

    scope: Scope
    policy: Policy

    async def spawn(self, command: Sequence[str], **how: Any) -> Child:
        if problem := availability():
            raise WakefulError(problem.code, problem.message)
        launch = await asyncio.to_thread(prepare, self.policy, command)
        try:
            return await self.scope.spawn(launch.command, before_exec=launch.before_exec, **how)
        except subprocess.SubprocessError:
            raise OSError("the kernel would not put the command in its sandbox") from None
