"""The other tests here mean nothing unless the network is closed, and a cut really cuts."""

import socket

import pytest

from tests.support.namespaces import IP

pytestmark = pytest.mark.network


def test_machines_reach_each_other_until_cut_and_have_no_way_out(network):
    near, far = network.machine(), network.machine()
    routes = near.run(IP, "route").stdout.splitlines()
    assert [route.split()[0] for route in routes] == ["10.77.0.0/24"]
    with far.inside():
        server = socket.create_server((far.address, 0))
    with server, near.inside():
        socket.create_connection(server.getsockname(), 10).close()
        far.cut()
        with pytest.raises(TimeoutError):
            socket.create_connection(server.getsockname(), 0.2)
        far.heal()
        socket.create_connection(server.getsockname(), 10).close()
