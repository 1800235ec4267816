"""Letting a browser in. A link or a token is traded for a cookie, which only stands for a token."""

import secrets
from datetime import timedelta

from wakeful.domain.token import Change, Token, fingerprint
from wakeful.domain.types import Instant, Model, option
from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.sign_ins import Kind
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers.access import authenticate
from wakeful.operations.declare import Call, operation

LIFETIME: dict[Kind, timedelta] = {"link": timedelta(minutes=10), "cookie": timedelta(days=30)}


class Open(Model):
    public: bool = option(
        "Give a link at public_url, for another device.", default=False, style="switch"
    )


class SignInLink(Model):
    url: str
    expires_at: Instant


@operation("open", "wakeful open", fails=("public_url_missing",))
async def open_task_center(call: Call, given: Open) -> SignInLink:
    """Open the Task Center in a browser, signed in.

    The link works once, for ten minutes. With --json or --public it is only printed.
    """
    engine = call.engine
    address = public_url(engine) if given.public else engine.parts.url
    if address is None:
        raise WakefulError("public_url_missing", "Set public_url in config.toml first.")
    expires_at = engine.clock.now() + LIFETIME["link"]
    secret = await engine.ledger.write(lambda tx: _issue(tx, call, "link"))
    # A fragment is in no request, so no log, Referer or link preview ever has it.
    return SignInLink(url=f"{address}/sign-in#{secret}", expires_at=expires_at)


def public_url(engine: Engine) -> str | None:
    return engine.parts.settings.get().public_url


async def sign_in_by_link(engine: Engine, secret: str) -> str:
    """Spend the link, and give the cookie."""

    def spend(tx: Transaction) -> str:
        call = _caller(tx, engine, secret, "link", same_machine=False)
        if call is None or not tx.sign_ins.end(fingerprint(secret)):
            message = msg("That link is used or expired. Run `wakeful open` for a new one.")
            raise WakefulError("unauthorized", message)
        return _admit(tx, call)

    return await engine.ledger.write(spend)


async def sign_in_by_token(engine: Engine, token: str) -> str:
    call = await authenticate(engine, token, same_machine=False)
    if call.run is not None:
        raise WakefulError("forbidden", "A run's token cannot sign in.")
    return await engine.ledger.write(lambda tx: _admit(tx, call))


async def signed_in(engine: Engine, cookie: str, *, same_machine: bool) -> Call | None:
    return await engine.ledger.read(
        lambda tx: _caller(tx, engine, cookie, "cookie", same_machine=same_machine)
    )


async def sign_out(engine: Engine, cookie: str) -> None:
    await engine.ledger.write(lambda tx: tx.sign_ins.end(fingerprint(cookie)))


def _admit(tx: Transaction, call: Call) -> str:
    now = call.engine.clock.now()
    tx.changes.note(Change(at=now, actor=call.actor, operation="sign-in", subject=None))
    return _issue(tx, call, "cookie")


def _issue(tx: Transaction, call: Call, kind: Kind) -> str:
    secret, now = secrets.token_urlsafe(32), call.engine.clock.now()
    holder = call.token.id if call.token else _owner(call.engine)
    tx.sign_ins.forget_expired(now)
    tx.sign_ins.add(fingerprint(secret), kind, holder, now + LIFETIME[kind])
    return secret


def _caller(
    tx: Reader, engine: Engine, secret: str, kind: Kind, *, same_machine: bool
) -> Call | None:
    now = engine.clock.now()
    holder = tx.sign_ins.holder(fingerprint(secret), kind, now)
    if isinstance(holder, Token):
        return Call(engine, None, same_machine, holder) if holder.is_valid(now) else None
    owners = (_owner(engine), *engine.parts.cluster.owners(tx))
    return Call(engine, None, same_machine) if holder in owners else None


def _owner(engine: Engine) -> str:
    """A new owner's token signs all of the owner's browsers out."""
    return fingerprint(engine.parts.owner_token)
