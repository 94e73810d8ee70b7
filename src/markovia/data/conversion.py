"""The one place where anything that counts as data becomes `Sequences`."""

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from markovia.core.errors import listing
from markovia.core.types import Data
from markovia.data.arrays import as_array
from markovia.data.chunked import ChunkedData
from markovia.data.levels import keyed, pooled_by_key, pooled_levels, renamed, require_numeric
from markovia.data.nesting import is_sequence, is_table, parts_of, refuse_likely_rows
from markovia.data.sequences import Sequences


def as_sequences(
    data: Data,
    columns: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    *,
    may_be_rows: bool = True,
) -> Sequences:
    """Read `data` by the library's conventions.

    An array, a flat list or a table is one sequence. A list of lists, arrays or tables is several.
    `columns` and `covariates` are a model's, and pick a table's columns by name. Unless
    `may_be_rows` is false, a list of lists that looks like the rows of one sequence is refused.
    """
    if type(data) is np.ndarray:
        return Sequences(data)
    if isinstance(data, Sequences):
        is_lacking = any(name not in data.covariates for name in covariates)
        found = _with_covariates(data, covariates) if is_lacking else data
        if columns is None or found.columns is None or found.columns == tuple(columns):
            return found
        return _with_columns(found, columns)
    if isinstance(data, ChunkedData):
        raise ValueError(
            "this needs data in memory; a scan can be fitted, scored, or written out by its decode"
        )
    if is_table(data):
        return _from_tables([data], columns, covariates)
    if not (parts := parts_of(data)):
        return Sequences(data)
    if is_table(parts[0]):
        return _from_tables(parts, columns, covariates)
    joined = _joined(parts)
    if may_be_rows:
        refuse_likely_rows(data, joined.values, joined.lengths)
    return joined


def names_of(data: Data) -> Sequence[str]:
    """The names of the columns of `Sequences`, of a table, or of the first of several tables."""
    from markovia.data.tables.frames import FrameTable

    if isinstance(data, Sequences):
        return data.columns or ()
    first = data if is_table(data) else (parts_of(data) or [None])[0]
    return FrameTable(first).names if is_table(first) else ()


def _from_tables(
    tables: Sequence[Any], columns: Sequence[str] | None, covariates: Sequence[str]
) -> Sequences:
    if not all(map(is_table, tables)):
        raise ValueError("the data mixes tables with other things")
    # A model judges its own observations; with none, the reader looks out for stray words.
    expect = None if columns is None else "symbols"
    parts = []
    for index, table in enumerate(tables):
        try:
            parts.append(Sequences.from_table(table, columns, covariates=covariates, expect=expect))
        except ValueError as error:
            if len(tables) == 1:
                raise
            raise ValueError(f"sequence {index}: {error}") from None
        columns = parts[0].columns
    if len(parts) == 1:
        return parts[0]
    joined = _joined([part.values for part in parts])
    named = {n: np.concatenate([part.covariates[n] for part in parts]) for n in parts[0].covariates}
    data = Sequences(joined.values, joined.lengths, named, columns=columns)
    data.levels = pooled_by_key([part.levels for part in parts])
    return data


def _with_covariates(data: Sequences, names: Sequence[str]) -> Sequences:
    """The same data with those covariates that it spells otherwise, or holds among its columns."""
    from markovia.data.tables.table import matching

    found = copy.copy(data)
    found.covariates = dict(data.covariates)
    for name in names:
        known, columns = list(found.covariates), found.columns or ()
        if name in known:
            continue
        if len(places := matching(name, known)) == 1:
            found.covariates[name] = found.covariates.pop(known[places[0]])
            found.levels = renamed(
                found.levels, {("covariates", known[places[0]]): ("covariates", name)}
            )
        elif len(columns) > 1 and len(places := matching(name, columns)) == 1:
            found.levels = renamed(
                found.levels, {("columns", columns[places[0]]): ("covariates", name)}
            )
            require_numeric(name, found.levels.get(("covariates", name)))
            column = {name: found.values[:, places[0]]}
            found.covariates |= Sequences(found.values, covariates=column).covariates
            found = columns_at(found, [at for at in range(len(columns)) if at not in places])
    return found


def _with_columns(data: Sequences, columns: Sequence[str]) -> Sequences:
    """The same data with the model's columns, in the model's order."""
    from markovia.data.tables.table import matching

    assert data.columns is not None
    if len(columns) == len(data.columns) == 1:  # One column was chosen on purpose, by any name.
        return data
    found = [matching(name, data.columns) for name in columns]
    for name, positions in zip(columns, found, strict=True):
        if len(positions) != 1:
            raise ValueError(
                f"the model needs the column {name!r}, but the data has {listing(data.columns)}"
            )
    chosen = columns_at(data, [positions[0] for positions in found])
    chosen.columns, chosen.levels = tuple(columns), chosen.levels_under(columns)
    return chosen


def columns_at(data: Sequences, positions: Sequence[int]) -> Sequences:
    """The same data with only these of its several columns. One gives (steps,) values."""
    chosen = copy.copy(data)
    chosen.values = data.values.take(positions if len(positions) > 1 else positions[0], axis=1)
    chosen.columns = data.columns and tuple(data.columns[at] for at in positions)
    return chosen


def _joined(parts: Sequence[Any]) -> Sequences:
    kinds = set(map(type, parts))
    if not kinds <= {np.ndarray, list, tuple} and not all(map(is_sequence, parts)):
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
    data = Sequences(values, lengths)
    if kinds != {np.ndarray}:
        data.levels = keyed("columns", {None: pooled_levels(parts)})
    return data
