"""Gives a host's operations and classes the services that their annotations ask for."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Services:
    """One object of each type. Only the host and the interfaces hold this; others name their needs.

    A type that was not given is made at its first use, by its factory or else its constructor.
    """

    def __init__(
        self, given: Mapping[type, object], factories: Mapping[type, Callable[..., object]]
    ) -> None:
        self._given, self._factories = given, factories
        self._made = {**given, Services: self}

    def __getitem__(self, kind: type[T]) -> T:
        if kind not in self._made:
            self._made[kind] = self.call(self._factories.get(kind, kind))
        return cast(T, self._made[kind])

    def call(self, function: Callable[..., T], *first: object) -> T:
        """Call it with `first`, and with a service for each parameter after those."""
        return function(*first, *(self[kind] for kind in parameter_types(function)[len(first) :]))

    def replacing(self, changes: Mapping[type, object]) -> "Services":
        """A new set, in which whatever was not given is made again."""
        return Services({**self._given, **changes}, self._factories)


@cache
def parameter_types(function: Callable[..., object]) -> list[Any]:
    return [it.annotation for it in inspect.signature(function, eval_str=True).parameters.values()]
