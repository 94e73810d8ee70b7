"""The table in delimited text, whose blocks Arrow parses on all threads.

Most blocks hold nothing but full rows of data, and go to Arrow as they stand. Any other is split
into rows, which are judged as a sheet's are, and the steps among them are written again for Arrow.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import csv

from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Array
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import Cells
from markovia.io.tables.delimited import (
    NO_SEPARATOR,
    UNCLOSED,
    Content,
    Span,
    TextFormat,
    count_lines,
    head_of,
)
from markovia.io.tables.grid import Rows, TableFormat
from markovia.io.tables.table import N_FIRST_CELLS, FileTable, Request

Text: TypeAlias = bytes | memoryview

BLOCK_BYTES = 1 << 21
"""A block has about so many for each 500 columns, since Arrow spends time on each column of it."""
_WORDS = pa.dictionary(pa.int32(), pa.string())
_NUMBERS = {pa.int64(), pa.float64(), pa.null()}
_TIMES = {pa.date32(): "M8[D]", pa.timestamp("s"): "M8[s]", pa.timestamp("ns"): "M8[ns]"}
_DTYPES = {pa.int32(): "i4", pa.int64(): "i8", pa.float64(): "f8", **_TIMES}


def read_delimited(content: Content, request: Request) -> "DelimitedTable":
    """The table in the whole of a text."""
    form = TextFormat.of(head := head_of(content), request)
    spans = cut(content, form, form.start(head), form.table.first_line)
    spans = form.without_end(spans, lambda span: content[span.start : span.stop])
    return DelimitedTable(content, form, spans)


def cut(content: Content, form: TextFormat, start: int, line: int) -> list[Span]:
    """The text from `start`, which is on `line`, as an equal number of blocks for each thread."""
    length, size = len(content) - start, BLOCK_BYTES * (1 + form.table.width // 500)
    threads = min(get_threads(), 1 + 4 * length // size)
    count, ends = threads * (1 + length // (threads * size)), [start]
    for at in range(1, count):
        ends.append(form.dialect.end_of_rows(content, ends[-1], start + length * at // count))
    bounds = list(pairwise(sorted({*ends, len(content)})))
    counts = parallel_map(lambda pair: count_lines(memoryview(content)[slice(*pair)]), bounds)
    lines = accumulate(counts, initial=line)
    return [Span(*pair, line) for pair, line in zip(bounds, lines, strict=False)]


class _Block(NamedTuple):
    """The steps in one block of a text."""

    text: Text
    """As Arrow reads it."""
    first_line: int
    batch: Any
    """The wanted columns."""
    others: Rows
    """The rows that hold no data."""
    lines: list[int] | None = None
    """That of each step, if the text was written again."""


class DelimitedTable(FileTable):
    """The rows of data in some blocks of `content`."""

    def __init__(self, content: Content, form: TextFormat, spans: list[Span]) -> None:
        self._parser, table = _Parser(form), form.table
        blocks = parallel_map(partial(self._parser.block, content), spans)
        if (width := max((len(b.batch.schema) for b in blocks if b.text), default=0)) > table.width:
            self._parser = _Parser(replace(form, table=(table := table.widened(width))))
            blocks = parallel_map(partial(self._parser.block, content), spans)
        table.remark_on({line: row for block in blocks for line, row in block.others.items()})
        self._blocks = blocks = [block for block in blocks if block.text]
        self._starts = [0, *accumulate(len(block.batch) for block in blocks)]
        self.n_rows, self.separator = self._starts[-1], form.separator
        self._parsed: dict[tuple[int, Any], list[Any]] = {}
        self._keep(self._parser.wanted, None, [block.batch for block in blocks])
        self._cells: dict[int, Cells] = {}
        # A column with no name counts only if it holds something.
        spare = {at for at in table.spare if not "".join(self._encoded(at).distinct).strip()}
        self._columns = [at for at in range(table.width) if at not in spare]
        headings = table.headings and [table.headings[at] for at in self._columns]
        super().__init__(table.request, headings, len(self._columns))

    def line_of(self, row: int) -> int:
        block = self._blocks[at := bisect(self._starts, row) - 1]
        split = self._parser.dialect.split
        rows = block.lines or split(str(block.text, "utf-8"), block.first_line)[0]
        return list(rows)[row - self._starts[at]]

    def first_cells(self, column: int) -> list[str]:
        rows, at = self._parser.table.sample[:N_FIRST_CELLS], self._columns[column]
        return [row[at] if at < len(row) else "" for row in rows]

    def cells(self, column: int) -> Cells:
        if column not in self._cells:
            self._cells[column] = self._encoded(self._columns[column])
        return self._cells[column]

    def texts(self, column: int) -> Any:
        arrays = self._arrays(self._columns[column], pa.string())
        return pa.chunked_array(arrays, pa.string()).combine_chunks()

    def typed(self, column: int) -> Array | None:
        arrays = self._arrays(self._columns[column])
        if arrays and all(array.type in _TIMES and not array.null_count for array in arrays):
            fine = (_values(array) for array in arrays if array.type == pa.timestamp("ns"))
            unit = "ns" if any((times.view("i8") % 1000).any() for times in fine) else "us"
            return self._side_by_side([arrays], f"M8[{unit}]")[:, 0]
        return None if (grid := self.numbers([column])) is None else grid[:, 0]

    def numbers(self, columns: Sequence[int]) -> Array | None:
        arrays = [self._arrays(self._columns[column]) for column in columns]
        kinds = [{array.type for array in column} for column in arrays]
        if any(kind <= {pa.null()} or not kind <= _NUMBERS for kind in kinds):
            return None
        if all(array.type == pa.int64() and not array.null_count for array in chain(*arrays)):
            return self._side_by_side(arrays, "i8")
        grid = self._side_by_side(arrays, "f8")
        # Long identifiers would be rounded, so they are read from their text.
        may_be_whole = ~(np.modf(grid[:N_FIRST_CELLS])[0] ** 2 > 0).any(axis=0)
        return None if (np.abs(grid[:, may_be_whole]) >= 2**53).any() else grid

    def _arrays(self, column: int, kind: Any = None) -> list[Any]:
        """A column, block by block. The wanted columns are parsed together, as are the others."""
        if (column, kind) not in self._parsed:
            every, wanted = range(self._parser.table.width), set(self._parser.wanted)
            columns = [at for at in every if (at in wanted) == (column in wanted)]
            if kind == _WORDS and len(columns) < 20:  # Encoding measurements as words is slow.
                columns = [column]
            parse = partial(self._parser.parse, columns=columns, kind=kind)
            self._keep(columns, kind, parallel_map(parse, [block.text for block in self._blocks]))
        return self._parsed[column, kind]

    def _keep(self, columns: list[int], kind: Any, batches: list[Any]) -> None:
        for at, column in enumerate(columns):
            self._parsed[column, kind] = [batch.column(at) for batch in batches]

    def _encoded(self, column: int) -> Cells:
        arrays = self._parsed.get((column, None))
        if not arrays or any(array.type != _WORDS for array in arrays):
            arrays = self._arrays(column, _WORDS)
        arrays = pa.chunked_array(arrays, _WORDS).unify_dictionaries().chunks
        codes = self._side_by_side([[array.indices for array in arrays]], "i8")[:, 0]
        return Cells(arrays[0].dictionary.to_pylist() if arrays else [], codes)

    def _side_by_side(self, columns: list[list[Any]], dtype: str) -> Array:
        """(rows, columns) the arrays of every block, with NaN where they are null."""
        grid = np.empty((self.n_rows, len(columns)), dtype)

        def fill(at: int) -> None:
            rows = grid[self._starts[at] : self._starts[at + 1]]
            for values, arrays in zip(rows.T, columns, strict=True):
                values[:] = _values(arrays[at])
                if arrays[at].null_count:
                    values[~_is_valid(arrays[at])] = np.nan

        parallel_map(fill, range(len(self._blocks)))
        return grid


class _Parser:
    """Turns blocks into Arrow record batches, whose columns are called "0", "1", ..."""

    def __init__(self, form: TextFormat) -> None:
        self._form, self.dialect, self.table = form, form.dialect, form.table
        self.wanted = self.table.wanted_columns()
        # Arrow takes only an ASCII separator.
        self._separator = re.sub(r"[^\0-\x7f]", NO_SEPARATOR, form.dialect.separator)
        self._likely_types = _likely_types(self.table)

    def block(self, content: Content, span: Span) -> _Block:
        """The steps in a block. With no header, a row that is longer than the table widens it."""
        table, text = self.table, content[span.start : span.stop]
        with suppress(pa.ArrowInvalid):  # Some row has too few cells, or too many.
            batch = self.parse(text, self.wanted) if self.dialect.is_plain(text) else None
            if batch and (empty := self._first_empty_row(text, batch, span.line)) is not None:
                return _Block(memoryview(content)[span.start : span.stop], span.line, batch, empty)
        rows, unclosed = self.dialect.split(text.decode(), span.line)
        if unclosed:
            raise ValueError(f"{table.request.title}, line {unclosed[0]}: {UNCLOSED}")
        width = max(map(len, filter(table.holds_data, rows.values())), default=0)
        if table.headings is None and width > table.width:
            return _Parser(replace(self._form, table=table.widened(width))).block(content, span)
        steps, between = table.steps(rows), f'"{self._separator}"'
        lines = (between.join([cell.replace('"', '""') for cell in row]) for row in steps.values())
        text = "".join(f'"{line}"\n' for line in lines).encode()
        others = {line: row for line, row in rows.items() if not table.holds_data(row)}
        return _Block(text, span.line, text and self.parse(text, self.wanted), others, list(steps))

    def parse(self, text: Text, columns: list[int], kind: Any = None) -> Any:
        """Some columns as a `kind` of text, or else with the types that Arrow finds."""
        if kind:
            return self._read(text, columns, dict.fromkeys(map(str, columns), kind), kind)
        try:
            batch = self._read(text, columns, self._likely_types)
        except pa.ArrowInvalid:
            batch = self._read(text, columns, {})
        # Arrow's numbers are those of `Notation`, except for codes such as 007 and 0x1F.
        whole = [at for at, other in enumerate(batch.schema.types) if other == pa.int64()]
        if whole and _may_hold_codes(text, self._separator):
            words = self.parse(text, [columns[at] for at in whole], _WORDS)
            for at, array in zip(whole, words.columns, strict=True):
                if re.search(r"\n\s*0[\dxX]", "\n".join(["", *array.dictionary.to_pylist()])):
                    batch = batch.set_column(at, "", array)
        return batch

    def _read(self, text: Text, columns: list[int], types: dict[str, Any], kind: Any = None) -> Any:
        names, notation = list(map(str, range(self.table.width))), self.table.request.notation
        quote = b'"' in bytes(text) and '"'  # Parsing is faster with none.
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(delimiter=self._separator, quote_char=quote, ignore_empty_lines=False),
            csv.ConvertOptions(
                check_utf8=False,
                include_columns=[names[at] for at in columns],
                column_types=types,
                null_values=[""] if kind else notation.missing_words,
                strings_can_be_null=kind == pa.string(),
                decimal_point=notation.likely_decimal,
                true_values=[],
                false_values=[],
                auto_dict_encode=True,
                auto_dict_max_cardinality=2**31 - 1,
            ),
        )
        return table.combine_chunks().to_batches()[0]

    def _first_empty_row(self, text: bytes, batch: Any, line: int) -> Rows | None:
        """The first missing step of a block, if any; None if some row may not be a step at all."""
        headings = [name.strip() for name in self.table.headings or [""] * self.table.width]
        names = (headings[column] for column in self.wanted)
        if b"#" not in text and b"`" not in text and _has_a_value_in_each_row(batch, names):
            return {}
        between, name = re.escape(self._separator), re.escape(next(filter(None, headings), "```"))
        empty = rf'(?=[^\r\n])(?:"")?(?:{between}(?:"")?)*+(?=\r?\n)'
        odd = rf'"?(?:#[ #]|```)|[ \t"{between}]*+(?:[\r\n]|{name}(?!\w))'
        text = b"\n%b\n" % text.removesuffix(b"\n")
        if not (rows := list(re.finditer(rf"\n(?:({empty})|{odd})".encode(), text))):
            return None if b"\r\r" in text else {}
        if self.table.observes_all and all(row[1] for row in rows):
            return {line + count_lines(text[: rows[0].start()]): ("",) * len(headings)}
        return None


def _likely_types(table: TableFormat) -> dict[str, Any]:
    """Those of the columns that begin with numbers. Among thousands, inference is slow."""
    mark = table.request.notation.likely_decimal
    are_numbers = re.compile(rf"(?:(?:-?\d++(?:[{mark}]\d++(?:e[-+]?\d++)?)?)? )++").fullmatch
    texts = enumerate(" ".join(cells) + " " for cells in zip(*table.sample, strict=False))
    numeric = ((at, text) for at, text in texts if text.strip() and are_numbers(text))
    return {str(at): pa.float64() if mark in text else pa.int64() for at, text in numeric}


def _values(array: Any) -> Array:
    """Arrow's own conversion to NumPy imports pandas, which takes longer than most reads."""
    if array.null_count == len(array):
        return np.zeros(len(array))
    stored = np.frombuffer(array.buffers()[1], f"i{array.type.byte_width}", len(array))
    return stored.astype(dtype) if (dtype := _DTYPES[array.type]) == "M8[D]" else stored.view(dtype)


def _is_valid(array: Any) -> Array:
    if array.null_count == len(array):  # Such an array may have no bitmap.
        return np.zeros(len(array), bool)
    bits = np.frombuffer(array.buffers()[0], np.uint8)
    return np.unpackbits(bits, count=len(array), bitorder="little").view(bool)


def _has_a_value_in_each_row(batch: Any, headings: Iterable[str]) -> bool:
    """Whether the parsed columns show that no row is blank or repeats the header."""
    has_value = np.zeros(len(batch), bool)
    for array, heading in zip(batch.columns, headings, strict=True):
        if array.type == _WORDS:
            is_value = [word.strip() not in ("", heading) for word in array.dictionary.to_pylist()]
            has_value |= all(is_value) or np.array(is_value)[_values(array.indices)]
        elif not is_number(heading):
            has_value |= not array.null_count or _is_valid(array)
        if has_value.all():
            return True
    return False


def _may_hold_codes(text: Text, separator: str) -> bool:
    """Whether some cell may begin with 0 and another digit or letter, unless as in 05:30."""
    data = np.frombuffer(b"".join([b"\n", text, b"\n\n"]), np.uint8)
    before, first, second, third = (data[at : len(data) - 3 + at] for at in range(4))
    begins = before <= ord(",")
    if separator > ",":
        begins |= before == ord(separator)
    at = np.flatnonzero(begins & (first == ord("0")) & (second >= ord("0")) & (third != ord(":")))
    return bool((second[at] != ord(separator)).any())
