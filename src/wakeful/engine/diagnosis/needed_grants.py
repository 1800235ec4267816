"""What a task must be granted to go on as it did before reads and hosts were allow-lists.

Only runs from that time are read. What a later run tried in vain may be a stranger's idea.
"""

import asyncio
import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.domain.flags import flag
from wakeful.domain.granted_hosts import awaits_grant
from wakeful.domain.host_names import hosts_in, public_host
from wakeful.domain.hosts import covers, is_one_host, is_private, split_host
from wakeful.domain.run import Entry
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.engine.diagnosis.past_use import PastUse
from wakeful.engine.preparing.preflight import Provision
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader
from wakeful.sandbox.network.reach import REGISTRIES, Reach
from wakeful.sandbox.paths import policy_for
from wakeful.sandbox.places import credential_stores, trusted_code, user_homes
from wakeful.sandbox.policy import Rules, allows, is_within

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
    successes = await ledger.read(lambda tx: tx.told.successes(task.id, MOST_RUNS))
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
