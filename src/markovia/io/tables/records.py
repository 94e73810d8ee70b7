"""JSON Lines, a JSON list of records, and the JSON objects in which pandas writes a table."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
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
    if kinds[0] is not dict:
        table.headings = None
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
    """The index and the columns of a lone object: one record, or one of pandas' orients."""
    kinds, data = set(map(type, document.values())), document.get("data")
    if type(data) is list and document.keys() == {"schema", "data"}:
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            return _of_table_schema(document["schema"], _of_rows(data))
    if type(data) is list and {"data"} < document.keys() <= {"name", "columns", "index", "data"}:
        names = document.get("columns", [document.get("name") or "value"])
        with suppress(TypeError, ValueError):
            columns = dict(zip(map(str, names), _of_rows(data).values(), strict=True))
            if len(columns) == len(names):
                return _index(document["index"]) if "index" in document else {}, columns
    elif kinds == {list} and not any(type(c[0]) is dict for c in document.values() if c):
        return {}, document
    elif kinds == {dict}:
        inner = dict.fromkeys(chain.from_iterable(document.values()))
        outer_rank, inner_rank = (_rank_as_names(keys, request) for keys in (document, inner))
        if outer_rank == inner_rank:
            raise ValueError(
                f"{request.title} does not show whether its outer or its inner keys are the "
                f'columns; name one with {option("columns")}, or save it with orient="records"'
            )
        if inner_rank > outer_rank:
            return _index(document), _of_rows(list(document.values()))
        return _index(inner), {name: list(map(c.get, inner)) for name, c in document.items()}
    elif kinds.isdisjoint({list, dict}) and len(document) > 1 and _are_row_labels(document):
        return _index(document), {"value": list(document.values())}
    elif kinds.isdisjoint({list, dict}) or matches(_plain_keys(document), wanted_names(request)):
        return {}, _of_rows([document])
    problem = "is one JSON object that is not a table; save its rows as a list of records"
    raise ValueError(f"{request.title} {problem}")


def _of_table_schema(schema: dict[str, Any], columns: _Columns) -> tuple[_Columns, _Columns]:
    """pandas' orient="table", which declares its index and its categories."""
    for field in schema["fields"]:
        if labels := field.get("constraints", {}).get("enum"):
            codes = map({label: at for at, label in enumerate(labels)}.get, columns[field["name"]])
            parts = pa.array(codes, "i4"), as_arrow(labels)
            ordered = bool(field.get("ordered"))
            columns[field["name"]] = pa.DictionaryArray.from_arrays(*parts, ordered=ordered)
    return {name: columns.pop(name) for name in schema.get("primaryKey", ())}, columns


def _plain_keys(record: dict[str, Any]) -> list[str]:
    return [key for key, cell in record.items() if not isinstance(cell, list | dict)]


def _are_row_labels(keys: Iterable[str]) -> bool:
    return all(map(_is_row_label, keys))


def _rank_as_names(keys: dict[str, Any], request: Request) -> tuple[bool, bool]:
    """Keys name columns if they are not row numbers or times, or else if they are asked for."""
    return not _are_row_labels(keys), bool(matches(list(keys), wanted_names(request)))


def _index(labels: Iterable[Any]) -> _Columns:
    """The labels of the rows. As keys, integers and times are all text."""
    cells = list(labels)
    with suppress(ValueError, OverflowError):
        if all(str(int(str(cell))) == str(cell) for cell in cells):
            return {"index": _as_times(np.array(list(map(int, cells)), np.int64))}
    return {"index": cells}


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
