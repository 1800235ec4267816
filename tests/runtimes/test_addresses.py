"""Which private addresses the fetch tool may connect to."""

import socket

import pytest

from tests.support.model_server import call
from tests.support.web_server import WebServer
from wakeful.domain.hosts import is_public
from wakeful.sandbox.guard import Refused, guarded, require_permitted
from wakeful.sandbox.network.reach import Reach


def test_which_addresses_are_public():
    private = (
        "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 "
        "255.255.255.255 :: ::1 fe80::1 fe80::1%lo fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 "
        "::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"
    )
    public = "1.2.3.4 172.32.0.1 2606:4700::1 ::ffff:1.2.3.4 64:ff9b::102:304"
    assert [it for it in private.split() if is_public(it)] == []
    assert [it for it in public.split() if not is_public(it)] == []


@pytest.mark.parametrize("mode", ["workspace", pytest.param("full", marks=pytest.mark.long)])
def test_loopback_is_refused_however_it_is_spelt(rig, model, use, mode):
    with WebServer() as site:
        url, host = site.serve("/", "Hello"), site.url.removeprefix("http://")
        names = ("127.0.0.1", "localhost", "2130706433")
        first, *others = (call("fetch", url=url.replace("127.0.0.1", it)) for it in names)
        model.script(sum(others, first))
        run = rig.run(permission_mode=mode, allow_host=["*"])
        assert [f"--allow-host {host}, or all" in it for it in run.said("tool")[:3]] == [True] * 3
        assert run.connections == {host: False}
        through_proxy = {"http_proxy": site.url, "no_proxy": ""}
        assert "--allow-private-network" in use(first, env=through_proxy, permission_mode=mode)
        assert site.visits == []


@pytest.mark.parametrize("mode", ["workspace", pytest.param("full", marks=pytest.mark.long)])
def test_a_granted_address_opens_no_other_by_a_redirect(rig, model, mode):
    with WebServer() as granted, WebServer() as other:
        away = granted.serve("/away", status=302, headers={"Location": other.serve("/", "Hidden")})
        by_name = granted.serve("/", "Hello").replace("127.0.0.1", "localhost")
        host, other_host = (it.url.removeprefix("http://") for it in (granted, other))
        model.script(call("fetch", url=by_name), call("fetch", url=away))
        run = rig.run(permission_mode=mode, allow_host=[host])
        assert run.said("tool")[0] == "Hello"
        assert f"--allow-host {other_host}" in run.said("tool")[1]
        assert (run.connections[host], run.connections[other_host], other.visits) == (
            True,
            False,
            [],
        )


def test_an_unlisted_name_is_never_looked_up(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("It was looked up"))
    reach = Reach(listed=("listed.test",), private=True)
    with pytest.raises(Refused, match=r"--allow-host data\.evil\.test\."):
        require_permitted(reach, "data.evil.test", 443)
    with pytest.raises(Refused), guarded(reach, "data.evil.test", 443):
        socket.create_connection(("data.evil.test", 443))
