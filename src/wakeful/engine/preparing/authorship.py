"""Who wrote what a run's first request holds, which decides where its `fetch` may go."""

from functools import partial

from wakeful.agents.briefing import files_that_instruct
from wakeful.config.home import Home
from wakeful.domain.run import Cause
from wakeful.domain.spec import OUTSIDE_CAUSES, TaskSpec
from wakeful.engine.transitions.start import Started
from wakeful.runtimes.protocol import Author, Authorship
from wakeful.sandbox.changes.journal import Journal


def authorship(home: Home, started: Started, *, has_history: bool) -> Authorship:
    person: Author = "outsider" if started.has_outsider else "owner"
    by_run = started.task is not None and started.task.spec.run_worded
    message: Author = "another run" if by_run else person
    if started.run.cause is Cause.GOAL and has_history:  # An earlier turn may have set the goal.
        message = "outsider" if started.has_outsider else "this session"
    earlier = filter(None, (started.last_success, started.last_run))
    return Authorship(
        message=message,
        comments=[(person, it.body) for it in started.comments],
        evidence=_evidence_author(started, by_run),
        usual_hosts=[host for run in earlier for host in run.chosen_hosts],
        briefing_was_edited=partial(_was_edited, home, started.spec),
    )


def _evidence_author(started: Started, by_run: bool) -> Author:
    """Who wrote the evidence. A run can make its own detector, file or task say anything."""
    spec, cause = started.spec, started.run.cause
    if (spec.watch and spec.watch.kind in ("url", "feed")) or cause in OUTSIDE_CAUSES:
        return "outsider"
    return "another run" if by_run or spec.confined else "outsider"


def _was_edited(home: Home, spec: TaskSpec) -> bool:
    journal = Journal(home)
    return not journal.is_empty and bool(journal.unapproved(files_that_instruct(home, spec)))
