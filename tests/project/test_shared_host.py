"""Nothing that one test leaves on the shared host reaches the next."""

from pathlib import Path

import pytest

from tests.support.host import eventually
from tests.support.model_server import Hang, text
from tests.support.shared_host import SharedHost

LISTS = (
    *("task", "agent", "session", "goal", "profile", "memory", "record", "thing", "skill"),
    *("channel", "delivery", "secret", "token"),
)


@pytest.fixture
def shared(tmp_path_factory):
    shared = SharedHost(lambda: tmp_path_factory.mktemp("lent"))
    yield shared
    shared.close()


def contents(host):
    status = host.call("status")
    return (
        {kind: host.call(f"{kind} list")["items"] for kind in LISTS},
        {key: status[key] for key in ("pid", "model", "pauses", "runs", "tasks", "warnings")},
        host.call("audit")["items"],
        sorted(host.home.iterdir()),
        sorted(Path(host.env["HOME"]).iterdir()),
        dict(host.env),
    )


def test_each_test_finds_the_host_as_new(shared_host, tmp_path, model, receiver):
    with shared_host.lend(tmp_path) as host:
        new = contents(host)
        host.configure(model.config())
        host.env["EDITOR"] = "true"
        Path(host.env["HOME"], ".netrc").write_text("machine example.test")
        host.call("profile create", name="walled")
        host.call("secret set", name="KEY", value="first-value", profile="walled")
        host.call("token create", name="outside", scopes=["read"])
        host.call("memory add", text="Tea, not coffee.")
        host.call("record create", text="An idea.")
        host.call("thing create", name="Garden")
        host.run_once(message="Hello", deliver=[host.add_channel("team", receiver)])
        agent = host.call("agent create", workspace=str(tmp_path))["agent"]["agentId"]
        model.script(text("Noted."), Hang())
        session = host.call("session start", agent=agent, prompt="Hello", wait=True)["session"]
        host.call("goal create", session=session["sessionId"], objective="Never finish")
        eventually(lambda: len(model.requests) == 2)
        host.call("pause")
    with shared_host.lend(tmp_path) as host:
        assert contents(host) == new


@pytest.mark.long
def test_a_host_that_a_test_restarted_is_replaced(shared, tmp_path):
    with shared.lend(tmp_path) as host:
        host.add(message="Hello")
        host.kill()
        restarted = host.start().process
    assert restarted.poll() is not None
    with shared.lend(tmp_path) as host:
        assert host.call("task list")["items"] == []
