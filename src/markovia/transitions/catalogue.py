"""From what a caller says of the transitions to an operator of the right shape for the data.

A kind is spelled with its options in brackets, such as "logit(wind, rain)".
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

from markovia.core.labels import unknown_name
from markovia.core.notes import option
from markovia.core.types import Floats
from markovia.sequences import Sequences
from markovia.transitions.base import Transitions
from markovia.transitions.logit import LogitTransitions, centres_of
from markovia.transitions.matrix import DenseMatrix

Builder: TypeAlias = Callable[[Floats, Sequences], Transitions]
"""Gives an operator that behaves like a (states, states) matrix, whose zeros are forbidden."""


def _matrix(options: list[str]) -> Builder:
    return lambda matrix, _: DenseMatrix(matrix)


def _logit(options: list[str]) -> Builder:
    @lru_cache(maxsize=1)
    def centres(data: Sequences) -> dict[str, float]:
        return centres_of(data, _covariates(data, options))

    return lambda matrix, data: LogitTransitions.like(matrix, centres(data))


OPERATORS: dict[str, Callable[[list[str]], Builder]] = {"matrix": _matrix, "logit": _logit}


def _covariates(data: Sequences, names: list[str]) -> list[str]:
    """The data's own spelling of these covariates, or all that it has."""
    from markovia.sequences.table import matching

    known = list(data.covariates)
    if not known:
        raise ValueError(
            f"these transitions follow covariates, and the data has none; see {option('covariates')}"
        )
    found = [matching(name, known) for name in names]
    for name, positions in zip(names, found, strict=True):
        if len(positions) != 1:
            raise unknown_name("covariate", name, known)
    return [known[positions[0]] for positions in found] or known


def _parsed(choice: str) -> tuple[str, list[str]]:
    found = re.fullmatch(r"([^(]*)\((.*)\)", choice.strip())
    name, inside = found.groups() if found else (choice, "")
    options = [each.strip() for each in inside.split(",") if each.strip()]
    return re.sub("[- ]", "_", name.strip().lower()), options


def named_covariates(choice: Any) -> list[str]:
    """The covariates that a kind of transitions names, to be read with the data.

    >>> named_covariates("logit(wind, rain)")
    ['wind', 'rain']
    """
    name, options = _parsed(choice) if isinstance(choice, str) else ("", [])
    return options if name in ("logit", "per_step") else []


def builder(choice: Any) -> Builder:
    """`choice` is a kind with any options, a `Builder`, or None for a constant matrix."""
    if callable(choice):
        found: Builder = choice
        return found
    if not isinstance(choice, str | None):
        raise ValueError(
            "transitions= names a kind of model; give forbidden moves in allowed=, "
            "and given parameters in initial="
        )
    name, options = _parsed("matrix" if choice is None else choice)
    if name not in OPERATORS:
        raise unknown_name("kind of transitions", name, [*OPERATORS, "left_to_right"])
    return OPERATORS[name](options)
