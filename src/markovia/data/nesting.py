"""Tables and lists of sequences, flattened into the plain fields that `Sequences` is built from."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias, cast

import numpy as np

from markovia.core.checks import numbers
from markovia.core.types import Array, Data, Ints
from markovia.data.arrays import as_array, is_sequence, is_table, parts_of
from markovia.data.levels import ByColumn, keyed, levels_of, pooled, pooled_levels, renamed
from markovia.data.time.steps import ROW
from markovia.data.time.values import Times, as_times, time_level

WIDEST_ROW = 16
"""Lists of equal length up to this may be the rows of one sequence."""
Fields: TypeAlias = dict[str, Any]
"""Arguments or attributes of `Sequences`, by name."""


def table_fields(frame: Any, expect: Any, **settings: Any) -> Fields:
    """The fields in a data frame. `settings` are the arguments of `Sequences.from_table`."""
    layout, table = _opened(frame, **settings)
    return dict(layout.fields(table, expect)) | (
        {"index": frame.index} if hasattr(frame, "iloc") else {}
    )


def _opened(frame: Any, **settings: Any) -> tuple[Any, Any]:
    # Imported late, as Narwhals is slow to load.
    from markovia.data.tables.frames import FrameTable
    from markovia.data.tables.layout import Layout

    layout = Layout().updated(**settings)
    return layout, FrameTable(frame, layout.named)


def own_times(
    data: Data, lengths: Any = None, columns: Sequence[str] | None = None
) -> Times | None:
    """The times in a table, a pandas series or a list of such, as the rows stand; else None.

    Data that is evidently more sequences than it was given as is refused.
    """
    parts = () if is_table(data) else parts_of(data)
    first = parts[0] if parts else data
    if not is_table(first):
        if time_level(first) is None or not all(hasattr(part, "iloc") for part in parts):
            return None
        index = first.index
        if not parts and index.nlevels == 1 and index.is_monotonic_increasing and index.is_unique:
            return as_times(index)
    if parts:
        from markovia.data.tables.frames import stacked

        data, own_lengths = stacked(parts)
        lengths = own_lengths if lengths is None else lengths
    layout, table = _opened(data, columns=_selected(data, columns))
    counts = np.array([table.n_rows]) if lengths is None else numbers(lengths, "lengths", 1)
    if counts.sum() != table.n_rows or (counts < 1).any():  # `Sequences` says what is wrong.
        return None
    order = layout.arranged(table, np.append(0, counts.cumsum()).astype(np.int64))[1]
    if order.times is None or order.rows is None:
        return cast(Times | None, order.times)
    return Times(order.times.values[order.rows.argsort()], order.times.zone)


def _selected(data: Data, columns: Sequence[str] | None) -> Sequence[str] | None:
    """Names that a table has select from it. Any others rename its columns."""
    return columns if columns and set(columns) <= set(table_names(data)) else None


def table_names(data: Data) -> Sequence[str]:
    """The column names of a table, or of the first of several; none for other data."""
    if not is_table(first := data if is_table(data) else (parts_of(data) or [None])[0]):
        return ()
    from markovia.data.tables.frames import FrameTable

    return FrameTable(first).names


def gather(
    data: Data, columns: Sequence[str] | None, covariates: Sequence[str], may_be_rows: bool
) -> Fields:
    """The fields in a table or a collection of sequences, as `as_sequences` reads it; else none.

    One table is put in order of its times. A collection stays as it is, for `own_times`.
    """
    # A model checks its own observations. Without one, a stray word among numbers is an error.
    expect = None if columns is None else "symbols"
    if is_table(data):
        return table_fields(data, expect, columns=columns, covariates=covariates)
    if not (parts := parts_of(data)):
        return {}
    if is_table(parts[0]):
        return _from_tables(parts, expect, columns, covariates)
    fields = _concatenated(parts)
    if may_be_rows:
        refuse_likely_rows(data, fields["values"], fields["lengths"])
    return fields


def observations(
    values: Any, lengths: Any, columns: tuple[str, ...] | None, may_be_rows: bool = False
) -> tuple[Array, Any, tuple[str, ...] | None, ByColumn]:
    """The values, lengths, columns and levels that these arguments of `Sequences` stand for."""
    is_one_table, parts = is_table(values), parts_of(values)
    if not is_one_table and (not parts or _are_rows(parts, lengths, columns)):
        own, name = levels_of(values), columns[0] if columns else None
        return as_array(values), lengths, columns, {("columns", name): own} if own else {}
    selected = _selected(values, columns)
    if is_one_table:
        fields = table_fields(values, "symbols", columns=selected, step=ROW)
    else:
        fields = gather(values, selected, (), may_be_rows and lengths is None)
    columns = columns or fields.get("columns")
    levels = renamed(fields["levels"], fields.get("columns"), columns)
    return fields["values"], fields["lengths"] if lengths is None else lengths, columns, levels


def per_step(values: Any, offsets: Ints | None, name: str) -> Array:
    """An array from a value for each step, or from a list of them for each sequence."""
    if not (parts := parts_of(values)) or (offsets is not None and len(parts) != len(offsets) - 1):
        return as_array(values)
    fields = gather(parts, None, (), may_be_rows=False)
    lengths = fields["lengths"]
    if offsets is not None and lengths is not None and (lengths != np.diff(offsets)).any():
        raise ValueError(f"{name} and the sequences differ in their lengths")
    return as_array(fields["values"])


def by_step(given: Any, shape: tuple[int, ...]) -> Any:
    """Arrays whose first axes are this (sequences, steps), with the sequences end to end."""
    if isinstance(given, Mapping):
        return {name: by_step(column, shape) for name, column in given.items()}
    is_nested = isinstance(given, np.ndarray) and given.shape[:2] == shape
    return given.reshape(shape[0] * shape[1], *given.shape[2:]) if is_nested else given


def _are_rows(parts: Sequence[Any], lengths: Any, columns: tuple[str, ...] | None) -> bool:
    """Whether the other arguments show that the items of a list are rows, not sequences."""
    if lengths is not None:
        return bool(numbers(lengths, "lengths", 1).sum() == len(parts))
    if not columns or is_table(parts[0]) or len(parts_of(parts[0])) or np.ndim(parts[0]) != 1:
        return False
    return all(is_sequence(part) and len(part) == len(columns) for part in parts)


def _from_tables(
    tables: Sequence[Any], expect: Any, columns: Sequence[str] | None, covariates: Sequence[str]
) -> Fields:
    if not all(map(is_table, tables)):
        raise ValueError("the data mixes tables with other things")
    parts = []
    for index, table in enumerate(tables):
        try:
            fields = table_fields(table, expect, columns=columns, covariates=covariates, step=ROW)
            parts.append(fields)
        except ValueError as error:
            raise ValueError(f"sequence {index}: {error}") from None
        columns = parts[0]["columns"]
    names, keys = parts[0]["covariates"], dict.fromkeys(k for p in parts for k in p["levels"])
    return _concatenated([part["values"] for part in parts]) | {
        "covariates": {n: np.concatenate([part["covariates"][n] for part in parts]) for n in names},
        "columns": columns,
        "levels": {key: pooled(part["levels"].get(key) for part in parts) for key in keys},
    }


def _concatenated(parts: Sequence[Any]) -> Fields:
    types = set(map(type, parts))
    if not types <= {np.ndarray, list, tuple} and not all(map(is_sequence, parts)):
        raise ValueError("the data mixes sequences with single values")
    lengths = np.fromiter(map(len, parts), np.int64, len(parts))
    if not lengths.all():
        raise ValueError(f"sequence {lengths.argmin()} is empty")
    if types <= {list, tuple}:
        values = as_array(list(chain.from_iterable(parts)))
        return {"values": values, "lengths": lengths, "levels": {}}
    arrays = parts if types == {np.ndarray} else [as_array(part) for part in parts]
    is_text = {dtype.kind in "US" for dtype in {array.dtype for array in arrays}}
    try:
        values = np.concatenate(arrays, dtype=object if len(is_text) > 1 else None)
    except ValueError:
        raise ValueError("the sequences differ in their number of columns") from None
    levels = None if arrays is parts else pooled_levels(parts)
    return {"values": values, "lengths": lengths, "levels": keyed("columns", {None: levels})}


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
