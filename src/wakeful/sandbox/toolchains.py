"""Finding the installed programs that a confined run may use, with the files that they need."""

import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from wakeful.processes.environment import CERTIFICATES
from wakeful.sandbox.places import SYSTEM, own_code, user_homes
from wakeful.sandbox.policy import entries, is_within, lineage
from wakeful.sandbox.repository import small_text

_IN_HOME = (
    *(".pyenv", ".nvm", ".rustup", ".cargo/bin", ".rbenv", ".nodenv", ".goenv", ".asdf", ".volta"),
    *(".sdkman/candidates", ".bun/bin", ".deno/bin", ".ghcup", ".nix-profile", ".linuxbrew"),
    *(".local/bin", ".local/lib", ".local/pipx/venvs", ".local/pipx/shared", "go/bin"),
    *(".local/share/pipx/venvs", ".local/share/pipx/shared", ".local/share/fnm"),
    *(".local/share/uv/python", ".local/share/uv/tools"),
    *(".local/share/mise/installs", ".local/share/mise/shims"),
    *(".python-version", ".node-version", ".ruby-version", ".nvmrc", ".tool-versions"),
)
_GIT_SETTINGS = (".gitconfig", ".config/git/config")
_GIT_FILES = (".config/git/ignore", ".config/git/attributes")
_NAMED_BY_GIT = re.compile(
    r'^\s*(?:path|excludesfile|attributesfile)\s*=\s*"?([^"#;\n]*[^"#;\s])', re.I | re.M
)
_CARGO_SETTINGS = (".cargo/config.toml", ".cargo/config")
_PROGRAM_FOLDERS = ("bin", "sbin", "condabin", "shims", ".bin")
_BESIDE_BIN = ("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
# A folder that has one of these is all toolchain: conda, Homebrew, a JDK, Go, a version manager.
_MARKS = ("conda-meta", "Cellar", "lib/jvm.cfg", "pkg/tool", "shims")


class Found(NamedTuple):
    path: str
    """As tools spell it."""
    program: str = ""
    """What led to it, if that was not its own path."""


def toolchains(path: str) -> Iterator[Found]:
    """`path` is the task's PATH."""
    for home in user_homes():
        yield from (Found(os.path.join(home, name)) for name in _IN_HOME)
        yield from map(Found, _settings(home))
    yield from map(Found, filter(None, map(os.environ.get, CERTIFICATES)))
    yield from map(Found, (*own_code(), sys.executable))
    for python in (sys.executable, os.path.realpath(sys.executable)):
        yield from map(Found, installation(os.path.dirname(python)))
    for folder in filter(os.path.isabs, dict.fromkeys(path.split(os.pathsep))):
        yield from _on_path(os.path.normpath(folder))


def _settings(home: str) -> Iterator[str]:
    """Git and Cargo stop at a settings file that they can see and not read."""
    yield from (os.path.join(home, name) for name in _GIT_FILES)
    for file in (os.path.join(home, name) for name in _GIT_SETTINGS):
        yield file
        for name in _NAMED_BY_GIT.findall(small_text(file)):
            named = os.path.join(os.path.dirname(file), os.path.expanduser(name))
            if os.path.isfile(named):
                yield named
    for file in (os.path.join(home, name) for name in _CARGO_SETTINGS):
        if "token" not in small_text(file):
            yield file


def _on_path(folder: str) -> Iterator[Found]:
    real = os.path.realpath(folder)
    if is_within(real, *SYSTEM) and not is_within(real, "/usr/local"):
        yield Found(folder)
        return
    is_for_programs = os.path.basename(real) in _PROGRAM_FOLDERS
    if is_for_programs:  # A venv's python is a link too, so name the longest way that is taken.
        yield from (Found(it, f"{folder}/python") for it in (folder, *installation(real)))
    # Any other folder may be a project, or the home folder: only its programs are opened.
    for entry in entries(folder):
        if (entry.is_symlink() or not is_for_programs) and _is_program(entry.path):
            yield Found(entry.path)
            if entry.is_symlink():
                needed = installation(os.path.dirname(os.path.realpath(entry.path)))
                yield from (Found(it, entry.path) for it in needed)


def installation(programs: str) -> Iterator[str]:
    """What the programs in this folder need. A project with a `bin` keeps its other files."""
    packages = [it for it in lineage(programs) if os.path.basename(it) == "node_modules"]
    root = os.path.realpath(os.path.dirname(programs))
    if packages:
        yield packages[-1]
    elif os.path.basename(programs) not in _PROGRAM_FOLDERS:
        return
    elif _is_shared(root):
        yield programs
    elif any(os.path.exists(os.path.join(root, mark)) for mark in _MARKS):
        yield root
    else:
        yield programs
        is_venv = os.path.isfile(f"{root}/pyvenv.cfg")
        if is_venv or os.path.dirname(root) != "/":  # /var/lib is not for the sake of /var/bin.
            parts = (os.path.join(root, name) for name in _BESIDE_BIN)
            yield from (it for it in parts if is_within(os.path.realpath(it), root))
        if is_venv:
            yield from _base_python(os.path.join(programs, "python"))


def _base_python(python: str) -> Iterator[str]:
    folder = os.path.dirname(os.path.realpath(python))
    if _is_program(python) and not os.path.exists(f"{os.path.dirname(folder)}/pyvenv.cfg"):
        yield python
        yield from installation(folder)


def _is_shared(folder: str) -> bool:
    """Whether it is ~/.local, the home folder or one above, which hold all sorts."""
    homes = {it for home in user_homes() for it in (home, os.path.realpath(home))}
    return any(is_within(os.path.join(home, ".local"), folder) for home in homes)


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
