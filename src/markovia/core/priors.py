"""Conjugate priors: distributions of parameters that act as sufficient statistics do.

The M step adds a prior's statistics to those of the data, and so finds the posterior's mode.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from markovia.core.logs import log
from markovia.core.statistics import Statistics, add
from markovia.core.types import Floats

MAX_AT_FULL_WEIGHT = 10
"""More distributions than this share the weight of a weak prior, so that its cost is bounded."""


class PseudoCountPrior:
    """A prior on the parameters of a family, or of transitions. This base class is flat."""

    STATE_AXES: ClassVar[dict[str, int | None]] = {}
    """The axis of states in each field that has it elsewhere than first, or has none."""

    def log_density(self, component: Any) -> float:
        """At the parameters of `component`, up to a constant."""
        return float(self.by_state(component).sum())

    def by_state(self, component: Any) -> Floats:
        """(states,) the terms of `log_density`."""
        return np.zeros(component.n_states)

    @classmethod
    def joined(cls, priors: Sequence[Any]) -> Any:
        """The prior of a stack of models that have these, which are of one class and shape."""

        def stacked(fields: Sequence[Any], axis: int | None = 0) -> Any:
            if isinstance(first := fields[0], PseudoCountPrior):
                return first.joined(fields)
            if isinstance(first, Mapping):
                return {key: stacked([each[key] for each in fields]) for key in first}
            if isinstance(first, tuple | list):
                return tuple(map(stacked, zip(*fields, strict=True)))
            is_by_state = isinstance(first, np.ndarray) and axis is not None
            return np.concatenate(fields, axis) if is_by_state else first

        if len(priors) == 1 or priors[0] is FLAT:
            return priors[0]
        by_field = {name: [vars(prior)[name] for prior in priors] for name in vars(priors[0])}
        return cls(*(stacked(fields, cls.STATE_AXES.get(n, 0)) for n, fields in by_field.items()))

    def kind(self) -> Any:
        """Equal for priors that can be `joined`."""

        def of(field: Any, axis: int | None = 0) -> Any:
            if isinstance(field, np.ndarray):
                return field.tobytes() if axis is None else field.shape
            if isinstance(field, Mapping | tuple | list):
                return tuple(map(of, field.values() if isinstance(field, Mapping) else field))
            return field.kind() if isinstance(field, PseudoCountPrior) else field

        return type(self), *(of(v, self.STATE_AXES.get(n, 0)) for n, v in vars(self).items())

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

    def by_state(self, component: Any) -> Floats:
        return weighted_logs(self.counts, log(getattr(component, self.name)))

    def statistics(self, component: Any) -> Statistics:
        return self.counts, self.counts.sum(axis=-1)


@dataclass(frozen=True)
class Product(PseudoCountPrior):
    """The product of several densities on the same parameters."""

    factors: tuple[PseudoCountPrior, ...]

    def by_state(self, component: Any) -> Floats:
        return reduce(np.add, (factor.by_state(component) for factor in self.factors))

    def statistics(self, component: Any) -> Statistics:
        return reduce(add, (factor.statistics(component) for factor in self.factors))


def weighted_logs(counts: Floats, logs: Floats) -> Floats:
    """Σ counts × logs along the last axis. A count of 0 ignores a logarithm of minus infinity."""
    return np.asarray(np.vecdot(counts, np.where(counts != 0, logs, 0)))


def weight_per_distribution(weight: float, n_distributions: int) -> float:
    """The weight of a weak prior on each of so many distributions.

    An outcome that never occurs costs the likelihood its pseudo-count, in every distribution.
    """
    return weight * min(1, MAX_AT_FULL_WEIGHT / n_distributions)


def uniform_counts(allowed: Any, weight: float) -> Floats:
    """A weak prior's pseudo-counts: each row's weight, spread evenly over its allowed entries."""
    totals = np.maximum(allowed.sum(axis=-1, keepdims=True), 1)
    return np.asarray(allowed / totals * weight_per_distribution(weight, totals.size))
