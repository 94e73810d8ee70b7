"""A user's dictionary, whose words constrain the BMES tags by forward maximum matching."""

from collections.abc import Sequence

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Ints
from markovia.nlp.characters import characters, code_points
from markovia.nlp.segmenter import units
from markovia.nlp.segmenter.units import ALLOWED, BEGIN, END, MIDDLE, SINGLE, Units
from markovia.nlp.tables import Packed, WeightTable, find, mix, value_in

_MAX_LENGTH = 200
"""Characters in a dictionary word. The limit keeps the search linear in the text."""
_PREFIX, _WHOLE = range(2)


def index_words(words: Sequence[str]) -> WeightTable:
    """A hashed trie: a row for every prefix of a word, which says whether it is a whole word."""
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    if lengths.max(initial=0) > _MAX_LENGTH:
        longest = max(words, key=len)
        raise ValueError(f"the dictionary word {longest:.20}... has over {_MAX_LENGTH} characters")
    folds, starts = characters(code_points("".join(words))) >> 8, lengths.cumsum() - lengths
    keys = np.ones(len(words), np.int64)
    entries = [(keys[:0], keys[:0], 1)]
    for size in range(1, lengths.max(initial=0) + 1):
        keys = mix(keys, folds[starts + size - 1].astype(np.int64))
        entries.append((keys, np.where(lengths == size, _WHOLE, _PREFIX), 1))
        keys, starts, lengths = (column[lengths > size] for column in (keys, starts, lengths))
    return WeightTable.from_sums(*entries)


def keep_whole(texts: Units, index: WeightTable) -> None:
    """Allow only the tags that keep each match whole: the leftmost, and then the longest."""
    if len(index.keys):
        _keep_whole(texts.text, texts.rows, index.packed)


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
            rows[first - 1, ALLOWED] &= units.WORD_FINAL
            rows[last + 1, ALLOWED] &= units.WORD_INITIAL
        first = max(first, last) + 1


@lean_kernel
def _longest_match(text: Array, rows: Ints, index: Packed, first: int) -> int:
    """The last row of the longest word that starts at row `first`, or -1."""
    key, at, row, last = 1, rows[first, units.START], first, -1
    while rows[row, units.CLASS] != units.PADDING:
        key = mix(key, np.int64(text[at] >> 8))
        extent = find(index, key)
        if not extent:
            break
        at += 1
        if at == rows[row, units.STOP]:
            if value_in(index, extent, np.int64(_WHOLE)):
                last = row
            row += 1
    return last
