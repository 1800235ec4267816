"""One request: who is asking, in which language and zone, and their way to the operations."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from gettext import NullTranslations
from typing import Any
from zoneinfo import ZoneInfo

from starlette.datastructures import FormData, QueryParams
from starlette.requests import Request

from wakeful.domain.times import canonical_zone
from wakeful.engine.clock import Clock
from wakeful.errors import WakefulError
from wakeful.operations.callers.access import may_ever_call
from wakeful.operations.declare import OPERATIONS, Call
from wakeful.operations.perform import perform
from wakeful.services import Services
from wakeful.web import languages
from wakeful.web.guard import Guard


@dataclass
class Visit:
    request: Request
    services: Services
    folder: str
    """That of the page, whose stylesheet and script apply."""
    caller: Call | None = None
    """None on a public page, if nobody is signed in."""
    form: FormData = field(default_factory=FormData)

    @property
    def guard(self) -> Guard:
        return self.services[Guard]

    @property
    def cookie(self) -> str:
        return self.guard.cookie_of(self.request)

    @property
    def path(self) -> dict[str, str]:
        return self.request.path_params

    @property
    def query(self) -> QueryParams:
        return self.request.query_params

    @property
    def call(self) -> Call:
        if self.caller is None:
            raise WakefulError("unauthorized", "Sign in first.")
        return self.caller

    @cached_property
    def now(self) -> datetime:
        return self.services[Clock].now()

    @cached_property
    def language(self) -> str:
        chosen = self.request.cookies.get("wakeful_language", "")
        return languages.choose(f"{chosen},{self.request.headers.get('accept-language', '')}")

    @property
    def translations(self) -> NullTranslations:
        return languages.translations(self.language)

    @cached_property
    def zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(canonical_zone(self.request.cookies.get("wakeful_zone", "UTC")[:100]))
        except WakefulError:
            return ZoneInfo("UTC")

    def text(self, name: str) -> str:
        """A field of the posted form. Browsers send each line's end as CRLF."""
        return str(self.form.get(name, "")).replace("\r\n", "\n")

    def may(self, name: str) -> bool:
        """Whether to offer an operation. `ask` checks again, with its input."""
        operation, call = OPERATIONS.get(name), self.caller
        if operation is None or call is None:
            return False
        return may_ever_call(call, operation)

    async def ask(self, name: str, /, **fields: Any) -> Any:
        """Perform an operation as the visitor, in the visitor's zone. None is a field left out."""
        operation = OPERATIONS[name]
        given = {key: value for key, value in fields.items() if value is not None}
        if "origin" in operation.input.model_fields:
            given.setdefault("origin", {"zone": self.zone.key})
        return await perform(self.call, operation, given)

    async def maybe(self, name: str, /, **fields: Any) -> Any:
        """As `ask`, for a part of a page: None if it is gone, or not the visitor's to see."""
        try:
            return await self.ask(name, **fields)
        except WakefulError as error:
            if error.code == "forbidden" or error.code.endswith("_not_found"):
                return None
            raise


current: ContextVar[Visit] = ContextVar("visit")


def gettext(text: str) -> str:
    return text and current.get().translations.gettext(text)  # "" would find the catalog's header.


def _(text: str, /, **values: object) -> str:
    """Plain text in the reader's language, with `{names}` filled in."""
    return gettext(text).format(**values)
