"""Secrets, tokens, and the address that other devices use."""

from starlette.responses import Response

from wakeful.errors import WakefulError
from wakeful.web.forms import fields_of
from wakeful.web.host_words import translated
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit, _

_CLEARABLE = {"publicUrl": "public-url", "transcriptionModel": "transcription-model"}


@page("/settings/secrets", needs="secret list")
async def secrets(visit: Visit) -> View:
    profile = visit.query.get("profile") or None
    return View(
        "settings/secrets.html",
        secrets=(await visit.ask("secret list", profile=profile, limit=500)).items,
        profiles=[it.name for it in (await visit.ask("profile list", limit=200)).items],
        profile=profile or "default",
    )


@page("/settings/tokens", needs="token list")
async def tokens(visit: Visit) -> View:
    agents = (await visit.ask("agent list", local=True)).items
    return View(
        "settings/tokens.html",
        listed=await visit.ask("token list", cursor=visit.query.get("cursor")),
        settings=(await visit.ask("settings show")).settings,
        agents={it.agent_id: it.name for it in agents},
        channels={it.name: it.name for it in (await visit.ask("channel list", limit=200)).items},
    )


@page("/settings/tokens", method="POST", needs="token create")
async def create_token(visit: Visit) -> View:
    given = fields_of(visit, "token create")
    if "scopes" not in given:
        raise WakefulError("input_invalid", "Choose at least one.", field="scopes")
    try:
        made = await visit.ask("token create", **given)
    except WakefulError as error:
        fields = {"token_exists": "name", "option_conflict": "agents"}
        error.field = fields.get(error.code, error.field)
        raise
    title = _("The token {name}", name=made.info.name)
    return View("settings/shown_once.html", title=title, secret=made.token, more=made.handover)


@page("/settings/one", method="POST", needs="settings update")
async def set_or_clear(visit: Visit) -> Response:
    """For a form with one setting, which is cleared by emptying it."""
    emptied = [name for key, name in _CLEARABLE.items() if key in visit.form]
    change = fields_of(visit, "settings update") or {"clear": emptied}
    warnings = (await visit.ask("settings update", **change)).warnings
    return done(" ".join(map(translated, warnings)) or _("Saved"))
