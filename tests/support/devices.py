"""Pairing two real hosts."""

import pytest

from tests.support.host import Refused

LOOPBACK = {"bind": "127.0.0.1"}


def pair(server, laptop, **where):
    """Each knows the other by these two names."""
    invitation = server.call("device invite", name="laptop", **where)["invitation"]
    return laptop.call("device add", invitation=invitation, name="server", **where)["device"]


def open_agent(server, laptop, **choices):
    """The id on the server and the id on the laptop of an agent in the server's workspace."""
    own = server.call("agent create", workspace=str(server.workspace), **choices)["agent"]
    server.call("agent open", id=own["agentId"])
    [seen] = [it for it in remote_agents(laptop) if it["workspace"] == own["workspace"]]
    return own["agentId"], seen["agentId"]


def remote_agents(host):
    return [it for it in host.call("agent list", limit=1000)["items"] if not it["isLocal"]]


def said(host, session):
    return [it["text"] for it in host.call("session get", id=session)["items"]]


def refusal(host, operation, **fields):
    with pytest.raises(Refused) as raised:
        host.call(operation, **fields)
    return raised.value
