"""What every chain has: named states, a start, and classes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from markovia.chain.analysis.network import Network
from markovia.chain.analysis.pagerank import DampedMatrix
from markovia.chain.matrices import Matrix
from markovia.core.checks import numbers, probabilities
from markovia.core.display import Displayed, Table
from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels
from markovia.core.types import Bools, Floats, Ints, Label

States = tuple[Label, ...]


def per_state(values: Any, states: Labels, name: str) -> Floats:
    """One number per state, from a sequence in their order or from a mapping, by default 0."""
    if hasattr(values, "iloc") and set(values.keys()) != set(range(len(states))) - set(states):
        values = dict(values.items())  # A pandas series is matched by name, if it has names.
    if isinstance(values, Mapping):
        full = np.zeros(len(states))
        places = [states.position(state, "state") for state in values]
        full[places] = numbers(list(values.values()), name, 1)
        return full
    if len(full := numbers(values, name, 1)) != len(states):
        raise ValueError(f"{name} has {len(full)} entries, but there are {len(states)} states")
    return full


def start_vector(start: Any, states: Labels) -> Floats:
    """A distribution, from a state, a mapping of states to probabilities, or a vector."""
    if start is None:
        return np.full(len(states), 1 / len(states))
    if not _is_one_state(start, states):
        return probabilities(per_state(start, states, "start"), "start", 1)
    vector = np.zeros(len(states))
    vector[states.position(start, "state")] = 1
    return vector


def marked_states(states: Any, labels: Labels, name: str = "") -> Bools:
    """One state or several as a mask. With a `name`, none is an error."""
    marked = np.zeros(len(labels), np.bool_)
    members = [states] if _is_one_state(states, labels) else list(states)
    if name and not members:
        raise ValueError(f"{name} must name at least one state")
    for member in members:
        # True equals 1, so a mask would otherwise pass for a list of the states 0 and 1.
        at = labels.position(member, "state")
        if isinstance(member, bool | np.bool_) and not isinstance(labels[at], bool):
            raise UnknownNameError("state", member, labels)
        marked[at] = True
    return marked


def _is_one_state(value: Any, states: Labels) -> bool:
    if isinstance(value, tuple):
        return value in states
    return isinstance(value, str | bytes) or not np.iterable(value)


class Structure(Displayed):
    """The part of a chain that depends only on which moves are possible."""

    states: Labels
    start: Floats

    @property
    def _matrix(self) -> Matrix:
        """The probabilities, or the rates, with no negative entry."""
        raise NotImplementedError

    @cached_property
    def _network(self) -> Network:
        return Network(self._matrix)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.states)

    @property
    def communicating_classes(self) -> list[States]:
        """The largest sets of states that all lead to each other, by their first state."""
        classes = self._network.classes
        return self._grouped(classes.of_state, len(classes.closed))

    @property
    def recurrent_classes(self) -> list[States]:
        """The communicating classes that are closed: once entered, they are never left."""
        return self._grouped(self._network.destination, self._network.n_closed)

    @property
    def recurrent_states(self) -> States:
        """The states that the chain is certain to return to."""
        return self._named(self._network.recurrent)

    @property
    def transient_states(self) -> States:
        """The states that the chain leaves for good, sooner or later."""
        return self._named(~self._network.recurrent)

    @property
    def absorbing_states(self) -> States:
        """The states that are never left."""
        return tuple(members[0] for members in self.recurrent_classes if len(members) == 1)

    @property
    def is_irreducible(self) -> bool:
        """Whether every state leads to every other."""
        return len(self._network.classes.closed) == 1

    def reachable(self, origins: Any) -> States:
        """The states that one or more `origins` lead to, in no steps or more."""
        return self._named(self._network.reached_from(self._marked(origins, "origins")))

    def _described(self, kind: str, title: str, matrix: Matrix) -> list[str | Table]:
        heading = f"{kind} with {self.n_states:,} state{'s' * (self.n_states > 1)}"
        sections: list[str | Table] = [
            heading,
            Table(title, self.states, self.states, matrix, "from"),
        ]
        if (self.start != self.start[0]).any():
            sections.append(Table("", ["start"], self.states, self.start[None]))
        return sections

    def _grouped(self, numbers: Ints, count: int) -> list[States]:
        groups: list[list[Label]] = [[] for _ in range(count + 1)]
        for state, number in zip(self.states, numbers.tolist(), strict=False):
            groups[number].append(state)
        return list(map(tuple, groups[:count]))

    def _named(self, marked: Bools) -> States:
        return tuple(self.states[at] for at in marked[: self.n_states].nonzero()[0].tolist())

    def _marked(self, states: Any, name: str = "") -> Bools:
        """One state or several as a mask over the network."""
        marked = marked_states(states, self.states, name)
        return np.append(marked, False) if isinstance(self._matrix, DampedMatrix) else marked

    def _from(self, start: Any) -> Floats:
        return self.start if start is None else start_vector(start, self.states)
