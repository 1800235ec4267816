"""Signing in, by a one-time link or a token, and out."""

from starlette.responses import Response

from wakeful.errors import WakefulError, msg
from wakeful.operations.callers.signing_in import LIFETIME
from wakeful.web.page import PageRequest, View, done, page


@page("/sign-in", public=True)
async def show(request: PageRequest) -> View:
    return View("signing_in/sign_in.html")


@page("/sign-in", method="POST", public=True)
async def sign_in(request: PageRequest) -> Response:
    sign_ins, link = request.sign_ins, request.text("link")
    try:
        if link:
            cookie = await sign_ins.sign_in_by_link(link)
        else:
            cookie = await sign_ins.sign_in_by_token(request.text("token").strip())
    except WakefulError as error:
        if error.code != "unauthorized":
            raise
        if link:
            spent = msg("That link is used or expired. Run `wakeful open` for a new one.")
            raise WakefulError("link_spent", spent) from None
        wrong = msg("That token is wrong, expired or revoked.")
        raise WakefulError("token_refused", wrong, field="token") from None
    await sign_ins.sign_out(request.cookie)
    response = done(key=request.guard.key_for(cookie), go=request.text("next") or "/")
    response.set_cookie(
        request.guard.cookie_name(),
        cookie,
        max_age=int(LIFETIME["cookie"].total_seconds()),
        httponly=True,
        samesite="lax",  # Strict would greet a link in an alert with the sign-in page.
        secure=request.http.headers["origin"].startswith("https:"),
    )
    return response


@page("/sign-out", method="POST", public=True)
async def sign_out(request: PageRequest) -> Response:
    if request.caller:
        await request.sign_ins.sign_out(request.cookie)
    response = done(go="/sign-in", key="")
    response.delete_cookie(request.guard.cookie_name())
    return response
