"""The model's worker is larger than the host, so only a conversation may start it."""

import psutil
import pytest

from tests.support.chats.telegram import TelegramServer
from tests.support.host import Host
from tests.support.model_server import text


@pytest.mark.long
def test_what_no_model_wrote_starts_no_worker(tmp_path, model):
    def has_worker():
        children = psutil.Process(host.process.pid).children()
        return any("wakeful.runtimes.builtin.worker" in it.cmdline() for it in children)

    with TelegramServer() as server, Host(tmp_path, model.config()) as host:
        host.start()
        host.call("channel add", name="me", url=server.url(), listen=True, allowFrom=[server.owner])
        host.call("channel test", name="me")
        host.delivered(host.run_once("tea", message="Tea", deliver=["me"]), "sent")
        server.say("/help")
        server.post_with("/tasks")
        assert not has_worker()
        model.script(text("Green"))
        server.say("Which kind?")
        server.post_with("Green")
        assert has_worker()
