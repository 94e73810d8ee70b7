"""Files that are runs of symbols with no columns: FASTA and plain text."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from markovia.core.labels import Labels
from markovia.core.types import Array, Ints
from markovia.data.arrays import as_array
from markovia.data.tables.layout import Layout
from markovia.data.tables.notation import is_number, number
from markovia.data.tables.roles import Expected
from markovia.data.tables.table import Cells
from markovia.io.tables.delimited import NO_SEPARATOR
from markovia.io.tables.headers import is_comment, matches, wanted_names
from markovia.io.tables.table import FileTable, Request

UNKNOWN_BASES = tuple("NRYKMSWBDHV-.")
MAX_WORD_LENGTH = 12
"""Lines with no spaces that are longer than this on average are strings of one-letter symbols."""


class SymbolTable(FileTable):
    """Sequences of symbols as a long table, with a row for each step.

    Args:
        lines, line_lengths: the number of each line of symbols, and how many it holds.
    """

    fixed_layout = Layout(columns=("symbol",), by=("sequence",))

    def __init__(
        self,
        request: Request,
        symbols: Cells,
        names: Sequence[str],
        lengths: Sequence[int],
        lines: Sequence[int],
        line_lengths: Sequence[int],
    ) -> None:
        self.title, self.notation, self.n_rows = request.title, request.notation, len(symbols.codes)
        self.name_columns(["sequence", "position", "symbol"], 3)
        self._symbols, self._names, self._lengths = symbols, list(names), np.array(lengths)
        self._lines, self._line_ends = lines, np.cumsum([0, *line_lengths])

    def typed(self, column: int) -> Array | None:
        if column != 1:
            return None
        starts = self._lengths.cumsum() - self._lengths
        return np.asarray(np.arange(1, self.n_rows + 1) - np.repeat(starts, self._lengths))

    def cells(self, column: int) -> Cells:
        if column == 0:
            return Cells(self._names, np.repeat(np.arange(len(self._names)), self._lengths))
        if (positions := self.typed(column)) is not None:
            return Cells(list(map(str, range(1, self._lengths.max() + 1))), positions - 1)
        return self._symbols

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self._line_ends, row, side="right")) - 1
        return f"line {self._lines[at]}, position {row - self._line_ends[at] + 1}"


def read_fasta(text: str, request: Request) -> SymbolTable:
    """A sequence for each record. Case is dropped, and in DNA or RNA an unknown base is missing."""
    names: list[str] = []
    lengths: list[int] = []
    lines, strings = [], []
    seen: Counter[str] = Counter()
    for line_number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith(">"):
            name = next(iter(line.lstrip()[1:].split()), str(len(names) + 1))
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
            lengths.append(0)
        elif (string := "".join(line.split())) and not line.startswith((";", "#", "```")):
            if not names:
                raise ValueError(f"{request.title}, line {line_number}: no '>' line precedes it")
            lines.append(line_number)
            strings.append(string)
            lengths[-1] += len(string)
    if not all(lengths):
        raise ValueError(f"{request.title}: the record {names[lengths.index(0)]!r} is empty")
    symbols = _characters("".join(strings))
    expected = request.expect if isinstance(request.expect, Labels) else ()
    known = {str(symbol).upper(): str(symbol) for symbol in expected}
    letters = [letter.upper() for letter in symbols.distinct]
    counts = np.bincount(symbols.codes)
    bases = sum(count for letter, count in zip(letters, counts, strict=True) if letter in "ACGTUN-")
    request = request.with_default_missing(UNKNOWN_BASES if bases > 0.9 * counts.sum() else ())
    symbols = Cells([known.get(letter, letter) for letter in letters], symbols.codes)
    table = SymbolTable(request, symbols, names, lengths, lines, list(map(len, strings)))
    if invalid := [at for at, c in enumerate(letters) if not re.fullmatch(r"[A-Z*.?-]", c)]:
        row = symbols.first_row_of(invalid)
        letter = letters[symbols.codes[row]]
        raise ValueError(f"{request.title}, {table.place(row)}: {letter!r} is not a FASTA letter")
    return table


def plain_separator(head: list[str], request: Request) -> str | None:
    """The separator of a table that is aligned by spaces or has one column; None for symbols."""
    lines = (line for line in head if line.strip() and not is_comment([line]))
    rows = [line.replace('"', "").split() for line in lines]
    if len(rows) < 2:
        return None
    first, *body = rows
    widths = set(map(len, body))
    if len(widths) > 1:
        return None
    words = Counter(chain.from_iterable(body))
    are_numbers = 2 * sum(n for word, n in words.items() if is_number(word)) > words.total()
    has_header = request.header or matches(first, wanted_names(request))
    if not has_header and request.symbols.issuperset(first):
        return None
    if widths == {1}:
        is_new = first[0] not in words and not is_number(first[0]) and len(first) == 1
        repeats = min(words.values()) > 1 or 5 * len(words) <= len(body)
        return NO_SEPARATOR if has_header or (is_new and (are_numbers or repeats)) else None
    is_named = any(map(is_number, words)) and not any(w in words or is_number(w) for w in first)
    is_measured = widths == {len(first)} and any(type(number(word)) is float for word in words)
    return " " if has_header or is_named or is_measured else None


def read_plain(text: str, request: Request) -> SymbolTable:
    """A sequence for each line of words or string of letters; one word a line is one sequence."""
    by_line = [() if line.startswith("```") else tuple(line.split()) for line in text.split("\n")]
    lines = [line_number for line_number, row in enumerate(by_line, 1) if row]
    if not (rows := list(filter(None, by_line))):
        raise ValueError(f"{request.title} is empty")
    if len(rows) == 1 and len(listed := re.split("[,;]", text)) >= max(len(rows[0]), 2):
        rows = [tuple(listed)]
    words = list(chain.from_iterable(rows))
    sizes = list(map(len, rows))
    if len(words) > len(rows):
        symbols, lengths = Cells.of(words), sizes
    elif _are_strings(words, request.expect):
        symbols = _characters("".join(words))
        lengths = sizes = list(map(len, words))
    else:
        symbols, lengths = Cells.of(words), [len(words)]
    names = [str(at + 1) for at in range(len(lengths))]
    return SymbolTable(request, symbols, names, lengths, lines, sizes)


def _are_strings(words: list[str], expect: Expected) -> bool:
    """Whether lines with no spaces are sequences of letters, and not one symbol each."""
    sample = words[:1000]
    if 2 * sum(len(word) > 1 and word != "NA" for word in sample) <= len(sample):
        return False
    if isinstance(expect, Labels):
        return all(len(str(symbol)) == 1 for symbol in expect)
    if expect == "numbers" or any(type(number(w)) is float for w in sample if not w.isdecimal()):
        return False
    mostly_new = 2 * len(set(sample)) > len(sample)
    few_letters = len(set("".join(sample))) <= 4 and not all(map(is_number, sample))
    is_long = sum(map(len, sample)) > MAX_WORD_LENGTH * len(sample)
    return len(words) == 1 or (mostly_new and (few_letters or is_long))


def _characters(text: str) -> Cells:
    points = as_array(text).view(np.uint32)
    present = np.bincount(points) > 0
    codes: Ints = (present.cumsum() - 1).take(points)
    return Cells(list(map(chr, np.flatnonzero(present))), codes)
