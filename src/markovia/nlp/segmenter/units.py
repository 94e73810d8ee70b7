"""Raw text as rows of *units*: the substrings that a segmenter never splits.

A unit is a character with its combining marks, a whole emoji, a number, or a run of cased letters
with the digits and apostrophes in it. White space lies between units. Each text has a *padding* row
at both ends. A unit's *BMES tag* is its place in its word: begin, middle, end or single.
White space and a user's dictionary limit the tags that a unit is allowed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovia.core.jit import lean_kernel, spliced
from markovia.core.types import Array, Ints
from markovia.nlp import characters
from markovia.nlp.characters import ALIAS, CASED, DIGIT, FLAG, JOINER, KIND, MARK, SPACE, SYMBOL
from markovia.nlp.tables import Packed, WeightTable, find, mix, value_in

START, STOP, TOKEN, CLASS, ALLOWED, N_COLUMNS = range(6)
"""Columns: where the unit is in the text, what the model sees, its kind, and its allowed tags."""
PADDING = 0
"""The token and class of a padding row."""
BEGIN, MIDDLE, END, SINGLE = range(4)
WORD_INITIAL, WORD_FINAL = 1 << BEGIN | 1 << SINGLE, 1 << END | 1 << SINGLE
"""The tags, as a bit mask, of a word's first unit and of its last."""
_ANY_TAG = 15
_POINT, _COMMA, _APOSTROPHE = map(ord, ".,'")
_MAX_LENGTH = 200
"""Characters in a dictionary word. The limit keeps the search linear in the text."""
_PREFIX, _WHOLE = range(2)


class Units(NamedTuple):
    """Texts end to end: their character codes, the units, and their first rows."""

    text: Array
    rows: Ints
    offsets: Ints


@spliced
def split_units(text: Array, lengths: Ints, splits_letters: bool) -> Units:
    """The units of encoded texts. Starts and stops count through the texts laid end to end."""
    rows = np.empty((len(text) + 2 * len(lengths), N_COLUMNS), np.int64)
    offsets = np.empty(len(lengths) + 1, np.int64)
    _split(text, lengths, splits_letters, rows, offsets)
    return Units(text, rows[: offsets[-1]], offsets)


@lean_kernel
def _split(text: Array, lengths: Ints, splits_letters: bool, rows: Ints, offsets: Ints) -> None:
    row = at = offsets[0] = 0
    for number in range(len(lengths)):
        end, first = at + lengths[number], row
        rows[row, START] = rows[row, STOP] = at
        row, allowed = row + 1, WORD_INITIAL
        while at < end:
            kind = text[at] & KIND
            if kind == SPACE:
                rows[row - 1, ALLOWED] &= WORD_FINAL
                at, allowed = at + 1, WORD_INITIAL
                continue
            stop, token = _unit_at(text, at, end, splits_letters)
            rows[row, START], rows[row, STOP], rows[row, TOKEN] = at, stop, token
            rows[row, CLASS], rows[row, ALLOWED] = kind, allowed
            row, at, allowed = row + 1, stop, _ANY_TAG
        rows[row, START] = rows[row, STOP] = end
        rows[row - 1, ALLOWED] &= WORD_FINAL
        for pad in (first, row):
            rows[pad, TOKEN], rows[pad, CLASS], rows[pad, ALLOWED] = PADDING, PADDING, 1 << SINGLE
        row += 1
        offsets[number + 1] = row


@lean_kernel
def _unit_at(text: Array, start: int, end: int, splits_letters: bool) -> tuple[int, int]:
    """Where the unit stops, and its token. Numbers of one length share one, as cased runs do."""
    kind, stop, token = text[start] & KIND, start + 1, (text[start] >> 8) + 16
    if kind == CASED and not splits_letters:
        while stop < end:
            precedes_letter = stop + 1 < end and text[stop + 1] & KIND == CASED
            is_apostrophe = text[stop] >> 8 == _APOSTROPHE and precedes_letter
            if not (text[stop] & KIND in (CASED, DIGIT, MARK) or is_apostrophe):
                break
            stop += 1
        return stop, 1 if stop - start > 1 else 2
    if kind == DIGIT:
        stop = _digits_end(text, stop, end)
        token = 3 + min(stop - start, 5)
        while stop < end and not text[stop] & ALIAS:
            sign, digits = text[stop] >> 8, _digits_end(text, stop + 1, end) - stop - 1
            if not ((sign == _POINT and digits) or (sign == _COMMA and digits == 3)):
                break
            stop, token = stop + 1 + digits, 3
    elif kind == FLAG and stop < end and text[stop] & KIND == FLAG:
        stop += 1
    while stop < end:
        following, previous = text[stop] & KIND, text[stop - 1] & KIND
        if not (following in (MARK, JOINER) or (previous == JOINER and following == SYMBOL)):
            break
        stop, token = stop + 1, mix(token, np.int64(text[stop] >> 8))
    return stop, token


@lean_kernel
def _digits_end(text: Array, at: int, end: int) -> int:
    while at < end and text[at] & KIND == DIGIT:
        at += 1
    return at


def index_words(words: Sequence[str]) -> WeightTable:
    """A dictionary as a hashed trie: a row for each prefix, which says if it is a whole word."""
    _, text, lengths = characters.encode(words)
    if lengths.max(initial=0) > _MAX_LENGTH:
        longest = max(words, key=len)
        raise ValueError(f"the dictionary word {longest:.20}... has over {_MAX_LENGTH} characters")
    folds, starts = text >> 8, lengths.cumsum() - lengths
    keys = np.ones(len(words), np.int64)
    entries = [(keys[:0], keys[:0], 1)]
    for size in range(1, lengths.max(initial=0) + 1):
        keys = mix(keys, folds[starts + size - 1].astype(np.int64))
        entries.append((keys, np.where(lengths == size, _WHOLE, _PREFIX), 1))
        keys, starts, lengths = (column[lengths > size] for column in (keys, starts, lengths))
    return WeightTable.from_sums(*entries)


@lean_kernel
def keep_whole(text: Array, rows: Ints, index: Packed) -> None:
    """Allow only the tags that keep dictionary words whole, by forward maximum matching."""
    first = 0
    while first < len(rows):
        last = _longest_match(text, rows, index, first)
        if last >= first:
            for row in range(first, last + 1):
                rows[row, ALLOWED] = 1 << MIDDLE
            rows[last, ALLOWED] = 1 << END
            rows[first, ALLOWED] = 1 << (BEGIN if last > first else SINGLE)
            rows[first - 1, ALLOWED] &= WORD_FINAL
            rows[last + 1, ALLOWED] &= WORD_INITIAL
        first = max(first, last) + 1


@lean_kernel
def _longest_match(text: Array, rows: Ints, index: Packed, first: int) -> int:
    """The last row of the longest word that starts at row `first`, or -1."""
    key, at, row, last = 1, rows[first, START], first, -1
    while rows[row, CLASS] != PADDING:
        key = mix(key, np.int64(text[at] >> 8))
        extent = find(index, key)
        if not extent:
            break
        at += 1
        if at == rows[row, STOP]:
            if value_in(index, extent, np.int64(_WHOLE)):
                last = row
            row += 1
    return last
