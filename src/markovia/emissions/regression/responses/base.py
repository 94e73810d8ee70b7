"""What a `GLM` needs of a distribution.

`x` (width, rows) is what the plain family encodes, with the observation first. A `design` is
(1 + columns, rows), with 1s first.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from markovia.core.types import Array, Bools, Floats, Ints
from markovia.emissions.base import Emissions
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.vectorised import exp
from markovia.engine.cpu.simd.memory import empty
from markovia.regression.multinomial_logit import NewtonSums
from markovia.regression.newton import linear_predictors, weighted_products, weighted_sums

MAX_WORKING_RESIDUAL = 4.0
MAX_EXPONENT = 300.0
_TINY = np.finfo(float).tiny


class Parameters(NamedTuple):
    """Those of all the states."""

    coefficients: Floats
    """(states, linear predictors, 1 + columns)"""
    others: Floats
    """(further parameters, states, 1)"""


class Sums(NamedTuple):
    """The sufficient statistics of one Newton step."""

    coefficients: NewtonSums
    others: Floats
    """(2, further parameters, states) the score and the information, in the logarithm of each."""


class Derivatives(NamedTuple):
    """Of each row's log density, in η or in the logarithm of a further parameter."""

    score: Any
    information: Any


class Response:
    """A distribution whose mean follows one or more linear predictors."""

    link: ClassVar[str] = "log"
    parameters: ClassVar[dict[str, tuple[float, float]]] = {}
    """The further ones, all positive, with their bounds in an M step."""
    plain: Emissions
    """One state of the family with no formula, which checks and encodes the observations."""

    def start(self, x: Floats) -> tuple[float, ...]:
        """A rough linear predictor for all the rows, and the further parameters."""
        return (0.0,)

    def log_densities(self, x: Floats, design: Floats, at: Parameters) -> Floats:
        """(states, rows)"""
        raise NotImplementedError

    def sums(self, x: Floats, design: Floats, at: Parameters, weights: Floats) -> Sums:
        """From responsibilities (states, rows)."""
        raise NotImplementedError

    def information(self, sums: NewtonSums, free: Bools) -> Floats:
        """(states, coefficients, coefficients) for a Newton step in the `free` ones."""
        raise NotImplementedError

    def residuals(self, x: Floats, design: Floats, at: Parameters) -> Floats:
        """(rows, any) under the first state."""
        raise NotImplementedError

    def means(self, design: Floats, at: Parameters) -> Floats:
        """(rows, states, 1), or the probabilities (rows, states, outcomes)."""
        raise NotImplementedError

    def distributions(self, x: Floats, design: Floats, at: Parameters) -> Marginals:
        raise NotImplementedError

    def sample(
        self, x: Floats, design: Floats, at: Parameters, states: Ints, rng: np.random.Generator
    ) -> Array:
        """An observation for each row, in its state."""
        raise NotImplementedError

    def pseudo_observations(self, x: Floats, rows: Floats) -> tuple[Floats, Floats] | None:
        """A weak prior's observations at some encoded `rows`, and their weights; None if flat."""
        return None


class ScalarResponse(Response):
    """One linear predictor η. A subclass defines the five methods below, entry by entry.

    They may overwrite η.
    """

    is_positive: ClassVar[bool] = False

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        raise NotImplementedError

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        """In η, as new arrays of its shape, and then in each further parameter."""
        raise NotImplementedError

    def mean(self, eta: Floats, *others: Floats) -> Floats:
        return safe_exp(eta)

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        """The name of SciPy's distribution, and its arguments."""
        raise NotImplementedError

    def start(self, x: Floats) -> tuple[float, ...]:
        return float(np.log(max(x[0].mean(), _TINY))), *(1.0 for _ in self.parameters)

    def marginals(self, x: Floats, eta: Floats, *others: Floats) -> Marginals:
        return from_scipy(*self.in_scipy(x, eta, *others))

    def draw(self, rng: np.random.Generator, x: Floats, eta: Floats, *others: Floats) -> Array:
        name, *arguments = self.in_scipy(x, eta, *others)
        drawn = getattr(scipy.stats, name).rvs(*arguments, size=eta.shape, random_state=rng)
        return np.asarray(np.maximum(drawn, _TINY) if self.is_positive else drawn)

    def log_densities(self, x: Floats, design: Floats, at: Parameters) -> Floats:
        return self.log_density(x, linear_predictors(at.coefficients[:, 0], design), *at.others)

    def sums(self, x: Floats, design: Floats, at: Parameters, weights: Floats) -> Sums:
        eta = linear_predictors(at.coefficients[:, 0], design)
        (scores, informations), *rest = self.derivatives(x, eta, *at.others)
        # A last row of ones gives the moments. Only the test for separation reads them, and the
        # whole data's serve it.
        weighted = empty(len(weights) + 1, x.shape[1])
        np.multiply(informations, weights, out=weighted[:-1])
        weighted[-1] = 1
        products, gradient = (
            weighted_products(design, weighted),
            weighted_sums(design, weights, scores),
        )
        hessian, moments = products[:-1], products[-1:].repeat(len(weights), 0)
        others = np.empty((2, len(rest), len(weights)))
        for index, pair in enumerate(rest):
            others[:, index] = [(weights * each).sum(axis=1) for each in pair]
        return Sums(NewtonSums(gradient[:, None], hessian[:, None, :, None], moments), others)

    def information(self, sums: NewtonSums, free: Bools) -> Floats:
        return sums.hessian[:, 0, :, 0]

    def residuals(self, x: Floats, design: Floats, at: Parameters) -> Floats:
        eta = at.coefficients[:1, 0] @ design
        return np.asarray(self.derivatives(x, eta, *at.others[:, :1])[0].score.T)

    def _by_row(self, design: Floats, at: Parameters) -> tuple[Floats, ...]:
        """η (rows, states, 1), and the further parameters."""
        return (design.T @ at.coefficients[:, 0].T)[..., None], *at.others

    def means(self, design: Floats, at: Parameters) -> Floats:
        return self.mean(*self._by_row(design, at))

    def distributions(self, x: Floats, design: Floats, at: Parameters) -> Marginals:
        return self.marginals(x[..., None, None], *self._by_row(design, at))

    def sample(
        self, x: Floats, design: Floats, at: Parameters, states: Ints, rng: np.random.Generator
    ) -> Array:
        eta = np.vecdot(at.coefficients[states, 0], design.T)
        return self.draw(rng, x, eta, *at.others[:, states, 0])


def safe_exp(eta: Floats) -> Floats:
    return np.asarray(exp(eta.clip(-MAX_EXPONENT, MAX_EXPONENT)))


def bounded(score: Floats, information: Any, unit: Any = 1) -> Derivatives:
    """With enough information that no working residual exceeds `MAX_WORKING_RESIDUAL` / `unit`.

    A Newton step is their least-squares fit, so this bounds it. The maximum stays where it is.
    """
    least = np.abs(score)
    least *= unit / MAX_WORKING_RESIDUAL
    return Derivatives(score, np.maximum(information, least, out=least))
