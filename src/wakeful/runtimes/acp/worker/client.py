"""The client's side of the Agent Client Protocol, for one conversation."""

from dataclasses import dataclass
from typing import Any, Literal

from acp import PROTOCOL_VERSION, WIRE_VALIDATION_CONTEXT, RequestError, schema
from acp.connection import Connection
from pydantic import ValidationError

from wakeful import __version__
from wakeful.runtimes.acp.wire import Ending, Fault, Opened, Option, Permission
from wakeful.runtimes.acp.worker.transcript import HostPipe, Transcript, dig

Subject = Literal["model", "mode", "thought_level"]
_LOGIN_NEEDED = -32000
_MOST_TOKENS = 10**10


@dataclass(frozen=True)
class Choices:
    """The models, modes or efforts that an agent offers, in either of the protocol's two ways."""

    current: str
    offered: list[str]
    option: str | None = None
    """The config option that sets it. Without one, it has a request of its own."""


def read_choices(reply: dict[str, Any], subject: Subject) -> Choices | None:
    session = schema.LoadSessionResponse.model_validate(reply, context=WIRE_VALIDATION_CONTEXT)
    for option in session.config_options or ():
        if isinstance(option, schema.SessionConfigOptionSelect) and option.category == subject:
            offered = [
                choice.value
                for item in option.options
                for choice in (
                    item.options if isinstance(item, schema.SessionConfigSelectGroup) else [item]
                )
            ]
            return Choices(option.current_value, offered, option.id)
    if subject == "mode" and (modes := session.modes):
        return Choices(modes.current_mode_id, [mode.id for mode in modes.available_modes])
    if subject == "model" and (models := reply.get("models")):  # Left the protocol, not Gemini.
        return Choices(models["currentModelId"], [m["modelId"] for m in models["availableModels"]])
    return None


class Unsupported(Exception):
    """The agent cannot do what the task asks for."""

    def __init__(self, cause: Any, words: str) -> None:
        self.fault = Fault(cause=cause, words=words, code=None)


def say_error(error: RequestError) -> str:
    details = dig(error.data, "details") or dig(error.data, "message")
    return f"{error}: {details}" if details and str(details) not in str(error) else str(error)


class Client:
    def __init__(self, host: HostPipe, servers: list[dict[str, Any]], relayed: list[str]) -> None:
        """`relayed` names the servers whose tools the host carries out."""
        self._host = host
        self._servers = servers
        self._server_names = [server["name"] for server in servers]
        self.transcript = Transcript(host, relayed)
        self.connection = Connection(self._handle, host)
        self._session = ""
        self._prompted = False

    async def start(
        self, cwd: str, resume: str = "", model: str = "", mode: str = "", effort: str = ""
    ) -> Opened:
        agent = await self._initialize()
        able = agent.agent_capabilities or schema.AgentCapabilities()
        for server in self._servers:
            if "type" in server and not getattr(able.mcp_capabilities, server["type"], False):
                raise Unsupported("mcp", server["name"])
        place = {"cwd": cwd, "mcpServers": self._servers}
        session = await self._resume(resume, place, able) if resume else None
        not_resumed = session if isinstance(session, str) else None
        if not isinstance(session, dict):
            session = await self.connection.send_request("session/new", place)
            self._session = session["sessionId"]
        # All are set every time, since an agent may forget them between processes.
        latest = await self._choose(session, "model", model) if model else session
        if effort:  # The efforts on offer depend on the model.
            await self._choose_effort(latest, effort)
        if mode:
            await self._choose(session, "mode", mode)
        models = read_choices(session, "model")
        return Opened(
            session=self._session,
            version=agent.agent_info.version if agent.agent_info else None,
            model=model or (models.current if models else None),
            models=models.offered if models else [],
            not_resumed=not_resumed,
        )

    async def prompt(self, text: str) -> Ending:
        self._prompted = True
        self.transcript.broke = False
        try:
            reply = await self._request("session/prompt", prompt=[{"type": "text", "text": text}])
        finally:
            self.transcript.end_message()
        usage = schema.Usage.model_validate({"totalTokens": 0} | (reply.get("usage") or {}))
        output = _credible(usage.output_tokens)
        return Ending(
            reason=str(reply["stopReason"]),
            broke=self.transcript.broke,
            model=_main_model(reply),
            # Agents differ on whether inputTokens counts the cached ones. The total always does.
            input_tokens=max(_credible(usage.input_tokens), _credible(usage.total_tokens) - output),
            output_tokens=output,
        )

    async def _initialize(self) -> schema.InitializeResponse:
        reply = await self.connection.send_request(
            "initialize",
            {
                "protocolVersion": PROTOCOL_VERSION,
                "clientCapabilities": {},
                "clientInfo": {"name": "wakeful", "version": __version__},
            },
        )
        agent = schema.InitializeResponse.model_validate(reply, context=WIRE_VALIDATION_CONTEXT)
        if agent.protocol_version != PROTOCOL_VERSION:
            raise Unsupported("garbled", f"it speaks version {agent.protocol_version}")
        return agent

    async def _resume(
        self, session: str, place: dict[str, Any], able: schema.AgentCapabilities
    ) -> dict[str, Any] | str:
        """The session, or why it cannot be resumed."""
        resumes = able.session_capabilities and able.session_capabilities.resume is not None
        if not resumes and not able.load_session:
            return "it does not keep conversations"
        self._session = session
        try:
            return await self._request("session/resume" if resumes else "session/load", **place)
        except RequestError as error:
            if error.code == _LOGIN_NEEDED:
                raise
            return say_error(error)

    async def _choose_effort(self, session: dict[str, Any], effort: str) -> None:
        choices = read_choices(session, "thought_level")
        if choices and effort not in choices.offered:
            if effort != "off" or "none" not in choices.offered:
                raise Unsupported("thought_level", f"It offers: {', '.join(choices.offered)}.")
            effort = "none"
        await self._choose(session, "thought_level", effort)

    async def _choose(
        self, session: dict[str, Any], subject: Subject, wanted: str
    ) -> dict[str, Any]:
        """Gives the session's options as they then are.

        A name that is not on offer is tried too: some agents pass any model to the provider.
        """
        choices = read_choices(session, subject)
        if choices is None:
            raise Unsupported(subject, "It offers no choice.")
        if wanted == choices.current:
            return session
        offer = f"It offers: {', '.join(choices.offered)}."
        try:
            if choices.option is None:
                await self._request(f"session/set_{subject}", **{f"{subject}Id": wanted})
                return session
            reply = await self._request(
                "session/set_config_option", configId=choices.option, value=wanted
            )
        except RequestError as error:
            raise Unsupported(subject, f"It said: {say_error(error)}. {offer}") from None
        if (after := read_choices(reply, subject)) and after.current == choices.current:
            raise Unsupported(subject, f"It stayed with {after.current}. {offer}")
        return reply if after else session

    async def _request(self, method: str, **params: object) -> dict[str, Any]:
        return (
            await self.connection.send_request(method, {"sessionId": self._session, **params}) or {}
        )

    async def _handle(self, method: str, params: Any, is_notification: bool) -> object:
        if method == "session/request_permission":
            return await self._permit(
                schema.RequestPermissionRequest.model_validate(
                    params, context=WIRE_VALIDATION_CONTEXT
                )
            )
        if not is_notification:
            raise RequestError.method_not_found(method)
        # What comes before the prompt is a loaded conversation, replayed.
        if method == "session/update" and self._prompted:
            try:
                news = schema.SessionNotification.model_validate(
                    params, context=WIRE_VALIDATION_CONTEXT
                )
            except ValidationError:  # A kind of update that is newer than the library.
                return None
            self.transcript.add_update(news.update)
        return None

    async def _permit(self, request: schema.RequestPermissionRequest) -> object:
        call = self.transcript.call(request.tool_call)
        self.transcript.announce(call)
        chosen = await self._host.ask(
            "permission",
            Permission(
                call=call.say(),
                kind=call.now.kind or "other",
                paths=call.paths,
                server=call.server(self._server_names),
                options=[Option(id=o.option_id, name=o.name, kind=o.kind) for o in request.options],
            ),
        )
        if chosen is None:
            return {"outcome": {"outcome": "cancelled"}}
        return {"outcome": {"outcome": "selected", "optionId": chosen}}


def _credible(tokens: int | None) -> int:
    """An agent passes on its provider's figures, even a count that wrapped round."""
    return tokens if tokens and 0 < tokens <= _MOST_TOKENS else 0


def _main_model(reply: dict[str, Any]) -> str | None:
    """What an alias such as `default` stood for, where the agent says so and used only one."""
    used = dig(reply, "_meta", "quota", "model_usage")
    model = None if dig(used, 1) else dig(used, 0, "model")
    return model if isinstance(model, str) else None
