"""Arguments that name states: a start, a set of states, or a value for each state."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from markovia.core.checks import numbers, probabilities
from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels
from markovia.core.notes import note, option
from markovia.core.types import Bools, Floats, Label

States = tuple[Label, ...]
Names = Iterable[Label] | None


def state_labels(states: Iterable[Label]) -> Labels:
    """The checked names of any number of states."""
    names = states if isinstance(states, Labels) else list(states)
    return Labels.of(names, len(names), "state")


def per_state(values: Any, states: Labels, name: str) -> Floats:
    """One number per state, from a sequence in their order or from a mapping, by default 0."""
    if hasattr(values, "iloc") and set(values.keys()) != set(range(len(states))) - set(states):
        values = dict(values.items())  # A pandas series is matched by name, if it has names.
    if isinstance(values, Mapping):
        vector = np.zeros(len(states))
        positions = [states.position(state, "state") for state in values]
        vector[positions] = numbers(list(values.values()), name, 1)
        return vector
    if len(vector := numbers(values, name, 1)) != len(states):
        raise ValueError(f"{name} has {len(vector)} entries, but there are {len(states)} states")
    return vector


def start_vector(start: Any, states: Labels) -> Floats:
    """A distribution, from a state, a mapping of states to probabilities, or a vector."""
    if start is None:
        return np.full(len(states), 1 / len(states))
    if not _is_one_state(start, states):
        return probabilities(per_state(start, states, "start"), "start", 1)
    vector = np.zeros(len(states))
    vector[states.position(start, "state")] = 1
    return vector


def note_assumed_start(given: Any, own: Floats) -> None:
    """Say so, if no start was given either to a forecast or to its chain."""
    if given is None and len(own) > 1 and (own == own[0]).all():
        note(f"with no {option('start')}, every state is taken to be equally likely at first")


def state_mask(states: Any, labels: Labels, name: str = "") -> Bools:
    """One state or several, as a mask. If the argument's `name` is given, it may not be empty."""
    mask = np.zeros(len(labels), np.bool_)
    members = [states] if _is_one_state(states, labels) else list(states)
    if name and not members:
        raise ValueError(f"{name} must name at least one state")
    for member in members:
        # True equals 1, so a mask would otherwise pass for a list of the states 0 and 1.
        at = labels.position(member, "state")
        if isinstance(member, bool | np.bool_) and not isinstance(labels[at], bool):
            raise UnknownNameError("state", member, labels)
        mask[at] = True
    return mask


def _is_one_state(value: Any, states: Labels) -> bool:
    if isinstance(value, tuple):
        return value in states
    return isinstance(value, str | bytes) or not np.iterable(value)
