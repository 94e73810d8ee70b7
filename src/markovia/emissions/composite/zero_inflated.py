"""More zeros than a family would give."""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import UNIT, Domain
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.priors import Conjugate, Dirichlet, uniform_counts
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.emissions.base import Clusters, Emissions, weak_prior_of
from markovia.emissions.composite.base import Joint, Wrapper
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.discrete.poisson import Poisson
from markovia.emissions.marginals import Marginals


class ZeroInflated(Wrapper):
    """Exactly 0 with some probability, and otherwise a draw from a family of one column.

    A family of counts may give further zeros of its own. A continuous one never sees them.

    Args:
        zeros: (states,) that probability.

    >>> import markovia as mk
    >>> rain = ZeroInflated([0.9, 0.2], mk.Exponential([1, 1]))
    >>> np.exp(rain.log_density(np.array([[0.0], [1.0]]))).round(3)
    array([[0.9  , 0.2  ],
           [0.037, 0.294]])
    """

    zeros: Floats
    family: Emissions

    def __init__(self, zeros: Any, family: Emissions) -> None:
        zeros = numbers(zeros, "zeros", 1)
        require((zeros >= 0) & (zeros <= 1), zeros, "zeros", "between 0 and 1")
        self._wrap(family, "family")
        if isinstance(family, Categorical | ZeroInflated) or getattr(family, "trials", 0) == 1:
            raise ValueError(
                f"in a {type(family).__name__}, 0 has a probability of its own already"
            )
        if family.n_columns > 1:
            raise ValueError(
                "zeros are inflated in one column at a time; join those by Independent"
            )
        if len(zeros) != family.n_states:
            raise ValueError(f"zeros has {len(zeros)} states, but the family has {family.n_states}")
        self._set(zeros=zeros, n_states=len(zeros))

    def domains(self) -> dict[str, Domain]:
        return {"zeros": UNIT}

    @property
    def _split(self) -> Floats:
        """(states, 2) the probabilities of an extra zero, and of a draw from the family."""
        return np.column_stack((self.zeros, 1 - self.zeros))

    def parts(self) -> Mapping[str, Emissions]:
        return {"family": self.family}

    @classmethod
    def provisional(
        cls,
        data: Sequences,
        n_states: int,
        family: Callable[[Sequences, int], Emissions] = Poisson.provisional,
    ) -> Self:
        rest, is_zero = _without_zeros(data)
        if np.isnan(rest.values).all() and is_zero.any():
            with suppress(ValueError):  # A family of counts can give the zeros itself.
                if (inner := family(data, n_states)).discrete:
                    return cls(np.full(n_states, 0.5), inner)
            raise ValueError("every observation is 0, which leaves nothing for the family to fit")
        return cls(np.full(n_states, max(is_zero.mean() / 2, 1e-3)), family(rest, n_states))

    def started(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        if not self.discrete:
            self = self.replace(family=self.family.started(_masked(values), weights, clusters))
            return self.replace(zeros=self.updated(self.summarise(values, weights), {}).zeros)
        # Half of the zeros go either way, since EM is slow to leave a probability near 0.
        seen = weights * ~self.missing_rows(values)[:, None]
        extra = seen * (values[:, :1] == 0) / 2
        zeros = extra.sum(axis=0) / np.maximum(seen.sum(axis=0), 1e-300)
        return type(self)(zeros, self.family.started(values, seen - extra, clusters))

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        if self.discrete:
            return self.family.encode(data, unknown)
        rest, is_zero = _without_zeros(data)
        values = self.family.encode(rest, unknown)
        values[is_zero.ravel(), 0] = 0
        return values

    def _logs(self, values: Floats) -> tuple[Floats, Bools]:
        """(states, rows) of a draw from the family, and (rows,) which are zeros."""
        is_zero = values[:, 0] == 0
        logs = self.family.log_likelihoods(values if self.discrete else _masked(values)).T
        logs += log(1 - self.zeros)[:, None]
        return logs, is_zero

    def log_density(self, values: Floats) -> Floats:
        (logs, is_zero), extra = self._logs(values), log(self.zeros)[:, None]
        if self.discrete:
            logs[:, is_zero] = np.logaddexp(logs[:, is_zero], extra)
        else:
            np.copyto(logs, extra, where=is_zero)
        return logs.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        if self.discrete:
            (logs, is_zero), zeros = self._logs(values), self.zeros[:, None]
            extra = weights.T * is_zero * (zeros / np.maximum(zeros + np.exp(logs), 1e-300))
            extra, inner = extra.sum(axis=1), self.family.summarise(values, weights - extra.T)
        else:
            extra = (values[:, 0] == 0) @ weights
            inner = self.family.summarise(_masked(values), weights)
        drawn = 0 * extra if inner is None else inner[1]
        return {"_split": np.column_stack((extra, drawn)), "family": inner}

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        return {"zeros": statistics["_split"][:, 0] / statistics["_split"].sum(axis=1)}

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        inner = weak_prior_of(self.family, values if self.discrete else _masked(values), weight)
        own = Dirichlet(uniform_counts(np.ones((self.n_states, 2)), weight), "_split")
        return Joint({"family": inner}, [own])

    def features(self, values: Floats) -> Floats:
        if self.discrete:
            return self.family.features(values)
        return np.column_stack((self.family.features(_masked(values)), 2.0 * (values[:, 0] == 0)))

    def sort_keys(self) -> Floats:
        return self.family.sort_keys()

    def marginals(self, values: Floats) -> Marginals:
        inner, zeros = self.family.marginals(values), self.zeros[:, None]
        return Marginals(
            lambda: (1 - zeros) * inner.mean() + zeros * bool(self.angles),
            lambda y: (1 - zeros) * inner.cdf(y) + zeros * (y >= 0),
            lambda y: (1 - zeros) * inner.sf(y) + zeros * (y < 0),
        )

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        drawn = self.family.sample(states, rng, covariates)
        drawn[rng.random(len(states)) < self.zeros[states]] = 0
        return drawn


def _masked(values: Floats) -> Floats:
    """Encoded rows in which a zero is missing."""
    return np.where(values[:, :1] == 0, np.nan, values)


def _without_zeros(data: Sequences) -> tuple[Sequences, Bools]:
    rest, values = copy.copy(data), as_numbers(data.values)
    rest.values = np.where(values == 0, np.nan, values)
    return rest, values == 0
