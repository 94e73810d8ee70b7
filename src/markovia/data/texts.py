"""Long series of text, numbered by their own library, which does it without a string for each."""

from typing import Any

import numpy as np

from markovia.core.types import Array, Ints
from markovia.data.levels import keyed, levels_of
from markovia.data.sequences import Sequences

LONG = 5000
"""With fewer steps, asking the library takes longer than it saves."""


class NumberedText(Sequences):
    """One sequence that also knows its `distinct` values, None last, and their `numbers`."""

    def __init__(self, distinct: list[str], numbers: Ints) -> None:
        self.distinct: Array = np.array([*distinct, None], dtype=object)
        self.numbers = numbers
        super().__init__(self.distinct.take(numbers))
        self._numbered = self.values

    @property
    def is_current(self) -> bool:
        """False for a copy that has been given other values."""
        return self.values is self._numbered


def numbered_text(series: Any) -> NumberedText | None:
    """None unless this is a long pandas or Polars series of strings or of their categories."""
    kind = getattr(series, "dtype", None)
    if kind is None or isinstance(kind, np.dtype) or len(series) < LONG:
        return None
    if getattr(kind, "name", "") in ("category", "str", "string") and hasattr(series, "factorize"):
        numbers, found = series.factorize()
        distinct = found.tolist()
    elif type(kind).__name__ in ("String", "Categorical", "Enum") and hasattr(series, "cast"):
        text = series.cast(str)
        distinct = text.unique().drop_nulls().to_list()
        numbers = text.replace_strict(distinct, list(range(len(distinct))), default=-1).to_numpy()
    else:
        return None
    if set(map(type, distinct)) != {str}:
        return None
    data = NumberedText(distinct, numbers)
    data.levels = keyed("columns", {None: levels_of(series)})
    return data
