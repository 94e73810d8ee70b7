"""Learning a segmenter's two tables from units whose positions are known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markovia.core.types import Array, Ints
from markovia.nlp.hashed import HashedWeights, untrained
from markovia.nlp.segmenter.features import N_CLUES, descend
from markovia.nlp.segmenter.positions import (
    BY_EDGE,
    BY_POSITION,
    BY_SLOT,
    ONE,
    THREE,
    TWO,
    edge_of,
    grams,
    slot_of,
)
from markovia.nlp.segmenter.units import BEGIN, CLASS, EDGE, END, SINGLE, Units
from markovia.nlp.smoothing import kneser_ney
from markovia.nlp.tables import NAT, WeightTable, mix

FOLDS = 10
PASSES, RATE, CAUTION = 4, 0.1, 0.2
HMM_TRUST = 0.4
DISCOUNT = 0.85
WORD_COST = 0.5
"""Unknown words are cut up more often than known ones are run together."""

_Part = tuple[Ints, Any, Array]
"""Keys, their cells and the values to add there."""


def learn_positions(units: Units, answers: Ints) -> tuple[WeightTable, HashedWeights]:
    """The standings and HMM terms of each gram, and the weights of the clues."""
    keys, examples = grams(units.rows), np.flatnonzero(units.rows[:, CLASS] != EDGE)
    held_out, standings = _standings(keys, answers)
    state, shuffler = untrained(len(examples) // 2, CAUTION), np.random.default_rng(0)
    scratch = np.empty(4), np.empty(N_CLUES, np.int64)
    for _ in range(PASSES):
        order = shuffler.permutation(examples)
        descend(order, units.rows, keys, held_out, answers, state, RATE, *scratch)
    terms = ((k, cells, HMM_TRUST * NAT * w) for k, cells, w in _hmm_terms(units, keys, answers))
    return WeightTable.summing(*standings, *terms), HashedWeights.rounding(state[:, 0])


def _standings(keys: Ints, answers: Ints) -> tuple[Array, list[_Part]]:
    """Each run's standing in the *other* parts of the text, as if it were new; and in the whole."""
    numbers = np.arange(len(keys))
    folds = numbers * FOLDS // len(keys)
    opens, closes = np.isin(answers, (BEGIN, SINGLE)), np.isin(answers, (END, SINGLE))
    lengths = numbers + 1 - np.maximum.accumulate(np.where(opens, numbers, 0))
    in_long_word = lengths[closes][opens.cumsum() - 1] > 2
    held_out, parts = np.zeros(keys.shape, np.int16), []
    for column, length in enumerate((1, 2, 3, 4)):
        distinct, run = np.unique(keys[:, column], return_inverse=True)
        _, run_in_fold = np.unique(run * FOLDS + folds, return_inverse=True)
        inside = lengths >= length if length > 1 else in_long_word
        events = np.ones(len(keys)), closes & (lengths == length), inside, opens, closes
        totals = np.array([np.bincount(run, event) for event in events])
        here = np.array([np.bincount(run_in_fold, event)[run_in_fold] for event in events])
        held_out[:, column] = _standing(length, *(totals[:, run] - here))
        parts.append((distinct, column, _standing(length, *totals)))
    return held_out, parts


def _standing(length: int, seen: Any, as_word: Any, inside: Any, opens: Any, closes: Any) -> Any:
    """A small number for a run, from how often it was seen, was a word, and so on.

    A single unit is `inside` if its word is long. A longer run's standing is 1 to 6 if it was ever
    a word.
    """
    if length == 1:
        start, end, long = (np.int64(4 * (n + 0.5) / (seen + 1)) for n in (opens, closes, inside))
        return np.where(seen > 0, 1 + start + 4 * end + 16 * (seen > 20) + 64 * long, 0)
    grade = 1 + (as_word > 1) + 2 * (2 * as_word > seen) + 2 * (as_word == seen)
    mere_pair = (length == 2) * (seen > 0) * (7 + (seen > 2) + 2 * (2 * inside > seen))
    return np.where(as_word > 0, grade, mere_pair)


def _hmm_terms(units: Units, keys: Ints, answers: Ints) -> Iterator[_Part]:
    rows = np.delete(np.arange(len(answers)), units.offsets[:-1])
    second, first, own = answers[rows - 2], answers[rows - 1], answers[rows]
    one, two, three = keys[:, ONE], keys[:, TWO], keys[:, THREE]
    histories = [own * 0, mix(one[rows - 1], first), mix(mix(two[rows - 1], first), second)]
    units_seen = np.unique(one)
    orders = kneser_ney(histories, mix(one[rows], own), 1 / (4 * len(units_seen)), DISCOUNT)
    gains = [
        (one[rows], BY_POSITION + own),
        (two[rows], BY_SLOT + slot_of(first, own)),
        (three[rows], BY_EDGE + edge_of(second, first, own)),
    ]
    # A history is the previous row's event, so its back-off is added in that row.
    back_offs = [
        (one[rows - 1], BY_POSITION + first),
        (two[rows - 1], BY_SLOT + slot_of(second, first)),
    ]
    terms = [order.gains for order in orders] + [order.back_offs for order in orders[1:]]
    for (key, cells), (examples, weights) in zip(gains + back_offs, terms, strict=True):
        yield key[examples], cells[examples], weights
    for position in (BEGIN, SINGLE):
        yield units_seen, BY_POSITION + position, np.full(1, -WORD_COST / HMM_TRUST)
