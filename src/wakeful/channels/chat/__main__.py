"""The child that speaks for one bot, and keeps its service's library out of the host."""

import asyncio
import itertools
import os

from wakeful.channels.chat.calls import Calls, Json
from wakeful.processes.serving import serve, tell

_calls, _numbers = Calls(), itertools.count()
_unstored: dict[int, asyncio.Event] = {}


async def call(method: str, url: str, params: Json) -> Json:
    send = tell.get()  # Now, since a library's thread will not have this call's context.

    async def store(news: Json) -> None:
        done = _unstored[number := next(_numbers)] = asyncio.Event()
        send({"number": number, **news})
        await done.wait()

    return await _calls.answer(
        method, url, params | ({"store": store} if method == "listen" else {})
    )


async def stored(number: int) -> None:
    if done := _unstored.pop(number, None):  # Or it was meant for a child that has been lost.
        done.set()


async def main() -> None:
    await serve({"call": call, "stored": stored})
    os._exit(0)  # A library's threads would outlive the host, and go on taking its messages.


asyncio.run(main())
