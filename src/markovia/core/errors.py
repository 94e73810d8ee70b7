"""Errors that carry their facts as attributes, so that no code has to parse a message."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any, Self

import numpy as np

from markovia.core.notes import step_number


def plain(label: Any) -> Any:
    """A NumPy scalar as the Python scalar, and a list (JSON's tuple) as a tuple."""
    if isinstance(label, list | tuple):
        return tuple(map(plain, label))
    return label.item() if isinstance(label, np.generic) else label


def listing(labels: Iterable[Any], most: int = 8) -> str:
    """The first few labels, for a message."""
    shown = [repr(plain(label)) for label in islice(labels, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


class UnknownNameError(ValueError):
    """A state, symbol, column or choice that does not exist. `nearest` is a likely spelling.

    >>> error = UnknownNameError("state", "suny", ["sunny", "rainy"])
    >>> error.name, error.nearest, str(error)
    ('suny', 'sunny', "unknown state 'suny'; did you mean 'sunny'?")
    """

    def __init__(self, noun: str, name: Any, known: Iterable[Any], place: str = "") -> None:
        known = list(islice(known, 50_000))
        super().__init__(noun, name, known, place)
        spellings = {str(label).casefold(): label for label in known}
        near = get_close_matches(name.casefold(), spellings, n=1) if isinstance(name, str) else []
        self.name, self.nearest = plain(name), spellings[near[0]] if near else None
        self.problem = f"unknown {noun} {self.name!r}{place and ' at ' + place}"
        self.hint = (
            f"did you mean {self.nearest!r}?" if near else f"expected one of {listing(known)}"
        )

    def __str__(self) -> str:
        return f"{self.problem}; {self.hint}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class ObservationError(ValueError):
    """An observation that a model cannot take. `step` is its position among all the steps.

    >>> import markovia as mk
    >>> try:
    ...     mk.HMM([1], [[1]], mk.Poisson([3])).decode([2, 4, -1])
    ... except ObservationError as error:
    ...     error.step
    2
    """

    def __init__(self, step: int, problem: str, hint: str = "", place: str = "") -> None:
        super().__init__(step, problem, hint, place)
        self.step, self.problem, self.hint, self.place = step, problem, hint, place

    def at(self, step: int, place: str) -> Self:
        """The same error, located in the whole of the data."""
        return type(self)(step, self.problem, self.hint, place)

    def __str__(self) -> str:
        place = self.place or f"step {step_number(self.step)}"
        return f"{self.problem} at {place}{self.hint and '; ' + self.hint}"


class ImpossibleDataError(ObservationError):
    """Data with probability 0 under the model. `step` is the first that no path reaches.

    >>> import markovia as mk
    >>> try:
    ...     mk.HMM([1], [[1]], mk.Categorical([[1, 0]], "ab")).decode("aab")
    ... except ImpossibleDataError as error:
    ...     error.step
    2
    """

    def __init__(
        self,
        step: int,
        problem: str = "the data becomes impossible under this model",
        hint: str = "",
        place: str = "",
    ) -> None:
        super().__init__(step, problem, hint, place)
