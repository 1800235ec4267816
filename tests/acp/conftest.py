import pytest

from tests.acp.rig import Rig
from tests.support import acp_agent


@pytest.fixture(scope="session")
def shared_rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("home"))
    yield rig
    rig.close()


@pytest.fixture
def memory(tmp_path):
    """Where the scripted agent keeps its conversations and what it heard."""
    (tmp_path / "agent").mkdir()
    return tmp_path / "agent"


@pytest.fixture
def rig(shared_rig, memory, tmp_path, monkeypatch):
    # No agent that is installed on this machine may be found.
    monkeypatch.setattr("wakeful.processes.environment._USUAL_FOLDERS", (str(tmp_path / "bin"),))
    for name in shared_rig.secrets.names():
        shared_rig.secrets.delete(name)
    shared_rig.workspace = tmp_path / "workspace"
    shared_rig.workspace.mkdir()
    shared_rig.configure(acp_agent.config(memory))
    return shared_rig
