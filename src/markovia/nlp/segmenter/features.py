"""The segmenter's log-linear model of a unit's BMES tag, given the units nearby (Xue, 2003).

Beside the units themselves, its features use the *lexicon code* of each n-gram: a small integer
that says how often it was a word in training. Saved models depend on how each feature is computed.
"""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Ints
from markovia.engine.cpu.simd.operations import get
from markovia.nlp.hashed import HashedWeights, hashed_score
from markovia.nlp.loglinear import AdaGrad, fit_hashed
from markovia.nlp.segmenter.trellis import BY_TAG, FOUR, ONE, THREE, TWO
from markovia.nlp.segmenter.units import CLASS, PADDING
from markovia.nlp.tables import inlined, mix

_N_FEATURES = 29
_ADAGRAD = AdaGrad(epochs=4, rate=0.1, damping=0.2)


def fit_features(rows: Ints, keys: Ints, codes: Array, tags: Ints) -> HashedWeights:
    """The features' weights, from the rows' n-gram keys, lexicon codes and correct tags."""
    examples = np.flatnonzero(rows[:, CLASS] != PADDING)
    count = len(examples)
    features = np.empty((count, _N_FEATURES), np.int32)
    _list_features(examples, rows, keys, codes, features)
    labels, scores = (np.broadcast_to(row, (count, 4)) for row in (range(4), 0))
    choices = labels, scores, np.broadcast_to(4, count)
    weights = fit_hashed(features, tags[examples], choices, 4 * count, _ADAGRAD)
    return HashedWeights.quantised(weights)


def add_feature_scores(rows: Ints, keys: Ints, weights: HashedWeights, scores: Array) -> None:
    """Add each tag's weight to the `ngram_scores`, whose first columns are the lexicon codes."""
    _add_scores(rows, keys, weights.values, np.empty(_N_FEATURES, np.int64), scores)


@inlined
def _features_at(rows: Ints, keys: Ints, codes: Array, row: int, features: Array) -> None:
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


@lean_kernel
def _list_features(examples: Ints, rows: Ints, keys: Ints, codes: Array, features: Array) -> None:
    for example, row in enumerate(examples):
        _features_at(rows, keys, codes, row, features[example])


@lean_kernel
def _add_scores(rows: Ints, keys: Ints, weights: Array, features: Ints, scores: Array) -> None:
    for row in range(len(rows)):
        if rows[row, CLASS] != PADDING:
            _features_at(rows, keys, scores, row, features)
            for tag in range(4):
                scores[row, BY_TAG + tag] += hashed_score(weights, features, tag)
