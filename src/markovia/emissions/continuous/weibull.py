"""The Weibull distribution, for lifetimes and wind speeds."""

from typing import Any, ClassVar

import numpy as np

from markovia.core.domains import POSITIVE
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.special import MAX_SHAPE, SHAPE, capped, log_newton_step
from markovia.emissions.univariate import Univariate, require_positive
from markovia.emissions.vectorised import exp, log

_MAX_LOG_HAZARD = 650.0


class Weibull(Univariate):
    """Numbers above 0, with P(X > x) = exp(−(x / scale)^shape).

    Each parameter is (states,) or (states, columns). The M step maximises a second-order expansion
    of the shape's profile likelihood, so this is generalised EM (Dempster, Laird and Rubin, 1977).

    >>> Weibull(shapes=[1, 2], scales=1).log_density(np.array([[2.0]])).round(3)
    array([[-2.   , -2.614]])
    """

    _DOMAINS: ClassVar = {"shapes": SHAPE, "scales": POSITIVE}
    n_m_steps = 4
    shapes: Floats
    scales: Floats

    def __init__(self, shapes: Any, scales: Any) -> None:
        self._store(shapes, scales)

    def check(self, values: Floats) -> None:
        require_positive(values, "weibull")

    def _log_hazards(self, log_x: Floats) -> Floats:
        """(states, columns, rows) the logarithms of the cumulative hazards, (x / scale)^shape."""
        shapes, scales = self._parameters
        logs = log_x - np.log(scales)[..., None]
        logs *= shapes[..., None]
        return np.asarray(np.minimum(logs, _MAX_LOG_HAZARD, out=logs))

    def _column_log_densities(self, x: Floats) -> Floats:
        log_x = log(x)
        logs = self._log_hazards(log_x)
        logs -= exp(logs)
        logs -= log_x
        logs += np.log(self._parameters[0])[..., None]
        return logs

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        logs = self._log_hazards(log(x))
        hazards = exp(logs)
        first = hazards * logs
        return logs, hazards, first, first * logs

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        (log_hazard, hazard, first, second), (shapes, scales) = averages, self._parameters
        # With the shape times a ratio r, the log of the mean hazard is taken to be quadratic in r.
        # The best scale for each r is then known, and so is the best r.
        mean = first / hazard
        variance = np.maximum(second / hazard - mean**2, 0)
        slope = mean - variance - log_hazard
        ratio = (2 / (slope + np.sqrt(slope**2 + 4 * variance))).clip(1 / 3, 3)
        at_old_scale = log_newton_step(1 + 0 * ratio, 1 + log_hazard - first, -1 - second)
        ratio = np.where(frozen[1], at_old_scale, ratio)
        new = np.where(frozen[0], shapes, capped(shapes * ratio, shapes, MAX_SHAPE))
        change = new / shapes - 1
        shift = (np.log(hazard) + change * mean + change**2 * variance / 2) / new
        return new, scales * np.exp(shift.clip(-200, 200))

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        (counts, log_hazards, hazards, first, _), (shapes, scales) = sums, self._parameters
        return (counts + log_hazards - first) / shapes, (hazards - counts) * shapes / scales

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return np.maximum(rng.weibull(parameters[0]) * parameters[1], np.finfo(float).tiny)

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("weibull_min", self._parameters[0], scale=self._parameters[1])

    def features(self, values: Floats) -> Floats:
        return super().features(np.cbrt(values))

    def sort_keys(self) -> Floats:
        return self._parameters[1]
