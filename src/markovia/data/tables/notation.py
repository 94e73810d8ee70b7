"""The ways in which people write numbers, truth values and missing values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from markovia.core.types import Floats

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_MISSING_NUMBER = frozenset(word.casefold() for word in (*MISSING, "none", "."))
"""Among numbers more words can mean "no value", since none of them can be a symbol there."""
_ZEROS = ("", "-", "–", "—", ".")
TRUTH = {"true": True, "false": False}

_TYPOGRAPHY = str.maketrans("−－＋．，\u00a0\u202f\u2009’", "--+.,   '")
_GROUPING = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:(?:\d{{1,400}}|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}}){{1,9}})(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)",
        re.IGNORECASE,
    ).fullmatch
    for mark, other in _GROUPING.items()
}
_PLAIN = {mark: str.maketrans(mark, ".", other + " '") for mark, other in _GROUPING.items()}

has_unit = re.compile(r"[-+]?[$€£¥(<>~]? ?[-+]?\d[\d., ]{0,40}[^\d]{0,8}").fullmatch
is_accounting = re.compile(r"\(([\d.,][^()]*)\)|([\d.,][^-]*)-").fullmatch
"""Whether a word may be a negative number as accounts write it: (1.5) or 1.5-."""
_is_nan = re.compile(r"[-+]?nan(\(\w*\))?", re.IGNORECASE).fullmatch
is_zero_padded = re.compile(r"0\d+").fullmatch


@dataclass(frozen=True)
class Notation:
    """How a file writes its values.

    Args:
        decimal: the decimal mark, if the user stated it.
        missing: the words for "no value", if the user or the format stated them.
        has_decimal_commas: whether the file shows numbers such as 1,5 between other separators.
    """

    decimal: str | None = None
    missing: tuple[str, ...] | None = None
    has_decimal_commas: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")

    @property
    def missing_words(self) -> tuple[str, ...]:
        return MISSING if self.missing is None else ("", *self.missing)

    @property
    def likely_decimal(self) -> str:
        return self.decimal or ("," if self.has_decimal_commas else ".")

    def is_missing_number(self, word: str) -> bool:
        return bool(_is_nan(word)) or (self.missing is None and word.casefold() in _MISSING_NUMBER)

    def numbers(self, words: Sequence[str]) -> tuple[list[int | float | None], int | None]:
        """The words as numbers under one decimal mark, None where a word is no number.

        With them comes the position of a word, such as 1,234, that either mark could explain.
        """
        mark = self.likely_decimal
        likely = [number(word, mark) for word in words]
        if self.decimal or not (mark == "," or any("," in word for word in words)):
            return likely, None
        other = [number(word, _GROUPING[mark]) for word in words]
        if likely.count(None) != other.count(None):
            return min(likely, other, key=lambda values: values.count(None)), None
        grouped = (at for at, word in enumerate(words) if _GROUPING[mark] in word)
        ambiguous = (at for at in grouped if None not in (likely[at], other[at]))
        return likely, next(ambiguous, None)


def number(word: str, mark: str = ".") -> int | float | None:
    """The number that a word spells, exactly if it is an integer."""
    if not word.isascii():
        word = word.translate(_TYPOGRAPHY)
    if word.endswith((")", "-")) and (amount := is_accounting(word)):
        word = "-" + (amount[1] or amount[2])
    if not _NUMBER[mark](word):
        return None
    plain = word.translate(_PLAIN[mark])
    return int(plain) if len(plain) < 300 and plain.lstrip("+-").isdecimal() else float(plain)


def is_number(word: str) -> bool:
    """Whether a word is a number under either decimal mark."""
    return number(word) is not None or number(word, ",") is not None


def is_amount(text: str) -> bool:
    """Whether `amounts_in` can read a cell."""
    return all(map(is_number, _fraction(text)))


def _fraction(text: str) -> tuple[str, str]:
    """A cell as a numerator and a denominator."""
    if (text := text.strip("$€£¥ ")) in _ZEROS:
        return "0", "1"
    if text.endswith(("%", "％")):
        return text[:-1].strip(), "100"
    numerator, line, denominator = text.partition("/")
    return (numerator.strip(), denominator.strip()) if line else (text, "1")


def amounts_in(cells: Sequence[str], notation: Notation) -> tuple[Floats, int | None]:
    """Decimals, money, percentages and fractions; 0 for a blank or a dash, and NaN for any other.

    With them comes the position of a cell that either decimal mark could explain.

    >>> amounts_in([".6", "1/4", "5%", "-"], Notation())[0]
    array([0.6 , 0.25, 0.05, 0.  ])
    """
    terms, ambiguous = notation.numbers([term for cell in cells for term in _fraction(cell)])
    with np.errstate(all="ignore"):
        values = np.divide(*np.array(terms, np.float64).reshape(-1, 2).T)
    return values, None if ambiguous is None else ambiguous // 2
