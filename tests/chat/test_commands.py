"""Typed commands, pairing, and who counts as the owner."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.chatting import open_chatting
from tests.support.model_server import Hang, text
from wakeful.delivery.routes import Routes
from wakeful.operations.chat.slash_commands import SlashCommands

pytestmark = [pytest.mark.anyio, pytest.mark.long]


async def test_tasks_are_listed_paused_and_resumed_with_no_model(chat, model):
    task = await chat.world.add("Morning *brief*", every="1d")
    assert "Morning *brief*: next on" in await chat.answer_to("/tasks")
    await chat.say("/pause morning *BRIEF*")
    assert (await chat.world.task(task))["status"] == "stopped"
    assert "already stopped" in await chat.answer_to(f"/pause {task}")
    await chat.say(f"!resume {task}")
    assert (await chat.world.task(task))["status"] == "running"
    assert "No task has" in await chat.answer_to("/pause evening")
    await chat.say("/pause")
    assert "paused with the others" in await chat.answer_to("/tasks")
    await chat.say("/resume")
    assert (await chat.world.call("status"))["pauses"] == []
    assert "/tasks" in await chat.answer_to("/start")
    assert "no command /nope" in await chat.answer_to("/nope")
    assert model.requests == []


async def test_a_guest_sees_only_the_channels_tasks_and_pauses_none(chat):
    await chat.world.add("secret plan", every="1d", deliver=["phone"])
    task = await chat.world.add("menu", cron="0 0 1 6 *", deliver=["team"])
    listed = await chat.answer_to("/tasks", chat="group")
    assert ("menu" in listed, "secret" in listed) == (True, False)
    for command in ("/pause", "/pause menu", "/resume", "/stop menu"):
        assert "owner's" in await chat.answer_to(command, chat="group")
    assert (await chat.world.task(task))["status"] == "running"


async def test_a_path_is_no_command_and_new_forgets_the_conversation(chat, model):
    model.script(text("One"), text("Two"), text("Three"))
    await chat.say("/etc/hosts looks odd")
    await chat.say("And?")
    await chat.say("/new")
    await chat.say("Hello")
    assert ["looks odd" in str(it.body) for it in model.requests] == [True, True, False]


async def test_stop_ends_the_turn_that_is_under_way(chat, model):
    model.script(Hang())
    asking = asyncio.create_task(chat.say("Think hard"))
    await asyncio.to_thread(model.wait_for, 1)
    assert await chat.answer_to("/stop") == "Stopped."
    await asking
    assert "Nothing is at work" in await chat.answer_to("/stop")


async def test_an_old_command_is_called_old_before_it_is_obeyed(chat):
    await chat.say("/help")
    late, done = await chat.say("/pause", at=chat.world.now - timedelta(hours=3))
    assert "only now" in late.text
    assert "paused" in done.text


async def test_a_code_lets_one_person_in_once(chat, model):
    world, server = chat.world, chat.server
    await world.call("channel delete", name="phone")
    await chat.add_channel("fresh", None, allow_from=None)
    assert await chat.say("Hello", by="1003") == []
    model.script(text("Hi"))
    code = (await world.call("channel pair", name="fresh"))["code"]
    assert "paired" in await chat.answer_to(f"/start {code.lower()}")
    assert await chat.say(code, by="1003") == []
    assert await chat.answer_to("Hello") == "Hi"
    assert "wakeful" in model.requests[-1].tools
    [fresh] = [it for it in (await world.call("channel list"))["items"] if it["name"] == "fresh"]
    assert (fresh["allowFrom"], fresh["own"]) == ([server.owner], True)
    await world.call("task run-now", id=await world.add(script="echo News", deliver=["fresh"]))
    assert (server.posts[-1].chat, "News" in server.posts[-1].text) == ("private", True)


async def test_a_wrong_or_late_code_lets_nobody_in(chat):
    code = (await chat.world.call("channel pair", name="phone"))["code"]
    assert await chat.say("AAAAA-AAAAA", by="1003") == []
    await chat.world.live_for("16m")
    assert await chat.say(code, by="1003") == []
    assert await chat.outcomes() == ["stranger", "stranger"]


@pytest.mark.parametrize(
    ("flags", "is_owner"),
    [({}, True), ({"not_own": True}, False), ({"allow_from": ["1001", "1002"]}, False)],
)
async def test_a_private_chat_is_the_owners_if_one_person_is_allowed(chat, model, flags, is_owner):
    await chat.world.call("channel update", name="phone", listen=True, **flags)
    model.script(text("Hi"))
    await chat.say("Hello")
    assert ("wakeful" in model.requests[0].tools) is is_owner


async def test_a_groups_one_guest_gains_nothing_by_writing_in_private(chat, model):
    await chat.world.call("channel update", name="team", allow_from=[chat.server.other])
    model.script(text("Hi"))
    assert await chat.answer_to("Hello", by=chat.server.other) == "Hi"
    assert set(model.requests[0].tools) == {"read_file", "search_files"}


async def test_a_guests_list_is_not_crowded_out_by_finished_tasks(chat):
    for n in range(21):
        await chat.world.call("task archive", id=await chat.world.add(f"old {n}", deliver=["team"]))
    await chat.world.add("menu", cron="0 0 1 6 *", script="echo recipe", deliver=["team"])
    assert "menu" in await chat.answer_to("/tasks", chat="group")
    assert "menu" in await chat.answer_to("/tasks MEN", chat="group")
    assert "No task" in await chat.answer_to("/tasks recipe", chat="group")


async def test_a_name_that_a_held_run_chose_is_not_listed_to_its_audience(chat):
    task = await chat.world.add("The deal is off", deliver=["team"], hold="always")

    def made_by_run(tx):
        tx.tasks.save(replace(tx.tasks.get(task), made_by="ses_0"))

    await chat.world.engine.ledger.write(made_by_run)
    assert "deal" in await chat.answer_to("/tasks")
    listed = await chat.answer_to("/tasks", chat="group")
    assert (task in listed, "deal" in listed) == (True, False)


async def test_a_name_means_the_reminder_that_is_yet_to_come(chat):
    tea = {"script": None, "message": "Tea!", "deliver": ["phone"]}
    await chat.world.add("tea", in_="1m", **tea)
    await chat.world.live_for("2m")
    await chat.world.add("tea", in_="5m", **tea)
    assert "is paused" in await chat.answer_to("/pause tea")
    await chat.world.live_for("10m")
    assert "Ask for" in await chat.answer_to("/resume tea")


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"allow_from": ["1002"]}, "cancelled"),
        ({"not_own": True}, "cancelled"),
        ({"clear": ["listen"]}, "cancelled"),
        ({"tz": "Asia/Tokyo"}, "running"),
    ],
)
async def test_taking_back_trust_ends_the_channels_turns(chat, model, change, status):
    model.script(Hang())
    asking = asyncio.create_task(chat.say("Think hard"))
    await asyncio.to_thread(model.wait_for, 1)
    [turn] = await chat.world.engine.ledger.read(lambda tx: tx.runs.live_turns_for("phone", "1001"))
    await chat.world.perform("channel update", name="phone", **change)
    assert (await chat.world.engine.ledger.read(lambda tx: tx.runs.get(turn.id))).status == status
    if status == "running":
        await chat.world.call("run cancel", id=turn.id)
    await asking


@pytest.mark.long
async def test_an_id_is_matched_exactly_but_an_address_in_any_case(chat):
    world = chat.world

    async def add(name, url, *ids):
        await world.perform("channel add", name=name, url=url, listen=True, allow_from=ids)
        return world.services[Routes].channels.get(name)

    room = await add("room", "matrixs://syt_token@127.0.0.1:9", "@Ann:example.org")
    assert (room.allows("@Ann:example.org"), room.allows("@ann:example.org")) == (True, False)
    url = "mailtos://bot:secret@127.0.0.1?from=bot@example.org"
    mail = await add("mail", url, "Ann@Example.org", "ann@example.org")
    assert mail.allow_from == ["ann@example.org"]


@pytest.mark.parametrize("query", ["SELECT 1", "UPDATE inbox SET account = NULL"])
async def test_a_message_that_breaks_holds_up_no_other(
    tmp_path, model, database_url, monkeypatch, query
):
    def broken(_, it, name):
        it.tx.connection.exec_driver_sql(query)
        raise OverflowError

    monkeypatch.setattr(SlashCommands, "_new", broken)
    async with open_chatting(tmp_path, model, database_url) as chat:
        await chat.add_channel("team", "group")
        await chat.world.add("menu", cron="0 0 1 6 *", deliver=["team"])
        assert "itself failed" in await chat.answer_to("/new", chat="group")
        assert "menu" in await chat.answer_to("/tasks menu", chat="group")
