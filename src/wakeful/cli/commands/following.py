"""Waiting for a run, and reading its log as it is written."""

import sys

from wakeful.cli import client
from wakeful.cli.commands import Asked
from wakeful.cli.table import load_commands
from wakeful.cli.terminal import Data, plain
from wakeful.errors import WakefulError


def run(asked: Asked) -> Data:
    data = asked.request()
    return _successful(data) if asked.fields.get("wait") else data


def turn(asked: Asked) -> Data:
    if asked.fields.get("wait") and not asked.as_json:
        return _successful(_stream_answer(asked))
    return run(asked)


def logs(asked: Asked) -> Data:
    from wakeful.cli.render.runs import log_entry

    follow, kept, printed = asked.fields.get("follow"), [], "\n"
    page = asked.request()
    if "limit" in asked.fields and not follow:
        return page
    while True:
        if follow and not asked.as_json:
            text = "".join(map(log_entry, page["items"]))
            print(text, end="", flush=True)
            printed = text or printed
        else:
            kept += page["items"]
        if page["nextCursor"] is None or not (follow or len(page["items"]) == 1000):
            print(end="" if printed.endswith("\n") else "\n")
            return page | {"items": kept}
        page = asked.request(cursor=page["nextCursor"])


def _stream_answer(asked: Asked) -> Data:
    """The answer goes to stdout as it is written, and what the agent does to stderr."""
    sent = asked.request(wait=False)
    logs = load_commands()["run logs"]
    page: Data = {"nextCursor": "0"}
    while cursor := page["nextCursor"]:
        try:
            page = client.request(logs, {"id": sent["run"]["id"], "follow": True, "cursor": cursor})
        except WakefulError as error:
            error.data = sent  # The message was stored, and this says where to read the answer.
            raise
        for entry in page["items"]:
            if entry["role"] == "assistant":
                print(plain(entry["text"]), flush=True)
            elif entry["role"] == "note":
                print(plain(entry["text"]), file=sys.stderr, flush=True)
            elif entry["role"] == "tool_call" and sys.stderr.isatty():
                print(f"  {plain(entry['text'])[:100]}", file=sys.stderr)
    return sent | {"run": page["run"]}


def _successful(data: Data) -> Data:
    run = data["run"]
    if run["status"] != "completed":
        error = run["error"]
        raise WakefulError(error["code"], f"The run is {run['status']}. {error['message']}", data)
    if run["result"] and run["result"]["status"] == "failure":
        message = f"The run's result is a failure. {run['result']['summary']}"
        raise WakefulError("result_failure", message, data)
    return data
