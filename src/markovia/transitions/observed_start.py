"""The start of a model that is conditional on each sequence's first state."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from markovia.core.domains import Domain
from markovia.core.labels import Labels
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Floats, Ints, Label
from markovia.data import Sequences
from markovia.transitions.start import Start


class ObservedStart(Start):
    """Each sequence begins in the state that its first row shows, which the likelihood is given.

    Args:
        start: (states,) the distribution where a first row shows no state, as in a simulation.
        shown_by: for each state, the value that shows it.

    >>> import markovia as mk
    >>> given = ObservedStart([0.9, 0.1], ["well", "ill"])
    >>> given.probabilities(given.encode(mk.Sequences([["ill"], [None, "ill"]])))
    array([[0. , 1. ],
           [0.9, 0.1]])
    """

    shown_by: Labels

    def __init__(self, start: Any, shown_by: Iterable[Label]) -> None:
        super().__init__(start)
        self._set(shown_by=Labels.of(shown_by, self.n_states, "state"))

    def domains(self) -> dict[str, Domain]:
        return {}

    def encode(self, data: Sequences) -> Ints:
        """(sequences,) the first state, or -1."""
        firsts = data.values.reshape(data.n_steps, -1)[data.offsets[:-1], 0]
        return self.shown_by.codes(firsts).clip(min=-1)

    def probabilities(self, encoded: Ints) -> Floats:
        return np.vstack((np.eye(self.n_states), self.start))[encoded]

    def statistics(self, encoded: Any, counts: Floats) -> Statistics:
        return None

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        return self

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        return {}

    def reordered(self, order: Ints) -> Self:
        return type(self)(self.start[order], self.shown_by.array[order].tolist())
