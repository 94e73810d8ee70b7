"""A user's dictionary: words that come out whole, whatever the model would prefer."""

from collections.abc import Sequence

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Ints
from markovia.nlp.characters import characters, code_points
from markovia.nlp.segmenter.units import (
    ALLOWED,
    BEGIN,
    CLASS,
    CLOSES,
    EDGE,
    END,
    MIDDLE,
    OPENS,
    SINGLE,
    START,
    STOP,
    Units,
)
from markovia.nlp.tables import Packed, WeightTable, find, mix, value_in

LONGEST = 200
"""Characters in a dictionary word. The limit keeps the search linear in the text."""
_BEGINNING, _WHOLE = range(2)


def index_words(words: Sequence[str]) -> WeightTable:
    """A row for every beginning of a word, which says whether it is also a whole word."""
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    if lengths.max(initial=0) > LONGEST:
        longest = max(words, key=len)
        raise ValueError(f"the dictionary word {longest:.20}... has over {LONGEST} characters")
    folds, starts = characters(code_points("".join(words))) >> 8, lengths.cumsum() - lengths
    keys = np.ones(len(words), np.int64)
    parts = [(keys[:0], keys[:0], 1)]
    for size in range(1, lengths.max(initial=0) + 1):
        keys = mix(keys, folds[starts + size - 1].astype(np.int64))
        parts.append((keys, np.where(lengths == size, _WHOLE, _BEGINNING), 1))
        keys, starts, lengths = (column[lengths > size] for column in (keys, starts, lengths))
    return WeightTable.summing(*parts)


def keep_whole(units: Units, index: WeightTable) -> None:
    """Allow only positions that keep each match whole: the leftmost, and then the longest."""
    if len(index.keys):
        _keep_whole(units.text, units.rows, index.packed)


@lean_kernel
def _keep_whole(text: Array, rows: Ints, index: Packed) -> None:
    first = 0
    while first < len(rows):
        last = _longest_match(text, rows, index, first)
        if last >= first:
            for row in range(first, last + 1):
                rows[row, ALLOWED] = 1 << MIDDLE
            rows[last, ALLOWED] = 1 << END
            rows[first, ALLOWED] = 1 << (BEGIN if last > first else SINGLE)
            rows[first - 1, ALLOWED] &= CLOSES
            rows[last + 1, ALLOWED] &= OPENS
        first = max(first, last) + 1


@lean_kernel
def _longest_match(text: Array, rows: Ints, index: Packed, first: int) -> int:
    """The last row of the longest word that starts at row `first`, or -1."""
    key, at, row, last = 1, rows[first, START], first, -1
    while rows[row, CLASS] != EDGE:
        key = mix(key, np.int64(text[at] >> 8))
        span = find(index, key)
        if not span:
            break
        at += 1
        if at == rows[row, STOP]:
            if value_in(index, span, np.int64(_WHOLE)):
                last = row
            row += 1
    return last
