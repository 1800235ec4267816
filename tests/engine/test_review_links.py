"""The link in a draft that is sent for review: who gets one, and what it can do."""

import pytest

from tests.engine.test_speaking import run, said
from tests.support.receivers import reply
from wakeful.errors import WakefulError
from wakeful.operations.delivery.deliveries import DraftPage

pytestmark = pytest.mark.anyio
ADDRESS = "https://wakeful.example.com"


@pytest.fixture
def database_url():
    return None


@pytest.fixture
async def world(world, receiver):
    world.configure(f'public_url = "{ADDRESS}"')
    await world.call("channel add", name="team", url=f"file://{world.workspace}/team")
    added = await world.call("channel add", name="phone", url=receiver.url)
    receiver.secret = added["signingSecret"]
    return world


async def draft(world, receiver, words="The words", **choices):
    """The run, and the ticket in the link that its reviewer was sent."""
    choices = {"deliver": ["team"], "hold": "always", "reviewVia": "phone"} | choices
    held = await run(world, await world.add(**choices), said(words))
    link = receiver.requests[-1].event["data"].get("reviewUrl")
    return held, link and link.removeprefix(f"{ADDRESS}/review/")


async def status_of(world, held):
    await world.rest()
    return (await world.call("delivery get", id=held["id"]))["delivery"]["status"]


async def test_a_link_decides_its_own_draft_once_and_is_stored_nowhere(world, receiver):
    other, _ = await draft(world, receiver, "Other words")
    held, ticket = await draft(world, receiver)
    assert ticket in receiver.requests[-1].event["data"]["text"]

    shown = (await world.services[DraftPage].look(ticket)).draft
    assert (shown.text, shown.channels) == ("The words", ["team"])
    with pytest.raises(WakefulError, match="has changed"):
        await world.services[DraftPage].decide(ticket, "approve", "another version")
    assert await status_of(world, held) == "held"

    for verdict in ("approve", "reject"):
        after = await world.services[DraftPage].decide(ticket, verdict, shown.version)
        assert (after.status, after.draft) == ("approved", None)
    assert (await status_of(world, held), await status_of(world, other)) == ("sent", "held")
    assert (await world.call("audit"))["items"][0]["actor"] == "review link (phone)"
    files = [path for path in world.workspace.rglob("*") if path.is_file()]
    assert not [path for path in files if ticket[12:].encode() in path.read_bytes()]


async def test_a_link_is_refused_when_false_or_expired(world, receiver):
    _, brief = await draft(world, receiver, draftExpiry="1h")
    held, lasting = await draft(world, receiver)
    for false in ("", lasting[:-1], lasting[:12] + brief[12:], lasting.upper(), "é" * 44):
        with pytest.raises(WakefulError, match="has expired"):
            await world.services[DraftPage].look(false)
    await world.jump("1h")
    assert (await world.services[DraftPage].look(brief)).status == "expired"
    version = (await world.services[DraftPage].look(lasting)).draft.version
    await world.jump("7d")
    with pytest.raises(WakefulError, match="has expired"):
        await world.services[DraftPage].decide(lasting, "approve", version)
    assert await status_of(world, held) == "held"


async def test_no_link_goes_to_the_audience_to_a_folder_or_into_a_complaint(world, receiver):
    await world.call("channel add", name="same", url=receiver.url)
    assert (await draft(world, receiver, deliver=["team", "same"]))[1] is None

    await draft(world, receiver, deliver=["phone"], reviewVia="team")
    [file] = (world.workspace / "team").iterdir()
    assert "/review/" not in file.read_text()

    receiver.script(reply(503))
    held, ticket = await draft(world, receiver)
    receiver.script(reply(400, f"Cannot show {ADDRESS}/review/{ticket}"))
    await world.jump("1m")
    [failed] = (await world.call("delivery list", status="failed"))["items"]
    assert failed["runId"] == held["id"]
    assert f"Cannot show {ADDRESS}/review/…" in failed["reason"]["message"]
