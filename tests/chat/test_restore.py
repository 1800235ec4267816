"""A backup cannot know what was said and tapped after it, and so obeys none of that again."""

from datetime import timedelta

import pytest

from tests.chat.test_buttons import draft, in_group
from tests.support.chats.slack import SlackServer
from tests.support.host import Host
from tests.support.model_server import text
from wakeful.domain.chat import Heard, Place
from wakeful.engine.transitions.restore import doubt_restored


async def restore(chat, at):
    await chat.world.engine.ledger.write(lambda tx: doubt_restored(tx, at))


@pytest.mark.anyio
async def test_what_was_said_before_a_restore_is_not_obeyed(chat, model):
    earlier, owner = chat.world.now, chat.server.owner
    said = {"sender": owner, "place": Place(chat=owner), "is_private": True, "text": "Delete it"}
    account = chat.actor.routes.channels.find("phone").account
    await chat.world.engine.ledger.write(
        lambda tx: tx.inbox.add(account, Heard(id="waiting", at=earlier, **said), earlier)
    )
    await chat.world.live_for("1m")
    await restore(chat, chat.world.now)
    assert await chat.say("Delete it", at=earlier) == []
    assert "no tasks" in await chat.answer_to("/tasks")
    assert (await chat.outcomes(), model.requests) == (["restored", "restored", "done"], [])


@pytest.mark.anyio
async def test_a_button_from_before_a_restore_warns_first_each_time(chat):
    _, post = await draft(chat)
    for later in (1, 2):  # A tap has the real time, which the world's must not pass.
        await restore(chat, chat.world.now + timedelta(milliseconds=later))
        [warning] = await chat.tap(post, "Approve")
        assert "restored from a backup" in warning.text
        assert (in_group(chat), "Approve" in post.buttons) == ([], True)
    await chat.tap(post, "Approve")
    assert in_group(chat) == ["Dear all"]


@pytest.mark.long
def test_a_restored_host_does_not_catch_up_on_what_it_had_answered(tmp_path, model):
    model.default = lambda asked: text(f"Re {asked.message}")
    with SlackServer() as slack, Host(tmp_path, model.config()) as host:
        people = {"listen": True, "allowFrom": [slack.owner]}
        host.start().call("channel add", name="me", url=slack.url(), **people)
        slack.until(lambda: slack.sockets)
        slack.say("one")
        slack.post_with("Re one")
        host.data("backup", str(tmp_path / "backup"))
        slack.say("two")
        slack.post_with("Re two")
        host.stop()
        assert "chat" in " ".join(host.data("restore", str(tmp_path / "backup"))["warnings"])
        slack.say("three")
        host.start()
        slack.post_with("Re three")
    assert [it.message for it in model.requests] == ["one", "two", "three"]
