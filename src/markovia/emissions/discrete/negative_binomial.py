"""The negative binomial distribution, for overdispersed counts."""

from typing import Any, ClassVar

import numpy as np
import scipy

from markovia.core.domains import POSITIVE
from markovia.core.logs import log_gradient
from markovia.core.priors import PseudoCountPrior, weight_per_distribution
from markovia.core.types import Array, Bools, Floats
from markovia.emissions import special
from markovia.emissions.discrete.counts import Counts
from markovia.emissions.marginals import Marginals
from markovia.emissions.special import SHAPE, digamma, log_ratio, stirling_error, trigamma
from markovia.emissions.univariate import Univariate

_MAX_RELATIVE_SIZE = 1e6
"""With a size so many times the mean, the counts are Poisson for all purposes."""


class NegativeBinomial(Counts, Univariate):
    """Counts with variance mean + mean² / size: Poisson, with a gamma rate of shape `size`.

    Each parameter is (states,) or (states, columns). The M step takes the weighted mean, and one
    Newton step in the size, as in the EM gradient algorithm (Lange, 1995).

    >>> np.exp(NegativeBinomial(means=[1, 3], sizes=1).log_density(np.array([[0.0]])))
    array([[0.5 , 0.25]])
    """

    _DOMAINS: ClassVar = {"means": POSITIVE, "sizes": SHAPE}
    n_m_steps = 4
    means: Floats
    sizes: Floats

    def __init__(self, means: Any, sizes: Any) -> None:
        self._store(means, sizes, may_be_zero="means")

    def _column_log_densities(self, x: Floats) -> Floats:
        return log_probability(x, *(parameter[..., None] for parameter in self._parameters))

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        sizes = self._parameters[1][..., None]
        return x, digamma(x + sizes) - digamma(sizes), trigamma(x + sizes) - trigamma(sizes)

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        (average, digammas, trigammas), (means, sizes) = averages, self._parameters
        means = np.where(frozen[0], means, average)
        excess = (means - average) / (sizes + means)
        slope = digammas - np.log1p(means / sizes) + excess
        curvature = trigammas + (means / sizes - excess) / (sizes + means)
        new = special.log_newton_step(sizes, slope, curvature)
        return means, special.capped(new, sizes, _MAX_RELATIVE_SIZE * (1 + means))

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        (counts, totals, digammas, _), (means, sizes) = sums, self._parameters
        excess = (totals - counts * means) / (sizes + means)
        in_sizes = digammas - counts * np.log1p(means / sizes) - excess
        return log_gradient(totals, means) - counts - excess, in_sizes

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        means, sizes = parameters
        return np.asarray(rng.poisson(rng.gamma(sizes, means / sizes)))

    def marginals(self, values: Floats) -> Marginals:
        means, sizes = self._parameters
        p = means / (sizes + means)
        return Marginals(
            lambda: means,
            lambda y: np.where(y < 0, 0, scipy.special.betaincc(np.floor(y) + 1, sizes, p)),
            lambda y: np.where(y < 0, 1, scipy.special.betainc(np.floor(y) + 1, sizes, p)),
        )

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        """Each column's quantiles, with too little weight to shrink even the highest mean."""
        ranks = np.outer(np.linspace(0.1, 0.9, 5), (values == values).sum(axis=0)).astype(np.intp)
        rows = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)
        rows[-1] = np.fmax(rows[-1], 1)
        highest = np.fmax.reduce(values, axis=None, initial=1)
        total = weight_per_distribution(weight, self.means.size) / highest
        return self.prior_from(rows, np.full((len(rows), self.n_states), total / len(rows)))


def log_probability(x: Floats, means: Floats, sizes: Floats) -> Floats:
    """By Stirling's series, arranged so that no large terms cancel."""
    counts = np.maximum(x, 1)
    both, total = counts + sizes, means + sizes
    excess, ratio = (counts - means) / total, both / total
    logs = sizes * log_ratio(ratio, excess) + np.log(sizes / both / counts / (2 * np.pi)) / 2
    logs += counts * log_ratio(ratio * means / counts, -excess * sizes / counts)
    logs += stirling_error(both) - stirling_error(sizes) - stirling_error(counts)
    return np.where(x > 0, logs, -sizes * np.log1p(means / sizes))
