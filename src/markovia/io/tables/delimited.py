"""The syntax of CSV and other delimited text, and the format that its first lines settle.

Text is UTF-8 bytes, and a block is a run of whole rows.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from mmap import mmap
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from markovia.io.tables.grid import Rows, TableFormat
from markovia.io.tables.rows import HEAD, is_comment
from markovia.io.tables.table import Request

Content: TypeAlias = bytes | mmap

NO_SEPARATOR = "\x1f"
SEPARATORS = "\t;|,"
UNCLOSED = "a quotation mark is not closed properly"
HEAD_BYTES = 1 << 14
"""The head of a text with long lines ends a few lines after this."""
_TAIL_BYTES = 1 << 12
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


class Dialect:
    """Cells between separators, quoted as in RFC 4180. A run of spaces is one separator.

    Many programs write tabs and never quote. So between tabs a quoted cell holds tabs or line
    ends but not both, and begins with neither; any other quotation mark is an ordinary character.
    """

    def __init__(self, separator: str) -> None:
        self.separator, between = separator, re.escape(separator)
        self._beside_quotes = f'"\r\n{separator}'.encode()
        other, spaces = rf"[^\r\n{between}]", " *" * (separator != " ")
        between_tabs = r'(?![\t\r\n])(?:(?:[^"\t]++|"")*+|(?:[^"\n]++|"")*+)'
        inside = between_tabs if separator == "\t" else r'(?:[^"]++|"")*+'
        opening, closing = f'{spaces}"', f'"{spaces}(?!{other})'
        cell = f"(?:{opening}{inside}{closing}|{other}*+)"
        ended = rf"(?!{opening}{inside}\Z){cell}"  # More text may yet close an open quote.
        self._cells = re.compile(f"{between}(?:{opening}({inside}){closing}|({other}*))")
        self._rows = re.compile(rf'(?!\Z)([^"\r\n]*+|{cell}(?:{between}{cell})*+)(?:\r\n?|\n|\Z)')
        self._whole_rows = re.compile(rf"(?:{ended}(?:{between}{ended})*+[\r\n])*+")

    def end_of_rows(self, content: Content, start: int, stop: int) -> int:
        """Where the last whole row between two positions ends; `start` if there is none."""
        stop = content.rfind(b"\n", start, stop) + 1 or start
        quote = content.rfind(b'"', start, stop)
        # A quote that follows an ordinary character opens no cell.
        if quote < 0 or (quote > start and content[quote - 1] not in self._beside_quotes + b" "):
            return stop
        # Latin-1 has a character for each byte, so it keeps the positions in any encoding.
        return start + len(self._whole_rows.findall(content[start:stop].decode("latin-1"))[0])

    def is_plain(self, block: bytes) -> bool:
        """Whether Arrow, which forgives any quotation mark, finds the cells that `split` does."""
        lines = b"\n%b\n" % block if self.separator == " " else b""
        if not self.separator.isascii() or any(p in lines for p in (b"  ", b"\n ", b" \n", b" \r")):
            return False
        if b'"' not in block:
            return True
        data = np.frombuffer(b"\n%b\n" % block, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        if self.separator == "\t" and (quotes.searchsorted(np.flatnonzero(data == 9)) % 2).any():
            return False
        outside = data[quotes[::2] - 1].tobytes() + data[quotes[1::2] + 1].tobytes()
        return not len(quotes) % 2 and not outside.translate(None, self._beside_quotes)

    def split(self, text: str, line: int = 1) -> tuple[Rows, list[int]]:
        """The rows of a block that begins at `line`, and the lines of those that are `UNCLOSED`."""
        if self.separator == " ":
            text = re.sub(r'("[^"\n]*")|(?<![^ \r\n]) +| +(?![^\r\n])', r"\1", text)
        rows: Rows = {}
        unclosed = []
        for row in self._rows.findall(text):
            if '"' in row:
                cells = self._cells.findall(self.separator + row)
                rows[line] = tuple([bare or quoted.replace('""', '"') for quoted, bare in cells])
                if self.separator != "\t" and any(c.lstrip(" ")[:1] == '"' for _, c in cells):
                    unclosed.append(line)
                line += len(row.encode().splitlines())
            else:
                rows[line] = tuple(row.split(self.separator)) if row.strip(" ") else ()
                line += 1
        return rows, unclosed


class Span(NamedTuple):
    """Where a block lies, and the line on which it begins."""

    start: int
    stop: int
    line: int


def count_lines(block: bytes | memoryview) -> int:
    """The line ends in a block. NumPy counts them several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def first_rows(head: bytes, request: Request) -> tuple[Dialect, Rows, Request]:
    """The dialect of a text, its first rows, and the request with the notation that they show."""
    lines = (text := head.decode()).split("\n")
    separator = request.separator or find_separator(lines) or NO_SEPARATOR
    rows, _ = (dialect := Dialect(separator)).split(text)
    if stated_separator(lines[0]):
        rows[1] = ()
    first, *others = rows.values()
    commas = [c for row in rows.values() for c in row if "," in c and has_decimal_comma(c)]
    # Between tabs, 1,234 is as likely to be thousands.
    grouped = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*").fullmatch
    if separator != "," and commas and (separator == ";" or not all(map(grouped, commas))):
        request = replace(request, notation=replace(request.notation, has_decimal_commas=True))
    # R writes no heading above its row names.
    names = [len(row) == len(first) + 1 and row[-1] and row[0] for row in others if row]
    if separator in " \t" and names[1:] and names == [str(at + 1) for at in range(len(names))]:
        rows[1] = ("", *first)
    return dialect, rows, request


@dataclass(frozen=True)
class TextFormat:
    """All that is needed to parse any block of a text."""

    dialect: Dialect
    table: TableFormat

    @classmethod
    def of(cls, head: bytes, request: Request) -> Self:
        """The format of a text that begins with these lines."""
        dialect, rows, request = first_rows(head, request)
        return cls(dialect, TableFormat.of(rows, request))

    @property
    def separator(self) -> str:
        """The one with which to write the rows back."""
        comma = ";" if self.table.request.notation.likely_decimal == "," else ","
        return self.dialect.separator if self.dialect.separator in SEPARATORS else comma

    def start(self, head: bytes) -> int:
        """Where the data begins."""
        return _length_of_lines(head, self.table.first_line - 1)

    def without_end(
        self, spans: list[Span], read: Callable[[Span], bytes], encoding: str = "utf-8"
    ) -> list[Span]:
        """A text's blocks, less the totals, remarks and blank rows that close its table."""
        for at, span in reversed(list(enumerate(spans))):
            block = read(span)
            for start in (self.dialect.end_of_rows(block, 0, max(len(block) - _TAIL_BYTES, 0)), 0):
                line, tail = span.line + count_lines(block[:start]), block[start:]
                rows, _ = self.dialect.split(tail.decode(encoding, "replace"), line)
                if (end := self.table.end_of(rows)) != rows:
                    break
            self.table.remark_on_end(end)
            if end != rows:
                length = _length_of_lines(tail, min(end) - line) if end else len(tail)
                return [*spans[:at], span._replace(stop=span.start + start + length)]
        return []


def _length_of_lines(text: bytes, count: int) -> int:
    return sum(map(len, text.splitlines(keepends=True)[:count]))
