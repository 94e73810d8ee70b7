"""Long series of strings, factorised by their own library with no Python string for each step."""

from typing import Any

import numpy as np

from markovia.core.types import Array, Ints
from markovia.data.levels import Levels, keyed, levels_of
from markovia.data.sequences import Sequences

LONG = 5000
"""With fewer steps, calling the library takes longer than it saves."""


class NumberedText(Sequences):
    """One sequence that also knows its `distinct` values, None last, and their `numbers`."""

    distinct: Array
    numbers: Ints
    _numbered: Array

    def __init__(self, labels: list[str], numbers: Ints, levels: Levels | None) -> None:
        distinct = np.array([*labels, None], dtype=object)
        data = Sequences(distinct.take(numbers)).replace(levels=keyed("columns", {None: levels}))
        vars(self).update(vars(data), distinct=distinct, numbers=numbers, _numbered=data.values)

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
        numbers, categories = series.factorize()
        distinct = categories.tolist()
    elif type(kind).__name__ in ("String", "Categorical", "Enum") and hasattr(series, "cast"):
        text = series.cast(str)
        distinct = text.unique().drop_nulls().to_list()
        numbers = text.replace_strict(distinct, list(range(len(distinct))), default=-1).to_numpy()
    else:
        return None
    is_text = set(map(type, distinct)) == {str}
    return NumberedText(distinct, numbers, levels_of(series)) if is_text else None
