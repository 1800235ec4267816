"""Every command and its options.

Those that call the host are generated from the operations into commands.json (`make generate`),
because importing the operations would take several times as long as a whole command does.
"""

import json
import os
from types import SimpleNamespace

from wakeful.errors import WakefulError


class Option(SimpleNamespace):
    key: str
    flag: str
    kind: str = "string"
    """Or integer, boolean, list, map, or a style of `domain.types.option`."""
    help: str
    metavar: str | None = None
    choices: list[str] | None = None
    required: bool = False


class Command(SimpleNamespace):
    name: str
    help: str
    example: str
    options: list[Option]
    fails: list[str]
    method: str | None = None
    """None for a command that works on this machine, with no request to a host."""
    path: str = ""
    confirm: str | None = None
    slow: bool = False
    wants_origin: bool = False


class UsageError(WakefulError):
    def __init__(self, message: str, code: str = "usage") -> None:
        super().__init__(code, message)


GROUPS = {
    "candidate": "Tasks that a draft or a discussion proposed.",
    "task": "Create, schedule and inspect tasks.",
    "task trigger": "Try a detector or watch without storing anything.",
    "run": "Read, cancel and retry runs.",
    "agent": "Register workspace folders, with their defaults.",
    "session": "Talk to agents, and read what was said.",
    "goal": "Have a session work at an objective until it is met.",
    "channel": "Name the places that results and alerts go to.",
    "delivery": "See what was sent; approve drafts and settle doubts.",
    "profile": "Keep separate identities, each with its memory, skills and secrets.",
    "skill": "Give agents methods to follow.",
    "memory": "See and edit what a profile remembers.",
    "notebook": "See and edit the notes that a task keeps between runs.",
    "record": "Save notes and recordings, and turn them into tasks.",
    "thing": "Follow topics across sessions, records and runs.",
    "review": "Let agents learn from their sessions daily; see and undo what they change.",
    "template": "Start from a task that already works.",
    "device": "Pair with your other machines, and use their agents.",
    "fleet": "See and drain the hosts that share a PostgreSQL ledger.",
    "host": "Start and stop the host in the background.",
    "service": "Keep the host running after a logout or a reboot.",
    "runtime": "See which agents can do the work here.",
    "settings": "See and change where messages go, and the host's public address.",
    "model": "Choose and try the default model.",
    "provider": "Say where models are served.",
    "token": "Let other programs and agents in.",
    "secret": "Store keys for providers and tasks.",
}

ADDRESS = [
    Option(
        key="bind", flag="bind", metavar="ADDRESS", help="Where to listen (default: 127.0.0.1)."
    ),
    Option(
        key="port",
        flag="port",
        kind="integer",
        metavar="N",
        help="The port; 0 picks a free one (default: 7411, or a free one if that is taken).",
    ),
]
_EXPORT_TO = [
    Option(key="to", flag="to", kind="path", metavar="DIR", help="Write the files here."),
    Option(key="replace", flag="replace", kind="switch", help="Overwrite files that differ."),
]
_CANNOT_SERVE = ["host_already_running", "config_invalid", "address_unavailable", "ledger_damaged"]
_LOCAL = [
    Command(
        name="init",
        help="Pick a model, try it, and make it the default.\n\nOn a terminal it asks. Otherwise "
        "give --model, with the provider's key in its usual\nenvironment variable or in "
        "--key-file. The key is stored as a secret. No host is needed.",
        example="wakeful init --model local:granite --base-url http://127.0.0.1:8080/v1",
        options=[
            Option(key="model", flag="model", metavar="PROVIDER:MODEL", help="The default model."),
            Option(
                key="baseUrl",
                flag="base-url",
                metavar="URL",
                help="The API's address, for a provider that is not built in.",
            ),
            Option(
                key="api",
                flag="api",
                choices=["openai-chat", "openai-responses", "anthropic", "google"],
                help="The API that it speaks (default: openai-chat).",
            ),
            Option(key="keyFile", flag="key-file", metavar="FILE", help="Its key; - is stdin."),
            Option(
                key="noTrial", flag="no-trial", kind="switch", help="Save it without trying it."
            ),
            Option(
                key="reviews",
                flag="reviews",
                choices=["on", "off"],
                help="Turn the two daily reviews, which use the model, on or off.",
            ),
        ],
        fails=["model_not_configured", "credential_missing", "model_error", "offline"],
    ),
    Command(
        name="serve",
        help="Run the host in the foreground.\n\nSIGTERM or Ctrl-C lets live runs finish for "
        "shutdown_grace; a second one ends them.",
        example="wakeful serve --port 0",
        options=ADDRESS,
        fails=_CANNOT_SERVE,
    ),
    Command(
        name="host start",
        help="Start the host in the background, unless it is running.",
        example="wakeful host start",
        options=ADDRESS,
        fails=_CANNOT_SERVE,
    ),
    Command(
        name="host stop",
        help="Stop the host, letting live runs finish for shutdown_grace.",
        example="wakeful host stop",
        options=[],
        fails=[],
    ),
    Command(
        name="host logs",
        help="Show the end of the host's log.",
        example="wakeful host logs --lines 20 --follow",
        options=[
            Option(
                key="lines",
                flag="lines",
                kind="integer",
                metavar="N",
                help="How many (default: 100).",
            ),
            Option(key="follow", flag="follow", kind="switch", help="Keep printing new lines."),
        ],
        fails=[],
    ),
    Command(
        name="mcp",
        help="Serve Wakeful's operations to an agent, as MCP over stdin and stdout.\n\nIt finds "
        "its host and token as any command does. Tasks take their workspace,\nPATH and zone from "
        "where it was started.",
        example="wakeful mcp",
        options=[],
        fails=[],
    ),
    Command(
        name="task readme",
        help="Tell an agent how to write a task that works with nobody watching.\n\nThis is the "
        "short form of Wakeful's Agent Skill. No host is needed.",
        example="wakeful task readme",
        options=[],
        fails=[],
    ),
    Command(
        name="gate",
        help="Run a script written for Hermes, and answer as a detector.\n\nImported tasks use "
        'this. No output, or a last line of {"wakeAgent": false}, is quiet.\nAny other output '
        "is handed to the agent. No host is needed.",
        example="wakeful gate ~/.hermes/scripts/new_issues.py",
        options=[
            Option(
                key="script",
                flag="script",
                kind="folder",
                metavar="SCRIPT",
                required=True,
                help="A .sh or .bash file, or else Python.",
            ),
            Option(key="print", flag="print", kind="switch", help="Just print any such output."),
        ],
        fails=["file_unreadable", "script_failed"],
    ),
    Command(
        name="version", help="Show the version.", example="wakeful version", options=[], fails=[]
    ),
    Command(
        name="completion",
        help="Print a script that completes commands and flags in a shell.",
        example='eval "$(wakeful completion bash)"',
        options=[
            Option(
                key="shell",
                flag="shell",
                kind="positional",
                choices=["bash", "zsh", "fish", "tcsh"],
                required=True,
                help="The shell.",
            )
        ],
        fails=[],
    ),
]


def load_commands() -> dict[str, Command]:
    from wakeful.cli.operating_table import COMMANDS

    with open(os.path.join(os.path.dirname(__file__), "commands.json"), "rb") as file:
        generated = [
            Command(**entry | {"options": [Option(**option) for option in entry["options"]]})
            for entry in json.load(file)
        ]
    commands = {command.name: command for command in (*generated, *_LOCAL, *COMMANDS)}
    # The CLI reads and writes task files itself.
    apply = commands["apply"]
    apply.options = [it for it in apply.options if it.key not in ("files", "more", "upload")]
    commands["task export"].options += _EXPORT_TO
    return commands
