"""Responses that have a density."""

from typing import Any, ClassVar

import numpy as np
import scipy

from markovia.core.types import Array, Bools, Floats
from markovia.emissions.continuous.beta import Beta
from markovia.emissions.continuous.exponential import Exponential
from markovia.emissions.continuous.gamma import Gamma
from markovia.emissions.continuous.log_normal import LogNormal
from markovia.emissions.continuous.student import MAX_DEGREES, MIN_DEGREES, StudentT
from markovia.emissions.continuous.von_mises import VonMises, von_mises_marginals
from markovia.emissions.continuous.weibull import Weibull
from markovia.emissions.marginals import Marginals
from markovia.emissions.regression.responses.base import (
    MAX_EXPONENT,
    Derivatives,
    ScalarResponse,
    bounded,
    safe_exp,
)
from markovia.emissions.scales import median_and_mad
from markovia.emissions.special import (
    MAX_SHAPE,
    digamma,
    log_gamma_ratio,
    stirling_error,
    trigamma,
)
from markovia.emissions.vectorised import log, log1p

_TURNS = np.linspace(-3, 3, 49)


class ExponentialResponse(ScalarResponse):
    def __init__(self) -> None:
        self.plain = Exponential([1])

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        return np.asarray(-eta - x[0] * safe_exp(-eta))

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        return (bounded(x[0] * safe_exp(-eta) - 1, 1),)

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "expon", 0, safe_exp(eta)


class GammaResponse(ScalarResponse):
    parameters: ClassVar = {"shapes": (1e-8, MAX_SHAPE)}
    is_positive = True

    def __init__(self) -> None:
        self.plain = Gamma([1], 1)

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        (shapes,), log_y = others, log(x[0])
        constants = np.log(shapes / (2 * np.pi)) / 2 - stirling_error(shapes)
        log_ratios = log_y - eta
        return np.asarray(shapes * (log_ratios - (safe_exp(log_ratios) - 1)) + (constants - log_y))

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        (shapes,), log_ratios = others, log(x[0]) - eta
        excess = safe_exp(log_ratios) - 1
        score = shapes * (log_ratios - excess + (np.log(shapes) - digamma(shapes)))
        information = (shapes**2 * trigamma(shapes) - shapes).clip(0.5, 1)
        return bounded(shapes * excess, shapes), Derivatives(score, information)

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "gamma", others[0], 0, safe_exp(eta) / others[0]


class WeibullResponse(ScalarResponse):
    """η is the logarithm of the scale, as in an accelerated failure time model."""

    parameters: ClassVar = {"shapes": (1e-2, MAX_SHAPE)}
    is_positive = True

    def __init__(self) -> None:
        self.plain = Weibull([1], 1)

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        (shapes,), log_y = others, log(x[0])
        log_hazards = np.minimum(shapes * (log_y - eta), MAX_EXPONENT)
        return np.asarray(np.log(shapes) - log_y + log_hazards - safe_exp(log_hazards))

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        (shapes,) = others
        log_hazards = np.minimum(shapes * (log(x[0]) - eta), MAX_EXPONENT)
        hazards = safe_exp(log_hazards)
        in_shapes = Derivatives(1 - log_hazards * (hazards - 1), 1 + log_hazards**2 * hazards)
        return bounded(shapes * (hazards - 1), shapes**2 * hazards, shapes), in_shapes

    def mean(self, eta: Floats, *others: Floats) -> Floats:
        return np.asarray(safe_exp(eta) * scipy.special.gamma(1 + 1 / others[0]))

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "weibull_min", others[0], 0, safe_exp(eta)


class LogNormalResponse(ScalarResponse):
    """η is the mean of the logarithm."""

    parameters: ClassVar = {"log_deviations": (MAX_SHAPE**-0.5, np.inf)}

    def __init__(self) -> None:
        self.plain = LogNormal([0], 1)

    def start(self, x: Floats) -> tuple[float, ...]:
        return float(np.log(x[0]).mean()), float(np.log(x[0]).std()) or 1.0

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        (deviations,), log_y = others, log(x[0])
        normalisers = np.log(deviations * np.sqrt(2 * np.pi)) + log_y
        return np.asarray(-(((log_y - eta) / deviations) ** 2) / 2 - normalisers)

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        z = (log(x[0]) - eta) / others[0]
        return Derivatives(z / others[0], 0 * z + others[0] ** -2), Derivatives(z**2 - 1, z**2 + 1)

    def mean(self, eta: Floats, *others: Floats) -> Floats:
        return safe_exp(eta + others[0] ** 2 / 2)

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "lognorm", others[0], 0, safe_exp(eta)


class BetaResponse(ScalarResponse):
    """By its mean, and its precision α + β (Ferrari and Cribari-Neto, 2004)."""

    link = "logit"
    parameters: ClassVar = {"precisions": (1e-8, MAX_SHAPE)}
    is_positive = True

    def __init__(self) -> None:
        self.plain = Beta([1], 1)

    def start(self, x: Floats) -> tuple[float, ...]:
        mean = float(x[0].mean())
        return np.log(mean / (1 - mean)), 1 / min(mean, 1 - mean)

    def _shapes(self, eta: Floats, precisions: Floats) -> tuple[Floats, Floats]:
        eta = eta.clip(-100, 100)
        return self.mean(eta) * precisions, self.mean(-eta) * precisions

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        a, b = self._shapes(eta, *others)
        return np.asarray((a - 1) * log(x[0]) + (b - 1) * log1p(-x[0]) - scipy.special.betaln(a, b))

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        (total,), (a, b) = others, self._shapes(eta, *others)
        in_a, in_b = log(x[0]) - digamma(a), log1p(-x[0]) - digamma(b)
        slope, of_a, of_b = a * b / total, trigamma(a), trigamma(b)
        information = np.maximum(a**2 * of_a + b**2 * of_b - total**2 * trigamma(total), 0.5)
        in_total = Derivatives(a * in_a + b * in_b + total * digamma(total), information)
        return bounded(slope * (in_a - in_b), slope**2 * (of_a + of_b)), in_total

    def mean(self, eta: Floats, *others: Floats) -> Floats:
        return np.asarray(scipy.special.expit(eta))

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "beta", *self._shapes(eta, *others)

    def draw(self, rng: np.random.Generator, x: Floats, eta: Floats, *others: Floats) -> Array:
        return np.minimum(super().draw(rng, x, eta, *others), np.nextafter(1, 0))


class VonMisesResponse(ScalarResponse):
    """η is the mean direction itself (Gould, 1969), which may then be any angle, π included."""

    link = "identity"
    parameters: ClassVar = {"concentrations": (1e-8, MAX_SHAPE)}

    def __init__(self) -> None:
        self.plain = VonMises([0], 1)

    def start(self, x: Floats) -> tuple[float, ...]:
        return float(np.angle(np.exp(1j * x[0]).sum())), 1.0

    def rough_coefficients(
        self, x: Floats, design: Floats, coefficients: Floats, weights: Floats, is_free: Bools
    ) -> Floats:
        """The likelihood has a local optimum for each number of turns over a covariate's range.

        So each slope in turn is sought on a grid, for the longest resultant of the residuals.
        """
        rows = np.s_[:: 1 + x.shape[1] // 1000]
        design, best = design[:, rows], coefficients[:, 0] * ~is_free
        arrows = weights[:, rows] * np.exp(1j * (x[0, rows] - best @ design))
        noise = np.sqrt((weights[:, rows] ** 2).sum(axis=1, keepdims=True))
        for term in np.flatnonzero(is_free[1:]) + 1:
            slopes = _TURNS * 2 * np.pi / (np.ptp(design[term]) or np.inf)
            turns = np.exp(-1j * np.outer(slopes, design[term]))
            # More turns must gain more than chance would give them.
            chosen = (np.abs(arrows @ turns.T) - noise * np.abs(_TURNS) ** 0.5).argmax(axis=1)
            best[:, term], arrows = slopes[chosen], arrows * turns[chosen]
        best[:, 0] += np.angle(arrows.sum(axis=1)) * is_free[0]
        return np.asarray(best[:, None])

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        normalisers = np.log(2 * np.pi * scipy.special.i0e(others[0]))
        return np.asarray(-2 * others[0] * np.sin((x[0] - eta) / 2) ** 2 - normalisers)

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        (kappa,), residuals = others, x[0] - eta
        length = scipy.special.i1e(kappa) / scipy.special.i0e(kappa)
        information = np.where(kappa > 100, 0.5, kappa * (kappa - length - kappa * length**2))
        in_kappa = Derivatives(kappa * (np.cos(residuals) - length), information)
        return bounded(kappa * np.sin(residuals), kappa * length, 2), in_kappa

    def mean(self, eta: Floats, *others: Floats) -> Floats:
        return np.asarray(np.angle(np.exp(1j * eta)))

    def marginals(self, x: Floats, eta: Floats, *others: Floats) -> Marginals:
        return von_mises_marginals(self.mean(eta), *others)

    def draw(self, rng: np.random.Generator, x: Floats, eta: Floats, *others: Floats) -> Array:
        return rng.vonmises(eta, others[0])


class StudentResponse(ScalarResponse):
    link = "identity"
    parameters: ClassVar = {"scales": (1e-100, np.inf), "degrees": (MIN_DEGREES, MAX_DEGREES)}

    def __init__(self) -> None:
        self.plain = StudentT([0], 1, 1)

    def start(self, x: Floats) -> tuple[float, ...]:
        (median,), (mad,) = median_and_mad(x.T)
        return median, mad or float(x.std()) or 1.0, 5.0

    def log_density(self, x: Floats, eta: Floats, *others: Floats) -> Floats:
        scales, degrees = others
        constants = log_gamma_ratio(degrees / 2, 0.5) - np.log(scales * np.sqrt(2 * np.pi))
        squares = np.minimum(np.abs((x[0] - eta) / scales), 1e150) ** 2
        return np.asarray(constants - (degrees + 1) / 2 * log1p(squares / degrees))

    def derivatives(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Derivatives, ...]:
        """The information in η is EM's: each row's expected precision."""
        scales, degrees = others
        z = ((x[0] - eta) / scales).clip(-1e150, 1e150)
        weights = (degrees + 1) / (degrees + z**2)
        excess, few = weights * z**2 - 1, np.minimum(degrees, 100)
        score = digamma((degrees + 1) / 2) - digamma(degrees / 2) - log1p(z**2 / degrees)
        # Beyond 100 degrees the terms of the information cancel, and it falls as their square.
        information = (trigamma(few / 2) - trigamma((few + 1) / 2)) / 4
        information -= (few + 5) / (2 * few * (few + 1) * (few + 3))
        return (
            Derivatives(weights * z / scales, weights / scales**2),
            Derivatives(excess, excess + 2),
            Derivatives((degrees * score + excess) / 2, information * few**4 / degrees**2),
        )

    def mean(self, eta: Floats, *others: Floats) -> Floats:
        """The location."""
        return eta

    def in_scipy(self, x: Floats, eta: Floats, *others: Floats) -> tuple[Any, ...]:
        return "t", others[1], eta, others[0]
