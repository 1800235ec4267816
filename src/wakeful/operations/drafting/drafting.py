"""The operations that get candidates from a model, show them, and confirm them.

`task draft` and `task discuss` each use a session, and each exchange is a turn. So it is queued,
budgeted and recorded like any other run.
"""

import asyncio
import os
from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field

from wakeful.config.home import Home
from wakeful.domain.choices import Origin
from wakeful.domain.cleaning import LONGEST_PROMPT, clean_text
from wakeful.domain.ids import agent_id_of
from wakeful.domain.run import LIVE, Cause, Run
from wakeful.domain.session import Session, SessionSettings
from wakeful.domain.spec import BUILTIN, Drafting
from wakeful.domain.types import (
    FilePath,
    MessageText,
    Model,
    ModelName,
    Short,
    argument,
    option,
    switch,
)
from wakeful.drafting.instructions import OR_ASK, QUESTION, RETRY, WHEN
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_agent, find_run, find_session
from wakeful.engine.transitions import turns
from wakeful.engine.transitions.settle import CANCELLED
from wakeful.errors import WakefulError, msg
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables.logs import StoredEntry
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.agents.records import find_record
from wakeful.operations.callers import origin
from wakeful.operations.callers.origin import absolute_path
from wakeful.operations.declare import Call, Repeatable, operation
from wakeful.operations.drafting.candidates import (
    MOST_ENTRIES,
    Candidate,
    Candidates,
    find_text,
    task_id_of,
)
from wakeful.operations.tasks.authoring import BAD_CHOICES
from wakeful.operations.tasks.receipt import Receipt, TaskReply, Webhook
from wakeful.operations.tasks.views import TaskView

_ATTEMPTS = 4
_LONGEST_WORDS = 32 * 1024
_OPENER = "I want to hand some work to Wakeful. Help me work out the task."
_MODEL_FAULTS = ("model_not_configured", "model_error", "offline", "budget_exceeded")


class Talk(Model):
    words: str | None = argument(
        "What you want, in any language; with --session, an answer or a correction.",
        "WORDS",
        default=None,
        max_length=_LONGEST_WORDS,
    )
    session: Short | None = option("Go on with this earlier one.", "ID")
    record: Short | None = option("Start from this record's words, and link the two.", "ID")
    workspace: FilePath | None = option(
        "The default folder, or an agent's id (default: the current one).", "DIR", style="path"
    )
    tz: Short | None = option("The IANA zone that your times are in (default: yours).", "ZONE")
    model: ModelName | None = option("The model to talk to. The task does not keep it.", "MODEL")
    origin: Origin | None = None


@dataclass
class DraftingSessions:
    home: Home
    ledger: Ledger
    commands: Commands

    async def take_turn(
        self, call: Call, given: Talk, kind: Drafting
    ) -> tuple[Run, list[StoredEntry]]:
        """Send the words, and give the turn and its log once it is over."""
        nowhere = await origin.empty_workspace(self.home)
        if given.session:
            _refuse_beside("--session", given, "record", "workspace", "tz", "model")

        def prepare(tx: Reader) -> tuple[Session, str]:
            words = call.mask_all(_words(tx, given))
            if given.session is None:
                return _new_session(call, tx, given, kind, nowhere, words), words
            if (session := find_session(tx, given.session)).settings.drafting != kind:
                raise WakefulError(
                    "session_not_found",
                    "{id} is not a {kind}. Leave out {--session} to start one.",
                    id=session.id,
                    kind=kind,
                )
            # An outside caller's words could be quoted as the person's.
            if kind == "draft" and session.settings.outsider:
                message = msg(
                    "An outside caller has spoken in {id}. Start a new draft.", id=session.id
                )
                raise WakefulError("forbidden", message)
            return session, words

        session, words = await call.read(prepare)
        if not await asyncio.to_thread(os.path.isdir, folder := session.settings.workspace):
            raise WakefulError(
                "workspace_missing", "{folder} is not a folder. Give {--workspace}.", folder=folder
            )
        turn = session.new_turn(Cause.MESSAGE, words, call.now())

        def send(tx: Transaction) -> None:
            if given.session is None:
                tx.sessions.add(session)
            turns.send(tx, find_session(tx, session.id), turn)

        def ended(tx: Reader) -> tuple[Run, list[StoredEntry]] | None:
            if (run := find_run(tx, turn.id)).status in LIVE and not run.offline_since:
                return None
            return run, tx.logs.after(run.id, 0, MOST_ENTRIES)

        await self.commands.write(send)
        run, log = await self.ledger.until(turn.id, ended)
        if run.status in LIVE:  # A task's run would wait for the model. A person should not.
            await self.commands.end_runs([run.id], CANCELLED)
            raise WakefulError(
                "offline", run.error.message if run.error else "The model is offline."
            )
        return run, log


def _words(tx: Reader, given: Talk) -> str:
    said = [given.words or ""]
    if given.record:
        if not (record := find_record(tx, given.record)).words:
            raise WakefulError(
                "record_has_no_text",
                "There is no transcript. Run `wakeful record transcribe {id}`.",
                id=record.id,
            )
        said.insert(0, record.words)
    if not "".join(said).strip():
        raise WakefulError("input_invalid", "Say what you want, in quotes: what to do, and when.")
    return clean_text("prompt", "\n\n".join(said))


def _new_session(
    call: Call, tx: Reader, given: Talk, kind: Drafting, nowhere: str, words: str
) -> Session:
    if given.workspace is None:
        folder = origin.current_workspace(call, tx, given.origin)[0] or nowhere
    elif given.workspace.startswith("agent_"):
        folder = find_agent(tx, given.workspace).workspace
    else:
        folder = os.path.realpath(absolute_path(given.workspace))
    # Built in and read-only, whatever the agent's defaults: with a shell, or as an external agent
    # outside the sandbox, it could create a task by means that the host never sees.
    settings = SessionSettings(
        name=kind,
        drafting=kind,
        permission_mode="read-only",
        workspace=folder,
        model=given.model,
        record_id=given.record and given.record.strip(),
        tz=origin.default_zone(given.origin, given.tz),
        path=origin.default_path(call, given.origin),
    )
    if kind == "draft":
        settings.tools, settings.max_steps = ["wakeful"], _ATTEMPTS
    if agent := tx.agents.get(agent_id := agent_id_of(folder)):
        settings.profile = agent.profile
        settings.model = settings.model or (agent.model if agent.runtime == BUILTIN else None)
    title, now = f"{kind.title()}: {' '.join(words[:1000].split())}"[:60], call.now()
    return Session(
        title=title, settings=settings, agent_id=agent_id, created_at=now, updated_at=now
    )


def _refuse_beside(flag: str, given: Talk, *names: str) -> None:
    for name in names:
        if getattr(given, name) is not None:
            other = "WORDS" if name == "words" else f"--{name}"
            raise WakefulError(
                "option_conflict",
                "{other} has no effect with {flag}. Drop one.",
                other=other,
                flag=flag,
            )


class DraftTask(Repeatable, Talk):
    text: str | None = option(
        "Instead of words, a draft that you edited. No model is asked.",
        "FILE",
        flag="file",
        style="file",
        max_length=2 * LONGEST_PROMPT,
    )
    yes: bool = switch("Create it without asking.")


class NamedCandidate(Model):
    fails: ClassVar[tuple[str, ...]] = ("candidate_not_found", *BAD_CHOICES)
    id: Short = argument("The candidate's id.", "ID")


class Confirm(NamedCandidate, Repeatable):
    origin: Origin | None = None


class CandidateReply(Model):
    candidate: Candidate | None
    """None once it is a task."""
    task_id: str | None = None
    task_name: str | None = None


class Drafted(Model):
    session_id: str | None
    questions: list[MessageText] = []
    candidate: Candidate | None = None
    """None while there are questions."""
    task: TaskView | None = None
    receipt: Receipt | None = Field(None, exclude_if=lambda it: it is None)
    webhook: Webhook | None = None


class Discussed(Model):
    session_id: str
    reply: str
    candidates: list[Candidate]


@operation(
    "task draft",
    '"every weekday at 8, check ~/projects/api for major dependency updates"',
    slow=True,
    admin_only=True,
    fails=("draft_incomplete", "draft_invalid", "session_not_found", *_MODEL_FAULTS),
)
async def draft_task(
    call: Call, given: DraftTask, sessions: DraftingSessions, candidates: Candidates
) -> Drafted:
    """Turn plain words into a task, and show it before it is created.

    On a terminal you answer its questions, then confirm, correct, edit or drop it. Otherwise it
    gives the questions, or a candidate for `task confirm`, and creates nothing without --yes.
    """
    if given.text is None:
        run, log = await sessions.take_turn(call, given, "draft")
        drafted = await _result_of_turn(call, candidates, run, log, given.origin)
    else:
        _refuse_beside("--file", given, "words", "record", "workspace", "tz", "model")
        text = await candidates.normalise(call, given.text, given.origin)
        shown = await candidates.describe(call, text, given.origin, None)
        drafted = Drafted(session_id=given.session, candidate=shown)
    if not given.yes:
        return drafted
    if drafted.candidate is None:
        raise WakefulError(
            "draft_incomplete",
            msg(
                "Nothing was created, because a question is open: {questions} Answer with `wakeful "
                'task draft --session {session_id} "ANSWER" --yes`.',
                questions=" ".join(drafted.questions),
                session_id=drafted.session_id,
            ),
            drafted.model_dump(mode="json"),
        )
    if drafted.candidate.id:
        made = await candidates.confirm(call, drafted.candidate.id, given.origin)
    else:
        made = await candidates.create(
            call, drafted.candidate.text, drafted.session_id, given.origin
        )
    drafted.task, drafted.receipt, drafted.webhook = made.task, made.receipt, made.webhook
    return drafted


@operation(
    "task discuss",
    '"I keep missing security advisories"',
    slow=True,
    admin_only=True,
    fails=("record_not_found", "record_has_no_text", "session_not_found", *_MODEL_FAULTS),
)
async def discuss(
    call: Call, given: Talk, sessions: DraftingSessions, candidates: Candidates
) -> Discussed:
    """Work out with an agent what to schedule. It can read, but can create nothing.

    It writes candidate task files, and you confirm those that you want. On a terminal this is a
    conversation; otherwise it is one turn, and --session goes on.
    """
    if not (given.words or given.record or given.session):
        given.words = _OPENER
    run, log = await sessions.take_turn(call, given, "discussion")
    if run.error:
        raise WakefulError(
            run.error.code,
            "{message} The session is {session_id}.",
            message=run.error.message,
            session_id=run.session_id,
        )
    shown = await candidates.describe_all(call, log, given.origin)
    return Discussed(session_id=run.session_id, reply=run.output or "", candidates=shown)


@operation("task confirm", "cand_3f9a61c07b2e_8d41e07a9c25b6f3", admin_only=True)
async def confirm(call: Call, given: Confirm, candidates: Candidates) -> TaskReply:
    """Create and enable a candidate from `task draft` or `task discuss`, exactly as it was shown.

    No model is asked. Confirming it again gives the same task.
    """
    return await candidates.confirm(call, given.id.strip(), given.origin)


@operation("candidate get", "cand_3f9a61c07b2e_8d41e07a9c25b6f3", reads=True)
async def get(call: Call, given: NamedCandidate, candidates: Candidates) -> CandidateReply:
    """Show what `task confirm` would create, or the task that it did create."""
    text, _ = await call.read(lambda tx: find_text(tx, given.id))
    if confirmed := await call.read(lambda tx: tx.tasks.get(task_id_of(given.id))):
        return CandidateReply(candidate=None, task_id=confirmed.id, task_name=confirmed.spec.name)
    return CandidateReply(candidate=await candidates.describe(call, text, Origin(), given.id))


async def _result_of_turn(
    call: Call, candidates: Candidates, run: Run, log: list[StoredEntry], caller: Origin | None
) -> Drafted:
    """The turn's one candidate, or else its questions for the person."""
    notes = [entry.text for entry in log if entry.role == "note"]
    if questions := [it.removeprefix(QUESTION) for it in notes if it.startswith(QUESTION)]:
        return Drafted(session_id=run.session_id, questions=questions)
    if run.error and run.error.code != "max_steps":
        raise WakefulError(
            run.error.code, "Nothing was created. {message}", message=run.error.message
        )
    shown = await candidates.describe_all(call, log, caller)
    if len(shown) == 1:
        return Drafted(session_id=run.session_id, candidate=shown[0])
    if shown:  # To pick one would drop the others unseen.
        names = ", ".join(it.fields["name"] for it in shown)
        question = msg(
            "That is {count} tasks ({names}), and a draft is one. Which is it to be?",
            count=len(shown),
            names=names,
        )
        return Drafted(session_id=run.session_id, questions=[question])
    refusals = [
        it.text.removeprefix("Error: ").removesuffix(RETRY) for it in log if it.role == "tool"
    ]
    if refusals and refusals[-1].endswith(OR_ASK):
        return Drafted(session_id=run.session_id, questions=[WHEN])
    # It may ask without the tool. After a refusal, that is only a model giving up politely.
    if not refusals and run.output and any(mark in run.output for mark in "?\uff1f\u061f"):
        return Drafted(session_id=run.session_id, questions=[run.output])
    if refusals:
        why = msg("Its last try was refused: {why}", why=refusals[-1][:500])
    else:
        why = msg("It said: {text}", text=str(run.output)[:500])
    raise WakefulError(
        "draft_invalid",
        "Nothing was created: {model} gave no valid task. {why}\nSay it another way, try another "
        "{--model}, or use `wakeful task add`. `wakeful run logs {id}` has it all.",
        model=run.model,
        why=why,
        id=run.id,
    )
