"""What went wrong with an agent, said with its fix."""

import re

from wakeful.errors import WakefulError
from wakeful.runtimes.acp.agents import Agent
from wakeful.runtimes.acp.process import AgentProcess
from wakeful.runtimes.acp.wire import Ending, Fault

_LOGIN_CODES = (-32000, 401, 403)
_LOGIN = re.compile(
    r"\b40[13]\b|unauthori[sz]ed|authenticat|api key|/login|not logged in|token (has )?expired",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(r"\b404\b|model.{0,80}(not (be )?found|not exist)", re.IGNORECASE)
# How agents word a provider's error when they print it as if the model had said it.
_ERROR_AS_TEXT = re.compile(
    r"\W*(API Error ?[:(]|Invalid API key|Failed to authenticate|Authentication (failed|required)"
    r"|Not logged in|Please run /login|Login expired"
    r"|(OAuth|Your (access|refresh)) token\b.{0,60}(expired|revoked|invalid|not be refreshed)"
    r"|Credit balance is too low|You['\u2019]ve (hit|reached) your .{0,30}limit"
    r"|(Claude (AI )?)?usage limit reached|Quota exceeded|unexpected status \d{3}"
    r"|exceeded retry limit|stream disconnected before"
    r"|There['\u2019]s an issue with the selected model)",
    re.IGNORECASE,
)
_LONGEST_ERROR = 1000
_CUT_SHORT = {
    "max_tokens": "was cut off at its length limit. Ask for less, or choose another model.",
    "max_turn_requests": "reached its own limit of model requests. Split the task.",
    "refusal": "refused to go on. Reword the prompt.",
}


class AgentError(WakefulError):
    def __init__(self, code: str, message: str, *, lasting: bool = False) -> None:
        super().__init__(code, message)
        self.lasting = lasting


def broken(agent: Agent, process: AgentProcess, code: str, what: str) -> AgentError:
    printed = f" It printed:\n{process.last_words}" if process.last_words else ""
    fix = f"Try it with `wakeful runtime describe {agent.name}`."
    return AgentError(code, f"The runtime {agent.name} {what}. {fix}{printed}")


def explain(agent: Agent, process: AgentProcess, fault: Fault) -> AgentError:
    name, words = agent.name, fault["words"]
    match fault["cause"]:
        case "refused":
            return _model_error(agent, words, fault["code"])
        case "model":
            message = f"{name} did not take the model. {words} Change --model."
            return AgentError("model_error", message, lasting=True)
        case "mode":
            message = (
                f"{name} did not take the mode that stands for the task's permission mode. {words} "
                f"Update it, or set `modes` under [runtimes.{name}] in config.toml."
            )
            return AgentError("runtime_unsupported", message, lasting=True)
        case "thought_level":
            message = f"{name} cannot honour that --effort. {words} Change it, or leave it out."
            return AgentError("runtime_unsupported", message, lasting=True)
        case "mcp":
            message = f"{name} cannot reach an MCP server by URL. Take {words} out of --mcp."
            return AgentError("runtime_unsupported", message, lasting=True)
        case "pipe":
            message = f"The pipe for the run's tools could not be made: {words}. Check the disk."
            return AgentError("system_error", message)
    if how := process.garbled or words:
        what = f"does not speak the Agent Client Protocol: {how}"
        return broken(agent, process, "runtime_protocol", what)
    return broken(agent, process, "runtime_crashed", f"ended early ({process.exit or 'no status'})")


def check_ending(agent: Agent, ending: Ending, last_said: str, refused: bool) -> None:
    """Raise if a turn that ended in order had failed all the same."""
    reads_as_error = len(last_said) <= _LONGEST_ERROR and _ERROR_AS_TEXT.match(last_said)
    if ending["broke"] or reads_as_error:
        raise _model_error(agent, last_said or "an error that it did not name", None)
    if why := _CUT_SHORT.get(ending["reason"]):
        raise AgentError("model_error", f"{agent.name} {why}")
    if ending["reason"] != "end_turn" and not refused:
        message = f"{agent.name} gave up its turn ({ending['reason']}). Read `wakeful run logs`."
        raise AgentError("model_error", message)


def _model_error(agent: Agent, words: str, code: int | None) -> AgentError:
    def said(cause: str) -> str:
        return f"{agent.name} {cause}: {words.rstrip('.')}."

    if code in _LOGIN_CODES or _LOGIN.search(words):
        return AgentError("model_error", f"{said('failed to log in')} {agent.log_in}", lasting=True)
    if code == 404 or _NO_SUCH_MODEL.search(words):
        fix = f"Choose a --model from `wakeful runtime describe {agent.name}`."
        return AgentError("model_error", f"{said('failed to find its model')} {fix}", lasting=True)
    fix = "Try again later, or choose another model."
    return AgentError("model_error", f"{said('failed to get a reply from its model')} {fix}")
