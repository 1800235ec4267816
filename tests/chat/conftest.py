import pytest

from tests.support.chatting import open_chatting


@pytest.fixture
async def chat(request, tmp_path, model):
    """`phone` is the owner's private chat. `team` is a group, in which both people are allowed."""
    on_both = "database_url" in request.fixturenames
    url = request.getfixturevalue("database_url") if on_both else None
    async with open_chatting(tmp_path, model, url) as chat:
        await chat.add_channel("phone")
        await chat.add_channel("team", "group", allow_from=[chat.server.owner, chat.server.other])
        yield chat
