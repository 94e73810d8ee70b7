"""Non-negative numbers that neither overflow nor underflow, and arithmetic for both kinds.

A wide number is held in a complex one: real × 2 ** (512 × imaginary). Kernels written with `plus`,
`times` and `over` compile once for floats and once for wide numbers.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from markovia.core.types import Array, Floats, Ints

BITS = 512
_UNIT, _HIGH, _LOW = 2.0**BITS, 2.0 ** (BITS // 2), 2.0 ** -(BITS // 2)


def widened(values: Floats) -> Array:
    """Floats as wide numbers."""
    units = np.rint(np.frexp(values)[1] / BITS).astype(np.int64)
    return np.asarray(np.ldexp(values, -BITS * units) + 1j * units)


def narrowed(values: Array, groups: Ints | None = None) -> Floats:
    """Wide numbers as floats. Each of the `groups`, if given, is first scaled to fit."""
    units = values.imag
    if groups is not None:
        largest = np.full(groups.max() + 1, -np.inf)
        np.maximum.at(largest, groups, units)
        units = units - largest[groups] + 1
    return np.asarray(np.ldexp(values.real, BITS * units.clip(-4, 4).astype(np.int64)))


def _tidied(digits: float, units: float) -> complex:
    if digits > _HIGH:
        return complex(digits / _UNIT, units + 1)
    if 0 < digits < _LOW:
        return complex(digits * _UNIT, units - 1)
    return complex(digits, units)


def plus(first: Any, second: Any) -> Any:
    """The sum of two wide numbers or, in a kernel, of two floats."""
    if second.real and (first.imag < second.imag or not first.real):
        first, second = second, first
    gap = first.imag - second.imag
    added = second.real if gap == 0 else second.real / _UNIT if gap == 1 else 0.0
    return _tidied(first.real + added, first.imag)


def times(first: Any, second: Any) -> Any:
    """The product, likewise."""
    return _tidied(first.real * second.real, first.imag + second.imag)


def over(first: Any, second: Any) -> Any:
    """The quotient, likewise."""
    return _tidied(first.real / second.real, first.imag - second.imag)


def _for_both_kinds(wide: Any, plain: Any) -> None:
    overload(wide, strict=False, jit_options={"error_model": "numpy"})(
        lambda first, second: wide if isinstance(first, types.Complex) else plain
    )


register_jitable(_tidied)
_for_both_kinds(plus, lambda first, second: first + second)
_for_both_kinds(times, lambda first, second: first * second)
_for_both_kinds(over, lambda first, second: first / second)
