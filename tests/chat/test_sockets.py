"""What the services that listen on a WebSocket share."""

import asyncio
import os
from base64 import b64encode

import pytest
from websockets.asyncio.server import serve

from tests.support.chats.inbox import ListInbox
from wakeful.channels.chat import sockets
from wakeful.channels.chat.http import Api
from wakeful.errors import WakefulError

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [it for it in os.environ if it.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def service():
    """Gives its address, and a queue of the connections that it gets."""
    connections = asyncio.Queue()

    async def keep(connection):
        connections.put_nowait(connection)
        await connection.wait_closed()

    async with serve(keep, "127.0.0.1", 0, close_timeout=0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", connections


def open_to(address, scheme="http"):
    api = Api("chat://made-up", "")
    return sockets.open_socket(f"ws://{address}/?ticket=made-up", f"{scheme}://{address}", api)


async def test_a_frame_in_fragments_is_taken_whole(service):
    address, connections = service
    taken = []

    async def take(connection, frame):
        taken.append(frame)
        return False

    async with sockets.Socket("It", lambda: open_to(address), ListInbox()) as socket:
        theirs = await connections.get()
        await theirs.send(["one ", "two"])
        await theirs.close()
        with pytest.raises(WakefulError, match="was lost"):
            await socket.follow(take)
    assert taken == ["one two"]


async def test_a_pong_shows_that_it_lives_even_among_frames_that_store_nothing(
    service, monkeypatch
):
    monkeypatch.setattr(sockets, "PING_EVERY", 0.02)
    (address, connections), inbox = service, ListInbox()

    async def take(connection, frame):
        await (theirs.close() if inbox.calls else theirs.send("chatter"))
        return False

    async with sockets.Socket("It", lambda: open_to(address), inbox) as socket:
        await (theirs := await connections.get()).send("chatter")
        with pytest.raises(WakefulError, match="was lost"):
            await asyncio.wait_for(socket.follow(take), 10)


async def test_a_ping_with_no_answer_ends_it(service, monkeypatch):
    monkeypatch.setattr(sockets, "PING_EVERY", 0)
    monkeypatch.setattr(sockets, "PONG_LIMIT", 0.01)
    (address, connections), inbox = service, ListInbox()
    async with sockets.Socket("It", lambda: open_to(address), inbox) as socket:
        (theirs := await connections.get()).transport.pause_reading()
        with pytest.raises(WakefulError, match="stopped answering"):
            await socket.follow(None)
        theirs.transport.resume_reading()
    assert inbox.calls == 0


async def test_a_server_with_tls_may_not_offer_a_socket_without(service):
    with pytest.raises(WakefulError, match="without TLS"):
        await open_to(service[0], "https")


@pytest.mark.parametrize(("name", "scheme"), [("ALL_PROXY", "http://"), ("HTTP_PROXY", "")])
async def test_it_takes_the_proxy_that_requests_take(service, monkeypatch, name, scheme):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv(name, f"{scheme}me:hunter2@127.0.0.1:{port}")
        with pytest.raises(WakefulError, match="403"):
            await open_to(service[0])
    assert asked[0].startswith(f"CONNECT {service[0]} ".encode())
    assert b64encode(b"me:hunter2") in asked[0]


async def test_a_bad_proxy_is_reported_without_its_password(service, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://me:hunter2@{service[0]}/path")
    with pytest.raises(WakefulError, match="proxy's address") as error:
        await open_to(service[0])
    assert "hunter2" not in str(error.value)
