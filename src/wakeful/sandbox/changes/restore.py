"""Restores files to one side of a record, unless they have changed since the other side.

Each file is replaced in one step, and one that is right already is passed over. So a restore
that was cut off is finished by doing it again.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from wakeful.sandbox.changes import git, reasons
from wakeful.sandbox.changes.entries import Entry, alike, entry_of, identity, stamp_of
from wakeful.sandbox.changes.record import Record
from wakeful.sandbox.changes.snapshot import Folders, Snapshot, set_mode
from wakeful.sandbox.changes.store import Store

_BY_ERROR = {
    errno.ENOTEMPTY: reasons.NOT_EMPTY,
    errno.EEXIST: reasons.EDITED,
    errno.EISDIR: reasons.EDITED,
}
_BY_ERROR |= dict.fromkeys((errno.ENOENT, errno.ENOTDIR, errno.ELOOP), reasons.NO_FOLDER)


class _LeftAlone(Exception):
    """Raised with the reason that a path is not restored."""


class Restore:
    def __init__(self, store: Store, record: Record, side: int, now: Snapshot, temp: str) -> None:
        """`temp` is the name under which a file is written before it takes its place."""
        self._store, self._record, self._now, self._temp = store, record, now, temp
        self._twins, self._renames = record.twins[side], record.renames(side)
        self._wanted = {path: sides[side] for path, sides in record.sides.items()}
        self._expected = {path: sides[1 - side] for path, sides in record.sides.items()}
        self._resumes = record.is_half_restored
        self._written: dict[str, Entry] = {}
        self.restored: set[str] = set()
        self.left: dict[str, str] = {}
        """Why, by path: a code, or the system's own words."""

    def run(self) -> None:
        spared = self._spared_for_git()
        paths = sorted(self._wanted.keys() - spared)
        moves = {to: source for to, source in self._renames.items() if not {to, source} & spared}
        moved = {*moves, *moves.values()}
        due = [path for path in paths if path not in moved and self._is_due(path)]
        self._due, roots = set(due), self._record.area.roots
        with Folders(roots, lambda *_: True, 0o700) as self._folders:
            for path in reversed(due):
                self._try(self._clear, path)
            for path in due:
                self._try(self._make, path)
            for path, source in moves.items():
                self._try(partial(self._move_back, source), path)
            for path in reversed(due) if moves else ():
                if self.left.get(path) == reasons.NOT_EMPTY:
                    del self.left[path]
                    self._try(self._clear, path)
                    self._try(self._make, path)
        # Last, since to fill a folder changes its time, and its mode may forbid that.
        with Folders(roots, lambda *_: True) as self._folders:
            for path in reversed(paths):
                self._try(self._finish_folder, path)
        self.restored |= {
            path
            for path in due
            if path not in self.left and not alike(self._found(path), self._wanted[path])
        }

    def _found(self, path: str) -> Entry | None:
        return entry_of(self._now.rows.get(path))

    def _move_back(self, source: str, path: str) -> None:
        wanted = identity(self._wanted[path])
        if identity(self._found(path)) == wanted:
            return
        if identity(self._found(source)) != wanted:
            raise _LeftAlone(self._record.skipped[path])
        self._require_as(source, self._found(source))
        self._require_as(path, None)
        self._between(os.rename, source, path, os.path.basename(path))
        self.restored |= {source, path}

    def _between(self, act: Callable[..., None], source: str, beside: str, name: str) -> None:
        """Link or rename, for which both folders must be open and unlocked at once."""
        target = self._folders.find(beside)[0]
        with Folders(self._record.area.roots, lambda *_: True, 0o700) as second:
            folder, old_name = second.find(source)
            act(old_name, name, src_dir_fd=folder, dst_dir_fd=target)

    def _is_due(self, path: str) -> bool:
        found, wanted, expected = self._found(path), self._wanted[path], self._expected[path]
        if found is None and not self._now.would_list(path):
            self.left[path] = reasons.UNREADABLE
        elif wanted and expected and alike(wanted, expected):
            # Only its time changed, or its hard links. A later time stays.
            is_untouched = found and alike(found, expected) and found.mtime == expected.mtime
            is_linked = any(path in twins for twins in self._record.twins)
            is_relinked = is_linked and wanted.inode != expected.inode
            return bool(is_untouched and (wanted.mtime != expected.mtime or is_relinked))
        elif self._is_as(path, found, wanted):
            pass
        elif not (self._is_as(path, found, expected) or self._is_half_done(path)):
            self.left[path] = reasons.EDITED
        elif why := self._obstacle(path):
            self.left[path] = why
        else:
            return True
        return False

    def _is_as(self, path: str, found: Entry | None, other: Entry | None) -> bool:
        if alike(found, other):
            return True
        if not (found and other and found.is_file and other.is_file):
            return False
        place = git.locate(path, self._record.repositories)
        if not (place and place[1].endswith("index") and found.content and other.content):
            return False
        with suppress(OSError):
            one, two = (b"".join(self._store.content(it)) for it in (found.content, other.content))
            return git.staged(one) == git.staged(two)
        return False

    def _is_half_done(self, path: str) -> bool:
        """Whether it is as a restore that was cut off may have left it."""
        found, sides = self._found(path), [it for it in self._record.sides[path] if it]
        if not self._resumes:
            return False
        if found is None:
            return len({it.kind for it in sides}) == 2
        return found.is_folder and any(it.is_folder for it in sides)

    def _obstacle(self, path: str) -> str | None:
        """Why it cannot be restored, or not without losing for good what is there now."""
        found, wanted = self._found(path), self._wanted[path]
        if found and found.content is None and not (wanted and wanted.is_folder & found.is_folder):
            return self._now.skipped[path]
        if wanted and wanted.content is None and wanted.is_file:
            return self._record.skipped[path]
        if wanted and wanted.kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO):
            return reasons.SPECIAL
        return None

    def _spared_for_git(self) -> set[str]:
        repositories = self._record.repositories
        places = {path: it for path in self._wanted if (it := git.locate(path, repositories))}
        # It did not exist on the side that is wanted, so nothing else can need its objects.
        new = {it for it in repositories if self._wanted.get(f"{it}/objects", True) is None}
        moved = {
            repository
            for path, (repository, inner) in places.items()
            if git.is_a(git.POSITION, inner) and self._has_moved(path)
        }
        for path in self._now.rows if new else ():
            place = None if path.endswith(self._temp) else git.locate(path, new)
            if place and (path not in self._wanted or self._has_moved(path)):
                moved.add(place[0])
        spared = set()
        for path, (repository, inner) in places.items():
            if repository in new:
                is_spared = repository in moved
            elif git.is_a(git.OBJECT, inner):
                is_spared = self._wanted[path] is None
            else:
                is_spared = repository in moved and not git.is_a(git.CONFIGURATION, inner)
            if is_spared:
                spared.add(path)
                if repository in moved and not alike(self._found(path), self._wanted[path]):
                    self.left[repository] = reasons.GIT_MOVED
        return spared

    def _has_moved(self, path: str) -> bool:
        found = self._found(path)
        is_known = any(self._is_as(path, found, it) for it in self._record.sides[path])
        return not (is_known or self._is_half_done(path))

    def _try(self, step: Callable[[str], None], path: str) -> None:
        if path not in self.left:
            try:
                step(path)
            except _LeftAlone as why:
                self.left[path] = str(why)
            except NotImplementedError:  # A named pipe, on macOS before 13.
                self.left[path] = reasons.SPECIAL
            except OSError as error:
                self.left[path] = _BY_ERROR.get(error.errno or 0, error.strerror or str(error))

    def _clear(self, path: str) -> None:
        """Remove what is not wanted, or what a rename could not replace."""
        found, wanted = self._found(path), self._wanted[path]
        if found is None or (wanted and wanted.is_folder == found.is_folder):
            return
        if found.is_folder:
            self._remove_temp(self._folders.open(path))
            folder, name = self._folders.find(path)
            os.rmdir(name, dir_fd=folder)
        else:
            self._require_as(path, found)
            folder, name = self._folders.find(path)
            os.unlink(name, dir_fd=folder)

    def _make(self, path: str) -> None:
        found, wanted = self._found(path), self._wanted[path]
        if wanted is None or (found and found.is_folder and wanted.is_folder):
            return
        folder, name = self._folders.find(path)
        if wanted.is_folder:
            os.mkdir(name, 0o700, dir_fd=folder)
            if wanted.content is None:
                self._finish_folder(path)
                raise _LeftAlone(self._record.skipped[path])
            return
        self._remove_temp(folder)
        try:
            if not self._link_to_twin(path, wanted):
                self._write_temp(self._folders.find(path)[0], wanted)
            self._require_as(path, None if found and found.is_folder else found)
            # Never written in place: it may be a hard link to a file outside.
            folder, name = self._folders.find(path)
            os.replace(self._temp, name, src_dir_fd=folder, dst_dir_fd=folder)
            self._written[path] = Entry(*stamp_of(os.lstat(name, dir_fd=folder)), wanted.content)
        finally:
            self._remove_temp(self._folders.find(path)[0])

    def _write_temp(self, folder: int, wanted: Entry) -> None:
        assert wanted.content is not None
        if wanted.is_link:
            os.symlink(wanted.content, self._temp, dir_fd=folder)
        elif wanted.is_file:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(self._temp, flags, 0o600, dir_fd=folder), "wb") as temp:
                temp.writelines(self._store.content(wanted.content))
        else:
            os.mkfifo(self._temp, 0o600, dir_fd=folder)
        _set_details(folder, self._temp, wanted)

    def _link_to_twin(self, path: str, wanted: Entry) -> bool:
        for twin in self._twins.get(path, ()):
            there = self._written.get(twin) if twin in self._due else self._found(twin)
            if there and alike(there, wanted) and there.mtime == wanted.mtime:
                with suppress(OSError, _LeftAlone):
                    self._require_as(twin, there)
                    self._between(partial(os.link, follow_symlinks=False), twin, path, self._temp)
                    return True
        return False

    def _finish_folder(self, path: str) -> None:
        found, wanted, expected = self._found(path), self._wanted[path], self._expected[path]
        if not (wanted and wanted.is_folder):
            return
        if not ((there := self._folders.look(path)) and stat.S_ISDIR(there.st_mode)):
            return
        if found and found.is_folder and not self._resumes:
            if not alike(found, expected):
                wanted = found
            elif expected and found.mtime != expected.mtime:
                wanted = wanted._replace(mtime=found.mtime)
        if self._resumes:
            self._remove_temp(self._folders.open(path))
        if not alike(entry_of((*stamp_of(there), "")), wanted) or there.st_mtime_ns != wanted.mtime:
            # A folder that the run left as it was may be another user's.
            with suppress(*[PermissionError] * alike(*self._record.sides[path])):
                _set_details(*self._folders.find(path), wanted)

    def _require_as(self, path: str, known: Entry | None) -> None:
        """Someone may have saved it since the snapshot. Our own hard links move its ctime."""
        there = self._folders.look(path)
        if identity(Entry(*stamp_of(there), None) if there else None) != identity(known):
            raise _LeftAlone(reasons.EDITED)

    def _remove_temp(self, folder: int) -> None:
        with suppress(OSError):
            os.unlink(self._temp, dir_fd=folder)


def _set_details(folder: int, name: str, wanted: Entry) -> None:
    there = os.lstat(name, dir_fd=folder)
    mode = wanted.mode
    if (there.st_uid, there.st_gid) != (wanted.user, wanted.group):
        try:
            os.chown(name, wanted.user, wanted.group, dir_fd=folder, follow_symlinks=False)
        except PermissionError:  # Only root can give a file away.
            mode &= ~(stat.S_ISUID | stat.S_ISGID)
    if not wanted.is_link:
        set_mode(folder, name, mode)
    os.utime(name, ns=(there.st_atime_ns, wanted.mtime), dir_fd=folder, follow_symlinks=False)
