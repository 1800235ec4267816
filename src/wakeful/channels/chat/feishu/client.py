"""Feishu's HTTP API: its token, and what the code in each answer means."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from wakeful.channels.chat.feishu.url import App
from wakeful.channels.chat.http import Api
from wakeful.channels.protocol import CHECK_ARRIVAL, WAIT, Attempt, failure, seconds_to_wait

Json = dict[str, Any]
MESSAGES = "/open-apis/im/v1/messages"

_TOKEN = "/open-apis/auth/v3/tenant_access_token/internal"
_RENEW_EARLY = 300
_STALE_TOKEN = (99991663, 99991664, 99991665)
_TOO_FAST = (99991400, 230020, 11232, 11233)
_STILL_SENDING = 230049
_CHECK_APP = (
    "Check the App ID and App Secret, and use larkapp:// for Lark, feishuapp:// for Feishu."
)
_ADD_SCOPE = "Add the scope under Permissions & Scopes, and publish a new version of the app."
_FIXES = {
    230002: "Add the bot to the group.",
    230006: "Add the Bot feature to the app, and publish a new version.",
    230013: "Add the person to the app's availability, and publish a new version.",
    230027: _ADD_SCOPE,
    99991672: _ADD_SCOPE,
    99992361: "Each app knows a person by another open ID. Pair the channel to find this app's.",
}


class Failed(Exception):
    """A request that gave nothing. It is of no use to repeat one that was `refused`."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt.detail)
        self.attempt = attempt
        self.is_lasting = attempt.verdict == "refused"


class Client:
    def __init__(self, app: App) -> None:
        self.app = app
        self.api = Api(app.url, app.server)
        self.clock_lead = 0.0
        """The seconds by which Feishu's clock is ahead of ours."""
        self._token, self._good_until = "", 0.0
        self._renewing = asyncio.Lock()

    async def call(self, method: str, path: str, **options: Any) -> Json:
        """For whatever may be repeated. Gives the answer's body."""
        for is_last in (False, True):
            response = await self.api.request(method, path, headers=await self.login(), **options)
            if code_of(response) not in _STALE_TOKEN or is_last:
                break
            self._good_until = 0
        return self.body_of(response)

    async def send(
        self, judge: Callable[[httpx2.Response], Attempt], path: str, body: Json
    ) -> Attempt:
        try:
            return await self.api.send(judge, "POST", path, headers=await self.login(), json=body)
        except Failed as failed:
            return failed.attempt

    async def message(self, id: str) -> list[Json]:
        """The message, and after it any that were forwarded in it."""
        whole_cards = {"card_msg_content_type": "user_card_content"}
        body = await self.call("GET", f"{MESSAGES}/{id}", params=whole_cards)
        return list(body["data"]["items"])

    async def login(self) -> dict[str, str]:
        async with self._renewing:
            if (
                time.time() >= self._good_until
            ):  # A monotonic clock stands still in a laptop's sleep.
                login = {"app_id": self.app.id, "app_secret": self.app.secret}
                attempt = await self.api.send(self._take_token, "POST", _TOKEN, json=login)
                if attempt.verdict == "unknown":  # No message was in this request.
                    detail = attempt.detail.replace(CHECK_ARRIVAL, WAIT)
                    attempt = Attempt("not_sent", detail, unreachable=True)
                if attempt.verdict != "sent":
                    raise Failed(attempt)
        return {"Authorization": f"Bearer {self._token}"}

    def body_of(self, response: httpx2.Response) -> Json:
        if code_of(response) != 0:
            attempt = self.judge_error(response)
            raise Failed(replace(attempt, detail=attempt.detail.replace(CHECK_ARRIVAL, WAIT)))
        if date := response.headers.get("Date"):
            self.clock_lead = parsedate_to_datetime(date).timestamp() - time.time()
        return dict(response.json())

    def judge_error(self, response: httpx2.Response, fix: str = "") -> Attempt:
        """The code decides, since an error comes with HTTP 200 as well as with 400."""
        code = code_of(response)
        if code is None and response.is_success:
            return failure("unknown", "The answer was not the service's", "", CHECK_ARRIVAL)
        if code is None:
            return self.api.by_status(response, "")
        cause = f"{self.app.service} answered with code {code}"
        words = str(response.json().get("msg", ""))
        words = self.api.quote(words.replace(self._token, "…") if self._token else words)
        if code in _STALE_TOKEN:
            self._good_until = 0
            return failure("not_sent", cause, words, "The next attempt gets a new token.", 0)
        if code in _TOO_FAST or response.status_code in (429, 503):
            wait = seconds_to_wait(response.headers.get("x-ogw-ratelimit-reset"))
            return failure("not_sent", cause, words, WAIT, wait)
        if code == _STILL_SENDING or response.is_server_error:
            return failure("unknown", cause, words, CHECK_ARRIVAL)
        fix = _FIXES.get(code) or fix or "Look the code up in the Open Platform's documentation."
        return failure("refused", cause, words, fix)

    def _take_token(self, response: httpx2.Response) -> Attempt:
        if code_of(response) != 0:
            return self.judge_error(response, _CHECK_APP)
        body = response.json()
        self._token = body["tenant_access_token"]
        self._good_until = time.time() + body["expire"] - _RENEW_EARLY
        return Attempt("sent")


def code_of(response: httpx2.Response) -> int | None:
    """0 for success, and None for an answer that is not Feishu's."""
    try:
        return int(response.json()["code"])
    except (ValueError, LookupError, TypeError):
        return None
