"""Users' lists, strings and series as arrays, with no value changed on the way."""

import os
import re
from collections.abc import Mapping, Sequence, ValuesView
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from markovia.core.errors import ObservationError, plain
from markovia.core.labels import is_absent_type, is_missing
from markovia.core.types import Array, Floats

_is_file_name = re.compile(
    r"example:[\w-]+|.+\.(csv|tsv|txt|xlsx?|ods|parquet|jsonl?|fa|fna|fasta)(\.gz)?", re.IGNORECASE
).fullmatch


def as_array(values: Any) -> Array:
    """An array in which numbers stay numbers, text stays text, and missing is NaN or None."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, os.PathLike) or (
        isinstance(values, str) and len(values) < 256 and _is_file_name(values)
    ):
        raise ValueError(
            f"{str(values)!r} names a file: pass markovia.read(path), or list(text) for symbols"
        )
    if isinstance(values, str):
        return np.frombuffer(values.encode("utf-32-le", "surrogatepass"), dtype="<U1")
    if isinstance(values, np.ma.MaskedArray):
        dtype = np.float64 if values.dtype.kind in "fiub" else object
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(dtype))
    if hasattr(values, "isna"):  # pandas has a missing value of its own, which has no truth value.
        array = np.asarray(values)
        return np.where(values.isna(), np.array(None), array) if array.dtype == object else array
    if hasattr(getattr(values, "type", None), "index_type"):
        values = values.cast(values.type.value_type)  # An Arrow dictionary would lose its nulls.
    if hasattr(values, "__array__"):
        return np.asarray(values)
    if not isinstance(values, list | tuple):
        if isinstance(values, bytes) or not isinstance(values, Sequence | ValuesView):
            raise ValueError(f"expected an array, a list, a string or a table, not {values!r:.60}")
        values = list(values)
    if values and isinstance(values[0], str):
        return np.fromiter(values, dtype=object, count=len(values))
    try:
        array = np.array(values)
    except ValueError:
        raise ValueError("the rows of the data differ in length") from None
    # NumPy turns a number or a NaN in a list with text into text.
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def as_numbers(values: Array) -> Floats:
    """The values as floats, NaN where missing. Text is refused, even text made of digits."""
    if values.dtype.kind in "Mm":
        hint = "for numbers, divide differences of times by a unit such as timedelta64(1, 'D')"
        raise ObservationError(0, f"the time {values.flat[0]} is not a number", hint)
    if values.dtype.kind not in "fiub":
        flat = values.ravel().tolist()
        kinds = set(map(type, flat))
        others = {kind for kind in kinds if not issubclass(kind, Real | Decimal | np.bool_ | None)}
        if wrong := {kind for kind in others if not is_absent_type(kind)}:
            at = next(at for at, value in enumerate(flat) if type(value) in wrong)
            step = at // (values.size // len(values))
            raise ObservationError(step, f"{plain(flat[at])!r} is not a number")
        if others:
            values = np.where(is_missing(values), np.nan, values)
    return values.astype(np.float64, copy=False)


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
