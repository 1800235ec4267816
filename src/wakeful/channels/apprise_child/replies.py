"""Reads a service's HTTP reply. Some put a refusal, or how long to wait, in the body."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from requests import Response

from wakeful.channels.outcomes import (
    CHECK_ARRIVAL,
    CHECK_URL,
    WAIT,
    failure,
    judge_status,
    seconds_to_wait,
)
from wakeful.channels.protocol import Attempt

_SIGN = "If the bot checks signatures, add ?secret=… to the channel's URL, and check the clock."
_KEYWORD = "Put one of the bot's keywords in the task's name, or have it check signatures instead."
_ADDRESS = "Add this machine's IP address to the bot's list."


class _Codes(NamedTuple):
    """Codes are compared as text, since DingTalk writes them both ways."""

    key: str
    busy: tuple[str, ...]
    internal: tuple[str, ...]
    fixes: Mapping[str, str] = {}
    wait: float = 60.0
    """Most of these services count messages by the minute."""


_FEISHU = _Codes(
    "code",
    busy=("11232", "11233", "230020", "99991400"),
    internal=("2200",),
    fixes={"19021": _SIGN, "19022": _ADDRESS, "19024": _KEYWORD},
)
ERROR_CODES = {
    "Slack": _Codes(
        "error",
        busy=("ratelimited", "rate_limited", "service_unavailable"),
        internal=("internal_error", "fatal_error"),
    ),
    "Feishu": _FEISHU,
    "Lark (Feishu)": _FEISHU,
    "WeCom Bot": _Codes("errcode", busy=("45009", "45033"), internal=("-1",)),
    "DingTalk": _Codes(
        "errcode",
        busy=("130101", "410100"),
        internal=("-1",),
        fixes={"310000": f"Check the bot's keywords and IP addresses. {_SIGN}"},
        wait=600.0,  # Past 20 messages in a minute, it shuts the bot out for ten.
    ),
}


def judge_reply(service: str, response: Response, quote: Callable[[str], str]) -> Attempt:
    body, codes = _fields(response), ERROR_CODES.get(service)
    words = quote(response.content[:16384].decode(errors="replace"))
    wait = _asked_wait(response, body)
    if codes and response.status_code in (200, 400):
        code = str(body.get(codes.key) or 0)
        if code in codes.busy or _says_too_many(code, body):
            seconds = seconds_to_wait(wait) or codes.wait
            return failure("not_sent", f"{service} is limiting messages", words, WAIT, seconds)
        if code in codes.internal:
            return failure("unknown", f"{service} failed", words, CHECK_ARRIVAL)
        if code != "0":
            fix = codes.fixes.get(code, CHECK_URL)
            return failure("refused", f"{service} refused the message", words, fix)
        if response.ok and response.content.lstrip().startswith(b"<"):  # A proxy's, or a portal's.
            return failure("unknown", f"A web page came from {service}", words, CHECK_ARRIVAL)
    return judge_status(response.status_code, words, wait)


def _says_too_many(code: str, body: Mapping[str, Any]) -> bool:
    """Feishu's 9499 also stands for a malformed request. DingTalk's firewall gives no code."""
    words = str(body.get("msg")).lower()
    limited = code != "0" and ("too many request" in words or "frequency limit" in words)
    return limited or body.get("punish") == "deny"


def _asked_wait(response: Response, body: Mapping[str, Any]) -> str:
    hints = body["parameters"] if isinstance(body.get("parameters"), dict) else body  # Telegram's.
    if isinstance(milliseconds := body.get("retry_after_ms"), int):  # Matrix's.
        hints = {"retry_after": f"{milliseconds}e-3"}
    header = response.headers.get("Retry-After") or response.headers.get("x-ogw-ratelimit-reset")
    return header or str(hints.get("retry_after", ""))


def _fields(response: Response) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    return {}
