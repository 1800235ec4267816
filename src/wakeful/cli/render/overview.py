"""The Task Center's commands, for people."""

from collections.abc import Callable

from wakeful.cli.terminal import Data


def _link(data: Data) -> str:
    lead = "Opening the Task Center. If no browser appears, use" if data.get("opened") else "Use"
    return f"{lead} this link, which signs in once within ten minutes:\n\n  {data['url']}"


RENDERERS: dict[str, Callable[[Data], str]] = {"open": _link}
