"""The Python client against a real host."""

import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest

from wakeful.client import Client, WakefulError


@pytest.fixture
def client(host, monkeypatch):
    monkeypatch.chdir(host.workspace)
    return Client(home=host.home)


@contextmanager
def losing_first_answer(host):
    """A proxy that lets the host finish the first request, and then hangs up on the caller."""
    requests, address = [], urlsplit(host.url)

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            head = list(iter(self.rfile.readline, b"\r\n"))
            length = next(it for it in head if it.startswith(b"Content-Length")).split()[1]
            requests.append(self.rfile.read(int(length)))
            with socket.create_connection((address.hostname, address.port)) as upstream:
                upstream.sendall(b"".join([*head, b"\r\n", requests[-1]]))
                with HTTPResponse(upstream) as response:
                    response.begin()
                    answer = response.read()
            if len(requests) > 1:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer)

    with socketserver.TCPServer(("127.0.0.1", 0), Relay) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield Client(f"http://127.0.0.1:{proxy.server_address[1]}", host.token), requests
        finally:
            proxy.shutdown()


def test_it_adds_runs_and_reads_a_task_in_the_current_folder(host, client):
    task = client.task_add("t", script="echo $A", in_="1h", env={"A": "é"}, max_steps=None)["task"]
    assert task["workspace"] == str(host.workspace.resolve())
    run = client.task_run_now("t", wait=True, no_deliver=True)["run"]
    assert run["output"] == "é\n"
    assert "é\n" in [entry["text"] for entry in client.each(client.run_logs, run["id"], limit=1)]
    with pytest.raises(WakefulError) as refusal:
        client.task_get("other")
    assert refusal.value.code == "task_not_found"


def test_each_reads_every_page(client):
    for name in "abcde":
        client.task_add(name, script="true")
    assert [task["name"] for task in client.each(client.task_list, limit=2)] == list("edcba")


def test_each_follows_a_log_to_the_end_of_its_run(client):
    client.task_add("t", script="echo one; sleep 0.2; echo two")
    log = client.each(client.run_logs, client.task_run_now("t")["run"]["id"], follow=True)
    assert "one\ntwo\n" in "".join(entry["text"] for entry in log)


def test_a_creation_whose_answer_is_lost_is_retried_and_makes_one_task(host):
    with losing_first_answer(host) as (client, requests):
        made = client.task_add("t", script="true")["task"]
    assert len(requests) == 2
    assert [task["id"] for task in host.call("task list", all=True)["items"]] == [made["id"]]


def test_a_change_that_takes_no_key_is_not_repeated(host):
    host.add("t", script="true")
    with (
        losing_first_answer(host) as (client, requests),
        pytest.raises(WakefulError, match="may or may not"),
    ):
        client.task_stop("t")
    assert len(requests) == 1


def test_events_follow_a_run_to_its_end(client):
    with closing(client.events()) as events:
        task = client.task_add("t", script="true", once=True)["task"]
        ended = next(it for it in events if it.kind == "run" and it.data["status"] == "completed")
    assert ended.data["taskId"] == task["id"]


def test_events_end_with_the_token(host, client):
    made = client.token_create(scopes=["read"])
    events = Client(host.url, made["token"]).events()
    client.token_revoke(made["info"]["id"])
    client.task_add("t", script="true")
    assert list(events) == []
    with pytest.raises(WakefulError) as refusal:
        Client(host.url, made["token"]).events()
    assert refusal.value.code == "unauthorized"


def test_it_finds_the_host_as_the_cli_does(host, monkeypatch, tmp_path):
    monkeypatch.setenv("WAKEFUL_HOME", str(host.home))
    assert Client().status()["url"] == host.url
    with pytest.raises(WakefulError, match="token is missing"):
        Client(host.url.replace("127.0.0.1", "localhost")).status()  # Not the home's own address.
    with pytest.raises(WakefulError, match="token is missing"):
        Client(token="").status()  # An unset variable must not become the owner.
    with pytest.raises(WakefulError, match="No host is running"):
        Client(home=tmp_path).status()


def test_it_imports_nothing_outside_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); from wakeful.client import Client;"
        "print({it.split('.')[0] for it in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'wakeful'}\n"
