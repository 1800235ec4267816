"""Homes that exchange files through a real ledger, one step at a time and with no hosts."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from wakeful.config.channels import Channels
from wakeful.config.home import Home
from wakeful.engine.clock import Clock
from wakeful.errors import WakefulError
from wakeful.fleet.key import PROOF, Key
from wakeful.fleet.mirror import Mirror
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.schema import shared_files

pytestmark = pytest.mark.anyio
KEY = Key(bytes(32))
SKILL = "profiles/work/skills/notes"


class Place:
    def __init__(self, folder, ledger):
        self.folder, self.ledger = folder, ledger
        folder.mkdir()
        self.restart()

    def restart(self):
        home = Home(str(self.folder))
        routes = SimpleNamespace(channels=Channels(home, has_desktop=False))
        self.mirror = Mirror(KEY, home, self.ledger, Clock(), routes)

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def under(self, pattern):
        return {name: text for it in self.folder.glob(pattern) for name, text in files(it).items()}


def files(folder: Path):
    return {str(it.relative_to(folder)): it.read_text() for it in folder.rglob("*") if it.is_file()}


async def sync(*places):
    for place in places:
        await place.mirror.sync()


async def fill(ledger, rows=()):
    def write(tx):
        tx.connection.execute(shared_files.delete())
        for row in rows:
            tx.connection.execute(shared_files.insert(), row._asdict())
        if not rows:
            FleetTransaction(tx).files.put(PROOF, KEY.seal(PROOF, b""), Clock().now())

    await ledger.write(write)


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.new_database()


@pytest.fixture
async def homes(tmp_path, database):
    ledger = Ledger("", database)
    await fill(ledger)
    a, b = Place(tmp_path / "a", ledger), Place(tmp_path / "b", ledger)
    a.write("secrets/KEY", "first")
    await sync(a, b)
    yield a, b
    await ledger.close()


@pytest.fixture
async def linked(homes, tmp_path):
    """The person's own folder, which is a skill in the first home."""
    a, b = homes
    (own := tmp_path / "own").mkdir()
    a.write("profiles/work/persona.md", "Terse.")
    (a.folder / SKILL).parent.mkdir()
    (a.folder / SKILL).symlink_to(own)
    a.write(f"{SKILL}/SKILL.md", "How")
    a.write(f"{SKILL}/more.md", "More")
    await sync(a, b)
    return own


@pytest.mark.long
async def test_changes_and_deletions_reach_a_home_that_was_down(homes):
    a, b = homes
    a.write("secrets/GONE", "soon")
    await sync(a, b)
    (a.folder / "secrets/GONE").unlink()
    a.write("secrets/KEY", "second")
    b.write("secrets/NEW", "made while down")
    b.restart()
    await sync(a, b, a)
    assert a.under("secrets") == b.under("secrets") == {"KEY": "second", "NEW": "made while down"}
    assert b.mirror.troubles == []


async def test_of_two_edits_at_once_the_later_is_set_aside(homes):
    a, b = homes
    a.write("secrets/KEY", "from a")
    b.write("secrets/KEY", "from b")
    await sync(a, b, a)
    assert a.under("secrets") == b.under("secrets") == {"KEY": "from a"}
    assert b.under("replaced-*") == {"secrets/KEY": "from b"}
    assert "replaced-" in b.mirror.troubles[0]


async def test_a_ledger_from_a_backup_loses_no_later_edit(homes):
    a, b = homes
    backup = await a.ledger.read(lambda it: it.connection.execute(shared_files.select()).all())
    a.write("secrets/KEY", "rotated")
    await sync(a, b)
    await fill(a.ledger, backup)
    b.restart()
    await sync(b)
    assert b.under("secrets") == {"KEY": "first"}
    assert b.under("replaced-*") == {"secrets/KEY": "rotated"}


async def test_a_home_that_joins_another_fleet_loses_nothing(homes, tmp_path):
    a, _ = homes
    await fill(a.ledger)
    other = Place(tmp_path / "other", a.ledger)
    other.write("secrets/KEY", "theirs")
    await sync(other)
    a.restart()
    await sync(a)
    assert a.under("secrets") == {"KEY": "theirs"}
    assert a.under("replaced-*") == {"secrets/KEY": "first"}


async def test_a_wiped_folder_is_filled_again_and_empties_no_other_home(homes):
    a, b = homes
    shutil.rmtree(b.folder / "secrets")
    await sync(b, a)
    assert a.under("secrets") == b.under("secrets") == {"KEY": "first"}


async def test_deleting_a_profile_elsewhere_removes_only_the_link(homes, linked):
    a, b = homes
    a.write("profiles/work/skills/old/__pycache__/x.pyc", "")
    b.write("profiles/work/skills/old/x.py", "")
    await sync(b, a)
    shutil.rmtree(b.folder / "profiles/work")
    await sync(b, a)
    assert files(linked) == {"SKILL.md": "How", "more.md": "More"}
    assert not (a.folder / "profiles/work").exists()


async def test_a_file_deleted_from_a_linked_folder_is_set_aside(homes, linked):
    a, b = homes
    (b.folder / SKILL / "more.md").unlink()
    await sync(b, a)
    assert files(linked) == {"SKILL.md": "How"}
    assert a.under("replaced-*") == {f"{SKILL}/more.md": "More"}


async def test_a_link_that_leads_nowhere_or_in_a_circle_changes_nothing(homes, linked):
    a, b = homes
    linked.rename(linked.with_name("unmounted"))
    (a.folder / "profiles/work/up").symlink_to("..")
    (a.folder / "profiles/work/self").symlink_to("self")
    before = b.under("profiles")
    await sync(a, b)
    assert b.under("profiles") == before
    assert len(a.mirror.troubles) == 3


async def test_a_folder_can_become_a_file(homes):
    a, b = homes
    a.write(f"{SKILL}/docs/one", "1")
    await sync(a, b)
    shutil.rmtree(a.folder / SKILL / "docs")
    a.write(f"{SKILL}/docs", "All in one")
    await sync(a, b)
    (b.folder / "fleet-files.json").unlink()
    b.restart()
    await sync(b)
    assert b.under(SKILL) == {"docs": "All in one"}


async def test_a_damaged_channel_stays_in_its_home(homes):
    a, b = homes
    a.write("channels/team.json", "{")
    with pytest.raises(WakefulError, match="damaged"):
        await sync(a)
    await sync(b)
    assert b.under("channels") == {}
    assert "team.json" in a.mirror.troubles[0]
