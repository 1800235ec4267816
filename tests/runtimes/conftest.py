import socket

import pytest

from tests.runtimes.rig import Rig
from tests.support.model_server import APIS

shared_rig = Rig.session_fixture()


@pytest.fixture
def rig(shared_rig, model, tmp_path, monkeypatch):
    """Runs in tmp_path against `model`, on a worker that other tests share."""
    monkeypatch.setattr("wakeful.runtimes.builtin.models.RETRY_WAITS", (0, 0, 0, 0))
    for provider in ("ANTHROPIC", "OPENAI", "GOOGLE", "OPENROUTER", "BRAVE", "TAVILY"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
    shared_rig.forget_secrets()
    shared_rig.workspace = tmp_path
    shared_rig.configure(model.config())
    return shared_rig


@pytest.fixture(params=APIS)
def api(request, rig, model):
    rig.configure(model.config(request.param))
    return request.param


@pytest.fixture
def use(rig, model):
    """Have the agent make the calls in one step, and give what it is told of the last."""

    def use(calls, **choices):
        model.script(calls)
        asked = len(model.requests)
        assert rig.run(**choices).ending == "completed"
        return model.requests[asked + 1].tool_results[-1]

    return use


@pytest.fixture
def dead_url():
    """A port that we hold and do not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
