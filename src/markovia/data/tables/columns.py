"""What a column's cells mean: numbers or symbols."""

import unicodedata
from collections.abc import Sequence
from numbers import Number as AnyNumber
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from markovia.core.labels import Labels
from markovia.core.notes import note, option
from markovia.core.types import Array
from markovia.data.tables.notation import TRUTH, Notation, has_unit, is_zero_padded, number
from markovia.data.tables.table import Cells, Table, text_of

Expect: TypeAlias = Literal["numbers", "symbols"] | Labels | None
"""What a column should hold: numbers, any symbols, a model's symbols, or whatever it seems to."""

FEW_SYMBOLS = 10
"""A column with more distinct numbers than this, and fewer words, is a column of numbers."""
STRAY_SHARE = 0.1
"""So is one in which words fill at most this share of the cells."""


def column_values(table: Table, columns: Sequence[int], expect: Expect = None) -> Array:
    """(rows * columns,) the values of columns that hold one kind of thing, row by row.

    Missing is NaN among numbers and None among symbols.
    """
    if isinstance(expect, str) and expect not in ("numbers", "symbols"):
        raise ValueError(f"expect must be 'numbers' or 'symbols', not {expect!r}")
    quick = _typed(table, columns, expect)
    if quick is not None:
        return quick
    meanings, codes = interpret(table, columns, expect)
    return meanings.take(codes)


def interpret(table: Table, columns: Sequence[int], expect: Expect) -> tuple[Array, Array]:
    """`column_values` as the meaning of each distinct cell, and which of them each cell is."""
    reader = _Reader(table, columns)
    if isinstance(expect, Labels):
        meanings = reader.matched(expect)
    else:
        meanings = reader.of_frame(expect) if table.spelling is None else reader.of_file(expect)
    return _array(meanings), reader.cells.codes


def whole_as_integers(values: Array) -> Array:
    """A file cannot be trusted to tell 12 from 12.0, so whole numbers are always integers."""
    if values.dtype.kind != "f" or not (values[:8] == values[:8].round()).all():
        return values
    is_whole = (values == values.round()).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if is_whole else values


def _typed(table: Table, columns: Sequence[int], expect: Expect) -> Array | None:
    if isinstance(expect, Labels) and not expect.are_positions:
        return None
    parts = []
    for column in columns:
        part = table.typed(column)
        if part is None or part.dtype.kind not in "fiub":
            return None
        parts.append(part)
    values = parts[0] if len(parts) == 1 else np.column_stack(parts).ravel()
    if table.spelling is None:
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
        self.spelling = table.spelling or Notation()
        self.words = [
            unicodedata.normalize("NFC", text_of(cell).strip().rstrip("\0"))
            for cell in self.cells.distinct
        ]

    def of_file(self, expect: Expect) -> list[Any]:
        absent = self.spelling.missing_words
        symbols = [None if word in absent else word for word in self.words]
        if all(word is None or word.casefold() in TRUTH for word in symbols):
            return [word and TRUTH[word.casefold()] for word in symbols]
        numbers, doubt = self.spelling.numbers([word or "" for word in symbols])
        strays = [
            at
            for at, word in enumerate(symbols)
            if word and numbers[at] is None and not self.spelling.is_missing_number(word)
        ]
        if strays and expect != "symbols":
            self._check_strays(strays, [value is not None for value in numbers], expect)
        if expect != "numbers" and (strays or self._are_codes(symbols, numbers, expect)):
            self._check_spellings(symbols, expect)
            return symbols
        if doubt is not None:
            problem = f"{self.words[doubt]!r} may have decimals or thousands"
            self._fail([doubt], f"{problem}; state the decimal mark with {option('decimal')}")
        return numbers

    def of_frame(self, expect: Expect) -> list[Any]:
        cells = self.cells.distinct
        if expect != "symbols":
            is_number = [number(word) is not None for word in self.words]
            present = [at for at, cell in enumerate(cells) if cell is not None]
            strays = [
                at
                for at in present
                if not (is_number[at] and expect is None) and not isinstance(cells[at], AnyNumber)
            ]
            if strays:
                self._check_strays(strays, is_number, expect)
        is_decimal = [isinstance(c, AnyNumber) and not isinstance(c, int | float) for c in cells]
        return [float(c) if convert else c for c, convert in zip(cells, is_decimal, strict=True)]

    def matched(self, symbols: Labels) -> list[Any]:
        """The symbol that each cell spells; a stranger stays as it is, for the model to name."""
        exact = {unicodedata.normalize("NFC", text_of(s).strip()): s for s in symbols}
        exact |= {symbol: symbol for symbol in symbols if isinstance(symbol, str)}
        alike: dict[Any, list[Any]] = {}
        for symbol in symbols:
            alike.setdefault(_essence(text_of(symbol), "."), []).append(symbol)
            if isinstance(symbol, bool):
                alike.setdefault(int(symbol), []).append(symbol)

        def match(cell: Any, word: str) -> Any:
            if cell and cell in exact:
                return exact[cell]
            if word and word in exact:
                return exact[word]
            if word in self.spelling.missing_words:
                return None
            essence = _essence(word, self.spelling.likely_decimal)
            found = alike.get(essence) or alike.get(_TRUTH_AS_NUMBER.get(word.casefold()), [])
            return found[0] if len(found) == 1 else word

        return list(map(match, self.cells.distinct, self.words))

    def _are_codes(self, symbols: list[Any], numbers: list[Any], expect: Expect) -> bool:
        """Whether cells that could all be numbers would lose something by it."""
        found = [value for value in numbers if value is not None]
        if not found:
            return True
        if all(value % 1 == 0 for value in found):
            return any(is_zero_padded(word) for word in symbols if word)
        return expect == "symbols" and len(set(found)) < len(set(symbols) - {None})

    def _check_strays(self, strays: list[int], is_number: list[bool], expect: Expect) -> None:
        """Refuse words in what is asked to be, or looks like, a column of numbers."""
        hint = ""
        if expect is None:
            counts = np.bincount(self.cells.codes, minlength=len(self.words))
            in_words, in_numbers = counts[strays].sum(), counts[is_number].sum()
            with_units = [at for at in strays if has_unit(self.words[at])]
            numeric = [self.words[at] for at in [*np.flatnonzero(is_number), *with_units]]
            measured = len(numeric) > FEW_SYMBOLS or any("." in w or "," in w for w in numeric)
            few_words = in_words <= max(STRAY_SHARE * in_numbers, 1) and in_numbers > in_words
            if not few_words and not (measured and len(numeric) > len(strays) - len(with_units)):
                return
            hint = f". If the column holds symbols, pass {option('expect', 'symbols')}"
        cell = self.cells.distinct[self.cells.codes[self.cells.first_of(strays)]]
        self._fail(strays, f"{cell!r:.60} is not a number{hint}")

    def _check_spellings(self, symbols: list[Any], expect: Expect) -> None:
        """Among a few words, two that differ only in case or a full stop are one word mistyped."""
        if len(symbols) > 5 * FEW_SYMBOLS:
            return
        counts = np.bincount(self.cells.codes, minlength=len(symbols))
        usual: dict[str, str] = {}
        for at in np.argsort(-counts, kind="stable").tolist():
            key = unicodedata.normalize("NFKC", word := symbols[at] or "").casefold().rstrip(".")
            if len(key) > 2 and usual.setdefault(key, word) != word:
                problem = f"{word!r} is spelled {usual[key]!r} elsewhere"
                if expect is None:
                    self._fail(
                        [at], f"{problem}. If they differ, pass {option('expect', 'symbols')}"
                    )
                note(str(self._error([at], f"{problem}; the two are kept apart")))

    def _error(self, chosen: list[int], problem: str) -> ValueError:
        row, at = divmod(self.cells.first_of(chosen), len(self.columns))
        return self.table.error(row, self.columns[at], problem)

    def _fail(self, chosen: list[int], problem: str) -> NoReturn:
        raise self._error(chosen, problem)


_TRUTH_AS_NUMBER = {"true": 1, "false": 0}


def _essence(word: str, mark: str) -> Any:
    """What stays of a symbol when a program rewrites it as a number or a truth value."""
    if word in ("T", "F") or word.casefold() in TRUTH:
        return ("truth", word[0].upper())
    found = number(word, mark)
    return word if found is None else found


def _pooled(parts: list[Cells]) -> Cells:
    pool = Cells.of([cell for part in parts for cell in part.distinct])
    starts = np.cumsum([0] + [len(part.distinct) for part in parts])
    codes = [pool.codes[start + part.codes] for start, part in zip(starts, parts, strict=False)]
    return Cells(pool.distinct, np.column_stack(codes).ravel())


def _array(meanings: list[Any]) -> Array:
    """The narrowest array that changes no value."""
    kinds = set(map(type, meanings))
    if kinds == {bool} or (kinds == {str} and all(len(word) == 1 for word in meanings)):
        return np.array(meanings)
    if kinds == {int} and max(map(abs, meanings)) < 2**63:
        return np.array(meanings)
    if kinds <= {int, float, type(None)} and (
        float in kinds or all(value is None or abs(value) < 2**53 for value in meanings)
    ):
        return whole_as_integers(np.array(meanings, dtype=np.float64))
    return np.fromiter(meanings, object, len(meanings))
