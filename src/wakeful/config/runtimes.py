"""The [runtimes.NAME] blocks of config.toml: agents that speak the Agent Client Protocol."""

import os
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from wakeful.domain.hosts import ANY_HOST, clean_host
from wakeful.domain.spec import PermissionMode
from wakeful.domain.types import VARIABLE_NAME
from wakeful.errors import WakefulError

OWN_RUNTIMES = ("builtin", "message", "script")
KNOWN_AGENTS = ("claude-code", "codex", "gemini", "opencode")

Argument = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, Field(pattern=f"^{VARIABLE_NAME.pattern}$")]


def _program(command: str) -> str:
    command = os.path.expanduser(command)
    if not command or (os.sep in command and not os.path.isabs(command)):
        raise ValueError("give a program's name or its absolute path, and its arguments in args")
    return command


def _host(text: str) -> str:
    try:
        host = clean_host(text)
    except WakefulError as error:
        raise ValueError(error.message.rstrip(".")) from None
    if host == ANY_HOST:
        raise ValueError("name the hosts of its provider, since its keys are sent to them")
    return host


def _in_home(name: str) -> str:
    name = os.path.normpath(name.removeprefix("~/"))
    if os.path.isabs(name) or name.split(os.sep)[0] in (".", "..") or name[0] in "~$":
        raise ValueError("give a file in the home folder, such as ~/.mine/auth.json")
    return name


def _absolute(path: str) -> str:
    if not os.path.isabs(path := os.path.expanduser(path)):
        raise ValueError("give an absolute path, or one that begins with ~/")
    return path


class AcpAgent(BaseModel):
    """How to start an agent. For a known one, the keys given replace its own, and `env` adds."""

    model_config = ConfigDict(extra="forbid")

    command: Annotated[Argument, AfterValidator(_program)] | None = Field(
        None, description="A name on the task's `PATH`, or an absolute path."
    )
    args: list[Argument] | None = Field(None, description="Its arguments.")
    env: dict[Variable, Argument] = Field(
        {},
        description="More variables; the task's own win. They are not masked, so give keys with "
        "`--secret`.",
    )
    modes: dict[PermissionMode, str] = Field(
        {}, description="The agent's own mode to select for each permission mode."
    )
    hosts: list[Annotated[str, AfterValidator(_host)]] = Field(
        [], description="Its provider's hosts, which it reaches from the sandbox in every task."
    )
    keys: list[Variable] = Field(
        [], description="Variables that hold its keys. In the sandbox they work only at `hosts`."
    )
    login_files: list[Annotated[Argument, AfterValidator(_in_home)]] = Field(
        [], description="Files in your home folder that are copied into its own for each run."
    )
    allow_read: list[Annotated[Argument, AfterValidator(_absolute)]] = Field(
        [], description="More that it may read in the sandbox, such as its installation."
    )
    allow_write: list[Annotated[Argument, AfterValidator(_absolute)]] = Field(
        [], description="Folders that it may write in the sandbox, even with `read-only`."
    )


def _startable(agents: dict[str, AcpAgent]) -> dict[str, AcpAgent]:
    for name, agent in agents.items():
        if name in OWN_RUNTIMES:
            raise ValueError(f"{name} is one of Wakeful's own runtimes. Choose another name")
        if agent.command is None and name not in KNOWN_AGENTS:
            raise ValueError(f"[runtimes.{name}] needs a command")
    return agents


AcpAgents = Annotated[
    dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], AcpAgent], AfterValidator(_startable)
]
