"""`open`: a sign-in link, shown in this machine's browser if it has one."""

import os
import sys
import webbrowser

from wakeful.cli.commands import Asked
from wakeful.cli.terminal import Data


def open_link(asked: Asked) -> Data:
    link = asked.request()
    if asked.as_json or asked.fields.get("public"):
        return link
    # With no screen, the module would fall back on a text browser, which cannot sign in.
    wanted = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return link | {"opened": (wanted or sys.platform == "darwin") and webbrowser.open(link["url"])}
