"""The tagger's second-order HMM, and its trellis over the candidate tags.

With w for words and t for tags, a tagging is weighed at each word by

    P(t | two tags before) / P(t)
    × P(t | the tag and word before) / P(t | the tag before)
    × P(the tag before | t, w) / P(the tag before | t)

and by the candidate's own score, which holds P(t | w). By Bayes' rule the last ratio makes the
emission depend on the previous tag. A slot is a pair of ranks: the previous row's candidate and
this row's.
"""

from functools import cache
from typing import Any

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights, Trellis
from markovia.nlp.smoothing import kneser_ney
from markovia.nlp.tables import NAT, Packed, WeightTable, find, inlined, mix, value_in
from markovia.nlp.tagger.lexicon import Candidates
from markovia.nlp.tagger.words import LOWER, Words

TRUST = 0.4
"""The HMM shares the decision with the context's weights."""
_UNIT = 0.8125 / NAT
"""The models repeat some of each other's evidence, so their plain sum would be too sure of itself.
The factor is exact in binary, which keeps ties tied."""
BACK_OFF = 0
"""The label of a history's back-off. The gain of tag t has label t + 1."""
_ANY, _ONE_TAG, _TWO_TAGS, _BEFORE, _AFTER = range(1, 6)


def learn_moves(words: Words, tags: Ints) -> WeightTable:
    """The terms of the three ratios."""
    rows = np.delete(np.arange(len(tags)), words.offsets[:-1])
    second, first, own = tags[rows - 2], tags[rows - 1], tags[rows]
    parts: list[tuple[Ints, Any, Floats]] = []

    def add(histories: list[Ints], outcomes: Ints, base: Floats | float, strength: float) -> None:
        orders = kneser_ney(histories, outcomes, base, 0.8, strength)
        for keys, (back_offs, gains) in zip(histories, orders, strict=True):
            parts.append((keys[back_offs.examples], BACK_OFF, back_offs.weights))
            parts.append((keys[gains.examples], outcomes[gains.examples] + 1, gains.weights))

    anything = mix(np.full_like(own, _ANY), 0)
    histories = [anything, mix(_ONE_TAG, first), mix(mix(_TWO_TAGS, second), first)]
    seen, times = np.unique(own, return_counts=True)
    add(histories, own, 1 / len(seen), 0.0)
    parts.append((anything[:1], seen + 1, -np.log(times / len(rows) * len(seen))))
    pairs = _times(mix(first, own))
    for side, at, outcomes in ((_AFTER, rows - 1, own), (_BEFORE, rows, first)):
        history = mix(mix(np.full_like(own, side), words.rows[at, LOWER]), tags[at])
        add([history], outcomes, pairs / _times(tags[at]), 3.0)
    return WeightTable.summing(*((k, labels, TRUST * NAT * w) for k, labels, w in parts))


def _times(keys: Ints) -> Ints:
    """How often each key occurs."""
    _, places, times = np.unique(keys, return_inverse=True, return_counts=True)
    return times[places]


@cache
def _graph(width: int) -> tuple[Floats, TransitionGraph]:
    edges = np.arange(width**3)
    log_start = np.where(np.arange(width**2) == 0, 0.0, -np.inf)
    return log_start, TransitionGraph(width**2, edges // width, edges % width**2)


def undecided(words: Words, found: Candidates) -> tuple[Ints, Ints]:
    """The rows whose weights depend on a choice, and the offsets of the sentences among them."""
    choice = found.sizes > 1
    matters = choice.copy()
    matters[1:] |= choice[:-1]
    matters[2:] |= choice[:-2]
    matters[words.offsets[:-1]] = True
    rows = np.flatnonzero(matters)
    return rows, rows.searchsorted(words.offsets)


def tag_trellis(
    words: Words, found: Candidates, moves: WeightTable, rows: Ints, offsets: Ints, width: int
) -> Trellis:
    """Every tagging of some rows by the candidates that are in the running, at most `width` each.

    Weights that all the taggings share are left out.
    """
    log_start, graph = _graph(width)

    def evidence(chosen: Ints) -> Floats:
        weights = np.full((graph.n_expanded, len(chosen)), -np.inf)
        _weigh_pairs(rows[chosen], words.rows, found, moves.packed, width, weights)
        return weights.T

    def log_weights(chosen: Ints) -> Floats:
        weights = np.zeros((graph.n_edges, len(chosen)))
        _weigh_triples(rows[chosen], found, moves.packed, width, weights)
        return weights.T

    return Trellis(offsets, log_start, TransitionWeights(graph, log_weights), evidence)


@inlined
def _term(moves: Packed, span: int, tag: int) -> int:
    """A history's back-off, plus the tag's gain after it."""
    if not span:
        return 0
    entries, first = moves[1], np.uint64(span >> 32)
    return int(entries[first, 1] * (entries[first, 0] == BACK_OFF) + value_in(moves, span, tag + 1))


@lean_kernel
def _weigh_pairs(
    rows: Ints, words: Ints, found: Candidates, moves: Packed, width: int, weights: Floats
) -> None:
    tags, scores, sizes, _ = found
    anything = find(moves, mix(np.int64(_ANY), np.int64(0)))
    for column, row in enumerate(rows):
        if sizes[row - 1] == sizes[row] == 1:
            weights[0, column] = 0
            continue
        for own in range(sizes[row]):
            tag = tags[row, own]
            alone = scores[row, own] + _term(moves, anything, tag)
            before = find(moves, mix(mix(np.int64(_BEFORE), words[row, LOWER]), tag))
            for first in range(sizes[row - 1]):
                term = alone + _term(moves, before, tags[row - 1, first])
                weights[first * width + own, column] = term * _UNIT
        for first in range(sizes[row - 1]):
            tag = tags[row - 1, first]
            plain = find(moves, mix(np.int64(_ONE_TAG), tag))
            after = find(moves, mix(mix(np.int64(_AFTER), words[row - 1, LOWER]), tag))
            for own in range(sizes[row]):
                term = _term(moves, plain, tags[row, own]) + _term(moves, after, tags[row, own])
                weights[first * width + own, column] += term * _UNIT


@lean_kernel
def _weigh_triples(
    rows: Ints, found: Candidates, moves: Packed, width: int, weights: Floats
) -> None:
    tags, _, sizes, _ = found
    for column, row in enumerate(rows):
        if sizes[row - 2] == sizes[row - 1] == sizes[row] == 1:
            continue
        for second in range(sizes[row - 2]):
            key = mix(np.int64(_TWO_TAGS), tags[row - 2, second])
            for first in range(sizes[row - 1]):
                span = find(moves, mix(key, tags[row - 1, first]))
                for own in range(sizes[row]):
                    edge = (second * width + first) * width + own
                    weights[edge, column] = _term(moves, span, tags[row, own]) * _UNIT
