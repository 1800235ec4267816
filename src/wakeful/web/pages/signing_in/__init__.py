"""Signing in, by a one-time link or a token, and out."""

from starlette.responses import Response

from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError, msg
from wakeful.operations.callers import signing_in
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit


@page("/sign-in", public=True)
async def ask(visit: Visit) -> View:
    return View("signing_in/sign_in.html")


@page("/sign-in", method="POST", public=True)
async def sign_in(visit: Visit) -> Response:
    engine, link = visit.services[Engine], visit.text("link")
    try:
        if link:
            cookie = await signing_in.sign_in_by_link(engine, link)
        else:
            cookie = await signing_in.sign_in_by_token(engine, visit.text("token").strip())
    except WakefulError as error:
        if error.code != "unauthorized":
            raise
        if link:
            spent = msg("That link is used or expired. Run `wakeful open` for a new one.")
            raise WakefulError("link_spent", spent) from None
        wrong = msg("That token is wrong, expired or revoked.")
        raise WakefulError("token_refused", wrong, field="token") from None
    await signing_in.sign_out(engine, visit.cookie)
    response = done(key=visit.guard.key_for(cookie), go=visit.text("next") or "/")
    response.set_cookie(
        visit.guard.cookie_name(),
        cookie,
        max_age=int(signing_in.LIFETIME["cookie"].total_seconds()),
        httponly=True,
        samesite="lax",  # Strict would greet a link in an alert with the sign-in page.
        secure=visit.request.headers["origin"].startswith("https:"),
    )
    return response


@page("/sign-out", method="POST", public=True)
async def sign_out(visit: Visit) -> Response:
    if visit.caller:
        await signing_in.sign_out(visit.services[Engine], visit.cookie)
    response = done(go="/sign-in", key="")
    response.delete_cookie(visit.guard.cookie_name())
    return response
