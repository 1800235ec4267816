"""A message in a chat that listens may be answered, so the worker is made ready."""

import psutil
import pytest

from tests.support.chats.telegram import TelegramServer
from tests.support.host import Host, eventually


@pytest.mark.long
def test_a_reminder_starts_the_worker_only_where_it_can_be_answered(tmp_path, model):
    def has_worker():
        children = psutil.Process(host.process.pid).children()
        return any("wakeful.runtimes.builtin.worker" in it.cmdline() for it in children)

    def remind(channel):
        host.delivered(host.run_once(channel, message="Tea", deliver=[channel]), "sent")

    with TelegramServer() as server, Host(tmp_path, model.config()) as host:
        host.start().call("channel add", name="deaf", url=server.url("group"))
        remind("deaf")
        assert not has_worker()
        host.call("channel add", name="me", url=server.url(), listen=True, allowFrom=[server.owner])
        remind("me")
        eventually(has_worker)
    assert not model.requests
