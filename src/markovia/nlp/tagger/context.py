"""A log-linear model that rescores each word's candidate tags from the words around it.

It is a maximum-entropy tagger in the manner of Ratnaparkhi (1996), which sees the neighbours'
ambiguity classes in place of their tags.
"""

import numpy as np

from markovia.core.jit import lean_kernel, spliced
from markovia.core.threads import parallel_map
from markovia.core.types import Array, Ints
from markovia.nlp.hashed import HashedWeights, hashed_score
from markovia.nlp.loglinear import AdaGrad, fit_hashed
from markovia.nlp.tables import SCALE
from markovia.nlp.tagger.features import N_CONTEXT_FEATURES, Words, context_features
from markovia.nlp.tagger.lexicon import Candidates, Lexicon, PackedLexicon, candidates_of

_FOLDS = 4
_ADAGRAD = AdaGrad(epochs=3, rate=0.2, damping=2.0)
_MODEL_WEIGHT = 0.7
"""Below 1, because the HMM that this model is added to sees some of the same words."""
_SHRINKAGE = 400
"""Weights that are estimated from this many ambiguous words are halved."""
_BEAM = 2.5 * SCALE
"""The HMM seldom overturns a greater lead in log odds, so such candidates are pruned."""
MAX_CANDIDATES = 3
"""The most that are left for the HMM, whose work grows with their cube."""


def fit_context(words: Words, tags: Ints, n_tags: int) -> tuple[Lexicon, HashedWeights]:
    """The lexicon of the tagged words, and the context weights that correct its errors.

    A lexicon is overconfident on its own training text. So each fold gets its candidates from a
    lexicon of the other folds (jackknifing), and has unknown words as new text will.
    """
    examples = np.flatnonzero(tags)
    folds = np.arange(len(tags)) * _FOLDS // len(tags)

    def lexicon_without(fold: int) -> Lexicon:
        return Lexicon.fit(words, tags, examples[folds[examples] != fold], n_tags)

    *jackknifed, lexicon = parallel_map(lexicon_without, range(_FOLDS + 1))
    by_fold = [
        held_out.candidates(words._replace(rows=words.rows[folds == fold]))
        for fold, held_out in enumerate(jackknifed)
    ]
    labels, scores, sizes, ambiguity = map(np.concatenate, zip(*by_fold, strict=True))
    is_gold = (labels == tags[:, None]) & (np.arange(lexicon.width) < sizes[:, None])
    rows, gold = np.nonzero(is_gold & (sizes > 1)[:, None])
    features = np.empty((len(rows), N_CONTEXT_FEATURES), np.int32)
    _list_features(rows, words.rows, ambiguity, features)
    choices = labels[rows], scores[rows], sizes[rows]
    weights = fit_hashed(features, gold, choices, 8 * len(rows), _ADAGRAD)
    factor = _MODEL_WEIGHT * len(rows) / (len(rows) + _SHRINKAGE)
    return lexicon, HashedWeights.quantised(factor * weights)


@spliced
def rescored_candidates(words: Words, lexicon: PackedLexicon, weights: Array) -> Candidates:
    """The lexicon's candidates with the context's weights added, sorted and pruned again."""
    candidates = candidates_of(words, lexicon)
    _rescore(words.rows, weights, candidates, np.empty(N_CONTEXT_FEATURES, np.int64))
    return candidates


@lean_kernel
def _list_features(rows: Ints, words: Ints, ambiguity: Ints, features: Array) -> None:
    for example, row in enumerate(rows):
        context_features(words, ambiguity, row, features[example])


@lean_kernel
def _rescore(words: Ints, weights: Array, candidates: Candidates, features: Ints) -> None:
    tags, scores, sizes, ambiguity = candidates
    for row in range(len(words)):
        size = sizes[row]
        if size == 1:
            continue
        context_features(words, ambiguity, row, features)
        top = scores[row, 0]
        for rank in range(size):
            tag, at = tags[row, rank], rank
            score = scores[row, rank] + hashed_score(weights, features, tag)
            while at > 0 and score > scores[row, at - 1]:  # An insertion sort.
                tags[row, at], scores[row, at] = tags[row, at - 1], scores[row, at - 1]
                at -= 1
            tags[row, at], scores[row, at] = tag, score
        # The best score stays as it was, so that the tags already pruned keep their distance.
        shift, n_in_beam = top - scores[row, 0], 0
        for rank in range(size):
            scores[row, rank] += shift
            n_in_beam += scores[row, rank] > top - _BEAM
        sizes[row] = min(n_in_beam, MAX_CANDIDATES)
