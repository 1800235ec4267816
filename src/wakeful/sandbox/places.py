"""The places that every confined run may read, those it is kept out of, and its tools' caches."""

import os
import pwd
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import wakeful
from wakeful.sandbox.policy import entries

_LINUX = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/proc"),
    # Not all of /sys: root could read a cloud machine's boot secrets in /sys/firmware.
    *("/sys/devices", "/sys/class", "/sys/bus", "/sys/block", "/sys/dev", "/sys/module"),
    *("/sys/fs/cgroup", "/sys/kernel/mm"),
    *("/nix/store", "/nix/var/nix/profiles", "/run/current-system", "/gnu/store", "/snap"),
    *("/home/linuxbrew/.linuxbrew", "/var/cache/fontconfig", "/var/lib/ca-certificates"),
    *("/var/lib/dpkg", "/var/lib/apt/lists", "/var/lib/rpm", "/var/lib/gems", "/var/lib/texmf"),
    *("/etc/resolv.conf", "/etc/localtime"),  # Often links into /run or /var.
)
_MACOS = (
    *("/usr", "/bin", "/sbin", "/etc", "/opt", "/nix/store", "/Applications"),
    # Not all of /System, which has the users' folders below /System/Volumes/Data.
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/Library/Fonts", "/Library/Preferences", "/var/db/timezone", "/var/db/dyld"),
    *("/var/select", "/etc/resolv.conf"),
)
SYSTEM = _MACOS if sys.platform == "darwin" else _LINUX
_SETTINGS = ("/etc", "/usr/local/etc", "/opt/homebrew/etc")
_APPLICATIONS = ("/opt", "/usr/src", "/usr/local", "/usr/local/src")
_CREDENTIALS = (
    *(".ssh", ".gnupg", ".password-store", ".netrc", ".git-credentials", ".pgpass", ".my.cnf"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".vault-token", ".terraform.d", ".pki"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".hermes", ".local/share/opencode"),
    *(".config/gh", ".config/glab-cli", ".config/gcloud", ".config/git/credentials"),
    ".config/opencode",
    *(".config/op", ".config/rclone", ".config/sops", ".config/containers/auth.json"),
    *(".cache/huggingface/token", ".local/share/keyrings", ".local/share/kwalletd"),
    *(".mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium"),
    *(".config/BraveSoftware", ".config/microsoft-edge", "snap/firefox", "snap/chromium"),
    *(".bash_history", ".zsh_history", ".Xauthority"),
    *("Library/Keychains", "Library/Cookies", "Library/Safari"),
    *("Library/Application Support/Google/Chrome", "Library/Application Support/Firefox"),
)
_RUN_AT_LOGIN = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshrc", ".zshenv", ".zprofile"),
    *(".gitconfig", ".config/git", ".config/fish", ".config/systemd", ".config/autostart"),
    *(".config/environment.d", ".local/bin", "Library/LaunchAgents"),
    # OpenCode loads code from both to renew a login, and the cache names its providers' hosts.
    *(".opencode", ".cache/opencode"),
)
HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
CACHES = {
    "XDG_CACHE_HOME": "",
    "XDG_STATE_HOME": "state",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GRADLE_USER_HOME": "gradle",
    "GH_CONFIG_DIR": "gh",  # It will not start if it cannot read its settings.
}


def credential_stores() -> list[str]:
    system = (f"/run/user/{os.getuid()}", "/run/secrets", "/run/credentials", "/dev")
    return [*_in_home(_CREDENTIALS), *map(os.path.realpath, system)]


def system_secrets() -> list[str]:
    """What this user could read in the system's folders, though it is no part of the system.

    That is settings which are not for every user, such as /etc/shadow for root, and applications
    that are private or keep a .env file.
    """
    found = [it for top in _SETTINGS for it in _private_below(os.path.realpath(top))]
    for entry in (it for top in _APPLICATIONS for it in entries(os.path.realpath(top))):
        if _is_private(entry) or os.path.isfile(f"{entry.path}/.env"):
            found.append(entry.path)
    # To close what the user cannot open anyway would only make each command slower.
    return [path for path in found if os.access(path, os.R_OK) or os.access(path, os.X_OK)]


def _private_below(folder: str) -> Iterator[str]:
    for entry in entries(folder):
        if _is_private(entry):
            yield entry.path
        elif entry.is_dir(follow_symlinks=False):
            yield from _private_below(entry.path)


def _is_private(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return not (entry.is_symlink() or entry.stat().st_mode & stat.S_IROTH)
    return False


def trusted_code() -> list[str]:
    """What the owner's login and Wakeful itself run unconfined."""
    return [*_in_home(_RUN_AT_LOGIN), *own_code()]


@cache
def own_code() -> list[str]:
    own = (
        *map(sysconfig.get_path, ("stdlib", "purelib")),
        *map(os.path.dirname, (sys.executable, wakeful.__file__)),
    )
    return list(map(os.path.realpath, own))


def user_homes() -> set[str]:
    """$HOME and the account's own home folder, which ssh goes by."""
    homes = {os.path.expanduser("~")}
    try:
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:  # A container may run as a user that has no name.
        homes.discard("~")
    return homes


def _in_home(names: tuple[str, ...]) -> list[str]:
    homes = map(os.path.realpath, user_homes())
    return [path for home in homes for path in _real_paths(home, names)]


def _real_paths(home: str, names: tuple[str, ...]) -> Iterator[str]:
    """Each run asks for all of them. What does not exist is no link, and so costs no call."""
    try:
        present = {name.lower() for name in os.listdir(home)}
    except OSError:  # It may still be searchable.
        present = {name.partition("/")[0].lower() for name in names}
    for name in names:
        path = os.path.join(home, name)
        yield os.path.realpath(path) if name.partition("/")[0].lower() in present else path
