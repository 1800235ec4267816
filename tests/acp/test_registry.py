import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest

from tests.support.acp_agent import config, heard
from wakeful.config.settings import parse_settings
from wakeful.domain.spec import TaskSpec
from wakeful.errors import WakefulError
from wakeful.runtimes.script import ScriptRuntime

USUAL = ["builtin", "script", "message", "claude-code", "codex", "gemini", "opencode"]


def describe(rig, name, path=None, ask=False):
    return rig.wait(rig.runtimes.describe(name, path, ask=ask))


def test_it_follows_the_config(rig):
    assert list(rig.runtimes) == [*USUAL, "scripted"]
    rig.configure("")
    assert "scripted" not in rig.runtimes
    assert rig.run().ending == "blocked runtime_unknown"
    with pytest.raises(WakefulError, match="Did you mean codex"):
        rig.runtimes["codx"].vet(rig.spec())
    with pytest.raises(WakefulError, match="No runtime is named"):
        describe(rig, "codx")


def test_a_missing_agent_says_how_to_install_it(rig, tmp_path):
    [problem] = rig.runtimes["codex"].check(rig.spec())
    assert problem.code == "runtime_missing"
    assert "npm install -g @agentclientprotocol/codex-acp" in problem.message
    assert rig.run(runtime="codex").ending == "blocked runtime_missing"
    about = describe(rig, "codex", ask=True)
    assert (about.installed, about.problem) == (False, problem)
    (tmp_path / "codex-acp").touch(0o755)
    assert rig.runtimes["codex"].check(rig.spec(path=str(tmp_path))) == []
    assert rig.run(runtime="codex", path=str(tmp_path)).ending == "failed runtime_crashed"


@pytest.mark.long
def test_a_block_overrides_a_known_agent(rig, memory):
    rig.configure(config(memory, name="gemini") + 'modes = { workspace = "careful" }')
    assert rig.run(runtime="gemini").outcome.result.status == "success"


@pytest.mark.parametrize("choice", [{"tools": []}, {"fallback_model": "a:b"}, {"max_steps": 3}])
def test_what_cannot_be_honoured_is_refused(rig, choice):
    with pytest.raises(WakefulError, match=f"--{next(iter(choice)).replace('_', '-')}"):
        rig.runtime.vet(rig.spec(**choice))
    assert rig.run(**choice).ending == "blocked runtime_unsupported"


def test_describe_starts_the_agent_only_when_asked(rig, memory):
    listed = describe(rig, "scripted")
    assert (listed.installed, listed.program, listed.models) == (True, sys.executable, None)
    assert list(memory.iterdir()) == []
    asked = describe(rig, "scripted", ask=True)
    assert (asked.version, asked.default_model, asked.models) == (
        "1.2.3",
        "small",
        ["small", "large"],
    )
    assert heard(memory, "session/prompt") == []
    rig.configure(config(memory, "crash"))
    assert describe(rig, "scripted", ask=True).problem.code == "runtime_crashed"
    assert [describe(rig, name).installed for name in USUAL] == [True] * 3 + [False] * 4


def test_a_package_adds_a_runtime(rig, tmp_path, monkeypatch):
    (tmp_path / "parrot_runtime.py").write_text(
        "from wakeful.runtimes.script import MessageRuntime\n"
        "def make(settings, secrets, supervisor): return MessageRuntime()\n"
    )
    info = tmp_path / "parrot-2.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 2.0\n")
    (info / "entry_points.txt").write_text(
        "[wakeful.runtimes]\n"
        "parrot = parrot_runtime:make\ndead = no_such:make\nscript = no_such:make"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run, about = rig.run(runtime="parrot"), describe(rig, "parrot")
    assert (run.outcome.result.status, about.version) == ("success", "2.0")
    assert "does not run in Wakeful's sandbox" in run.said("note")[0]
    assert about.permission_modes["workspace"] == run.said("note")[0]
    with pytest.raises(WakefulError, match="cannot honour --allow-host"):
        rig.runtimes["parrot"].vet(rig.spec(runtime="parrot", allow_host=["example.com"]))
    assert rig.run(runtime="dead").ending == "blocked runtime_broken"
    assert rig.runtimes["script"].check(rig.spec()) == []


@pytest.mark.parametrize("status", ["missed", "queued", "running"])
def test_a_package_cannot_leave_a_run_unended(rig, tmp_path, monkeypatch, status):
    (tmp_path / f"{status}_runtime.py").write_text(
        "from wakeful.domain.run import Outcome, RunStatus\n"
        "from wakeful.runtimes.script import MessageRuntime\n"
        "class Odd(MessageRuntime):\n"
        "    def __init__(self, *given): pass\n"
        f"    async def run(self, job): return Outcome(RunStatus({status!r}))\n"
    )
    odd = EntryPoint(status, f"{status}_runtime:Odd", "wakeful.runtimes")
    monkeypatch.setattr("wakeful.runtimes.registry._entries", lambda: {status: odd})
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match=f"ended a run as {status}"):
        rig.run(runtime=status)


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ("[runtimes.mine]", "needs a command"),
        ('[runtimes.mine]\ncommand = "./agent"', "absolute path"),
        ('[runtimes.mine]\ncomand = "agent"', "Did you mean command"),
        ('[runtimes.script]\ncommand = "agent"', "own runtimes"),
        ('[runtimes.codex]\nhosts = ["no host"]', "is not a host"),
        ('[runtimes.codex]\nhosts = ["*"]', "name the hosts"),
        ('[runtimes.codex]\nlogin_files = ["~/../key"]', "in the home folder"),
        ('[runtimes.codex]\nlogin_files = ["$HOME/.key"]', "in the home folder"),
        ('[runtimes.codex]\nlogin_files = ["~me/.key"]', "in the home folder"),
        ('[runtimes.codex]\nallow_read = ["here"]', "absolute path"),
    ],
)
def test_a_bad_block_is_refused(block, words):
    with pytest.raises(WakefulError, match=words):
        parse_settings(block, "config.toml")


def test_the_host_loads_neither_protocol_library():
    probe = "import sys, wakeful.runtimes.registry; print({'acp', 'mcp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_an_internal_runtime_runs_the_specs_it_accepts_and_cannot_be_named(rig):
    runtimes, internal = rig.runtimes, ScriptRuntime()
    names = list(runtimes)
    runtimes.add_internal(internal, when=lambda spec: spec.name == "inner")
    assert runtimes.for_spec(TaskSpec(name="inner", prompt="Go")) is internal
    assert runtimes.for_spec(TaskSpec(name="other", prompt="Go")) is runtimes.builtin
    assert list(runtimes) == names
