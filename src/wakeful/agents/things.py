"""Finding and making Things, and what a run is told of those that its prompt mentions."""

from datetime import datetime

from wakeful.domain.thing import LinkKind, Thing, clean_name, key_of, mentioned
from wakeful.errors import WakefulError, did_you_mean
from wakeful.ledger.transaction import Reader, Transaction

MOST_THINGS = 10_000
MOST_BROUGHT_IN = 5
_LINKS_SHOWN = 8


def find_thing(tx: Reader, profile: str, reference: str) -> Thing:
    """By id, or by any spelling of its name."""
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
    require_free_name(tx, thing)
    if tx.things.count(profile) >= MOST_THINGS:
        raise WakefulError(
            "too_many_things",
            "A profile holds {most_things:,} Things. Merge or delete some.",
            most_things=MOST_THINGS,
        )
    tx.things.add(thing)
    return thing


def require_free_name(tx: Reader, thing: Thing) -> None:
    if (twin := tx.things.get(thing.profile, key=thing.key)) and twin.id != thing.id:
        raise WakefulError(
            "thing_exists",
            "There is a Thing named {name!r}. Choose another name, or use `wakeful thing update` "
            "or `wakeful thing merge`.",
            name=twin.name,
        )


def kind_of_target(tx: Reader, profile: str, target: str) -> LinkKind:
    """Another profile's sessions and runs do not exist. Records belong to no profile."""
    if tx.records.get(target):
        return "record"
    run = tx.runs.get(target)
    session = tx.sessions.get(run.session_id or "" if run else target)
    owner = session or (tx.tasks.get(run.task_id or "") if run else None)
    if owner is None or owner.spec.profile != profile:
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
