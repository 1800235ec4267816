"""Getting a run's sandbox ready for an external agent: its program, home, login and hosts."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from wakeful.config.home import Home
from wakeful.runtimes.acp.agents import Agent
from wakeful.runtimes.acp.history import History
from wakeful.runtimes.acp.home import AgentHome
from wakeful.runtimes.acp.login import Login, is_writable, parse, unusable
from wakeful.runtimes.acp.renewal import IsFresh
from wakeful.runtimes.protocol import Job
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.changes.named import with_links
from wakeful.sandbox.policy import Policy, allows, entries
from wakeful.sandbox.run import Needs, Sandbox
from wakeful.sandbox.toolchains import installation

Renew = Callable[[Mapping[str, str], IsFresh], Awaitable[None]]
"""Has the agent renew its login, given the variables that lead it to the user's folders."""


async def enter_sandbox(
    job: Job, agent: Agent, program: str, tools: str, earlier: History | None, renew: Renew
) -> tuple[str, dict[str, str]]:
    """Gives the program and its environment. `tools` is the relay's folder."""
    assert job.sandbox is not None
    sandbox = job.sandbox
    # Beside the output of the session's own turns, so that it is removed with the session.
    folder = job.folder.parents[1] / (job.run.session_id or job.run.id)
    # The home itself is not resolved: on macOS, a run can leave a link in its place.
    home = AgentHome(await asyncio.to_thread(folder.resolve) / "home", agent.conversations)

    def prepare() -> tuple[str, dict[str, str]]:
        login = _login(job, agent, sandbox)
        for value, token in login.tokens.items():
            current = partial(token.current, partial(renew, login.places))
            login.secrets[value] = replace(login.secrets[value], renew=current)
        files = _program_files(agent, program, login.env["PATH"], sandbox.policy)
        needs = Needs(
            reads=[*files, *login.reads, *map(os.path.realpath, agent.allow_read)],
            state=[
                str(home.folder),
                sandbox.scratch,
                tools,
                *map(os.path.realpath, agent.allow_write),
            ],
            hosts=login.hosts,
            quiet=agent.quiet,
            secrets=[*login.secrets.values()],
            terminals=True,
        )
        sandbox.provide(needs)
        for state in needs.state:
            os.makedirs(state, mode=0o700, exist_ok=True)
        if earlier is None or not earlier.confined:
            home.empty()
        home.tidy()
        home.write(login.files)
        if earlier and not earlier.confined:
            home.adopt(login.folders, agent.conversation_files, earlier.session)
        home.link_readable(login.user_home, sandbox.policy)
        # A link in a closed folder is not there to be followed.
        is_seen = allows(sandbox.policy.reads, os.path.realpath(os.path.dirname(program)))
        return program if is_seen else os.path.realpath(program), login.env | {
            "HOME": str(home.folder)
        }

    job.scope.afterwards(partial(asyncio.to_thread, home.tidy))
    return await asyncio.to_thread(prepare)


def touched(paths: Sequence[str], policy: Policy, home: Home) -> list[str]:
    """Those that this run can write, and the files that any confined run may have changed last."""
    if writable := [it for it in paths if is_writable(it, policy)]:
        return writable
    return [*Journal(home).unapproved(with_links(paths))]


def untouched_path(path: str, policy: Policy, home: Home) -> str:
    """The PATH without the folders in which a run could have left a program."""

    def is_untouched(folder: str) -> bool:
        # Its links are not followed: one to the owner's own project is no reason to lose the rest.
        programs = [it.path for it in entries(os.path.realpath(folder))]
        return not (touched([folder], policy, home) or Journal(home).unapproved(programs))

    return os.pathsep.join(filter(is_untouched, filter(os.path.isabs, path.split(os.pathsep))))


def _login(job: Job, agent: Agent, sandbox: Sandbox) -> Login:
    env = agent.environment(job.spec.path, job.env) | {"TMPDIR": sandbox.scratch}
    login = Login(job.spec, env, sandbox.policy, sandbox.secrets)
    try:
        agent.carry_login(login)
    except (AttributeError, LookupError, TypeError):
        raise unusable(f"the files of {agent.name}", "they are not as it writes them") from None
    # What config.toml says of it.
    login.open(*agent.hosts)
    hosts = list(login.hosts)
    login.hide_variables(agent.keys, hosts)
    for name in agent.login_files:
        login.copy(login.user_home / name, name)
        if name.endswith((".json", ".toml")) and name in login.files:
            login.write(name, login.hide_within(parse(login.files[name], name), hosts))
    return login


def _program_files(agent: Agent, program: str, path: str, policy: Policy) -> Iterator[str]:
    """Those that it is started from, and the packages around them."""
    for file in agent.files(program, path):
        if not is_writable(file, policy):  # Or a run could make it a link to anything.
            folders = (os.path.dirname(it) for it in (file, os.path.realpath(file)))
            needed = [file, *(it for folder in folders for it in installation(folder))]
            yield from map(os.path.realpath, filter(os.path.exists, needed))
