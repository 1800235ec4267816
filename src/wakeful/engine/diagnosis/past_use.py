"""The hosts and paths that a task's transcripts and commands show it to have used."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from string import Template
from typing import Any

from wakeful.domain.host_names import hosts_in
from wakeful.domain.hosts import host_to_grant, is_address, is_private
from wakeful.domain.links import find_links, server_of
from wakeful.domain.run import Entry
from wakeful.domain.spec import BUILTIN, TaskSpec
from wakeful.sandbox.changes.named import words_of
from wakeful.sandbox.fetch_rule import FetchRule
from wakeful.sandbox.network.reach import Reach
from wakeful.sandbox.policy import is_within

_LONGEST_COMMAND, _MOST_WORDS, _MOST_SCRIPTS = 20_000, 2000, 20
_CALL = re.compile(r'(.*?) (\{".*|\[".*)', re.DOTALL)
# What a command only writes down or searches for is not used by it.
_ONLY_TEXT = re.compile(
    r"\b(?:cat|tee)\b[^\n<|]{0,200}<<-?\s*['\"]?(\w{1,60})[^\n|]*\n.*?(?:\n\s*\1\b|\Z)"
    r"|^[ \t]*(?:#|//)[^\n]*"
    r"""|\b(?:echo|printf|git commit)\b(?:'[^']*'|"(?:(?!\$\()[^"])*"|(?!\$\()[^;&|\n'"])*""",
    re.DOTALL | re.MULTILINE,
)
_ADDRESS = re.compile(
    r"(?<![\w.-])(?<!==)(localhost|(?:\d{1,3}\.){3}\d{1,3})(?::(\d{1,5}))?(?![\w.])"
)
_IN_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>\w])")
_GITHUB_CLI = re.compile(r"(?:^|[;&|(]\s*)gh \w", re.MULTILINE)
_SCRIPTS = (".sh", ".py", ".js", ".mjs", ".ts", ".rb")
_QUOTED_PATH = re.compile(r"""["'](?:\w+:/|~)?/[^"'\n]+["']""")
_WRITES = re.compile("write|edit|replace", re.IGNORECASE)


class PastUse:
    """It looks at the disk, so use it off the event loop."""

    def __init__(self, spec: TaskSpec, reach: Reach) -> None:
        self.hosts: Counter[str] = Counter()
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        self.commands: list[str] = []
        self._spec, self._reach = spec, reach
        self._variables = {"HOME": os.path.expanduser("~"), **spec.env}
        self._words: set[str] = set()
        self._scripts: set[str] = set()

    def add_run(self, entries: Sequence[Entry]) -> None:
        """Note what a run's tool calls used, leaving out those that failed."""
        commands: list[str] = []
        for name, arguments, _ in _calls(entries):
            commands += filter(None, (_text(arguments, "command", "cmd"),))
            if path := _text(
                arguments, "path", "file_path", "filePath", "absolute_path", "dir_path"
            ):
                self._add_path(path, self.writes if _WRITES.search(name) else self.reads)
            if self._spec.runtime != BUILTIN:  # Its own web tool goes through the proxy.
                self.hosts.update(_hosts_of(_text(arguments, "url"), serves=False))
        self.add_commands(commands)
        if self._spec.runtime == BUILTIN:
            self.hosts.update(self._refused_fetches(entries))

    def add_commands(self, commands: Iterable[str]) -> None:
        """Note what one run's commands use, and the workspace's scripts that they name."""
        lines = [_ONLY_TEXT.sub(" ", it[:_LONGEST_COMMAND]) for it in commands]
        serves = any(map(_IN_BACKGROUND.search, lines))
        while lines:
            self.commands.append(line := lines.pop())
            line = Template(line).safe_substitute(self._variables)
            self.hosts.update(_hosts_of(line, serves=serves, folder=self._spec.workspace))
            for word in islice(words_of(line) - self._words, _MOST_WORDS - len(self._words)):
                self._words.add(word)
                lines += self._script_at(self._add_path(word, self.reads))

    def _add_path(self, word: str, paths: set[str]) -> str:
        """Note a path that was used. A pattern counts as its folder."""
        if found := re.search(r"[*?]", word):
            word = os.path.dirname(word[: found.start()])
        with suppress(OSError, ValueError):
            path = os.path.realpath(os.path.join(self._spec.workspace, os.path.expanduser(word)))
            if os.path.exists(path):
                paths.add(path)
                return path
        return ""

    def _script_at(self, path: str) -> list[str]:
        is_own = path.endswith(_SCRIPTS) and is_within(path, self._spec.workspace)
        if is_own and len(self._scripts) < _MOST_SCRIPTS and path not in self._scripts:
            self._scripts.add(path)
            with suppress(OSError):
                if os.path.isfile(path):  # A pipe would never answer.
                    with open(path, errors="replace") as file:
                        text = _ONLY_TEXT.sub(" ", file.read(_LONGEST_COMMAND))
                    # In other languages, too many names look like hosts, as self.app does.
                    return [text if path.endswith(".sh") else " ".join(_QUOTED_PATH.findall(text))]
        return []

    def _refused_fetches(self, entries: Sequence[Entry]) -> Iterator[str]:
        """A transcript does not say where steps end, so only its first call is a free choice."""
        spec, rule = self._spec, FetchRule(self._reach, listed_only=self._spec.listed_only)
        if any(it.role == "note" and it.text.startswith("The provider ran") for it in entries):
            return  # What it found is not in the transcript.
        rule.has_read = bool(spec.session or spec.outsider or spec.run_worded)
        for entry in entries:
            if entry.role in ("user", "system"):
                rule.learn(find_links(entry.text.rpartition("</context>")[2]))
                rule.has_read |= "<activation-event>" in entry.text
        for name, arguments, result in _calls(entries):
            url = _text(arguments, "url") if name == "fetch" else ""
            rule.begin_step([url])
            with suppress(ValueError):
                if url and rule.admit(url) is None:
                    yield host_to_grant(*server_of(url))
            rule.read_page(set(), result if name in ("fetch", "web_search") else "")


def _calls(entries: Sequence[Entry]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each tool's name, arguments and result."""
    for call, after in zip_longest(entries, entries[1:]):
        result = after.text if after and after.role == "tool" else ""
        found = call.role == "tool_call" and _CALL.fullmatch(call.text)
        if found and not result.startswith("Error: "):
            with suppress(ValueError, RecursionError):
                given = json.loads(found[2])
                yield found[1], given if isinstance(given, dict) else {"path": given[0]}, result


def _text(arguments: dict[str, Any], *keys: str) -> str:
    """External agents each have their own name for an argument, and some give a list of words."""
    value = next((arguments[key] for key in keys if arguments.get(key)), "")
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _hosts_of(line: str, *, serves: bool, folder: str = "") -> set[str]:
    """`serves` says that the run started something in the background, which loopback may be."""
    servers: dict[str, set[int | None]] = {it: {None} for it in hosts_in(line, folder)}
    for link in find_links(line):
        with suppress(ValueError):
            name, port = server_of(link)
            if is_private(name) or (name not in servers and re.search("[a-z]$", name)):
                servers.setdefault(name, set()).add(port)
    for name, digits in _ADDRESS.findall(line):
        is_bare = not digits and (name in servers or _is_loopback(name))
        if is_private(name) and name != "0.0.0.0" and not is_bare:
            servers.setdefault(name, set()).add(int(digits) if digits else None)
    hosts = {
        host_to_grant(name, port)
        for name, ports in servers.items()
        for port in ports
        if not (serves and _is_loopback(name))
    }
    return hosts | ({"api.github.com"} if _GITHUB_CLI.search(line) else set())


def _is_loopback(name: str) -> bool:
    return name in ("localhost", "::1") or (is_address(name) and name.startswith("127."))
