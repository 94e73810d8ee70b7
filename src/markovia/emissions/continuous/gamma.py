"""The gamma distribution, for positive amounts such as an animal's step lengths."""

from typing import Any, ClassVar

import numpy as np
import scipy

from markovia.core.domains import POSITIVE
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.special import MAX_SHAPE, SHAPE, capped, digamma, positive_root
from markovia.emissions.univariate import ExponentialFamily, require_positive
from markovia.emissions.vectorised import log


class Gamma(ExponentialFamily):
    """Numbers above 0, with density ∝ x^(shape − 1) exp(−x / scale), and mean shape × scale.

    Each parameter is (states,) or (states, columns). The M step finds the shape by Newton's method
    on its reciprocal (Minka, 2002), and then the scale that matches the weighted mean.

    >>> Gamma(shapes=[1, 4], scales=[2, 0.25]).means
    array([2., 1.])
    """

    _DOMAINS: ClassVar = {"shapes": SHAPE, "scales": POSITIVE}
    shapes: Floats
    scales: Floats

    def __init__(self, shapes: Any, scales: Any) -> None:
        self._store(shapes, scales)

    @property
    def means(self) -> Floats:
        return self.shapes * self.scales

    def check(self, values: Floats) -> None:
        require_positive(values, "gamma")

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        return x, log(x)

    def _density_coefficients(self) -> tuple[Floats, ...]:
        shapes, scales = self._parameters
        return -scipy.special.gammaln(shapes) - shapes * np.log(scales), -1 / scales, shapes - 1

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        (means, mean_logs), (old, scales) = averages, self._parameters
        gap = np.maximum(np.log(means) - mean_logs, 0.1 / MAX_SHAPE)
        shapes = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):  # Enough, since that first approximation is within 2%.
            score = np.log(shapes) - digamma(shapes) - gap
            shapes = 1 / (1 / shapes + score / (shapes - shapes**2 * scipy.special.zeta(2, shapes)))
        if frozen[1].any():
            at_old_scale = positive_root(lambda a: digamma(a) + np.log(scales) - mean_logs, old)
            shapes = np.where(frozen[1], at_old_scale, shapes)
        shapes = np.where(frozen[0], old, capped(shapes, old, MAX_SHAPE))
        return shapes, means / shapes

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        (counts, totals, logs), (shapes, scales) = sums, self._parameters
        in_shapes = logs - counts * (digamma(shapes) + np.log(scales))
        return in_shapes, (totals / scales - counts * shapes) / scales

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return np.maximum(rng.gamma(parameters[0], parameters[1]), np.finfo(float).tiny)

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("gamma", self._parameters[0], scale=self._parameters[1])

    def features(self, values: Floats) -> Floats:
        return super().features(np.cbrt(values))  # Nearly normal (Wilson and Hilferty, 1931).

    def sort_keys(self) -> Floats:
        return self.means.reshape(self.n_states, -1)
