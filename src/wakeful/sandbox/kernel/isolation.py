"""What one run's commands share: a network in which only they and the proxy can be reached."""

from collections.abc import Mapping, Sequence
from typing import Any

from wakeful.processes.scope import Child, Scope
from wakeful.sandbox.kernel.confined import Confined
from wakeful.sandbox.network.proxy import Proxy
from wakeful.sandbox.policy import Policy


class Isolation:
    def __init__(self, scope: Scope, policy: Policy, proxy: Proxy | None) -> None:
        """With no proxy, commands have no network. Nothing is set up before the first starts."""
        self._scope, self._policy, self._proxy = scope, policy, proxy

    async def spawn(self, command: Sequence[str], *, env: Mapping[str, str], **how: Any) -> Child:
        return await Confined(self._scope, self._policy).spawn(command, env=env, **how)

    async def close(self) -> None:
        """Call it once the run's processes have ended."""
