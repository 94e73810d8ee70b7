"""The trellis of BMES tags, whose weights are the sum of two models (Wang, Zong and Su, 2010).

One is a second-order HMM over (unit, tag) pairs, whose terms are looked up by the last one, two and
three units. Its expanded state is a pair of consecutive tags. The other is a log-linear model of a
unit's tag (Xue, 2003). Its features are the units nearby and the *lexicon code* of each n-gram: a
small integer that says how often it was a word in training.

Saved models depend on how each key and feature is computed, and on the order of the columns.
"""

import numpy as np

from markovia.core.jit import inlined, lean_kernel, spliced
from markovia.core.types import Array, Floats, Ints
from markovia.engine import TransitionGraph
from markovia.engine.cpu.simd.operations import get, put
from markovia.nlp.characters import FLAG, PUNCTUATION, SYMBOL
from markovia.nlp.hashed import hashed_scores_of_four
from markovia.nlp.segmenter.units import ALLOWED, BEGIN, CLASS, END, PADDING, SINGLE, TOKEN, Units
from markovia.nlp.tables import SCALE, Packed, add_row, find, mix
from markovia.nlp.viterbi import best_path, incoming_edges

ONE, TWO, THREE, FOUR = range(4)
"""The n-grams of units that end at a row, as columns of its keys and of its scores."""
BY_TAG, BY_STATE, BY_EDGE, N_SCORES = 4, 8, 16, 32
"""A row's scores are the lexicon code of each n-gram, and then log weights, in units of 1/`SCALE`,
for each tag, for each expanded state, and for each transition into one."""
N_FEATURES = 29


def state_at(previous: Ints, current: Ints) -> Ints:
    """The expanded state of two tags. Each tag can follow only two others, so there are eight."""
    return current * 2 + previous % 2


def edge_at(earlier: Ints, previous: Ints, current: Ints) -> Ints:
    return state_at(previous, current) * 2 + earlier % 2


def _graph() -> TransitionGraph:
    current, parity, earlier = np.unravel_index(np.arange(16), (4, 2, 2))
    previous = np.where(np.isin(current, (BEGIN, SINGLE)), END, BEGIN) + parity
    return TransitionGraph(8, state_at(earlier, previous), state_at(previous, current))


_GRAPH = incoming_edges(_graph())
_START = 2 * SINGLE + 1
_WINDOW = 500
"""The most transitions that are decoded at once, so that a long text stays in the cache."""
_CONTEXT = 3
"""A row's scores depend on the units this far to either side."""


@spliced
def ngram_keys(rows: Ints) -> Ints:
    """(rows, 4) the key of each n-gram."""
    keys = np.empty((len(rows), 4), np.int64)
    _list_ngrams(rows, keys)
    return keys


@spliced
def best_states(units: Units, terms: Packed, weights: Array) -> Ints:
    """(rows,) the Viterbi path through the units' allowed tags, scored by both models."""
    rows, offsets, states = units.rows, units.offsets, np.empty(len(units.rows), np.int64)
    for text in range(len(offsets) - 1):
        first, stop = offsets[text], offsets[text + 1]
        _decode(rows[first:stop], terms, weights, states[first:stop])
    return states


@spliced
def _log_weights(
    rows: Ints, first: int, stop: int, terms: Packed, weights: Array
) -> tuple[Floats, Floats]:
    """The emissions and the transitions of rows `first` to `stop` of one text."""
    skipped = max(first - _CONTEXT, 0)
    nearby, first, stop = rows[skipped : stop + _CONTEXT], first - skipped, stop - skipped
    keys, scores = ngram_keys(nearby), np.empty((len(nearby), N_SCORES), np.int16)
    _add_terms(nearby, keys, terms, np.empty((len(nearby), 4), np.int64), scores)
    _add_features(nearby, first, stop, keys, weights, np.empty(N_FEATURES, np.int64), scores)
    emissions, transitions = np.empty((1, 8, stop - first)), np.empty((1, 16, stop - first))
    _to_planes(nearby[first:stop], scores[first:stop], emissions[0], transitions[0])
    return emissions, transitions


@spliced
def _decode(rows: Ints, terms: Packed, weights: Array, states: Ints) -> None:
    """One text, in windows that share a row. Going back, those that do not meet are redone."""
    n_windows = (len(rows) - 2) // _WINDOW + 1
    starts, ends = np.empty((n_windows + 1, 8, 1)), np.empty((3, 8, 1))
    last_states = np.empty(n_windows, np.int64)
    for state in range(8):
        starts[0, state, 0] = 0 if state == _START else -np.inf
    for turn in range(2 * n_windows - 1):
        window, is_forward = min(turn, 2 * n_windows - 2 - turn), turn < n_windows
        first, stop = window * _WINDOW, min((window + 1) * _WINDOW + 1, len(rows))
        if not is_forward and last_states[window] == states[stop - 1]:
            continue
        for state in range(8):
            ends[0, state, 0] = starts[window, state, 0]
            ends[1, state, 0] = 0 if is_forward or state == states[stop - 1] else -np.inf
        emissions, transitions = _log_weights(rows, first, stop, terms, weights)
        path = best_path(_GRAPH, emissions, transitions, ends)
        for step in range(len(path)):
            states[first + step] = path[step]
        last_states[window] = path[-1]
        for state in range(8):
            starts[window + 1, state, 0] = ends[2, state, 0]


@lean_kernel
def _list_ngrams(rows: Ints, keys: Ints) -> None:
    # From 0, which begins every key, the first text's longer n-grams would pass for shorter ones.
    one = two = three = 1
    # Two padding rows stand between texts, so the last row serves as a second before the first.
    for row in range(-1, len(rows)):
        token = rows[row, TOKEN]
        four, three, two, one = mix(three, token), mix(two, token), mix(one, token), mix(0, token)
        keys[row, 0], keys[row, 1], keys[row, 2], keys[row, 3] = one, two, three, four


@lean_kernel
def _add_terms(rows: Ints, keys: Ints, terms: Packed, extents: Ints, scores: Array) -> None:
    # Finding every row first lets the processor overlap the cache misses.
    for row in range(len(rows)):
        extents[row, ONE] = find(terms, keys[row, ONE])
        extents[row, TWO] = find(terms, keys[row, TWO])
    for ngram in (THREE, FOUR):
        for row in range(len(rows)):
            # It was seen only if both its shorter n-grams were. Key 0 is a miss that stays cached.
            is_possible = (extents[row, ngram - 1] != 0) & (extents[row - 1, ngram - 1] != 0)
            extents[row, ngram] = find(terms, keys[row, ngram] * is_possible)
    for row in range(len(rows)):
        for column in range(N_SCORES):
            scores[row, column] = 0
        for ngram in range(4):
            add_row(terms, extents[row, ngram], scores[row])
        # An unknown sign or emoji is a word of its own, wherever that is allowed.
        if not extents[row, ONE] and rows[row, CLASS] in (PUNCTUATION, SYMBOL, FLAG):
            scores[row, BY_TAG + SINGLE] += 200 * SCALE


@lean_kernel
def _add_features(
    rows: Ints, first: int, stop: int, keys: Ints, weights: Array, features: Ints, scores: Array
) -> None:
    for row in range(first, stop):
        if rows[row, CLASS] != PADDING:
            features_at(rows, keys, scores, row, features)
            for tag, score in enumerate(hashed_scores_of_four(weights, features)):
                scores[row, BY_TAG + tag] += score


@lean_kernel
def _to_planes(rows: Ints, scores: Array, emissions: Floats, transitions: Floats) -> None:
    for row in range(len(rows)):
        for state in range(8):
            weight = get(scores, row, BY_TAG + state // 2) + get(scores, row, BY_STATE + state)
            is_allowed = get(rows, row, ALLOWED) >> state // 2 & 1
            put(emissions, state, row, weight / SCALE if is_allowed else -np.inf)
        for edge in range(16):
            put(transitions, edge, row, get(scores, row, BY_EDGE + edge) / SCALE)


@inlined
def features_at(rows: Ints, keys: Ints, codes: Array, row: int, features: Array) -> None:
    """Write the features of a unit. Nothing is read beyond the padding of its text."""
    before, after = row - 1, row + 1
    two_after = after + (get(rows, after, CLASS) != PADDING)
    three_after = two_after + (get(rows, two_after, CLASS) != PADDING)
    two_before = before - (get(rows, before, CLASS) != PADDING)

    # The units. One key's weights for different rows are adjacent, so they are fetched together.
    previous, unit, following = get(keys, before, ONE), get(keys, row, ONE), get(keys, after, ONE)
    features[0], features[1], features[2] = previous ^ 4, unit, following ^ 8
    features[3], features[4] = get(keys, row, TWO), get(keys, after, TWO) ^ 4
    features[5] = mix(previous, following)
    kinds = get(rows, before, CLASS) << 8 | get(rows, row, CLASS) << 4 | get(rows, after, CLASS)
    features[6] = mix(1, kinds)
    repeats = (unit == get(keys, two_before, ONE)) + 2 * (unit == previous)
    repeats += 4 * (unit == following) + 8 * (unit == get(keys, two_after, ONE))
    features[7] = mix(2, repeats)

    # The codes of the bigrams that hold the unit, of those beside it, and of longer n-grams.
    left, right = get(codes, row, TWO), get(codes, after, TWO)
    earlier, later = get(codes, before, TWO), get(codes, two_after, TWO)
    features[8] = unit ^ (16 + 4 * (left > 0) + 8 * (right > 0))
    features[9] = mix(3, left << 8 | right << 4 | (earlier > 0) << 1 | (later > 0))
    features[10], features[11] = mix(4, left << 4 | earlier), mix(5, right << 4 | later)
    features[12] = mix(6, get(codes, row, THREE) << 4 | right)
    features[13] = mix(7, get(codes, two_after, THREE) << 4 | left)
    features[14] = mix(8, get(codes, after, THREE))
    features[15] = mix(9, get(codes, row, FOUR) << 4 | get(codes, three_after, FOUR))
    features[16] = mix(10, get(codes, after, FOUR) << 4 | get(codes, two_after, FOUR))

    # A unit is often a prefix or a suffix only beside a whole word.
    word_before, word_after = 0 < earlier < 7, 0 < later < 7
    features[17] = unit ^ (32 + 4 * word_before + 8 * word_after)
    features[18] = following ^ (48 + 4 * (0 < left < 7) + 8 * word_after)
    features[19] = previous ^ (64 + 4 * word_before + 8 * (0 < right < 7))
    features[20] = unit ^ (128 + 4 * get(rows, before, CLASS))
    features[21] = unit ^ (192 + 4 * get(rows, after, CLASS))

    # The unigram codes. Units that mostly occur in long words, as in foreign names, run together.
    code_before, code = get(codes, before, ONE), get(codes, row, ONE)
    code_after = get(codes, after, ONE)
    far_before, far_after = get(codes, two_before, ONE), get(codes, two_after, ONE)
    in_long_words = code_before >> 6 << 8 | code >> 6 << 6 | code_after >> 6 << 4
    features[22] = mix(16, in_long_words | (left > 0) << 1 | (right > 0))
    features[23] = mix(17, in_long_words | far_before >> 6 << 2 | far_after >> 6)
    code_before, code, code_after = code_before & 63, code & 63, code_after & 63
    features[24] = mix(11, code_before << 16 | code << 4 | left)
    features[25] = mix(12, code_after << 16 | code << 4 | right)
    features[26] = mix(13, code_before << 16 | code << 8 | code_after)
    features[27] = mix(14, code << 8 | earlier << 4 | later)
    features[28] = mix(15, (far_before & 63) << 8 | far_after & 63)
