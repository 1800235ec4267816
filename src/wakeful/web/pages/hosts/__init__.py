"""This host, the fleet that it is in, and the devices that it is paired with."""

from starlette.responses import Response

from wakeful.web.forms import fields_of
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit, _


@page("/hosts", needs="status")
async def hosts(visit: Visit) -> View:
    fleet = await visit.ask("fleet status") if visit.may("fleet status") else None
    return View(
        "hosts/hosts.html",
        host=await visit.ask("status"),
        fleet=fleet if fleet and fleet.is_fleet else None,
    )


@page("/hosts/devices", needs="device list")
async def devices(visit: Visit) -> View:
    """A part of /hosts, loaded after it: a device that is down takes seconds to give up on."""
    return View("hosts/devices.html", devices=await visit.ask("device list", limit=1000))


@page("/hosts/invite", method="POST", needs="device invite")
async def invite(visit: Visit) -> View:
    invited = await visit.ask("device invite", **fields_of(visit, "device invite"))
    return View("hosts/invited.html", invited=invited)


@page("/hosts/devices/add", method="POST", needs="device add")
async def add(visit: Visit) -> Response:
    reply = await visit.ask("device add", **fields_of(visit, "device add"))
    return done(" ".join([_("Paired with {name}.", name=reply.device.name), *reply.warnings]))


@page("/hosts/devices/{id}/remove", method="POST", needs="device remove")
async def remove(visit: Visit) -> Response:
    reply = await visit.ask("device remove", id=visit.path["id"])
    return done(" ".join([_("Removed {name}.", name=reply.device.name), *reply.warnings]))
