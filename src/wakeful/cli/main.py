"""The `wakeful` command: parse, ask, print, exit."""

import io
import json
import os
import signal
import sys
from typing import NoReturn

from wakeful.cli import client
from wakeful.cli.commands import Invocation, perform
from wakeful.cli.inputs import complete
from wakeful.cli.parser import HelpWanted, find_command, parse
from wakeful.cli.spellings import translate
from wakeful.cli.table import UsageError, load_commands
from wakeful.client.connection import Data
from wakeful.errors import WakefulError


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
            reply = error.dump() if error else {"success": True}
            print(json.dumps(reply | {"data": data} if data else reply), flush=True)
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
        del commands  # `serve` would hold the whole table for as long as the host runs.
        data: Data = {}
        for command, values in [(command, parse(command, rest)) for command, rest in found]:
            name = command.name
            fields = complete(command, values)
            data = perform(Invocation(command=command, fields=fields, as_json=as_json, show=show))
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
