"""A stationary start, for transitions that follow covariates."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from markovia.core.display import Table
from markovia.core.domains import Domain
from markovia.core.parameters import Frozen
from markovia.core.priors import FLAT, PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Floats, Ints
from markovia.data import Sequences
from markovia.transitions.base import Transitions
from markovia.transitions.logit import LogitTransitions
from markovia.transitions.start import Start
from markovia.transitions.stationary import (
    no_stationary_start,
    stationary_distributions,
    stationary_gradients,
)

STATIONARY = "stationary"


class StationaryStart(Start):
    """Each sequence starts in the stationary distribution of the matrix at its first step.

    It has no parameters, and its statistics are added to those of the transitions. `HMM` makes it
    from `start="stationary"`.
    """

    operator: LogitTransitions

    def __init__(self) -> None:
        pass

    def of(self, operator: Transitions) -> Self:
        """The start of these transitions."""
        if not isinstance(operator, LogitTransitions):
            raise no_stationary_start(operator)
        bound = type(self)()
        bound._set(operator=operator, n_states=operator.n_states)
        return bound

    @property
    def typical(self) -> Floats:
        return self.operator.stationary()

    def domains(self) -> dict[str, Domain]:
        return {}

    def encode(self, data: Sequences) -> Floats:
        """(sequences, terms) the design of the transitions."""
        firsts = data.offsets[:-1]
        return self.operator.encode(data.slice(firsts, firsts + 1))

    def probabilities(self, encoded: Floats) -> Floats:
        return stationary_distributions(self.operator.matrices(encoded))

    def statistics(self, encoded: Floats, counts: Floats) -> Statistics:
        """As counts of transitions that sum to 0, and so give the gradient and nothing else."""
        matrices = self.operator.matrices(encoded)
        gradients = stationary_gradients(matrices, stationary_distributions(matrices), counts)
        centred = matrices * (gradients - (matrices * gradients).sum(axis=2, keepdims=True))
        graph = self.operator.weights(encoded).graph
        by_edge = centred[:, graph.sources, graph.targets]
        return self.operator.statistics(encoded, np.arange(len(encoded)), by_edge)

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        return self

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        return {}

    def prior_from(self, counts: Floats, encoded: Any) -> PseudoCountPrior:
        return FLAT

    def reordered(self, order: Ints) -> Self:
        return self

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        return [
            Table("", states, ["stationary start"], self.typical[:, None], are_probabilities=True)
        ]
