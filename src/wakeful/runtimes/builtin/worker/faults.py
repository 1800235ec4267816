"""Why a request failed, whether to try again, and what the owner can do."""

import ssl
from collections.abc import Iterator
from contextlib import suppress

import httpx2
from pydantic_ai import exceptions as ai

from wakeful.config.masking import Masker
from wakeful.config.models import Endpoint
from wakeful.runtimes.builtin.wire import Fault, FaultKind

_LONGEST_DETAIL = 500
_NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_TLS_CUT_OFF = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError, ssl.SSLWantReadError)


class _ErrorBody(Exception):
    def __init__(self, body: object) -> None:
        self.body = body


async def raise_error_body(response: httpx2.Response) -> None:
    """Some gateways send an error with status 200."""
    if response.is_success and "json" in response.headers.get("content-type", ""):
        await response.aread()
        with suppress(ValueError):
            if isinstance(body := response.json(), dict) and body.get("error"):
                raise _ErrorBody(body)


def explain(error: Exception, endpoint: Endpoint, own_search: bool) -> Fault:
    error = next((cause for cause in _causes(error) if isinstance(cause, _ErrorBody)), error)
    detail = " ".join(Masker([endpoint.api_key or ""])(_detail(error)).split())
    kind, what, fix = _classify(error, endpoint)
    refused = isinstance(error, ai.ModelRequestRejectedError | ai.UserError)
    if own_search and refused and any(w in detail.lower() for w in ("search", "built-in tool")):
        kind, fix = "search_refused", "Add a [search] block to config.toml, or change --tools."
    status = f" (HTTP {error.status_code})" if isinstance(error, ai.ModelHTTPError) else ""
    return Fault(
        kind=kind,
        cause=f"{endpoint.name} {what}{status}: {detail[:_LONGEST_DETAIL].rstrip('.')}.",
        fix=fix,
        retry_after=error.retry_after if isinstance(error, ai.ModelAPIError) else None,
    )


def _classify(error: Exception, endpoint: Endpoint) -> tuple[FaultKind, str, str]:
    block = f"[providers.{endpoint.provider}] in config.toml"
    causes = list(_causes(error))
    if any(isinstance(c, ssl.SSLError) and not isinstance(c, _TLS_CUT_OFF) for c in causes):
        fix = f"Check base_url under {block}; for a private CA, set SSL_CERT_FILE for the host."
        return "lasting", "has no trusted TLS connection", fix
    if any(isinstance(cause, _NO_CONNECTION) for cause in causes):
        server = httpx2.URL(endpoint.base_url).netloc.decode()
        return "unreachable", "cannot be reached", f"Check the network, and that {server} is up."
    if isinstance(error, ai.ModelQuotaExceededError):
        return "lasting", "is out of quota", "Add credit or raise the limit with the provider."
    if isinstance(error, ai.ModelAuthenticationError):
        fix = "Store a valid one with `wakeful secret set`, under the provider's api_key_env."
        return "lasting", "refused the API key", fix
    if isinstance(error, ai.ModelNotFoundError):
        return "lasting", "was not found", f"Check the model name, and base_url under {block}."
    if isinstance(error, ai.ModelContextWindowExceededError):
        fix = "Narrow the task, or choose a model with a larger context."
        return "too_long", "cannot take so long a conversation", fix
    later = "Try again later, or name another model with --fallback-model."
    status = error.status_code if isinstance(error, ai.ModelHTTPError) else 0
    if status == 429 or isinstance(error, ai.ModelRateLimitError):
        return "passing", "is limiting requests", later
    if status >= 500 or isinstance(error, ai.ModelServerError | ai.ModelUnavailableError):
        return "passing", "failed", later
    if any(isinstance(cause, ai.ModelConnectionError | httpx2.TransportError) for cause in causes):
        return "passing", "did not finish its reply", later
    if isinstance(error, ai.ModelRequestRejectedError | ai.UserError):
        return "lasting", "refused the request", "Check that the model exists and can call tools."
    return "lasting", "gave no usable reply", f"Check api and base_url under {block}."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _detail(error: Exception) -> str:
    """The server's own words if it sent any, else those of the deepest cause that has some."""
    body = getattr(error, "body", None)
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    if body or isinstance(error, ai.ModelHTTPError):
        return str(body or "no reason was given")
    causes = list(_causes(error)) if isinstance(error, ai.ModelConnectionError) else [error]
    return next(filter(None, map(str, reversed(causes))), type(error).__name__)
