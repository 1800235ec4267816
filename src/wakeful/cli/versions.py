"""Telling the person when this command and its host are of different versions."""

import sys
from functools import cache
from http.client import HTTPResponse

from wakeful import __version__


def compare_versions(response: HTTPResponse) -> HTTPResponse:
    if (theirs := response.getheader("Wakeful-Version", __version__)) != __version__:
        _warn_once(theirs)
    return response


@cache
def _warn_once(theirs: str) -> None:
    from wakeful.cli.terminal import plain

    print(
        f"warning: The host is version {plain(theirs)}, and this command is {__version__}. "
        "Install the same for both, then run `wakeful host restart --drain`.",
        file=sys.stderr,
    )
