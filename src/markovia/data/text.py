"""One sequence of strings, kept in the form in which it came until its codes are wanted."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markovia.core.labels import MISSING, Labels, is_worth_packing
from markovia.core.packed_text import PackedText
from markovia.core.types import Array, Data, Ints
from markovia.data import fields
from markovia.data.levels import Levels, keyed, levels_of
from markovia.data.sequences import Sequences
from markovia.data.time.values import time_level


class _Items(NamedTuple):
    items: list[Any]

    def values(self) -> Array:
        return np.fromiter(self.items, object, len(self.items))

    def codes(self, labels: Labels) -> Ints:
        return labels.item_codes(self.items)


class _Categories(NamedTuple):
    categories: list[Any]
    numbers: Ints
    """-1 where a step is missing."""

    def values(self) -> Array:
        return np.array([*self.categories, None], object).take(self.numbers)

    def codes(self, labels: Labels) -> Ints:
        return np.concatenate((labels.item_codes(self.categories), (MISSING,))).take(self.numbers)


class _ArrowStrings(NamedTuple):
    array: Any

    def values(self) -> Array:
        numbered = self.array.dictionary_encode()  # Equal steps then share one Python string.
        numbers = numbered.indices.fill_null(-1).to_numpy()
        return _Categories(numbered.dictionary.to_pylist(), numbers).values()

    def codes(self, labels: Labels) -> Ints:
        array, (_, offsets, content) = self.array, self.array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        codes = labels.text_codes(PackedText.of(content or b"", bounds), len(array))
        if array.null_count:
            codes[array.is_null().to_numpy(zero_copy_only=False)] = MISSING
        return codes


_Text = _Items | _Categories | _ArrowStrings


class TextSequence(Sequences):
    """Its `values`, an array of Python objects, are made only if they are asked for."""

    text: _Text

    def __init__(self, text: _Text, n_steps: int, levels: Levels | None = None) -> None:
        own = vars(self)
        own.update(fields.OPTIONAL, text=text, n_steps=n_steps, n_sequences=1)
        own["offsets"] = fields.one_sequence(n_steps)
        if levels is not None:
            own["levels"] = fields.ReadOnlyDict(keyed("columns", {None: levels}))

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        vars(self)["_own_values"] = values = self.text.values()
        return values

    @property
    def is_current(self) -> bool:
        """False for a copy that has been given other values."""
        return vars(self).get("values") is vars(self).get("_own_values")


def text_sequence(data: Data) -> TextSequence | None:
    """A list of strings, or a pandas or Polars series of strings with no times; else None."""
    if type(data) is list:
        is_text = bool(data) and isinstance(data[0], str)
        return TextSequence(_Items(data.copy()), len(data)) if is_text else None
    if type(data).__name__ != "Series" or not len(data):
        return None
    return _from_pandas(data) if hasattr(type(data), "iloc") else _from_polars(data)


def _from_pandas(series: Any) -> TextSequence | None:
    kind, array = series.dtype.name, series.array
    if kind not in ("category", "object", "str", "string") or time_level(series) is not None:
        return None
    if getattr(array.dtype, "storage", "").startswith("pyarrow"):
        return TextSequence(_arrow_text(array.__arrow_array__()), len(array))
    if (levels := levels_of(series)) is None:
        return text_sequence(series.tolist()) if isinstance(array[0], str) else None
    if set(map(type, levels.labels)) != {str}:
        return None
    categories = _Categories(list(levels.labels), array.codes.astype(np.intp))
    return TextSequence(categories, len(array), levels)


def _from_polars(series: Any) -> TextSequence | None:
    if (kind := type(series.dtype).__name__) == "String":
        return TextSequence(_arrow_text(series.to_arrow()), len(series))
    if kind not in ("Categorical", "Enum"):
        return None
    return TextSequence(_arrow_text(series.cast(str).to_arrow()), len(series), levels_of(series))


def _arrow_text(array: Any) -> _Text:
    if not is_worth_packing(len(array)):
        return _Items(array.to_pylist())
    if hasattr(array, "chunks"):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return _ArrowStrings(array if array.type == "large_string" else array.cast("large_string"))
