"""The host's hold on the child that serves network watches and those of outside packages."""

import asyncio
from importlib.metadata import EntryPoint
from typing import Any

from wakeful.activation.watcher import SECONDS_TO_LOOK, Entries, Entry, Feed, Look, Text, Unchanged
from wakeful.domain.trigger import CheckFailed, Watch
from wakeful.errors import msg
from wakeful.processes.peer import PeerGone
from wakeful.processes.resident import Resident
from wakeful.processes.scope import Supervisor


class RemoteLink(Resident):
    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__(supervisor, "wakeful.activation.remote")

    async def validate(self, kind: EntryPoint, watch: Watch) -> None:
        await self._ask("validate", kind, watch=watch.model_dump())

    async def look(self, kind: EntryPoint, look: Look) -> Text | Entries | Feed | Unchanged:
        answer = await self._ask("look", kind, look=vars(look))
        if "text" in answer:
            return Text(**answer)
        if "doubt_old_ids" in answer:
            return Feed(**answer | {"entries": [Entry(**it) for it in answer["entries"]]})
        return Entries(**answer) if "entries" in answer else Unchanged(**answer)

    async def _ask(self, method: str, kind: EntryPoint, **params: object) -> Any:
        try:
            async with asyncio.timeout(SECONDS_TO_LOOK):
                answer = await self.call(method, {"kind": kind.value, **params})
        except TimeoutError:
            raise CheckFailed(
                "watch_timeout",
                msg(
                    "No whole answer came and was read in {seconds_to_look:g} s. The watch will "
                    "try again. If this repeats, watch a smaller page, or simplify {--select}.",
                    seconds_to_look=SECONDS_TO_LOOK,
                ),
                timed_out=True,
                passing=True,
            ) from None
        except PeerGone as error:
            raise CheckFailed(
                "watch_crashed",
                msg(
                    "The process that serves watches ended. The next check starts a new one; if "
                    "this repeats, check free memory and any package that adds a watch. {error}",
                    error=error,
                ),
            ) from None
        if "failure" in answer:
            raise CheckFailed(**answer["failure"])
        return answer
