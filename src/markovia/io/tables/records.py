"""JSON Lines, a JSON list of records, and the object of columns that pandas writes by default."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from markovia.core.notes import option
from markovia.core.types import Array
from markovia.io.tables.rows import is_comment, matches, wanted_names
from markovia.io.tables.table import Request
from markovia.io.tables.typed import TypedTable, as_arrow

_Columns = dict[str, Any]

_is_integer = re.compile(r"0|-?[1-9]\d{0,17}").fullmatch
_is_row_label = re.compile(r"-?\d{1,18}|\d{4}-\d\d-\d\d.*").fullmatch
_names_times = re.compile(r"date|time|_at$|^modified$|^(day|week|month)$", re.IGNORECASE).search


def read_records(text: str, request: Request) -> TypedTable:
    """A row for each object, and a column for each key. A row may be a list or one value too."""
    records, lines, unit = _parse(text, request.title)
    kinds = [type(record) if isinstance(record, dict | list) else None for record in records]
    if len(set(kinds)) > 1:
        odd = next(line for line, kind in zip(lines, kinds, strict=True) if kind is not kinds[0])
        raise ValueError(f"{request.title}, {unit} {odd} is not of the same form as the first")
    index: _Columns = {}
    if kinds == [dict] and unit == "line":
        index, columns = _of_object(records[0], request)
    else:
        columns = _of_rows(records)
    table = json_table(index, columns, lines, unit, request)
    if kinds[0] is not dict:
        table.headings = None
    return table


def json_table(
    index: _Columns, columns: _Columns, lines: Sequence[int], unit: str, request: Request
) -> TypedTable:
    """The table of these JSON values. `lines` number the records, in `unit`s."""
    index = {f"{name}_" if name in columns else name: cells for name, cells in index.items()}
    try:
        arrays = list(map(as_arrow, [*index.values(), *columns.values()]))
        schema = pa.table(arrays, names=[*index, *columns]).schema
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{request.title} is JSON that makes no table ({error})") from None
    if not columns or not (n_rows := len(arrays[0])):
        raise ValueError(f"{request.title} has no rows of data")
    if n_rows != len(lines):
        lines, unit = range(1, n_rows + 1), "row"
    table = _JsonTable(request, schema, arrays.__getitem__, lines)
    table.unit, table.index_columns = unit, tuple(range(len(index)))
    return table


class _JsonTable(TypedTable):
    """JSON has no type for times, so pandas and JavaScript write milliseconds since 1970."""

    def typed(self, column: int) -> Array | None:
        values = super().typed(column)
        if values is not None and _names_times(self.names[column]):
            return _as_times(values)
        return values


def _as_times(values: Array) -> Array:
    """Integers as times, if they could be milliseconds but not seconds since 1970."""
    are_times = values.dtype.kind == "i" and 1e10 < np.abs(values).max(initial=0) < 1e13
    return values.view("M8[ms]") if are_times else values


def _of_rows(rows: Sequence[Any]) -> _Columns:
    if all(type(row) is dict for row in rows):
        names = dict.fromkeys(chain.from_iterable(rows))
        return {name: [row.get(name) for row in rows] for name in names}
    columns = zip_longest(*(row if type(row) is list else [row] for row in rows))
    return {f"column{at}": list(cells) for at, cells in enumerate(columns, 1)}


def _of_object(document: dict[str, Any], request: Request) -> tuple[_Columns, _Columns]:
    """The index and the columns of a lone object: a pandas frame or series, lists, or a record."""
    kinds, wanted = set(map(type, document.values())), wanted_names(request)
    plain = [key for key, cell in document.items() if not isinstance(cell, list | dict)]

    def rank_as_names(keys: dict[str, Any]) -> tuple[bool, bool]:
        """Keys name columns if they are not row numbers or times, or else if they are asked for."""
        return not all(map(_is_row_label, keys)), bool(matches(list(keys), wanted))

    is_split = {"data"} < document.keys() <= {"name", "columns", "index", "data"}
    if kinds == {dict}:
        labels = dict.fromkeys(chain.from_iterable(document.values()))
        if rank_as_names(document) > rank_as_names(labels):
            return _index(labels), {name: list(map(c.get, labels)) for name, c in document.items()}
    elif kinds == {list}:
        if not is_split and not any(type(c[0]) is dict for c in document.values() if c):
            return {}, document
    elif len(plain) == len(document) > 1 and all(map(_is_row_label, document)):
        return _index(document), {"value": list(document.values())}
    elif len(plain) == len(document) or matches(plain, wanted):
        return {}, _of_rows([document])
    hint = f", or name the outer keys with {option('columns')} if they are the columns"
    raise ValueError(
        f"{request.title} is one JSON object that is not a table of columns; save it as a list of "
        f'records (orient="records" in pandas){hint if kinds == {dict} else ""}'
    )


def _index(keys: Iterable[str]) -> _Columns:
    """The labels of the rows. As keys, integers and times are all text."""
    if all(map(_is_integer, keys)):
        return {"index": _as_times(np.array(list(map(int, keys)), np.int64))}
    return {"index": list(keys)}


def _parse(text: str, title: str) -> tuple[list[Any], Sequence[int], str]:
    """The records, the number of each, and what those numbers count."""
    numbered = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not is_comment([line])
    ]
    records = []
    for number, line in numbered:
        try:
            records.append(json.loads(line))
        except (ValueError, RecursionError) as error:
            if records or (line.strip()[0] != "[" and line.strip()[-1] not in "{[,"):
                problem = f"not one JSON value on a line ({getattr(error, 'msg', error)})"
                raise ValueError(f"{title}, line {number}: {problem}") from None
            try:
                records = [json.loads(text)]
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{title} is not valid JSON: {error}") from None
            break
    if len(records) == 1 and type(records[0]) is list:
        return records[0], range(1, len(records[0]) + 1), "record"
    return records, [number for number, _ in numbered[: len(records)]], "line"
