"""What reaches a channel, and what an agent may pass on, through a real host."""

import sys

import pytest

from tests.runtimes.test_mcp import AWKWARD, block
from tests.support.model_server import call, report, text


@pytest.mark.long
def test_no_marker_or_narration_reaches_a_channel(host, model, receiver):
    host.configure(model.config())
    host.add_channel("team", receiver)
    model.script(text("Let me report the result now.") + report("Disk is 91% full"))
    for action, sent in [
        ({"prompt": "Check the disk"}, "Disk is 91% full"),
        ({"script": "echo All quiet.; echo; echo NO_REPLY"}, "All quiet."),
        ({"message": "Ask Ops. NO_REPLY"}, "Ask Ops. NO_REPLY"),
    ]:
        run = host.run_once(next(iter(action)), deliver=["team"], **action)
        assert host.delivered(run, "sent")["text"] == sent


def test_a_run_passes_on_no_mcp_tool_that_it_lacks(host, model):
    host.configure(model.config() + block("odd", sys.executable, AWKWARD))
    limited = "--mcp", "odd", "--tools", "wakeful,odd__whoami"
    assert host.cli("task", "add", "bad", "--prompt", "Hi", *limited[2:]).status == 1
    task = host.data("task", "add", "maker", "--prompt", "Hi", *limited)["task"]["id"]

    def add(name, **more):
        return call("wakeful", operation="task add", input={"name": name, "prompt": "Hi", **more})

    wider = add("wider", mcp=["odd"], tools=["odd__die"])
    model.script(add("plain") + add("same", mcp=["odd"]) + wider)
    host.run_now(task)
    assert model.requests[0].tools == ["report_result", "wakeful", "odd__whoami"]
    assert host.task("plain")["tools"] == ["wakeful"]
    assert host.task("same")["tools"] == ["wakeful", "odd__whoami"]
    assert "MCP tools beyond its own" in model.requests[1].tool_results[2]
