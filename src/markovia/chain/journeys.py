"""Journeys: sequences that are written in one value each, as in "search > email > buy"."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels, is_missing
from markovia.core.types import Data
from markovia.data import Sequences
from markovia.data.tables.table import matching

ARROW = re.compile(r"[-=]?>+|→")
_REPEATED = re.compile(r"(.*?\S) ?\(?× ?([1-9]\d{0,2})\)?").fullmatch
"""As web analytics abridge a path."""
N_INSPECTED = 200
"""The values that are looked at, to tell whether they are paths."""


def steps_of(path: str, separator: str | None = None) -> list[str]:
    """
    >>> steps_of("search > paid email × 2>buy ")
    ['search', 'paid email', 'paid email', 'buy']
    """
    steps = path.split(separator) if separator else ARROW.split(path)
    steps = [step for step in map(str.strip, steps) if step]
    if "×" not in path:
        return steps
    repeats = (_REPEATED(step) or (step, step, "1") for step in steps)
    return [repeat[1] for repeat in repeats for _ in range(int(repeat[2]))]


def are_paths(values: Iterable[Any]) -> bool:
    """Whether any has several steps. A state such as "age > 50" is a comparison, and no path."""

    def is_path(steps: list[str]) -> bool:
        is_comparison = len(steps) == 2 and steps[1][0].isdigit() and not steps[0].isdigit()
        return len(steps) > 1 and not is_comparison

    texts = (value for value in values if isinstance(value, str) and ARROW.search(value))
    return any(is_path(steps_of(text)) for text in texts)


def from_steps(journeys: list[list[Any]], weights: Any = None) -> Sequences:
    """Lists of steps, none of them empty, end to end."""
    lengths = list(map(len, journeys))
    values = np.fromiter(chain.from_iterable(journeys), object, sum(lengths))
    return Sequences(values, lengths, weights=weights)


def as_journeys(data: Data, weights: Any = None, *, states: Any = None) -> Sequences | None:
    """A sequence for each value of the data, if those are paths; with a weight for each value.

    They are not, if the `states` have arrows in their own names.
    """
    if np.iterable(states) and are_paths(states):
        return None
    values = data.values if isinstance(data, Sequences) or hasattr(data, "iloc") else data
    if isinstance(values, list | tuple):
        is_text = values and isinstance(values[0], str)
        values = np.array(values, object) if is_text and are_paths(_inspected(values)) else None
    values = np.asarray(values) if hasattr(values, "dtype") else np.empty(0)
    if values.dtype.kind not in "OU" or values[:1].size != 1:
        return None
    values = values.reshape(-1)
    if not are_paths(_inspected(values).tolist()):
        return None
    if weights is None and isinstance(data, Sequences) and data.weights is not None:
        weights = data.weights.repeat(data.lengths)
    rows = np.flatnonzero(~is_missing(values))
    empty: list[Any] = [None]
    journeys = [steps_of(str(path)) or empty for path in values[rows]]
    return from_steps(journeys, None if weights is None else weights[rows])


def _inspected(values: Any) -> Any:
    return values[:: len(values) // N_INSPECTED + 1]


def state_or_transition(text: str, states: Labels) -> Any:
    """The state that is typed, or the pair in "a > b"."""
    names = list(map(str, states))
    found = []
    for word in [text] if matching(text, names) else steps_of(text):
        if len(places := matching(word, names)) != 1:
            raise UnknownNameError("state", word, names)
        found.append(states[places[0]])
    if len(found) not in (1, 2):
        raise ValueError(f"{text!r} is neither a state nor a transition, such as a > b")
    return found[0] if len(found) == 1 else tuple(found)
