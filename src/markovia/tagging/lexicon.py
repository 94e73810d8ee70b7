"""What tags a word can have, out of context: from its counts, and from its form if it is rare.

Tags count from 1, and an edge row has tag 0.
"""

from typing import NamedTuple, Self

import numpy as np

from markovia.core.types import Array, Floats, Ints
from markovia.kernels.compiling import lean_kernel
from markovia.tagging.loglinear import fit_log_linear
from markovia.tagging.tables import NAT, Packed, WeightTable, add_row, mix
from markovia.tagging.words import EDGE, EXACT, N_FORM_FEATURES, Words, form_features

FORM_COUNT = 0.5
"""A word's form counts as this many sightings of the word."""
OFTEN = 20
"""The form of a word that was seen this often adds no candidates."""
BEAM = 0.005
"""A candidate is at least this likely, relative to the word's likeliest tag."""
RIVAL = 0.2
"""A second tag with this share is part of what a word's neighbours are told about it."""


class Candidates(NamedTuple):
    """Each row's likeliest tags, best first."""

    tags: Ints
    scores: Floats
    """Log weights, which are minus infinity past a row's last candidate."""
    sizes: Ints
    guesses: Ints
    """The key of each row's likeliest tag and its rival."""


class Lexicon(NamedTuple):
    n_tags: int
    counts: WeightTable
    forms: WeightTable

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
        every = np.arange(1, n_tags + 1)[None]
        keys, labels, weights = fit_log_linear(features, tags, every, np.zeros(every.shape), 3, 0.3)
        return cls(n_tags, counts, WeightTable.summing((keys, labels, NAT * weights)))

    @property
    def width(self) -> int:
        """The most candidates for a word. The work of decoding grows with its cube."""
        return 4 if self.n_tags <= 64 else 6

    def candidates(self, words: Words) -> Candidates:
        """Each word's likeliest tags, scored by their log probability."""
        shape = len(words.rows), self.width
        sizes, guesses = np.zeros((2, len(words.rows)), np.int64)
        found = Candidates(np.zeros(shape, np.int64), np.empty(shape), sizes, guesses)
        shares, features = np.empty(self.n_tags + 1), np.empty(N_FORM_FEATURES, np.int64)
        tables = self.counts.packed, self.forms.packed
        _choose(words.text, words.rows, *tables, shares, features, *found)
        return found

    def probabilities(self, words: Words) -> Floats:
        """(rows, 1 + tags) every tag's probability, with every word's form consulted."""
        shares = np.empty((len(words.rows), self.n_tags + 1))
        tables = self.counts.packed, self.forms.packed
        _list_shares(words.text, words.rows, *tables, shares, np.empty(N_FORM_FEATURES, np.int64))
        return shares / shares.sum(axis=1, keepdims=True)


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
    for at in range(form_features(text, word, counts, features)):
        add_row(forms, features[at], shares, np.int64(0))
    top, total = -np.inf, 0.0
    for tag in range(1, len(shares)):
        top = max(top, shares[tag])
    for tag in range(1, len(shares)):
        shares[tag] = _FALLING[np.uint64(min(top - shares[tag], len(_FALLING) - 1))]
        total += shares[tag]
    for tag in range(1, len(shares)):
        shares[tag] *= FORM_COUNT / total
    return add_row(counts, word[EXACT], shares, np.int64(0)) + FORM_COUNT


_FALLING = np.exp(-np.arange(20 * NAT) / NAT)
"""The exponential of each stored weight below the top, which is quicker to look up."""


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
    shares: Floats,
    features: Ints,
    tags: Ints,
    scores: Floats,
    sizes: Ints,
    guesses: Ints,
) -> None:
    width = tags.shape[1]
    for row in range(len(rows)):
        for rank in range(width):
            scores[row, rank] = -np.inf
        if rows[row, EXACT] == EDGE:
            scores[row, 0], sizes[row] = 0, 1
            continue
        for tag in range(len(shares)):
            shares[tag] = 0
        total = float(add_row(counts, rows[row, EXACT], shares, np.int64(0)))
        if total < OFTEN:
            total = _share_out(text, rows[row], counts, forms, shares, features)
        top = 0.0
        for tag in range(1, len(shares)):
            top = max(top, shares[tag])
        size = 0
        for tag in range(1, len(shares)):
            if shares[tag] > max(top * BEAM, scores[row, width - 1]):
                rank = min(size, width - 1)
                while rank and shares[tag] > scores[row, rank - 1]:
                    tags[row, rank], scores[row, rank] = tags[row, rank - 1], scores[row, rank - 1]
                    rank -= 1
                tags[row, rank], scores[row, rank], size = tag, shares[tag], min(size + 1, width)
        sizes[row], guesses[row] = size, mix(guesses[row], tags[row, 0])
        if scores[row, 1] > RIVAL * total:
            guesses[row] = mix(guesses[row], tags[row, 1])
        for rank in range(size):
            scores[row, rank] = np.log(scores[row, rank] / total) if size > 1 else 0
