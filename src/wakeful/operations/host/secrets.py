"""Secrets go in and are deleted. No operation gives a value back."""

import asyncio

from wakeful.config.secrets import Secrets
from wakeful.domain.choices import Short
from wakeful.domain.types import Model, option
from wakeful.operations.agents.profiles import InProfile, profile_of
from wakeful.operations.declare import Call, Paged, operation, page_of


class ListSecrets(Paged, InProfile):
    pass


class NamedSecret(InProfile):
    name: Short = option("The secret's name.", "NAME", default=..., style="positional")


class SetSecret(NamedSecret):
    value: str = option(
        "Its value. Leave this out to type it unseen or pipe it in, which keeps it out of your "
        "shell's history.",
        "VALUE",
        default=...,
        style="secret",
    )


class Secret(Model):
    name: str


class SecretReply(Model):
    secret: Secret


class SecretList(Model):
    items: list[Secret]
    next_cursor: str | None


@operation(
    "secret set",
    "wakeful secret set GITHUB_TOKEN < token.txt",
    fails=("secret_invalid", "profile_not_found"),
)
async def set_secret(call: Call, given: SetSecret) -> SecretReply:
    """Store a secret, for a provider's key or for a task's --secret."""
    await asyncio.to_thread((await _secrets(call, given)).set, given.name, given.value)
    return SecretReply(secret=Secret(name=given.name))


@operation("secret list", "wakeful secret list", reads=True, fails=("profile_not_found",))
async def list_secrets(call: Call, given: ListSecrets) -> SecretList:
    """List the names of the secrets."""
    names = (await _secrets(call, given)).names()
    return SecretList(**page_of([Secret(name=name) for name in names], given))


@operation(
    "secret delete",
    "wakeful secret delete GITHUB_TOKEN --yes",
    fails=("secret_not_found", "profile_not_found"),
    confirm="Delete the secret {name}?",
)
async def delete_secret(call: Call, given: NamedSecret) -> SecretReply:
    """Delete a secret. Runs that need it are blocked until it is set again."""
    (await _secrets(call, given)).delete(given.name)
    return SecretReply(secret=Secret(name=given.name))


async def _secrets(call: Call, given: InProfile) -> Secrets:
    return call.engine.parts.secrets.of((await profile_of(call, given)).name)
