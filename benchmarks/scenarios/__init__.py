"""Each module here is a scenario: its `measure(lab)` gives figures."""

from importlib import import_module
from pkgutil import iter_modules


def discover():
    return {name: import_module(f"{__name__}.{name}") for _, name, _ in iter_modules(__path__)}
