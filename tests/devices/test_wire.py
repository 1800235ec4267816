"""One call over TLS, against scripted devices on loopback, and the rules that need no host."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.devices import addresses, wire
from wakeful.devices.dial import Callee, dial
from wakeful.devices.listener import Listener, bound
from wakeful.devices.pairing import Invitation
from wakeful.devices.roster import MOST_DEVICES, Device, Roster
from wakeful.devices.wire import Connection, DeviceKey, Greeting, Reply, Request, unverified
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError
from wakeful.operations.agents.sessions import SessionList
from wakeful.operations.remote.calling import checked_reply
from wakeful.operations.remote.paired import PairedDevices

NOW = datetime(2027, 1, 2, tzinfo=UTC)
INVITATION = Invitation(bytes(range(32)), bytes(16), NOW, ["server.lan:7412", "[fd00::1]:7412"])


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    names = ("caller", "server", "other")
    return SimpleNamespace(**{name: DeviceKey(str(folder / name)) for name in names})


def callee(keys, *ports, context=None):
    where = [f"127.0.0.1:{port}" for port in ports]
    return Callee(
        "server", keys.server.pin, where, context or keys.caller.client_context, keys.caller.pin
    )


@asynccontextmanager
async def scripted(identity, keys, greeting=None, reply=None):
    """Gives its port, and the requests that it has heard."""
    heard = []

    async def converse(reader, writer):
        line = Connection(reader, writer)
        try:
            line.send(greeting or Greeting())
            heard.append(await line.receive(Request, 1000))
            if reply:
                writer.write(reply) if isinstance(reply, bytes) else line.send(reply)
                await line.hung_up()
        except OSError:
            pass
        line.close()

    context = identity.server_context([keys.caller.certificate])
    async with await asyncio.start_server(converse, "127.0.0.1", 0, ssl=context) as server:
        yield server.sockets[0].getsockname()[1], heard


@asynccontextmanager
async def listening(keys):
    async def answer(line, request):
        if request.call == "crash":
            raise RuntimeError("a path that is the owner's business")
        return {"known": line.certificate is not None, "bulk": "x" * request.fields.get("size", 0)}

    answerer = SimpleNamespace(
        server_context=keys.server.server_context([keys.caller.certificate]), answer=answer
    )
    listener = Listener(bound("127.0.0.1", 0), answerer)
    yield listener.port
    await listener.close()


async def failure(to, call="x", changes=True, **fields):
    with pytest.raises(WakefulError) as raised:
        await dial(to, Request(call=call, fields=fields), changes=changes)
    return raised.value


@pytest.mark.anyio
async def test_nothing_is_sent_to_another_certificate_or_another_version(keys):
    async with scripted(keys.other, keys) as (port, heard):
        assert (await failure(callee(keys, port))).code == "device_certificate_changed"
        async with scripted(keys.server, keys, reply=Reply(data={"a": 1})) as (real, _):
            answer = await dial(callee(keys, port, real), Request(call="x"), changes=True)
    assert (answer.data, heard) == ({"a": 1}, [])
    async with scripted(keys.server, keys, Greeting(protocol=2, version="9.0")) as (port, heard):
        error = await failure(callee(keys, port))
    assert (error.code, heard) == ("device_incompatible", [])
    assert "Wakeful 9.0" in error.message
    assert "Upgrade Wakeful here" in error.message


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("reply", "reading"),
    [
        (None, "device_offline"),
        (b"\0\0\0\1{", "device_failed"),
        ((wire.LARGEST_REPLY + 1).to_bytes(4), "device_failed"),
        (Reply(refusal=Problem(code="unauthorized", message="\x1b[2J" * 9999)), "device_failed"),
    ],
    ids=["lost", "garbled", "huge", "foreign code"],
)
async def test_a_bad_answer_is_unconfirmed_and_is_not_asked_for_again(keys, reply, reading):
    async with scripted(keys.server, keys, reply=reply) as (port, heard):
        error = await failure(callee(keys, port))
        assert (error.code, len(heard)) == ("device_unconfirmed", 1)
        assert error.message.isprintable()
        assert len(error.message) < 1000
        assert (await failure(callee(keys, port), changes=False)).code == reading


@pytest.mark.anyio
async def test_the_listener_knows_its_callers_and_bounds_what_passes(keys):
    async with listening(keys) as port:
        known, stranger = callee(keys, port), callee(keys, port, context=unverified())
        for caller, is_known in ((known, True), (stranger, False)):
            assert (await dial(caller, Request(call="x"), changes=False)).data["known"] is is_known
        unknown = callee(keys, port, context=keys.other.client_context)
        assert (await failure(unknown)).code == "device_unpaired"
        assert (await failure(stranger, changes=False, bulk="x" * 20_000)).code == "device_offline"
        assert (await failure(known, size=wire.LARGEST_REPLY)).code == "reply_too_large"
        assert "owner's business" not in (await failure(known, "crash")).message
        old = unverified()
        old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_2
        assert (await failure(callee(keys, port, context=old))).code == "device_offline"


@pytest.mark.anyio
@pytest.mark.parametrize("cap", ["MOST_CONNECTIONS", "MOST_FROM_ONE_ADDRESS"])
async def test_a_caller_past_the_cap_on_connections_is_told_so(keys, monkeypatch, cap):
    monkeypatch.setattr(f"wakeful.devices.listener.{cap}", 1)
    async with listening(keys) as port:
        held = Connection(
            *await asyncio.open_connection("127.0.0.1", port, ssl=keys.caller.client_context)
        )
        error = await failure(callee(keys, port))
        assert (error.code, "too many calls" in error.message) == ("device_offline", True)
        held.close()
    assert "too many calls" not in (await failure(callee(keys, port))).message


def test_a_full_roster_takes_no_new_device_but_pairs_an_old_one_again():
    def device(number):
        return Device(name="pi", certificate=bytes([number]), addresses=["pi:1"], paired_at=NOW)

    roster = Roster()
    for number in (*range(MOST_DEVICES), 0):
        roster.add(device(number))
    with pytest.raises(WakefulError, match="at most"):
        roster.add(device(MOST_DEVICES))
    assert len({it.name for it in roster.devices}) == len(roster.devices) == MOST_DEVICES


def test_a_reply_can_name_only_what_is_on_its_device(keys):
    device = Device(name="d", certificate=keys.server.certificate, addresses=[], paired_at=NOW)
    honest = {
        "sessionId": "ses_0123456789ab",
        "agentId": "agent_0123456789ab",
        "taskId": "task_1",
        **dict.fromkeys(("title", "workspace", "profile", "runtime", "ofALaterVersion"), "x"),
        **dict.fromkeys(("model", "permissionMode", "archivedAt")),
        **dict.fromkeys(("createdAt", "updatedAt"), "2027-01-02T00:00:00.000Z"),
    }
    [session] = checked_reply(device, SessionList, {"items": [honest], "nextCursor": None}).items
    assert (session.session_id, session.task_id) == (f"ses_0123456789ab@{device.id}", None)
    respelt = {key.replace("sessionId", "session_id"): it for key, it in honest.items()}
    for items in (
        [honest | {"sessionId": "ses_0123456789ab@dev_0123456789abcdef"}],
        [honest | {"agentId": "\x1b[2J"}],
        [honest | {"createdAt": "0001-01-01T00:00:00Z"}],
        [respelt],
        [honest] * 5000,
    ):
        with pytest.raises(WakefulError, match="cannot read"):
            checked_reply(device, SessionList, {"items": items, "nextCursor": None})


@given(st.lists(st.tuples(st.integers(0, 170), st.sampled_from([" ", "\n", "\r\n> ", "\t"]))))
def test_an_invitation_survives_wrapping_quoting_and_case(breaks):
    pasted = str(INVITATION)
    for at, gap in breaks:
        pasted = pasted[:at] + gap + pasted[at:]
    assert Invitation.read(f'\ufeff"{pasted.upper()}".') == INVITATION


@given(st.integers(0, len(str(INVITATION)) - 2))
def test_a_cut_or_mistyped_invitation_is_refused_before_anything_is_called(at):
    word = str(INVITATION)
    for damaged in (word[:at], word[:at] + "ab"[word[at] == "a"] + word[at + 1 :]):
        with pytest.raises(WakefulError, match="not a whole invitation"):
            Invitation.read(damaged)


def test_an_invitation_of_another_version_says_so(monkeypatch):
    monkeypatch.setattr("wakeful.devices.pairing.PROTOCOL", 2)
    with pytest.raises(WakefulError, match="speaks version 2"):
        Invitation.read(str(INVITATION))


def test_addresses_as_people_type_them():
    typed = [" Server.LAN ", "server.lan:7412", "10.0.0.2:80", "fd00::1", "[fd00::2]:9", "[::1]"]
    assert addresses.cleaned(typed, 7412) == [
        *("server.lan:7412", "10.0.0.2:80", "[fd00::1]:7412", "[fd00::2]:9", "[::1]:7412")
    ]
    for bad in ("", "a b", "a..b", "a:0", "a:99999", "a/b", "me@a", "http://a", "a" * 64, "::x"):
        with pytest.raises(WakefulError, match="not an address"):
            addresses.split(bad, 7412)


def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    (file := tmp_path / "file").write_text("{")
    for load in (Roster.load, lambda path: DeviceKey(str(path))):
        with pytest.raises(WakefulError, match="Put it back"):
            load(file)
    assert file.read_text() == "{"


@pytest.mark.anyio
async def test_a_host_on_postgresql_says_why_it_does_not_pair(world, database_url):
    if database_url:
        with pytest.raises(WakefulError, match="does not pair"):
            await world.services[PairedDevices].endpoint()
    else:
        async with world.services[PairedDevices].resumed():
            assert (await world.services[PairedDevices].endpoint()).port is None
