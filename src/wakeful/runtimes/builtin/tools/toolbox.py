"""Runs one run's tool calls, and gives back results that are masked and bounded."""

import itertools
from contextlib import closing
from functools import partial

from wakeful.config.secrets import Secrets
from wakeful.config.settings import Settings
from wakeful.domain.links import find_links
from wakeful.errors import WakefulError
from wakeful.processes.capture import Capture
from wakeful.processes.peer import Peer, PeerGone
from wakeful.runtimes.builtin.tools.catalog import (
    EditFile,
    ExitTask,
    Fetch,
    ListFiles,
    ReadFile,
    SearchFiles,
    Shell,
    Tool,
    ToolError,
    WebSearch,
    WriteFile,
)
from wakeful.runtimes.builtin.tools.offer import GuestCall
from wakeful.runtimes.builtin.tools.search import find_service
from wakeful.runtimes.builtin.tools.shell import run_shell
from wakeful.runtimes.builtin.tools.web import Answer, Web
from wakeful.runtimes.protocol import Job

LONGEST_RESULT = 20_000
"""Characters of one result that the model sees."""
_ONLY_READ = (ReadFile, ListFiles, SearchFiles, Fetch, WebSearch)


class Toolbox:
    def __init__(self, job: Job, settings: Settings, secrets: Secrets, web: Web) -> None:
        self.web = web
        self._job = job
        self._settings = settings
        self._secrets = secrets
        self._numbers = itertools.count(1)
        self._child: Peer | None = None

    async def run(self, call: Tool | GuestCall) -> str:
        spill = self._job.folder / f"{next(self._numbers)}-{call.name}.txt"
        if call.tool.acts if isinstance(call, GuestCall) else not isinstance(call, _ONLY_READ):
            await self._job.record.about_to_act()
        if not isinstance(call, Fetch | WebSearch):
            await self.web.note_call(call)
        try:
            with closing(Capture(LONGEST_RESULT, spill, self._job.mask)) as output:
                if isinstance(call, GuestCall):
                    return await _run_guest(call, output)
                if isinstance(call, Shell):
                    return await run_shell(self._job, call, output)
                if isinstance(call, ExitTask):
                    await self._job.record.exit_task(self._job.mask(call.reason))
                    return "The task will not run again. Now finish this turn."
                return await self._run_in_child(call, output)
        except WakefulError as error:
            raise ToolError(error.message) from None

    async def aclose(self) -> None:
        if self._child:
            await self._child.detach()

    async def _run_in_child(self, call: Tool, output: Capture) -> str:
        def fit(answer: Answer) -> str:
            return _bounded(answer["text"], answer["failed"], output)

        ask = partial(self._ask_child, call)
        if isinstance(call, Fetch):
            return await self.web.fetch(call.url, ask, fit)
        if not isinstance(call, WebSearch):
            return fit(await ask(call.model_dump()))
        answer = await ask(call.model_dump() | find_service(self._settings, self._secrets))
        await self.web.read_results(
            call.query, find_links("" if answer["failed"] else answer["text"])
        )
        return fit(answer)

    async def _ask_child(self, call: Tool, arguments: Answer) -> Answer:
        job = self._job
        if job.sandbox:
            arguments["policy"] = job.sandbox.policy
            if isinstance(call, WriteFile | EditFile):
                await job.sandbox.begin_writing()
        if self._child is None or self._child.gone:
            module = "wakeful.runtimes.builtin.tool_child"
            spawner = await job.sandbox.for_file_tools() if job.sandbox else job.scope
            self._child = Peer(spawner, module, job.env, job.spec.workspace)
        try:
            return dict(await self._child.call(call.name, arguments))
        except PeerGone as error:
            raise ToolError(f"The process that runs {call.name} ended. {error}") from None


async def _run_guest(call: GuestCall, output: Capture) -> str:
    try:
        text, failed = await call.tool.call(call.arguments) or "[Nothing]", False
    except WakefulError as error:
        text, failed = error.message, True
    return _bounded(text, failed, output)


def _bounded(text: str, failed: bool, output: Capture) -> str:
    output.feed(text.encode(errors="replace"))
    if failed:
        raise ToolError(output.close())
    return output.close()
