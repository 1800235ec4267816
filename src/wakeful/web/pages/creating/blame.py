"""Which field of the form a refusal is about."""

import re

from wakeful.errors import WakefulError
from wakeful.web.pages.creating.fields import fields, name_of
from wakeful.web.pages.creating.form import TaskForm, Unfilled

# By a code, or its first word. Of several fields, the one that is filled in is meant.
_FIELDS = {
    "zone": ["tz"],
    "interval": ["every"],
    "schedule": ["active-hours", "deadline", "cron"],
    "active": ["active-hours"],
    "time": ["at", "start-at", "deadline"],
    "channel": ["deliver", "review-via"],
    "task_not_found": ["after-task"],
    "task_ambiguous": ["after-task"],
    "task_cycle": ["after-task"],
    "agent": ["workspace"],
    "host": ["allow-host", "host"],
    "tool": ["tools"],
    "env": ["env", "secret"],
    "model": ["model", "fallback-model"],
}


def blame(error: WakefulError, form: TaskForm) -> tuple[str | None, str]:
    """The field, if one is on show, and the words to put beside it."""
    if isinstance(error, Unfilled):
        return error.field, error.message
    message, topic = error.message, error.code.partition("_")[0]
    named = re.findall(r"--([a-z][a-z-]+)", message)
    if bad := re.match(r"Bad (\w+)\S*: (.*)", message, re.DOTALL):
        suspects, message = [name_of(bad[1])], bad[2]
    else:
        usual = _FIELDS.get(error.code) or _FIELDS.get(topic) or [topic]
        quoted = [name for name in usual if repr(form[name]) in message]
        suspects = [*quoted, *named, *usual, *([form["activation"]] if topic == "watch" else [])]
    for name in suspects:
        if name == "cron" and form["schedule"] == "daily":
            return "time", message
        if name in fields() and form[name] and form.shows(name):
            return name, message
    return None, error.message
