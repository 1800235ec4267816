"""What a task must be granted to go on as it did before reads and hosts were allow-lists.

Only runs from that time are read. What a later run tried in vain may be a stranger's idea.
"""

import asyncio
import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, zip_longest
from string import Template
from typing import Any

from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.domain.choices import flag
from wakeful.domain.host_names import awaits_grant, hosts_in, public_host
from wakeful.domain.hosts import (
    covers,
    host_to_grant,
    is_address,
    is_one_host,
    is_private,
    split_host,
)
from wakeful.domain.links import find_links, server_of
from wakeful.domain.run import Entry
from wakeful.domain.spec import BUILTIN, TaskSpec
from wakeful.domain.task import Task
from wakeful.engine.preparing.preflight import Provision
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader
from wakeful.sandbox.changes.held import words_of
from wakeful.sandbox.fetch_rule import FetchRule
from wakeful.sandbox.network.reach import REGISTRIES, Reach
from wakeful.sandbox.paths import policy_for
from wakeful.sandbox.places import credential_stores, trusted_code, user_homes
from wakeful.sandbox.policy import Rules, allows, is_within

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


MOST_RUNS, MOST_ENTRIES = 10, 400
MOST_SUGGESTED = 20
_FILES_FOR_A_FOLDER = 4


async def needed_grants(
    ledger: Ledger, home: Home, secrets: Secrets, task: Task, given: Provision
) -> str | None:
    """Advice that ends in a command, if the task needs any grant."""
    spec = given.spec
    if spec.mode == "full" or spec.review:
        return None
    successes = await ledger.read(lambda tx: tx.delivered.successes(task.id, MOST_RUNS))
    older = [run_id for run_id, is_older in successes if is_older]
    of_secrets = [host for secret in given.bound for host in secret.hosts]
    reach = Reach((*spec.allow_host, *of_secrets), (*REGISTRIES, *spec.named_hosts))
    use = PastUse(spec, reach)
    if len(older) == len(successes):  # Otherwise they have worked in today's sandbox.
        own = [it for it in (spec.script, spec.verify) if it]
        await asyncio.to_thread(use.add_commands, own)
    for run_id in older if spec.prompt else ():
        await asyncio.to_thread(use.add_run, await ledger.read(partial(_transcript, run_id)))
    if not (use.hosts or use.reads or use.writes):
        return None
    return await asyncio.to_thread(_advice, home, secrets, task, spec, reach, use)


def _transcript(run_id: str, tx: Reader) -> Sequence[Entry]:
    return tx.logs.after(run_id, 0, MOST_ENTRIES)


def _advice(
    home: Home, secrets: Secrets, task: Task, spec: TaskSpec, reach: Reach, use: PastUse
) -> str | None:
    policy = policy_for(home, spec)
    secret = [os.path.realpath(home.folder), *credential_stores()]
    writes = _closed(use.writes, policy.writes, [*secret, *trusted_code()])
    writes = [] if spec.mode == "read-only" else writes
    reads = [
        it
        for it in _closed(use.reads | use.writes, policy.reads, secret)
        if not is_within(it, *writes)
    ]
    hosts = [
        host
        for host, _ in use.hosts.most_common()
        if is_one_host(host) and awaits_grant(spec, host)
        if is_private(split_host(host)[0]) or not covers((*reach.granted, *reach.listed), host)
    ]
    wanted = {"allow_host": hosts, "allow_read": reads, "allow_write": writes}
    if not any(wanted.values()):
        return None
    new = {name: values[:MOST_SUGGESTED] for name, values in wanted.items() if values}
    said = [f"It has used what the sandbox now closes: {', '.join(chain(*new.values()))}."]
    if left_out := sum(len(it[MOST_SUGGESTED:]) for it in wanted.values()):
        said.append(f"There are {left_out} more, which `doctor` lists once these are granted.")
    said += _about_private_names(hosts[:MOST_SUGGESTED])
    said += _about_secrets(secrets, spec, use)
    if spec.is_bound and (reads or writes):
        said.append("Its session's paths cannot change, so for those give it --session single.")
    return " ".join([*said, *_command(task, new)])


def _closed(paths: Iterable[str], rules: Rules, never: list[str]) -> list[str]:
    """The fewest paths that cover these, none as wide as a home folder."""
    wide = [*map(os.path.realpath, user_homes()), os.path.realpath("/tmp")]

    def is_fit(path: str) -> bool:
        is_wide = any(is_within(it, path) for it in wide)
        return path.isprintable() and not (is_wide or is_within(path, *never))

    closed = {path for path in paths if not allows(rules, path) and is_fit(path)}
    folders = Counter(map(os.path.dirname, closed))
    closed |= {it for it, count in folders.items() if count >= _FILES_FOR_A_FOLDER and is_fit(it)}
    return sorted(it for it in closed if not is_within(os.path.dirname(it), *closed))


def _about_private_names(hosts: list[str]) -> Iterator[str]:
    names = [it for it in hosts if not (public_host(it) or is_private(split_host(it)[0]))]
    if names:
        yield f"If {', '.join(names)} is at a private address, allow that ADDRESS:PORT too."


def _about_secrets(secrets: Secrets, spec: TaskSpec, use: PastUse) -> Iterator[str]:
    for name in spec.secrets:
        binding = secrets.of(spec.profile).binding(name)
        used_at = (host for it in use.commands if name in it for host in hosts_in(it))
        if binding.by_default and not all(covers(binding.hosts, it) for it in used_at):
            yield binding.advice(name)


def _command(task: Task, new: dict[str, list[str]]) -> Iterator[str]:
    """A repeated flag replaces its whole list, so it names what the task has now too."""
    if task.spec.is_bound:
        lines = [["task", "allow-host", task.id, host] for host in new.get("allow_host", ())]
    else:
        lines = [["task", "update", task.id]]
        for name, values in new.items():
            for value in [*getattr(task.spec, name), *values]:
                lines[0] += [flag(name), value]
    if lines:
        yield "A model chose these, so leave out any that you do not know, and run:"
        yield " && ".join(shlex.join(["wakeful", *words]) for words in lines)
