"""Sentences as rows of word keys, and the features of a word's form and of its neighbours.

Each sentence has a *padding* row before and after it, so every word has neighbours and an empty
sentence is no special case. Saved models depend on how each key and feature is computed.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from markovia.core.jit import inlined, lean_kernel, spliced
from markovia.core.types import Array, Ints
from markovia.nlp.characters import ALIAS, KIND, PUNCTUATION, SYMBOL, UPPER, encode, lengths_of
from markovia.nlp.tables import Packed, find, mix

START, STOP, EXACT, PLAIN, LOWER, SHAPE, ENDING, N_COLUMNS = range(8)
"""Columns: where the word is in the text, and keys of it: as written, with plain punctuation (`'s`
for `’s`), in lower case too, and of its shape and its ending. A padding row is all 0."""
N_FORM_FEATURES = 33
N_CONTEXT_FEATURES = 20
_SEED = 1


class Words(NamedTuple):
    """Sentences end to end: their character codes, a row for each word, and their first rows."""

    text: Array
    rows: Ints
    offsets: Ints


def encode_words(sentences: Sequence[Sequence[str]]) -> Words:
    return hashed_words(*encode_sentences(sentences))


def encode_sentences(sentences: Sequence[Sequence[str]]) -> tuple[Array, Array, Ints, Ints]:
    """What `characters.encode` gives for the words, and the number of words in each sentence."""
    return *encode(list(chain.from_iterable(sentences))), lengths_of(sentences)


@spliced
def hashed_words(points: Array, text: Array, lengths: Ints, sizes: Ints) -> Words:
    rows = np.empty((len(lengths) + 2 * len(sizes), N_COLUMNS), np.int64)
    offsets = np.empty(len(sizes) + 1, np.int64)
    _hash_words(text, points, lengths, sizes, rows, offsets)
    return Words(text, rows, offsets)


@lean_kernel
def _hash_words(
    text: Array, points: Array, lengths: Ints, sizes: Ints, rows: Ints, offsets: Ints
) -> None:
    word = start = offsets[0] = 0
    for sentence in range(len(sizes)):
        offsets[sentence + 1] = offsets[sentence] + sizes[sentence] + 2
        for column in range(N_COLUMNS):
            rows[offsets[sentence], column] = rows[offsets[sentence + 1] - 1, column] = 0
        for row in range(offsets[sentence] + 1, offsets[sentence + 1] - 1):
            stop = start + lengths[word]
            lower = shape = _SEED
            capitals = aliases = last = 0
            for at in range(start, stop):
                character = text[np.uint64(at)]
                kind = character & KIND
                lower = mix(lower, character >> 8)
                if character & UPPER:
                    capitals ^= 1 << (at - start) % 62
                if character & ALIAS:
                    aliases = mix(aliases, np.int64(points[at]))
                mark = character >> 8 << 8 if kind in (PUNCTUATION, SYMBOL) else character & 31
                if mark != last:
                    shape, last = mix(shape, mark), mark
            rows[row, START], rows[row, STOP] = start, stop
            rows[row, LOWER], rows[row, SHAPE] = lower, shape
            rows[row, PLAIN] = lower ^ capitals << 1
            rows[row, EXACT] = rows[row, PLAIN] ^ aliases
            rows[row, ENDING] = _key(text, max(stop - (2 if stop - start > 3 else 1), start), stop)
            word, start = word + 1, stop


@inlined
def _key(text: Array, start: int, stop: int) -> int:
    """The key of a substring in lower case. Its capitalised form has this key ^ 2."""
    key = _SEED
    for at in range(start, stop):
        key = mix(key, text[np.uint64(at)] >> 8)
    return key


@inlined
def plain_key(text: Array, start: int, stop: int) -> tuple[int, int]:
    """The `PLAIN` and `LOWER` keys of a substring."""
    lower, capitals = _key(text, start, stop), 0
    for at in range(start, stop):
        if text[at] & UPPER:
            capitals ^= 1 << (at - start) % 62
    return lower ^ capitals << 1, lower


@inlined
def _modal_tag(counts: Packed, key: int) -> int:
    """A word's most frequent tag, or 0 if the word is unknown."""
    extent = find(counts, key)
    tag = most = 0
    for at in range(extent >> 32, extent & 0xFFFFFFFF):
        if counts[1][at, 1] > most:
            tag, most = counts[1][at, 0], counts[1][at, 1]
    return tag


@lean_kernel
def form_features(text: Array, word: Ints, counts: Packed, features: Ints) -> int:
    """Write the features of a word's case, shape, affixes and stems, and return their number."""
    start, stop, lower = word[START], word[STOP], word[LOWER]
    length = stop - start
    case = min((word[PLAIN] ^ lower) >> 1, 2)
    other_case = _modal_tag(counts, lower if case else lower ^ 2)
    features[0] = mix(1, case)
    features[1] = mix(2, word[SHAPE])
    features[2] = mix(mix(3, min(length, 9)), case)
    features[3] = mix(mix(4, other_case), case)
    features[4] = mix(mix(5, word[ENDING]), word[SHAPE])
    capitalised = _modal_tag(counts, lower ^ 2)
    features[5] = mix(6, capitalised if case == 2 else -1)
    # An unknown sign, such as an emoji, has no other informative feature.
    kinds = (text[start] & KIND) << 4 | text[stop - 1] & KIND if length else 0
    features[6] = mix(15, kinds)
    n = 7
    prefix = suffix = _SEED
    for size in range(1, min(length, 5) + 1):
        suffix = mix(suffix, text[stop - size] >> 8)
        features[n] = mix(7, suffix)
        n += 1
        if size <= 4:
            prefix = mix(prefix, text[start + size - 1] >> 8)
            features[n] = mix(8, prefix)
            n += 1
        if size == 1:
            features[n], features[n + 1] = mix(mix(9, length), prefix), mix(mix(10, length), suffix)
            n += 2
        if size <= 4 and size < length <= 40:
            stem = _modal_tag(counts, _key(text, start, stop - size))
            if stem:
                features[n] = mix(mix(11, stem), suffix)
                features[n + 1] = mix(mix(12, stem), min(length - size, 4))
                n += 2
    # The longest known ending is often the head of a compound.
    for at in range(max(start + 1, stop - 12), stop):
        head = _modal_tag(counts, _key(text, at, stop))
        if head:
            features[n] = mix(mix(mix(13, head), min(stop - at, 5)), case)
            n += 1
            break
    # In a script of syllables or ideographs every character means something.
    for at in range(start, min(stop, start + 6)):
        if text[at] >> 8 >= 0x1100:
            features[n] = mix(14, text[at] >> 8)
            n += 1
    return n


@inlined
def context_features(rows: Ints, ambiguity: Ints, row: int, features: Array) -> None:
    """Write the features of the five words centred on `row`, and of their ambiguity classes."""
    word, before, after = rows[row, LOWER], rows[row - 1, LOWER], rows[row + 1, LOWER]
    # Counted from the end, the row after the last padding row is the first padding row.
    two_after = row + 2 - len(rows)
    centre, left, right = ambiguity[row], ambiguity[row - 1], ambiguity[row + 1]
    features[0] = mix(21, before)
    features[1] = mix(22, after)
    features[2] = mix(mix(23, word), before)
    features[3] = mix(mix(24, word), after)
    features[4] = mix(mix(25, word), left)
    features[5] = mix(mix(26, word), right)
    features[6] = mix(mix(27, centre), right)
    features[7] = mix(mix(28, centre), left)
    features[8] = mix(mix(mix(29, rows[row - 1, SHAPE]), rows[row, SHAPE]), rows[row + 1, SHAPE])
    features[9] = mix(30, rows[row - 2, LOWER])
    features[10] = mix(31, rows[two_after, LOWER])
    features[11] = mix(mix(32, right), ambiguity[two_after])
    features[12] = mix(mix(33, left), ambiguity[row - 2])
    features[13] = mix(34, rows[row - 1, ENDING])
    features[14] = mix(35, rows[row + 1, ENDING])
    features[15] = mix(mix(36, word), ambiguity[two_after])
    features[16] = mix(37, rows[row, ENDING])
    features[17] = mix(38, word)
    features[18] = mix(mix(39, left), right)
    features[19] = mix(mix(40, word), ambiguity[row - 2])
