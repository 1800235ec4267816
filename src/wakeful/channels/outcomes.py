"""Tells from an HTTP status or a broken connection whether a message arrived."""

import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from wakeful.channels.protocol import Attempt, SendVerdict

CHECK_ARRIVAL = "Look whether the message arrived before you resend it."
CHECK_URL = "Check the channel's URL."
CHECK_LOGIN = "Check the token or password in the channel's URL."
WAIT = "This usually passes by itself."

_LONGEST_WAIT = 24 * 3600.0
_TLS_CUT_OFF = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)


def failure(
    verdict: SendVerdict, cause: str, words: str, fix: str, wait: float | None = None
) -> Attempt:
    """`words` are the server's or a library's own, already masked."""
    return Attempt(verdict, f"{cause}{': ' if words else ''}{words.rstrip('.')}. {fix}", wait)


def judge_status(status: int, words: str, retry_after: str | None) -> Attempt:
    cause = f"The server answered HTTP {status}"
    if 200 <= status < 300:
        return Attempt("sent")
    if status in (408, 425, 429, 503):
        return failure("not_sent", cause, words, WAIT, seconds_to_wait(retry_after))
    if 300 <= status < 400:
        # 302 and 303 are also how a server shows the outcome of a POST that it has acted on.
        verdict: SendVerdict = "unknown" if status in (302, 303) else "refused"
        return failure(verdict, cause, "", "Redirects are not followed: give the final URL.")
    if 400 <= status < 500:
        return failure("refused", cause, words, CHECK_LOGIN if status in (401, 403) else CHECK_URL)
    return failure("unknown", cause, words, CHECK_ARRIVAL)


def judge_no_connection(error: BaseException, words: str) -> Attempt:
    """For an error that came before any of the message had left."""
    chain = list(causes(error))
    if any(isinstance(c, ssl.SSLError) and not isinstance(c, _TLS_CUT_OFF) for c in chain):
        fix = "Check the URL's scheme and port; for a private CA, set SSL_CERT_FILE for the host."
        return failure("refused", "There is no trusted TLS connection", words, fix)
    if any(isinstance(cause, socket.gaierror) for cause in chain):
        fix = "Check the network, and the name in the URL."
        return failure("not_sent", "The server's name was not found", words, fix)
    fix = "Check the network, and that the server is up."
    return failure("not_sent", "The server cannot be reached", words, fix)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def seconds_to_wait(retry_after: str | None) -> float | None:
    if retry_after:
        with suppress(ValueError):
            return min(_LONGEST_WAIT, max(0.0, float(retry_after)))
        with suppress(ValueError, OverflowError):
            return seconds_to_wait(
                str(parsedate_to_datetime(retry_after).timestamp() - time.time())
            )
    return None
