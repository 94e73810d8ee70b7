"""P(tag | word) out of context: the word's counts, smoothed by a log-linear model of its form.

Tags count from 1, and a padding row has tag 0.
"""

from typing import NamedTuple, Self

import numpy as np

from markovia.core.jit import lean_kernel, spliced
from markovia.core.types import Array, Floats, Ints
from markovia.nlp.loglinear import AdaGrad, fit_sparse
from markovia.nlp.tables import SCALE, Packed, WeightTable, add_row, find, mix
from markovia.nlp.tagger.features import EXACT, N_FORM_FEATURES, PLAIN, Words, form_features

_PSEUDO_COUNT = 0.5
"""The form model's distribution counts as this many occurrences of the word."""
_BEAM = np.log(0.005) * SCALE
"""Tags that score further than this below a word's best are pruned."""
_AMBIGUOUS = np.log(0.2) * SCALE
"""A second tag above this score is part of the word's ambiguity class."""
_EXP_OF_NEGATIVE = np.exp(-np.arange(20 * SCALE) / SCALE)
"""Scores are whole numbers, so their exponentials are faster to look up."""
_Tables = tuple[Packed, Packed, Packed]
PackedLexicon = tuple[Packed, Packed, Packed, int, int]
"""A lexicon for kernels: its three tables, its number of tags and its `width`."""


class Candidates(NamedTuple):
    """Each row's most probable tags, best first."""

    tags: Ints
    scores: Ints
    """Log weights, in units of 1/`SCALE`."""
    sizes: Ints
    """How many of them have not been pruned."""
    ambiguity: Ints
    """The key of each row's ambiguity class: its best tag, and a second if that is probable."""


class Lexicon(NamedTuple):
    n_tags: int
    counts: WeightTable
    forms: WeightTable
    known: WeightTable
    """The candidates of each word in `counts`, computed in advance."""

    @classmethod
    def fit(cls, words: Words, tags: Ints, examples: Ints, n_tags: int) -> Self:
        """Estimate from the rows `examples` of tagged words."""
        keys = words.rows[examples, EXACT]
        # Unknown words resemble types, not tokens, so the form model sees each (word, tag) once.
        _, first, frequencies = np.unique(mix(keys, tags[examples]), True, False, True)
        rows, tags = words.rows[examples[first]], tags[examples[first]]
        counts = WeightTable.from_sums((keys[first], tags, frequencies))
        features = np.zeros((len(rows), N_FORM_FEATURES), np.int64)
        _list_features(words.text, rows, counts.packed, features)
        # A small vocabulary needs more epochs to take enough steps.
        adagrad = AdaGrad(np.clip(20_000 // max(len(rows), 1), 3, 8), rate=0.2, damping=0.3)
        keys, labels, weights = fit_sparse(features, tags, n_tags, adagrad)
        forms = WeightTable.from_sums((keys, labels, SCALE * weights))
        lexicon = cls(n_tags, counts, forms, WeightTable([], [], [], []))
        keys, first = np.unique(rows[:, EXACT], return_index=True)
        candidates = lexicon.candidates(words._replace(rows=rows[first]))
        sizes = np.full(len(keys), lexicon.width)
        known = WeightTable(keys, sizes, candidates.tags.ravel(), candidates.scores.ravel())
        return lexicon._replace(known=known)

    @property
    def width(self) -> int:
        """The number of candidates for each word."""
        return min(self.n_tags, 4 if self.n_tags <= 64 else 8)

    @property
    def packed(self) -> PackedLexicon:
        return self.counts.packed, self.forms.packed, self.known.packed, self.n_tags, self.width

    def candidates(self, words: Words) -> Candidates:
        """Each word's most probable tags, scored by their log probability."""
        return candidates_of(words, self.packed)

    def probabilities(self, words: Words) -> Floats:
        """(rows, 1 + tags) every tag's probability."""
        smoothed = np.empty((len(words.rows), self.n_tags + 1))
        tables = self.counts.packed, self.forms.packed
        _smooth_all(words.text, words.rows, *tables, smoothed, np.empty(N_FORM_FEATURES, np.int64))
        return np.asarray(smoothed / smoothed.sum(axis=1, keepdims=True))


@spliced
def candidates_of(words: Words, lexicon: PackedLexicon) -> Candidates:
    counts, forms, known, n_tags, width = lexicon
    n_rows = len(words.rows)
    tags, scores = np.empty((n_rows, width), np.int64), np.empty((n_rows, width), np.int64)
    candidates = Candidates(tags, scores, np.empty(n_rows, np.int64), np.empty(n_rows, np.int64))
    smoothed, features = np.empty(n_tags + 1), np.empty(N_FORM_FEATURES, np.int64)
    _list_candidates(words.text, words.rows, (counts, forms, known), smoothed, features, candidates)
    return candidates


@lean_kernel
def _list_features(text: Array, rows: Ints, counts: Packed, features: Ints) -> None:
    for row in range(len(rows)):
        form_features(text, rows[row], counts, features[row])


@lean_kernel
def _smooth(
    text: Array, word: Ints, counts: Packed, forms: Packed, smoothed: Floats, features: Ints
) -> float:
    """Write each tag's count plus its pseudo-count from the form model, and return their sum."""
    for tag in range(len(smoothed)):
        smoothed[tag] = 0
    n_features = form_features(text, word, counts, features)
    # Finding every row first lets the processor overlap the cache misses.
    for at in range(n_features):
        features[at] = find(forms, features[at])
    for at in range(n_features):
        add_row(forms, features[at], smoothed)
    top, total, last = -np.inf, 0.0, len(_EXP_OF_NEGATIVE) - 1
    for tag in range(1, len(smoothed)):
        top = max(top, smoothed[tag])
    for tag in range(1, len(smoothed)):
        smoothed[tag] = _EXP_OF_NEGATIVE[np.uint64(min(top - smoothed[tag], last))]
        total += smoothed[tag]
    factor = _PSEUDO_COUNT / total
    for tag in range(1, len(smoothed)):
        smoothed[tag] *= factor
    extent = find(counts, word[EXACT]) or find(counts, word[PLAIN])
    return add_row(counts, extent, smoothed) + _PSEUDO_COUNT


@lean_kernel
def _smooth_all(
    text: Array, rows: Ints, counts: Packed, forms: Packed, smoothed: Floats, features: Ints
) -> None:
    for row in range(len(rows)):
        _smooth(text, rows[row], counts, forms, smoothed[row], features)


@lean_kernel
def _list_candidates(
    text: Array, rows: Ints, tables: _Tables, smoothed: Floats, features: Ints, out: Candidates
) -> None:
    counts, forms, known = tables
    tags, scores, sizes, ambiguity = out
    width, extents = tags.shape[1], ambiguity  # Each extent is read before it is overwritten.
    for row in range(len(rows)):
        extents[row] = find(known, rows[row, EXACT])
    for row in range(len(rows)):
        if not rows[row, EXACT]:  # Padding.
            sizes[row], ambiguity[row] = 1, 0
            for rank in range(width):
                tags[row, rank] = scores[row, rank] = 0
            continue
        if extents[row]:
            for rank in range(width):
                entry = np.uint64((extents[row] >> 32) + rank)
                tags[row, rank], scores[row, rank] = known[1][entry, 0], known[1][entry, 1]
        else:
            total = _smooth(text, rows[row], counts, forms, smoothed, features)
            for rank in range(width):
                best, top = 0, 0.0
                for tag in range(1, len(smoothed)):
                    best, top = (tag if smoothed[tag] > top else best), max(smoothed[tag], top)
                tags[row, rank], scores[row, rank] = best, np.rint(SCALE * np.log(top / total))
                smoothed[best] = 0
        size = 1
        for rank in range(1, width):
            size += scores[row, rank] > scores[row, 0] + _BEAM
        second = tags[row, 1] * (scores[row, 1] > _AMBIGUOUS) if width > 1 else 0
        sizes[row], ambiguity[row] = size, mix(np.int64(tags[row, 0]), np.int64(second))
