"""Turns a watch's reading into a verdict. It compares and writes files, so it runs in a thread."""

import re
from dataclasses import replace

from wakeful.activation.check import Check
from wakeful.activation.compare import Finding, News, clean, compare_entries, compare_reading
from wakeful.activation.feed_entries import compare_feed
from wakeful.activation.memory import BaselineStore
from wakeful.activation.watcher import Entries, Feed, Text
from wakeful.config.masking import Masker
from wakeful.domain.times import format_time
from wakeful.domain.trigger import Watch
from wakeful.domain.types import json_size
from wakeful.domain.verdict import LARGEST_TEXT, Event, Handoff, Reason, Verdict

_LONGEST_TARGET = 300
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


def unchanged() -> Verdict:
    return Verdict(decision="quiet", reason=Reason(code="unchanged", message="Nothing changed"))


def say_target(watch: Watch, mask: Masker) -> str:
    return _CREDENTIALS.sub("", clean(watch.target, mask))[:_LONGEST_TARGET]


def conclude(
    watch: Watch, check: Check, store: BaselineStore, seen: Text | Entries | Feed | Finding
) -> tuple[Verdict, str | None]:
    """The verdict, and the reading as it may be shown."""
    finding = seen if isinstance(seen, Finding) else _compare(seen, store, check.mask)
    reading = finding.reading
    if reading is not None and not _fits(reading):
        reading = _cut(reading, f"\n[Cut. The whole reading has {len(reading):,} characters]")
    return _verdict(watch, check, store, finding), reading


def _verdict(watch: Watch, check: Check, store: BaselineStore, finding: Finding) -> Verdict:
    checkpoint = store.keep(finding.state, private=finding.private)
    store.keep_hint(finding.hint, checkpoint["digest"] if checkpoint else store.baseline)
    if checkpoint is None:
        return unchanged()
    if store.baseline is None or finding.news is None:
        first = Reason(code="baseline", message="Recorded a baseline")
        reason = first if store.baseline is None else unchanged().reason
        return Verdict(
            decision="quiet", reason=reason, next_checkpoint=checkpoint, moves_checkpoint=True
        )
    summary = f"{say_target(watch, check.mask)}: {finding.news.summary}"
    handoff = _handoff(summary, finding.news, store, check.mask)
    return Verdict(
        decision="activate",
        reason=Reason(code="changed", message=handoff.summary),
        event=Event(
            # The revision tells a return to an earlier state from the first time it was reached.
            id=f"{watch.kind}-{check.checkpoint.revision}-{checkpoint['digest'][:12]}",
            kind=f"watch.{watch.kind}",
            occurred_at=format_time(check.checked_at),
        ),
        handoff=handoff,
        next_checkpoint=checkpoint,
        moves_checkpoint=True,
    )


def _compare(seen: Text | Entries | Feed, store: BaselineStore, mask: Masker) -> Finding:
    if isinstance(seen, Text):
        return compare_reading(seen, store, mask)
    if isinstance(seen, Feed):
        finding = compare_feed(store.before, seen)
        descriptions = [entry.description for entry in seen.entries]
    else:
        finding = Finding(*compare_entries(store.before, seen.entries), seen.hint)
        descriptions = list(seen.entries.values())
    return replace(finding, reading=clean("\n\n".join(descriptions), mask))


def _handoff(summary: str, news: News, store: BaselineStore, mask: Masker) -> Handoff:
    text = clean(news.text, mask)
    if _fits(text) and json_size(news.data) <= LARGEST_TEXT:
        return Handoff(summary=summary, text=text, data=news.data)
    file = store.keep_evidence(text)
    note = f"\n[Cut. All {len(text):,} characters are in {file}]"
    return Handoff(summary=summary, text=_cut(text, note), data={"cut": True, "file": str(file)})


def _fits(text: str) -> bool:
    """Measured as JSON, where a control character takes six bytes of the hand-off's limit."""
    return len(text) <= LARGEST_TEXT and json_size(text) <= LARGEST_TEXT


def _cut(text: str, note: str) -> str:
    start = text[:LARGEST_TEXT]
    while (excess := json_size(start + note) - LARGEST_TEXT) > 0:
        start = start[: -max(1, excess // 6)]
    return start + note
