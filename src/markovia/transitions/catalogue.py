"""From what a caller says of the transitions to an operator of the right shape for the data."""

from collections.abc import Callable
from typing import Any, TypeAlias

from markovia.core.labels import unknown_name
from markovia.core.types import Floats
from markovia.sequences import Sequences
from markovia.transitions.base import Transitions
from markovia.transitions.matrix import DenseMatrix

Builder: TypeAlias = Callable[[Floats, Sequences], Transitions]
"""Gives an operator that behaves like a (states, states) matrix, whose zeros are forbidden."""

OPERATORS: dict[str, Builder] = {"matrix": lambda matrix, _: DenseMatrix(matrix)}


def builder(choice: Any) -> Builder:
    """`choice` is a name, a `Builder`, or None for a constant matrix."""
    if callable(choice):
        found: Builder = choice
        return found
    name = "matrix" if choice is None else choice
    if not isinstance(name, str):
        raise ValueError(
            "transitions= names a kind of model; give forbidden moves in allowed=, "
            "and given parameters in initial="
        )
    if name not in OPERATORS:
        raise unknown_name("kind of transitions", name, [*OPERATORS, "left_to_right"])
    return OPERATORS[name]
