"""Connecting a model, on the first run and later."""

from typing import Any

from starlette.responses import Response

from wakeful.config.models import SUGGESTED_MODELS
from wakeful.errors import WakefulError, msg
from wakeful.web.forms import fields_of
from wakeful.web.host_words import translated
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit, _

_AT_FAULT = {
    **dict.fromkeys(("credential_missing", "key_required", "secret_invalid"), "key"),
    **dict.fromkeys(("offline", "model_not_configured"), "baseUrl"),
}


@page("/settings", needs="settings show")
async def models(visit: Visit) -> View:
    return View("settings/models.html", **await _choices(visit))


@page("/welcome", needs="model set")
async def welcome(visit: Visit) -> View:
    channels = await visit.maybe("channel list")
    has_channel = bool(channels and any(it.name != "desktop" for it in channels.items))
    return View("settings/welcome.html", has_channel=has_channel, **await _choices(visit))


@page("/settings/model", method="POST", needs="model set")
async def connect(visit: Visit) -> Response:
    given = fields_of(visit, "model set")
    provider = visit.text("_provider").strip()
    given["model"] = f"{provider}:{visit.text('model').strip().removeprefix(f'{provider}:')}"
    try:
        reply = await visit.ask("model set", **given)
    except WakefulError as error:
        field = _AT_FAULT.get(error.code) or error.field
        words = msg("Fill this in.") if error.code == "credential_missing" else error.message
        raise WakefulError(error.code, words, field=field) from None
    message = " ".join(map(translated, reply.warnings)) or _(
        "{model} answered", model=given["model"]
    )
    return done(message, go=visit.text("_back"))


@page("/settings/model/try", method="POST", needs="model try")
async def try_model(visit: Visit) -> Response:
    return done(_("{model} answered", model=(await visit.ask("model try")).model))


async def _choices(visit: Visit) -> dict[str, Any]:
    reply = await visit.ask("settings show")
    settings, providers = reply.settings, {it.name: it for it in reply.settings.providers}
    current, _colon, model = (settings.model or "").partition(":")
    with_key = (it.name for it in settings.providers if it.has_key)
    name = visit.query.get("provider") or current or next(with_key, next(iter(providers)))
    return {
        "settings": settings,
        "warnings": reply.warnings,
        "provider": providers.get(name),
        "suggested": model if name == current else SUGGESTED_MODELS.get(name, ""),
    }
