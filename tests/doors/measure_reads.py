"""Median time of a read through each door: `python -m tests.doors.measure_reads`."""

import asyncio
import json
import statistics
import subprocess
import tempfile
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from tests.doors.test_mcp_server import over_http, over_stdio
from tests.support.host import WAKEFUL, Host
from wakeful.client import Client

TASKS, CALLS = 10, 300
READS = {"task_get": {"id": "t0"}, "task_list": {}}


async def report(door, read):
    medians = []
    for tool, fields in READS.items():
        times = []
        for _ in range(CALLS):
            start = time.perf_counter()
            if asyncio.iscoroutine(reply := read(tool, fields)):
                await reply
            times.append(time.perf_counter() - start)
        medians.append(f"{tool} {statistics.median(times) * 1000:5.1f} ms")
    print(f"{door:32}", *medians, sep="  ")


def message(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n"


def post(connection, token, tool, fields):
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    body = message("tools/call", {"name": tool, "arguments": fields})
    connection.request("POST", "/mcp", body, headers | {"Authorization": f"Bearer {token}"})
    assert not json.load(connection.getresponse())["result"]["isError"]


def pipe(server, method, params):
    print(message(method, params), end="", file=server.stdin, flush=True)
    assert not json.loads(server.stdout.readline())["result"].get("isError")


async def measure(host):
    for number in range(TASKS):
        host.run_now(host.add(f"t{number}", script="true", cron="0 8 1 1 *"))
    client = Client(home=host.home)
    await report("API, Python client", lambda tool, it: getattr(client, tool)(**it, **wide(tool)))
    connection = HTTPConnection(urlsplit(host.url).netloc)
    await report("MCP over HTTP, bare JSON-RPC", partial(post, connection, host.token))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([WAKEFUL, "mcp"], env=host.env, cwd=host.workspace, **pipes) as server:
        us = {"capabilities": {}, "clientInfo": {"name": "measure", "version": "1"}}
        pipe(server, "initialize", us | {"protocolVersion": "2025-11-25"})
        await report(
            "MCP over stdio, bare JSON-RPC",
            lambda tool, it: pipe(server, "tools/call", {"name": tool, "arguments": it}),
        )
    for door, connect in {"HTTP": over_http, "stdio": over_stdio}.items():
        async with connect(host) as official:
            await report(f"MCP over {door}, official client", official.call_tool)


def wide(tool):
    return {"all": True} if tool == "task_list" else {}  # This process is in another folder.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Host(Path(folder)) as host:
        asyncio.run(measure(host.start()))
