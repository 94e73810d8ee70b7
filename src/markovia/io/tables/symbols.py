"""Files that are runs of symbols with no columns: FASTA, FASTQ and plain text."""

import re
from collections import Counter
from itertools import chain, zip_longest

import numpy as np

from markovia.chain.journeys import ARROW, are_paths
from markovia.core.labels import Labels
from markovia.core.notes import note
from markovia.core.types import Array, Ints
from markovia.data.arrays import as_array
from markovia.data.tables.layout import Expected, Layout
from markovia.data.tables.notation import is_number, number
from markovia.data.tables.table import Cells
from markovia.io.tables.delimited import NO_SEPARATOR
from markovia.io.tables.rows import is_comment, matches, wanted_names
from markovia.io.tables.table import FileTable, Request

UNKNOWN_BASES = tuple("NRYKMSWBDHVX-.?nrykmswbdhvx")
"""The IUPAC ambiguity codes, the mask and the gaps."""
MAX_KMER_LENGTH = 6
"""Lines of bases that recur, and are no longer than this on average, are one symbol each."""
MAX_WORD_LENGTH = 12
"""Lines with no spaces that are longer than this on average are strings of one-letter symbols."""
_is_bases = re.compile(f"[ACGTUacgtu{re.escape(''.join(UNKNOWN_BASES))}]+").fullmatch


class SymbolTable(FileTable):
    """Sequences of symbols as a long table, with a row for each step.

    Args:
        lengths: the steps of each sequence, by name.
        per_line: how many symbols each line of the file holds.
    """

    fixed_layout = Layout(columns=("symbol",), by=("sequence",))

    def __init__(
        self, request: Request, symbols: Cells, lengths: dict[str, int], per_line: list[int]
    ) -> None:
        super().__init__(request, ["sequence", "position", "symbol"], 3)
        self.n_rows, self._symbols = len(symbols.codes), symbols
        self._names, self._lengths = list(lengths), np.array(list(lengths.values()))
        self._line_starts = np.cumsum([0, *per_line])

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
        line = int(self._line_starts.searchsorted(row, "right"))
        return f"line {line}, position {row - self._line_starts[line - 1] + 1}"


def is_fasta_or_fastq(lines: list[str]) -> bool:
    """Whether a file is in either format, from its first lines that are not blank."""
    if lines[0].startswith("@"):
        return any(line.startswith("+") for line in lines[2:]) and bool(_is_bases(lines[1]))
    return next((line for line in lines if line[0] not in ";#"), "").startswith(">")


def read_fasta(text: str, request: Request) -> SymbolTable:
    """A sequence for each record of FASTA or FASTQ.

    Case is dropped, and in DNA or RNA an unknown base is missing.
    """
    lines = text.split("\n")
    if text.lstrip().startswith("@"):
        lines = _fastq_as_fasta(lines, request.title)
    lengths: dict[str, int] = {}
    strings, seen = [], Counter[str]()
    for line_number, line in enumerate(lines, 1):
        string = ""
        if line.lstrip().startswith(">"):
            name = next(iter(line.lstrip()[1:].split()), str(len(lengths) + 1))
            seen[name] += 1
            name = name if seen[name] == 1 else f"{name} ({seen[name]})"
            lengths[name] = 0
        elif not line.startswith((";", "#", "```")) and (string := "".join(line.split())):
            if not lengths:
                raise ValueError(f"{request.title}, line {line_number}: no '>' line precedes it")
            lengths[name] += len(string)
        strings.append(string)
    if empty := [name for name, length in lengths.items() if not length]:
        raise ValueError(f"{request.title}: the record {empty[0]!r} is empty")
    symbols = _characters("".join(strings))
    if _proportion(symbols, "ACGTUN-") > 0.9 or _is_nucleic(symbols):
        request = request.with_default_missing(UNKNOWN_BASES)
    letters = [letter.upper() for letter in symbols.distinct]
    request, symbols = request.with_default_missing(()), _in_one_case(symbols, request.expect)
    table = SymbolTable(request, symbols, lengths, list(map(len, strings)))
    if invalid := [at for at, c in enumerate(letters) if not re.fullmatch(r"[A-Z*.?-]", c)]:
        row = symbols.first_row_of(invalid)
        letter = letters[symbols.codes[row]]
        raise ValueError(f"{request.title}, {table.place(row)}: {letter!r} is not a FASTA letter")
    return table


def _fastq_as_fasta(lines: list[str], title: str) -> list[str]:
    """The same lines, with the qualities blanked."""
    fasta = [""] * len(lines)
    filled = ((at, line.strip()) for at, line in enumerate(lines) if line.strip())
    records = zip_longest(*[filled] * 4, fillvalue=(0, ""))
    for (at, name), (bases_at, bases), (_, plus), (_, qualities) in records:
        if not (name.startswith("@") and plus.startswith("+") and len(bases) == len(qualities)):
            parts = "'@' and a name, the bases, '+', and a quality for each base"
            raise ValueError(f"{title}, line {at + 1}: a FASTQ record has four lines: {parts}")
        fasta[at], fasta[bases_at] = ">" + name[1:], bases
    return fasta


def _proportion(symbols: Cells, letters: str) -> float:
    """The proportion of the symbols that are among these letters, in either case."""
    is_among = np.array([letter.upper() in letters for letter in symbols.distinct])
    return float(is_among[symbols.codes].mean())


def _is_nucleic(symbols: Cells) -> bool:
    """Whether these are DNA or RNA: all four bases occur, and outnumber the ambiguity codes."""
    letters = "".join(symbols.distinct).upper().replace("U", "T")
    is_alphabet = bool(_is_bases(letters)) and set(letters) >= set("ACGT")
    return is_alphabet and _proportion(symbols, "ACGTUN-") > 0.5


def _in_one_case(symbols: Cells, expect: Expected) -> Cells:
    """The letters as the model has them, or else as capitals."""
    known = {str(s).upper(): str(s) for s in (expect if isinstance(expect, Labels) else ())}
    return Cells([known.get(c.upper(), c.upper()) for c in symbols.distinct], symbols.codes)


def _are_reads(words: list[str]) -> bool:
    """Whether each word is a sequence of bases that is too long to be one symbol."""
    sample = "".join(words[:1000])
    return len(sample) > MAX_KMER_LENGTH * len(words[:1000]) and _is_nucleic(_characters(sample))


def plain_separator(head: list[str], request: Request) -> str | None:
    """The separator of a table that is aligned by spaces or has one column; None for symbols."""
    lines = (line for line in head if line.strip() and not is_comment([line]))
    rows = [line.replace('"', "").split() for line in lines]
    if are_paths(head[:100]) and 4 * sum(bool(ARROW.search(line)) for line in head) >= len(rows):
        return NO_SEPARATOR
    if len(rows) < 2:
        return None
    first, *body = rows
    widths = set(map(len, body))
    if len(widths) > 1:
        return None
    words = Counter(chain.from_iterable(body))
    are_numbers = 2 * sum(n for word, n in words.items() if is_number(word)) > words.total()
    has_header = request.header or matches(first, wanted_names(request))
    if not has_header and (
        request.symbols.issuperset(first) or _are_reads(list(map(" ".join, body)))
    ):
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
    if not (rows := list(filter(None, by_line))):
        raise ValueError(f"{request.title} is empty")
    if len(rows) == 1 and len(listed := re.split("[,;]", text)) >= max(len(rows[0]), 2):
        by_line[by_line.index(rows[0])] = rows[0] = tuple(listed)
    heading, *below = (" ".join(row) for row in rows[:1000])
    if not _is_bases(heading) and _are_reads(below):
        note(f"{request.title}: left out {heading!r:.60}, as the heading of a list of reads")
        by_line[by_line.index(rows.pop(0))] = ()
    words, per_line = list(chain.from_iterable(rows)), list(map(len, by_line))
    if len(words) > len(rows):
        symbols, lengths = Cells.of(words), list(map(len, rows))
    elif _are_strings(words, request.expect):
        symbols, lengths = _characters("".join(words)), list(map(len, words))
        per_line = [len(row[0]) if row else 0 for row in by_line]
        if _is_nucleic(symbols):
            request = request.with_default_missing(UNKNOWN_BASES)
            if not "".join(symbols.distinct).islower():
                symbols = _in_one_case(symbols, request.expect)
    else:
        symbols, lengths = Cells.of(words), [len(words)]
    return SymbolTable(request, symbols, {str(at): n for at, n in enumerate(lengths, 1)}, per_line)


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
    letters = _characters("".join(sample))
    few_letters = len(letters.distinct) <= 4 and not all(map(is_number, sample))
    is_long = sum(map(len, sample)) > MAX_WORD_LENGTH * len(sample)
    are_distinct_strings = mostly_new and (few_letters or is_long or _is_nucleic(letters))
    return len(words) == 1 or are_distinct_strings or _are_reads(sample)


def _characters(text: str) -> Cells:
    points = as_array(text).view(np.uint32)
    present = np.bincount(points) > 0
    codes: Ints = (present.cumsum() - 1).take(points)
    return Cells(list(map(chr, np.flatnonzero(present))), codes)
