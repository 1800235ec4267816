"""Every browser request's way in: check it, find who is asking, call the page, and render it."""

import asyncio
import logging
import pkgutil
import sys
from collections.abc import Callable
from contextlib import nullcontext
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
)
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from wakeful.errors import WakefulError, msg
from wakeful.ledger.faults import LedgerFault
from wakeful.operations.callers.access import require_callable
from wakeful.operations.callers.signing_in import SignIns
from wakeful.operations.declare import OPERATIONS
from wakeful.services import Services
from wakeful.web import forms, guard, live, pages  # noqa: F401 (They declare pages.)
from wakeful.web.assets import ASSETS
from wakeful.web.host_words import for_form
from wakeful.web.page import PAGES, Page, View
from wakeful.web.rendering import compile_templates, render, takes_gzip
from wakeful.web.visit import Visit, current

log = logging.getLogger(__name__)

_WRONG_HOST = "Wakeful does not answer to this name. Use its address, or set public_url."
_STATUS = {"forbidden": 403, "origin_refused": 403, "internal_error": 500}
_DOORSTEP = (
    '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    f'<script src="{ASSETS["enter.js"].url}"></script>'
    "<noscript>The Task Center needs JavaScript.</noscript>"
)


def create_app(services: Services, is_local: Callable[[Request], bool]) -> ASGIApp:
    import_module("wakeful.operations.catalog")  # It declares every operation.
    for found in pkgutil.walk_packages(pages.__path__, f"{pages.__name__}."):
        import_module(found.name)
    # A run's start changes threads many times, and would wait 5 ms at each for a page to render.
    # It is set only now, as it costs a burst of runs some CPU and speeds up nothing else.
    sys.setswitchinterval(0.0002)
    compile_templates()
    refreshing = asyncio.Lock()

    async def serve(page: Page, request: Request) -> Response:
        if services[guard.Guard].is_our_host(request):
            visit = Visit(request, services, page.folder)
            current.set(visit)
            # Behind a proxy on this machine every peer is local, but the name is not.
            local = is_local(request) and guard.host_name(request) in guard.LOOPBACK_NAMES
            # However many tabs follow a busy host, they take turns, and leave it a reader.
            async with refreshing if "wakeful-refresh" in request.headers else nullcontext():
                response = await _answer(page, visit, same_machine=local)
        else:
            response = PlainTextResponse(_WRONG_HOST, 421)
        for name, value in guard.HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    ours = [
        Page("/static/{name:path}", "GET", _asset, None, True, 0),
        *sorted(PAGES, key=lambda it: it.path.count("{")),
        Page("/{anything:path}", "GET", _nowhere, None, True, 0),
    ]
    return Router([Route(it.path, partial(serve, it), methods=[it.method]) for it in ours])


async def _answer(page: Page, visit: Visit, *, same_machine: bool) -> Response:
    if _comes_without_key(page, visit):
        return HTMLResponse(_DOORSTEP)
    try:
        await _admit(page, visit, same_machine=same_machine)
        answer = await page.handler(visit)
        return await render(answer) if isinstance(answer, View) else answer
    except WakefulError as error:
        return await _refusal(visit, error)
    except ClientDisconnect:
        return Response(status_code=400)
    except HTTPException:
        raise
    except Exception:
        log.exception("%s failed", page.path)  # Not the address, which may hold a secret.
        message = msg("Wakeful itself failed. See `wakeful host logs`.")
        return await _refusal(visit, WakefulError("internal_error", message))
    finally:
        await visit.form.close()


def _comes_without_key(page: Page, visit: Visit) -> bool:
    """Whether a browser that may be signed in has followed a link, which carries no header."""
    request = visit.request
    return (
        page.method == "GET"
        and not page.public
        and bool(visit.cookie)
        and "wakeful-key" not in request.headers
        and not visit.guard.has_key(request)
    )


async def _admit(page: Page, visit: Visit, *, same_machine: bool) -> None:
    request = visit.request
    if page.method == "POST":
        visit.guard.require_our_origin(request)
    if visit.cookie and visit.guard.has_key(request):
        visit.caller = await visit.services[SignIns].signed_in(
            visit.cookie, same_machine=same_machine
        )
    if not page.public and visit.caller is None:
        raise WakefulError("unauthorized", "Sign in first.")
    if page.needs and not visit.may(page.needs):
        if visit.caller and page.needs in OPERATIONS:  # Its refusal names the scope that is needed.
            require_callable(visit.caller, OPERATIONS[page.needs])
        raise WakefulError(
            "forbidden", msg("The token that you signed in with does not reach this.")
        )
    if page.method == "POST":
        size = int(request.headers.get("content-length", 0))
        if size > page.largest or "transfer-encoding" in request.headers:
            message = msg("A form may hold {n} MiB at most.", n=page.largest >> 20)
            raise WakefulError("request_too_large", message)
        visit.form = await request.form(max_part_size=page.largest)


async def _refusal(visit: Visit, error: WakefulError) -> Response:
    request = visit.request
    status = 404 if error.code.endswith("_not_found") else _STATUS.get(error.code, 400)
    status = 503 if isinstance(error, LedgerFault) else status
    if "wakeful-key" in request.headers and not _wants_a_page(request):
        # Our own script asked. A refusal is an ordinary answer to it, and no error in its console.
        return JSONResponse({"success": False, **for_form(error)}, 500 if status == 500 else 200)
    if error.code == "unauthorized" and request.method != "POST":
        wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
        query = f"?{urlencode({'next': wanted})}" * (wanted != "/")
        return RedirectResponse(f"/sign-in{query}", 303)
    status = 401 if error.code == "unauthorized" else status
    return await render(View("refused.html", http_status=status, error=error, status=status))


def _wants_a_page(request: Request) -> bool:
    return request.method != "POST" and "text/html" in request.headers.get("accept", "")


async def _asset(visit: Visit) -> Response:
    if asset := ASSETS.get(visit.path["name"]):
        return asset.response(packed=takes_gzip(visit.request))
    raise HTTPException(404)


async def _nowhere(visit: Visit) -> Response:
    if not _wants_a_page(visit.request):
        raise HTTPException(404)  # A program gets the API's answer.
    raise WakefulError("route_not_found", msg("There is no page at this address."))
