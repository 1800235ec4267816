"""The hosts of a folder's git remotes. Git is not run, since a repository can configure it."""

import os
import re
from dataclasses import dataclass, field

from wakeful.config.home import Home
from wakeful.domain.host_names import MOST_NAMED, public_host
from wakeful.sandbox.changes.held import with_links
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.policy import is_within
from wakeful.sandbox.repository import checkout_around, git_folder, small_text

_LINE = re.compile(
    r"^\ufeff?[ \t]*(?:\[(?P<section>[^\s.\]]*+)[^\]\n]*\][ \t]*)?"
    r'(?:(?:push)?url[ \t]*=[ \t]*(?P<quote>")?(?P<url>(?(quote)[^\s"]+|[^\s"#;]+)))?',
    re.IGNORECASE | re.MULTILINE,
)
_LIKE_SCP = re.compile(r"(?:[^/@]+@)?([^/:]+):")


@dataclass(frozen=True)
class Remotes:
    hosts: list[str] = field(default_factory=list)
    changed_by: str | None = None
    """A confined run that may have changed them last. They are then not trusted."""

    @property
    def trusted(self) -> list[str]:
        return [] if self.changed_by else self.hosts


def remotes_of(home: Home, folder: str) -> Remotes:
    """The remotes of the repository that the folder is in. It blocks on reading files."""
    # Runs write in worktrees and caches, and the journal does not cover those.
    own_folder, managed = (os.path.realpath(it) for it in (home.folder, home.path("workspaces")))
    if is_within(folder, own_folder) and not is_within(folder, managed):
        return Remotes()
    if (top := checkout_around(folder)) is None:
        return Remotes()
    # In a worktree or a submodule, files point on to the repository.
    marker, own = os.path.join(top, ".git"), git_folder(top)
    config = os.path.join(own, small_text(f"{own}/commondir").strip(), "config")
    if not (hosts := _hosts_in(small_text(config))):
        return Remotes()
    # Asked after the reading, so that a change between the two is not missed.
    files = with_links([marker, f"{own}/commondir", config])
    journal = Journal(home)
    changed = {} if journal.is_empty else journal.unapproved(sorted(files))
    return Remotes(hosts, next(iter(changed.values()), None))


def _hosts_in(config: str) -> list[str]:
    urls, section = [], ""
    for line in _LINE.finditer(config):
        section = section if line["section"] is None else line["section"].lower()
        if section == "remote" and (url := line["url"]) and not url.startswith("file:"):
            urls.append(url)
    return list(dict.fromkeys(filter(None, map(_host_of, urls[:MOST_NAMED]))))


def _host_of(url: str) -> str | None:
    like_scp = _LIKE_SCP.match(url)
    return public_host(url if "://" in url else like_scp[1] if like_scp else "")
