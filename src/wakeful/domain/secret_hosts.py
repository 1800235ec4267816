"""The hosts to which a secret may be sent: those of well-known tokens, or the owner's choice."""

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
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.errors import WakefulError


class Service(NamedTuple):
    hosts: tuple[str, ...]
    names: tuple[str, ...]
    prefixes: tuple[str, ...] = ()
    """Only those that no other service uses."""
    server_variables: tuple[str, ...] = ()
    """Those that send its tools to another server, such as a company's own."""
    git_host: str | None = None


SERVICES = (
    Service(
        (
            *("github.com", "api.github.com", "uploads.github.com", "codeload.github.com"),
            *("raw.githubusercontent.com", "*.pkg.github.com", "ghcr.io", "models.github.ai"),
        ),
        ("GITHUB_TOKEN", "GH_TOKEN", "GITHUB_PAT", "GITHUB_PERSONAL_ACCESS_TOKEN"),
        ("ghp_", "gho_", "ghu_", "ghs_", "github_pat_"),
        ("GH_HOST", "GITHUB_HOST", "GITHUB_API_URL", "GITHUB_SERVER_URL"),
        "github.com",
    ),
    Service(
        ("gitlab.com", "registry.gitlab.com"),
        ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GL_TOKEN"),
        ("glpat-",),
        ("GITLAB_HOST", "GITLAB_URL", "GL_HOST", "CI_SERVER_URL"),
        "gitlab.com",
    ),
    Service(
        ("registry.npmjs.org", "registry.yarnpkg.com"),
        ("NPM_TOKEN",),
        ("npm_",),
        ("NPM_CONFIG_REGISTRY", "npm_config_registry"),
    ),
    Service(
        ("upload.pypi.org", "test.pypi.org"),
        ("PYPI_TOKEN", "PYPI_API_TOKEN"),
        ("pypi-",),
        ("TWINE_REPOSITORY_URL", "UV_PUBLISH_URL"),
    ),
    Service(("crates.io",), ("CARGO_REGISTRY_TOKEN",)),
    Service(("rubygems.org",), (), ("rubygems_",), ("RUBYGEMS_HOST",)),
    Service(
        ("huggingface.co", "*.huggingface.co", "hf.co", "*.hf.co"),
        ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"),
        ("hf_",),
        ("HF_ENDPOINT",),
        "huggingface.co",
    ),
    Service(
        ("api.openai.com", "*.api.openai.com"),
        ("OPENAI_API_KEY",),
        ("sk-proj-", "sk-svcacct-", "sk-admin-"),
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    ),
    Service(
        ("api.anthropic.com",),
        ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("sk-ant-api03-", "sk-ant-oat01-", "sk-ant-"),
        ("ANTHROPIC_BASE_URL",),
    ),
    # Not by its prefix, which the keys of all Google's APIs share.
    Service(
        ("generativelanguage.googleapis.com",), ("GEMINI_API_KEY",), (), ("GOOGLE_GEMINI_BASE_URL",)
    ),
    Service(("openrouter.ai",), ("OPENROUTER_API_KEY",), ("sk-or-v1-",)),
    Service(
        ("slack.com", "www.slack.com", "api.slack.com", "files.slack.com"),
        ("SLACK_BOT_TOKEN", "SLACK_USER_TOKEN"),
        ("xoxb-", "xoxp-", "xoxe.xoxb-", "xoxe.xoxp-"),
    ),
)
_SHORTEST_TOKEN = 20
# A word such as "test" only fills the variable. Bound, it would be scrubbed out of every reply.
_SHORTEST_NAMED = 8


def service_of(name: str, value: str) -> Service | None:
    """The service that a secret is for. Its value comes first, as OPENAI_API_KEY is borrowed."""
    value = value.strip()
    if len(value) < _SHORTEST_NAMED or not fits_a_header(value):
        return None
    # Hugging Face's have only letters.
    looks_random = any(it.isdigit() or it.isupper() for it in value) and " " not in value
    is_token = len(value) >= _SHORTEST_TOKEN and looks_random
    by_value = (it for it in SERVICES if is_token and value.startswith(it.prefixes))
    by_name = (it for it in SERVICES if name.upper() in it.names)
    return next(by_value, None) or next(by_name, None)


def public_prefix(value: str) -> str:
    """The start of a token that says only what kind it is."""
    known = (*(prefix for it in SERVICES for prefix in it.prefixes), "sk-", "AIza")
    return next((it for it in known if value.startswith(it) and value != it), "")


def fits_a_header(value: str) -> bool:
    return value.strip().isprintable() and len(value.strip()) >= 4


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
