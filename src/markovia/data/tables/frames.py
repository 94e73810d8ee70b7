"""pandas, Polars and Arrow tables, in and out."""

import datetime
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from markovia.core.labels import is_missing
from markovia.core.types import Array, Label
from markovia.data.arrays import as_array, is_sequence
from markovia.data.levels import Levels, levels_of
from markovia.data.tables.table import Cells, Table, flat_columns, name_key, unused_names
from markovia.data.time.values import time_level, typed_times

N_FIRST_CELLS = 12


class FrameTable(Table):
    """A table in memory. Its cells keep the types that the user gave them.

    A pandas series is a table of one column. The levels of a pandas index count as columns if they
    are `wanted`, or if one of them holds times. With `wanted` None, the frame stays as it is.
    """

    def __init__(self, frame: Any, wanted: Iterable[str] | None = None) -> None:
        if wanted is not None and hasattr(frame, "iloc"):
            frame, self.index = _with_index(frame, wanted)
        self.frame: Any = None  # A Narwhals frame, unless the table is a dict.
        self._columns: dict[int, Array] = {}
        self._types: list[Any]
        self._zones: dict[int, datetime.tzinfo | None] = {}
        if isinstance(frame, Mapping):
            self._keys = list(frame)
            if not all(is_sequence(column) or isinstance(column, str) for column in frame.values()):
                raise ValueError(
                    "a dict of data must hold columns; make a data frame of a list of records"
                )
            self._native = frame
            shapes = {self._values(at).shape for at in range(len(frame))}
            if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
                raise ValueError("a dict of data must hold columns of equal length")
            self.n_rows, self._types = shape[0], [nw.Unknown()] * len(frame)
        else:
            try:
                table = nw.from_native(frame)
            except TypeError:
                problem = f"expected a pandas, Polars or Arrow table, not a {type(frame).__name__}"
                raise ValueError(problem) from None
            self.frame = table.collect() if isinstance(table, nw.LazyFrame) else table
            self._keys, self.n_rows = self.frame.columns, len(self.frame)
            self._native, self._types = self.frame.to_native(), self.frame.schema.dtypes()
        self.names = list(map(str, self._keys))

    def typed(self, column: int) -> Array | None:
        if self._types[column] == nw.String:
            return None
        values = self._values(column)
        return values if values.dtype.kind in "fiubMm" else None

    def cells(self, column: int) -> Cells:
        if self._types[column] == nw.String and not self._holds_objects(column):
            import pyarrow as pa

            texts = pa.chunked_array([self._series(column).to_arrow()]).combine_chunks()
            encoded = texts.dictionary_encode(null_encoding="encode")
            codes = encoded.indices.to_numpy().astype(np.int64)
            return Cells(encoded.dictionary.to_numpy(zero_copy_only=False).tolist(), codes)
        values = self._values(column)
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        try:
            cells = Cells.of(values.tolist())
        except TypeError:
            raise ValueError(f"the column {self.names[column]!r} holds lists, not values") from None
        distinct = np.fromiter(cells.distinct, object, len(cells.distinct))
        return Cells(np.where(is_missing(distinct), np.array(None), distinct).tolist(), cells.codes)

    def first_cells(self, column: int) -> list[Any]:
        """The first few cells of a column of text or objects; none of one of numbers or times."""
        if (kind := self._types[column]).is_numeric() or kind in (nw.Datetime, nw.Duration):
            return []
        if self.frame is not None:
            cells = self._series(column).head(N_FIRST_CELLS).drop_nulls().to_list()
        else:
            values = self._values(column)[:N_FIRST_CELLS]
            cells = values.tolist() if values.dtype.kind in "OU" else []
        return [cell for cell in cells if isinstance(cell, str | datetime.date | datetime.time)]

    def time_zone(self, column: int) -> datetime.tzinfo | None:
        self._values(column)
        return self._zones.get(column)

    def levels(self, column: int) -> Levels | None:
        is_plain = self._types[column].is_numeric()
        return None if is_plain else levels_of(self._native[self._keys[column]])

    def _series(self, column: int) -> Any:
        return self.frame.get_column(self._keys[column])

    def _holds_objects(self, column: int) -> bool:
        """Narwhals takes a pandas column of objects for text if the first of them are."""
        return isinstance(getattr(self._native[self._keys[column]], "dtype", None), np.dtype)

    def _values(self, column: int) -> Array:
        if column not in self._columns:
            native = self._native[self._keys[column]]
            if (times := typed_times(native)) is not None:
                values, self._zones[column] = times
            elif self.frame is None or type(native).__name__ == "ChunkedArray":
                values = as_array(native)
            else:
                series = self._series(column)
                values = series.to_numpy()
                if values.dtype.kind == "O" and series.null_count():
                    values = np.where(series.is_null().to_numpy(), np.array(None), values)
            self._columns[column] = values
        return self._columns[column]


def stacked(parts: Sequence[Any]) -> tuple[Any, list[int]]:
    """Tables or pandas series end to end, with the columns that all have, and their lengths."""
    if all(hasattr(part, "iloc") for part in parts):
        return sys.modules["pandas"].concat(parts, join="inner"), list(map(len, parts))
    import pyarrow as pa

    tables, whole = list(map(FrameTable, parts)), {}
    for at, name in enumerate(tables[0].names):
        if all(name in table.names for table in tables):
            pieces = [table._values(table.names.index(name)) for table in tables]
            is_mixed = len({piece.dtype.kind.replace("i", "f") for piece in pieces}) > 1
            whole[name] = values = np.concatenate(pieces, dtype=object if is_mixed else None)
            if (zone := tables[0].time_zone(at)) is not None and not is_mixed:
                whole[name] = pa.array(
                    values, pa.timestamp(np.datetime_data(values.dtype)[0], zone)
                )
    return whole, [table.n_rows for table in tables]


def _with_index(frame: Any, wanted: Iterable[str]) -> tuple[Any, tuple[str, ...]]:
    """A pandas frame with levels of its index as columns, named as `reset_index` names them."""
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    keys = {name_key(name) for names in wanted for name in names.split(",")}
    own, is_single = {name_key(str(name)) for name in frame.columns}, frame.index.nlevels == 1
    names = [
        ("index" if is_single else f"level_{at}") if name is None else str(name)
        for at, name in enumerate(frame.index.names)
    ]
    levels = [at for at, name in enumerate(names) if name_key(name) in keys - own]
    if (timed := time_level(frame)) is not None:
        levels = sorted(range(len(names)), key=lambda at: at != timed)
        names = [f"{name} (index)" if name_key(name) in own else name for name in names]
    if levels:
        frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    for at in levels:
        frame[names[at]] = frame.index.get_level_values(at).array
    return frame, () if timed is None else tuple(names[at] for at in levels)


def attach(frame: Any, /, *, labels: Sequence[Label] | None = None, **results: Any) -> Any:
    """A copy of a table, of the same library, with results per step as new columns.

    A (steps,) result becomes one column. A (steps, states) result becomes one for each state,
    named with its label in `labels`, or else its position. No column of the user's is replaced.

    >>> import pandas as pd
    >>> frame = pd.DataFrame({"count": [3, 9]})
    >>> attach(frame, state=["low", "high"], p=[[0.9, 0.1], [0.2, 0.8]], labels=["low", "high"])
       count state  p_low  p_high
    0      3   low    0.9     0.1
    1      9  high    0.2     0.8
    """
    table = FrameTable(frame)
    added = unused_names(flat_columns(results, table.n_rows, labels), table.names)
    if table.frame is None:
        return {**frame, **added}
    backend = table.frame.implementation
    return table.frame.with_columns(
        nw.new_series(name, v.tolist() if v.dtype.kind in "OU" else v, backend=backend)
        for name, v in added.items()
    ).to_native()
