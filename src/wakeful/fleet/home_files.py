"""The files of one home that its fleet shares: finding, writing and removing them with care."""

import logging
import os
import re
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from wakeful.config.home import write_private

log = logging.getLogger(__name__)

SHARED = (
    *("secrets", "channels", "profiles", "records"),
    *("sandbox/approved", "sandbox/data", "sandbox/leases"),
)
LARGEST_FILE = 32 * 1024 * 1024
_DEEPEST = 16
_UNSHARED = re.compile(r"\.draft-.*|\.git|__pycache__")

Stamp = list[int]
"""A file's mode, size, time and inode, one of which changes whenever it does."""


@dataclass
class Scan:
    stamps: dict[str, Stamp] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by file or folder. What is in such a folder is not known to be gone."""
    tops: list[str] = field(default_factory=list)
    """Those of SHARED that exist."""


class HomeFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.aside: Path | None = None

    def scan(self) -> Scan:
        scan = Scan()
        for top in SHARED:
            self._look_at(top, scan, within=())
        scan.tops = [top for top in SHARED if (self.folder / top).is_dir()]
        return scan

    def write(self, path: str, content: bytes, *, executable: bool, known: Stamp | None) -> Stamp:
        """`known` is the stamp of a version that the fleet has had. Any other is set aside."""
        target = self.folder / path
        if target.is_dir() or (self._is_unknown(path, known) and target.read_bytes() != content):
            self.set_aside(target)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(str(target), content)
        target.chmod(0o700 if executable else 0o600)
        return _stamp(target.stat())

    def remove(self, known: dict[str, Stamp | None], staying: Collection[str]) -> None:
        """Of a folder that is linked from elsewhere, only the link is ours to remove."""
        for path, stamp in known.items():
            if not (target := self.folder / path).is_file():
                continue
            links = [str(it) for it in _folders_of(path) if (self.folder / it).is_symlink()]
            if spent := [it for it in links if not any(is_in(other, [it]) for other in staying)]:
                (self.folder / spent[-1]).unlink()
            elif links or self._is_unknown(path, stamp):
                self.set_aside(target)
            else:
                target.unlink()
            self._remove_empty(path)

    def set_aside(self, target: Path) -> None:
        if self.aside is None or not self.aside.exists():
            self.aside = Path(mkdtemp(dir=self.folder, prefix="replaced-"))
        kept = self.aside / target.relative_to(self.folder)
        kept.parent.mkdir(parents=True, exist_ok=True)
        while os.path.lexists(kept):
            kept = kept.with_name(f"{kept.name}~")
        shutil.move(target, kept)
        log.warning("%s differed from what the fleet has, and is now %s", target, kept)

    def _is_unknown(self, path: str, known: Stamp | None) -> bool:
        return (target := self.folder / path).is_file() and _stamp(target.stat()) != known

    def _remove_empty(self, path: str) -> None:
        """A profile or a skill is gone only once its folder is."""
        for folder in (self.folder / it for it in _folders_of(path)):
            with suppress(OSError):
                if not folder.is_symlink() and {*os.listdir(folder)} <= {"skills", "__pycache__"}:
                    shutil.rmtree(folder / "__pycache__", ignore_errors=True)
                    with suppress(FileNotFoundError):
                        (folder / "skills").rmdir()
                    folder.rmdir()

    def _look_at(self, path: str, scan: Scan, within: tuple[os.stat_result, ...]) -> None:
        whole = f"{self.folder}/{path}"
        try:
            if why := _unfit(whole, found := os.stat(whole), within):
                scan.left_out[path] = why
            elif stat.S_ISDIR(found.st_mode):
                for name in os.listdir(whole):
                    if not _UNSHARED.fullmatch(name):
                        self._look_at(f"{path}/{name}", scan, (*within, found))
            else:
                scan.stamps[path] = _stamp(found)
        except OSError:
            if os.path.lexists(whole):  # Such as a link to a disk that is not mounted.
                scan.left_out[path] = "cannot be read"


def is_in(path: str, folders: Collection[str]) -> bool:
    """Or is one of them."""
    return f"{path}/".startswith(tuple(f"{it}/" for it in folders))


def is_shared(path: str) -> bool:
    return is_in(path, SHARED) and ".." not in path.split("/")


def _folders_of(path: str) -> list[Path]:
    """From the innermost, and short of the home's own."""
    return list(Path(path).parents[:-2])


def _unfit(path: str, found: os.stat_result, within: tuple[os.stat_result, ...]) -> str | None:
    if stat.S_ISDIR(found.st_mode):
        endless = len(within) >= _DEEPEST or any(os.path.samestat(found, it) for it in within)
        return "is nested too deep" if endless else None
    if found.st_size > LARGEST_FILE:
        return f"is over {LARGEST_FILE >> 20} MiB"
    readable = stat.S_ISREG(found.st_mode) and os.access(path, os.R_OK)
    return None if readable and path.isprintable() else "cannot be read"


def _stamp(found: os.stat_result) -> Stamp:
    return [found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino]
