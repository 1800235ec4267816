"""The interface of a channel: the message that it is given, and the attempt that it returns."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Protocol

from wakeful.config.masking import each_text
from wakeful.errors import WakefulError

TIME_LIMIT = 30.0
"""Seconds for one send, from looking up the name to the answer."""
CONNECT_LIMIT = 10.0
"""Seconds for each of a server's addresses, so that a dead one leaves time for the next."""

SendVerdict = Literal["sent", "not_sent", "refused", "unknown"]

_LINE_END = re.compile(r"\r\r?\n|[\r\v\f\x85\u2028\u2029]")
_CODES = re.compile(
    r"(?:\x1b\[[0-?]*|\x9b[0-?]+)[ -/]*[@-~]"  # Colours and cursor movements.
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Window titles, links and pictures.
    r"|\x1b[ -/]*[0-~]"  # Character sets, and the other short codes.
    r"|[^\n\x08]\x08"  # A character that is typed over, as in a manual page.
    r"|[\x01-\x08\x0e-\x1f\x7f-\x9f]"
)


@dataclass(frozen=True, kw_only=True)
class Message:
    id: str
    """The delivery's id, which stays the same on every attempt."""
    kind: Literal["result", "alert", "draft", "test"]
    title: str
    text: str
    task_name: str
    at: datetime
    zone: str
    failed: bool = False
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        """The title on one line, so that it cannot inject a header."""
        return " ".join(self.title.split()) or "Wakeful"

    @property
    def from_script(self) -> bool:
        """Whether the text is a program's output, which need not be Markdown."""
        runtime = (self.data.get("run") or {}).get("runtime")
        return self.kind in ("result", "draft") and runtime == "script"

    @property
    def whereabouts(self) -> str:
        """The command that shows the whole text, for a channel that has no room for it."""
        run = (self.data.get("run") or {}).get("id")
        return f"wakeful run get {run}" if run else f"wakeful delivery get {self.id}"

    def cleaned(self) -> "Message":
        """A copy with terminal codes removed from all of its texts."""
        texts = {name: getattr(self, name) for name in ("title", "text", "task_name", "data")}
        return replace(self, **each_text(texts, without_control_codes, keys=False))


@dataclass(frozen=True, repr=False)
class Target:
    url: str
    signing_secret: str | None = None


@dataclass(frozen=True)
class Attempt:
    """Nothing arrived after `not_sent`, which is temporary, or `refused`, which is permanent."""

    verdict: SendVerdict
    detail: str = ""
    retry_after: float | None = None
    """The seconds that the service asked us to wait."""


@dataclass(frozen=True)
class ChannelInfo:
    service: str
    masked: str
    secret_values: tuple[str, ...] = field(default=(), repr=False)
    signed: bool = False
    """Whether a send needs a signing secret."""


class Channel(Protocol):
    """One kind of channel. Each method raises `invalid(…)` for a URL that it cannot serve."""

    async def inspect(self, url: str) -> ChannelInfo: ...

    async def plan(self, url: str, message: Message) -> int:
        await self.inspect(url)
        return 1

    async def parts_digest(self, url: str, message: Message) -> str | None:
        return None

    async def send(self, target: Target, message: Message, part: int) -> Attempt: ...

    def warm(self) -> None:
        """Start ahead of time whatever makes the first send slow."""
        return


def invalid(why: str, /, **params: Any) -> WakefulError:
    return WakefulError("channel_invalid", why, **params)


def without_control_codes(text: str) -> str:
    """Remove terminal codes, keeping tabs and lines. NUL and lone surrogates become U+FFFD."""
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _CODES.sub("", _LINE_END.sub("\n", whole.removeprefix("\ufeff"))).replace("\0", "\ufffd")
