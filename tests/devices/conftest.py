import pytest

from tests.support.devices import LOOPBACK, pair
from tests.support.host import Host
from tests.support.model_server import report, text


@pytest.fixture(scope="session")
def _laptop(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("laptop")) as host:
        yield host.start()


@pytest.fixture
def unpaired(host, _laptop, model):
    """Two hosts that listen for devices on loopback only. Only the first has a model."""
    host.configure(model.config())
    model.default = lambda asked: report() if "report_result" in asked.tools else text("Noted.")
    yield host, _laptop
    for each in (host, _laptop):
        for device in each.call("device list")["items"]:
            each.call("device remove", id=device["id"])
        for agent in each.call("agent list", limit=1000)["items"]:
            if agent["isOpen"]:
                each.call("agent close", id=agent["agentId"])


@pytest.fixture
def server(unpaired):
    pair(*unpaired, port=0, **LOOPBACK)
    return unpaired[0]


@pytest.fixture
def laptop(server, unpaired):
    return unpaired[1]
