"""Positive amounts, such as the lengths of an animal's steps."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from markovia.core.domains import POSITIVE, Domain
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import Natural, from_scipy, require_positive
from markovia.emissions.special import SHAPE, SHARPEST, capped, digamma, positive_root
from markovia.emissions.vectorised import log


class Gamma(Natural):
    """Numbers above 0, with mean shape × scale. Each is (states,) or (states, columns).

    >>> Gamma(shapes=[1, 4], scales=[2, 0.25]).means
    array([2., 1.])
    """

    DOMAINS: ClassVar[dict[str, Domain]] = {"shapes": SHAPE, "scales": POSITIVE}
    shapes: Floats
    scales: Floats

    def __init__(self, shapes: Any, scales: Any) -> None:
        self._store(shapes, scales)

    @property
    def means(self) -> Floats:
        return self.shapes * self.scales

    def check(self, values: Floats) -> None:
        require_positive(values, "gamma")

    def summands(self, x: Floats) -> Sequence[Floats]:
        return x, log(x)

    def coefficients(self) -> Sequence[Floats]:
        from scipy.special import gammaln

        shapes, scales = self._tables
        return -gammaln(shapes) - shapes * np.log(scales), -1 / scales, shapes - 1

    def estimate(self, averages: Floats, frozen: list[Bools]) -> Sequence[Floats]:
        from scipy.special import zeta

        (means, logs), (old, scales) = averages, self._tables
        gap = np.maximum(np.log(means) - logs, 0.1 / SHARPEST)
        shapes = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):  # Newton's method on the reciprocal, from a start within 2%.
            excess = np.log(shapes) - digamma(shapes) - gap
            shapes = 1 / (1 / shapes + excess / (shapes - shapes**2 * zeta(2, shapes)))
        if frozen[1].any():
            alone = positive_root(lambda shape: digamma(shape) + np.log(scales) - logs, old)
            shapes = np.where(frozen[1], alone, shapes)
        shapes = np.where(frozen[0], old, capped(shapes, old, SHARPEST))
        return shapes, means / shapes

    def is_sharp(self) -> Any:
        return self._tables[0] >= SHARPEST

    def features(self, values: Floats) -> Floats:
        return super().features(np.cbrt(values))

    def sort_keys(self) -> Floats:
        return self.means.reshape(self.n_states, -1)

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("gamma", self._tables[0], scale=self._tables[1])

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return np.maximum(rng.gamma(parameters[0], parameters[1]), np.finfo(float).tiny)
