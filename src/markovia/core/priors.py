"""Conjugate priors: distributions of parameters that act as sufficient statistics do.

The M step adds a prior's statistics to those of the data, and so finds the posterior's mode.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from markovia.core.logs import log
from markovia.core.statistics import Statistics, add
from markovia.core.types import Floats

MAX_AT_FULL_WEIGHT = 10
"""More distributions than this share the weight of a weak prior, so that its cost is bounded."""


class PseudoCountPrior:
    """A prior on the parameters of a family, or of transitions. This base class is flat."""

    def log_density(self, component: Any) -> float:
        """At the parameters of `component`, up to a constant."""
        return 0.0

    def statistics(self, component: Any) -> Statistics:
        """The pseudo-counts, in the form that the component's M step takes; or None."""
        return None

    def collapsed(self, component: Any, summary: Statistics) -> Any:
        """(states,) which owe their spread to this prior, and would collapse on the data alone."""
        return False


FLAT = PseudoCountPrior()


@dataclass(frozen=True)
class Dirichlet(PseudoCountPrior):
    """Dirichlet(1 + counts) on each row of the parameter `name`."""

    counts: Floats
    name: str = "probabilities"

    def log_density(self, component: Any) -> float:
        return weighted_logs(self.counts, log(getattr(component, self.name)))

    def statistics(self, component: Any) -> Statistics:
        return self.counts, self.counts.sum(axis=-1)


@dataclass(frozen=True)
class Product(PseudoCountPrior):
    """The product of several densities on the same parameters."""

    factors: tuple[PseudoCountPrior, ...]

    def log_density(self, component: Any) -> float:
        return sum(factor.log_density(component) for factor in self.factors)

    def statistics(self, component: Any) -> Statistics:
        return reduce(add, (factor.statistics(component) for factor in self.factors))


def weighted_logs(counts: Floats, logs: Floats) -> float:
    """Σ counts × logs, in which a count of 0 ignores a logarithm of minus infinity."""
    return float(np.vdot(counts, np.where(counts != 0, logs, 0)))


def weight_per_distribution(weight: float, n_distributions: int) -> float:
    """The weight of a weak prior on each of so many distributions.

    An outcome that never occurs costs the likelihood its pseudo-count, in every distribution.
    """
    return weight * min(1, MAX_AT_FULL_WEIGHT / n_distributions)


def uniform_counts(allowed: Any, weight: float) -> Floats:
    """A weak prior's pseudo-counts: each row's weight, spread evenly over its allowed entries."""
    totals = np.maximum(allowed.sum(axis=-1, keepdims=True), 1)
    return np.asarray(allowed / totals * weight_per_distribution(weight, totals.size))
