"""Learning a segmenter's two tables from units whose positions are known."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.tagging import positions
from markovia.tagging.loglinear import ABSENT, fit_log_linear
from markovia.tagging.positions import BY_EDGE, BY_POSITION, BY_SLOT, CELLS, LENGTHS, REACH
from markovia.tagging.smoothing import kneser_ney
from markovia.tagging.tables import NAT, WeightTable, mix
from markovia.tagging.units import BEGIN, CLASS, EDGE, END, SINGLE, TOKEN, Units

FOLDS = 10
HMM_TRUST = 1 / 3
WORD_COST = 0.3
"""Unknown words are cut up more often than known ones are run together."""

_Part = tuple[Ints, Any, Floats]
_TEMPLATES = [
    *((positions.ONE, shift) for shift in (-1, 0, 1)),
    *((positions.TWO, shift) for shift in (-1, 0)),
    *((view, 0) for view in range(positions.GAP, positions.WORD_OF_TWO)),
    *(
        (positions.WORD_OF_TWO + column, shift)
        for column, length in enumerate(LENGTHS)
        for shift in range(-length, 2)
    ),
]
"""The log-linear features: a view, and how far after it lies the unit that it speaks of."""


def learn_positions(units: Units, answers: Ints) -> tuple[WeightTable, WeightTable]:
    """The standing of each run of units as a word, and the weights of the views."""
    standings, words = _standings(units.rows, answers)
    views = positions.views(units.rows, standings)
    parts = [*_hmm_terms(units, views, answers), *_log_linear_terms(units.rows, views, answers)]
    return words, WeightTable.summing(*((k, labels, NAT * w) for k, labels, w in parts))


def _standings(rows: Ints, answers: Ints) -> tuple[Ints, WeightTable]:
    """Each run's standing in the *other* parts of the text, as if it were new; and in the whole."""
    runs, numbers = positions.run_keys(rows), np.arange(len(rows))
    folds = numbers * FOLDS // len(rows)
    lengths = numbers + 1 - np.maximum.accumulate(np.where(answers == BEGIN, numbers, 0))
    held_out, parts = np.zeros_like(runs), []
    for column, length in enumerate(LENGTHS):
        keys, run = np.unique(runs[:, column], return_inverse=True)
        _, run_in_fold = np.unique(run * FOLDS + folds, return_inverse=True)
        present, is_word = runs[:, column] != ABSENT, (answers == END) & (lengths == length)
        totals = [np.bincount(run, counted) for counted in (is_word, present)]
        here = [np.bincount(run_in_fold, counted)[run_in_fold] for counted in (is_word, present)]
        held_out[:, column] = _standing(totals[0][run] - here[0], totals[1][run] - here[1], length)
        parts.append((keys, 0, _standing(totals[0], totals[1], length)))
    return held_out, WeightTable.summing(*parts)


def _standing(as_word: Any, in_all: Any, length: int) -> Ints:
    """1 to 6 for a word, by how often and how reliably it was one; 7 or 8 for a mere pair."""
    grade = 1 + (as_word > 1) + 2 * (2 * as_word > in_all) + 2 * (as_word == in_all)
    return np.where(as_word > 0, grade, (length == 2) * (in_all > 0) * (7 + (in_all > 2)))


def _hmm_terms(units: Units, views: Ints, answers: Ints) -> Iterator[_Part]:
    rows = np.delete(np.arange(len(answers)), units.offsets[:-1])
    second, first, own = answers[rows - 2], answers[rows - 1], answers[rows]
    one, two, three = views[:, positions.ONE], views[:, positions.TWO], views[:, positions.THREE]
    histories = [own * 0, mix(one[rows - 1], first), mix(mix(two[rows - 1], first), second)]
    base = 1 / (4 * len(np.unique(units.rows[:, TOKEN])))
    orders = kneser_ney(histories, mix(one[rows], own), base, 0.85)
    gains = [
        (one[rows], BY_POSITION + own),
        (two[rows], BY_SLOT + positions.slot_of(first, own)),
        (three[rows], BY_EDGE + positions.edge_of(second, first, own)),
    ]
    # A history is the previous row's event, so its back-off is added in that row.
    back_offs = [
        (one[rows - 1], BY_POSITION + first),
        (two[rows - 1], BY_SLOT + positions.slot_of(second, first)),
    ]
    terms = [order.gains for order in orders] + [order.back_offs for order in orders[1:]]
    for (keys, cells), (examples, weights) in zip(gains + back_offs, terms, strict=True):
        yield keys[examples], REACH * CELLS + cells[examples], HMM_TRUST * weights


def _log_linear_terms(rows: Ints, views: Ints, answers: Ints) -> Iterator[_Part]:
    examples = np.flatnonzero(rows[:, CLASS] != EDGE)
    features = np.empty((len(examples), len(_TEMPLATES)), np.int64)
    for column, (view, shift) in enumerate(_TEMPLATES):
        keys = views[:, view].take(examples - shift, mode="wrap")
        features[:, column] = np.where(keys == ABSENT, ABSENT, keys + shift)
    priors = np.zeros((1, 4))
    priors[0, [BEGIN, SINGLE]] = WORD_COST  # The weights learn to take this back.
    choices = np.arange(4)[None]
    found, labels, weights = fit_log_linear(features, answers[examples], choices, priors, 4, 0.2)
    seen = np.unique(views)
    for shift in range(-REACH, 2):
        own = seen[np.searchsorted(seen, found - shift).clip(max=len(seen) - 1)] == found - shift
        yield found[own] - shift, (REACH + shift) * CELLS + BY_POSITION + labels[own], weights[own]
