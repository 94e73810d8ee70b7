"""Sufficient statistics: arrays and numbers, in any tuples and dicts, that add across data."""

from typing import Any, TypeAlias

Statistics: TypeAlias = Any


def add(first: Statistics, second: Statistics) -> Statistics:
    """The sum of two statistics of the same form. None stands for no data at all."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: add(value, second[key]) for key, value in first.items()}
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(map(add, first, second))
    return first + second
