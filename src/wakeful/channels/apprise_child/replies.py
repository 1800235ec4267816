"""Reading a service's reply. Some put a refusal, or how long to wait, in the body."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from requests import Response

from wakeful.channels.protocol import Attempt
from wakeful.channels.verdicts import CHECK_ARRIVAL, CHECK_URL, WAIT, failure, judge_status

_MINUTE = 60.0  # These services count messages by the minute.


class _Codes(NamedTuple):
    key: str
    busy: tuple[object, ...]
    internal: tuple[object, ...]


_FEISHU = _Codes("code", busy=(11232, 230020), internal=(2200,))
_ERROR_CODES = {
    "Slack": _Codes(
        "error",
        busy=("ratelimited", "rate_limited", "service_unavailable"),
        internal=("internal_error", "fatal_error"),
    ),
    "Feishu": _FEISHU,
    "Lark (Feishu)": _FEISHU,
    "WeCom Bot": _Codes("errcode", busy=(45009,), internal=(-1,)),
}


def judge_reply(service: str, response: Response, quote: Callable[[str], str]) -> Attempt:
    body, codes = _fields(response), _ERROR_CODES.get(service)
    words = quote(response.content[:16384].decode(errors="replace"))
    if codes and response.status_code in (200, 400) and (code := body.get(codes.key)):
        if code in codes.busy:
            return failure("not_sent", f"{service} is limiting messages", words, WAIT, _MINUTE)
        if code in codes.internal:
            return failure("unknown", f"{service} failed", words, CHECK_ARRIVAL)
        return failure("refused", f"{service} refused the message", words, CHECK_URL)
    hints = body["parameters"] if isinstance(body.get("parameters"), dict) else body  # Telegram's.
    wait = response.headers.get("Retry-After") or str(hints.get("retry_after", ""))
    return judge_status(response.status_code, words, wait)


def _fields(response: Response) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(body := response.json(), dict):
            return body
    return {}
