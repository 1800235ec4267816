"""This host, the fleet that it is in, and the devices that it is paired with."""

from starlette.responses import Response

from wakeful.web.page import PageRequest, View, _, done, page


@page("/hosts", needs="status")
async def hosts(request: PageRequest) -> View:
    fleet = await request.perform("fleet status") if request.may("fleet status") else None
    host = await request.perform("status")
    return View("hosts/hosts.html", host=host, fleet=fleet if fleet and fleet.is_fleet else None)


@page("/hosts/devices", needs="device list")
async def devices(request: PageRequest) -> View:
    """A part of /hosts, loaded after it: a device that is down takes seconds to give up on."""
    return View("hosts/devices.html", devices=await request.perform("device list", limit=1000))


@page("/hosts/invite", method="POST", needs="device invite")
async def invite(request: PageRequest) -> View:
    invited = await request.perform("device invite", **request.fields_for("device invite"))
    return View("hosts/invited.html", invited=invited)


@page("/hosts/devices/add", method="POST", needs="device add")
async def add(request: PageRequest) -> Response:
    reply = await request.perform("device add", **request.fields_for("device add"))
    return done(" ".join([_("Paired with {name}.", name=reply.device.name), *reply.warnings]))


@page("/hosts/devices/{id}/remove", method="POST", needs="device remove")
async def remove(request: PageRequest) -> Response:
    reply = await request.perform("device remove", id=request.id)
    return done(" ".join([_("Removed {name}.", name=reply.device.name), *reply.warnings]))
