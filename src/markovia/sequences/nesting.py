"""Whether a collection holds steps, or whole sequences."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

WIDEST_ROW = 16
"""Lists of equal length up to this may be the rows of one sequence."""


def is_table(data: Any) -> bool:
    # Asked of the type, since a pandas series offers its index as attributes.
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def is_sequence(item: Any) -> bool:
    """Whether an item of data holds values of its own."""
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


def are_rows(parts: Sequence[Any], widest: int) -> bool:
    """Whether these are flat, and of one length up to `widest`."""
    width = len(parts[0])
    if width > widest or is_table(parts[0]) or len(parts_of(parts[0])) or np.ndim(parts[0]) != 1:
        return False
    return all(is_sequence(part) and len(part) == width for part in parts)
