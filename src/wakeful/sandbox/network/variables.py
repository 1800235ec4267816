"""The variables that make a command's tools use the proxy, trust it, and log in through it."""

from collections.abc import Iterable, Iterator, Mapping

from wakeful.domain.hosts import is_private, split_host
from wakeful.sandbox.network.bound import BoundSecret

TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "DENO_CERT"),
    *("REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS", "CONDA_SSL_VERIFY"),
    *("CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "HEX_CACERTS_PATH"),
    "npm_config_cafile",  # One in an .npmrc would hide NODE_EXTRA_CA_CERTS.
)
_DIRECT = "localhost,127.0.0.1,::1,0.0.0.0"


def proxy_variables(port: int, env: Mapping[str, str]) -> dict[str, str]:
    """They replace the owner's own, which may hold a password. Loopback is the run's own."""
    url = f"http://127.0.0.1:{port}"
    usual = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), url) | {"NO_PROXY": _DIRECT}
    java = [f"-D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={port}" for it in ("http", "https")]
    # Maven 3.9 and 4 go by Java's settings only when told to.
    maven = [
        f"-Daether.{it}.useSystemProperties=true" for it in ("connector.http", "transport.apache")
    ]
    return {
        **usual,
        **{name.lower(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
        **_added(env, "JAVA_TOOL_OPTIONS", *java),
        **_added(env, "MAVEN_OPTS", *maven),
    }


def trust_variables(bundle: str, java_store: str, env: Mapping[str, str]) -> dict[str, str]:
    java = f'"-Djavax.net.ssl.trustStore={java_store}"'
    return dict.fromkeys(TRUST_VARIABLES, bundle) | _added(env, "JAVA_TOOL_OPTIONS", java)


def git_variables(secrets: Iterable[BoundSecret], env: Mapping[str, str]) -> dict[str, str]:
    """Settings with which a plain `git push` logs in, in the variable that `git -c` sets.

    Not GIT_CONFIG_KEY_0: some agents drop variables named like keys, and git would then not start.
    """
    logins = {host: it.placeholder for it in secrets for host in it.git_hosts}
    pairs = [it for host, token in logins.items() for it in _git_login(host, token)]
    settings = [f"'{key}={value}'" for key, value in pairs]
    return _added(env, "GIT_CONFIG_PARAMETERS", *settings) if settings else {}


def _git_login(host: str, token: str) -> Iterator[tuple[str, str]]:
    name, port = split_host(host)
    helper = f"!f() {{ echo username=x-access-token; echo password={token}; }}; f"
    for scheme in ("https", "http") if is_private(name) else ("https",):
        # An empty one clears the owner's helpers, whose stores are closed.
        yield from ((f"credential.{scheme}://{host}.helper", it) for it in ("", helper))
    if port in (None, 443) and not name.startswith("*"):  # The sandbox has no SSH key.
        for remote in (f"git@{name}:", f"ssh://git@{name}/"):
            yield f"url.https://{name}/.insteadOf", remote


def _added(env: Mapping[str, str], name: str, *options: str) -> dict[str, str]:
    return {name: " ".join([env.get(name, ""), *options]).strip()}
