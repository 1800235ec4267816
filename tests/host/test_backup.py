"""Backups, restores and migrations."""

import io
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import anyio
import pytest
from alembic import command
from alembic.config import Config

from tests.support.world import open_world
from wakeful.config.home import Home
from wakeful.domain.delivery import Delivery
from wakeful.errors import WakefulError
from wakeful.host.backup import back_up
from wakeful.host.restore import restore
from wakeful.ledger import connect, copies
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.schema import REVISION

pytestmark = pytest.mark.anyio


@pytest.mark.long
def test_a_live_home_is_backed_up_and_restored(new_host, tmp_path):
    host, file = new_host.start(), str(tmp_path / "saved.tar.gz")
    host.run_once("before", script="true")
    host.call("secret set", name="KEY", value="old-value", onlyAt=["old.test"])
    baseline = host.home / "output/task_1/watch/baselines/a.json"
    baseline.parent.mkdir(parents=True)
    baseline.write_text("1")
    assert "It holds secrets" in host.cli("backup", file).stdout
    assert os.stat(file).st_mode & 0o777 == 0o600
    assert host.cli("backup", file, "--json").json["code"] == "file_exists"
    host.add("after", script="true")
    host.call("secret set", name="KEY", value="new-value", readable=True)
    baseline.unlink()
    assert host.cli("restore", file, "--json").json["code"] == "host_already_running"

    host.kill()
    said = host.cli("restore", file).stdout
    [aside] = host.home.glob("replaced-*")
    assert str(aside) in said
    assert "paused until `wakeful resume`" in said
    assert [(it / "secrets/KEY").read_text() for it in (host.home, aside)] == [
        "old-value",
        "new-value",
    ]
    assert baseline.read_text() == "1"
    with closing(sqlite3.connect(aside / "wakeful.db")) as replaced:
        assert replaced.execute("SELECT count(*) FROM tasks").fetchone() == (2,)
    assert [it["name"] for it in host.start().call("task list")["items"]] == ["before"]
    assert host.call("secret list")["items"][0]["onlyAt"] == ["old.test"]


async def test_nothing_that_may_have_happened_since_a_backup_happens_again(
    tmp_path, database_url, request
):
    file, now = tmp_path / "saved", datetime.now(UTC).replace(microsecond=0)
    async with open_world(tmp_path, database_url, now - timedelta(hours=3, minutes=30)) as world:
        world.configure("max_concurrent_runs = 1")
        world.runtime.holding = True
        hourly, other = await world.add(every="1h", missed="all"), await world.add("other")
        for task in (hourly, other):
            await world.call("task run-now", id=task)
        unsent = Delivery.queued("phone", "result", "Title", "Text", world.now)
        await world.engine.ledger.write(lambda tx: tx.deliveries.add(unsent))
        home = world.services[Home]
        back_up(home, database_url, file)
    url = None
    if database_url:
        with pytest.raises(WakefulError, match="createdb"):
            restore(home, file)
        url = request.getfixturevalue("postgres").new_database()
        Path(home.config).write_text(f'database_url = "{url}"')
    restored = await anyio.to_thread.run_sync(restore, home, file)
    assert restored["inDoubt"] == {"runs": 2, "messages": 1, "drafts": 0, "goals": 0}
    assert (url or "max_concurrent_runs") in Path(home.config).read_text()

    async with open_world(tmp_path, url, now + timedelta(minutes=1)) as world:
        await world.engine.recover()
        await world.call("resume")
        assert world.runtime.jobs == []
        stories = [it[6:] for task in (hourly, other) for it in await world.story(task)]
        assert stories == ["interrupted failed", "paused skipped x4", "interrupted failed"]
        assert (await world.call("delivery get", id=unsent.id))["delivery"]["status"] == "unknown"
        await world.live_for("1h")
        assert len(world.runtime.jobs) == 1


@pytest.mark.parametrize("flaw", ["cut", "flipped", "link", "../outside", "token", "secrets/../x"])
def test_a_bad_archive_changes_nothing(tmp_path, flaw):
    home, file = Home(str(tmp_path / "home")), tmp_path / "saved"
    home.create()
    anyio.run(Ledger(home.database).close)
    back_up(home, None, file)
    whole, before = file.read_bytes(), Path(home.database).read_bytes()
    if flaw in ("cut", "flipped"):
        file.write_bytes(whole[:-4] if flaw == "cut" else whole[:-8] + bytes(8))
    else:
        extra = tarfile.TarInfo("secrets/KEY" if flaw == "link" else flaw)
        if flaw == "link":
            extra.type, extra.linkname = tarfile.SYMTYPE, str(tmp_path)
        with tarfile.open(fileobj=io.BytesIO(whole)) as good, tarfile.open(file, "w:gz") as bad:
            for member in good:
                bad.addfile(member, good.extractfile(member))
            bad.addfile(extra)
    with pytest.raises(WakefulError, match="not a whole Wakeful backup"):
        restore(home, file)
    assert Path(home.database).read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["home", "saved"]


async def test_a_backup_precedes_a_migration(tmp_path, database_url):
    (home := Home(str(tmp_path / "home"))).create()
    url = database_url
    engine = connect.postgres_engine(url) if url else connect.sqlite_engine(home.database)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "wakeful.ledger:migrations")
        command.upgrade(config, "0001")
    engine.dispose()
    async with open_world(tmp_path, url):
        assert copies.revision(home.database, url) == REVISION
    with tarfile.open(home.path("backups", f"before-{REVISION}.tar.gz")) as saved:
        assert b'"revision": "0001"' in saved.extractfile("manifest.json").read()


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_newer_ledger_keeps_every_byte(tmp_path, journal):
    (live := tmp_path / "live").mkdir()
    with closing(sqlite3.connect(live / "db", isolation_level=None)) as newer:
        newer.execute(f"PRAGMA journal_mode={journal}")
        newer.execute("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
        killed = shutil.copytree(live, tmp_path / "killed")  # With its log not yet merged.
    before = {it: it.read_bytes() for it in killed.iterdir() if not it.name.endswith("-shm")}
    for opening in (Ledger, partial(copies.revision, url=None)):
        with pytest.raises(WakefulError, match="newer Wakeful"):
            opening(str(killed / "db"))
    assert {it: it.read_bytes() for it in before} == before
