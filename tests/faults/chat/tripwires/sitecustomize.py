"""On a host's PYTHONPATH, has it `kill -9` itself at the step that the file $TRIPWIRE names.

The steps last microseconds, so a kill from outside would hardly ever land between two of them.
"""

import asyncio
import os
import signal
import uuid
from contextlib import suppress
from pathlib import Path

from wakeful.channels.chat.bots import Bots
from wakeful.channels.protocol import Attempt
from wakeful.config.channels import Channel
from wakeful.delivery import outbox
from wakeful.delivery.listeners import _Listener
from wakeful.operations.chat.acting import Actor

_store, _act, _act_on, _send = _Listener.store, Actor._act, Actor._act_on, Bots.send
_stores = set()


def trip(step):
    with suppress(FileNotFoundError):
        if Path(os.environ["TRIPWIRE"]).read_text() == step:
            os.kill(os.getpid(), signal.SIGKILL)


async def store(self, heard=(), cursor=None):
    if heard:
        trip("before storing")
    await _store(self, heard, cursor)
    if heard:
        trip("after storing")


def act(self, *what):
    hearing = _act(self, *what)
    trip("while acting")
    return hearing


async def act_on(self, *what):
    outcome = await _act_on(self, *what)
    trip("after acting")
    return outcome


async def send(self, *what):
    trip("before sending")
    attempt = await _send(self, *what)
    trip("after sending")
    return attempt


async def store_badly(self, heard=(), cursor=None):
    """It acknowledges first, and does not know a repeat."""

    async def later():
        await asyncio.sleep(0.1)
        renamed = [it.model_copy(update={"id": f"{it.id} {uuid.uuid4()}"}) for it in heard]
        await store(self, renamed, cursor)

    _stores.add(asyncio.create_task(later()))


_Listener.store, Actor._act, Actor._act_on, Bots.send = store, act, act_on, send
if "SABOTAGE" in os.environ:
    _Listener.store = store_badly
    outbox._CUT_OFF = Attempt("not_sent", "Sabotage")  # What may have arrived is sent again.
    Channel.allows = lambda *_: True
