"""The syntax of CSV and other delimited text: separators, quotes, and where a row ends.

Text is UTF-8 bytes, and a block is a run of whole rows. Arrow parses every cell. It forgives a
quotation mark that is never closed and refuses rows of unequal length, so blocks are checked for
the one and padded for the other.
"""

import re
from bisect import bisect
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from mmap import mmap
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from markovia.io.tables.rows import HEAD, Row, is_comment

Content: TypeAlias = bytes | mmap

NO_SEPARATOR = "\x1f"
SEPARATORS = "\t;|,"
HEAD_BYTES = 1 << 14
"""The head of a text with long lines ends a few lines after this."""
has_decimal_comma = re.compile(r"\s*[-+−(]?[\d. \u00a0]*\d,\d+(?:[eE][-+]?\d+|[-)])?\s*").fullmatch
stated_separator = re.compile(r'"?sep=(.)"?\W*').fullmatch


def head_of(content: Content) -> bytes:
    """The first whole lines, from which the format is settled."""
    end = n_rows = n_late = n_quotes = 0
    while end < len(content) and n_rows < HEAD and n_late < 8:
        line = content[end : (end := content.find(b"\n", end) + 1 or len(content))]
        n_quotes += line.count(b'"')
        # Comments and the lines of a quoted cell say nothing of the format.
        if end > 16 * HEAD_BYTES or (line.strip() and line[0] != ord("#") and not n_quotes % 2):
            n_rows, n_late = n_rows + 1, n_late + (end > HEAD_BYTES)
    return content[:end]


def find_separator(head: list[str]) -> str | None:
    """The separator that cuts the most lines into equally many cells; None for one column."""
    if stated := stated_separator(head[0]):
        return stated[1]
    text = "\n".join(line for line in head if line.strip() and not is_comment([line]))
    lines = re.sub(r'(?<![^\n\t;|, ])"(?!\t)(?:[^"]|"")*+"(?![^\r\n\t;|, ])', "_", text).split("\n")
    scores = {}
    for separator in SEPARATORS:
        widths = Counter(line.count(separator) for line in lines)
        del widths[0]
        if widths and 2 * widths.total() > len(lines) - 2 * (widths.total() > 1):
            scores[separator] = max(widths.values())
    best = max(scores, key=scores.__getitem__, default=None)
    if best == "," and (first := next(at for at, line in enumerate(lines) if "," in line)):
        # One heading above 1,5 and 2,25 is one column of numbers.
        body = [line for line in lines[first:] if "," in line]
        return None if all(map(has_decimal_comma, body)) else best
    return best


class Rows(NamedTuple):
    """A block as text."""

    cells: list[Row]
    """A blank line has none."""
    lines: list[int]
    """The line on which each row begins, and then the line after the block."""
    unclosed: list[int]
    """The rows with a quotation mark that is not closed properly."""


@dataclass(frozen=True)
class Dialect:
    """Cells between separators, quoted as in RFC 4180. A run of spaces is one separator.

    Many programs write tabs and never quote. So between tabs a quoted cell holds tabs or line
    ends but not both, and begins with neither; any other quotation mark is an ordinary character.
    """

    separator: str

    @cached_property
    def _byte(self) -> bytes:
        """The separator for Arrow, which takes only ASCII."""
        return (self.separator if self.separator.isascii() else NO_SEPARATOR).encode()

    @cached_property
    def _inside(self) -> re.Pattern[bytes]:
        """What may stand between the quotes of a cell."""
        between_tabs = rb'(?![\t\r\n])(?:(?:[^"\t]++|"")*+|(?:[^"\n]++|"")*+)'
        return re.compile(between_tabs if self.separator == "\t" else rb'(?:[^"]++|"")*+')

    @cached_property
    def _opened(self) -> re.Pattern[bytes]:
        """A cell that opens with a quote. Its text is group 1 if it is closed, or else group 2."""
        other, spaces = rb"[^\r\n%b]" % re.escape(self._byte), b" *" * (self.separator != " ")
        parts = other, spaces, self._inside.pattern, spaces, other, other
        return re.compile(rb'(?<!%b)%b"(?:(%b)"%b(?!%b)|(%b*))' % parts)

    def end_of_rows(self, content: Content, start: int, stop: int) -> int:
        """Where the last whole row between two positions ends; `start` if there is none."""
        stop = content.rfind(b"\n", start, stop) + 1 or start
        quote = content.rfind(b'"', start, stop)
        # A quote that follows an ordinary character opens no cell.
        if quote < 0 or (quote > start and content[quote - 1] not in b'"\r\n ' + self._byte):
            return stop
        for cell in self._opened.finditer(block := content[start:stop]):
            if cell[1] is None and self._inside.fullmatch(block, cell.start(2)):
                return self.end_of_rows(content, start, start + cell.start())
        return stop

    def is_plain(self, block: bytes) -> bool:
        """Whether Arrow finds the right cells in a block as it stands."""
        lines, pads = b"\n%b\n" % block if self.separator == " " else b"", (b"  ", b"\n ", b" \n")
        if not self.separator.isascii() or any(pad in lines for pad in (*pads, b" \r")):
            return False
        if b'"' not in block:
            return True
        data = np.frombuffer(b"\n%b\n" % block, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        if self.separator == "\t" and (quotes.searchsorted(np.flatnonzero(data == 9)) % 2).any():
            return False
        outside = data[quotes[::2] - 1].tobytes() + data[quotes[1::2] + 1].tobytes()
        return not len(quotes) % 2 and not outside.translate(None, b'"\r\n' + self._byte)

    def parse(self, block: bytes, width: int, **conversion: Any) -> Any:
        """A plain block as an Arrow record batch, whose columns are called "0", "1", ..."""
        from pyarrow import BufferReader, csv

        names, quote = list(map(str, range(width))), b'"' in block and '"'
        reading = csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names)
        parsing = csv.ParseOptions(
            delimiter=self._byte.decode(), quote_char=quote, ignore_empty_lines=False
        )
        converting = csv.ConvertOptions(check_utf8=False, **conversion)
        table = csv.read_csv(BufferReader(block), reading, parsing, converting)
        return table.combine_chunks().to_batches()[0]

    def split(self, block: bytes, first_line: int = 1) -> Rows:
        """The rows of any block, however many cells each has."""
        strays: list[int] = []

        def requoted(cell: re.Match[bytes]) -> bytes:
            if cell[1] is None and self.separator != "\t":
                strays.append(cell.start())
            return b'"%b"' % (cell[0].replace(b'"', b'""') if cell[1] is None else cell[1])

        block = block.replace(self.separator.encode(), self._byte)
        if self.separator == " ":
            block = re.sub(rb'("[^"\n]*")|(?<![^ \r\n]) +| +(?![^\r\n])', rb"\1", block)
        records = bare = lines = block.splitlines()
        if b'"' in block:
            text = self._opened.sub(requoted, block if block.endswith(b"\n") else block + b"\n")
            quoted = rb'(?<![^\r\n%b])"(?:[^"]++|"")*+"' % re.escape(self._byte)
            records = re.findall(rb'((?:[^"\r\n]++|%b|")*+)(?:\r\n?|\n)' % quoted, text)
            bare = re.sub(quoted, b"_", text).splitlines()
        widths = [row.count(self._byte) + 1 if row.strip(b" ") else 0 for row in bare]
        heights = (len(record.splitlines()) or 1 for record in records)
        numbers = list(accumulate(heights, initial=first_line))
        ends = list(accumulate(map(len, block.splitlines(True)))) if strays else []
        unclosed = [bisect(numbers, first_line + bisect(ends, at)) - 1 for at in strays]
        if not (width := max(widths, default=0)):
            return Rows([()] * len(lines), numbers, [])
        pairs = zip(records, widths, strict=True)
        padded = b"".join(row + self._byte * (width - (n or 1)) + b"\n" for row, n in pairs)
        types = dict.fromkeys(map(str, range(width)), "string")
        columns = self.parse(padded, width, column_types=types).to_pydict().values()
        if not self.separator.isascii():
            columns = [[cell.replace(NO_SEPARATOR, self.separator) for cell in c] for c in columns]
        rows = zip(zip(*columns, strict=True), widths, strict=True)
        return Rows([row[:n] for row, n in rows], numbers, unclosed)

    def join(self, rows: list[Row]) -> bytes:
        """A plain block of these rows."""
        between = f'"{self._byte.decode()}"'
        lines = (between.join([cell.replace('"', '""') for cell in row]) for row in rows)
        return "".join(f'"{line}"\n' for line in lines).encode()
