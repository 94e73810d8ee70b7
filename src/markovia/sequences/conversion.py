"""The one place where anything that counts as data becomes `Sequences`."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from markovia.core.types import Data
from markovia.sequences.arrays import as_array
from markovia.sequences.container import Sequences


def as_sequences(data: Data, columns: Sequence[str] | None = None) -> Sequences:
    """Read `data` by the library's conventions. `columns` picks a table's columns by name.

    An array or a flat list is one sequence. A list of lists or of arrays is several.
    """
    if isinstance(data, Sequences):
        return data
    if isinstance(data, list | tuple) and data and _is_sequence(data[0]):
        return _joined(data)
    return Sequences(data)


def _is_sequence(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str | bytes)


def _joined(parts: Sequence[Any]) -> Sequences:
    kinds = set(map(type, parts))
    if not kinds <= {np.ndarray, list, tuple} and not all(map(_is_sequence, parts)):
        raise ValueError("the data mixes sequences with single values")
    lengths = np.fromiter(map(len, parts), np.int64, len(parts))
    if not lengths.all():
        raise ValueError(f"sequence {lengths.argmin()} is empty")
    if kinds <= {list, tuple}:
        return Sequences(list(chain.from_iterable(parts)), lengths)
    arrays = parts if kinds == {np.ndarray} else [as_array(part) for part in parts]
    is_text = {kind.kind in "US" for kind in {array.dtype for array in arrays}}
    try:
        values = np.concatenate(arrays, dtype=object if len(is_text) > 1 else None)
    except ValueError:
        raise ValueError("the sequences differ in their number of columns") from None
    return Sequences(values, lengths)
