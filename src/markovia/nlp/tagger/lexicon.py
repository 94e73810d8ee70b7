"""What tags a word can have, out of context: from its counts, and from its form.

Tags count from 1, and an edge row has tag 0.
"""

from typing import NamedTuple, Self

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints
from markovia.nlp.loglinear import fit_log_linear
from markovia.nlp.tables import NAT, Packed, WeightTable, add_row, find, mix
from markovia.nlp.tagger.words import EDGE, EXACT, N_FORM_FEATURES, PLAIN, Words, form_features

FORM_COUNT = 0.5
"""A word's form counts as this many sightings of the word."""
BEAM = np.log(0.005) * NAT
"""The context is asked about tags that score within this of the word's likeliest."""
RIVAL = np.log(0.2) * NAT
"""A second tag with this score is part of what a word's neighbours are told about it."""
_FALLING = np.exp(-np.arange(20 * NAT) / NAT)
"""The exponential of each stored weight below the top, which is quicker to look up."""


class Candidates(NamedTuple):
    """Each row's likeliest tags, best first."""

    tags: Array
    scores: Array
    """Log weights, in units of 1/`NAT`."""
    sizes: Array
    """How many of them are still in the running."""
    guesses: Ints
    """The key of each row's likeliest tag and its rival."""


class Lexicon(NamedTuple):
    n_tags: int
    counts: WeightTable
    forms: WeightTable
    known: WeightTable
    """The candidates of each word in `counts`, worked out beforehand."""

    @classmethod
    def learn(cls, words: Words, tags: Ints, examples: Ints, n_tags: int) -> Self:
        """From the rows `examples` of tagged words."""
        keys = words.rows[examples, EXACT]
        # New words resemble the vocabulary, not running text, so each counts once for each tag.
        _, first, times = np.unique(mix(keys, tags[examples]), True, False, True)
        rows, tags = words.rows[examples[first]], tags[examples[first]]
        counts = WeightTable.summing((keys[first], tags, times))
        features = np.zeros((len(rows), N_FORM_FEATURES), np.int64)
        _list_form_features(words.text, rows, counts.packed, features)
        keys, labels, weights = fit_log_linear(features, tags, n_tags)
        forms = WeightTable.summing((keys, labels, NAT * weights))
        lexicon = cls(n_tags, counts, forms, WeightTable([], [], [], []))
        keys, first = np.unique(rows[:, EXACT], return_index=True)
        found = lexicon.candidates(words._replace(rows=rows[first]))
        sizes = np.full(len(keys), lexicon.width)
        known = WeightTable(keys, sizes, found.tags.ravel(), found.scores.ravel())
        return lexicon._replace(known=known)

    @property
    def width(self) -> int:
        """The number of candidates for each word."""
        return min(self.n_tags, 4 if self.n_tags <= 64 else 8)

    def candidates(self, words: Words) -> Candidates:
        """Each word's likeliest tags, scored by their log probability."""
        tags, scores = np.zeros((2, len(words.rows), self.width), np.int32)
        found = Candidates(tags, scores, np.ones(len(tags), np.int8), np.zeros(len(tags), np.int64))
        shares, features = np.empty(self.n_tags + 1), np.empty(N_FORM_FEATURES, np.int64)
        tables = self.counts.packed, self.forms.packed, self.known.packed
        _choose(words.text, words.rows, *tables, shares, features, found)
        return found

    def probabilities(self, words: Words) -> Floats:
        """(rows, 1 + tags) every tag's probability."""
        shares = np.empty((len(words.rows), self.n_tags + 1))
        tables = self.counts.packed, self.forms.packed
        _list_shares(words.text, words.rows, *tables, shares, np.empty(N_FORM_FEATURES, np.int64))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


@lean_kernel
def _list_form_features(text: Array, rows: Ints, counts: Packed, features: Ints) -> None:
    for row in range(len(rows)):
        form_features(text, rows[row], counts, features[row])


@lean_kernel
def _share_out(
    text: Array, word: Ints, counts: Packed, forms: Packed, shares: Floats, features: Ints
) -> float:
    """Write the word's count of each tag, its form's share included, and return their total."""
    for tag in range(len(shares)):
        shares[tag] = 0
    n_features = form_features(text, word, counts, features)
    # Finding every row first lets the processor wait for several of them at once.
    for at in range(n_features):
        features[at] = find(forms, features[at])
    for at in range(n_features):
        add_row(forms, features[at], shares)
    top, total = -np.inf, 0.0
    for tag in range(1, len(shares)):
        top = max(top, shares[tag])
    for tag in range(1, len(shares)):
        shares[tag] = _FALLING[np.uint64(min(top - shares[tag], len(_FALLING) - 1))]
        total += shares[tag]
    scale = FORM_COUNT / total
    for tag in range(1, len(shares)):
        shares[tag] *= scale
    return (
        add_row(counts, find(counts, word[EXACT]) or find(counts, word[PLAIN]), shares) + FORM_COUNT
    )


@lean_kernel
def _list_shares(
    text: Array, rows: Ints, counts: Packed, forms: Packed, shares: Floats, features: Ints
) -> None:
    for row in range(len(rows)):
        _share_out(text, rows[row], counts, forms, shares[row], features)


@lean_kernel
def _choose(
    text: Array,
    rows: Ints,
    counts: Packed,
    forms: Packed,
    known: Packed,
    shares: Floats,
    features: Ints,
    found: Candidates,
) -> None:
    tags, scores, sizes, guesses = found
    width = tags.shape[1]
    for row in range(len(rows)):
        guesses[row] = find(known, rows[row, EXACT])
    for row in range(len(rows)):
        if rows[row, EXACT] == EDGE:
            continue
        if guesses[row]:
            for rank in range(width):
                entry = np.uint64((guesses[row] >> 32) + rank)
                tags[row, rank], scores[row, rank] = known[1][entry, 0], known[1][entry, 1]
        else:
            total = _share_out(text, rows[row], counts, forms, shares, features)
            for rank in range(width):
                best, most = 0, 0.0
                for tag in range(1, len(shares)):
                    best, most = (tag if shares[tag] > most else best), max(shares[tag], most)
                tags[row, rank], scores[row, rank] = best, np.rint(NAT * np.log(most / total))
                shares[best] = 0
        size = 1
        for rank in range(1, width):
            size += scores[row, rank] > scores[row, 0] + BEAM
        rival = tags[row, 1] * (scores[row, 1] > RIVAL) if width > 1 else 0
        sizes[row], guesses[row] = size, mix(np.int64(tags[row, 0]), np.int64(rival))
