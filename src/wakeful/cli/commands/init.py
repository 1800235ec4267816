"""`wakeful init`: asks for a model. `host.setup` tries and saves it."""

import os
import sys
from typing import Any

from wakeful.cli.commands import Invocation
from wakeful.cli.inputs import ask, meaning_of, read_secret, read_text
from wakeful.cli.table import UsageError, load_commands
from wakeful.client import connection
from wakeful.client.origin import origin
from wakeful.config.editing import Connection
from wakeful.config.headers import read_header_lines
from wakeful.config.home import Home
from wakeful.config.models import BUILT_IN_PROVIDERS, SUGGESTED_MODELS, providers
from wakeful.config.review_choice import ReviewChoice, leave_choice
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings, Settings
from wakeful.errors import WakefulError
from wakeful.host.setup import adopt_model


def init(call: Invocation) -> dict[str, Any]:
    home, given = Home(), call.fields
    home.create()
    settings, secrets = LiveSettings(home.config).get(), Secrets(home)
    asking = sys.stdin.isatty()
    if interviewed := "model" not in given and asking:
        given = _interview(settings, secrets) | given
    if not (model := given.get("model", settings.model)):
        raise WakefulError(
            "model_not_configured",
            "Name a model, as in "
            f"`wakeful init --model anthropic:{SUGGESTED_MODELS['anthropic']}`. "
            f"The built-in providers are {', '.join(BUILT_IN_PROVIDERS)}; others need --base-url.",
        )
    known = providers(settings).get(model.partition(":")[0])
    key = read_text(given["keyFile"], "key").strip() if "keyFile" in given else given.get("key")
    if key is None and known and known.api_key_env:
        # A key in this shell's environment would not reach a host started from another.
        key = os.environ.get(known.api_key_env)
        if asking and not secrets.credential(known.api_key_env):
            key = read_secret(f"{known.api_key_env} (not shown): ")
    headers = read_header_lines(given.get("headers", ()))
    how = Connection(given.get("baseUrl"), given.get("api"), key or None, headers)
    trial = not given.get("noTrial")
    if trial and sys.stderr.isatty():
        print(f"Trying {model} ...", file=sys.stderr)
    warnings = adopt_model(home, model, how, trial=trial)
    if reviews := given.get("reviews") or (_ask_about_reviews() if interviewed else None):
        _switch_reviews(home, on=reviews == "on")
    saved = {"model": model, "tried": trial, "config": home.config}
    return saved | {"reviews": reviews, "warnings": warnings}


def _ask_about_reviews() -> str | None:
    """An empty answer changes nothing, so running `init` again does not stop the reviews."""
    print(
        "Two daily reviews can learn from your sessions, and file them under topics. They use "
        "the model on days with something new, and each change can be undone.",
        file=sys.stderr,
    )
    answer = ask("Turn them on? [y/n, or Enter to decide later] ")
    return {"yes": "on", "no": "off"}.get(meaning_of(answer) or "")


def _switch_reviews(home: Home, *, on: bool) -> None:
    here = origin(reading=False, with_zone=on)
    if home.host_pid() is None:
        leave_choice(home, ReviewChoice(on, here["zone"]))
    else:
        command = load_commands()["review start" if on else "review stop"]
        host = connection.Connection(home=home.folder)
        host.request("POST", command.path, {"origin": here} if on else {})


def _interview(settings: Settings, secrets: Secrets) -> dict[str, str]:
    known = providers(settings)
    names = [*known, "other"]
    with_key = [n for n, p in known.items() if p.api_key_env and secrets.credential(p.api_key_env)]
    current, _, current_model = (settings.model or "").partition(":")
    for number, name in enumerate(names, 1):
        note = " (an OpenAI-compatible server)" if name == "other" else ""
        print(f"  {number}. {name}{' (key found)' if name in with_key else note}", file=sys.stderr)
    name = _ask("Provider", current or next(iter(with_key), "ollama")).lower()
    name = {str(number): name for number, name in enumerate(names, 1)}.get(name, name)
    if name not in names:
        raise UsageError(f"Answer with a number from 1 to {len(names)}.")
    answers = {}
    if name == "other":
        name = "local"
        answers["baseUrl"] = _ask("Its address", "http://127.0.0.1:8080/v1")
        answers["key"] = read_secret("Its key, if it needs one (not shown): ")
    suggested = current_model if name == current else SUGGESTED_MODELS.get(name, "")
    return answers | {"model": f"{name}:{_ask('Model', suggested)}"}


def _ask(question: str, default: str) -> str:
    for _ in range(3):
        if answer := ask(f"{question} [{default}]: " if default else f"{question}: ") or default:
            return answer
    raise UsageError(f"{question} needs an answer.")
