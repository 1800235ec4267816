"""Where messages go."""

from starlette.responses import Response

from wakeful.config.channels import NOWHERE
from wakeful.errors import WakefulError
from wakeful.web.forms import fields_of
from wakeful.web.host_words import translated
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit, _


@page("/settings/channels", needs="channel list")
async def channels(visit: Visit) -> View:
    listed = await visit.ask("channel list", limit=200)
    settings = (await visit.ask("settings show")).settings
    names = {it.name: it.name for it in listed.items}
    return View("settings/channels.html", channels=listed.items, names=names, settings=settings)


@page("/settings/channels", method="POST", needs="channel add")
async def add(visit: Visit) -> View | Response:
    known = {it.name: it.service for it in (await visit.ask("channel list", limit=200)).items}
    try:
        reply = await visit.ask("channel add", **fields_of(visit, "channel add"))
    except WakefulError as error:
        if error.code == "channel_exists":
            raise WakefulError(error.code, "That name is taken.", field="name") from None
        if error.code == "channel_invalid":
            error.field = error.field or "url"
        raise
    kept = known.get(reply.channel.name) == reply.channel.service  # It was shown when it was new.
    if reply.signing_secret is None or kept:
        return done(_("Saved"))
    title = _("The signing secret of {name}", name=reply.channel.name)
    return View("settings/shown_once.html", title=title, secret=reply.signing_secret, more=None)


@page("/settings/routes", method="POST", needs="settings update")
async def routes(visit: Visit) -> Response:
    """Only what was changed is written, as a variable may be what supplies the rest."""
    settings = (await visit.ask("settings show")).settings
    ticked, alerts = visit.form.getlist("defaultDeliver"), visit.text("alertChannel") or None
    change: dict[str, object] = {}
    if set(ticked) != set(visit.form.getlist("_before")):
        change["defaultDeliver"] = ticked or [NOWHERE]
    if alerts != settings.alert_channel:
        change |= {"alertChannel": alerts} if alerts else {"clear": ["alert-channel"]}
    warnings = (await visit.ask("settings update", **change)).warnings if change else []
    return done(" ".join(map(translated, warnings)) or _("Saved"))
