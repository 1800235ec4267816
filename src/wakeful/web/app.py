"""Handles each browser request: checks it, finds the caller, calls the page and renders it."""

import asyncio
import logging
import pkgutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.operations.callers.access import require_callable
from wakeful.operations.catalog import all_operations
from wakeful.operations.declare import OPERATIONS
from wakeful.services import Services
from wakeful.web import guard, pages
from wakeful.web.formats import for_form, translated
from wakeful.web.page import PAGES, Page, PageRequest, View, current_request, done, page
from wakeful.web.rendering import ASSETS, compile_templates, render, takes_gzip

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 200
_KEEP_ALIVE, _BETWEEN_EVENTS = 25.0, 0.15
_MOST_NAMED = 100
_WRONG_HOST = "Wakeful does not answer to this name. Use its address, or set public_url."
_STATUS = {"forbidden": 403, "origin_refused": 403, "internal_error": 500}
_RETRY_WITH_KEY = (
    '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    f'<script src="{ASSETS["enter.js"].url}"></script>'
    "<noscript>The Task Center needs JavaScript.</noscript>"
)


def create_app(services: Services, is_local: Callable[[Request], bool]) -> ASGIApp:
    all_operations()  # A page may call any of them.
    for found in pkgutil.walk_packages(pages.__path__, f"{pages.__name__}."):
        import_module(found.name)
    # A run's start changes threads many times, and would wait 5 ms at each for a page to render.
    # It is set only now, as it costs a burst of runs some CPU and speeds up nothing else.
    sys.setswitchinterval(0.0002)
    compile_templates()
    refreshing = asyncio.Lock()

    async def serve(page: Page, http: Request) -> Response:
        if services[guard.Guard].is_our_host(http):
            request = PageRequest(http, services, page.folder)
            current_request.set(request)
            # Behind a proxy on this machine every peer is local, but the name is not.
            local = is_local(http) and guard.host_name(http) in guard.LOOPBACK_NAMES
            # However many tabs follow a busy host, they take turns, and leave a ledger reader free.
            async with refreshing if "wakeful-refresh" in http.headers else nullcontext():
                response = await _answer(page, request, same_machine=local)
        else:
            response = PlainTextResponse(_WRONG_HOST, 421)
        for name, value in guard.HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    ours = [
        Page("/static/{name:path}", "GET", _asset, None, True, 0),
        *sorted(PAGES, key=lambda it: it.path.count("{")),
        Page("/{anything:path}", "GET", _not_found, None, True, 0),
    ]
    return Router([Route(it.path, partial(serve, it), methods=[it.method]) for it in ours])


async def _answer(page: Page, request: PageRequest, *, same_machine: bool) -> Response:
    if _comes_without_key(page, request):
        return HTMLResponse(_RETRY_WITH_KEY)
    try:
        await _authorize(page, request, same_machine=same_machine)
        answer = await page.handler(request)
        return await render(answer) if isinstance(answer, View) else answer
    except WakefulError as error:
        return await _error_response(request, error)
    except ClientDisconnect:
        return Response(status_code=400)
    except HTTPException:
        raise
    except Exception:
        log.exception("%s failed", page.path)  # Not the address, which may hold a secret.
        message = msg("Wakeful itself failed. See `wakeful host logs`.")
        return await _error_response(request, WakefulError("internal_error", message))
    finally:
        await request.form.close()


def _comes_without_key(page: Page, request: PageRequest) -> bool:
    """Whether a browser that may be signed in has followed a link, which carries no header."""
    http = request.http
    return (
        page.method == "GET"
        and not page.public
        and bool(request.cookie)
        and "wakeful-key" not in http.headers
        and not request.guard.has_key(http)
    )


async def _authorize(page: Page, request: PageRequest, *, same_machine: bool) -> None:
    http = request.http
    if page.method == "POST":
        request.guard.require_our_origin(http)
    if request.cookie and request.guard.has_key(http):
        request.caller = await request.sign_ins.signed_in(request.cookie, same_machine=same_machine)
    if not page.public and request.caller is None:
        raise WakefulError("unauthorized", "Sign in first.")
    if page.needs and not request.may(page.needs):
        if request.caller and page.needs in OPERATIONS:  # Its refusal names the needed scope.
            require_callable(request.caller, OPERATIONS[page.needs])
        raise WakefulError("forbidden", "The token that you signed in with does not reach this.")
    if page.method == "POST":
        size = int(http.headers.get("content-length", 0))
        if size > page.largest or "transfer-encoding" in http.headers:
            message = msg("A form may hold {n} MiB at most.", n=page.largest >> 20)
            raise WakefulError("request_too_large", message)
        request.form = await http.form(max_part_size=page.largest)


async def _error_response(request: PageRequest, error: WakefulError) -> Response:
    http = request.http
    status = 404 if error.code.endswith("_not_found") else _STATUS.get(error.code, 400)
    status = 503 if isinstance(error, LedgerFault) else status
    if "wakeful-key" in http.headers and not _wants_a_page(http):
        # Our own script asked. A refusal is an ordinary answer to it, and no error in its console.
        failure = {"success": False, "code": error.code, **for_form(error)}
        return JSONResponse(failure, 500 if status == 500 else 200)
    if error.code == "unauthorized" and http.method != "POST":
        wanted = f"{http.url.path}?{http.url.query}".removesuffix("?")
        query = f"?{urlencode({'next': wanted})}" * (wanted != "/")
        return RedirectResponse(f"/sign-in{query}", 303)
    status = 401 if error.code == "unauthorized" else status
    return await render(View("refused.html", http_status=status, error=error, status=status))


def _wants_a_page(http: Request) -> bool:
    return http.method != "POST" and "text/html" in http.headers.get("accept", "")


async def _asset(request: PageRequest) -> Response:
    if asset := ASSETS.get(request.path["name"]):
        return asset.response(packed=takes_gzip(request.http))
    raise HTTPException(404)


async def _not_found(request: PageRequest) -> Response:
    if not _wants_a_page(request.http):
        raise HTTPException(404)  # A program gets the API's answer.
    raise WakefulError("route_not_found", "There is no page at this address.")


@page("/do/{operation:path}", method="POST")
async def perform_form(request: PageRequest) -> Response:
    """Perform any operation from a form: POST /do/task/stop performs `task stop`.

    With `_each` fields it is done once for each, as the `id`, and a refusal stops no other.
    With `_warn`, the reply's warnings are shown in place of the form's own message.
    """
    name = request.path["operation"].replace("/", " ")
    if name not in OPERATIONS or name == "open":  # A link would let a sign-in outlive its term.
        raise WakefulError("route_not_found", "No form can ask for {name!r}.", name=name)
    fields, ids = request.fields_for(name), request.form.getlist("_each")
    if not ids:
        reply = await request.perform(name, **fields)
        data = reply.model_dump(mode="json")
        if request.text("_warn") and (warnings := getattr(reply, "warnings", None)):
            return done(" ".join(map(translated, warnings)), tone="warn", data=data)
        return done(data=data)
    if len(ids) > _MOST_AT_ONCE:
        raise WakefulError("input_invalid", "Choose {n} at most.", n=_MOST_AT_ONCE)
    refusals = []
    for each in ids:
        try:
            await request.perform(name, **fields | {"id": each})
        except WakefulError as error:
            refusals.append(error)
    if refusals:
        first, n = refusals[0], len(ids) - len(refusals)
        raise WakefulError(
            first.code, "{n} of {all} done. {why}", n=n, all=len(ids), why=first.message
        )
    return done()


@page("/live")
async def live(request: PageRequest) -> Response:
    """The stream that tells a browser when to refresh. It carries ids, and never content."""
    headers = {"X-Accel-Buffering": "no"}  # Or nginx would hold the events back.
    return StreamingResponse(_changes(request), headers=headers, media_type="text/event-stream")


async def _changes(request: PageRequest) -> AsyncIterator[str]:
    ledger = request.services[Ledger]
    with ledger.listening() as heard:
        yield "retry: 2000\n\n"
        while not ledger.dismissed:
            with suppress(TimeoutError):
                async with asyncio.timeout(_KEEP_ALIVE):
                    await heard.changed.wait()
            keys = set(heard.take())
            try:
                if not await request.sign_ins.signed_in(request.cookie, same_machine=False):
                    yield "data: signed-out\n\n"
                    return
            except WakefulError:
                return
            if request.call.is_limited or len(keys) > _MOST_NAMED:
                keys = {key.partition("_")[0] for key in keys}
            yield f"data: {' '.join(keys)}\n\n" if keys else ": still here\n\n"
            await asyncio.sleep(_BETWEEN_EVENTS)
