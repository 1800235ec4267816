"""Where the fetch tool may go."""

import pytest

from tests.support.model_server import call
from tests.support.web_server import WebServer
from wakeful.runtimes.builtin.tool_child import addresses
from wakeful.runtimes.builtin.tool_child.fetch import fetch


def test_which_addresses_are_public():
    private = (
        "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 "
        "255.255.255.255 :: ::1 fe80::1 fe80::1%lo fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 "
        "::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"
    )
    public = "1.2.3.4 172.32.0.1 2606:4700::1 ::ffff:1.2.3.4 64:ff9b::102:304"
    assert [it for it in private.split() if addresses.is_public(it)] == []
    assert [it for it in public.split() if not addresses.is_public(it)] == []


def test_loopback_is_refused_however_it_is_spelt(use):
    with WebServer() as site:
        url = site.serve("/", "Hello")
        for name in ("127.0.0.1", "localhost", "2130706433"):
            told = use(call("fetch", url=url.replace("127.0.0.1", name)))
            assert "--allow-private-network" in told
        assert "--allow-private-network" in use(
            call("fetch", url=url), env={"http_proxy": site.url, "no_proxy": ""}
        )
        assert site.visits == []


def test_a_redirect_is_checked_too(monkeypatch):
    verdicts = iter([True, False])  # The first server stands in for a public one.
    monkeypatch.setattr(addresses, "is_public", lambda _: next(verdicts))
    monkeypatch.setenv("no_proxy", "*")
    with WebServer() as outer, WebServer() as inner:
        url = outer.serve("/", status=302, headers={"Location": inner.serve("/", "Hello")})
        with pytest.raises(ValueError, match="--allow-private-network"):
            list(fetch(url, private=False))
        assert (len(outer.visits), inner.visits) == (1, [])
