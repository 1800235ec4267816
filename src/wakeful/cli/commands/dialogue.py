"""Interactive `task draft` and `task discuss`. Each step is one ordinary request."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from wakeful.cli import client
from wakeful.cli.commands import Invocation
from wakeful.cli.inputs import meaning_of, read_text
from wakeful.cli.render.tasks import receipt_of, say_candidate, say_how_to_go_on
from wakeful.cli.table import load_commands
from wakeful.cli.terminal import Data, plain
from wakeful.errors import WakefulError


def draft(call: Invocation) -> Data:
    return Dialogue(call.fields).draft() if _is_interactive(call) else call.request()


def discuss(call: Invocation) -> Data:
    return Dialogue(call.fields).discuss() if _is_interactive(call) else call.request()


def _is_interactive(call: Invocation) -> bool:
    on_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    return on_terminal and not call.as_json and "yes" not in call.fields


class Dialogue:
    def __init__(self, fields: Data) -> None:
        self._commands = load_commands()
        self._origin = fields["origin"]
        self._session = fields.get("session")
        self._first_fields = fields
        with suppress(ImportError):
            import readline  # noqa: F401  It gives input() line editing, and lines of any length.

    def draft(self) -> Data:
        fields = self._first_fields
        if not fields.keys() & {"words", "text", "record"}:
            fields["words"] = _read_line("What should be done, and when? ") or _abandon()
        drafted = self._ask_model("task draft", fields)
        while True:
            if drafted["candidate"] is None:
                print(*map(plain, drafted["questions"]), sep="\n")
                outcome: Data | str | None = _read_line("> ")
            else:
                outcome = self._decide(drafted["candidate"])
            if isinstance(outcome, dict):
                return outcome
            try:
                drafted = self._ask_model("task draft", self._reply(outcome or _abandon()))
            except WakefulError as error:
                if error.code != "draft_invalid":
                    raise
                _print_error(error)  # The draft so far is still good.

    def discuss(self) -> Data:
        fields = self._first_fields
        print("Nothing is created until you confirm it. An empty line ends the discussion.")
        if not fields.keys() & {"words", "record"}:
            fields["words"] = _read_line("What do you have in mind? ")
        try:
            while fields.get("words") or fields.get("record"):
                said = self._ask_model("task discuss", fields)
                print(plain(said["reply"]))
                corrections = []
                for candidate in said["candidates"]:
                    if isinstance(outcome := self._decide(candidate), dict):
                        print(receipt_of(outcome))
                    elif outcome:
                        corrections.append(f"{candidate['fields']['name']}: {outcome}")
                fields = self._reply("\n".join(corrections) or _read_line("> "))
        finally:
            if self._session:
                print(say_how_to_go_on(self._session))
        return {}

    def _decide(self, candidate: Data) -> Data | str | None:
        """The new task's receipt, or a correction for the model, or None if it is dropped."""
        print(f"\n{say_candidate(candidate)}\n")
        while True:
            # The model has not seen an edit, so its next proposal would lose it.
            correctable = candidate["id"] is not None
            more = ", or say what to change" * correctable
            answer = _read_line(f"Create it? [y]es, [e]dit, [n]o{more}: ", at_end="no")
            if (meaning := meaning_of(answer)) == "no":
                return None
            try:
                if meaning == "yes":
                    return self._create(candidate)
                if meaning == "edit":
                    candidate = self._edit(candidate)
                    print(f"\n{say_candidate(candidate)}\n")
                elif answer and correctable:
                    return answer
            except client.Unreachable:
                raise
            except WakefulError as error:
                _print_error(error)

    def _create(self, candidate: Data) -> Data:
        if candidate["id"]:
            return self._request("task confirm", id=candidate["id"])
        return self._request("task draft", text=candidate["text"], session=self._session, yes=True)

    def _edit(self, candidate: Data) -> Data:
        with tempfile.TemporaryDirectory(prefix="wakeful-") as folder:
            file = Path(folder, "task.md")
            file.write_text(candidate["text"], encoding="utf-8")
            while True:
                _run_editor(file)
                try:
                    text = read_text(str(file), "prompt")
                    return dict(self._request("task draft", text=text)["candidate"])
                except WakefulError as error:
                    _print_error(error)
                answer = _read_line("Mend it? [Y]es, or [n]o to undo the edit: ", at_end="no")
                if meaning_of(answer) == "no":
                    return candidate

    def _reply(self, words: str) -> Data:
        return {"words": words, "session": self._session}

    def _ask_model(self, command: str, fields: Data) -> Data:
        if "text" not in fields:
            print("Asking the model…", file=sys.stderr)
        data = self._request(command, **fields)
        self._session = data["sessionId"]
        return data

    def _request(self, command: str, /, **fields: object) -> Data:
        return client.request(self._commands[command], {"origin": self._origin, **fields})


def _run_editor(file: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if status := subprocess.call(f"{editor} {shlex.quote(str(file))}", shell=True):  # As git does.
        message = f"`{editor}` ended with status {status}, so nothing changed. Set EDITOR."
        raise WakefulError("editor_failed", message)


def _read_line(question: str, at_end: str = "") -> str:
    try:
        return input(question).strip()
    except EOFError:
        print()
        return at_end


def _print_error(error: WakefulError) -> None:
    print(f"error: {plain(error.message)} [{error.code}]", file=sys.stderr)


def _abandon() -> str:
    raise WakefulError("not_confirmed", "Nothing was created.")
