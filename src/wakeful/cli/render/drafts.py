from collections.abc import Callable

from wakeful.cli.terminal import Data

RENDERERS: dict[str, Callable[[Data], str]] = {}
