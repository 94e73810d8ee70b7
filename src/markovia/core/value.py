"""The base of every model: an immutable value, described by its constructor's arguments."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import numpy as np

from markovia.core.errors import UnknownNameError


class Value:
    """An immutable object that `arguments` describes completely.

    Equality, pickling, `replace` and the saved form all follow from `arguments`. A subclass
    stores its attributes with `_set`, under the names of its constructor's parameters.
    """

    def __init__(self, **attributes: Any) -> None:
        """Store a subclass's attributes. Its arrays become read-only."""
        self._set(**attributes)

    def _set(self, **attributes: Any) -> None:
        for value in attributes.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        self.__dict__.update(attributes)

    @classmethod
    @cache
    def _parameter_names(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls).parameters)

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that build this value again."""
        stored = {name: getattr(self, name) for name in self._parameter_names()}
        return {name: value for name, value in stored.items() if value is not None}

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed."""
        known = self._parameter_names()
        for name in changes.keys() - known:
            raise UnknownNameError("argument", name, known)
        return type(self)(**{**self.arguments(), **changes})

    def __setattr__(self, name: str, value: object) -> None:
        kind = type(self).__name__
        raise AttributeError(f"this {kind} cannot be changed; .replace({name}=...) gives a new one")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Value)
            and type(other) is type(self)
            and _same(self.arguments(), other.arguments())
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.arguments())

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.arguments().items())
        return f"{type(self).__name__}({listed})"


def _rebuild(kind: type[Value], arguments: dict[str, Any]) -> Value:
    return kind(**arguments)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if hasattr(first, "nnz") and hasattr(second, "nnz"):
        return bool(first.shape == second.shape and (first != second).nnz == 0)
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return bool(np.array_equal(first, second))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return bool(first == second)
