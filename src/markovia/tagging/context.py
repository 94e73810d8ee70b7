"""How the words around a word change the odds of its candidate tags."""

import numpy as np

from markovia.core.threads import parallel_map
from markovia.core.types import Floats, Ints
from markovia.kernels.compiling import lean_kernel
from markovia.tagging.lexicon import Candidates, Lexicon
from markovia.tagging.loglinear import fit_log_linear
from markovia.tagging.tables import NAT, Packed, WeightTable, add_row
from markovia.tagging.words import N_CONTEXT_FEATURES, Words, context_features

FOLDS = 3
TRUST = 0.8
"""These weights share the decision with the HMM, which sees some of the same evidence."""
NEGLIGIBLE = 0.03


def learn_context(words: Words, tags: Ints, n_tags: int) -> tuple[Lexicon, WeightTable]:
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
    rows = np.flatnonzero((found.sizes > 1) & (found.tags == tags[:, None]).any(axis=1))
    features = np.empty((len(rows), N_CONTEXT_FEATURES), np.int64)
    _list_features(words.rows, found.guesses, rows, features)
    keys, labels, weights = fit_log_linear(
        features, tags[rows], found.tags[rows], found.scores[rows], 3, 2.0
    )
    kept = np.abs(weights) > NEGLIGIBLE
    return whole, WeightTable.summing((keys[kept], labels[kept], TRUST * NAT * weights[kept]))


def weigh_context(words: Words, context: WeightTable, n_tags: int, found: Candidates) -> None:
    """Add the context's weights to the scores of the candidates."""
    totals, features = np.zeros(n_tags + 1), np.empty(N_CONTEXT_FEATURES, np.int64)
    _weigh(words.rows, context.packed, totals, features, *found)


@lean_kernel
def _list_features(rows: Ints, guesses: Ints, examples: Ints, features: Ints) -> None:
    for at in range(len(examples)):
        context_features(rows, guesses, examples[at], features[at])


@lean_kernel
def _weigh(
    rows: Ints,
    context: Packed,
    totals: Floats,
    features: Ints,
    tags: Ints,
    scores: Floats,
    sizes: Ints,
    guesses: Ints,
) -> None:
    for row in range(len(rows)):
        if sizes[row] > 1:
            for rank in range(sizes[row]):
                totals[tags[row, rank]] = 0
            context_features(rows, guesses, row, features)
            for key in features:
                add_row(context, key, totals, np.int64(0))
            for rank in range(sizes[row]):
                scores[row, rank] += totals[tags[row, rank]] / NAT
