import pytest

from tests.support.receivers import ChatServices, MailReceiver, WebhookReceiver
from wakeful.channels.router import ChannelRouter
from wakeful.processes.scope import Supervisor


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Whatever is not for 127.0.0.1 goes to these, so that no request leaves loopback."""
    folder = tmp_path_factory.mktemp("services")
    with ChatServices(folder) as services, pytest.MonkeyPatch.context() as patch:
        for name, value in services.environment.items():
            patch.setenv(name, value)
        yield services


@pytest.fixture(scope="module")
def supervisor(tmp_path_factory, stand_ins):
    supervisor = Supervisor(tmp_path_factory.mktemp("scopes"))
    yield supervisor
    supervisor.close()


@pytest.fixture(scope="module")
async def router(supervisor):
    router = ChannelRouter(supervisor)
    yield router
    await router.close()


@pytest.fixture(scope="module")
async def hasty_router(supervisor):
    router = ChannelRouter(supervisor, time_limit=1.0)
    yield router
    await router.close()


@pytest.fixture
def chat(stand_ins):
    stand_ins.requests.clear()
    stand_ins.bot_secret = None
    return stand_ins


@pytest.fixture
def hook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
def mail():
    with MailReceiver() as receiver:
        yield receiver
