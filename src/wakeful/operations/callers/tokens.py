"""Tokens for outside callers, and the record of who changed what."""

import secrets
import shlex
import sys
from pathlib import Path

from wakeful.config.settings import LiveSettings
from wakeful.delivery.routes import Routes
from wakeful.domain.cleaning import clean_label
from wakeful.domain.times import parse_duration
from wakeful.domain.token import Change, Scope, Token, fingerprint
from wakeful.domain.types import FilePath, Model, Short, argument, option
from wakeful.engine.identity import Identity
from wakeful.engine.lookup import find_agent
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call, Listing, Paged, operation


class CreateToken(Model):
    scopes: list[Scope] = option(
        "What it may do: read, tasks, sessions, records or admin.",
        "S",
        default=...,
        flag="scope",
        min_length=1,
    )
    name: Short | None = option("Whose it is.", "N")
    agents: list[FilePath] | None = option(
        "Reach only this agent's tasks and sessions.", "ID", flag="agent", min_length=1
    )
    channels: list[Short] | None = option("Let its tasks deliver here.", "NAME", flag="channel")
    unconfined: bool = option(
        "Let it make detectors, and scripts and tasks that run outside the sandbox.", default=False
    )
    expires_in: Short = option("How long it lasts (default: 90d).", "DURATION|never", default="90d")


class CreatedToken(Model):
    token: str
    """The secret. It is stored only as a hash, and is never shown again."""
    info: Token
    handover: str


class NamedToken(Model):
    id: Short = argument("The token's id, or its name.", "ID")


class RevokedToken(Model):
    info: Token


class TokenList(Listing):
    items: list[Token]


class ListAudit(Paged):
    subject: Short | None = option("Only changes to the thing with this id.", "ID")


class ChangeList(Listing):
    items: list[Change]


@operation(
    "token create",
    "--name claude --scope tasks --scope read",
    fails=("token_exists", "agent_not_found", "option_conflict", "duration_invalid"),
)
def create(
    call: Call,
    given: CreateToken,
    tx: Transaction,
    routes: Routes,
    identity: Identity,
    settings: LiveSettings,
) -> CreatedToken:
    """Make a token for another program or agent. Its secret is shown this once.

    The reply has a prompt to paste into that agent. `tasks` and `sessions` let their holder
    run commands in the sandbox, in any workspace unless you give --agent.

    read      Read tasks, runs, sessions, records, deliveries, memory and usage.
    tasks     Read, make, change and run tasks.
    sessions  Read and drive sessions and goals.
    records   Read, make and delete records.
    admin     Everything, including secrets, channels, tokens, devices and deleting tasks.
    """
    for scope in {"admin", "records"}.intersection(given.scopes if given.agents else ()):
        raise WakefulError(
            "option_conflict",
            "The scope {scope} reaches what belongs to no agent, so {--agent} would not hold.",
            scope=scope,
        )
    secret, now = f"wk_{secrets.token_urlsafe(32)}", call.now()
    lasts = None if given.expires_in.lower() == "never" else parse_duration(given.expires_in)
    token = Token(
        name=clean_label(given.name or f"token-{secrets.token_hex(2)}", "name"),
        scopes=sorted(set(given.scopes)),
        agents=given.agents and [find_agent(tx, it).agent_id for it in given.agents],
        channels=[routes.channels.find(it).name for it in given.channels or ()],
        unconfined=given.unconfined,
        created_at=now,
        expires_at=None if lasts is None else now + lasts,
    )
    if any(it.name == token.name and it.is_valid(now) for it in tx.tokens.all()):
        raise WakefulError(
            "token_exists", "{name} exists. Revoke it, or choose another.", name=token.name
        )
    tx.tokens.add(token, fingerprint(secret))
    handover = _handover(token, secret, identity.url, settings.get().public_url)
    return CreatedToken(token=secret, info=token, handover=handover)


def _handover(token: Token, secret: str, url: str, public: str | None) -> str:
    """A prompt that tells another agent how to use the token."""
    program = shlex.quote(str(Path(sys.executable).with_name("wakeful")))
    prefix = f"WAKEFUL_URL={url} WAKEFUL_API_TOKEN={secret} {program}"
    remote = f"On another machine, set WAKEFUL_URL={public} and use its own `wakeful`. "
    return (
        "You can hand work to Wakeful, which runs it on a schedule while nobody watches. "
        f"Your access covers: {', '.join(token.scopes)}. Begin every command with\n\n  {prefix}\n\n"
        f"{remote if public else ''}"
        "Read `task readme` first, and add --json to get one JSON object. "
        "To use it as an MCP server instead, run it with `mcp`. Do not show the token to anyone."
    )


@operation("token list", reads=True)
def list_tokens(call: Call, given: Paged, tx: Reader) -> TokenList:
    """List tokens, with those that have expired or been revoked."""
    return TokenList.of_list(tx.tokens.all(), given)


@operation("token revoke", "claude", fails=("token_not_found",))
def revoke(call: Call, given: NamedToken, tx: Transaction) -> RevokedToken:
    """End a token at once. The tasks that it made go on."""
    token = next((it for it in tx.tokens.all() if given.id in (it.id, it.name)), None)
    if token is None:
        raise WakefulError("token_not_found", "There is no such token. See `wakeful token list`.")
    token.revoked_at = token.revoked_at or call.now()
    tx.tokens.save(token)
    return RevokedToken(info=token)


@operation("audit", "--subject task_2ce5ad1fdb88", reads=True)
def audit(call: Call, given: ListAudit, tx: Reader) -> ChangeList:
    """List who changed what, newest first."""
    return ChangeList.of_page(tx.changes.page(given.limit, given.cursor, given.subject))
