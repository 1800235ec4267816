"""Signing in, by a one-time link or a token, and out."""

from starlette.responses import Response

from wakeful.errors import WakefulError, msg
from wakeful.operations.callers.signing_in import LIFETIME, SignIns
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit


@page("/sign-in", public=True)
async def ask(visit: Visit) -> View:
    return View("signing_in/sign_in.html")


@page("/sign-in", method="POST", public=True)
async def sign_in(visit: Visit) -> Response:
    sign_ins, link = visit.services[SignIns], visit.text("link")
    try:
        if link:
            cookie = await sign_ins.sign_in_by_link(link)
        else:
            cookie = await sign_ins.sign_in_by_token(visit.text("token").strip())
    except WakefulError as error:
        if error.code != "unauthorized":
            raise
        if link:
            spent = msg("That link is used or expired. Run `wakeful open` for a new one.")
            raise WakefulError("link_spent", spent) from None
        wrong = msg("That token is wrong, expired or revoked.")
        raise WakefulError("token_refused", wrong, field="token") from None
    await sign_ins.sign_out(visit.cookie)
    response = done(key=visit.guard.key_for(cookie), go=visit.text("next") or "/")
    response.set_cookie(
        visit.guard.cookie_name(),
        cookie,
        max_age=int(LIFETIME["cookie"].total_seconds()),
        httponly=True,
        samesite="lax",  # Strict would greet a link in an alert with the sign-in page.
        secure=visit.request.headers["origin"].startswith("https:"),
    )
    return response


@page("/sign-out", method="POST", public=True)
async def sign_out(visit: Visit) -> Response:
    if visit.caller:
        await visit.services[SignIns].sign_out(visit.cookie)
    response = done(go="/sign-in", key="")
    response.delete_cookie(visit.guard.cookie_name())
    return response
