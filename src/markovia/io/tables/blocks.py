"""The table in delimited text, whose format is settled once and whose blocks are parsed apart."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa

from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Array
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import Cells
from markovia.io.tables.delimited import (
    NO_SEPARATOR,
    SEPARATORS,
    Content,
    Dialect,
    find_separator,
    has_decimal_comma,
    head_of,
    stated_separator,
)
from markovia.io.tables.grid import Remarks, TableFormat
from markovia.io.tables.rows import Row
from markovia.io.tables.table import N_FIRST_CELLS, FileTable, Request

BLOCK_BYTES = 1 << 22
"""Each call of Arrow has a cost, so blocks are this large if there are enough for every thread."""
_TAIL_BYTES = 1 << 12
UNCLOSED = "a quotation mark is not closed properly"
_WORDS = pa.dictionary(pa.int32(), pa.string())
_NUMBERS = {pa.int64(), pa.float64(), pa.null()}
_TIMES = {pa.date32(): "D", pa.timestamp("s"): "s", pa.timestamp("ns"): "ns"}


@dataclass(frozen=True)
class TextFormat:
    """All that is needed to parse any block of a text."""

    dialect: Dialect
    table: TableFormat
    lines_above: int
    """The lines above the data."""

    @classmethod
    def of(cls, head: bytes, request: Request) -> Self:
        """The format of a text that begins with these lines."""
        dialect, rows, lines, request = first_rows(head, request)
        table = TableFormat.of(rows, lines, request)
        return cls(dialect, table, lines[table.first] - 1)

    @property
    def separator(self) -> str:
        """The one with which to write the rows back."""
        comma = ";" if self.table.request.notation.likely_decimal == "," else ","
        return self.dialect.separator if self.dialect.separator in SEPARATORS else comma

    def start(self, head: bytes) -> int:
        """Where the data begins."""
        return sum(map(len, head.splitlines(keepends=True)[: self.lines_above]))

    def closing_lines(self, block: bytes, first_line: Callable[[], int]) -> int:
        """The lines of totals, remarks and blank rows at the end of a text's last block."""
        cut, n_rows = len(block), 0
        while cut and not n_rows:
            cut = self.dialect.end_of_rows(block, 0, max(2 * cut - len(block) - _TAIL_BYTES, 0))
            rows, lines, _ = self.dialect.split(block[cut:])
            n_rows = self.table.count_before_end(rows)
        if any(rows[n_rows:]):
            above, remarks = first_line() + block.count(b"\n", 0, cut) - 1, Remarks(self.table)
            remarks.add_end(rows[n_rows:], [above + line for line in lines[n_rows:]])
            remarks.tell()
        return lines[-1] - lines[n_rows]


def first_rows(head: bytes, request: Request) -> tuple[Dialect, list[Row], list[int], Request]:
    """The dialect of a text, its first rows with their lines, and the request with its notation."""
    texts = head.decode().split("\n")
    separator = request.separator or find_separator(texts) or NO_SEPARATOR
    rows, lines, _ = (dialect := Dialect(separator)).split(head)
    if stated_separator(texts[0]):
        rows[0] = ()
    commas = [cell for row in rows for cell in row if "," in cell and has_decimal_comma(cell)]
    # Between tabs, 1,234 is as likely to be thousands.
    grouped = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*").fullmatch
    if separator != "," and commas and (separator == ";" or not all(map(grouped, commas))):
        request = replace(request, notation=replace(request.notation, has_decimal_commas=True))
    # R writes no heading above its row names.
    names = [len(row) == len(rows[0]) + 1 and row[-1] and row[0] for row in rows[1:] if row]
    if separator in " \t" and names[1:] and names == [str(at + 1) for at in range(len(names))]:
        rows[0] = ("", *rows[0])
    return dialect, rows, lines, request


def without_lines(span: range, block: bytes, count: int) -> range:
    """Where a block lies, less its last `count` lines."""
    lines = block.splitlines(keepends=True)[-count:] if count else []
    return span[: len(span) - sum(map(len, lines))]


def read_delimited(content: Content, request: Request) -> "DelimitedTable":
    """The table in the whole of a text."""
    form = TextFormat.of(head := head_of(content), request)
    blocks = _cut(content, range(form.start(head), len(content)), form.dialect)
    while blocks:
        block = content[(last := blocks.pop()).start : last.stop]
        count = form.closing_lines(block, partial(_line_at, content, last.start))
        if last := without_lines(last, block, count):
            return DelimitedTable(content, form, blocks=[*blocks, last])
    return DelimitedTable(b"", form)


def _line_at(content: Content, position: int) -> int:
    return 1 + content[:position].count(b"\n")


def _cut(content: Content, span: range, dialect: Dialect, count: int = 0) -> list[range]:
    """Some text as about `count` blocks, or by default as an equal number for each thread."""
    if not count:
        threads = min(get_threads(), 1 + 8 * len(span) // BLOCK_BYTES)
        count = threads * (1 + len(span) // (threads * BLOCK_BYTES))
    ends = [span.start]
    for stop in span[:: 1 + len(span) // count][1:]:
        ends.append(dialect.end_of_rows(content, ends[-1], stop))
    return [range(*pair) for pair in pairwise([*ends, span.stop]) if pair[0] < pair[1]]


class DelimitedTable(FileTable):
    """The rows of data in some blocks of `content`, by default in all of it.

    Most blocks hold nothing but full rows of data, and go straight to Arrow. Any other is first
    split into rows, which are judged as a sheet's are, and written again.
    """

    def __init__(
        self,
        content: Content,
        form: TextFormat,
        first_line: int = 1,
        blocks: list[range] | None = None,
    ) -> None:
        self._content, self._form, self._first_line = content, form, first_line
        self._blocks = blocks or _cut(content, range(len(content)), form.dialect)
        self._rewritten: dict[int, bytes] = {}
        self._lines: dict[int, Any] = {}
        self._parsed: dict[tuple[int, Any], list[Any]] = {}
        self._cells: dict[int, Cells] = {}
        self._likely_types = _likely_types(form.table)
        self._load()
        self._starts = [0, *accumulate(map(len, self._batches))]
        self.n_rows, self.separator = self._starts[-1], form.separator
        # A column with no name counts only if it holds something.
        table = self._form.table
        self._columns: Sequence[int] = range(table.width)
        spare = {at for at in table.spare if not "".join(self.cells(at).distinct).strip()}
        self._columns = [at for at in self._columns if at not in spare]
        headings = table.headings and [table.headings[at] for at in self._columns]
        super().__init__(table.request, headings, len(self._columns))

    def _load(self) -> None:
        """Parse the wanted columns of every block."""
        form, table = self._form, self._form.table
        self._wanted = {column: at for at, column in enumerate(table.wanted_columns())}
        found = dict(zip(self._blocks, parallel_map(self._regular, self._blocks), strict=True))
        # Judging rows is slow, so it is confined to the smaller blocks that need it.
        for block in [b for b in self._blocks if found[b] is None and 16 * len(b) > BLOCK_BYTES]:
            parts = _cut(self._content, block, form.dialect, 1 + 64 * len(block) // BLOCK_BYTES)
            del found[block]
            found |= zip(parts, parallel_map(self._regular, parts), strict=True)
        self._blocks = sorted(found, key=lambda block: block.start)
        self._batches = [found[block] for block in self._blocks]
        remarks, line, position = Remarks(table), self._first_line, 0
        for at in [at for at, batch in enumerate(self._batches) if batch is None]:
            if remarks.has_empty_rows and (batch := self._regular(self._blocks[at], True)):
                self._batches[at] = batch
                continue
            line += self._content[position : (position := self._blocks[at].start)].count(b"\n")
            rows, lines, unclosed = form.dialect.split(self._block(at), line)
            for row in unclosed:
                raise ValueError(f"{table.request.title}, line {lines[row]}: {UNCLOSED}")
            kept = remarks.data_among(rows, lines)
            width = max((len(rows[row]) for row in kept), default=0)
            if table.headings is None and width > table.width:
                self._form, self._rewritten = replace(form, table=table.widened(width)), {}
                return self._load()
            self._lines[at] = np.array(lines)[kept]
            self._rewritten[at] = form.dialect.join([table.fitted(rows[r], lines[r]) for r in kept])
            self._batches[at] = self._infer(self._rewritten[at]) if kept else ()
        remarks.tell()
        self._used = [at for at, batch in enumerate(self._batches) if len(batch)]
        self._batches = [self._batches[at] for at in self._used]
        return None

    def _block(self, at: int) -> bytes:
        block = self._blocks[at]
        return self._rewritten.get(at) or self._content[block.start : block.stop]

    def _parse(self, block: bytes, columns: Sequence[int], kind: Any, hints: Any = None) -> Any:
        """Some columns of a block, as a `kind` of text, or else with the types that Arrow finds."""
        names, notation = list(map(str, columns)), self._form.table.request.notation
        return self._form.dialect.parse(
            block,
            self._form.table.width,
            include_columns=names,
            column_types=dict.fromkeys(names, kind) if kind else hints,
            null_values=[""] if kind else notation.missing_words,
            strings_can_be_null=kind is not None and kind != _WORDS,
            decimal_point=notation.likely_decimal,
            true_values=[],
            false_values=[],
            auto_dict_encode=True,
            auto_dict_max_cardinality=2**31 - 1,
        )

    def _infer(self, block: bytes, columns: Sequence[int] = ()) -> Any:
        """Arrow's numbers are those of `Notation`, except for codes such as 007 and 0x1F."""
        columns = columns or list(self._wanted)
        try:
            batch = self._parse(block, columns, None, self._likely_types)
        except pa.ArrowInvalid:
            batch = self._parse(block, columns, None)
        whole = [at for at, kind in enumerate(batch.schema.types) if kind == pa.int64()]
        if whole and _may_hold_codes(block, self._form.dialect.separator):
            texts = self._parse(block, [columns[at] for at in whole], _WORDS)
            for at, text in zip(whole, texts.columns, strict=True):
                if re.search(r"\n\s*0[\dxX]", "\n".join(["", *text.dictionary.to_pylist()])):
                    batch = batch.set_column(at, str(columns[at]), text)
        return batch

    def _regular(self, span: range, may_be_empty: bool = False) -> Any:
        """The wanted columns of a block; None if it may hold anything but full rows of data."""
        if not self._form.dialect.is_plain(block := self._content[span.start : span.stop]):
            return None
        try:
            batch = self._infer(block)
        except pa.ArrowInvalid:
            return None
        headings = self._form.table.headings or [""] * self._form.table.width
        names = (headings[column].strip() for column in self._wanted)
        if b"#" not in block and b"`" not in block and _has_a_value_in_each_row(batch, names):
            return batch
        between, width = re.escape(self._form.dialect.separator), len(headings)
        blank = rf'[ \t"{between}]'
        empty = rf'(?!(?=[^\r\n])(?:"")?(?:{between}(?:"")?){{{width - 1}}}\r?\n)' * may_be_empty
        name = re.escape(next((name.strip() for name in headings if name.strip()), "```"))
        odd = rf'\n{empty}(?:"?(?:#[ #]|```)|{blank}*+(?:[\r\n]|{name}(?!\w)))'
        return None if re.search(odd.encode(), b"\n%b\n" % block.removesuffix(b"\n")) else batch

    def _arrays(self, column: int, kind: Any = None) -> list[Any]:
        """A column, block by block. The wanted columns are parsed together, as are the others."""
        column = self._columns[column]
        if kind is None and column in self._wanted:
            return [batch.column(self._wanted[column]) for batch in self._batches]
        if (column, kind) not in self._parsed:
            every, is_wanted = range(self._form.table.width), column in self._wanted
            columns = [at for at in every if (at in self._wanted) == is_wanted]
            if kind == _WORDS and len(columns) < 20:  # Encoding measurements as words is slow.
                columns = [column]

            def parse(at: int) -> Any:
                block = self._block(at)
                return self._parse(block, columns, kind) if kind else self._infer(block, columns)

            batches = parallel_map(parse, self._used)
            for at, other in enumerate(columns):
                self._parsed[other, kind] = [batch.column(at) for batch in batches]
        return self._parsed[column, kind]

    def line_of(self, row: int) -> int:
        at = self._used[position := bisect(self._starts, row) - 1]
        if at not in self._lines:
            line = self._first_line - 1 + _line_at(self._content, self._blocks[at].start)
            self._lines[at] = self._form.dialect.split(self._block(at), line).lines
        return int(self._lines[at][row - self._starts[position]])

    def first_cells(self, column: int) -> list[str]:
        rows, at = self._form.table.sample[:N_FIRST_CELLS], self._columns[column]
        return [row[at] if at < len(row) else "" for row in rows]

    def cells(self, column: int) -> Cells:
        if (at := self._columns[column]) not in self._cells:
            self._cells[at] = self._encoded(column)
        return self._cells[at]

    def _encoded(self, column: int) -> Cells:
        arrays = self._arrays(column) if self._columns[column] in self._wanted else []
        if not arrays or any(array.type != _WORDS for array in arrays):
            arrays = self._arrays(column, _WORDS)
        if not (arrays := pa.chunked_array(arrays, _WORDS).unify_dictionaries().chunks):
            return Cells.of([])
        codes = np.concatenate([_values(array, "i4") for array in arrays], dtype=np.int64)
        return Cells(arrays[0].dictionary.to_pylist(), codes)

    def texts(self, column: int) -> Any:
        return pa.chunked_array(self._arrays(column, pa.string()), pa.string()).combine_chunks()

    def typed(self, column: int) -> Array | None:
        arrays = self._arrays(column)
        if not arrays or not all(a.type in _TIMES and not a.null_count for a in arrays):
            grid = self._side_by_side([pa.record_batch([array], ["0"]) for array in arrays])
            return None if grid is None else grid[:, 0]
        parts = [_values(array, f"i{array.type.byte_width}") for array in arrays]
        pairs = [(part, _TIMES[array.type]) for part, array in zip(parts, arrays, strict=True)]
        finest = "ns" if any(unit == "ns" and (part % 1000).any() for part, unit in pairs) else "us"
        times = [part.astype(np.int64, copy=False).view(f"M8[{unit}]") for part, unit in pairs]
        return np.concatenate(times, dtype=f"M8[{finest}]")

    def numbers(self, columns: Sequence[int]) -> Array | None:
        positions = [self._wanted.get(self._columns[column]) for column in columns]
        if None in positions:
            return None
        return self._side_by_side([batch.select(positions) for batch in self._batches])

    def _side_by_side(self, batches: list[Any]) -> Array | None:
        """(rows, columns) if every column is of numbers, has some, and keeps all their digits."""
        types = [batch.schema.types for batch in batches]
        by_column = [set(column) for column in zip(*types, strict=True)]
        if not by_column or any(kinds - _NUMBERS or kinds == {pa.null()} for kinds in by_column):
            return None
        are_whole = set().union(*by_column) == {pa.int64()}
        are_whole = are_whole and not any(a.null_count for batch in batches for a in batch.columns)
        grid = np.empty((self.n_rows, len(by_column)), np.int64 if are_whole else np.float64)

        def fill(at: int) -> bool:
            batch, rows = batches[at], grid[self._starts[at] : self._starts[at + 1]]
            for column in [c for c, kind in enumerate(types[at]) if kind == pa.null()]:
                batch = batch.set_column(column, "", pa.nulls(len(batch), pa.float64()))
            rows[:] = batch.to_tensor(null_to_nan=not are_whole).to_numpy()
            return (
                are_whole
                or not max(np.fmax.reduce(rows, None), -np.fmin.reduce(rows, None)) >= 2**53
            )

        return grid if all(parallel_map(fill, range(len(batches)))) else None


def _likely_types(table: TableFormat) -> dict[str, Any]:
    """Those of the columns that begin with numbers. Among thousands, inference is slow."""
    mark = table.request.notation.likely_decimal
    are_numbers = re.compile(rf"(?:(?:-?\d++(?:[{mark}]\d++(?:e[-+]?\d++)?)?)? )++").fullmatch
    texts = enumerate(" ".join(cells) + " " for cells in zip(*table.sample, strict=False))
    numeric = ((at, text) for at, text in texts if text.strip() and are_numbers(text))
    return {str(at): pa.float64() if mark in text else pa.int64() for at, text in numeric}


def _values(array: Any, dtype: str) -> Array:
    """Arrow's own conversion to NumPy imports pandas, which takes longer than most reads."""
    return np.frombuffer(array.buffers()[1], dtype)[array.offset : array.offset + len(array)]


def _has_a_value_in_each_row(batch: Any, headings: Iterable[str]) -> bool:
    """Whether the parsed columns show that no row is blank or repeats the header."""
    has_value = np.zeros(len(batch), bool)
    for array, heading in zip(batch.columns, headings, strict=True):
        if array.type == _WORDS:
            is_value = [word.strip() not in ("", heading) for word in array.dictionary.to_pylist()]
            has_value |= all(is_value) or np.array(is_value)[_values(array, "i4")]
        elif array.null_count < len(array) and not is_number(heading):
            bits = array.null_count and np.frombuffer(array.buffers()[0], np.uint8)
            has_value |= not array.null_count or np.unpackbits(bits, None, len(array), "little") > 0
        if has_value.all():
            return True
    return False


def _may_hold_codes(block: bytes, separator: str) -> bool:
    """Whether some cell may begin with 0 and another digit or letter, unless as in 05:30."""
    data = np.frombuffer(b"\n%b\n\n" % block, np.uint8)
    before, first, second, third = (data[at : len(data) - 3 + at] for at in range(4))
    found = (before <= ord(",")) & (first == ord("0"))
    if separator > ",":
        found |= (before == separator.encode()[0]) & (first == ord("0"))
    at = np.flatnonzero(found & (second >= ord("0")) & (third != ord(":")))
    return bool((second[at] != separator.encode()[0]).any())
