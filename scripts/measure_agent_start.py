"""How much Wakeful adds to an external agent's start: python -m scripts.measure_agent_start

It times the tests' scripted agent from spawn until it holds its prompt: driven by a bare client
with no MCP server, and by the runtime, where it also connects to Wakeful's tools and lists them.
"""

import json
import statistics
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

import psutil

from tests.acp.rig import Rig
from tests.support.acp_agent import config, report, script, step

ROUNDS = 30


def bare(folder: Path) -> float:
    how = tomllib.loads(config(folder))["runtimes"]["scripted"]
    requests = {
        "initialize": {},
        "session/new": {"mcpServers": []},
        "session/prompt": {"prompt": [{"text": script(step("clock"))}]},
    }
    began, said = time.time(), ""
    with subprocess.Popen(
        [how["command"], *how["args"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as agent:
        for method, params in requests.items():
            request = {"id": 1, "method": method, "params": params}
            print(json.dumps(request), file=agent.stdin, flush=True)
            while "id" not in (message := json.loads(agent.stdout.readline())):
                said += message["params"]["update"].get("content", {}).get("text", "")
    return float(said) - began


def through_wakeful(rig: Rig) -> float:
    began = time.time()
    run = rig.run(script(step("clock"), report()), permission_mode="full")
    return float(run.said("assistant")[0]) - began


def host_cpu(rig: Rig, mode: str) -> float:
    began = time.process_time()
    rig.run(permission_mode=mode)
    return time.process_time() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        rig = Rig(Path(name, "home"))
        folder = rig.workspace = Path(name, "workspace")
        folder.mkdir()
        try:
            rig.configure(config(folder))
            cold = through_wakeful(rig)
            pairs = [(bare(folder), through_wakeful(rig)) for _ in range(ROUNDS)]
            more = [host_cpu(rig, "workspace") - host_cpu(rig, "full") for _ in range(ROUNDS)]
            worker = max(child.memory_info().rss for child in psutil.Process().children())
        finally:
            rig.close()
    alone, driven = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    print(f"Median of {ROUNDS}: bare {alone:.0f} ms, through Wakeful {driven:.0f} ms")
    print(f"Added: {driven - alone:.0f} ms. With a cold worker: {cold * 1000 - alone:.0f} ms")
    print(f"The sandbox adds {statistics.median(more) * 1000:.0f} ms of the host's CPU")
    print(f"Worker: {worker >> 20} MiB")


if __name__ == "__main__":
    main()
