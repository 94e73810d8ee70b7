"""The cells of a column, read as numbers or as symbols."""

import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, Literal, TypeAlias

import numpy as np

from markovia.core.labels import Labels
from markovia.core.notes import note, option
from markovia.core.types import Array
from markovia.data.tables.formulas import unescaped
from markovia.data.tables.notation import (
    TRUTH,
    Notation,
    has_unit,
    is_accounting,
    is_zero_padded,
    number,
)
from markovia.data.tables.table import Cells, Table, text_of
from markovia.data.time.spellings import is_time

Expect: TypeAlias = Literal["numbers", "symbols"] | Labels | None
"""What a column should hold: numbers, any symbols, a model's symbols, or whatever it seems to."""

FEW_SYMBOLS = 10
"""A column with more distinct numbers than this, and fewer words, is a column of numbers."""
_MAX_STRAY_PROPORTION = 0.1
"""So is one in which words fill at most this proportion of the cells."""


def column_values(table: Table, columns: Sequence[int], expect: Expect = None) -> Array:
    """(rows * columns,) the values of columns that hold one kind of thing, row by row.

    Missing is NaN among numbers and None among symbols.
    """
    if isinstance(expect, str) and expect not in ("numbers", "symbols"):
        raise ValueError(f"expect must be 'numbers' or 'symbols', not {expect!r}")
    if (typed := _typed(table, columns, expect)) is not None:
        return typed
    values, codes = interpret(table, columns, expect)
    return values.take(codes)


def number_grid(table: Table, columns: Sequence[int], expects: Iterable[Any]) -> Array | None:
    """(rows, columns) in one pass, if the table has a fast path and all may be read as numbers."""
    if not all(e is None or (isinstance(e, str) and e == "numbers") for e in expects):
        return None
    return None if (grid := table.numbers(columns)) is None else whole_as_integers(grid)


def interpret(
    table: Table, columns: Sequence[int], expect: Expect, are_names: bool = False
) -> tuple[Array, Array]:
    """`column_values` as the value of each distinct cell, and which of them each cell is.

    If they `are_names` of sequences, their spelling is checked however many there are.
    """
    reader = _Reader(table, columns)
    if isinstance(expect, Labels):
        values = reader.matched(expect)
    else:
        values = reader.of_file(expect, are_names) if table.notation else reader.of_frame(expect)
    return _narrowest_array(values), reader.cells.codes


def holds_times(table: Table, column: int) -> bool:
    """Whether a column is of dates or times, nearly all different."""
    if (typed := table.typed(column)) is not None:
        return typed.dtype.kind == "M"
    distinct = table.cells(column).distinct
    words = [word for cell in distinct[:20] if (word := text_of(cell).strip())]
    return len(distinct) > min(20, table.n_rows // 2) and bool(words) and all(map(is_time, words))


def whole_as_integers(values: Array) -> Array:
    """A file cannot be trusted to tell 12 from 12.0, so whole numbers are always integers."""
    if values.dtype.kind != "f" or not (values[:8] == values[:8].round()).all():
        return values
    is_whole = (values == values.round()).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if is_whole else values


def _typed(table: Table, columns: Sequence[int], expect: Expect) -> Array | None:
    if isinstance(expect, Labels) and not expect.are_positions:
        return None
    if len(columns) > 1 and (grid := number_grid(table, columns, [expect])) is not None:
        return grid.ravel()
    parts = []
    for column in columns:
        if (part := table.typed(column)) is None or part.dtype.kind not in "fiub":
            return None
        parts.append(part)
    values = parts[0] if len(parts) == 1 else np.column_stack(parts).ravel()
    if table.notation is None:
        return values
    values = whole_as_integers(values)
    # As symbols, 1.1 and 1.10 differ.
    return None if expect == "symbols" and values.dtype.kind == "f" else values


class _Reader:
    """The distinct cells of some columns, and the ways to read them."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self.table, self.columns = table, columns
        parts = [table.cells(column) for column in columns]
        self.cells = parts[0] if len(parts) == 1 else _pooled(parts)
        self.notation = table.notation or Notation()
        self.words = [
            unicodedata.normalize("NFC", text_of(cell).strip().rstrip("\0"))
            for cell in self.cells.distinct
        ]
        self.is_text = all(map(table.declares_text, columns))
        if table.notation is not None and not self.is_text:
            self.words = list(map(unescaped, self.words))

    def of_file(self, expect: Expect, are_names: bool) -> list[Any]:
        absent = self.notation.missing_words
        if self.is_text and expect != "numbers" and (expect or not self._are_measurements()):
            return [None if cell in absent else cell for cell in self.cells.distinct]
        symbols = [None if word in absent else word for word in self.words]
        if all(word is None or word.casefold() in TRUTH for word in symbols):
            return [word and TRUTH[word.casefold()] for word in symbols]
        numbers, ambiguous = self.notation.numbers([word or "" for word in symbols])
        others = [at for at, word in enumerate(symbols) if word and numbers[at] is None]
        strays = [at for at in others if not self.notation.is_missing_number(self.words[at])]
        if strays and expect != "symbols":
            self._check_strays(strays, [value is not None for value in numbers], expect)
        if expect != "numbers" and (strays or self._are_codes(symbols, numbers, expect)):
            if are_names or len(symbols) <= 5 * FEW_SYMBOLS:  # In prose, case has a meaning.
                self._check_spellings(symbols, expect)
            return symbols
        if ambiguous is not None:
            problem = f"{self.words[ambiguous]!r} may have decimals or thousands"
            hint = f"state the decimal mark with {option('decimal')}"
            raise self._error([ambiguous], f"{problem}; {hint}")
        return numbers

    def of_frame(self, expect: Expect) -> list[Any]:
        cells = self.cells.distinct
        if expect != "symbols":
            is_number = [number(word) is not None for word in self.words]
            others = [at for at, cell in enumerate(cells) if not isinstance(cell, Number | None)]
            if strays := [at for at in others if expect is not None or not is_number[at]]:
                self._check_strays(strays, is_number, expect)
        is_decimal = [isinstance(c, Number) and not isinstance(c, int | float) for c in cells]
        return [float(c) if convert else c for c, convert in zip(cells, is_decimal, strict=True)]

    def matched(self, symbols: Labels) -> list[Any]:
        """The symbol that each cell spells; an unknown one is kept, for the model to name."""
        exact = {unicodedata.normalize("NFC", text_of(s).strip()): s for s in symbols}
        exact |= {symbol: symbol for symbol in symbols if isinstance(symbol, str)}
        alike: dict[Any, list[Any]] = {}
        for symbol in symbols:
            alike.setdefault(_canonical(text_of(symbol), "."), []).append(symbol)
            if isinstance(symbol, bool):
                alike.setdefault(int(symbol), []).append(symbol)

        def match(cell: Any, word: str) -> Any:
            if cell and cell in exact:
                return exact[cell]
            if word and word in exact:
                return exact[word]
            if word in self.notation.missing_words:
                return None
            key = _canonical(word, self.notation.likely_decimal)
            matches = alike.get(key) or alike.get(TRUTH.get(word.casefold()), [])
            return matches[0] if len(matches) == 1 else word

        return list(map(match, self.cells.distinct, self.words))

    def _are_measurements(self) -> bool:
        """Whether text is many different decimals, as web services send their prices."""
        words = [word for word in self.words if word not in self.notation.missing_words]
        values = set(self.notation.numbers(words)[0])
        are_numbers = None not in values and FEW_SYMBOLS < len(values) == len(words)
        return are_numbers and any(value and value % 1 for value in values)

    def _are_codes(self, symbols: list[Any], numbers: list[Any], expect: Expect) -> bool:
        """Whether cells that could all be numbers would lose something as numbers."""
        if not (present := [value for value in numbers if value is not None]):
            return True
        if all(value % 1 == 0 for value in present):
            # Grades such as 2- and labels such as (2) look like the negative numbers of accounts.
            words, enough = list(filter(None, symbols)), any if expect == "symbols" else all
            are_grades = len(words) <= FEW_SYMBOLS and enough(map(is_accounting, words))
            return are_grades or any(map(is_zero_padded, words))
        return expect == "symbols" and len(set(present)) < len(set(symbols) - {None})

    def _check_strays(self, strays: list[int], is_number: list[bool], expect: Expect) -> None:
        """Refuse words in what is asked to be, or looks like, a column of numbers."""
        hint = ""
        if expect is None:
            with_units = [at for at in strays if has_unit(self.words[at])]
            if not (
                numeric := [self.words[at] for at in [*np.flatnonzero(is_number), *with_units]]
            ):
                return
            counts = np.bincount(self.cells.codes, minlength=len(self.words))
            in_words, in_numbers = counts[strays].sum(), counts[is_number].sum()
            measured = len(numeric) > FEW_SYMBOLS or any("." in w or "," in w for w in numeric)
            few_words = in_numbers > in_words <= max(_MAX_STRAY_PROPORTION * in_numbers, 1)
            if not few_words and not (measured and len(numeric) > len(strays) - len(with_units)):
                return
            hint = f". If the column holds symbols, pass {option('expect', 'symbols')}"
        cell = self.cells.distinct[self.cells.codes[self.cells.first_row_of(strays)]]
        words = [self.words[at] for at in strays]
        if (
            expect == "numbers"
            and len(words) > 1
            and not any(is_number)
            and not any(map(has_unit, words))
        ):
            hint = f". The column holds only text; {option('columns')} names the observed ones"
        elif self.table.notation and len(words) <= 3 and not any(map(has_unit, words)):
            # The option replaces the usual words, so it must list those that the column uses.
            usual = (word for word in self.words if self.notation.is_missing_number(word))
            listed = dict.fromkeys(filter(None, [*words, *(self.notation.missing or usual)]))
            hint = f". If it means no value, pass {option('missing', ','.join(listed)):.99}{hint}"
        raise self._error(strays, f"{cell!r:.60} is not a number{hint}")

    def _check_spellings(self, symbols: list[Any], expect: Expect) -> None:
        """Two words that differ only in case or a full stop are one word mistyped."""
        keys = [unicodedata.normalize("NFKC", s or "").casefold().rstrip(".") for s in symbols]
        if len(set(keys)) == len(keys):
            return
        counts = np.bincount(self.cells.codes, minlength=len(symbols))
        usual: dict[str, str] = {}
        for at in np.argsort(-counts, kind="stable").tolist():
            key, word = keys[at], symbols[at] or ""
            if len(key) > 2 and usual.setdefault(key, word) != word:
                problem = f"{word!r} is spelled {usual[key]!r} elsewhere"
                if expect is None:
                    hint = f"If they differ, pass {option('expect', 'symbols')}"
                    raise self._error([at], f"{problem}. {hint}")
                note(str(self._error([at], f"{problem}; the two are kept apart")))
                return

    def _error(self, chosen: list[int], problem: str) -> ValueError:
        row, at = divmod(self.cells.first_row_of(chosen), len(self.columns))
        return self.table.error(row, self.columns[at], problem)


def _canonical(word: str, mark: str) -> Any:
    """What is unchanged in a symbol when a program rewrites it as a number or a truth value."""
    if word in ("T", "F") or word.casefold() in TRUTH:
        return ("truth", word[0].upper())
    return word if (value := number(word, mark)) is None else value


def _pooled(parts: list[Cells]) -> Cells:
    pool = Cells.of([cell for part in parts for cell in part.distinct])
    starts = np.cumsum([0] + [len(part.distinct) for part in parts])
    codes = [pool.codes[start + part.codes] for start, part in zip(starts, parts, strict=False)]
    return Cells(pool.distinct, np.column_stack(codes).ravel())


def _narrowest_array(values: list[Any]) -> Array:
    """The narrowest array that changes no value."""
    kinds = set(map(type, values))
    if kinds == {bool} or (kinds == {str} and all(len(word) == 1 for word in values)):
        return np.array(values)
    if kinds == {int} and max(map(abs, values)) < 2**63:
        return np.array(values)
    if kinds <= {int, float, type(None)} and (
        float in kinds or all(value is None or abs(value) < 2**53 for value in values)
    ):
        return whole_as_integers(np.array(values, dtype=np.float64))
    return np.fromiter(values, object, len(values))
