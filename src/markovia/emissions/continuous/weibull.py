"""Lifetimes and wind speeds."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from markovia.core.domains import POSITIVE, Domain
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import Scalar, from_scipy, require_positive
from markovia.emissions.special import SHAPE, SHARPEST, capped, log_newton
from markovia.emissions.vectorised import exp, log

LARGEST_EXPONENT = 650.0


class Weibull(Scalar):
    """Numbers above 0, with P(X > x) = exp(−(x / scale)^shape).

    Each parameter is (states,) or (states, columns).

    >>> Weibull(shapes=[1, 2], scales=1).log_density(np.array([[2.0]])).round(3)
    array([[-2.   , -2.614]])
    """

    DOMAINS: ClassVar[dict[str, Domain]] = {"shapes": SHAPE, "scales": POSITIVE}
    rounds = 4
    shapes: Floats
    scales: Floats

    def __init__(self, shapes: Any, scales: Any) -> None:
        self._store(shapes, scales)

    def check(self, values: Floats) -> None:
        require_positive(values, "weibull")

    def _exponents(self, logs: Floats) -> Floats:
        """(states, columns, rows) the logarithms of the cumulative hazards."""
        shapes, scales = self._tables
        exponents = logs - np.log(scales)[..., None]
        exponents *= shapes[..., None]
        return np.asarray(np.minimum(exponents, LARGEST_EXPONENT, out=exponents))

    def logs(self, x: Floats) -> Floats:
        logs = log(x)
        found = self._exponents(logs)
        found -= exp(found)
        found -= logs
        found += np.log(self._tables[0])[..., None]
        return found

    def summands(self, x: Floats) -> Sequence[Floats]:
        exponents = self._exponents(log(x))
        hazards = exp(exponents)
        first = hazards * exponents
        return exponents, hazards, first, first * exponents

    def estimate(self, averages: Floats, frozen: list[Bools]) -> Sequence[Floats]:
        (exponent, hazard, first, second), (shapes, scales) = averages, self._tables
        # With the shape times r, the log of the mean hazard is taken to be quadratic in r. The
        # best scale for each r is then known, and so is the best r.
        centre = first / hazard
        spread = np.maximum(second / hazard - centre**2, 0)
        slope = centre - spread - exponent
        ratio = (2 / (slope + np.sqrt(slope**2 + 4 * spread))).clip(1 / 3, 3)
        ratio = np.where(
            frozen[1], log_newton(1 + 0 * ratio, 1 + exponent - first, -1 - second), ratio
        )
        new = np.where(frozen[0], shapes, capped(shapes * ratio, shapes, SHARPEST))
        change = new / shapes - 1
        shift = (np.log(hazard) + change * centre + change**2 * spread / 2) / new
        return new, scales * np.exp(shift.clip(-200, 200))

    def is_sharp(self) -> Any:
        return self._tables[0] >= SHARPEST

    def features(self, values: Floats) -> Floats:
        return super().features(np.cbrt(values))

    def sort_keys(self) -> Floats:
        return self._tables[1]

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("weibull_min", self._tables[0], scale=self._tables[1])

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return np.maximum(rng.weibull(parameters[0]) * parameters[1], np.finfo(float).tiny)
