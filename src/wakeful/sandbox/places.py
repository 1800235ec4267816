"""The places that a confined run is kept out of, and those that its tools are pointed to."""

import os
import pwd
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache

import wakeful

_CREDENTIALS = (
    *(".ssh", ".gnupg", ".password-store", ".netrc", ".git-credentials", ".pgpass", ".my.cnf"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".vault-token", ".terraform.d", ".pki"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".hermes", ".local/share/opencode"),
    *(".config/gh", ".config/glab-cli", ".config/gcloud", ".config/git/credentials"),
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


def trusted_code() -> list[str]:
    """What the owner's login and Wakeful itself run unconfined."""
    return [*_in_home(_RUN_AT_LOGIN), *_own_code()]


@cache
def _own_code() -> list[str]:
    own = (
        *map(sysconfig.get_path, ("stdlib", "purelib")),
        *map(os.path.dirname, (sys.executable, wakeful.__file__)),
    )
    return list(map(os.path.realpath, own))


def _in_home(names: tuple[str, ...]) -> list[str]:
    """Under $HOME and the account's own home folder, which ssh goes by."""
    homes = {os.path.expanduser("~")}
    try:
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:  # A container may run as a user that has no name.
        homes.discard("~")
    return [path for home in map(os.path.realpath, homes) for path in _real_paths(home, names)]


def _real_paths(home: str, names: tuple[str, ...]) -> Iterator[str]:
    """Each run asks for all of them. What does not exist is no link, and so costs no call."""
    try:
        present = {name.lower() for name in os.listdir(home)}
    except OSError:  # It may still be searchable.
        present = {name.partition("/")[0].lower() for name in names}
    for name in names:
        path = os.path.join(home, name)
        yield os.path.realpath(path) if name.partition("/")[0].lower() in present else path
