import os
from contextlib import closing

import pytest
from hypothesis import settings

from tests.support import postgres as postgresql
from tests.support.host import Host
from tests.support.model_server import ModelServer
from tests.support.receivers import WebhookReceiver
from tests.support.shared_host import SharedHost
from tests.support.world import open_world

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """The PostgreSQL half of a test is a long one, but for the ledger's own tests."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    if given.get("database_url") == "postgresql" and item.path.parent.name != "ledger":
        item.add_marker(pytest.mark.long)


@pytest.fixture(scope="session", autouse=True)
def _own_settings_only():
    """The tests may be run by someone who uses Wakeful, or by one of its runs."""
    for name in [name for name in os.environ if name.startswith("WAKEFUL_")]:
        del os.environ[name]
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def postgres():
    if postgresql.programs() is None:
        why = "The PostgreSQL suite needs a server: initdb was not found. Install postgresql."
        pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
    with postgresql.running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """None for SQLite. A test that asks for this runs on both databases."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return None


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def new_host(tmp_path):
    """A home of the test's own. Its host is not started."""
    with Host(tmp_path) as host:
        yield host


@pytest.fixture(scope="session")
def shared_host(tmp_path_factory):
    with closing(SharedHost(lambda: tmp_path_factory.mktemp("shared"))) as shared:
        yield shared


@pytest.fixture
def both_databases(database_url):
    """With `usefixtures("both_databases")` a test runs twice, with its `host` on each."""
    return database_url


@pytest.fixture
def host(request, shared_host, tmp_path):
    """A running host whose ledger and home are empty, and a new workspace."""
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    wants_both = "both_databases" in request.fixturenames
    if url := wants_both and request.getfixturevalue("both_databases"):
        with Host(request.getfixturevalue("tmp_path_factory").mktemp("postgresql")) as host:
            host.workspace, host.env["WAKEFUL_DATABASE_URL"] = workspace, url
            yield host.start()
    else:
        with shared_host.lend(workspace) as host:
            yield host


@pytest.fixture
def receiver():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
async def world(tmp_path, database_url):
    async with open_world(tmp_path, database_url) as world:
        yield world


@pytest.fixture
async def agent_world(tmp_path, model):
    """The engine on a fake clock, with the real runtimes and the scripted model."""
    async with open_world(tmp_path, None, model=model) as world:
        yield world
