"""The sidebar. An entry shows only if its page exists, and the visitor may use it."""

import re
from functools import cache
from typing import NamedTuple

from wakeful.web.page import PAGES, Page
from wakeful.web.visit import Visit, _


class Entry(NamedTuple):
    path: str
    label: str
    icon: str
    also: tuple[str, ...] = ()
    """The other paths that belong under it."""

    def covers(self, path: str) -> bool:
        return f"/{path.split('/')[1]}" in (self.path, *self.also)


def offered(visit: Visit, path: str) -> bool:
    """Whether to link to a page. Its parameters may have any names: `/sessions/{id}`."""
    page = _by_shape().get(_shape(path))
    return page is not None and (page.needs is None or visit.may(page.needs))


@cache
def _by_shape() -> dict[str, Page]:
    return {_shape(it.path): it for it in PAGES if it.method == "GET"}


def _shape(path: str) -> str:
    return re.sub(r"{.*?}", "{}", path)


def sections(visit: Visit) -> dict[str, list[Entry]]:
    everything = {
        "": [
            Entry("/", _("Home"), "house"),
            Entry("/tasks", _("Tasks"), "list-checks", ("/runs",)),
            Entry("/outbox", _("Outbox"), "send"),
            Entry("/calendar", _("Calendar"), "calendar"),
        ],
        _("Library"): [
            Entry("/agents", _("Agents"), "bot", ("/sessions",)),
            Entry("/goals", _("Goals"), "target"),
            Entry("/records", _("Records"), "mic"),
            Entry("/things", _("Things"), "shapes"),
            Entry("/memory", _("Memory"), "brain"),
            Entry("/skills", _("Skills"), "book-open"),
        ],
        _("System"): [
            Entry("/usage", _("Usage"), "chart-column"),
            Entry("/hosts", _("Hosts"), "server"),
            Entry("/settings", _("Settings"), "settings"),
        ],
    }
    shown = {
        title: [entry for entry in entries if offered(visit, entry.path)]
        for title, entries in everything.items()
    }
    return {title: entries for title, entries in shown.items() if entries}
