"""The Apprise child's entry point, with the methods that the host calls."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from apprise import AppriseAttachment, NotifyFormat, NotifyType
from apprise.attachment.memory import AttachMemory

from wakeful.channels.apprise_child.hooks import (
    ERROR_CODES,
    RequestRepeated,
    install_hooks,
    logged_warnings,
    watching,
)
from wakeful.channels.apprise_child.service import Service, load_plugins
from wakeful.channels.markup.layout import Letter, Page, digest_of_cuts
from wakeful.channels.protocol import CHECK_ARRIVAL, Attempt, failure, invalid
from wakeful.channels.sending import SendTracker, on_own_thread, run_sender
from wakeful.channels.url_secrets import quoting_mask
from wakeful.errors import WakefulError, dump_message


async def inspect(url: str) -> object:
    return await _answer(url, lambda service: vars(service.info()))


async def plan(url: str, letter: dict[str, Any]) -> object:
    return await _answer(url, lambda service: len(_parts(service, Letter(**letter))))


async def parts_digest(url: str, letter: dict[str, Any]) -> object:
    return await _answer(url, lambda _: digest_of_cuts(_laid_out(url, Letter(**letter))[1]))


async def send(url: str, letter: dict[str, Any], part: int, limit: float) -> object:
    def work(tracker: SendTracker) -> Attempt:
        try:
            return _send(tracker, Service(url), Letter(**letter), part)
        except WakefulError as error:
            return Attempt("refused", error.message)

    return vars(await SendTracker(url).run(work, limit))


async def _answer(url: str, question: Callable[[Service], object]) -> object:
    try:
        return await on_own_thread(lambda: question(Service(url)))
    except WakefulError as error:
        return {"invalid": error.message, **dump_message(error.message)}
    except Exception as error:  # One plugin's bug must not end the sends that are under way.
        return {"invalid": f"Apprise cannot use this URL: {quoting_mask(url)(repr(error))}."}


@lru_cache(8)  # Each part of a message is a call of its own.
def _laid_out(url: str, letter: Letter) -> tuple[NotifyFormat, list[Page]]:
    return Service(url).lay_out(letter)


def _parts(service: Service, letter: Letter) -> list[tuple[str, dict[str, Any], Page]]:
    recipients, pages = service.recipients(), _laid_out(service.url, letter)[1]
    return [
        (f"Recipient {number} of {len(recipients)}: " if recipients[1:] else "", recipient, page)
        for number, recipient in enumerate(recipients, 1)
        for page in pages
    ]


def _send(tracker: SendTracker, service: Service, letter: Letter, part: int) -> Attempt:
    parts = _parts(service, letter)
    if not 0 <= part < len(parts):
        raise invalid(
            "The message has no part {number} on this channel. Send it afresh.", number=part + 1
        )
    label, recipient, page = parts[part]
    format = _laid_out(service.url, letter)[0]
    plugin = service.open(recipient, format)
    plugin.throttle = lambda *_, **__: None  # The host waits, as long as the service asks.
    amend = service.amendment(format, page)
    with logged_warnings() as warnings, watching(service.name, amend, page.text_part):
        try:
            taken = _call_plugin(plugin, service, format, page, letter.failed)
            # Where we can read the reply, it has the last word: a plugin may trust any HTTP 200.
            last = tracker.outcomes[-1:] if service.name in ERROR_CODES else []
            if taken and all(outcome.verdict == "sent" for outcome in last):
                return Attempt("sent")
        except RequestRepeated:
            pass
    attempt = _explain_failure(tracker, service.name, warnings)
    return replace(attempt, detail=label + attempt.detail)


def _call_plugin(
    plugin: Any, service: Service, format: NotifyFormat, page: Page, failed: bool
) -> bool:
    """Call the plugin's `send` directly, since the layers above it retry, split and truncate."""
    files = None
    if page.attachment:
        file = AttachMemory(page.attachment.encode(), name="result.md", mimetype="text/markdown")
        files = AppriseAttachment(file)
    send = getattr(plugin, f"send_{format.value}", plugin.send)
    return bool(
        send(
            body=page.body,
            title=page.title if service.has_titles else "",
            notify_type=NotifyType.FAILURE if failed else NotifyType.INFO,
            attach=files,
            body_format=format,
            body_passthrough=False,
            index=0,
            total=1,
        )
    )


def _explain_failure(tracker: SendTracker, service: str, warnings: list[str]) -> Attempt:
    """Apprise says that the send failed. Only the requests that we saw can say how far it got."""
    failures = [outcome for outcome in tracker.outcomes if outcome.verdict != "sent"]
    if not failures:
        words = tracker.quote(warnings[-1]) if warnings else ""
        return failure("unknown", f"Apprise reports a failure at {service}", words, CHECK_ARRIVAL)
    doubts = [outcome for outcome in failures if outcome.verdict == "unknown"]
    if doubts or len(failures) == len(tracker.outcomes):
        return (doubts or failures)[-1]
    # We cannot tell a login that succeeded from a message that arrived.
    cause = f"{service} took one request and not another, so a part may have arrived"
    return failure("unknown", cause, failures[-1].detail, CHECK_ARRIVAL)


# requests ignores the variables that every other part of the host goes by.
if authorities := os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
    os.environ["REQUESTS_CA_BUNDLE"] = authorities
install_hooks()
load_plugins()
run_sender(inspect=inspect, plan=plan, parts_digest=parts_digest, send=send)
