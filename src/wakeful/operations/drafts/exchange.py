"""Talking to the model that proposes candidates.

`task draft` and `task discuss` each use a session, and each exchange is a turn. So it is queued,
budgeted and recorded like any other run.
"""

import asyncio
import os
from dataclasses import dataclass

from wakeful.config.home import Home
from wakeful.domain.choices import FilePath, Origin, Short
from wakeful.domain.compose import clean_text
from wakeful.domain.ids import agent_id_of
from wakeful.domain.run import LIVE, Cause, Run
from wakeful.domain.session import Session, SessionSettings
from wakeful.domain.spec import BUILTIN, Drafting
from wakeful.domain.types import Model, ModelName, option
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
from wakeful.operations.callers.local_files import absolute_path
from wakeful.operations.declare import Call
from wakeful.operations.drafts import candidates

_ATTEMPTS = 4
_LONGEST_WORDS = 32 * 1024


class Talk(Model):
    words: str | None = option(
        "What you want, in any language; with --session, an answer or a correction.",
        "WORDS",
        style="positional",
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
            refuse_beside("--session", given, "record", "workspace", "tz", "model")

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
            return run, tx.logs.after(run.id, 0, candidates.MOST_ENTRIES)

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


def refuse_beside(flag: str, given: Talk, *names: str) -> None:
    for name in names:
        if getattr(given, name) is not None:
            other = "WORDS" if name == "words" else f"--{name}"
            raise WakefulError(
                "option_conflict",
                "{other} has no effect with {flag}. Drop one.",
                other=other,
                flag=flag,
            )
