"""Connecting a chat step by step, and one channel's listener and choices."""

from starlette.responses import Response

from wakeful.domain.chat_services import CHAT_SERVICES, ChatService, chat_service_of, say_rights
from wakeful.errors import WakefulError
from wakeful.web.page import PageRequest, View, _, done, page


@page("/settings/connect", needs="channel add")
async def choose(request: PageRequest) -> View:
    key = chosen if (chosen := request.param("service")) in CHAT_SERVICES else "telegram"
    return View("settings/connect.html", services=CHAT_SERVICES, key=key)


@page("/settings/connect", method="POST", needs="channel add")
async def connect(request: PageRequest) -> Response:
    if (service := CHAT_SERVICES.get(request.text("service"))) is None:
        raise WakefulError("input_invalid", "Choose at least one.")
    url, name = _url(request, service), request.text("name")
    try:
        reply = await request.perform("channel add", name=name, url=url, listen=True)
    except WakefulError as error:
        if error.code == "channel_exists":
            raise WakefulError(error.code, "That name is taken.", field="name") from None
        raise
    return done(go=f"/settings/channels/{reply.channel.name}")


@page("/settings/channels/{id}", needs="channel get")
async def channel(request: PageRequest) -> View:
    found = (await request.perform("channel get", name=request.id)).channel
    agents = {
        it.agent_id: it.name for it in (await request.perform("agent list", local=True)).items
    }
    sent = (await request.perform("delivery list", channel=found.name, status="sent")).items
    return View(
        "settings/channel.html",
        channel=found,
        service=chat_service_of(found.url),
        rights=say_rights(is_owners=found.own),
        agents=({found.agent: found.agent} if found.agent else {}) | agents,
        settings=(await request.perform("settings show")).settings,
        has_answered=any(it.kind == "reply" and it.run_id for it in sent),
    )


@page("/settings/channels/{id}/secrets", method="POST", needs="channel add")
async def replace_secrets(request: PageRequest) -> Response:
    old = (await request.perform("channel get", name=request.id)).channel
    if (service := chat_service_of(old.url)) is None:
        raise WakefulError("input_invalid", "Give this channel a new address instead.")
    await request.perform("channel add", name=old.name, url=_url(request, service), replace=True)
    return done(_("Saved"))


@page("/settings/channels/{id}/pair", method="POST", needs="channel pair")
async def pair(request: PageRequest) -> View:
    return View("settings/code.html", given=await request.perform("channel pair", name=request.id))


@page("/settings/channels/{id}", method="POST", needs="channel update")
async def update(request: PageRequest) -> Response:
    """An emptied field puts its choice back to the default."""
    old = (await request.perform("channel get", name=request.id)).channel
    given, own = request.fields_for("channel update"), request.text("_own")
    people = [it.strip() for it in request.text("allowFrom").splitlines() if it.strip()]
    kept = {
        "listen": "listen" in given,
        "allow-from": people,
        "own": own,
        "agent": "agent" in given,
        "quiet-hours": "quietHours" in given,
    }
    given |= {
        "name": old.name,
        "allowFrom": people if people and people != old.allow_from else None,
        "own": own == "yes",
        "notOwn": own == "no",
        "clear": [flag for flag, value in kept.items() if not value],
    }
    await request.perform("channel update", **given)
    return done(_("Saved"))


def _url(request: PageRequest, service: ChatService) -> str:
    answers = {it.key: request.text(it.key) for it in service.asks}
    return service.url(answers, request.text("server").strip())
