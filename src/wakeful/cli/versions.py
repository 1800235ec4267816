"""Telling the person when this command and its host are of different versions."""

import sys
from functools import cache

from wakeful import __version__


@cache
def warn_if_different(theirs: str | None) -> None:
    if theirs is None or theirs == __version__:
        return
    from wakeful.cli.terminal import plain

    print(
        f"warning: The host is version {plain(theirs)}, and this command is {__version__}. "
        "Install the same for both, then run `wakeful host restart --drain`.",
        file=sys.stderr,
    )
