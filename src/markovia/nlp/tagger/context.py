"""How the words around a word change the odds of its candidate tags."""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.threads import parallel_map
from markovia.core.types import Array, Floats, Ints
from markovia.nlp.hashed import HashedWeights, correct, untrained, weight_of, weight_so_far
from markovia.nlp.tables import NAT
from markovia.nlp.tagger.lexicon import Candidates, Lexicon
from markovia.nlp.tagger.words import N_CONTEXT_FEATURES, Words, context_features

FOLDS = 4
PASSES, RATE, CAUTION = 3, 0.2, 2.0
TRUST = 0.7
"""These weights share the decision with the HMM, which sees some of the same evidence."""
FEW = 400
"""Weights learned from so few doubtful words get half that trust."""
MARGIN = 2.5
"""The HMM seldom overturns a greater lead in log odds, so it need not be asked."""
FINALISTS = 3
"""The most candidates of a word that the HMM chooses among. Its work grows with the cube."""


def learn_context(words: Words, tags: Ints, n_tags: int) -> tuple[Lexicon, HashedWeights]:
    """The lexicon of tagged words, and the weights that correct its mistakes.

    A lexicon is too sure of the text that it came from. So each part of the text is given its
    candidates by a lexicon of the other parts, and has unknown words as new text will.
    """
    examples = np.flatnonzero(words.real)
    folds = np.arange(len(tags)) * FOLDS // len(tags)

    def without(fold: int) -> Lexicon:
        return Lexicon.learn(words, tags, examples[folds[examples] != fold], n_tags)

    *others, whole = parallel_map(without, range(FOLDS + 1))
    parts = [
        lexicon.candidates(words._replace(rows=words.rows[folds == fold]))
        for fold, lexicon in enumerate(others)
    ]
    found = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
    offered = np.arange(whole.width) < found.sizes[:, None]
    rows = np.flatnonzero((found.sizes > 1) & (offered & (found.tags == tags[:, None])).any(axis=1))
    state, shuffler = untrained(len(rows), CAUTION), np.random.default_rng(0)
    shares, features = np.empty(whole.width), np.empty(N_CONTEXT_FEATURES, np.int64)
    for _ in range(PASSES):
        _descend(shuffler.permutation(rows), words.rows, tags, found, state, RATE, shares, features)
    return whole, HashedWeights.rounding(TRUST * len(rows) / (len(rows) + FEW) * state[:, 0])


def weigh_context(words: Words, context: HashedWeights, found: Candidates) -> None:
    """Rank each word's candidates again in its context, and cut their number to the finalists."""
    features = np.empty(N_CONTEXT_FEATURES, np.int64)
    _weigh(words.rows, context.values, found, features, MARGIN * NAT, FINALISTS)


@lean_kernel
def _descend(
    order: Ints,
    rows: Ints,
    answers: Ints,
    found: Candidates,
    state: Array,
    rate: float,
    shares: Floats,
    features: Ints,
) -> None:
    tags, scores, sizes, guesses = found
    for row in order:
        context_features(rows, guesses, row, features)
        total = 0.0
        for rank in range(sizes[row]):
            weight = weight_so_far(state, features, tags[row, rank])
            shares[rank] = np.exp(scores[row, rank] / NAT + weight)
            total += shares[rank]
        for rank in range(sizes[row]):
            error = shares[rank] / total - (tags[row, rank] == answers[row])
            correct(state, features, tags[row, rank], error, rate)


@lean_kernel
def _weigh(
    rows: Ints, context: Array, found: Candidates, features: Ints, margin: float, most: int
) -> None:
    tags, scores, sizes, guesses = found
    for row in range(len(rows)):
        size = sizes[row]
        if size == 1:
            continue
        context_features(rows, guesses, row, features)
        top = scores[row, 0]
        for rank in range(size):
            tag, at = tags[row, rank], rank
            score = scores[row, rank] + weight_of(context, features, tag)
            while at > 0 and score > scores[row, at - 1]:
                tags[row, at], scores[row, at] = tags[row, at - 1], scores[row, at - 1]
                at -= 1
            tags[row, at], scores[row, at] = tag, score
        # The best score stays as it was, so that the tags outside the beam keep their distance.
        shift, close = top - scores[row, 0], 0
        for rank in range(size):
            scores[row, rank] += shift
            close += scores[row, rank] > top - margin
        sizes[row] = min(close, most)
