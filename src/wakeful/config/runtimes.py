"""The [runtimes.NAME] blocks of config.toml: agents that speak the Agent Client Protocol."""

import os
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from wakeful.domain.spec import PermissionMode
from wakeful.domain.types import VARIABLE_NAME

OWN_RUNTIMES = ("builtin", "message", "script")
KNOWN_AGENTS = ("claude-code", "codex", "gemini", "opencode")

Argument = Annotated[str, Field(pattern=r"^[^\x00]*$")]


def _program(command: str) -> str:
    command = os.path.expanduser(command)
    if not command or (os.sep in command and not os.path.isabs(command)):
        raise ValueError("give a program's name or its absolute path, and its arguments in args")
    return command


class AcpAgent(BaseModel):
    """How to start an agent. For a known one, the keys given replace its own, and `env` adds."""

    model_config = ConfigDict(extra="forbid")

    command: Annotated[Argument, AfterValidator(_program)] | None = Field(
        None, description="A name on the task's `PATH`, or an absolute path."
    )
    args: list[Argument] | None = Field(None, description="Its arguments.")
    env: dict[Annotated[str, Field(pattern=f"^{VARIABLE_NAME.pattern}$")], Argument] = Field(
        {},
        description="More variables; the task's own win. They are not masked, so give keys with "
        "`--secret`.",
    )
    modes: dict[PermissionMode, str] = Field(
        {}, description="The agent's own mode to select for each permission mode."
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
