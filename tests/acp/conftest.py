import pytest

from tests.acp.rig import Rig
from tests.support import acp_agent

shared_rig = Rig.session_fixture()


@pytest.fixture
def memory(tmp_path):
    """Where the scripted agent keeps its conversations and what it heard."""
    (tmp_path / "agent").mkdir()
    return tmp_path / "agent"


@pytest.fixture
def user_home(tmp_path):
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


@pytest.fixture
def rig(shared_rig, memory, user_home, tmp_path, monkeypatch):
    # No agent that is installed on this machine may be found.
    monkeypatch.setattr("wakeful.processes.environment._USUAL_FOLDERS", (str(tmp_path / "bin"),))
    monkeypatch.setenv("HOME", str(user_home))
    shared_rig.forget_secrets()
    shared_rig.workspace = tmp_path / "workspace"
    shared_rig.workspace.mkdir()
    shared_rig.configure(acp_agent.config(memory))
    return shared_rig
