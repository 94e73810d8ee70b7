"""Whether a collection holds steps, or whole sequences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from markovia.core.types import Array, Ints

WIDEST_ROW = 16
"""Lists of equal length up to this may be the rows of one sequence."""


def is_table(data: Any) -> bool:
    # The type is tested, since a pandas series offers its index as attributes.
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def is_sequence(item: Any) -> bool:
    """Whether an item of data is a collection, not a single observation."""
    is_sized = hasattr(item, "__len__") and getattr(item, "ndim", 1) != 0
    return is_sized and not isinstance(item, str | bytes)


def parts_of(values: Any) -> Sequence[Any]:
    """The items of a list or a series, if they are sequences. In a series, a tuple is a label."""
    if isinstance(values, list | tuple):
        return values if values and is_sequence(values[0]) else ()
    if not hasattr(values, "dtype") or getattr(values, "ndim", 1) != 1 or not len(values):
        return ()
    first = next(iter(values))
    return list(values) if is_sequence(first) and not isinstance(first, tuple | np.void) else ()


def are_rows(parts: Sequence[Any], width: int) -> bool:
    """Whether these are flat, and all of this length."""
    if is_table(parts[0]) or len(parts_of(parts[0])) or np.ndim(parts[0]) != 1:
        return False
    return all(is_sequence(part) and len(part) == width for part in parts)


def refuse_likely_rows(nested: Any, values: Array, lengths: Ints, whole_too: bool = False) -> None:
    """Refuse a list of lists, read as these sequences, that was likely meant as the rows of one.

    Those are many short lists of one length that hold measurements, or a single value each.
    Short runs of symbols or whole numbers are what panel data looks like, and pass; with
    `whole_too`, only text does.
    """
    is_nested = isinstance(nested, list | tuple) and isinstance(nested[0], list | tuple)
    count, width = len(lengths), int(lengths[0])
    is_short = is_nested and values.ndim == 1 and width <= min(WIDEST_ROW, count - 1)
    is_suspect = width == 1 or (whole_too and values.dtype.kind not in "OU")
    if is_short and (lengths == width).all() and (is_suspect or _has_fractions(values)):
        raise ValueError(
            f"{count} lists of {width} could be the steps of one sequence (pass numpy.array(data)"
            f"{' or a flat list' * (width == 1)}) or separate sequences (pass a list of arrays); "
            "say which"
        )


def _has_fractions(values: Array) -> bool:
    if values.dtype == object:
        values = np.array([value for value in values.tolist() if isinstance(value, float)])
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())
