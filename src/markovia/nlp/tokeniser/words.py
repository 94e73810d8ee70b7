"""Token boundaries where there is no white space, as in `didn't` and `dog.`.

A *run* is a stretch of letters and digits, one sign and its repeats, or one ideograph. The rule
takes the longest known word that ends where a run does (forward maximum matching), or else one run.
Saved models depend on the rule, and on how each key and feature is computed.
"""

from typing import Any

import numpy as np

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Array, Bools, Ints
from markovia.nlp.characters import CASED, DIGIT, KIND, LETTER, UPPER
from markovia.nlp.hashed import HashedWeights
from markovia.nlp.segmenter.units import CLASS, PADDING, START, STOP, TOKEN, Units
from markovia.nlp.tables import Packed, WeightTable, find, mix
from markovia.nlp.tagger.features import plain_key
from markovia.nlp.tokeniser.classifier import Gaps, fit_boundaries, log_odds

NO_WORDS = WeightTable([], [], [], [])
_SMALL_VOCABULARY = 1000
_N_FEATURES = 24
_MAX_UNITS = 20
"""No longer word is looked up, which keeps the work linear in the text."""
_APOSTROPHE = ord("'")
_PICTOGRAPHS, _IDEOGRAPHS, _HANGUL = 0x2190, 0x2E80, (0xAC00, 0xD7AF)
"""Where arrows, emoji and the like begin in Unicode, where ideographs do, and Korean syllables."""


def token_starts(
    units: Units, words: WeightTable, junctions: WeightTable, weights: HashedWeights
) -> Ints:
    """The characters that start a token although no space precedes them."""
    gaps = _word_gaps(units, words, junctions)
    is_boundary = log_odds(gaps, weights) > 0
    _part_pictographs(units.text, gaps, is_boundary)
    return gaps.places[is_boundary]


def fit_words(
    units: Units, is_cut: Bools, keys: Ints
) -> tuple[WeightTable, WeightTable, HashedWeights]:
    """The known words, the junctions and the weights, from a text's cuts and its words' keys.

    Training must meet unknown words, as new text will. So a large vocabulary loses the words that
    occur once, and the text of a small one is read a second time with no word known.
    """
    keys, counts = np.unique(keys, return_counts=True)
    is_small = len(keys) < _SMALL_VOCABULARY
    words = WeightTable.from_sums((keys if is_small else keys[counts > 1], 0, 1))
    junctions = _learn_junctions(units, is_cut)
    vocabularies = [words, NO_WORDS] if is_small else [words]
    readings = [_word_gaps(units, vocabulary, junctions) for vocabulary in vocabularies]
    gaps = Gaps(*map(np.concatenate, zip(*readings, strict=True)))
    return words, junctions, fit_boundaries(gaps, is_cut[gaps.places])


def _word_gaps(units: Units, words: WeightTable, junctions: WeightTable) -> Gaps:
    """The gaps that may part two tokens: those between runs, and those that are `junctions`."""
    by_rule, is_candidate = np.zeros((2, len(units.rows)), bool)
    _match_words(units.text, units.rows, words.packed, by_rule)
    _find_candidates(units.text, units.rows, junctions.packed, by_rule, is_candidate)
    rows = is_candidate.nonzero()[0]
    features = np.empty((len(rows), _N_FEATURES), np.int32)
    _list_features(units.text, units.rows, words.packed, by_rule, rows, features)
    return Gaps(units.rows[rows, START], features, by_rule[rows])


def _learn_junctions(units: Units, is_cut: Bools) -> WeightTable:
    """The trigrams of units at which a token starts with no space before it, as in `can|not`."""
    starts, stops, tokens = (units.rows[:, column] for column in (START, STOP, TOKEN))
    rows = np.flatnonzero(is_cut[starts[1:-1]] & (starts[1:-1] == stops[:-2])) + 1
    following = np.where(stops[rows] == starts[rows + 1], tokens[rows + 1], PADDING)
    return WeightTable.from_sums((_junction(tokens[rows - 1], tokens[rows], following), 0, 1))


@lean_kernel
def _part_pictographs(text: Array, gaps: Gaps, is_boundary: Bools) -> None:
    """Treebanks have too few emoji to learn from, so the gaps beside them are left to the rule."""
    for gap, place in enumerate(gaps.places):
        for code in (text[place - 1], text[place]):
            if code >> 8 >= _PICTOGRAPHS and code & KIND not in (CASED, DIGIT, LETTER):
                is_boundary[gap] = gaps.by_rule[gap]


@inlined
def _junction(before: Any, unit: Any, following: Any) -> Any:
    return mix(mix(before, unit), following)


@inlined
def _is_joined(rows: Ints, row: int) -> bool:
    """Whether a unit follows another with no space between."""
    are_units = rows[row, CLASS] != PADDING and rows[row - 1, CLASS] != PADDING
    return bool(are_units and rows[row - 1, STOP] == rows[row, START])


@inlined
def _is_alphanumeric(text: Array, rows: Ints, row: int) -> bool:
    kind = rows[row, CLASS]
    if kind == LETTER:
        fold = text[rows[row, START]] >> 8
        return bool(fold < _IDEOGRAPHS or _HANGUL[0] <= fold <= _HANGUL[1])
    return bool(kind in (CASED, DIGIT))


@lean_kernel
def _continues_run(text: Array, rows: Ints, row: int) -> bool:
    if not _is_joined(rows, row):
        return False
    if _is_alphanumeric(text, rows, row):
        return _is_alphanumeric(text, rows, row - 1)
    return bool(rows[row, TOKEN] == rows[row - 1, TOKEN] and rows[row, CLASS] != LETTER)


@lean_kernel
def _run_stop(text: Array, rows: Ints, row: int) -> int:
    """The row after the run that `row` is in."""
    row += 1
    while _continues_run(text, rows, row):
        row += 1
    return row


@lean_kernel
def _is_known(text: Array, rows: Ints, words: Packed, first: int, stop: int) -> bool:
    """Whether some rows spell a known word, as they are written or in lower case."""
    if not 0 < stop - first <= _MAX_UNITS:
        return False
    plain, lower = plain_key(text, rows[first, START], rows[stop - 1, STOP])
    return find(words, plain) != 0 or find(words, lower) != 0


@lean_kernel
def _match_words(text: Array, rows: Ints, words: Packed, starts_token: Bools) -> None:
    first: Any = np.int64(0)  # With a plain 0, Numba would compile each callee twice.
    while first < len(rows) - 1:
        starts_token[first] = True
        stop = longer = _run_stop(text, rows, first)
        clitic = _clitic_start(text, rows, words, first, stop)
        if clitic:
            first = clitic
            continue
        while _is_joined(rows, longer) and longer - first < _MAX_UNITS:
            longer = _run_stop(text, rows, longer)
            if _is_known(text, rows, words, first, longer):
                stop = longer
        if _has_inner_apostrophe(text, rows, stop):  # As in O'Neill.
            stop = _run_stop(text, rows, stop + 1)
        first = stop


@lean_kernel
def _clitic_start(text: Array, rows: Ints, words: Packed, first: int, stop: int) -> int:
    """Where a known clitic, such as `n't` or `'s`, starts at the end of a run; or else 0."""
    if _has_inner_apostrophe(text, rows, stop):
        end = _run_stop(text, rows, stop + 1)
        for start in range(max(stop - 1, first + 1), stop + 1):
            if _is_known(text, rows, words, start, end):
                return start
    return 0


@inlined
def _has_inner_apostrophe(text: Array, rows: Ints, row: int) -> bool:
    if not (_is_joined(rows, row) and text[rows[row, START]] >> 8 == _APOSTROPHE):
        return False
    follows_letter = _is_alphanumeric(text, rows, row - 1)
    return follows_letter and _is_joined(rows, row + 1) and _is_alphanumeric(text, rows, row + 1)


@lean_kernel
def _find_candidates(
    text: Array, rows: Ints, junctions: Packed, by_rule: Bools, is_candidate: Bools
) -> None:
    for row in range(1, len(rows)):
        if not _is_joined(rows, row):
            continue
        following = rows[row + 1, TOKEN] if _is_joined(rows, row + 1) else PADDING
        is_junction = find(junctions, _junction(rows[row - 1, TOKEN], rows[row, TOKEN], following))
        is_candidate[row] = by_rule[row] or is_junction or not _continues_run(text, rows, row)


@lean_kernel
def _read_run(text: Array, rows: Ints, row: int, is_forward: Any) -> tuple[int, int, int]:
    """From `row` to one end of its run: the key, the shape, and the row beyond.

    The key and the shape also say whether a space lies on the near side.
    """
    if rows[row, CLASS] == PADDING:
        return 0, 0, row
    key = shape = 1 + _is_joined(rows, row + 1 - is_forward)
    last_mark = size = 0
    while size == 0 or (size < _MAX_UNITS and _continues_run(text, rows, row + 1 - is_forward)):
        key, mark = mix(key, rows[row, TOKEN]), rows[row, TOKEN] << 8
        if rows[row, CLASS] in (CASED, LETTER):
            mark = rows[row, CLASS] | text[rows[row, START]] & UPPER
        if mark != last_mark:
            shape, last_mark = mix(shape, mark), mark
        row, size = row + (1 if is_forward else -1), size + 1
    return key, mix(shape, min(size, 3)), row


@lean_kernel
def _list_features(
    text: Array, rows: Ints, words: Packed, by_rule: Bools, gaps: Ints, all_features: Array
) -> None:
    forward, backward = np.bool_(True), np.bool_(False)
    for gap, row in enumerate(gaps):
        # The three runs on each side, nearest first.
        left, left_shape, before = _read_run(text, rows, row - 1, backward)
        left2, left2_shape, before2 = _read_run(text, rows, before, backward)
        left3, left3_shape, _ = _read_run(text, rows, before2, backward)
        right, right_shape, after = _read_run(text, rows, row, forward)
        right2, right2_shape, after2 = _read_run(text, rows, after, forward)
        right3, right3_shape, _ = _read_run(text, rows, after2, forward)
        shapes, keys = mix(left_shape, right_shape), mix(left, right)
        signs = mix(rows[row - 1, TOKEN], rows[row, TOKEN])
        kinds = rows[row - 1, CLASS] << 4 | rows[row, CLASS]
        known = int(_is_known(text, rows, words, before + 1, row))
        known += 2 * _is_known(text, rows, words, row, after)
        known += 4 * _is_known(text, rows, words, before + 1, after)
        rule = mix(kinds, by_rule[row] + 2 * by_rule[after] + 4 * by_rule[before + 1])
        features = (
            mix(kinds, by_rule[row]),
            mix(rule, known),
            mix(shapes, known),
            mix(shapes, by_rule[row]),
            mix(right, known),
            mix(left, known),
            signs,
            keys,
            mix(left, right_shape),
            mix(left_shape, right),
            mix(keys, left2),
            mix(keys, right2),
            mix(keys, right2_shape),
            mix(keys, left2_shape),
            mix(shapes, left2_shape),
            mix(shapes, right2_shape),
            mix(mix(shapes, left2_shape), right2_shape),
            mix(mix(shapes, left2_shape), left3_shape),
            mix(mix(shapes, right2_shape), right3_shape),
            mix(left, left2),
            mix(right, right2),
            mix(mix(left, left2), left3),
            mix(mix(right, right2), right3),
            mix(mix(right, right2_shape), by_rule[row]),
        )
        for column in range(_N_FEATURES):
            all_features[gap, column] = mix(column, features[column])
