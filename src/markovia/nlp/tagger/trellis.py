"""The tagger's second-order HMM, and its trellis over the candidate tags.

It is a trigram tagger (Brants, 2000) with Kneser-Ney smoothing and lexicalised transitions. With w
for words and t for tags, the weight of a tagging is the product over its words of

    P(t | the two previous tags) / P(t)
    × P(t | the previous tag and word) / P(t | the previous tag)
    × P(the previous tag | t, w) / P(the previous tag | t)

and of the candidate's score, which holds P(t | w). By Bayes' rule the last ratio makes the emission
depend on the previous tag, as in Thede and Harper (1999). An expanded state is a pair of ranks:
those of the previous row's candidate and of this row's.
"""

from functools import cache
from typing import Any

import numpy as np

from markovia.core.jit import inlined, lean_kernel, spliced
from markovia.core.types import Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights, Trellis
from markovia.engine.cpu.simd.operations import put
from markovia.nlp.kneser_ney import kneser_ney
from markovia.nlp.tables import SCALE, Packed, WeightTable, find, mix, value_in
from markovia.nlp.tagger.context import MAX_CANDIDATES
from markovia.nlp.tagger.features import LOWER, Words
from markovia.nlp.tagger.lexicon import Candidates
from markovia.nlp.viterbi import best_path, incoming_edges

_MODEL_WEIGHT = 0.4
"""The factor on the HMM's log probabilities, which are added to the context model's scores."""
_CALIBRATION = 0.8125 / SCALE
"""The models overlap, so their plain sum is overconfident. Exact in binary, to keep ties tied."""
_BACK_OFF = 0
"""The label of a history's back-off weight. The correction for tag t has label t + 1."""
_UNIGRAM, _BIGRAM, _TRIGRAM, _BEFORE_WORD, _AFTER_WORD = range(1, 6)
"""The kinds of history, with which their keys begin."""


def fit_hmm(words: Words, tags: Ints) -> WeightTable:
    """The Kneser-Ney terms of the three ratios, keyed by history."""
    rows = np.delete(np.arange(len(tags)), words.offsets[:-1])
    earlier, previous, current = tags[rows - 2], tags[rows - 1], tags[rows]
    terms: list[tuple[Ints, Any, Floats]] = []

    def add(histories: list[Ints], outcomes: Ints, base: Floats | float, prior: float) -> None:
        orders = kneser_ney(histories, outcomes, base, discount=0.8, prior=prior)
        for keys, order in zip(histories, orders, strict=True):
            (history_examples, back_offs), (examples, corrections) = order
            terms.append((keys[history_examples], _BACK_OFF, back_offs))
            terms.append((keys[examples], outcomes[examples] + 1, corrections))

    empty = mix(np.full_like(current, _UNIGRAM), 0)
    histories = [empty, mix(_BIGRAM, previous), mix(mix(_TRIGRAM, earlier), previous)]
    seen, counts = np.unique(current, return_counts=True)
    add(histories, current, 1 / len(seen), 0.0)
    terms.append((empty[:1], seen + 1, -np.log(counts / len(rows) * len(seen))))
    bigram_counts = _frequencies(mix(previous, current))
    for kind, at, outcomes in ((_AFTER_WORD, rows - 1, current), (_BEFORE_WORD, rows, previous)):
        history = mix(mix(np.full_like(current, kind), words.rows[at, LOWER]), tags[at])
        add([history], outcomes, bigram_counts / _frequencies(tags[at]), 3.0)
    scaled = ((keys, labels, _MODEL_WEIGHT * SCALE * logs) for keys, labels, logs in terms)
    return WeightTable.from_sums(*scaled)


def _frequencies(keys: Ints) -> Ints:
    """For each element, how often its key occurs."""
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[codes]


@cache
def _start_and_graph(width: int) -> tuple[Floats, TransitionGraph]:
    edges = np.arange(width**3)
    log_start = np.where(np.arange(width**2) == 0, 0.0, -np.inf)
    return log_start, TransitionGraph(width**2, edges // width, edges % width**2)


_GRAPHS = tuple(incoming_edges(_start_and_graph(n)[1]) for n in range(1, MAX_CANDIDATES + 1))


def tag_trellis(words: Words, candidates: Candidates, hmm: WeightTable) -> Trellis:
    """Every tagging by the unpruned candidates. Weights that they all share are left out."""
    width = candidates.tags.shape[1]
    log_start, graph = _start_and_graph(width)

    def log_emissions(rows: Ints) -> Floats:
        logs = np.empty((graph.n_expanded, len(rows)))
        _score_states(rows, words.rows, candidates, hmm.packed, width, logs)
        return logs.T

    def log_transitions(rows: Ints) -> Floats:
        logs = np.empty((graph.n_edges, len(rows)))
        _score_edges(rows, candidates, hmm.packed, width, logs)
        return logs.T

    transitions = TransitionWeights(graph, log_transitions)
    return Trellis(words.offsets, log_start, transitions, log_emissions)


@spliced
def choose_tags(words: Words, candidates: Candidates, hmm: Packed, best: Ints) -> None:
    """Write each row's tag on the Viterbi path.

    Two unambiguous rows together fix the expanded state, so the runs between are decoded apart.
    """
    tags, sizes, rows = candidates.tags, candidates.sizes, np.empty(len(best), np.int64)
    for row in range(len(best)):
        rows[row], best[row] = row, tags[row, 0]
    first, stop, width = _next_run(sizes, 0)
    while width > 1:
        run, n_states = rows[first:stop], width * width
        emissions = np.empty((1, n_states, len(run)))
        transitions = np.empty((1, n_states * width, len(run)))
        _score_states(run, words.rows, candidates, hmm, width, emissions[0])
        _score_edges(run, candidates, hmm, width, transitions[0])
        ends = np.empty((3, n_states, 1))
        for state in range(n_states):  # The emissions allow only one state at either end.
            ends[0, state, 0] = ends[1, state, 0] = 0
        states = best_path(_GRAPHS[width - 1], emissions, transitions, ends)
        for step in range(len(run)):
            best[first + step] = tags[first + step, states[step] % width]
        first, stop, width = _next_run(sizes, stop)


@inlined
def _next_run(sizes: Ints, row: int) -> tuple[int, int, int]:
    """The next rows from one fixed state to another, and their most candidates; 1 at the end."""
    while row < len(sizes) and sizes[row] == 1:
        row += 1
    first, last_ambiguous, width = row - 1, row, 1
    while row < min(last_ambiguous + 3, len(sizes)):
        last_ambiguous = row if sizes[row] > 1 else last_ambiguous
        row, width = row + 1, max(width, sizes[row])
    return first, row, width


@inlined
def _fill(logs: Floats, value: float) -> None:
    for at in range(logs.size):
        put(logs, 0, at, value)


@inlined
def _term(hmm: Packed, extent: int, tag: int) -> int:
    """A history's back-off weight, plus the correction for the tag after it."""
    if not extent:
        return 0
    entries, first = hmm[1], np.uint64(extent >> 32)
    back_off = entries[first, 1] * (entries[first, 0] == _BACK_OFF)
    return int(back_off + value_in(hmm, extent, tag + 1))


@lean_kernel
def _score_states(
    rows: Ints, words: Ints, candidates: Candidates, hmm: Packed, width: int, logs: Floats
) -> None:
    """The terms that depend on one expanded state, which the engine takes as its emission."""
    tags, scores, sizes, _ = candidates
    _fill(logs, -np.inf)
    unigram = find(hmm, mix(np.int64(_UNIGRAM), np.int64(0)))
    for column, row in enumerate(rows):
        if sizes[row - 1] == sizes[row] == 1:
            logs[0, column] = 0
            continue
        for current in range(sizes[row]):
            tag = tags[row, current]
            score = scores[row, current] + _term(hmm, unigram, tag)
            before = find(hmm, mix(mix(np.int64(_BEFORE_WORD), words[row, LOWER]), tag))
            for previous in range(sizes[row - 1]):
                term = score + _term(hmm, before, tags[row - 1, previous])
                logs[previous * width + current, column] = term * _CALIBRATION
        for previous in range(sizes[row - 1]):
            tag = tags[row - 1, previous]
            bigram = find(hmm, mix(np.int64(_BIGRAM), tag))
            after = find(hmm, mix(mix(np.int64(_AFTER_WORD), words[row - 1, LOWER]), tag))
            for current in range(sizes[row]):
                tag = tags[row, current]
                term = _term(hmm, bigram, tag) + _term(hmm, after, tag)
                logs[previous * width + current, column] += term * _CALIBRATION


@lean_kernel
def _score_edges(rows: Ints, candidates: Candidates, hmm: Packed, width: int, logs: Floats) -> None:
    tags, _, sizes, _ = candidates
    _fill(logs, 0.0)
    for column, row in enumerate(rows):
        if sizes[row - 2] == sizes[row - 1] == sizes[row] == 1:
            continue
        for earlier in range(sizes[row - 2]):
            key = mix(np.int64(_TRIGRAM), tags[row - 2, earlier])
            for previous in range(sizes[row - 1]):
                extent = find(hmm, mix(key, tags[row - 1, previous]))
                for current in range(sizes[row]):
                    edge = (earlier * width + previous) * width + current
                    logs[edge, column] = _term(hmm, extent, tags[row, current]) * _CALIBRATION
