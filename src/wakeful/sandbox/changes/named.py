"""Finds the files that a command names, and those that configure git."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from string import Template

from wakeful.sandbox.policy import lineage, links_to
from wakeful.sandbox.repository import git_folder, small_text

_OUTPUT = re.compile(r"(>+\s*|\btee\s+(-a\s+)?)[\w./~$-]+")
_WORD = re.compile(r"""[^\s'"`;&|<>()=,:]+""")
_GIT_PATH = re.compile(r"^\s*(?:hookspath|path|fsmonitor)\s*=\s*\"?([^\"\n]+)", re.I | re.M)
_IMPLIED = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
_MOST_MATCHES = 1000


def words_of(line: str) -> set[str]:
    """Split a line as the shell does, and also within quotes, which may hold another command."""
    line = _OUTPUT.sub(" ", line)
    words = set(_WORD.findall(line))
    with suppress(ValueError):
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words.update(lexer)
    return words


def named_files(words: Iterable[str], cwd: str, env: Mapping[str, str]) -> Iterator[str]:
    """Any word may be a file, a pattern, a program on PATH, a module, or a folder to `cd` to."""
    variables = {**env, "PWD": cwd}
    names = {os.path.expanduser(Template(word).safe_substitute(variables)) for word in words}
    names = {name for name in names if name and "\0" not in name}
    folders = {cwd, *filter(os.path.isdir, (os.path.join(cwd, name) for name in names))}
    on_path = [os.path.join(cwd, folder) for folder in env.get("PATH", "").split(os.pathsep)]
    for name in names:
        module = name.replace(".", "/")
        forms = (name, f"{module}.py", f"{module}/__main__.py", *_IMPLIED.get(name, ()))
        for folder in folders:
            yield from (os.path.join(folder, form) for form in forms)
            if glob.has_magic(name):
                matches = islice(glob.iglob(name, root_dir=folder), _MOST_MATCHES)
                yield from (os.path.join(folder, match) for match in matches)
        yield from (os.path.join(folder, name) for folder in on_path if "/" not in name)
    for folder in folders:
        yield from git_files(folder)


def git_files(folder: str) -> Iterator[str]:
    """The hooks and settings of each repository that the folder is in."""
    for top in lineage(os.path.realpath(folder)):
        yield os.path.join(top, ".git")
        is_bare = os.path.isfile(f"{top}/HEAD") and os.path.isdir(f"{top}/refs")
        own = git_folder(top)
        for store in filter(os.path.isdir, [own, top] if is_bare else [own]):
            yield f"{store}/commondir"
            common = os.path.join(store, small_text(f"{store}/commondir").strip())
            modules = glob.glob(f"{glob.escape(common)}/modules/*")
            for each in (store, common, *modules):
                yield from _configuration(each, top)


def _configuration(store: str, top: str) -> Iterator[str]:
    settings = [f"{store}/config", f"{store}/config.worktree"]
    named = [
        os.path.expanduser(it) for file in settings for it in _GIT_PATH.findall(small_text(file))
    ]
    more = [os.path.join(base, name.strip()) for name in named for base in (top, store)]
    for path in (*settings, f"{store}/hooks", *more):
        yield path
        with suppress(OSError, ValueError):
            yield from (f"{path}/{it}" for it in os.listdir(path) if not it.endswith(".sample"))


def with_links(paths: Iterable[str]) -> set[str]:
    """The real files that there are, and each link that leads to one."""
    return {real for path in set(paths) for real in _links_and_file(path)}


def _links_and_file(path: str) -> Iterator[str]:
    if not os.path.exists(path):
        return
    yield from links_to(path)
    if os.path.isfile(real := os.path.realpath(path)):
        yield real
