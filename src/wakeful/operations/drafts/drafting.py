"""From plain words to a task: a model proposes, validation decides, and a person confirms.

A draft or a discussion is a session and each exchange a turn, so it is queued, budgeted and on
record like any other work.
"""

import asyncio
import os
from weakref import WeakValueDictionary

from pydantic import Field

from wakeful.domain.choices import FilePath, Origin, Short
from wakeful.domain.compose import LONGEST_PROMPT, clean_text
from wakeful.domain.ids import agent_id_of
from wakeful.domain.run import LIVE, Cause, Run
from wakeful.domain.session import Session
from wakeful.domain.spec import BUILTIN, Drafting, TaskSpec
from wakeful.domain.types import Model, ModelName, option
from wakeful.drafting.timing import OR_ASK
from wakeful.engine.engine import CANCELLED
from wakeful.engine.lookup import find_agent, find_run, find_session
from wakeful.engine.running import turns
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Books
from wakeful.ledger.logs import StoredEntry
from wakeful.operations.agents.records import find_record
from wakeful.operations.callers import origin
from wakeful.operations.callers.local_files import absolute_path
from wakeful.operations.declare import Call, Repeatable, operation
from wakeful.operations.drafts import candidates
from wakeful.operations.drafts.candidates import Candidate
from wakeful.operations.drafts.tools import QUESTION, RETRY, WHEN
from wakeful.operations.tasks.authoring import BAD_CHOICES, AddTask, create_task
from wakeful.operations.tasks.receipt import Receipt, TaskReply, Webhook, task_reply, webhook_of
from wakeful.operations.tasks.views import TaskView

ATTEMPTS = 4
LONGEST_WORDS = 32 * 1024
_OPENER = "I want to hand some work to Wakeful. Help me work out the task."
_MODEL_FAULTS = ("model_not_configured", "model_error", "offline", "budget_exceeded")
_confirming: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class Talk(Model):
    words: str | None = option(
        "What you want, in any language; with --session, an answer or a correction.",
        "WORDS",
        style="positional",
        max_length=LONGEST_WORDS,
    )
    session: Short | None = option("Go on with this earlier one.", "ID")
    record: Short | None = option("Start from this record's words, and link the two.", "ID")
    workspace: FilePath | None = option(
        "The default folder, or an agent's id (default: the current one).", "DIR", style="path"
    )
    tz: Short | None = option("The IANA zone that your times are in (default: yours).", "ZONE")
    model: ModelName | None = option("The model to talk to. The task does not keep it.", "MODEL")
    origin: Origin | None = None


class Draft(Repeatable, Talk):
    text: str | None = option(
        "Instead of words, a draft that you edited. No model is asked.",
        "FILE",
        flag="file",
        style="file",
        max_length=2 * LONGEST_PROMPT,
    )
    yes: bool = option("Create it without asking.", default=False, style="switch")


class Confirm(Repeatable):
    id: Short = option("The candidate's id.", "ID", default=..., style="positional")
    origin: Origin | None = None


class _TaskOfRecord(AddTask):
    record_id: str | None


class Drafted(Model):
    session_id: str | None
    questions: list[str] = []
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
    'wakeful task draft "every weekday at 8, check ~/projects/api for major dependency updates"',
    slow=True,
    fails=("draft_incomplete", "draft_invalid", "session_not_found", *_MODEL_FAULTS),
)
async def draft(call: Call, given: Draft) -> Drafted:
    """Turn plain words into a task, and show it before it is created.

    On a terminal you answer its questions, then confirm, correct, edit or drop it. Otherwise it
    gives the questions, or a candidate for `task confirm`, and creates nothing without --yes.
    """
    if given.text is None:
        drafted = await _from_words(call, given)
    else:
        _refuse_beside("--file", given, "words", "record", "workspace", "tz", "model")
        text = await candidates.spell_out(call, given.text, given.origin)
        shown = await candidates.present(call, text, _placeless(given.origin), None)
        drafted = Drafted(session_id=given.session, candidate=shown)
    if not given.yes:
        return drafted
    if drafted.candidate is None:
        raise WakefulError(
            "draft_incomplete",
            f"Nothing was created, because a question is open: {' '.join(drafted.questions)} "
            f'Answer with `wakeful task draft --session {drafted.session_id} "ANSWER" --yes`.',
            drafted.model_dump(mode="json"),
        )
    if drafted.candidate.id:
        made = await confirm(call, Confirm(id=drafted.candidate.id, origin=given.origin))
    else:
        made = await _create(call, drafted.candidate.text, drafted.session_id, given.origin)
    drafted.task, drafted.receipt, drafted.webhook = made.task, made.receipt, made.webhook
    return drafted


@operation(
    "task discuss",
    'wakeful task discuss "I keep missing security advisories"',
    slow=True,
    fails=("record_not_found", "record_has_no_text", "session_not_found", *_MODEL_FAULTS),
)
async def discuss(call: Call, given: Talk) -> Discussed:
    """Work out with an agent what to schedule. It can read, but can create nothing.

    It writes candidate task files, and you confirm those that you want. On a terminal this is a
    conversation; otherwise it is one turn, and --session goes on.
    """
    if not (given.words or given.record or given.session):
        given.words = _OPENER
    run, log = await _take_turn(call, given, "discussion")
    if run.error:
        raise WakefulError(run.error.code, f"{run.error.message} The session is {run.session_id}.")
    shown = await _present_all(call, log, given)
    return Discussed(session_id=run.session_id, reply=run.output or "", candidates=shown)


@operation(
    "task confirm",
    "wakeful task confirm cand_3f9a61c07b2e_8d41e07a9c25b6f3",
    fails=("candidate_not_found", *BAD_CHOICES),
)
async def confirm(call: Call, given: Confirm) -> TaskReply:
    """Create and enable a candidate from `task draft` or `task discuss`, exactly as it was shown.

    No model is asked. Confirming it again gives the same task.
    """
    engine, id = call.engine, given.id.strip()
    task_id = candidates.task_id_of(id)
    async with _confirming.setdefault(id, asyncio.Lock()):
        if task := await engine.ledger.read(lambda books: books.tasks.get(task_id)):
            reply = await task_reply(engine, "add", task, changed=False)
            reply.webhook = webhook_of(engine, task) if task.spec.on_webhook else None
            return reply
        text, session_id = await engine.ledger.read(lambda books: candidates.find_text(books, id))
        return await _create(call, text, session_id, given.origin, task_id)


async def _from_words(call: Call, given: Draft) -> Drafted:
    run, log = await _take_turn(call, given, "draft")
    notes = [entry.text for entry in log if entry.role == "note"]
    if questions := [it.removeprefix(QUESTION) for it in notes if it.startswith(QUESTION)]:
        return Drafted(session_id=run.session_id, questions=questions)
    if run.error and run.error.code != "max_steps":
        raise WakefulError(run.error.code, f"Nothing was created. {run.error.message}")
    shown = await _present_all(call, log, given)
    if len(shown) == 1:
        return Drafted(session_id=run.session_id, candidate=shown[0])
    if shown:  # To pick one would drop the others unseen.
        names = ", ".join(it.fields["name"] for it in shown)
        question = f"That is {len(shown)} tasks ({names}), and a draft is one. Which is it to be?"
        return Drafted(session_id=run.session_id, questions=[question])
    refusals = [
        it.text.removeprefix("Error: ").removesuffix(RETRY) for it in log if it.role == "tool"
    ]
    if refusals and refusals[-1].endswith(OR_ASK):
        return Drafted(session_id=run.session_id, questions=[WHEN])
    # It may ask without the tool. After a refusal, that is only a model giving up politely.
    if not refusals and run.output and any(mark in run.output for mark in "?\uff1f\u061f"):
        return Drafted(session_id=run.session_id, questions=[run.output])
    why = f"Its last try was refused: {refusals[-1]}" if refusals else f"It said: {run.output}"
    raise WakefulError(
        "draft_invalid",
        f"Nothing was created: {run.model} gave no valid task. {why[:500]}\nSay it another way, "
        f"try another --model, or use `wakeful task add`. `wakeful run logs {run.id}` has it all.",
    )


async def _present_all(call: Call, log: list[StoredEntry], given: Talk) -> list[Candidate]:
    texts, caller = candidates.texts_in(log), _placeless(given.origin)
    return [await candidates.present(call, text, caller, id) for id, text in texts.items()]


async def _create(
    call: Call, text: str, session_id: str | None, caller: Origin | None, id: str | None = None
) -> TaskReply:
    given, enable = candidates.read_text(text, _placeless(caller))
    session = await call.engine.ledger.read(lambda books: books.sessions.get(session_id or ""))
    record_id = session.spec.record_id if session else None
    linked = _TaskOfRecord.model_construct(None, record_id=record_id, **dict(given))
    name = "add" if enable else "create-direct"
    return await create_task(call, linked, name, enable=enable, id=id)


def _placeless(caller: Origin | None) -> Origin | None:
    """A candidate names its workspace, or else is to have a new one."""
    return caller and caller.model_copy(update={"folder": None})


async def _take_turn(call: Call, given: Talk, kind: Drafting) -> tuple[Run, list[StoredEntry]]:
    engine, nowhere = call.engine, await origin.empty_workspace(call)
    if given.session:
        _refuse_beside("--session", given, "record", "workspace", "tz", "model")

    def prepare(books: Books) -> tuple[Session, str]:
        words = engine.parts.mask(_words(books, given))
        if given.session is None:
            return _new_session(call, books, given, kind, nowhere, words), words
        if (session := find_session(books, given.session)).spec.drafting != kind:
            message = f"{session.id} is not a {kind}. Leave out --session to start one."
            raise WakefulError("session_not_found", message)
        if kind == "draft" and session.spec.outsider:  # Its words would pass for the person's.
            message = f"An outside caller has spoken in {session.id}. Start a new draft."
            raise WakefulError("forbidden", message)
        return session, words

    session, words = await engine.ledger.read(prepare)
    if not await asyncio.to_thread(os.path.isdir, folder := session.spec.workspace):
        raise WakefulError("workspace_missing", f"{folder} is not a folder. Give --workspace.")
    turn = session.new_turn(Cause.MESSAGE, words, engine.clock.now())

    def send(books: Books) -> None:
        if given.session is None:
            books.sessions.add(session)
        turns.send(books, find_session(books, session.id), turn)

    def ended(books: Books) -> tuple[Run, list[StoredEntry]] | None:
        if (run := find_run(books, turn.id)).status in LIVE and not run.offline_since:
            return None
        return run, books.logs.after(run.id, 0, candidates.MOST_ENTRIES)

    await engine.write(send)
    run, log = await engine.ledger.until(turn.id, ended)
    if run.status in LIVE:  # A task's run would wait for the model. A person should not.
        await engine.end_runs([run.id], CANCELLED)
        raise WakefulError("offline", run.error.message if run.error else "The model is offline.")
    return run, log


def _words(books: Books, given: Talk) -> str:
    said = [given.words or ""]
    if given.record:
        if not (record := find_record(books, given.record)).words:
            message = f"There is no transcript. Run `wakeful record transcribe {record.id}`."
            raise WakefulError("record_has_no_text", message)
        said.insert(0, record.words)
    if not "".join(said).strip():
        raise WakefulError("input_invalid", "Say what you want, in quotes: what to do, and when.")
    return clean_text("prompt", "\n\n".join(said))


def _new_session(
    call: Call, books: Books, given: Talk, kind: Drafting, nowhere: str, words: str
) -> Session:
    if given.workspace is None:
        folder = origin.current_workspace(call, books, given.origin)[0] or nowhere
    elif given.workspace.startswith("agent_"):
        folder = find_agent(books, given.workspace).workspace
    else:
        folder = os.path.realpath(absolute_path(given.workspace))
    # Built in and read-only, whatever the agent's defaults: with a shell, or as an external agent
    # outside the sandbox, it could create a task by means that the host never sees.
    spec = TaskSpec(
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
        spec.tools, spec.max_steps = ["wakeful"], ATTEMPTS
    if agent := books.agents.get(agent_id := agent_id_of(folder)):
        spec.profile = agent.profile
        spec.model = spec.model or (agent.model if agent.runtime == BUILTIN else None)
    title, now = f"{kind.title()}: {' '.join(words[:1000].split())}"[:60], call.engine.clock.now()
    return Session(title=title, spec=spec, agent_id=agent_id, created_at=now, updated_at=now)


def _refuse_beside(flag: str, given: Talk, *names: str) -> None:
    for name in names:
        if getattr(given, name) is not None:
            other = "WORDS" if name == "words" else f"--{name}"
            raise WakefulError("option_conflict", f"{other} has no effect with {flag}. Drop one.")
