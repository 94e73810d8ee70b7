"""Extended-exponent numbers: non-negative, and safe from overflow and underflow.

Each is stored as a complex number: real × 2 ** (512 × imaginary). A kernel written with `plus`,
`times` and `over` compiles once for floats and once for these.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from markovia.core.types import Array, Floats, Ints

BITS = 512
_RADIX, _HIGH, _LOW = 2.0**BITS, 2.0 ** (BITS // 2), 2.0 ** -(BITS // 2)


def to_extended(values: Floats) -> Array:
    """Floats as extended-exponent numbers."""
    exponent = np.rint(np.frexp(values)[1] / BITS).astype(np.int64)
    return np.asarray(np.ldexp(values, -BITS * exponent) + 1j * exponent)


def from_logs(logs: Floats) -> Array:
    """The extended-exponent numbers that have these finite logarithms."""
    exponent, remainder = np.divmod(logs + np.log(_HIGH), np.log(_RADIX))
    return np.asarray(np.exp(remainder) * _LOW + 1j * exponent)


def from_extended(values: Array, groups: Ints | None = None) -> Floats:
    """Extended-exponent numbers as floats. Each of any `groups` is first scaled to fit."""
    exponent = values.imag
    if groups is not None:
        largest = np.full(groups.max() + 1, -np.inf)
        np.maximum.at(largest, groups, exponent)
        exponent = exponent - largest[groups] + 1
    return np.asarray(np.ldexp(values.real, BITS * exponent.clip(-4, 4).astype(np.int64)))


def _normalised(mantissa: float, exponent: float) -> complex:
    if mantissa > _HIGH:
        return complex(mantissa / _RADIX, exponent + 1)
    if 0 < mantissa < _LOW:
        return complex(mantissa * _RADIX, exponent - 1)
    return complex(mantissa, exponent)


def _plus(first: Any, second: Any) -> Any:
    if second.real and (first.imag < second.imag or not first.real):
        first, second = second, first
    gap = first.imag - second.imag
    added = second.real if gap == 0 else second.real / _RADIX if gap == 1 else 0.0
    return _normalised(first.real + added, first.imag)


def _times(first: Any, second: Any) -> Any:
    return _normalised(first.real * second.real, first.imag + second.imag)


def _over(first: Any, second: Any) -> Any:
    return _normalised(first.real / second.real, first.imag - second.imag)


def _overloaded(extended: Any, plain: Any) -> Any:
    def either(first: Any, second: Any) -> Any:
        return (extended if isinstance(first, complex) else plain)(first, second)

    overload(either, strict=False, jit_options={"error_model": "numpy"})(
        lambda first, second: extended if isinstance(first, types.Complex) else plain
    )
    return either


register_jitable(_normalised)
plus = _overloaded(_plus, lambda first, second: first + second)
times = _overloaded(_times, lambda first, second: first * second)
over = _overloaded(_over, lambda first, second: first / second)
