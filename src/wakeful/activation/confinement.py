"""What holds a check to the grants of the confined run or token that made it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from wakeful.activation.watcher import Look
from wakeful.domain.hosts import host_to_grant
from wakeful.domain.links import server_of
from wakeful.domain.trigger import CheckFailed, Watch
from wakeful.errors import msg
from wakeful.processes.scope import Scope
from wakeful.sandbox.policy import Policy
from wakeful.sandbox.run import Sandbox

T = TypeVar("T")


@dataclass(frozen=True)
class Confinement:
    sandbox: Sandbox
    scope: Scope
    """The one that the sandbox starts its commands in."""
    listed_only: bool

    async def look(self, watch: Watch, look: Look, ask: Callable[[Look], Awaitable[T]]) -> T:
        """Have the watch process read a page or feed within the sandbox's reach."""
        sandbox, refused = self.sandbox, None
        if not sandbox.policy.network:
            message = msg(
                "The task has {--network} false. The owner can change it with {--network} true."
            )
            raise CheckFailed("sandbox_denied", message)
        bounds = {
            "reach": sandbox.reach,
            "listed_only": self.listed_only,
            "secrets": [asdict(it) for it in sandbox.secrets if it.name in watch.secret_names],
        }
        try:
            return await ask(replace(look, bounds=bounds))
        except CheckFailed as failure:
            if refused := failure.refused:
                sandbox.note_connection(refused, False)
            raise
        finally:
            with suppress(ValueError):
                if (host := host_to_grant(*server_of(watch.target))) != refused:
                    sandbox.note_connection(host, True)


def require_readable(policy: Policy | None, path: str) -> None:
    """With no policy, every path is."""
    try:
        if policy is not None:
            policy.require(path)
    except PermissionError as error:
        raise CheckFailed("sandbox_denied", str(error)) from None
