"""The host's messages and errors in the reader's language."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, as_message
from wakeful.web.languages import CODE_CONTEXT, VERDICT_CONTEXT
from wakeful.web.markdown import ticks
from wakeful.web.visit import _, current, gettext

_INITIALS = {"api": "API", "ci": "CI", "mcp": "MCP", "url": "URL"}


def translated(
    text: str | None, code: str | None = None, name_option: Callable[[str], str] = str
) -> str:
    """One with no translation stays English, after what the catalog says of its code."""
    message = as_message(text or "")
    is_known = gettext(message.template) != message.template
    lead = "" if is_known or not code else _about(CODE_CONTEXT, code)
    return lead + message.worded(gettext, name_option)


def told(text: str | None) -> Markup:
    """A warning or a reason, which has no code, as HTML."""
    return ticks(translated(text))


def problem(error: Problem) -> Markup:
    return ticks(translated(error.message, error.code))


def verdict(code: str) -> str:
    """A verdict of `task explain`. Empty in English, where the explanation itself says it."""
    return _about(VERDICT_CONTEXT, code)


def _about(context: str, code: str) -> str:
    found = current.get().translations.pgettext(context, code)
    return "" if found == code else found


def label(name: str) -> str:
    """The English label for a name: `base-url` gives `Base URL`."""
    words = " ".join(_INITIALS.get(word, word) for word in name.strip("-").split("-"))
    return words[:1].upper() + words[1:]


def for_form(error: WakefulError) -> dict[str, Any]:
    """An error as forms.js shows it, with labels in place of flags.

    `reason` goes beside the field, and `error` anywhere else. `options` has the label used for
    each option, which the script replaces with the form's own if it has that control.
    """
    options: dict[str, str] = {}

    def name_option(flag: str) -> str:
        return options.setdefault(flag.removeprefix("--"), f"“{gettext(label(flag))}”")

    whole = reason = translated(error.beside_field, error.code, name_option)
    if error.beside_field != error.message:
        whole = _("Bad {where}: {why}", where=error.params["where"], why=reason)
    field = error.field or (error.data or {}).get("field")
    return {
        "code": error.code,
        "error": whole,
        "reason": reason,
        "field": field,
        "options": options,
    }
