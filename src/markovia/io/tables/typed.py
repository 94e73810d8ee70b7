"""Tables whose format gives each column a type, held as Arrow arrays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from markovia.core.types import Array
from markovia.data.levels import Levels, levels_of
from markovia.data.tables.notation import number
from markovia.data.tables.table import Cells, text_of
from markovia.io.strict_json import to_json
from markovia.io.tables.table import N_FIRST_CELLS, FileTable, Request

JSON = pa.json_()
"""The type of a column of lists or objects, which need not be alike."""


class TypedTable(FileTable):
    """Columns that keep their types, each loaded when it is first needed.

    Args:
        load: the Arrow array at a position.
        schema: as stored, with what pandas and Polars need to restore their own types.
        lines: the number of each row in the file, counted in `unit`s.
    """

    unit = "row"

    def __init__(
        self, request: Request, schema: Any, load: Callable[[int], Any], lines: Sequence[int]
    ) -> None:
        super().__init__(request.with_default_missing(), schema.names, len(schema))
        self.schema, self.n_rows, self._lines = schema, len(lines), lines
        self._load = cache(load)

    def line_of(self, row: int) -> int:
        return self._lines[row]

    def typed_cells(self, column: int) -> Any:
        return self._load(column)

    def texts(self, column: int) -> Any:
        return as_text(self.typed_cells(column))

    def first_cells(self, column: int) -> list[str]:
        if not self.declares_text(column):
            return []
        return list(as_text(self.typed_cells(column)[:N_FIRST_CELLS]).fill_null("").to_pylist())

    def declares_text(self, column: int) -> bool:
        kind = self.schema.field(column).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return kind in (pa.string(), pa.large_string(), pa.string_view())

    def time_zone(self, column: int) -> Any:
        zone = getattr(self.schema.field(column).type, "tz", None)
        return zone and pa.lib.string_to_tzinfo(zone)

    def levels(self, column: int) -> Levels | None:
        is_categorical = pa.types.is_dictionary(self.schema.field(column).type)
        return levels_of(self.typed_cells(column)) if is_categorical else None

    def cells(self, column: int) -> Cells:
        encoded = self.texts(column).fill_null("").dictionary_encode()
        return Cells(encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64))

    def typed(self, column: int) -> Array | None:
        kind = self.schema.field(column).type
        if pa.types.is_date(kind):
            return np.asarray(self.typed_cells(column).cast(pa.timestamp("us")))
        if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
            return np.asarray(self.typed_cells(column))
        if not is_numeric(kind):
            return None
        cells = self.typed_cells(column)
        # Arrow rounds a decimal correctly only by way of its text.
        values = np.asarray(cells.cast("str").cast("f8") if pa.types.is_decimal(kind) else cells)
        absent = [value for w in self.notation.missing_words if (value := number(w)) is not None]
        if absent and (is_absent := np.isin(values, absent)).any():
            values = np.where(is_absent, np.nan, values)
        is_integer = values.dtype.kind != "f"
        limit = 2**63 if is_integer else 2**53
        if not pa.types.is_floating(kind) and (np.abs(values) >= limit).any():
            return None  # Long identifiers would be rounded, so they are read from their text.
        return values.astype(np.int64 if is_integer else np.float64)


def is_numeric(kind: Any) -> bool:
    """Whether an Arrow type is one of numbers."""
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def as_arrow(cells: Any) -> Any:
    """A column as one Arrow array. One of mixed types, or of very long integers, becomes text."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        is_date = cells.dtype in ("M8[Y]", "M8[M]", "M8[W]")
        unit = "M8[D]" if is_date else "M8[s]" if cells.dtype in ("M8[h]", "M8[m]") else cells.dtype
        return as_arrow(pa.array(cells.astype(unit, copy=False), from_pandas=True))
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and kinds <= {list, dict}:
        return pa.array([None if cell is None else to_json(cell) for cell in cells], JSON)
    if kinds == {int, float} or (len(kinds) < 2 and tuple not in kinds):
        with suppress(OverflowError, pa.ArrowException):
            return as_arrow(pa.array(cells, from_pandas=True))
    return pa.array(map(_cell_text, cells), pa.large_string())


def as_text(cells: Any) -> Any:
    """An Arrow array as the text of each cell, which is null where there is no value."""
    kind, text = cells.type, pa.large_string()
    if pa.types.is_floating(kind):
        values = np.asarray(cells)
        texts = pa.array(values, from_pandas=True).cast(text)
        # Without its ".0", a column of whole numbers would be read back as integers.
        is_whole = (np.abs(values) < np.float64(1e10)) & (values == np.trunc(values))
        if not is_whole.any():
            return texts
        return pc.replace_with_mask(texts, pa.array(is_whole), joined(texts.filter(is_whole), ".0"))
    if pa.types.is_timestamp(kind):
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.timestamp("s", kind.tz))
        texts = cells.cast(text)
        if cells.type.unit != "s":
            texts = pc.replace_substring_regex(texts, r"\.0+($|[-+Z])", r"\1")
        return pc.replace_substring_regex(texts, r"(\d\d)(\d\d)$", r"\1:\2") if kind.tz else texts
    if kind == pa.duration("ns") and (cells.view("i8").fill_null(0).to_numpy() % 1000).any():
        return joined(cells.view("i8").cast(text), " ns")  # A timedelta cannot hold these.
    if kind == JSON:
        return cells.storage.cast(text)
    if not (pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType)):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(text)
    return pa.array(map(_cell_text, cells.to_pylist()), text)


def joined(*parts: Any, separator: str = "") -> Any:
    """Arrays of text, and strings, joined row by row."""
    texts = (pa.scalar(p, pa.large_string()) if type(p) is str else p for p in (*parts, separator))
    return pc.binary_join_element_wise(*texts)


def _cell_text(cell: Any) -> str | None:
    if cell is None or cell != cell:
        return None
    return to_json(cell) if isinstance(cell, list | dict) else text_of(cell)
