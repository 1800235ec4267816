"""The home folder, and reading and writing files. The CLI imports this, so it must load quickly."""

import errno
import os

from wakeful.errors import WakefulError


class Home:
    def __init__(self, folder: str | None = None) -> None:
        self.folder = os.path.abspath(os.path.expanduser(folder or _default_folder()))
        self.config = self.path("config.toml")
        self.database = self.path("wakeful.db")
        self.address = self.path("host.json")
        self.token = self.path("token")
        self.lock = self.path("host.lock")
        self.log = self.path("host.log")

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    def create(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        # A folder that holds other things, such as /tmp, is not ours to close.
        if set(os.listdir(self.folder)) <= {"config.toml"}:
            os.chmod(self.folder, 0o700)

    def host_pid(self) -> int | None:
        """The process that holds the home's lock. Files that a killed host left do not count."""
        try:
            lock = os.open(self.lock, os.O_RDWR)
        except OSError:
            return None
        try:
            os.lockf(lock, os.F_TEST, 0)
        except OSError:
            return int(os.read(lock, 20) or 0) or None
        finally:
            os.close(lock)
        return None


def _default_folder() -> str:
    if chosen := os.environ.get("WAKEFUL_HOME"):
        return chosen
    from platformdirs import user_data_dir

    return user_data_dir("wakeful")


def write_private(path: str, text: str | bytes) -> None:
    """Replace a file in one step, so that a crash or a full disk leaves the old one whole."""
    from tempfile import mkstemp

    path = os.path.realpath(path)  # A config linked from a dotfiles folder stays linked.
    descriptor, temporary = mkstemp(dir=os.path.dirname(path), prefix=".draft-")
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise


def sync_folder(folder: os.PathLike[str]) -> None:
    """Flush a folder, so that the name of a new file in it survives a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Network disks may not offer it.
            raise
    finally:
        os.close(descriptor)


def read_start(source: str | int, name: str, most: int) -> str:
    """Read at most `most` characters from a path or a descriptor. Errors call it `name`."""
    try:
        with open(source, encoding="utf-8-sig", closefd=isinstance(source, str)) as file:
            return file.read(most)
    except OSError as error:
        raise WakefulError(
            "file_unreadable", "Cannot read {name}: {strerror}.", name=name, strerror=error.strerror
        ) from None
    except UnicodeError:
        raise WakefulError(
            "file_unreadable", "{name} is not UTF-8. Save it as UTF-8.", name=name
        ) from None
