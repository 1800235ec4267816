"""llama.cpp on loopback, serving the model that `make test-real-model` fetches."""

import os
import socket
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.host import eventually


@pytest.fixture(scope="session")
def granite_url(pytestconfig, tmp_path_factory):
    program, weights = os.environ.get("LLAMA_SERVER"), pytestconfig.rootpath / ".cache/granite.gguf"
    if not (program and weights.exists()):
        pytest.fail("Run these with `make test-real-model`, which fetches the server and model.")
    port, folder = _free_port(), tmp_path_factory.mktemp("llama")
    command = [program, "--model", weights, "--jinja", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", "8192", "--parallel", "1", "--temp", "0"]
    command += ["--threads", "1"]  # Threads spin for one another, and crawl on a busy machine.
    with (folder / "log").open("w") as log:
        env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        server = subprocess.Popen(command, env=env, stdout=log, stderr=log)

    def loaded():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health"):
            return True

    url = f"http://127.0.0.1:{port}"
    try:
        eventually(loaded)
        yield f"{url}/v1"
    finally:
        server.kill()
        server.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
