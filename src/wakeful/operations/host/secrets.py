"""Setting, listing and deleting secrets. No operation gives a value back."""

import asyncio

from wakeful.config.secrets import Secrets
from wakeful.domain.secret_hosts import clean_only_at
from wakeful.domain.types import Model, Short, argument, option, switch
from wakeful.errors import WakefulError, msg
from wakeful.operations.declare import Call, InProfile, Listing, Paged, operation


class ListSecrets(Paged, InProfile):
    pass


class NamedSecret(InProfile):
    name: Short = argument("The secret's name.", "NAME")


class SetSecret(NamedSecret):
    value: str = option(
        "Its value. Leave this out to type it unseen or pipe it in, which keeps it out of your "
        "shell's history. With --only-at or --readable, an empty one keeps the stored value.",
        "VALUE",
        default="",
        style="secret",
    )
    only_at: list[Short] | None = option(
        "Let sandboxed commands use it at this host, and never read it. These replace its hosts; "
        "without this they stay.",
        "HOST[:PORT]",
    )
    readable: bool = switch(
        "Bind it to no host, even if it is a known token: commands get its value."
    )


class Secret(Model):
    name: str
    only_at: list[str]
    """The hosts at which it can be used. With none, a task that has it can read it."""
    by_default: bool
    """Whether those are a known token's usual hosts."""


class SecretReply(Model):
    secret: Secret


class SecretList(Listing):
    items: list[Secret]


@operation(
    "secret set",
    "NOTION_TOKEN --only-at api.notion.com < token.txt",
    fails=("secret_invalid", "host_invalid"),
)
async def set_secret(call: Call, given: SetSecret, store: Secrets) -> SecretReply:
    """Store a secret, for a provider's key or for a task's --secret."""
    only_at = None if given.only_at is None else clean_only_at(given.only_at)
    if given.readable and only_at:
        raise WakefulError("secret_invalid", msg("Give {--only-at} or {--readable}, not both."))
    secrets = store.of(call.find_profile(given).name)
    await asyncio.to_thread(secrets.set, given.name, given.value, () if given.readable else only_at)
    return SecretReply(secret=_shown(secrets, given.name))


@operation("secret list", reads=True)
async def list_secrets(call: Call, given: ListSecrets, store: Secrets) -> SecretList:
    """List the names of the secrets, and the hosts that each is bound to."""
    secrets = store.of(call.find_profile(given).name)
    shown = await asyncio.to_thread(lambda: [_shown(secrets, it) for it in secrets.names()])
    return SecretList.of_list(shown, given)


@operation(
    "secret delete",
    "GITHUB_TOKEN --yes",
    fails=("secret_not_found",),
    confirm="Delete the secret {name}?",
)
async def delete_secret(call: Call, given: NamedSecret, store: Secrets) -> SecretReply:
    """Delete a secret. Runs that need it are blocked until it is set again."""
    secrets = store.of(call.find_profile(given).name)
    deleted = _shown(secrets, given.name)
    secrets.delete(given.name)
    return SecretReply(secret=deleted)


def _shown(secrets: Secrets, name: str) -> Secret:
    binding = secrets.binding(name)
    return Secret(name=name, only_at=list(binding.hosts), by_default=binding.by_default)
