"""Finding and changing Things, and what a run is told of those that its prompt mentions."""

from datetime import datetime

from wakeful.domain.thing import (
    LONGEST_SUMMARY,
    LinkKind,
    Thing,
    clean_name,
    clean_summary,
    key_of,
    mentioned,
)
from wakeful.errors import WakefulError, did_you_mean
from wakeful.ledger.transaction import Reader, Transaction

MOST_THINGS = 10_000
MOST_BROUGHT_IN = 5
_LINKS_SHOWN = 8


def find_thing(tx: Reader, profile: str, reference: str) -> Thing:
    """Find a Thing by id, or by any spelling of its name."""
    key = key_of(reference)
    thing = tx.things.get(profile, id=reference.strip()) or tx.things.get(profile, key=key)
    if thing is not None:
        return thing
    hint = did_you_mean(key, sorted(tx.things.keys(profile))) or " See `wakeful thing list`."
    raise WakefulError(
        "thing_not_found",
        "The profile {profile} has no Thing {reference!r}.{hint}",
        profile=profile,
        reference=reference,
        hint=hint,
    )


def start_thing(tx: Transaction, profile: str, name: str, summary: str, now: datetime) -> Thing:
    thing = Thing(
        profile=profile, name=clean_name(name), summary=summary, created_at=now, news_at=now
    )
    _require_free_name(tx, thing)
    if tx.things.count(profile) >= MOST_THINGS:
        raise WakefulError(
            "too_many_things",
            "A profile holds {most_things:,} Things. Merge or delete some.",
            most_things=MOST_THINGS,
        )
    tx.things.add(thing)
    return thing


def set_summary(tx: Transaction, thing: Thing, summary: str, now: datetime) -> bool:
    """Gives whether it changed."""
    if changed := summary != thing.summary:
        thing.summary, thing.news_at = summary, now
        tx.things.save(thing)
    return changed


def rename_thing(tx: Transaction, thing: Thing, name: str) -> bool:
    """Gives whether it changed."""
    old, thing.name = thing.name, clean_name(name)
    _require_free_name(tx, thing)
    tx.things.save(thing)
    return thing.name != old


def merge_things(tx: Transaction, folded: Thing, kept: Thing, summary: str | None) -> None:
    """Move the links of `folded` to `kept`, and delete it. With no summary, both are joined."""
    if folded.id == kept.id:
        raise WakefulError(
            "option_conflict", "Both names mean {name!r}. Name another.", name=kept.name
        )
    both = "\n\n".join(dict.fromkeys(filter(None, (kept.summary, folded.summary))))
    if summary is None and len(both) > LONGEST_SUMMARY:
        raise WakefulError(
            "summary_too_large",
            "Their summaries are too long to join. Give a shorter one with --summary.",
        )
    kept.summary = both if summary is None else clean_summary(summary)
    kept.news_at = max(kept.news_at, folded.news_at)
    tx.things.save(kept)
    tx.things.move_links(folded, kept)
    tx.things.delete(folded)


def _require_free_name(tx: Reader, thing: Thing) -> None:
    if (twin := tx.things.get(thing.profile, key=thing.key)) and twin.id != thing.id:
        raise WakefulError(
            "thing_exists",
            "There is a Thing named {name!r}. Choose another name, or use `wakeful thing update` "
            "or `wakeful thing merge`.",
            name=twin.name,
        )


def kind_of_target(tx: Reader, profile: str, target: str) -> LinkKind:
    """Whether the id is a record's, or a session's or run's. Refuses those of another profile."""
    if tx.records.get(target):
        return "record"
    run = tx.runs.get(target)
    session = tx.sessions.get(run.session_id or "" if run else target)
    task = tx.tasks.get(run.task_id or "") if run and not session else None
    if profile != (session.settings.profile if session else task and task.spec.profile):
        raise WakefulError(
            "link_target_not_found",
            "{target!r} is not the id of a record, or of a session or run of {profile}.",
            target=target,
            profile=profile,
        )
    return "run" if run else "session"


def things_in(tx: Reader, profile: str, prompt: str) -> list[Thing]:
    keys = mentioned(prompt, tx.things.keys(profile))
    return list(filter(None, (tx.things.get(profile, key=key) for key in keys)))


def describe(tx: Reader, things: list[Thing], now: datetime) -> str:
    lines = []
    for thing in things[:MOST_BROUGHT_IN]:
        lines += [
            f"#{thing.key}: {thing.name} ({thing.status(now)}, news on {thing.news_at:%Y-%m-%d})",
            thing.summary or "It has no summary yet.",
            *(
                f"- {it.linked_at:%Y-%m-%d} {it.kind} {it.id}: {it.note or it.title}"
                for it in tx.things.links(thing, _LINKS_SHOWN).items
            ),
        ]
    if others := len(things[MOST_BROUGHT_IN:]):
        lines.append(f"{others} more are mentioned, and left out here. `thing get` shows one.")
    return "\n".join(lines)
