"""The trellis of BMES tags, whose weights are the sum of two models (Wang, Zong and Su, 2010).

One is a second-order HMM over (unit, tag) pairs, whose terms are looked up by the last one, two and
three units. The other is the log-linear model of `features`. An expanded state is a pair of
consecutive tags. Saved models depend on how each key is computed, and on the order of the columns.
"""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights, Trellis
from markovia.nlp.characters import FLAG, PUNCTUATION, SYMBOL
from markovia.nlp.segmenter.units import ALLOWED, BEGIN, CLASS, END, MIDDLE, SINGLE, TOKEN, Units
from markovia.nlp.tables import SCALE, Packed, WeightTable, add_row, find, mix

ONE, TWO, THREE, FOUR = range(4)
"""The n-grams of units that end at a row, as columns of its keys and of its scores."""
BY_TAG, BY_STATE, BY_EDGE, N_SCORES = 4, 8, 16, 32
"""A row's scores are the lexicon code of each n-gram (see `features`), and then log weights for
each tag, for each expanded state, and for each transition into one."""


def state_at(previous: Ints, current: Ints) -> Ints:
    """The expanded state of two tags. Each tag can follow only two others, so there are eight."""
    return current * 2 + previous % 2


def edge_at(earlier: Ints, previous: Ints, current: Ints) -> Ints:
    return state_at(previous, current) * 2 + earlier % 2


def _graph() -> TransitionGraph:
    current, parity, earlier = np.unravel_index(np.arange(16), (4, 2, 2))
    previous = np.where(np.isin(current, (MIDDLE, END)), BEGIN, END) + parity
    return TransitionGraph(8, state_at(earlier, previous), state_at(previous, current))


_GRAPH = _graph()
_LOG_START = np.where(np.arange(8) == 2 * SINGLE + 1, 0.0, -np.inf)


def ngram_keys(rows: Ints) -> Ints:
    """(rows, 4) the key of each n-gram."""
    keys = np.empty((len(rows), 4), np.int64)
    _list_ngrams(rows, keys)
    return keys


def ngram_scores(rows: Ints, keys: Ints, terms: WeightTable) -> Array:
    """(rows, `N_SCORES`) the lexicon codes and the HMM's log weights, in units of 1/`SCALE`."""
    scores = np.zeros((len(rows), N_SCORES), np.int16)
    _add_terms(rows, keys, terms.packed, np.empty_like(keys), scores)
    return scores


def bmes_trellis(units: Units, scores: Array) -> Trellis:
    """Every way to give the units their allowed tags."""

    def log_emissions(steps: Ints) -> Floats:
        logs = np.empty((8, len(steps)))
        _score_states(steps, units.rows, scores, logs)
        return logs.T

    def log_transitions(steps: Ints) -> Floats:
        logs = np.empty((16, len(steps)))
        _score_edges(steps, scores, logs)
        return logs.T

    transitions = TransitionWeights(_GRAPH, log_transitions)
    return Trellis(units.offsets, _LOG_START, transitions, log_emissions)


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
        for ngram in range(4):
            add_row(terms, extents[row, ngram], scores[row])
        # An unknown sign or emoji is a word of its own, wherever that is allowed.
        if not extents[row, ONE] and rows[row, CLASS] in (PUNCTUATION, SYMBOL, FLAG):
            scores[row, BY_TAG + SINGLE] += 200 * SCALE


@lean_kernel
def _score_states(steps: Ints, rows: Ints, scores: Array, logs: Floats) -> None:
    for column, row in enumerate(steps):
        for state in range(8):
            weight = (scores[row, BY_TAG + state // 2] + scores[row, BY_STATE + state]) / SCALE
            logs[state, column] = weight if rows[row, ALLOWED] >> state // 2 & 1 else -np.inf


@lean_kernel
def _score_edges(steps: Ints, scores: Array, logs: Floats) -> None:
    for column, row in enumerate(steps):
        for edge in range(16):
            logs[edge, column] = scores[row, BY_EDGE + edge] / SCALE
