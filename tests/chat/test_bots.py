"""What lies between the host and any service: the calls, the children and the HTTP client."""

import asyncio
import gzip
from datetime import UTC, datetime

import httpx2
import psutil
import pytest

from tests.support.chats.discord import DiscordServer
from tests.support.chats.inbox import ListInbox
from wakeful.channels.chat import bots as bots_module
from wakeful.channels.chat import http
from wakeful.channels.chat.bots import Bots
from wakeful.channels.protocol import Attempt, Message
from wakeful.config.channels import Channel
from wakeful.domain.chat import Heard, Place, Tap
from wakeful.errors import WakefulError
from wakeful.processes.scope import Supervisor

pytestmark = pytest.mark.anyio


@pytest.fixture
async def bots(tmp_path):
    supervisor = Supervisor(tmp_path)
    yield (bots := Bots(supervisor))
    await bots.close()
    supervisor.close()


@pytest.fixture
async def channel(bots):
    """One whose service runs in a child."""
    with DiscordServer() as server:
        info = await bots.inspect(url := server.url())
        facts = {"account": info.account, "home": info.home}
        yield Channel(name="me", service="Discord", masked_url="", url=url, **facts)


def children():
    alive = (it for it in psutil.Process().children() if it.status() != psutil.STATUS_ZOMBIE)
    return [it for it in alive if "wakeful.channels.chat" in it.cmdline()]


def hello(channel):
    about = {"id": "d", "kind": "reply", "title": "", "task_name": "", "zone": "UTC"}
    return Message(text="Hello", at=datetime.now(UTC), place=Place(chat=channel.home), **about)


def answering(monkeypatch, respond):
    transport = httpx2.MockTransport(respond)
    monkeypatch.setattr(
        http.Api, "_client", lambda api: httpx2.AsyncClient(base_url=api._base, transport=transport)
    )
    return http.Api("test://", "https://service.test")


async def test_an_endless_answer_is_cut_off(monkeypatch):
    async def endless():
        for _ in range(100):
            yield bytes(2**19)
        raise AssertionError("It was read on.")

    monkeypatch.setattr(http, "LARGEST_ANSWER", 2**20)
    api = answering(monkeypatch, lambda _: httpx2.Response(200, content=endless()))
    with pytest.raises(WakefulError, match="over 1 MiB"):
        await api.request("GET", "/")
    assert (await api.send(lambda _: Attempt("sent"), "POST", "/")).verdict == "unknown"


async def test_a_packed_answer_is_unpacked_once(monkeypatch):
    packed = {"content": gzip.compress(b"[1]"), "headers": {"Content-Encoding": "gzip"}}
    api = answering(monkeypatch, lambda _: httpx2.Response(200, **packed))
    assert (await api.request("GET", "/")).json() == [1]


async def test_a_toast_is_plain_text(bots, monkeypatch):
    asked = []
    answering(monkeypatch, lambda it: asked.append(it.content) or httpx2.Response(200))
    channel = Channel(name="me", service="Telegram", masked_url="", url="tgram://1:made-up/2")
    place = Place(chat="2", reply_to="3")
    heard = Heard(id="1", at=datetime.now(UTC), sender="2", place=place, tap=Tap(value="v"))
    await bots.close_tap(channel, heard, "Paused **a**. See `/resume`.", is_spent=False)
    assert b'"Paused a. See /resume."' in asked[0]


@pytest.mark.long
async def test_reading_a_url_leaves_no_child(channel):
    assert children() == []


@pytest.mark.long
async def test_a_frozen_child_is_replaced(bots, channel, monkeypatch):
    await bots.plan(channel, hello(channel))
    [frozen] = children()
    frozen.suspend()
    with monkeypatch.context() as patch:
        patch.setattr(bots_module, "_LONGEST_CALL", 0.05)
        assert (await bots.send(channel, hello(channel), 0)).verdict == "unknown"
        with pytest.raises(WakefulError, match="stopped answering"):
            await bots.plan(channel, hello(channel))
    assert (await asyncio.wait_for(bots.send(channel, hello(channel), 0), 20)).verdict == "sent"


@pytest.mark.long
async def test_a_child_that_is_killed_in_a_send_ends_it_and_the_listener(bots, channel):
    inbox = ListInbox()
    inbox.listener = asyncio.create_task(bots.listen(channel, [channel.home], None, inbox))
    await inbox.ready()
    [child] = children()
    child.suspend()
    sending = asyncio.create_task(bots.send(channel, hello(channel), 0))
    await asyncio.sleep(0)
    child.kill()
    assert (await sending).verdict == "unknown"
    assert (await inbox.ending()).code == "channel_unavailable"
    assert (await bots.send(channel, hello(channel), 0)).verdict == "sent"
