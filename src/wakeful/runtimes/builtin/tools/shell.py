"""The shell tool."""

import asyncio
import re

from wakeful.processes import sweep
from wakeful.processes.capture import Capture
from wakeful.processes.scope import say_exit
from wakeful.runtimes.builtin.tools.catalog import Shell, ToolError
from wakeful.runtimes.protocol import Job

_ANSWERS_BY_STATUS = re.compile(r"(?:^|[|&;(]\s*)(?:git )?(?:[efpz]?grep|rg|test|\[|cmp|diff) ")
_ENDS_IN_COMPARING = re.compile(r"(?:^|[&;]\s*)(?:git )?(?:cmp|diff) [^|&;\n]*\Z")
_NONE_COUNTED = re.compile(r"(?:(?:.*:)?0\n)*")


async def run_shell(job: Job, call: Shell, output: Capture) -> str:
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
    """Going by what `run_shell` gave. Not a grep that finds nothing, nor a diff that finds some."""
    printed = result.removesuffix(f"[{say_exit(1)}]")
    if printed != result and _ANSWERS_BY_STATUS.search(call.command):
        return not (_NONE_COUNTED.fullmatch(printed) or _ENDS_IN_COMPARING.search(call.command))
    return not result.endswith(f"[{say_exit(0)}]")
