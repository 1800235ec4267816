"""Runs one run's tool calls, and holds the bodies of the tools that need the host.

Every result is masked and bounded.
"""

import asyncio
import itertools
import re
from contextlib import closing
from functools import partial
from pkgutil import resolve_name

from wakeful.config.secrets import Secrets
from wakeful.config.settings import Settings
from wakeful.domain.links import find_links
from wakeful.domain.tools import BuiltinTool, ExitTask, Fetch, Shell, ToolError, WebSearch
from wakeful.errors import WakefulError
from wakeful.processes import sweep
from wakeful.processes.capture import Capture
from wakeful.processes.peer import Peer, PeerGone
from wakeful.processes.scope import say_exit
from wakeful.runtimes.builtin.fetch_guard import Answer, FetchGuard
from wakeful.runtimes.builtin.toolset import ExternalCall, find_search_service
from wakeful.runtimes.protocol import Job

LONGEST_RESULT = 20_000
"""Characters of one result that the model sees."""
_CHILD = "tool_child"
_ANSWERS_BY_STATUS = re.compile(r"(?:^|[|&;(]\s*)(?:git )?(?:[efpz]?grep|rg|test|\[|cmp|diff) ")
_ENDS_IN_COMPARING = re.compile(r"(?:^|[&;]\s*)(?:git )?(?:cmp|diff) [^|&;\n]*\Z")
_NONE_COUNTED = re.compile(r"(?:(?:.*:)?0\n)*")


class Toolbox:
    def __init__(self, job: Job, settings: Settings, secrets: Secrets, guard: FetchGuard) -> None:
        self.job = job
        self.guard = guard
        self.search_service = partial(find_search_service, settings, secrets)
        self._numbers = itertools.count(1)
        self._child: Peer | None = None

    async def run(self, call: BuiltinTool | ExternalCall) -> str:
        spill = self.job.folder / f"{next(self._numbers)}-{call.name}.txt"
        if call.tool.acts if isinstance(call, ExternalCall) else call.acts:
            await self.job.record.about_to_act()
        await self.guard.note_call(call)
        try:
            with closing(Capture(LONGEST_RESULT, spill, self.job.mask)) as output:
                if isinstance(call, ExternalCall):
                    return _bounded(output, await _call_external(call))
                if call.body.startswith(f"{_CHILD}."):
                    return _bounded(output, await self.in_child(call, call.body, call.model_dump()))
                return str(await resolve_name(f"{__package__}.{call.body}")(self, call, output))
        except WakefulError as error:
            raise ToolError(error.message) from None

    async def in_child(self, call: BuiltinTool, body: str, arguments: Answer) -> Answer:
        """Run a function in the run's tool child, which is started if need be."""
        job = self.job
        if job.sandbox:
            arguments["policy"] = job.sandbox.policy
            if "write" in call.needs:
                await job.sandbox.begin_writing()
        if self._child is None or self._child.gone:
            spawner = await job.sandbox.for_file_tools() if job.sandbox else job.scope
            self._child = Peer(spawner, f"{__package__}.{_CHILD}", job.env, job.spec.workspace)
        try:
            return dict(await self._child.call(f"{__package__}.{body}", arguments))
        except PeerGone as error:
            raise ToolError(f"The process that runs {call.name} ended. {error}") from None

    async def aclose(self) -> None:
        if self._child:
            await self._child.detach()


async def _call_external(call: ExternalCall) -> Answer:
    try:
        return {"text": await call.tool.call(call.arguments) or "[Nothing]", "failed": False}
    except WakefulError as error:
        return {"text": error.message, "failed": True}


def _bounded(output: Capture, answer: Answer) -> str:
    output.feed(answer["text"].encode(errors="replace"))
    if answer["failed"]:
        raise ToolError(output.close())
    return output.close()


async def fetch(box: Toolbox, call: Fetch, output: Capture) -> str:
    send = partial(box.in_child, call, "tool_child.web:fetch")
    return await box.guard.fetch(call.url, send, partial(_bounded, output))


async def web_search(box: Toolbox, call: WebSearch, output: Capture) -> str:
    arguments = call.model_dump() | box.search_service()
    answer = await box.in_child(call, "tool_child.web:web_search", arguments)
    await box.guard.read_results(call.query, find_links("" if answer["failed"] else answer["text"]))
    return _bounded(output, answer)


async def exit_task(box: Toolbox, call: ExitTask, output: Capture) -> str:
    await box.job.record.exit_task(box.job.mask(call.reason))
    return "The task will not run again. Now finish this turn."


async def shell(box: Toolbox, call: Shell, output: Capture) -> str:
    job = box.job
    try:
        child = await job.commands.spawn(
            # One pipe keeps stdout and stderr in the order they were written.
            ["/bin/sh", "-c", f"exec 2>&1; {call.command}"],
            cwd=job.spec.workspace,
            env=job.env,
            stdout=output.feed,
            stderr=output.feed,
        )
    except (OSError, ValueError) as error:
        raise ToolError(f"The command could not start: {error}") from None
    status = None
    try:
        async with asyncio.timeout(min(call.timeout, job.spec.timeout.total_seconds() + 1)):
            ending = say_exit(status := await child.wait())
    except TimeoutError:
        # Only this command's session: a server that an earlier one started stays up.
        for pause in sweep.end((), {child.transport.get_pid()}):
            await asyncio.sleep(pause)
        ending = f"Stopped at its timeout of {call.timeout} s"
    text = output.close().rstrip()
    if job.sandbox and (note := job.sandbox.explain(text, status != 0, call.command)):
        text += f"\n[{note}]"
    return f"{text}\n[{ending}]".lstrip("\n")


def command_failed(call: Shell, result: str) -> bool:
    """Judged by its exit status, except for a grep with no match or a diff with differences."""
    printed = result.removesuffix(f"[{say_exit(1)}]")
    if printed != result and _ANSWERS_BY_STATUS.search(call.command):
        return not (_NONE_COUNTED.fullmatch(printed) or _ENDS_IN_COMPARING.search(call.command))
    return not result.endswith(f"[{say_exit(0)}]")
