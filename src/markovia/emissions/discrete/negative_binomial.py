"""Counts that vary more than Poisson's."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from markovia.core.domains import POSITIVE, Domain
from markovia.core.priors import Conjugate, divided
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.discrete.counts import Counts
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import Scalar
from markovia.emissions.special import (
    SHAPE,
    beyond_stirling,
    capped,
    digamma,
    log_newton,
    log_ratio,
    trigamma,
)

POISSON = 1e6
"""With a size so many times the mean, the counts are Poisson's for all purposes."""


class NegativeBinomial(Counts, Scalar):
    """Counts with variance mean + mean² / size. Each is (states,) or (states, columns).

    >>> np.exp(NegativeBinomial(means=[1, 3], sizes=1).log_density(np.array([[0.0]])))
    array([[0.5 , 0.25]])
    """

    DOMAINS: ClassVar[dict[str, Domain]] = {"means": POSITIVE, "sizes": SHAPE}
    rounds = 4
    means: Floats
    sizes: Floats

    def __init__(self, means: Any, sizes: Any) -> None:
        self._store(means, sizes, may_be_zero="means")

    def logs(self, x: Floats) -> Floats:
        # Stirling's series, arranged so that no large terms cancel.
        means, sizes = (each[..., None] for each in self._tables)
        counts = np.maximum(x, 1)
        both, total = counts + sizes, means + sizes
        excess, ratio = (counts - means) / total, both / total
        found = sizes * log_ratio(ratio, excess) + np.log(sizes / both / counts / (2 * np.pi)) / 2
        found += counts * log_ratio(ratio * means / counts, -excess * sizes / counts)
        found += beyond_stirling(both) - beyond_stirling(sizes) - beyond_stirling(counts)
        return np.where(x > 0, found, -sizes * np.log1p(means / sizes))

    def summands(self, x: Floats) -> Sequence[Floats]:
        sizes = self._tables[1][..., None]
        return x, digamma(x + sizes) - digamma(sizes), trigamma(x + sizes) - trigamma(sizes)

    def estimate(self, averages: Floats, frozen: list[Bools]) -> Sequence[Floats]:
        (average, first, second), (means, sizes) = averages, self._tables
        means = np.where(frozen[0], means, average)
        excess = (means - average) / (sizes + means)
        slope = first - np.log1p(means / sizes) + excess
        curvature = second + (means / sizes - excess) / (sizes + means)
        return means, capped(log_newton(sizes, slope, curvature), sizes, POISSON * (1 + means))

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        """Each column's quantiles, with too little weight to hold back even the highest mean."""
        places = np.outer(np.linspace(0.1, 0.9, 5), (values == values).sum(axis=0)).astype(np.intp)
        rows = np.take_along_axis(np.sort(values, axis=0), places, axis=0)
        rows[-1] = np.fmax(rows[-1], 1)
        each = divided(weight, self.means.size) / np.fmax.reduce(values, axis=None, initial=1)
        return self.prior_from(rows, np.full((len(rows), self.n_states), each / len(rows)))

    def marginals(self, values: Floats) -> Marginals:
        from scipy.special import betainc, betaincc

        means, sizes = self._tables
        share = means / (sizes + means)
        return Marginals(
            lambda: means,
            lambda y: np.where(y < 0, 0, betaincc(np.floor(y) + 1, sizes, share)),
            lambda y: np.where(y < 0, 1, betainc(np.floor(y) + 1, sizes, share)),
        )

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        means, sizes = parameters
        return np.asarray(rng.poisson(rng.gamma(sizes, means / sizes)))
