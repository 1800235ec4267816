"""The host's hold on the worker."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from wakeful.config.models import Endpoint
from wakeful.errors import WakefulError
from wakeful.processes.peer import Hear, PeerGone
from wakeful.processes.resident import Resident
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.builtin.wire import Fault, Paid, Question, Reply

_QUIET = {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


class WorkerLink(Resident):
    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__(supervisor, "wakeful.runtimes.builtin.worker", _QUIET)

    async def ask(
        self,
        endpoint: Endpoint,
        question: Question,
        hear: Hear = None,
        spend: Callable[[Paid], None] | None = None,
    ) -> Reply | Fault:
        """`hear` is given each piece of the text as it comes.

        `spend` is given the cost, also of a reply that a cancel, a timeout or a crash cuts short.
        """
        paid: Paid | None = None

        def on_news(news: str | Paid) -> None:
            nonlocal paid
            if not isinstance(news, str):
                paid = news
            elif hear:
                hear(news)

        try:
            answer: Reply | Fault = await self._request(
                "ask", endpoint, on_news, question=question, tells_text=hear is not None
            )
            paid = answer["paid"]
            return answer
        finally:
            if paid and spend:
                spend(paid)

    async def window(self, endpoint: Endpoint, *, load: bool) -> int | None:
        """An Ollama model's context window, or None if its server does not say."""
        return cast(int | None, await self._request("window", endpoint, load=load))

    async def transcribe(self, endpoint: Endpoint, path: Path) -> str:
        answer = await self._request("transcribe", endpoint, path=str(path.absolute()))
        if "text" not in answer:
            raise WakefulError(answer["code"], answer["message"])
        return str(answer["text"])

    def warm(self, endpoint: Endpoint, question: Question) -> None:
        """Have the worker pay now for all that makes its first request slow."""
        self.cast("warm", {"endpoint": vars(endpoint), "question": question})

    async def _request(
        self, method: str, endpoint: Endpoint, hear: Hear = None, **params: object
    ) -> Any:
        try:
            return await self.call(method, {"endpoint": vars(endpoint), **params}, hear)
        except PeerGone as error:
            raise WakefulError(
                "worker_crashed",
                "The worker that talks to models ended during a request. The next run starts a "
                "new one; if this repeats, check the machine's free memory. {error}",
                error=error,
            ) from None
