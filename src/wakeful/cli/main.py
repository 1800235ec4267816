"""The `wakeful` command: parse, ask, print, exit."""

import io
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from wakeful.cli import client
from wakeful.cli.inputs import complete
from wakeful.cli.parser import HelpWanted, find_command, parse
from wakeful.cli.spellings import translate
from wakeful.cli.table import Command, UsageError, load_commands
from wakeful.errors import WakefulError

Data = dict[str, Any]


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may be beyond the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:  # As under `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    sys.exit(status)


def run(words: list[str]) -> int:
    end = words.index("--") if "--" in words else len(words)
    as_json = "--json" in words[:end]
    words = [word for word in words[:end] if word != "--json"] + words[end:]
    name = ""

    def show(data: Data, error: WakefulError | None = None) -> None:
        if as_json:
            failure = {"code": error.code, "error": error.message} if error else {}
            reply = {"success": not error, **failure, **({"data": data} if data else {})}
            print(json.dumps(reply), flush=True)
            return
        from wakeful.cli.render import render
        from wakeful.cli.terminal import plain

        if data:
            print(data.get("help") or render(name, data), flush=True)
        if error:
            print(f"error: {plain(error.message)} [{error.code}]", file=sys.stderr)

    try:
        commands = load_commands()
        spelt = translate(["version"] if words == ["--version"] else words)
        found = [find_command(each, commands) for each in spelt]
        data: Data = {}
        for command, values in [(command, parse(command, rest)) for command, rest in found]:
            name = command.name
            data = _perform(command, complete(command, values), as_json, show)
        if data:
            show(data)
        return 0
    except HelpWanted as help:
        show({"help": str(help)})
        return 0
    except BrokenPipeError:
        raise
    except OSError as error:
        show({}, WakefulError("system_error", f"The system refused: {error}."))
        return 1
    except WakefulError as error:
        show(error.data or {}, error)
        return {UsageError: 2, client.Unreachable: 3}.get(type(error), 1)


def _perform(command: Command, fields: Data, as_json: bool, show: Callable[[Data], None]) -> Data:
    if command.method is None:
        from wakeful.cli import local

        return local.perform(command.name, fields, as_json, show)
    if command.name == "doctor":
        from wakeful.cli.operating import doctor

        return doctor(command, fields)
    if command.name == "import":
        from wakeful.cli.importing import import_file

        return import_file(command, fields)
    is_attended = not as_json and sys.stdin.isatty() and sys.stdout.isatty()
    if command.name in ("task draft", "task discuss") and is_attended and "yes" not in fields:
        from wakeful.cli.dialogue import Dialogue

        dialogue = Dialogue(fields)
        return dialogue.draft() if command.name == "task draft" else dialogue.discuss()
    if command.name == "open" and not (as_json or fields.get("public")):
        from wakeful.cli.local import open_in_browser

        return open_in_browser(client.request(command, fields))
    if command.name in ("apply", "task export"):
        from wakeful.cli import taskfiles

        return taskfiles.perform(command, fields, as_json)
    if command.name == "run logs" and (fields.get("follow") or "limit" not in fields):
        return _read_whole_log(command, fields, as_json)
    if command.name.startswith("session") and fields.get("wait") and not as_json:
        data = _stream_answer(command, fields)
    else:
        data = client.request(command, fields)
    if fields.get("wait") and "run" in data:
        _require_success(data)
    if command.name == "status" and (problem := data["dispatcher"]["problem"]):
        raise WakefulError(problem["code"], problem["message"], data)
    return data


def _stream_answer(command: Command, fields: Data) -> Data:
    """The answer goes to stdout as it is written, and what the agent does to stderr."""
    from wakeful.cli.terminal import plain

    sent = client.request(command, fields | {"wait": False})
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


def _read_whole_log(command: Command, fields: Data, as_json: bool) -> Data:
    from wakeful.cli.render.runs import log_entry

    follow, kept, printed = fields.get("follow"), [], "\n"
    while True:
        page = client.request(command, fields)
        if follow and not as_json:
            text = "".join(map(log_entry, page["items"]))
            print(text, end="", flush=True)
            printed = text or printed
        else:
            kept += page["items"]
        if page["nextCursor"] is None or not (follow or len(page["items"]) == 1000):
            print(end="" if printed.endswith("\n") else "\n")
            return page | {"items": kept}
        fields = fields | {"cursor": page["nextCursor"]}


def _require_success(data: Data) -> None:
    run = data["run"]
    if run["status"] != "completed":
        error = run["error"]
        raise WakefulError(error["code"], f"The run is {run['status']}. {error['message']}", data)
    if run["result"] and run["result"]["status"] == "failure":
        message = f"The run's result is a failure. {run['result']['summary']}"
        raise WakefulError("result_failure", message, data)
