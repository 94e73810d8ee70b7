"""Checks of the numbers that users pass as parameters."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from markovia.core.notes import on_command_line
from markovia.core.types import Floats, Seed

PRINT_ROUNDING = 1e-3 + 1e-12
"""A total this close to 1 was rounded for print, and is rescaled."""
EXACT_ENOUGH = 1e-12
"""A total this close to 1 is left to the bit."""


def numbers(values: Any, name: str, ndim: int | tuple[int, ...]) -> Floats:
    """A fresh array of finite floats with one of the given numbers of dimensions."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be numbers, in rows of equal length") from None
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if array.ndim not in allowed:
        wanted = " or ".join(map(str, allowed))
        raise ValueError(f"{name} must have {wanted} dimension(s), but has shape {array.shape}")
    if not array.size:
        raise ValueError(f"{name} is empty")
    require(np.isfinite(array), array, name, "finite")
    return array


def require(holds: Any, array: Floats, name: str, quality: str) -> None:
    """Name the first entry of `array` at which `holds` is false."""
    if np.count_nonzero(holds) < holds.size:  # Several times faster than `all`, if small.
        where = np.argwhere(~holds)[0].tolist()
        entry = f"{name}{where}" if where else "it"
        raise ValueError(f"{name} must be {quality}, but {entry} is {array[tuple(where)]:g}")


def probabilities(values: Any, name: str, ndim: int | tuple[int, ...], remedy: str = "") -> Floats:
    """Distributions along the last axis. `remedy` tells how to pass a matrix of columns."""
    array = numbers(values, name, ndim)
    require(array >= 0, array, name, "at least 0")
    totals = np.add.reduce(array, axis=-1, keepdims=True)
    errors = np.abs(totals - 1)
    if not np.count_nonzero(errors > EXACT_ENOUGH):
        return array
    if errors.max() <= PRINT_ROUNDING:
        return np.where(errors > EXACT_ENOUGH, array / totals, array)
    if array.ndim == 2 and np.abs(array.sum(axis=0) - 1).max() <= PRINT_ROUNDING:
        if on_command_line.get():
            remedy = "write its transpose, with a row for each state"
        remedy = remedy or "pass its transpose, numpy.transpose(matrix)"
        raise ValueError(f"the columns of {name} sum to 1, but its rows must: {remedy}")
    where = np.argwhere(errors > PRINT_ROUNDING)[0].tolist()
    row = f"row {', '.join(map(str, where[:-1]))} of " if array.ndim > 1 else ""
    raise ValueError(f"{row}{name} sums to {totals[tuple(where)]:.6g}, not 1")


def generator(seed: Seed) -> np.random.Generator:
    """The random numbers of a `seed` argument."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"the seed must be a whole number of at least 0, or a Generator, not {seed!r:.60}"
        ) from None


def whole_number(value: Any, name: str, least: int = 0, most: int | None = None) -> int:
    """An integer argument within its limits."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and value > most:
        raise ValueError(f"{name} is {value:,}, above the limit of {most:,}")
    return int(value)


def tail_probability(level: Any, name: str = "level") -> float:
    """What a central interval at this level leaves out on each side."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as 0.95, not {level!r}")
    return (1 - float(level)) / 2


def one_or_several(given: Any) -> list[Any]:
    """A list, from None, from one item or from many. Text is one item."""
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [] if given is None else [given] if is_one else list(given)
