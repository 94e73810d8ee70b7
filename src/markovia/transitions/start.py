"""The initial distribution, as a component of a model beside its transitions and emissions."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from markovia.core.checks import probabilities
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.logs import log_gradient
from markovia.core.parameters import Frozen, Parametric
from markovia.core.priors import Dirichlet, PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Floats, Ints
from markovia.data import Sequences


class Start(Parametric):
    """The distribution of the first state, (states,), which is the same for every sequence.

    A subclass that differs by sequence overrides `encode`, `probabilities`, `statistics` and
    `m_step`, as a transition operator does. Its parameters are then the model's "start.NAME".
    """

    start: Floats
    n_states: int
    covariates: tuple[str, ...] = ()
    """The covariates that `encode` reads."""

    def __init__(self, start: Any) -> None:
        start = probabilities(start, "start", 1)
        self._set(start=start, n_states=len(start))

    @property
    def typical(self) -> Floats:
        """(states,) the distribution; if it differs by sequence, at typical covariates."""
        return self.start

    def domains(self) -> dict[str, Domain]:
        return {"start": SIMPLEX}

    def encode(self, data: Sequences) -> Any:
        """What the start depends on, with a row for each sequence; None if on nothing."""
        return None

    def probabilities(self, encoded: Any) -> Floats:
        """(states,), or (sequences, states) if `encode` gives anything."""
        return self.start

    def statistics(self, encoded: Any, counts: Floats) -> Statistics:
        """Sufficient statistics, from the expected first states in the shape of `probabilities`."""
        return counts

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        estimates = {"start": statistics / np.add.reduce(statistics)}
        return type(self)(**self.with_frozen(estimates, frozen))

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        return {"start": log_gradient(statistics, self.start)}

    def separated(self, statistics: Statistics) -> bool:
        """Whether the likelihood alone would send some coefficients to infinity."""
        return False

    def prior_from(self, counts: Floats, encoded: Any) -> PseudoCountPrior:
        """The prior of these (states,) pseudo-counts, for data like `encoded`."""
        return Dirichlet(counts, "start")

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        return [Table("", states, ["start"], self.typical[:, None], are_probabilities=True)]

    def reordered(self, order: Ints) -> Self:
        return type(self)(self.start[order] / self.start[order].sum())
