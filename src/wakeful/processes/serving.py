"""The child's side of a `Peer`: serves many calls at once, until the host closes the pipe."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any

from wakeful.processes.answers import Answers

tell: ContextVar[Callable[[object], None]] = ContextVar("tell")
"""Sends the host a progress message about the current call, ahead of its answer."""


async def serve(methods: Mapping[str, Callable[..., Awaitable[object]]]) -> None:
    answers = Answers()
    calls = asyncio.StreamReader(limit=sys.maxsize)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(calls), sys.stdin
    )
    working: dict[int, asyncio.Task[None]] = {}

    async def answer(number: int, method: str, params: dict[str, Any]) -> None:
        tell.set(lambda news: answers.send(number, news, "news"))
        answers.send(number, await methods[method](**params))

    def begin(number: int, method: str, params: dict[str, Any]) -> None:
        working[number] = tasks.create_task(answer(number, method, params))
        working[number].add_done_callback(lambda _: working.pop(number))

    # A bug in one call ends the process, which the host reports. Otherwise that call would hang.
    async with asyncio.TaskGroup() as tasks:
        async for line in calls:
            call = json.loads(line)
            if "cancel" not in call:
                begin(call["id"], call["method"], call["params"])
            elif unwanted := working.get(call["cancel"]):
                unwanted.cancel()
        for unwanted in working.values():
            unwanted.cancel()
