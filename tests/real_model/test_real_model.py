"""A real model, set up as a newcomer would, and woken by a schedule."""

import random

import pytest

from tests.support.host import eventually

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

MODEL = "local:granite"


def test_a_schedule_wakes_a_model_that_reads_a_file_and_reports(new_host, granite_url):
    host = new_host
    copied = str(random.randrange(100, 1000))  # The model can know it only by reading the file.
    (host.workspace / "status.txt").write_text(f"The backup finished. {copied} files were copied.")
    assert host.data("init", "--model", MODEL, "--base-url", granite_url)["tried"]
    host.start()

    prompt = "Read status.txt and tell me how many files were copied."
    tools = "read_file,list_files,search_files"  # Whatever the model tries, it can only read.
    flags = "--in", "2s", "--prompt", prompt, "--tools", tools
    task = host.data("task", "add", "backup", *flags)["task"]["id"]
    eventually(lambda: host.task(task)["status"] == "done", timeout=400)

    (run,) = host.runs(task)
    transcript = [(entry["role"], entry["text"]) for entry in host.log(run)]
    print(*transcript, sep="\n")
    calls = [text for role, text in transcript if role == "tool_call"]
    assert (run["cause"], run["status"]) == ("schedule", "completed")
    assert ("user", prompt) in transcript
    assert "status.txt" in calls[0]
    assert any(role == "tool" and copied in text for role, text in transcript)
    assert calls[-1].startswith("report_result")
    assert run["result"]["status"] == "success"
    assert copied in f"{run['result']['summary']} {run['output']}"  # It may choose either.
    assert run["model"] == MODEL
    assert run["usage"]["inputTokens"] > run["usage"]["outputTokens"] > 0
    assert run["usage"]["costUsd"] is None


def test_a_draft_creates_nothing_until_it_is_confirmed(new_host, granite_url):
    """This model is too small to draft well. Whatever it guesses, the person decides."""
    host = new_host
    host.data("init", "--model", MODEL, "--base-url", granite_url, "--no-trial")
    host.start()

    ran = host.cli("task", "draft", "every morning, summarise TODO.md", "--json")
    assert ran.json["success"] or ran.json["code"] == "draft_invalid", ran
    assert host.call("task list", all=True)["items"] == []
    session = host.call("session list")["items"][0]["sessionId"]
    said = host.call("session get", id=session, tools=True)["items"]
    assert any(entry["role"] == "tool_call" for entry in said)
    assert host.call("run get", id=said[0]["runId"])["run"]["usage"]["inputTokens"] > 0


def test_the_servers_own_words_for_an_overflow_are_known(new_host, granite_url):
    host = new_host
    host.data("init", "--model", MODEL, "--base-url", granite_url, "--no-trial")
    error = host.start().run_once(prompt="Count these: " + "1 " * 12_000)["error"]
    assert "cannot take so long a conversation (HTTP 400)" in error["message"]
