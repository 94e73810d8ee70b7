"""JSON Lines, and a JSON list of records."""

import json
from itertools import chain
from typing import Any

from markovia.data.tables.table import text_of
from markovia.io.tables.grid import GridTable, is_comment
from markovia.io.tables.table import Request


def read_records(text: str, request: Request) -> GridTable:
    """A row for each object, and a column for each key. A row may be a list or one value too."""
    records, lines, unit = _parse(text, request.title)
    if not records:
        raise ValueError(f"{request.title} has no rows of data")
    kinds = list(map(_kind, records))
    if len(set(kinds)) > 1:
        odd = next(line for line, kind in zip(lines, kinds, strict=True) if kind is not kinds[0])
        raise ValueError(f"{request.title}, {unit} {odd} is not of the same form as the first")
    headings = None
    if type(records[0]) is dict:
        headings = list(dict.fromkeys(chain.from_iterable(records)))
        originals = [tuple(map(record.get, headings)) for record in records]
    elif type(records[0]) is list:
        width = max(map(len, records))
        originals = [(*record, *[None] * (width - len(record))) for record in records]
    else:
        originals = [(record,) for record in records]
    if not {list, dict}.isdisjoint(map(type, chain.from_iterable(originals))):
        originals = [tuple(map(_nested_as_text, row)) for row in originals]
    rows = [tuple(map(text_of, row)) for row in originals]
    return GridTable(request, headings, rows, lines, unit, originals)


def _kind(record: Any) -> type | None:
    return type(record) if isinstance(record, dict | list) else None


def _nested_as_text(cell: Any) -> Any:
    return json.dumps(cell, ensure_ascii=False) if _kind(cell) else cell


def _parse(text: str, title: str) -> tuple[list[Any], list[int], str]:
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
            if records or line.strip()[0] != "[":
                problem = f"not one JSON value on a line ({getattr(error, 'msg', error)})"
                raise ValueError(f"{title}, line {number}: {problem}") from None
            break
    if len(records) > 1 or not text.lstrip().startswith("["):
        return records, [number for number, _ in numbered], "line"
    try:
        records = records[0] if records and len(numbered) == 1 else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{title} is not valid JSON: {error}") from None
    return records, list(range(1, len(records) + 1)), "record"
