"""Tables and lists of sequences, gathered into the plain fields that `Sequences` is built from."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from markovia.core.checks import numbers
from markovia.core.types import Array, Data, Ints
from markovia.data.arrays import as_array
from markovia.data.levels import (
    Key,
    Levels,
    keyed,
    levels_of,
    pooled_by_key,
    pooled_levels,
    with_column_names,
)
from markovia.data.nesting import are_rows, is_sequence, is_table, parts_of, refuse_likely_rows

Fields: TypeAlias = dict[str, Any]
"""Arguments or attributes of `Sequences`, by name."""


def table_fields(frame: Any, expect: Any, **settings: Any) -> Fields:
    """The fields in a data frame. `settings` are the arguments of `Sequences.from_table`."""
    # Imported late, as Narwhals is slow to load.
    from markovia.data.tables.frames import FrameTable
    from markovia.data.tables.roles import ColumnRoles

    roles = ColumnRoles().updated(**settings)
    return roles.fields(FrameTable(frame, roles.named), expect)


def table_names(data: Data) -> Sequence[str]:
    """The column names of a table, or of the first of several; none for other data."""
    if not is_table(first := data if is_table(data) else (parts_of(data) or [None])[0]):
        return ()
    from markovia.data.tables.frames import FrameTable

    return FrameTable(first).names


def gather(
    data: Data,
    columns: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    may_be_rows: bool = False,
) -> Fields:
    """The fields in a table, or in a collection of sequences; none for any other data.

    The arguments are those of `as_sequences`.
    """
    if not (parts := [data] if is_table(data) else parts_of(data)):
        return {}
    if is_table(parts[0]):
        return _from_tables(parts, columns, covariates)
    fields = _concatenated(parts)
    if may_be_rows:
        refuse_likely_rows(data, fields["values"], fields["lengths"])
    return fields


def observations(
    values: Any, lengths: Any, columns: tuple[str, ...] | None, may_be_rows: bool = False
) -> tuple[Array, Any, tuple[str, ...] | None, dict[Key, Levels]]:
    """The values, lengths, columns and levels that these arguments of `Sequences` stand for."""
    is_one_table, parts = is_table(values), parts_of(values)
    if not is_one_table and (not parts or _are_steps(parts, lengths, columns)):
        levels, name = levels_of(values), columns[0] if columns else None
        return as_array(values), lengths, columns, {("columns", name): levels} if levels else {}
    # Names that a table has select from it. Any others rename its columns.
    selected = columns if columns and set(columns) <= set(table_names(values)) else None
    if is_one_table:
        fields = table_fields(values, "symbols", columns=selected)
    else:
        fields = gather(values, selected, (), may_be_rows and lengths is None)
    columns = columns or fields.get("columns")
    renamed = with_column_names(fields["levels"], fields.get("columns"), columns)
    return fields["values"], fields["lengths"] if lengths is None else lengths, columns, renamed


def per_step(values: Any, offsets: Ints | None, name: str) -> Array:
    """An array from a value for each step, or from a list of them for each sequence."""
    if not (parts := parts_of(values)) or (offsets is not None and len(parts) != len(offsets) - 1):
        return as_array(values)
    fields = gather(parts)
    lengths = fields["lengths"]
    if offsets is not None and lengths is not None and (lengths != np.diff(offsets)).any():
        raise ValueError(f"{name} and the sequences differ in their lengths")
    return as_array(fields["values"])


def _are_steps(parts: Sequence[Any], lengths: Any, columns: tuple[str, ...] | None) -> bool:
    """Whether the other arguments show that the items of a list are rows, not sequences."""
    if lengths is not None:
        return bool(numbers(lengths, "lengths", 1).sum() == len(parts))
    return bool(columns and are_rows(parts, len(columns)))


def _from_tables(
    tables: Sequence[Any], columns: Sequence[str] | None, covariates: Sequence[str]
) -> Fields:
    if not all(map(is_table, tables)):
        raise ValueError("the data mixes tables with other things")
    # A model checks its own observations. Without one, a stray word among numbers is an error.
    expect = None if columns is None else "symbols"
    parts = []
    for index, table in enumerate(tables):
        try:
            parts.append(table_fields(table, expect, columns=columns, covariates=covariates))
        except ValueError as error:
            if len(tables) == 1:
                raise
            raise ValueError(f"sequence {index}: {error}") from None
        columns = parts[0]["columns"]
    if len(parts) == 1:
        return parts[0]
    names = parts[0]["covariates"]
    return _concatenated([part["values"] for part in parts]) | {
        "covariates": {n: np.concatenate([part["covariates"][n] for part in parts]) for n in names},
        "columns": columns,
        "levels": pooled_by_key([part["levels"] for part in parts]),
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
