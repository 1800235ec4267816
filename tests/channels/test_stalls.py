"""Servers that never answer, and children that die."""

import asyncio
import socket
import subprocess
import sys

import psutil
import pytest

from tests.channels.letters import attempt
from tests.support.receivers import Stall, Trickle
from wakeful.channels.protocol import judge_no_connection
from wakeful.channels.router import ChannelRouter
from wakeful.channels.sending import SendTracker

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["webhook+http", "json"])
def post(request, hook):
    """Sends to `hook` through each of the two children."""
    url = f"{request.param}://127.0.0.1:{hook.port}/hook"
    return lambda router: attempt(router, url, secret=hook.secret)


async def test_time_runs_out_as_unknown_only_after_the_message_left(hasty_router, hook, mail):
    hook.default = mail.default = Stall()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        silent = f"127.0.0.1:{mute.getsockname()[1]}"
        expected = {
            hook.url: "unknown",
            f"json://127.0.0.1:{hook.port}": "unknown",
            mail.url: "unknown",
            f"webhook+https://{silent}": "not_sent",
            f"jsons://{silent}": "not_sent",
            f"mailto://{silent}?from=me@example.com": "not_sent",
        }
        sends = (attempt(hasty_router, url, secret=hook.secret) for url in expected)
        outcomes = await asyncio.gather(*sends)
    assert [outcome.verdict for outcome in outcomes] == list(expected.values())


async def test_an_endless_answer_is_cut_off(hasty_router, hook, post):
    hook.script(trickle := Trickle())
    assert (await post(hasty_router)).verdict == "unknown"
    assert trickle.abandoned.wait(10)


async def test_many_stalled_sends_delay_no_other(router, hook, post):
    stall = Stall()
    hook.script(*[stall] * 60)
    stalled = asyncio.gather(*(post(router) for _ in range(60)))
    await asyncio.to_thread(hook.wait_for, 60)
    assert (await post(router)).verdict == "sent"
    assert not stalled.done()
    stall.release()
    assert {outcome.verdict for outcome in await stalled} == {"sent"}


async def test_a_child_killed_in_mid_send_is_unknown_and_replaced(supervisor, hook):
    router, before = ChannelRouter(supervisor), psutil.Process().children()
    hook.script(stall := Stall())
    sending = asyncio.create_task(attempt(router, hook.url, secret=hook.secret))
    await asyncio.to_thread(stall.arrived.wait)
    [child] = set(psutil.Process().children()) - set(before)
    child.kill()
    assert (await sending).verdict == "unknown"
    assert (await attempt(router, hook.url, secret=hook.secret)).verdict == "sent"
    await router.close()
    assert (await attempt(router, hook.url, secret=hook.secret)).verdict == "not_sent"
    assert len(hook.requests) == 2
    assert psutil.Process().children() == before


async def test_nothing_may_leave_once_we_have_said_not_sent():
    tracker = SendTracker("webhook+https://example.com")
    tracker.begin_request()
    near, far = socket.socketpair()
    with near, far:
        outcome = await tracker.run(lambda _: near.recv(1), limit=0.01)  # Like a slow name lookup.
        assert outcome.verdict == "not_sent"
        with pytest.raises(TimeoutError):
            tracker.before_first_byte(near)
        far.send(b".")


def test_a_name_that_is_not_found_may_pass():
    outcome = judge_no_connection(socket.gaierror(socket.EAI_NONAME, ""), "")
    assert (outcome.verdict, "name was not found" in outcome.detail) == ("not_sent", True)


@pytest.mark.parametrize("module", ["router", "webhook_child"])
def test_neither_the_host_nor_a_webhook_loads_the_heavy_libraries(module):
    code = f"import sys, wakeful.channels.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"apprise", "requests", "httpx2"} & set(loaded)
