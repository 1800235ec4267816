"""A bot that is silent says why: in `channel get`, `doctor`, `status` and one alert."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.chats.telegram import TelegramServer
from tests.support.chatting import open_chatting
from wakeful.api.metrics import Metrics
from wakeful.channels.chat.protocol import cannot_listen
from wakeful.config.home import Home
from wakeful.delivery import listeners
from wakeful.domain.chat_services import CHAT_SERVICES
from wakeful.errors import WakefulError
from wakeful.host.listening import listen
from wakeful.ledger.tables.chats import LISTENERS

pytestmark = pytest.mark.anyio


class Line:
    """Stands for the service behind a listener, and answers or fails when it is told to."""

    def __init__(self, chat):
        self.chat, self.world, self._steps = chat, chat.world, asyncio.Queue()
        self._waiting = asyncio.Event()

    async def listen(self, channel, homes, cursor, inbox):
        self.inbox = inbox
        while True:
            self._waiting.set()
            if error := await self._steps.get():
                raise error
            await inbox.store()

    async def gives(self, error=None, after=0):
        await self.chat.actor.step()
        await self._waiting.wait()
        self._waiting.clear()
        clock = self.world.engine.clock
        clock.move_awake_to(clock.time + timedelta(minutes=after))
        self._steps.put_nowait(error)
        await self._waiting.wait()

    async def alerts(self):
        await self.world.rest()
        return [it["title"] for it in await self.world.messages("phone")]


@pytest.fixture
async def line(chat, monkeypatch):
    monkeypatch.setattr(listeners, "_FIRST_WAIT", 0)
    monkeypatch.setattr(listeners, "_WAIT_FOR_OWNER", 0)
    monkeypatch.setattr(chat.actor.bots, "listen", (line := Line(chat)).listen)
    await chat.world.call("settings update", alert_channel="phone")
    return line


DOWN, REFUSED = cannot_listen("No network."), cannot_listen("Get a new token.", lasting=True)
SILENT, BACK = "Channel phone, team: not listening", "Channel phone, team: listening again"


async def shown(chat, name="phone"):
    return (await chat.world.call("channel get", name=name))["channel"]


async def found(chat, name="phone"):
    findings = (await chat.world.call("doctor"))["findings"]
    return {it["code"]: it["status"] for it in findings if it["subject"] == name and it["code"]}


async def test_a_person_finds_their_id_and_why_they_are_ignored(chat):
    await chat.say("Hello", by="1003")
    await chat.say("Hello", by="1003")
    await chat.say("Hello", chat="forum")
    channel = await shown(chat)
    ignored = [(it["sender"], it["code"]) for it in channel["ignored"]]
    assert ignored == [("1001", "elsewhere"), ("1003", "stranger")]
    assert (channel["listener"]["state"], channel["lastHeardAt"]) == ("listening", None)
    await chat.say("/help")
    await chat.world.call("channel update", name="phone", allow_from=["1001,1003"])
    channel = await shown(chat)
    assert channel["lastHeardAt"]
    assert ([it["sender"] for it in channel["ignored"]], channel["problems"]) == (["1001"], [])


async def test_a_refusal_is_shown_everywhere_and_told_once(line, chat):
    async def metrics():
        return (await chat.world.services[Metrics].scrape()).body.decode()

    for _ in range(3):  # As when another program polls too.
        await line.gives()
        await line.gives(REFUSED)
    assert (await shown(chat))["listener"]["state"] == "refused"
    assert await found(chat) == {"listener_refused": "fault"}
    assert "Get a new token." in (await chat.world.call("status"))["warnings"][-1]
    assert len((await chat.world.call("task overview"))["chats"]) == 2
    assert 'channel_listening{channel="phone"} 0' in await metrics()
    assert await line.alerts() == [SILENT]
    for minutes in (0, 2, 9):
        await line.gives(after=minutes)
    assert await line.alerts() == [SILENT, BACK]
    assert 'channel_listening{channel="phone"} 1' in await metrics()
    assert await found(chat) == {}


async def test_a_mistyped_token_raises_an_alert_only_if_it_is_left(line, chat):
    await line.gives(REFUSED)
    assert await line.alerts() == []
    await line.gives(REFUSED, after=2)
    assert await line.alerts() == [SILENT]


async def test_listen_tries_a_refused_bot_at_once_with_its_latest_url(line, chat):
    def latest():
        [(first, _)] = chat.actor.routes.channels.listening().values()
        return first.name, first.created_at

    name, added = latest()
    await line.gives()
    await chat.world.live_for("1s")
    await chat.world.call("channel update", name="phone", listen=True)
    assert latest() == (name, added)
    await line.gives(REFUSED)
    await chat.world.call("channel update", name="phone", listen=True)
    assert latest() == (name, chat.world.now) != ("phone", added)


async def test_only_a_long_outage_while_awake_raises_an_alert(line, chat):
    await line.gives(DOWN)
    await line.gives(DOWN, after=4)
    await chat.world.jump("8h")
    await line.gives(DOWN, after=4)
    await line.gives()
    await line.gives(after=2)
    await line.gives(DOWN)
    await line.gives(DOWN, after=4)
    assert await line.alerts() == []
    await line.gives()  # It connects, and does not last.
    await line.gives(DOWN, after=2)
    await line.gives(DOWN, after=60)
    assert await line.alerts() == [SILENT]


async def test_a_deaf_restart_and_a_services_warning_reach_the_doctor(line, chat):
    await line.gives(WakefulError("listener_deaf", "No answer."))
    assert (await shown(chat))["listener"]["state"] == "deaf"
    await line.gives(after=60)
    assert await found(chat) == {"listener_deaf": "warning"}
    assert (await chat.world.call("task overview"))["chats"] == []
    await line.gives(after=24 * 60)
    await line.inbox.warn("The room is encrypted.")
    assert await found(chat) == {"listener_warning": "warning"}


async def test_the_doctor_shows_an_extra_that_only_the_listening_host_lacks(line, chat):
    await line.gives(WakefulError("channel_invalid", "This service needs a library."))
    assert await found(chat) == {"channel_invalid": "fault"}


async def test_the_doctor_names_a_missing_extra_once(line, chat, monkeypatch):
    async def inspect(url):
        raise lack

    await line.gives(lack := WakefulError("channel_invalid", "This service needs a library."))
    monkeypatch.setattr(chat.actor.bots, "inspect", inspect)
    findings = (await chat.world.call("doctor"))["findings"]
    assert [it["code"] for it in findings if it["subject"] == "phone"] == ["channel_invalid"]


async def test_the_doctor_names_each_choice_that_keeps_a_bot_silent(chat):
    world = chat.world
    agent = (await world.call("agent create", workspace=str(world.workspace)))["agent"]["agentId"]
    await chat.add_channel("fresh", None, allow_from=None, agent=agent)
    await world.call("agent archive", id=agent)
    with open(world.services[Home].config, "w"):
        pass
    assert await found(chat, "fresh") == {
        "agent_archived": "fault",
        **dict.fromkeys(("nobody_allowed", "chat_missing", "model_not_configured"), "warning"),
    }


async def test_a_new_token_is_not_blamed_for_the_old_one(line, chat):
    await line.gives(REFUSED)
    await chat.world.live_for("1s")
    await chat.add_channel("phone", replace=True)
    channel = await shown(chat)
    assert (channel["listener"]["state"], channel["problems"]) == ("starting", [])


async def test_a_new_token_keeps_when_its_people_were_last_heard(chat):
    await chat.say("/help")
    await chat.world.live_for("1s")
    await chat.add_channel("phone", replace=True)
    assert (await shown(chat))["lastHeardAt"]


async def test_a_new_listener_does_not_show_the_last_ones_health(line, chat):
    await line.gives()
    await chat.actor.close()
    await chat.actor.step()
    ledger, bot = chat.world.engine.ledger, chat.actor.routes.channels.find("phone").account
    await ledger.until(LISTENERS, lambda tx: tx.listeners.health(bot).is_starting or None)
    assert (await shown(chat))["listener"]["state"] == "starting"


@pytest.mark.parametrize("then", ["a host starts", "it is added again"])
async def test_a_channel_that_went_with_no_host_leaves_nothing(line, chat, then):
    await line.gives(REFUSED, after=2)
    assert await line.alerts() == [SILENT]
    await chat.actor.close()
    channels, ledger = chat.actor.routes.channels, chat.world.engine.ledger
    subject = f"listener {channels.find('phone').account}"
    for name in ("phone", "team"):
        channels.delete(channels.find(name))
    if then == "a host starts":
        host = asyncio.create_task(listen(chat.world.services))
        await ledger.until(LISTENERS, lambda tx: not tx.listeners.accounts() or None)
        host.cancel()
    else:
        await chat.add_channel("phone")
    assert await ledger.read(lambda tx: tx.listeners.accounts()) == []
    assert not await ledger.write(lambda tx: tx.streaks.end(subject))


@pytest.mark.parametrize(
    ("service", "good", "bad"),
    [
        ("telegram", ["123456789"], ["@ann", "Ann Lee", "-4001"]),
        ("matrix", ["@ann:example.org"], ["ann", "@ann", "ann:example.org"]),
        ("slack", ["U0123ABCD", "T01:W0123ABCD"], ["@U0123ABCD", "ulrich", "C0123ABCD"]),
        ("discord", ["123456789012345678"], ["ann#1234", "@123456789012345678"]),
        ("feishu", ["ou_7d8a"], ["oc_7d8a", "张三"]),
        ("dingtalk", ["manager4521", "$:LWCP_v1:$a+b=="], ["张三", "@ann", "Ann Lee"]),
        ("mail", ["Ann+x@example.org"], ["ann", "Ann <ann@example.org>", "*@example.org"]),
    ],
)
def test_an_id_that_can_never_match_is_refused(service, good, bad):
    CHAT_SERVICES[service].check_people(good)
    for id in bad:
        with pytest.raises(WakefulError, match="can never match"):
            CHAT_SERVICES[service].check_people([*good, id])


async def test_adding_and_updating_both_check_ids(chat):
    with pytest.raises(WakefulError, match="by a number"):
        await chat.add_channel("new", allow_from=["@ann"])
    with pytest.raises(WakefulError, match="by a number"):
        await chat.world.call("channel update", name="phone", allow_from=["@ann"])


async def test_a_new_url_keeps_only_the_trust_that_still_holds(chat):
    async def replaced(url):
        reply = await chat.world.call("channel add", name="phone", url=url, replace=True)
        return [reply["channel"][it] for it in ("allowFrom", "ownIsChosen", "pairing", "chat")]

    await chat.world.call("channel update", name="phone", own=True)
    await chat.world.call("channel pair", name="phone")
    new_token = chat.server.url(None).replace(chat.server.secret, "AAnew")
    assert await replaced(new_token) == [["1001"], True, "open", "1001"]
    assert await replaced(chat.server.url("group")) == [["1001"], False, None, "-4001"]
    await chat.world.call("channel update", name="phone", own=True)
    await chat.world.call("channel pair", name="phone")
    with TelegramServer() as other:
        assert await replaced(other.url(None)) == [[], False, None, None]


async def test_a_new_matrix_token_keeps_its_people_and_room_on_the_same_server(agent_world):
    async def added(url, **flags):
        reply = await agent_world.call("channel add", name="it", url=url, listen=True, **flags)
        return [reply["channel"][it] for it in ("allowFrom", "own", "chat")]

    first = await added("matrixs://old@a.example/!room", allow_from=["@ann:a.example"], own=True)
    assert await added("matrixs://new@a.example", replace=True) == first
    assert await added("matrixs://new2@b.example", replace=True) == [[], False, None]


async def test_both_databases_show_who_was_heard_and_ignored(tmp_path, model, database_url):
    async with open_chatting(tmp_path, model, database_url) as chat:
        await chat.add_channel("phone")
        await chat.add_channel("fresh", None, allow_from=None)
        await chat.say("Hello", by="1003")
        await chat.say("/help")
        channel = await shown(chat)
        assert (channel["listener"]["state"], bool(channel["lastHeardAt"])) == ("listening", True)
        assert [it["sender"] for it in channel["ignored"]] == ["1003"]
        assert set(await found(chat, "fresh")) == {"nobody_allowed", "chat_missing"}
