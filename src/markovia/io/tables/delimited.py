"""CSV and other delimited text: small files by the `csv` module, and large ones by DuckDB."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from markovia.io.tables.grid import (
    HEAD,
    GridTable,
    Row,
    extract_table,
    filled,
    find_start,
    is_comment,
    is_footer,
)
from markovia.io.tables.table import FileTable, Request

LARGE = 400_000
"""Characters above which DuckDB is faster, even with its start-up time."""
MAX_HEAD_CHARACTERS = 2_000_000
NO_SEPARATOR = "\x1f"

_SEPARATORS = "\t;|,"
_DECIMAL_COMMA = re.compile(r"\s*[-+−]?[\d. \u00a0]*\d,\d+(?:[eE][-+]?\d+)?\s*").fullmatch


def head_of(text: str) -> list[str]:
    """The first whole lines."""
    lines = text[:MAX_HEAD_CHARACTERS].split("\n", HEAD)
    is_cut = len(lines) > HEAD or len(text) > MAX_HEAD_CHARACTERS
    return lines[:-1] if is_cut and len(lines) > 1 else lines


def find_separator(head: list[str]) -> str | None:
    """The separator that cuts the most lines into equally many cells; None for one column."""
    if stated := re.fullmatch(r'"?sep=(.)"?\W*', head[0]):
        return stated[1]
    lines = [line for line in head if line.strip() and not is_comment([line])]
    scores = {}
    for separator in _SEPARATORS:
        widths = Counter(re.sub(r'"[^"]*"', "", line).count(separator) for line in lines)
        del widths[0]
        if widths and 2 * widths.total() > len(lines) - 2 * (widths.total() > 1):
            scores[separator] = max(widths.values())
    best = max(scores, key=scores.__getitem__, default=None)
    if best == "," and (first := next(at for at, line in enumerate(lines) if "," in line)):
        # One heading above 1,5 and 2,25 is one column of numbers.
        body = [line for line in lines[first:] if "," in line]
        return None if all(map(_DECIMAL_COMMA, body)) else best
    return best


def read_delimited(text: str, request: Request) -> FileTable:
    """The table in the text of a CSV file."""
    head = head_of(text)
    separator = request.separator or find_separator(head) or NO_SEPARATOR
    if head[0].lstrip('"').startswith("sep="):
        text, head = text[len(head[0]) :], ["", *head[1:]]
    sample = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
    if separator != "," and any(_DECIMAL_COMMA(cell) for row in sample for cell in row):
        # Between tabs, 1,234 is as likely to be thousands.
        grouped = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*").fullmatch
        cells = (cell for row in sample for cell in row if _DECIMAL_COMMA(cell))
        if separator == ";" or not all(map(grouped, cells)):
            request = replace(request, notation=replace(request.notation, has_decimal_commas=True))
    table = _read_large(text, head, separator, request) if len(text) > LARGE else None
    table = table or _read_rows(text, separator, request)
    comma = ";" if request.notation.likely_decimal == "," else ","
    table.separator = separator if separator in _SEPARATORS else comma
    return table


def _read_rows(text: str, separator: str, request: Request, quote: str | None = '"') -> GridTable:
    source = (line + "\n" for line in text.split("\n"))
    reader = csv.reader(
        source, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    first_line = 1 + request.skipped_lines
    rows, lines = [], [first_line]
    try:
        for row in map(tuple, reader):
            rows.append(row)
            lines.append(first_line + reader.line_num)
    except csv.Error as error:
        if separator == "\t" and quote:  # Many programs write tabs and never quote.
            return _read_rows(text, separator, request, None)
        place = f"{request.title}, line {lines[-1]}"
        raise ValueError(f"{place}: a quotation mark is not closed properly ({error})") from None
    if separator == NO_SEPARATOR or '""' not in text:
        # A line of spaces is blank, where a pair of quotes is an empty cell.
        raw = text.split("\n") if ("",) in rows else []
        for at, row in enumerate(rows if raw else ()):
            if row == ("",) and not raw[lines[at] - first_line].strip():
                rows[at] = ()
    if separator in " \t" and len(rows) > 2 and _lacks_corner(rows[:HEAD]):
        rows[0] = ("", *rows[0])
    return extract_table(rows, lines, request)


def _lacks_corner(head: Sequence[Row]) -> bool:
    """R writes no heading above its row names."""
    body = [row for row in head[1:] if row]
    is_wider = all(len(row) == len(head[0]) + 1 and row[-1] for row in body)
    return is_wider and [row[0] for row in body] == [str(at + 1) for at in range(len(body))]


def _read_large(text: str, head: list[str], separator: str, request: Request) -> FileTable | None:
    """The table, if its body is nothing but regular rows; `_read_rows` copes with any other."""
    import duckdb

    from markovia.io.tables.database import DatabaseTable, connect, file_literal, literal

    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    sample, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    headings, first = find_start(sample, request)
    if separator == " " or first >= len(sample) or not (width := len(headings or sample[first])):
        return None
    skipped = sum(len(line) + 1 for line in islice(head, ends[first - 1] if first else 0))
    columns = ", ".join(f"'c{at}': 'varchar'" for at in range(width))
    connection = connect()
    with TemporaryDirectory() as folder, suppress(duckdb.Error):
        (body := Path(folder, "body.csv")).write_bytes(text[skipped:].rstrip("\n").encode())
        connection.execute(
            f"create table inputs as from read_csv({file_literal(body)}, auto_detect = false, "
            f"header = false, delim = {literal(separator)}, quote = '\"', escape = '\"', "
            f"new_line = '\\n', columns = {{{columns}}})"
        )
        # DuckDB keeps no line numbers, so an error that needs one has the text read again.
        reread = cache(lambda: _read_rows(text, separator, request))
        table = DatabaseTable(connection, request, headings, lambda at: reread().line_of(at), True)
        # Blank rows, comments and repeats of the header.
        odd = " and ".join(f"coalesce(ltrim(c{at}), '') = ''" for at in range(width))
        odd = f"(coalesce(c0, '') < '!' and {odd}) or c0[1] in ('#', '`')"
        if headings and width > 1:
            odd += f" or (c0 = {literal(headings[0])} and c1 = {literal(headings[1])})"
        tail = table.rows(f"from inputs offset {max(table.n_rows - HEAD, 0)}")
        *above, last = ([cell or "" for cell in row] for row in tail)
        unnamed = [at for at in range(width) if not (headings and filled([headings[at]]))]
        has_spare = any(not any(row[at] for row in above) for at in unnamed)
        if not (has_spare or is_footer(last, above)):
            return None if table.rows(f"from inputs where {odd} limit 1") else table
    return None
