"""Homes that come to a fleet: new ones, restored ones, and those of another fleet."""

import pytest

from tests.support.fleet import Fleet
from tests.support.host import Refused, eventually

pytestmark = pytest.mark.network  # They start many hosts.


@pytest.fixture
def fleet(postgres, tmp_path):
    with Fleet(tmp_path, postgres.new_database()) as fleet:
        yield fleet


def point_at(host, database_url):
    host.configure(f'database_url = "{database_url}"\nfleet_takeover = "6s"')


def test_new_hosts_agree_on_one_key_and_cannot_replace_one_that_is_in_use(fleet):
    fleet.home("first").start().stop()
    hosts = fleet.start(*map(fleet.home, "abc"))
    assert len({(host.home / "fleet-key").read_text() for host in hosts}) == 1
    hosts[0].call("secret set", name="KEY", value="value")
    for host in hosts:
        host.stop()
    with pytest.raises(Refused, match="fleet_key_missing"):
        fleet.home("late").start()
    hosts[1].start()
    assert (fleet.hosts["late"].start().home / "secrets/KEY").read_text() == "value"


def test_a_backup_restores_the_fleet_and_keeps_later_files_aside(fleet, postgres, tmp_path):
    a, b = fleet.start(*map(fleet.home, "ab"))
    a.call("secret set", name="KEY", value="first-value")
    task = a.add(script='test "$KEY" = "$(echo first)-value"', secrets=["KEY"], host="b")
    a.data("backup", str(tmp_path / "backup.tar.gz"))
    a.call("secret set", name="KEY", value="later-value")
    restored = postgres.new_database()
    for host in (a, b):
        host.stop()
        point_at(host, restored)
    a.data("restore", str(tmp_path / "backup.tar.gz"))
    fleet.start(a, b)
    assert a.run_now(task)["result"]["status"] == "success"
    assert [it.read_text() for it in b.home.glob("replaced-*/secrets/KEY")] == ["later-value"]


def test_a_home_that_strays_into_another_fleet_loses_nothing(fleet, postgres):
    a, other = fleet.home("a"), fleet.home("other")
    point_at(other, elsewhere := postgres.new_database())
    fleet.start(a, other)
    for host in (a, other):
        host.call("secret set", name="KEY", value=f"from {host.name}")
    a.run_once(script="seq 500000")
    key, output = (a.home / "fleet-key").read_text(), [*a.home.glob("output/*/*/*")]
    a.stop()
    point_at(a, elsewhere)
    a.start()
    eventually(lambda: "replaced-" in "".join(other.call("status")["warnings"]))
    [aside] = a.home.glob("replaced-*")
    assert (aside / "secrets/KEY").read_text() == "from a"
    assert (aside / output[0].relative_to(a.home)).exists()
    assert [it.read_text() for it in a.home.glob("fleet-key.replaced-*")] == [key]
