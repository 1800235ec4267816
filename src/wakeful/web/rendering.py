"""Views into HTML, on one thread of their own, so that pages queue up and runs do not."""

import asyncio
import gzip
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from wakeful.web import formats, host_words, languages, markdown, navigation, schedules
from wakeful.web.assets import ASSETS
from wakeful.web.page import View
from wakeful.web.visit import current, gettext

_thread = ThreadPoolExecutor(1, "render")


def _gettext(text: str, /, **values: object) -> Markup:
    """As `_` in Python, but a value that is markup, such as a time, stays so."""
    return escape(gettext(text)).format(**values)


def _ngettext(one: str, many: str, n: int, /, **values: object) -> Markup:
    return escape(current.get().translations.ngettext(one, many, n)).format(n=f"{n:,}", **values)


def _pgettext(context: str, text: str, /, **values: object) -> Markup:
    return escape(current.get().translations.pgettext(context, text)).format(**values)


def _icon(name: str) -> Markup:
    use = Markup('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>')
    return use.format(ASSETS["vendor/icons.svg"].url, name)


def _here(**changes: object) -> str:
    """This page's address with some of its query changed, and from its first page."""
    visit = current.get()
    query = {**visit.query, "cursor": None, **changes}
    kept = urlencode({key: value for key, value in query.items() if value not in (None, "")})
    return f"{visit.request.url.path}?{kept}".removesuffix("?")


environment = Environment(
    loader=FileSystemLoader([languages.ROOT / "templates", languages.ROOT / "pages"]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
environment.globals |= {
    "_": _gettext,
    "_n": _ngettext,
    "_p": _pgettext,
    "icon": _icon,
    "here": _here,
    "keyed": lambda path: current.get().guard.keyed(current.get().request, path),
    "may": lambda operation: current.get().may(operation),
    "offered": lambda path: navigation.offered(current.get(), path),
    "sections": navigation.sections,
    "ASSETS": ASSETS,
    "LANGUAGES": languages.LANGUAGES,
    "STATUSES": formats.STATUSES,
}
environment.filters |= {
    it.__name__: it
    for it in (
        *(formats.when, formats.ago, formats.day, formats.clock, formats.day_and_time),
        *(formats.local, formats.duration, formats.money, formats.number),
        *(formats.word, formats.tone, formats.outcome, formats.caption),
        *(schedules.schedule, schedules.briefly, schedules.repeating),
        *(markdown.markdown, markdown.ticks, markdown.gist, markdown.marked),
        *(
            host_words.translated,
            host_words.told,
            host_words.problem,
            host_words.verdict,
            host_words.label,
        ),
    )
}


def compile_templates() -> None:
    """In the background and one by one, so that the first page waits only for its own."""
    waiting = environment.list_templates(["html"])

    def compile_next() -> None:
        environment.get_template(waiting.pop())
        if waiting:
            _thread.submit(compile_next)

    _thread.submit(compile_next)


def takes_gzip(request: Request) -> bool:
    return "gzip" in request.headers.get("accept-encoding", "")


async def render(view: View) -> Response:
    return await asyncio.get_running_loop().run_in_executor(
        _thread, copy_context().run, _render, view
    )


def _render(view: View) -> Response:
    visit = current.get()
    ui = environment.get_template("ui.html").module
    html = environment.get_template(view.template).render(view.context, visit=visit, ui=ui)
    body = html.encode(errors="replace")
    if not takes_gzip(visit.request):
        return HTMLResponse(body, view.http_status)
    return HTMLResponse(gzip.compress(body, 3), view.http_status, {"Content-Encoding": "gzip"})
