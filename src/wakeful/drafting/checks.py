"""Checks that a proposal holds only what the person asked for, since --yes creates it unread.

Commands, secrets, addresses, channels and folders must be in the person's words. Times need a
quotation of those words. Whether the schedule means what they say is for the person to confirm.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from wakeful.domain.host_names import hosts_in
from wakeful.domain.spec import TaskSpec
from wakeful.drafting.orders import OR_ASK
from wakeful.drafting.proposal import PATHS, Proposal
from wakeful.errors import WakefulError

TIME_NOT_GIVEN = "time_not_given"
# From Thai on come the scripts that put no spaces between words. There each letter counts as one.
_WORD = re.compile(r"[^\W\d_\u0e00-\U0010ffff]+|\d+|[^\W_]|\*")
_PATH_LETTER = r"[A-Za-z0-9_~/-]"
_TRIMMINGS = re.compile(r"https?://|\bwww\.|\.git\b|/$")
_WRITTEN_ADDRESS = re.compile(r"https?://[\w/.~%?&=#:@+-]*[\w/]", re.IGNORECASE | re.ASCII)


def require_quoted_times(proposal: Proposal, spec: TaskSpec, words: str) -> None:
    has_end = spec.deadline or (spec.max_executions and not spec.is_one_off)
    if has_end and not _is_quoted(proposal.end_words, words):
        raise WakefulError(
            "not_asked_for", "Copy the person's words about the end into endWords, or give no end."
        )
    if not spec.is_scheduled:
        if spec.condition or not (spec.has_events or proposal.by_hand):
            raise WakefulError(
                TIME_NOT_GIVEN, "It would never run. Give it a schedule. {ask}", ask=OR_ASK
            )
    # The model may choose how often a watch looks: a quiet check costs nothing.
    elif not (spec.condition and spec.every) and not _is_quoted(proposal.when_words, words):
        raise WakefulError(
            TIME_NOT_GIVEN,
            "whenWords must be the person's own words. Copy them exactly. {ask}",
            ask=OR_ASK,
        )


def _is_quoted(quote: str, words: str) -> bool:
    """Compared word by word, since a quotation may join a request and a later answer."""
    quoted, said = (
        set(_WORD.findall(unicodedata.normalize("NFKC", it).casefold())) for it in (quote, words)
    )
    return bool(quoted) and quoted <= said


def require_asked_for(proposal: Proposal, words: str, folder: str, channels: list[str]) -> None:
    fields = proposal.fields
    _require_addresses(fields, words, folder)
    _require_channels(proposal, words, channels)
    for key, value in _each(fields, "script", "watchCommand"):
        if not _names(words, value):
            raise _unasked(key, value, "Use the action agent, or remind.")
    for key, value in _each(fields, "secrets"):
        if not _names(words, value):
            raise _unasked(key, value, "Leave it out.")
    if fields.get("onWebhook") and "hook" not in words.casefold():
        raise _unasked("schedule", "onWebhook", "To notice a change, give a watch and an interval.")
    places = [folder]
    for key, path in _each(fields, *PATHS):  # The workspace comes first.
        is_inside = any(PurePath(path).is_relative_to(place) for place in places)
        if os.path.isabs(path) and not is_inside and not _names_path(words, path, key, folder):
            raise _unasked(key, path, "Copy the person's path exactly, or leave it out.")
        if key == "workspace":
            places.append(path)


def _require_addresses(fields: dict[str, Any], words: str, folder: str) -> None:
    for key, address in _each(fields, "watchUrl", "watchFeed", "watchGit"):
        if not (os.path.isabs(address) or _names_address(words, address)):
            raise _unasked(key, address, "Copy their address exactly. If they gave none, call ask.")
    theirs = {_bare(host) for host in hosts_in(words)}
    for _, text in _each(fields, "prompt"):  # Its commands could reach these.
        for host in (it for it in hosts_in(text, folder) if _bare(it) not in theirs):
            raise _unasked("host", host, "Take it out of the text: the agent can look it up.")
    # One is enough, since a correction may have replaced the others.
    written, proposed = _WRITTEN_ADDRESS.findall(words), _bare(str(fields))
    if written and not any(_bare(it) in proposed for it in written):
        raise WakefulError(
            "not_asked_for",
            "The task lacks the person's address. Copy {address} exactly.",
            address=written[0][:500],
        )


def _names_address(words: str, address: str) -> bool:
    """Naming a page also allows a watch on an address below it, such as its feed."""
    steps = _bare(address.partition("#")[0]).split("/")
    above = "|".join(re.escape("/".join(steps[: n + 1])) for n in range(len(steps[:20])))
    return bool(re.search(rf"(?<![a-z0-9.-])(?:{above})/?(?![.?]?[a-z0-9_/-])", _bare(words)))


def _bare(text: str) -> str:
    return _TRIMMINGS.sub("", text.strip().casefold())


def _require_channels(proposal: Proposal, words: str, channels: list[str]) -> None:
    """A channel may be described, as in "email me", but not swapped for one that is named."""
    quote = proposal.deliver_words.casefold()
    names_one = any(_names(quote, it.casefold()) for it in channels)
    is_described = _is_quoted(quote, words) and not names_one
    for key, channel in _each(proposal.fields, "deliver"):
        if not (is_described or _names(words.casefold(), channel.casefold())):
            fix = "Copy their words for it into deliverWords, or leave it out."
            raise _unasked(key, channel, fix)


def _each(fields: dict[str, Any], *keys: str) -> Iterator[tuple[str, str]]:
    for key in filter(fields.get, keys):
        for value in fields[key] if isinstance(fields[key], list) else [fields[key]]:
            yield key, value


def _names_path(words: str, path: str, key: str, folder: str) -> bool:
    # Naming a folder also allows a watch on what is in it.
    above = () if key in ("workspace", "allowRead", "allowWrite") else PurePath(path).parents[:-1]
    home = os.path.expanduser("~")
    return any(
        _names(words, spelling)
        for it in (path, *map(str, above))
        for spelling in (it, f"~/{os.path.relpath(it, home)}", os.path.relpath(it, folder))
    )


def _names(words: str, text: str) -> bool:
    """Whether `text` is in `words` whole: `~/projects` is not in `~/projects/api`."""
    whole = r"\s+".join(map(re.escape, text.split()))
    return bool(re.search(rf"(?<!{_PATH_LETTER}){whole}/?(?!\.?{_PATH_LETTER})", words))


def _unasked(key: str, value: str, fix: str) -> WakefulError:
    return WakefulError(
        "not_asked_for",
        "The person did not write the {key} {value!r}. {fix}",
        key=key,
        value=value,
        fix=fix,
    )
