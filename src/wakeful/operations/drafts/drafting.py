"""From plain words to a task: a model proposes, validation decides, and a person confirms."""

import asyncio
from weakref import WeakValueDictionary

from pydantic import Field

from wakeful.domain.choices import Origin, Short
from wakeful.domain.compose import LONGEST_PROMPT
from wakeful.domain.types import Model, option
from wakeful.drafting.orders import OR_ASK, QUESTION, RETRY, WHEN
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.logs import StoredEntry
from wakeful.operations.declare import Call, Repeatable, operation
from wakeful.operations.drafts import candidates
from wakeful.operations.drafts.candidates import Candidate
from wakeful.operations.drafts.exchange import Talk, refuse_beside, take_turn
from wakeful.operations.tasks.authoring import BAD_CHOICES, AddTask, create_task
from wakeful.operations.tasks.receipt import Receipt, TaskReply, Webhook, task_reply, webhook_of
from wakeful.operations.tasks.views import TaskView

_OPENER = "I want to hand some work to Wakeful. Help me work out the task."
_MODEL_FAULTS = ("model_not_configured", "model_error", "offline", "budget_exceeded")
_confirming: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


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
        refuse_beside("--file", given, "words", "record", "workspace", "tz", "model")
        text = await candidates.spell_out(call, given.text, given.origin)
        shown = await candidates.present(call, text, _placeless(given.origin), None)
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
    run, log = await take_turn(call, given, "discussion")
    if run.error:
        raise WakefulError(
            run.error.code,
            "{message} The session is {session_id}.",
            message=run.error.message,
            session_id=run.session_id,
        )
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
        if task := await engine.ledger.read(lambda tx: tx.tasks.get(task_id)):
            reply = await task_reply(engine, "add", task, changed=False)
            reply.webhook = webhook_of(engine, task) if task.spec.on_webhook else None
            return reply
        text, session_id = await engine.ledger.read(lambda tx: candidates.find_text(tx, id))
        return await _create(call, text, session_id, given.origin, task_id)


async def _from_words(call: Call, given: Draft) -> Drafted:
    run, log = await take_turn(call, given, "draft")
    notes = [entry.text for entry in log if entry.role == "note"]
    if questions := [it.removeprefix(QUESTION) for it in notes if it.startswith(QUESTION)]:
        return Drafted(session_id=run.session_id, questions=questions)
    if run.error and run.error.code != "max_steps":
        raise WakefulError(
            run.error.code, "Nothing was created. {message}", message=run.error.message
        )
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
        "Nothing was created: {model} gave no valid task. {why}\nSay it another way, try another "
        "{--model}, or use `wakeful task add`. `wakeful run logs {id}` has it all.",
        model=run.model,
        why=why[:500],
        id=run.id,
    )


async def _present_all(call: Call, log: list[StoredEntry], given: Talk) -> list[Candidate]:
    texts, caller = candidates.texts_in(log), _placeless(given.origin)
    return [await candidates.present(call, text, caller, id) for id, text in texts.items()]


async def _create(
    call: Call, text: str, session_id: str | None, caller: Origin | None, id: str | None = None
) -> TaskReply:
    given, enable = candidates.read_text(text, _placeless(caller))
    session = await call.engine.ledger.read(lambda tx: tx.sessions.get(session_id or ""))
    record_id = session.spec.record_id if session else None
    linked = _TaskOfRecord.model_construct(None, record_id=record_id, **dict(given))
    name = "add" if enable else "create-direct"
    return await create_task(call, linked, name, enable=enable, id=id)


def _placeless(caller: Origin | None) -> Origin | None:
    """A candidate names its workspace, or else is to have a new one."""
    return caller and caller.model_copy(update={"folder": None})
