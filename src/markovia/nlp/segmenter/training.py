"""Supervised training of a segmenter: the lexicon codes, the HMM and the log-linear weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Bools, Ints
from markovia.nlp.hashed import HashedWeights
from markovia.nlp.kneser_ney import kneser_ney
from markovia.nlp.loglinear import AdaGrad, fit_hashed
from markovia.nlp.segmenter import trellis
from markovia.nlp.segmenter.trellis import BY_EDGE, BY_STATE, BY_TAG, edge_at, features_at, state_at
from markovia.nlp.segmenter.units import BEGIN, CLASS, END, MIDDLE, PADDING, SINGLE, START, Units
from markovia.nlp.tables import SCALE, WeightTable, mix

_ADAGRAD = AdaGrad(epochs=4, rate=0.1, damping=0.2)
_FOLDS = 10
_HMM_WEIGHT = 0.4
"""The factor on the HMM's log probabilities, which are added to the log-linear scores."""
_WORD_PENALTY = 0.5
"""Unknown words are split more often than known ones are joined, so each word costs this much."""

_Entries = tuple[Ints, Any, Array]
"""Keys of n-grams, columns of their scores, and the values to add there."""


def fit_weights(units: Units, stops: Ints) -> tuple[WeightTable, HashedWeights]:
    """The n-grams' lexicon codes and HMM terms, and the features' weights. Words end at `stops`."""
    word_of = stops.searchsorted(units.rows[:, START], side="right")
    word_of[units.offsets[:-1]], word_of[units.offsets[1:] - 1] = -1, -2
    begins, ends = word_of != np.roll(word_of, 1), word_of != np.roll(word_of, -1)
    tags = np.where(begins, np.where(ends, SINGLE, BEGIN), np.where(ends, END, MIDDLE))
    keys = trellis.ngram_keys(units.rows)
    jackknifed, codes = _lexicon_codes(keys, begins, ends)
    weights = _fit_features(units.rows, keys, jackknifed, tags)
    terms = _hmm_terms(units, keys, tags)
    scaled = ((ngrams, columns, _HMM_WEIGHT * SCALE * logs) for ngrams, columns, logs in terms)
    return WeightTable.from_sums(*codes, *scaled), weights


def _lexicon_codes(keys: Ints, begins: Bools, ends: Bools) -> tuple[Array, list[_Entries]]:
    """Each row's codes from the other folds, as if its text were new; and those from all folds."""
    rows = np.arange(len(keys))
    folds = rows * _FOLDS // len(keys)
    lengths = rows + 1 - np.maximum.accumulate(np.where(begins, rows, 0))
    in_long_word = lengths[ends][begins.cumsum() - 1] > 2
    jackknifed, entries = np.zeros(keys.shape, np.int16), []
    for column, length in enumerate((1, 2, 3, 4)):
        distinct, ngram = np.unique(keys[:, column], return_inverse=True)
        _, by_fold = np.unique(ngram * _FOLDS + folds, return_inverse=True)
        inside = lengths >= length if length > 1 else in_long_word
        events = np.ones(len(keys)), ends & (lengths == length), inside, begins, ends
        counts = np.array([np.bincount(ngram, event) for event in events])
        fold_counts = np.array([np.bincount(by_fold, event)[by_fold] for event in events])
        jackknifed[:, column] = _code(length, *(counts[:, ngram] - fold_counts))
        entries.append((distinct, column, _code(length, *counts)))
    return jackknifed, entries


def _code(length: int, seen: Any, as_word: Any, inside: Any, begins: Any, ends: Any) -> Any:
    """Quantise how often an n-gram was seen, was a word, lay inside one, began one and ended one.

    A single unit is `inside` if its word is long. A longer n-gram's code is 1 to 6 if it was ever
    a word, and that of any other bigram that was seen is 7 to 10.
    """
    if length == 1:
        begin, end, long = (np.int64(4 * (n + 0.5) / (seen + 1)) for n in (begins, ends, inside))
        return np.where(seen > 0, 1 + begin + 4 * end + 16 * (seen > 20) + 64 * long, 0)
    word_code = 1 + (as_word > 1) + 2 * (2 * as_word > seen) + 2 * (as_word == seen)
    bigram_code = (length == 2) * (seen > 0) * (7 + (seen > 2) + 2 * (2 * inside > seen))
    return np.where(as_word > 0, word_code, bigram_code)


def _hmm_terms(units: Units, keys: Ints, tags: Ints) -> Iterator[_Entries]:
    """The Kneser-Ney terms of a trigram model of (unit, tag) pairs, and the word penalty."""
    rows = np.delete(np.arange(len(tags)), units.offsets[:-1])
    earlier, previous, current = tags[rows - 2], tags[rows - 1], tags[rows]
    one, two, three, _ = keys.T
    vocabulary = np.unique(one)
    last_pair, last_two = mix(one[rows - 1], previous), mix(mix(two[rows - 1], previous), earlier)
    histories, uniform = [current * 0, last_pair, last_two], 1 / (4 * len(vocabulary))
    orders = kneser_ney(histories, mix(one[rows], current), uniform, discount=0.85)
    back_offs, corrections = zip(*orders, strict=True)
    for ngrams, columns, (examples, weights) in (
        (one[rows], BY_TAG + current, corrections[0]),
        (two[rows], BY_STATE + state_at(previous, current), corrections[1]),
        (three[rows], BY_EDGE + edge_at(earlier, previous, current), corrections[2]),
        # A history is an n-gram that ends in the previous row, so its back-off is added there.
        (one[rows - 1], BY_TAG + previous, back_offs[1]),
        (two[rows - 1], BY_STATE + state_at(earlier, previous), back_offs[2]),
    ):
        yield ngrams[examples], columns[examples], weights
    for tag in (BEGIN, SINGLE):
        yield vocabulary, BY_TAG + tag, np.full(1, -_WORD_PENALTY / _HMM_WEIGHT)


def _fit_features(rows: Ints, keys: Ints, codes: Array, tags: Ints) -> HashedWeights:
    """The features' weights, from the rows' n-gram keys, lexicon codes and correct tags."""
    examples = np.flatnonzero(rows[:, CLASS] != PADDING)
    count = len(examples)
    features = np.empty((count, trellis.N_FEATURES), np.int32)
    _list_features(examples, rows, keys, codes, features)
    labels, scores = (np.broadcast_to(row, (count, 4)) for row in (range(4), 0))
    choices = labels, scores, np.broadcast_to(4, count)
    weights = fit_hashed(features, tags[examples], choices, 4 * count, _ADAGRAD)
    return HashedWeights.quantised(weights)


@lean_kernel
def _list_features(examples: Ints, rows: Ints, keys: Ints, codes: Array, features: Array) -> None:
    for example, row in enumerate(examples):
        features_at(rows, keys, codes, row, features[example])
