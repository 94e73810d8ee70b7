"""Zero inflation: a point mass at 0, mixed with another family."""

from contextlib import suppress
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import UNIT, Domain
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import Frozen
from markovia.core.priors import Dirichlet, PseudoCountPrior, uniform_counts
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.emissions.base import Builder, Clusters, Covariates, Emissions
from markovia.emissions.composite.base import CompositePrior, SinglePartComposite
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.discrete.poisson import Poisson
from markovia.emissions.marginals import Marginals
from markovia.emissions.priors import weak_prior_of


class ZeroInflated(SinglePartComposite):
    """Exactly 0 with probability `zeros` (states,), or else a draw from a family of one column.

    A family of counts gives zeros too, and EM apportions each between the two (Lambert, 1992). A
    continuous family never sees the zeros, as in a hurdle model.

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
        plain = getattr(getattr(family, "response", None), "plain", family)
        if isinstance(plain, Categorical | ZeroInflated) or getattr(plain, "trials", 0) == 1:
            raise ValueError(f"a {type(plain).__name__} already gives 0 a probability of its own")
        if family.n_columns > 1:
            raise ValueError("zeros are inflated one column at a time; join those by Independent")
        if len(zeros) != family.n_states:
            raise ValueError(f"zeros has {len(zeros)} states, but the family has {family.n_states}")
        self._set(zeros=zeros, n_states=len(zeros))

    def domains(self) -> dict[str, Domain]:
        return {"zeros": UNIT}

    @property
    def _mixing(self) -> Floats:
        """(states, 2) the probabilities of an extra zero, and of a draw from the family."""
        return np.column_stack((self.zeros, 1 - self.zeros))

    @classmethod
    def provisional(
        cls, data: Sequences, n_states: int, family: Builder = Poisson.provisional
    ) -> Self:
        nonzero, is_zero = _without_zeros(data)
        if np.isnan(nonzero.values).all() and is_zero.any():
            with suppress(ValueError):  # A family of counts can give the zeros itself.
                if (inner := family(data, n_states)).discrete:
                    return cls(np.full(n_states, 0.5), inner)
            raise ValueError("every observation is 0, which leaves nothing for the family to fit")
        return cls(np.full(n_states, max(is_zero.mean() / 2, 1e-3)), family(nonzero, n_states))

    def initialised(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        if not self.discrete:
            self = self.replace(family=self.family.initialised(_masked(values), weights, clusters))
            return self.replace(zeros=self.reestimated(values, weights).zeros)
        # Half of the zeros go either way, since EM is slow to leave a probability near 0.
        seen = weights * ~self.missing_rows(values)[:, None]
        extra = seen * (values[:, :1] == 0) / 2
        zeros = extra.sum(axis=0) / np.maximum(seen.sum(axis=0), 1e-300)
        return type(self)(zeros, self.family.initialised(values, seen - extra, clusters))

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        if self.discrete:
            return self.family.encode(data, unknown)
        nonzero, is_zero = _without_zeros(data)
        values = self.family.encode(nonzero, unknown)
        values[is_zero.ravel(), 0] = 0
        return values

    def _family_logs(self, values: Floats) -> tuple[Floats, Bools]:
        """(states, rows) log (1 − zeros) + the family's log density, and (rows,) which are 0."""
        is_zero = values[:, 0] == 0
        logs = self.family.log_likelihoods(values if self.discrete else _masked(values)).T
        logs += log(1 - self.zeros)[:, None]
        return logs, is_zero

    def log_density(self, values: Floats) -> Floats:
        (logs, is_zero), extra = self._family_logs(values), log(self.zeros)[:, None]
        if self.discrete:
            logs[:, is_zero] = np.logaddexp(logs[:, is_zero], extra)
        else:
            np.copyto(logs, extra, where=is_zero)
        return logs.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        if self.discrete:
            (logs, is_zero), zeros = self._family_logs(values), self.zeros[:, None]
            by_row = weights.T * is_zero * (zeros / np.maximum(zeros + np.exp(logs), 1e-300))
            inner = self.family.sufficient_statistics(values, weights - by_row.T)
            extra = by_row.sum(axis=1)
        else:
            extra = (values[:, 0] == 0) @ weights
            inner = self.family.sufficient_statistics(_masked(values), weights)
        from_family = 0 * extra if inner is None else inner[1]
        return {"_mixing": np.column_stack((extra, from_family)), "family": inner}

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        return {"zeros": statistics["_mixing"][:, 0] / statistics["_mixing"].sum(axis=1)}

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        extra, from_family = log_gradient(statistics["_mixing"], self._mixing).T
        return super().score(statistics, mass) | {"zeros": extra - from_family}

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        inner = weak_prior_of(self.family, values if self.discrete else _masked(values), weight)
        beta = Dirichlet(uniform_counts(np.ones((self.n_states, 2)), weight), "_mixing")
        return CompositePrior({"family": inner}, [beta])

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

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        values = self.family.sample(states, rng, covariates)
        values[rng.random(len(states)) < self.zeros[states]] = 0
        return values


def _masked(values: Floats) -> Floats:
    """Encoded rows in which a zero is missing."""
    return np.where(values[:, :1] == 0, np.nan, values)


def _without_zeros(data: Sequences) -> tuple[Sequences, Bools]:
    values = as_numbers(data.values)
    return data.replace(values=np.where(values == 0, np.nan, values)), values == 0
