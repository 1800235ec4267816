import itertools

import pytest

from tests.activation.rig import Task
from tests.support.web_server import WebServer
from wakeful.activation.checker import Checker
from wakeful.domain.trigger import Watch
from wakeful.processes.scope import Supervisor


@pytest.fixture(scope="module")
def supervisor(tmp_path_factory):
    supervisor = Supervisor(tmp_path_factory.mktemp("scopes"))
    yield supervisor
    supervisor.close()


@pytest.fixture(scope="module")
async def checker(supervisor):
    checker = Checker(supervisor)
    yield checker
    await checker.close()


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def task(checker, workspace, tmp_path):
    numbers = itertools.count()
    return lambda source, **secrets: Task(
        checker, source, workspace, tmp_path / "watches" / str(next(numbers)), secrets
    )


@pytest.fixture
def watch(task):
    def make(kind, target, secrets=None, **options):
        return task(Watch(kind=kind, target=str(target), **options), **(secrets or {}))

    return make


@pytest.fixture
def web():
    with WebServer() as server:
        yield server
