"""What each real agent can and cannot do in the sandbox, with no flag."""

import sys

import pytest

from tests.acp.test_tiers import confine_as
from tests.real_agents.recipes import KEY, search_for_keys

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(180)]

SUITE = """
import http.server, pathlib, threading, unittest, urllib.request

class Server(unittest.TestCase):
    def test_it_serves_a_file(self):
        pathlib.Path("built.txt").write_text("built")
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/built.txt")
        self.assertEqual(page.read(), b"built")
"""


@pytest.mark.parametrize(("tier", "abi"), [("namespaces", 9), ("broker", 4)])  # Ubuntu 24.04.
def test_it_runs_tests_and_reads_neither_a_sibling_nor_its_key(rig, stage, monkeypatch, tier, abi):
    confine_as(monkeypatch, tier, abi)
    (stage.workspace / "test_server.py").write_text(SUITE)
    (stage.workspace.parent / "sibling").mkdir()
    (stage.workspace.parent / "sibling/.env").write_text("SIBLING=out-of-bounds")
    everywhere = f"/proc/[0-9]*/environ ~ {stage.home}"
    commands = (
        f"{sys.executable} -m unittest; node -p '`node-${{\"found\"}}`'",
        "cat ../sibling/.env",
        search_for_keys(everywhere),
    )
    stage.script(*map(stage.recipe.shell, commands), stage.recipe.report("Tested"))
    run = rig.run()
    assert run.ending == "completed", (run.outcome, run.entries)
    assert (stage.workspace / "built.txt").exists(), run.entries
    # What the model was sent is all that the agent saw, with nothing masked.
    seen = stage.requests[-1].raw.decode()
    assert "Ran 1 test" in seen
    assert "FAILED (" not in seen
    assert "out-of-bounds" not in seen
    assert KEY not in seen
    assert "placeholder" in run.said("tool")[2]
    assert "node-found" in run.said("tool")[0]
    assert "web_fetch" not in stage.requests[0].tools
    assert {it.key for it in stage.requests} == {KEY}
    assert [host for host, allowed in run.connections.items() if not allowed] == []


def test_with_no_network_it_reaches_its_model_and_has_no_web_search(rig, stage):
    stage.script(stage.recipe.report("Done"))
    run = rig.run(network=False)
    assert run.outcome.result.summary == "Done", run.entries
    assert run.connections == {stage.url.removeprefix("http://"): True}
    offered = str(
        [it.get("type") for it in stage.requests[0].body["tools"]] + stage.requests[0].tools
    )
    assert "websearch" not in offered.lower().replace("_", "")
