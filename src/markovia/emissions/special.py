"""Special functions and one-dimensional steps, for shapes that have no closed form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from markovia.core.domains import Positive
from markovia.core.types import Floats

SHARPEST = 1e8
"""A state with this shape or concentration is a ten-thousandth wide: it has collapsed."""

SHAPE = Positive()
"""For a shape whose likelihood levels off, and would never draw it back from a wild guess."""
SHAPE.stride = 3.0


def capped(new: Floats, old: Floats, cap: Any) -> Floats:
    """A cap never lies below the previous value, so that it cannot lower the likelihood."""
    return np.asarray(np.minimum(new, np.maximum(cap, old)))


def digamma(x: Any) -> Floats:
    from scipy.special import psi

    return np.asarray(psi(x))


def trigamma(x: Any) -> Floats:
    """To nine digits, which is plenty for a curvature, and far sooner than SciPy's."""
    inverse = 1 / (x + 6)
    square = inverse * inverse
    series = (
        1 + inverse / 2 + square * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30)))
    )
    return np.asarray(inverse * series + sum((1 / (x + at)) ** 2 for at in range(6)))


def log_rising(base: Floats, count: Any) -> Floats:
    """log Γ(base + count) − log Γ(base) − count log(base), exact however large the base."""
    steps = (base + count - 0.5) * np.log1p(count / base) - count
    return np.asarray(steps + beyond_stirling(base + count) - beyond_stirling(base))


@np.errstate(divide="ignore", invalid="ignore")
def log_ratio(ratio: Floats, excess: Floats) -> Floats:
    """The logarithm of a ratio that is also known as 1 + `excess`."""
    return np.where(excess > -0.5, np.log1p(excess), np.log(ratio))


def beyond_stirling(x: Floats) -> Floats:
    """log Γ(x), less Stirling's approximation to it."""
    from scipy.special import gammaln

    inverse, is_small = 1 / np.maximum(x, 20), x < 20
    square, small = inverse * inverse, x[is_small]
    found = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    found[is_small] = gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    return np.asarray(found)


def log_newton(value: Floats, slope: Floats, curvature: Floats) -> Floats:
    """Newton's step uphill in the logarithm of a positive value, by a factor of e at most."""
    gradient = value * slope
    bend = np.maximum(-value * (value * curvature + slope), np.abs(gradient))
    return np.asarray(value * np.exp(gradient / np.maximum(bend, 1e-300)))


def positive_root(rising: Callable[[Floats], Floats], near: Floats) -> Floats:
    """Where an increasing function is 0, by bisection within 14 powers of ten of `near`."""
    for halving in range(52):
        near = near * np.exp(-np.sign(rising(near)) * 16 / 2**halving)
    return near
