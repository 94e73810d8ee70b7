"""The beta distribution, for proportions."""

from typing import Any, ClassVar

import numpy as np
import scipy

from markovia.core.types import Array, Bools, Floats
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.observations import refuse
from markovia.emissions.special import MAX_SHAPE, SHAPE, digamma
from markovia.emissions.univariate import ZEROS_HINT, ExponentialFamily
from markovia.emissions.vectorised import log, log1p


class Beta(ExponentialFamily):
    """Numbers between 0 and 1, with density x^(α − 1) (1 − x)^(β − 1) / B(α, β).

    Each parameter is (states,) or (states, columns). The M step is Newton's method (Minka, 2000).

    >>> np.exp(Beta(alphas=[1, 2], betas=[1, 1]).log_density(np.array([[0.25]])))
    array([[1. , 0.5]])
    """

    _DOMAINS: ClassVar = {"alphas": SHAPE, "betas": SHAPE}
    alphas: Floats
    betas: Floats

    def __init__(self, alphas: Any, betas: Any) -> None:
        self._store(alphas, betas)

    def check(self, values: Floats) -> None:
        problem = "is not strictly between 0 and 1, as a beta value is"
        refuse((values < 0) | (values >= 1), values, problem)
        refuse(values == 0, values, problem, ZEROS_HINT.format("beta"))

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        return log(x), log1p(-x)

    def _density_coefficients(self) -> tuple[Floats, ...]:
        alphas, betas = self._parameters
        return -scipy.special.betaln(alphas, betas), alphas - 1, betas - 1

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        # The geometric means of x and 1 − x add up to 1 only if x is constant.
        old, geometric = self._parameters, np.exp(averages)
        gap = -np.expm1(averages.max(axis=0)) - geometric.min(axis=0)
        min_gap = geometric.min(axis=0) / (2 * np.maximum(np.minimum(*old), MAX_SHAPE))
        shapes = np.where(frozen, old, 0.5 + geometric / (2 * np.maximum(gap, min_gap)))
        free = ~np.array(frozen) & ((gap > min_gap) | frozen[0] | frozen[1])
        for _ in range(40):  # The Hessian is diagonal plus a constant, so it is easy to invert.
            total = shapes.sum(axis=0)
            slopes = averages - digamma(shapes) + digamma(total)
            inverses, constant = free / scipy.special.zeta(2, shapes), scipy.special.zeta(2, total)
            common = (slopes * inverses).sum(axis=0) / (1 / constant - inverses.sum(axis=0))
            steps = (slopes + common) * inverses / shapes
            shapes *= 1 + steps / np.maximum(np.abs(steps).max(axis=0) / 0.75, 1)
            if not (np.abs(steps) > 1e-6).any():
                break
        return shapes[0], shapes[1]

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        shapes = np.array(self._parameters)
        return tuple(sums[1:] - sums[0] * (digamma(shapes) - digamma(shapes.sum(axis=0))))

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        alphas, betas = parameters
        return np.clip(rng.beta(alphas, betas), np.finfo(float).tiny, np.nextafter(1, 0))

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("beta", *self._parameters)

    def sort_keys(self) -> Floats:
        return self._parameters[0] / self._parameters[1]
