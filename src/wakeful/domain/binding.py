"""The hosts to which a secret may be sent."""

from collections.abc import Iterable
from typing import NamedTuple

from wakeful.domain.hosts import (
    ANY_HOST,
    clean_host,
    clean_hosts,
    is_listed,
    is_private,
    join_host,
    split_host,
)
from wakeful.domain.known_tokens import service_of
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.errors import WakefulError

_MOST_BOUND = 50


class Binding(NamedTuple):
    hosts: tuple[str, ...] = ()
    """Empty for a secret that commands can read."""
    by_default: bool = False
    """Whether they are a known token's usual hosts, and not the owner's choice."""
    profile: str = DEFAULT_PROFILE
    in_env_file: bool = False

    @classmethod
    def usual(cls, name: str, value: str, profile: str, *, in_env_file: bool = False) -> "Binding":
        service = service_of(name, value)
        return cls(service.hosts, True, profile, in_env_file) if service else cls()

    def require(self, secret: str, url: str, sender: str) -> None:
        """Refuse to let the secret go to this address, unless it is bound to it or to none."""
        if not self.hosts:
            return
        try:
            name, port = split_host(clean_host(url))
        except WakefulError:  # Its message repeats the address, which may hold the secret.
            raise WakefulError(
                "secret_bound",
                "{sender} has no valid host for {secret}.",
                sender=sender,
                secret=secret,
            ) from None
        is_plain = url.strip().lower().startswith("http:")
        if not is_listed(name, port or (80 if is_plain else 443), self.hosts):
            raise WakefulError(
                "secret_bound",
                "{sender} would send {secret} to {name}. {advice}",
                sender=sender,
                secret=secret,
                name=join_host(name, port),
                advice=self.advice(secret),
            )
        if is_plain and not is_private(name):
            raise WakefulError(
                "secret_bound",
                "{sender} would send {secret} to {name} unencrypted. Use https://.",
                sender=sender,
                secret=secret,
                name=name,
            )

    def advice(self, secret: str) -> str:
        more = f" and {len(self.hosts) - 2} more" if len(self.hosts) > 2 else ""
        then = f", and then give the task --secret {secret}" * self.in_env_file
        return (
            f"{secret} works only at {', '.join(self.hosts[:2])}{more}. The owner can change that "
            f"with `{set_command(secret, self.profile)} --only-at HOST`, or --readable{then}."
        )


def set_command(secret: str, profile: str) -> str:
    return f"wakeful secret set {secret}" + f" --profile {profile}" * (profile != DEFAULT_PROFILE)


def clean_only_at(typed: Iterable[str]) -> tuple[str, ...]:
    hosts = tuple(clean_hosts(typed))
    if ANY_HOST in hosts or not 0 < len(hosts) <= _MOST_BOUND:
        raise WakefulError(
            "host_invalid",
            "Give {--only-at} 1 to {most_bound} hosts. A secret that may go to any host can be "
            "read, so give {--readable} for that.",
            most_bound=_MOST_BOUND,
        )
    return hosts
