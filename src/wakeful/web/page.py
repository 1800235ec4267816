"""What a page is: a handler, and what it may answer with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from starlette.responses import JSONResponse, Response

from wakeful.web.visit import Visit

LARGEST_FORM = 2 * 1024 * 1024


class View:
    """A template, as `folder/file.html`, with its variables. It is rendered off the event loop."""

    def __init__(self, template: str, /, *, http_status: int = 200, **context: Any) -> None:
        self.template, self.http_status, self.context = template, http_status, context


def done(message: str | None = None, *, go: str | None = None, **more: Any) -> Response:
    """Tell a form that it worked. The browser shows the message, and goes on or refreshes."""
    return JSONResponse({"success": True, "message": message, "go": go, **more})


Handler = Callable[[Visit], Awaitable[View | Response]]


@dataclass(frozen=True)
class Page:
    path: str
    method: str
    handler: Handler
    needs: str | None
    public: bool
    largest: int

    @property
    def folder(self) -> str:
        return self.handler.__module__.removeprefix("wakeful.web.pages.").partition(".")[0]


PAGES: list[Page] = []


def page(
    path: str,
    *,
    method: str = "GET",
    needs: str | None = None,
    public: bool = False,
    largest: int = LARGEST_FORM,
) -> Callable[[Handler], Handler]:
    """Declare a page, or with POST a form's handler. A GET must change nothing.

    `needs` is an operation: whoever may not call it is not offered the page. A `public` page is
    served with no sign-in, and so must check some secret of its own. `largest` is in bytes.
    """

    def declare(handler: Handler) -> Handler:
        PAGES.append(Page(path, method, handler, needs, public, largest))
        return handler

    return declare
