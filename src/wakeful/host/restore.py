"""Putting a backup in a home's place. All is checked and made ready before anything is moved."""

import asyncio
import gzip
import json
import os
import shutil
import tarfile
import zlib
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import tomlkit

from wakeful.config.home import Home, write_private
from wakeful.config.settings import parse_settings, read_config
from wakeful.domain.times import to_milliseconds
from wakeful.engine.transitions.restore import doubt_restored
from wakeful.errors import WakefulError, msg
from wakeful.host import state_files
from wakeful.host.backup import ARCHIVED, DUMP, MANIFEST, SQLITE, kept_in
from wakeful.ledger import connect, copies
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.schema import REVISION
from wakeful.sandbox.changes.journal import Journal


def restore(home: Home, archive: Path) -> dict[str, Any]:
    home.create()
    umask = os.umask(0o077)
    try:
        with (
            state_files.lock(home),
            TemporaryDirectory(dir=home.folder, prefix=".restore-") as folder,
        ):
            staged = Home(folder)
            about = _unpack(archive, Path(folder))
            url = _prepare_ledger(home, staged, about["ledger"])
            in_doubt = asyncio.run(_mark_in_doubt(staged, url))
            aside = _swap(Path(home.folder), Path(folder))
    finally:
        os.umask(umask)
    return {
        "takenAt": about["takenAt"],
        "setAside": aside,
        "inDoubt": in_doubt,
        "warnings": _consequences(in_doubt),
    }


def _unpack(archive: Path, folder: Path) -> dict[str, str]:
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                if not _belongs(member) or (content := tar.extractfile(member)) is None:
                    raise ValueError(f"it holds {member.name!r}")
                (path := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                    file.flush()
                    os.fsync(file.fileno())
                path.chmod(0o600 | member.mode & 0o100)
            while stream.read(1 << 20):  # The checksum comes last.
                pass
        if not (folder / MANIFEST).is_file():
            raise ValueError("it has no manifest")
        manifest = json.loads((folder / MANIFEST).read_bytes())
        about = {key: str(manifest[key]) for key in ("version", "revision", "takenAt", "ledger")}
        if about["ledger"] not in (SQLITE, DUMP) or not (folder / about["ledger"]).is_file():
            raise ValueError("it has no ledger")
    except (
        *(tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError),
        *(ValueError, LookupError, TypeError),
    ) as error:
        raise WakefulError(
            "backup_invalid",
            "{archive} is not a whole Wakeful backup ({error}). Nothing was changed. Use another.",
            archive=archive,
            error=error,
        ) from None
    if about["revision"] > REVISION:
        raise WakefulError(
            "ledger_too_new",
            "{archive} is from Wakeful {version}. Upgrade, then restore it.",
            archive=archive,
            version=about["version"],
        )
    return about


def _belongs(member: tarfile.TarInfo) -> bool:
    path = PurePosixPath(member.name)
    if not member.isreg() or path.is_absolute() or ".." in path.parts:
        return False
    return member.name in (MANIFEST, SQLITE, DUMP) or any(
        PurePosixPath("/", it).match(f"/{kept}")
        for it in (path, *path.parents)
        for kept in ARCHIVED
    )


def _prepare_ledger(home: Home, staged: Home, ledger: str) -> str | None:
    """Verify the backup's ledger, or load it into PostgreSQL and give that database's URL."""
    config = read_config(staged.config)
    named = parse_settings(config, "the backup's config.toml").database_url
    if ledger == SQLITE:
        if named is not None:
            message = msg("The backup is of SQLite. Unset WAKEFUL_DATABASE_URL to restore it.")
            raise WakefulError("config_invalid", message)
        copies.verify(staged.database)
        return None
    url = parse_settings(read_config(home.config), home.config).database_url or named
    if url is None:
        message = msg("The backup is of PostgreSQL. Put an empty database in database_url first.")
        raise WakefulError("config_invalid", message)
    copies.load_dump(staged.path(DUMP), url)
    if url != named:
        document = tomlkit.parse(config)
        document["database_url"] = url
        write_private(staged.config, tomlkit.dumps(document))
    return url


async def _mark_in_doubt(staged: Home, url: str | None) -> dict[str, int]:
    ledger, now = Ledger(staged.database, url), to_milliseconds(datetime.now(UTC))
    try:
        return await ledger.write(lambda tx: doubt_restored(tx, now))
    finally:
        await ledger.close()


def _swap(home: Path, staged: Path) -> str | None:
    """The ledger leaves first and comes last, so no host starts on a home that is half restored."""
    Journal(Home(str(home))).adopt(Journal(Home(str(staged))))
    old = [*home.glob(SQLITE), *home.glob(f"{SQLITE}-*"), *kept_in(home)]
    aside = (
        mkdtemp(dir=home, prefix=f"replaced-{datetime.now(UTC):%Y%m%d-%H%M%S}-") if old else None
    )
    for path in old:
        _move(path, home, Path(aside or ""))
    for path in (*kept_in(staged), *staged.glob(f"{SQLITE}-wal"), *staged.glob(SQLITE)):
        _move(path, staged, home)
    if (home / SQLITE).exists():
        connect.remember(str(home / SQLITE))
    return aside


def _move(path: Path, source: Path, target: Path) -> None:
    (moved := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
    path.rename(moved)


def _consequences(in_doubt: dict[str, int]) -> list[str]:
    fates = {
        "runs": "{n} unfinished run(s) become `interrupted`. `wakeful run retry` repeats one.",
        "messages": "{n} unsent message(s) become `unknown`, unless their channel drops "
        "duplicates.",
        "drafts": "{n} held draft(s) may have been sent since. Look before you approve them.",
        "goals": "{n} goal(s) are paused until `wakeful goal resume`.",
    }
    return [
        "All tasks are paused until `wakeful resume`, and slots since the backup are skipped.",
        "After that, watches and waiting events may bring news again that was handled since.",
        "What was said in a chat until now is not obeyed, and older buttons warn before they act.",
        "Tokens revoked since the backup work again. See `wakeful token list`.",
        *(msg(fate, n=in_doubt[kind]) for kind, fate in fates.items() if in_doubt[kind]),
    ]
