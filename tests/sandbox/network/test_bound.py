import asyncio
import gzip
import ssl
from base64 import b64encode
from dataclasses import replace

import pytest
import trustme

from tests.support.stand_ins import Echo, reply
from wakeful.sandbox.network.bound import bind

pytestmark = pytest.mark.anyio
VALUE = "ghp_" + "R3alValu3" * 4
SECRET = bind(VALUE, ["api.test", "*.wild.test"], "KEY")
TOKEN = SECRET.placeholder


async def serving(net, handler):
    names = ("api.test", "a.b.wild.test", "other.test")
    net.public(*names)
    port = await net.server(handler, net.tls(*names))
    await net.start(*names, secrets=[SECRET])
    return port


async def secured(net, port):
    reader, writer = await net.tunnel(f"api.test:{port}")
    trust = ssl.create_default_context(cafile=net.env["SSL_CERT_FILE"])
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    await writer.start_tls(trust, server_hostname="api.test")
    return reader, writer


@pytest.mark.parametrize("host", ["api.test", "a.b.wild.test"])
async def test_its_host_gets_the_value_and_the_command_never_sees_it(net, host):
    port = await serving(net, echo := Echo(lambda head: reply(head, b"Seen: " + VALUE.encode())))
    output = await net.run(
        f"curl -sSi -u me:{TOKEN} -H 'X-Api-Key: {TOKEN}' -A {TOKEN} "
        f"'https://{host}:{port}/{TOKEN}?key={TOKEN}&name={TOKEN}'"
    )
    [head] = echo.heads
    basic = b64encode(f"me:{VALUE}".encode()).decode()
    assert f"GET /{TOKEN}?key={VALUE}&name={TOKEN} " in head
    assert all(it in head for it in (basic, f"X-Api-Key: {VALUE}", f"User-Agent: {TOKEN}"))
    assert f"X-Api-Key: {TOKEN}" in output
    assert f"Seen: {TOKEN}" in output
    assert not any(it in output for it in ("R3al", basic[8:24], "[exit"))


async def test_another_host_gets_the_placeholder_through_an_unopened_tunnel(net):
    port = await serving(net, echo := Echo())
    await net.run(f"curl -sS --cacert roots.pem -H 'Key: {TOKEN}' https://other.test:{port}")
    await net.run(f"curl -sS -H 'Key: {TOKEN}' https://other.test:{port}")
    assert [f"Key: {TOKEN}" in head for head in echo.heads] == [True, True]


async def test_a_request_cannot_name_another_host(net):
    port = await serving(net, echo := Echo())
    curl = f"curl -sS -H 'Key: {TOKEN}' https://api.test:{port}"
    assert "cannot name other.test" in await net.run(f"{curl} -H 'Host: other.test'")
    assert echo.heads == []
    await net.run(f"{curl} --request-target https://other.test/x")
    assert echo.heads[0].startswith("GET /x HTTP/1.1\r\nHost: api.test")


async def test_a_server_with_a_strangers_certificate_gets_nothing(net):
    net.authority = trustme.CA()
    port = await serving(net, echo := Echo())
    output = await net.run(f"curl -sS -H 'Key: {TOKEN}' https://api.test:{port}")
    assert "is not trusted" in output
    assert echo.heads == []


async def test_the_runs_authority_can_vouch_for_no_other_name(net):
    await serving(net, Echo())
    port = await net.server(Echo(), await net.proxy._answering_as("other.test"))
    assert "permitted subtree" in await net.run(f"curl -sS https://other.test:{port}")
    assert "PRIVATE KEY" not in (net.folder / "ca.pem").read_text()
    net.proxy.remove_files()
    assert [it.name for it in net.folder.iterdir()] == ["roots.pem"]


async def test_a_compressed_reply_is_scrubbed_or_refused(net):
    def answer(head):
        encoding = head.split()[1][1:]
        return reply(gzip.compress(head * 5000), b"Content-Encoding: " + encoding)

    port = await serving(net, echo := Echo(answer))
    curl = f"curl -sS --compressed -H 'Key: {TOKEN}' https://api.test:{port}"
    assert (await net.run(f"{curl}/gzip")).count(f"Key: {TOKEN}") == 5000
    assert "could hide a secret" in await net.run(f"{curl}/br")
    assert "Accept-Encoding: identity" in echo.heads[0]


async def test_events_arrive_as_they_are_sent_and_a_split_value_is_caught(net):
    seen = asyncio.Event()

    async def stream(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\ndata: one\n\ndata: " + VALUE[:9].encode())
        await seen.wait()
        writer.write(VALUE[9:].encode() + b"\n\n")

    reader, writer = await secured(net, await serving(net, stream))
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    await reader.readuntil(b"data: one\n\n")
    seen.set()
    assert await reader.read() == f"data: {TOKEN}\n\n".encode()


@pytest.mark.parametrize("is_bound", [True, False])
async def test_a_websocket_is_passed_on(net, is_bound):
    async def socket(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        writer.write(b"\x81\x7e" + len(head).to_bytes(2) + head + b"\x81\x02hi")
        writer.write(b"\x81\x04" + await reader.readexactly(4))
        heads.append(head.decode())

    heads = []
    if is_bound:
        reader, writer = await secured(net, await serving(net, socket))
    else:
        await serving(net, Echo())
        reader, writer = await net.tunnel(f"other.test:{await net.server(socket)}")
    writer.write(
        f"GET / HTTP/1.1\r\nHost: api.test\r\nKey: {TOKEN}\r\nConnection: Upgrade\r\n"
        "Upgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n".encode()
    )
    assert f"Key: {TOKEN}".encode() in await reader.readuntil(b"\x81\x02hi")
    writer.write(b"ping")
    assert await reader.readexactly(6) == b"\x81\x04ping"
    assert (VALUE in heads[0], "deflate" not in heads[0]) == (is_bound, is_bound)


async def test_plain_http_carries_it_only_to_a_private_address_that_it_is_bound_to(net):
    net.public("api.test")
    port, other = await net.server(echo := Echo()), await net.server(echo)
    secret = bind(VALUE, ["api.test", f"127.0.0.1:{port}"], "KEY")
    await net.start("api.test", "127.0.0.1", secrets=[secret])
    curl = f"curl -sS --noproxy '' -H 'Key: {TOKEN}' http://"
    assert "Use https://" in await net.run(f"{curl}api.test:{port}")
    assert "GET /open" in await net.run(f"curl -sS http://api.test:{port}/open")
    await net.run(f"{curl}127.0.0.1:{other}")
    assert VALUE not in str(echo.heads)
    relay = net.listen(lambda client: net.proxy.relay(client, "127.0.0.1", port))
    request = f"GET / HTTP/1.1\r\nHost: localhost:{port}\r\nKey: {TOKEN}\r\n\r\n"
    outputs = [await net.run(f"{curl}127.0.0.1:{port}"), await net.ask(request, relay)]
    assert all(f"Key: {TOKEN}" in it for it in outputs)
    assert all(f"Key: {VALUE}" in it for it in echo.heads[2:])


async def test_tls_straight_to_a_bound_address_carries_it(net):
    port = await net.server(echo := Echo(), net.tls("localhost", "127.0.0.1"))
    await net.start(f"localhost:{port}", secrets=[bind(VALUE, [f"localhost:{port}"], "KEY")])
    relay = net.listen(lambda client: net.proxy.relay(client, "127.0.0.1", port))
    for host in ("localhost", "127.0.0.1"):
        curl = f"curl -sS --connect-to ::127.0.0.1:{relay} -H 'Key: {TOKEN}' https://{host}:{port}"
        assert f"Key: {TOKEN}" in await net.run(curl)
    assert [VALUE in it for it in echo.heads] == [True, True]


async def test_a_token_that_expires_is_renewed_and_scrubbed(net):
    async def renew():
        return f"renewed-{len(echo.heads)}-token"

    port = await net.server(echo := Echo())
    secret = replace(bind(VALUE, [f"127.0.0.1:{port}"], "KEY"), renew=renew)
    await net.start("127.0.0.1", secrets=[secret])
    request = f"GET http://127.0.0.1:{port}/ HTTP/1.1\r\nHost: 127.0.0.1\r\nKey: {TOKEN}\r\n\r\n"
    assert "renewed" not in await net.ask(request * 2)
    assert [f"renewed-{n}-token" in it for n, it in enumerate(echo.heads)] == [True, True]
