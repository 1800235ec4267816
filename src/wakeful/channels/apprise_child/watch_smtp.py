"""Watching the talk with a mail server. A message can arrive only once DATA has begun."""

import smtplib
from collections.abc import Callable, Mapping
from typing import Any

from wakeful.channels.flight import Flight, current_flight
from wakeful.channels.protocol import CONNECT_LIMIT, Attempt
from wakeful.channels.verdicts import CHECK_LOGIN, WAIT, failure

_CHECK_ADDRESSES = "Check the addresses and the login in the channel's URL."
_data = smtplib.SMTP.data


def install() -> None:
    smtplib.SMTP.data = _watched_data  # type: ignore[method-assign]
    for step in ("__init__", "starttls", "login", "sendmail"):
        setattr(smtplib.SMTP, step, _watched(getattr(smtplib.SMTP, step)))


def _watched(step: Callable[..., Any]) -> Callable[..., Any]:
    def watched(*arguments: Any, **options: Any) -> Any:
        flight = current_flight.get()
        flight.prepare()
        try:
            result = step(*arguments, **options)
        except OSError as error:  # smtplib's own errors are among these.
            _land_error(flight, error)
            raise
        if step.__name__ == "sendmail":
            flight.land(_partly_sent(flight, result) if result else Attempt("sent"))
        return result

    return watched


def _watched_data(self: smtplib.SMTP, msg: Any) -> tuple[int, bytes]:
    line = self.sock
    assert line is not None
    current_flight.get().depart(line)
    line.settimeout(None)  # A server may scan the message at length. The flight keeps the time.
    reply = _data(self, msg)
    line.settimeout(CONNECT_LIMIT)
    return reply


def _land_error(flight: Flight, error: OSError) -> None:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code, reply = min(error.recipients.values())  # One 4xx is worth another try.
        flight.land(_judge(code, flight.quote(_text(reply)), _CHECK_ADDRESSES))
    elif isinstance(error, smtplib.SMTPResponseException) and 400 <= error.smtp_code < 600:
        fix = (
            CHECK_LOGIN if isinstance(error, smtplib.SMTPAuthenticationError) else _CHECK_ADDRESSES
        )
        flight.land(_judge(error.smtp_code, flight.quote(_text(error.smtp_error)), fix))
    elif type(error) in (smtplib.SMTPNotSupportedError, smtplib.SMTPException):
        fix = "Check the port and mode= in the channel's URL."
        flight.land(failure("refused", "The mail server lacks a feature", str(error), fix))
    else:
        flight.crash(error)


def _judge(code: int, words: str, fix: str) -> Attempt:
    cause = f"The mail server answered {code}"
    if code < 500:
        return failure("not_sent", cause, words, WAIT)
    return failure("refused", cause, words, fix)


def _partly_sent(flight: Flight, refused: Mapping[str, tuple[int, bytes]]) -> Attempt:
    words = flight.quote(", ".join(f"{who} ({code})" for who, (code, _) in refused.items()))
    fix = "Check those addresses. A resend would repeat the mail for the others."
    return failure("unknown", "The mail went out, but not to", words, fix)


def _text(reply: bytes | str) -> str:
    return reply.decode(errors="replace") if isinstance(reply, bytes) else reply
