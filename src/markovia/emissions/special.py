"""Special functions and one-dimensional solvers, for M steps that have no closed form."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from markovia.core.domains import Positive
from markovia.core.types import Floats

MAX_SHAPE = 1e8
"""A state with this shape or concentration is a ten-thousandth wide: it has collapsed."""

SHAPE = Positive()
"""The domain of a shape. Its likelihood levels off, so EM would not undo a long extrapolation."""
SHAPE.max_step = 3.0


def capped(new: Floats, old: Floats, cap: Any) -> Floats:
    """`new`, up to a cap that is never below `old`, so that it cannot lower the likelihood."""
    return np.asarray(np.minimum(new, np.maximum(cap, old)))


def digamma(x: Any) -> Floats:
    return np.asarray(scipy.special.psi(x))


def trigamma(x: Any) -> Floats:
    """By its asymptotic series: nine digits, plenty for a curvature, and faster than SciPy's."""
    inverse = 1 / (x + 6)
    square = inverse * inverse
    tail = square * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30)))
    head = sum((1 / (x + k)) ** 2 for k in range(6))
    return np.asarray(inverse * (1 + inverse / 2 + tail) + head)


def stirling_error(x: Floats) -> Floats:
    """log Γ(x), less Stirling's approximation to it."""
    inverse, is_small = 1 / np.maximum(x, 20), x < 20
    square, small = inverse * inverse, x[is_small]
    error = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    exact = scipy.special.gammaln(small)
    error[is_small] = exact - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    return np.asarray(error)


def log_gamma_ratio(base: Floats, count: Any) -> Floats:
    """log Γ(base + count) − log Γ(base) − count log(base), accurate however large the base."""
    leading = (base + count - 0.5) * np.log1p(count / base) - count
    return np.asarray(leading + stirling_error(base + count) - stirling_error(base))


@np.errstate(divide="ignore", invalid="ignore")
def log_ratio(ratio: Floats, excess: Floats) -> Floats:
    """The logarithm of `ratio`, which equals 1 + `excess`, from whichever keeps more digits."""
    return np.where(excess > -0.5, np.log1p(excess), np.log(ratio))


def log_newton_step(value: Floats, slope: Floats, curvature: Floats) -> Floats:
    """A Newton step uphill in the logarithm of a positive value, by a factor of e at most."""
    gradient = value * slope
    information = np.maximum(-value * (value * curvature + slope), np.abs(gradient))
    return np.asarray(value * np.exp(gradient / np.maximum(information, 1e-300)))


def positive_root(increasing: Callable[[Floats], Floats], near: Floats) -> Floats:
    """The root of an increasing function, by bisection within 14 powers of ten of `near`."""
    for halving in range(52):
        near = near * np.exp(-np.sign(increasing(near)) * 16 / 2**halving)
    return near
