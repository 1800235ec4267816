"""Two paired hosts, each on a machine of its own, through disconnection."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.devices import open_agent, refusal, remote_agents, said
from tests.support.host import eventually
from tests.support.model_server import Hang, ModelServer, text

pytestmark = pytest.mark.network


@pytest.fixture
def paired(network, tmp_path):
    """Paired as the manual says, with no flag but the names."""
    near, far = network.machine(), network.machine()
    with far.inside():
        model = network.enter_context(ModelServer())
    model.default = text("Noted.")
    laptop = near.host(tmp_path / "laptop").start()
    server = far.host(tmp_path / "server", model.config()).start()
    made = server.data("device", "invite", "--name", "laptop")
    assert made["addresses"] == [f"{far.address}:7412"]
    laptop.data("device", "add", made["invitation"], "--name", "server")
    return laptop, server, model


def test_two_devices_through_disconnection(paired):
    laptop, server, model = paired
    own, agent = open_agent(server, laptop)
    open_agent(laptop, server)
    started = laptop.data("session", "start", "--agent", agent, "--prompt", "One", "--wait")
    session = started["session"]["sessionId"]

    server.machine.cut()
    listed = laptop.data("agent", "list")
    assert [it["isLocal"] for it in listed["items"]] == [True]
    assert (listed["complete"], listed["networkStatus"]) == (False, "offline")
    assert refusal(laptop, "session send", id=session, prompt="Unsent").code == "device_offline"
    server.machine.heal()
    eventually(lambda: laptop.call("agent list")["complete"])

    model.script(hang := Hang(text("Worth the wait.")))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(laptop.cli, "session", "send", session, "--prompt", "Two", "--wait")
        assert hang.arrived.wait(30)
        server.machine.cut()
        lost = waiting.result()
    assert (lost.status, "[device_unconfirmed]" in lost.stderr) == (1, True), lost
    hang.release()
    server.machine.heal()
    eventually(lambda: laptop.call("agent list")["complete"])
    eventually(lambda: laptop.call("session state", id=session)["state"] == "idle")
    assert said(laptop, session) == ["One", "Noted.", "Two", "Worth the wait."]

    laptop.machine.cut()
    assert "could not be told" in server.call("device remove", id="laptop")["warnings"][0]
    server.call("device invite")
    laptop.machine.heal()
    eventually(lambda: laptop.call("device list")["items"][0]["status"] == "unpaired")
    assert refusal(laptop, "session get", id=session).code == "device_unpaired"
    assert len(server.call("session list", agent=own)["items"]) == 1


def test_a_device_is_found_again_at_a_new_address(paired):
    laptop, server, _ = paired
    open_agent(server, laptop)
    open_agent(laptop, server)

    laptop.machine.move()
    assert remote_agents(server) == []
    assert remote_agents(laptop)  # Any call of its own tells the server.
    assert remote_agents(server)

    server.stop()
    server.machine.move()
    server.start()
    eventually(lambda: remote_agents(laptop))

    laptop.machine.move()
    server.machine.move()
    assert remote_agents(laptop) == []
    laptop.call("device update", id="server", addresses=[server.machine.address])
    assert remote_agents(laptop)
    assert remote_agents(server)


def test_a_third_device_has_only_what_is_opened_to_it(paired, network, tmp_path):
    laptop, server, _ = paired
    desk = network.machine().host(tmp_path / "desk").start()
    invitation = desk.call("device invite")["invitation"]
    server.call("device add", invitation=invitation, name="desk")
    _, desks = open_agent(desk, server)
    own, agent = open_agent(server, laptop)
    assert [it["agentId"] for it in remote_agents(laptop)] == [agent]
    assert refusal(laptop, "agent show", id=desks).code == "device_not_found"

    server.call("agent open", id=own, devices=["desk"])
    assert (len(remote_agents(desk)), remote_agents(laptop)) == (1, [])
    assert refusal(laptop, "session start", agent=agent, prompt="Hi").code == "agent_not_found"

    laptop.machine.cut()
    listed = server.call("agent list")
    assert (listed["networkStatus"], len(listed["items"])) == ("partial", 2)
