"""Hosts that die, freeze or are cut off, and a database that restarts."""

import signal
from datetime import datetime

import psycopg
import pytest

from tests.support.fleet import Fleet, states
from tests.support.host import Refused, alive, eventually, pid_in

pytestmark = pytest.mark.network  # They wait for takeovers.

HELD = (
    "echo $WAKEFUL_RUN_ID >> witness; echo $$ > $WAKEFUL_RUN_ID; "
    "until [ -e go ]; do sleep 0.05; done; echo finished"
)


@pytest.fixture(scope="module")
def fleet(postgres, tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet"), postgres.new_database()) as fleet:
        with psycopg.connect(fleet.database_url, autocommit=True) as database:
            role = f"b_{database.info.dbname}"
            database.execute(f"CREATE ROLE {role} SUPERUSER LOGIN")
        fleet.home("a", 'host_labels = ["any"]\nmax_concurrent_runs = 1')
        b = fleet.home("b", 'host_labels = ["any"]\nmax_concurrent_runs = 1')
        b.env["WAKEFUL_DATABASE_URL"], b.role = fleet.database_url.replace("wakeful", role), role
        fleet.start(*fleet.hosts.values())
        yield fleet


@pytest.fixture
def hosts(fleet, tmp_path):
    a, b = fleet.hosts["a"], fleet.hosts["b"]
    a.workspace = b.workspace = tmp_path
    eventually(lambda: states(a)["a"] == states(a)["b"] == "up")
    yield a, b
    for task in a.call("task list", all=True)["items"]:
        a.call("task delete", id=task["id"])


def hold(caller, on, then="true"):
    """A run that is under way on that host, and its process."""
    run = caller.run_now(caller.add(f"on {on}", script=f"{HELD}; {then}", host=on), wait=False)
    return run, pid_in(caller.workspace / run["id"])


def fate(host, run):
    [run] = host.settled(run["taskId"])
    return run["status"], run["error"] and run["error"]["code"]


def witnessed(host):
    return sorted((host.workspace / "witness").read_text().split())


def test_a_killed_hosts_run_is_interrupted_and_the_rest_goes_on(hosts):
    a, b = hosts
    (kept, _), (lost, _) = hold(b, "a"), hold(b, "b")
    queued = b.run_now(b.add("queued", script=HELD), wait=False)
    ticking = b.add("ticking", message="tick", every="1s")
    b.kill()
    assert fate(a, lost) == ("failed", "interrupted")
    assert states(a) == {"a": "up", "b": "lost"}
    b.start()  # Which must leave a's run alone.
    (a.workspace / "go").touch()
    assert fate(b, kept) == fate(b, queued) == ("completed", None)
    assert witnessed(a) == sorted(run["id"] for run in (kept, lost, queued))
    rows = a.runs(ticking)
    first, last = rows[0]["scheduledAt"], rows[-1]["through"] or rows[-1]["scheduledAt"]
    seconds = (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()
    assert sum(row["count"] for row in rows) == seconds + 1


def test_a_frozen_host_loses_its_run_and_the_outbox_and_rejoins(hosts, receiver):
    sends = {it["name"]: it["sends"] for it in hosts[0].call("fleet status")["items"]}
    other, frozen = sorted(hosts, key=lambda host: sends[host.name])
    other.add_channel("hook", receiver)
    run, child = hold(other, frozen.name, then="exec sleep 600")
    frozen.process.send_signal(signal.SIGSTOP)
    (other.workspace / "go").touch()
    said = other.run_once("say", message="Hello", deliver=["hook"])
    assert fate(other, run) == ("failed", "interrupted")
    assert not alive(child)
    assert other.delivered(said, "sent")["attempts"] == 1
    frozen.process.send_signal(signal.SIGCONT)
    assert other.run_once("after", script="true", host=frozen.name)["status"] == "completed"
    assert (fate(frozen, run), frozen.log(run)) == (("failed", "interrupted"), [])


def test_a_host_that_is_cut_off_ends_its_run_before_it_is_declared_lost(hosts, fleet):
    a, b = hosts
    run, child = hold(a, "b")
    with psycopg.connect(fleet.database_url, autocommit=True) as database:
        database.execute(f"ALTER ROLE {b.role} NOLOGIN")
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [b.role]
        )
        assert fate(a, run) == ("failed", "interrupted")
        assert not alive(child)
        assert b.http("GET", "/healthz") == (503, {"status": "ledger_unavailable"})
        with pytest.raises(Refused, match="ledger_unavailable"):
            b.call("secret set", name="KEY", value="value")
        database.execute(f"ALTER ROLE {b.role} LOGIN")
    assert a.run_once("after", script="true", host="b")["status"] == "completed"


def test_runs_outlive_a_restart_of_the_database(hosts, postgres):
    a, b = hosts
    runs = [hold(a, name)[0] for name in "ab"]
    postgres.pg_ctl("restart", "--mode=fast")
    (a.workspace / "go").touch()
    assert [fate(b, run) for run in runs] == [("completed", None)] * 2
    assert witnessed(a) == sorted(run["id"] for run in runs)


def test_a_host_of_another_version_is_refused(hosts, fleet):
    a, _ = hosts
    a.process.send_signal(signal.SIGSTOP)  # Or it would put its card right.
    with psycopg.connect(fleet.database_url, autocommit=True) as database:
        database.execute(
            "UPDATE hosts SET card = card::jsonb || %s::jsonb WHERE name = 'a'",
            ['{"version": "99.0.0", "takeover": "1m"}'],
        )
    try:
        with pytest.raises(Refused, match=r"fleet_incompatible.*99\.0\.0"):
            fleet.home("new").start()
    finally:
        a.process.send_signal(signal.SIGCONT)


def test_a_copy_of_a_live_home_is_refused(fleet):
    copy = fleet.home("copy")
    (copy.home / "host-name").write_text("a")
    with pytest.raises(Refused, match="host_name_taken"):
        copy.start()


def test_a_host_without_the_extra_or_the_key_is_refused(fleet, tmp_path):
    plain = fleet.home("plain")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['procrastinate'] = None")
    plain.env["PYTHONPATH"] = str(tmp_path)
    with pytest.raises(Refused, match=r"install Wakeful with '.\[fleet\]'"):
        plain.start()
    with pytest.raises(Refused, match="fleet_key_wrong"):
        fleet.home("stranger", f'fleet_key = "{"x" * 32}"').start()


def test_a_host_never_falls_back_to_a_local_ledger(fleet, new_host, tmp_path):
    new_host.configure(f'database_url = "postgresql://wakeful@/x?host={tmp_path}"')
    with pytest.raises(Refused, match="ledger_unavailable"):
        new_host.start()
    b = fleet.hosts["b"]
    b.stop()
    del b.env["WAKEFUL_DATABASE_URL"]
    b.configure("")
    with pytest.raises(Refused, match="database_url_missing"):
        b.start()
    assert not any((it.home / "wakeful.db").exists() for it in (new_host, b))
    assert states(fleet.hosts["a"])["b"] == "stopped"
