"""The part-of-speech tagger."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from markovia import engine
from markovia.core.checks import whole_number
from markovia.core.errors import listing
from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Label
from markovia.core.value import Value
from markovia.nlp.hashed import HashedWeights
from markovia.nlp.inputs import WordList, in_batches, require_strings, split_pairs, word_lists
from markovia.nlp.scoring import TaggingScore, score_tags
from markovia.nlp.segmenter.model import Segmenter
from markovia.nlp.tables import NAT, WeightTable
from markovia.nlp.tagger.context import learn_context, weigh_context
from markovia.nlp.tagger.lattice import learn_moves, tag_trellis, undecided
from markovia.nlp.tagger.lexicon import Candidates, Lexicon
from markovia.nlp.tagger.words import EXACT, Words, lay_out

MAX_TAGS = 10_000
MAX_TAGGINGS = 10_000

Tagged = Iterable[Iterable[tuple[str, Label]]]


class Tagging(NamedTuple):
    """One way to tag a sentence, and the probability that all of it is right."""

    tags: list[Any]
    probability: float
    log_probability: float


class Tagger(Value):
    """Tags words with their parts of speech, or any other labels. Make one with `train`.

    It is a second-order HMM over each word's likeliest tags, with log-linear models of the word's
    form and of its neighbours. `tags` lists the tags, in the order of `probabilities`' columns.

    >>> tagger = Tagger.train([
    ...     [("the", "DET"), ("can", "NOUN"), ("rusts", "VERB")],
    ...     [("we", "PRON"), ("can", "AUX"), ("fish", "VERB")],
    ...     [("the", "DET"), ("fish", "NOUN"), ("swims", "VERB")],
    ... ])
    >>> tagger.tag(["the", "can", "floats"])
    ['DET', 'NOUN', 'VERB']
    """

    tags: Labels
    counts: WeightTable
    forms: WeightTable
    known: WeightTable
    context: HashedWeights
    moves: WeightTable
    _lexicon: Lexicon
    _names: Array

    def __init__(
        self,
        tags: Iterable[Label],
        counts: WeightTable,
        forms: WeightTable,
        known: WeightTable,
        context: HashedWeights,
        moves: WeightTable,
    ) -> None:
        tags = list(tags)
        n_tags = whole_number(len(tags), "the number of tags", 1, MAX_TAGS)
        lexicon = Lexicon(n_tags, counts, forms, known)
        for table in (counts, forms, known):
            table.require_labels_below(n_tags + 1)
        if (counts.values <= 0).any() or not (counts.labels.all() and known.labels.all()):
            raise ValueError("a tagger's counts must be above 0, and belong to its tags")
        if (known.sizes != lexicon.width).any():
            raise ValueError(f"each word that this tagger knows needs {lexicon.width} candidates")
        self._set(tags=Labels.of(tags, n_tags, "tag"), counts=counts, forms=forms, known=known)
        self._set(context=context, moves=moves, _lexicon=lexicon)
        self._set(_names=np.fromiter((None, *self.tags), object, n_tags + 1))

    @classmethod
    def train(cls, sentences: Tagged) -> Self:
        """Learn from sentences of (word, tag) pairs, in any language and with any tag set."""
        texts, given = split_pairs(sentences)
        names = np.fromiter(given, object, len(given))
        labels = Labels.seen_in(names)
        whole_number(len(labels), "the number of tags", 1, MAX_TAGS)
        words = lay_out([text for text in texts if text])
        tags = np.zeros(len(words.rows), np.int64)
        tags[words.real] = labels.codes(names) + 1
        lexicon, context = learn_context(words, tags, len(labels))
        return cls(labels, *lexicon[1:], context, learn_moves(words, tags))

    def tag(self, words: WordList) -> list[Any]:
        """The likeliest tags of one sentence. `tag_all` is much quicker for many."""
        return self.tag_all([words])[0]

    def tag_all(self, sentences: Iterable[WordList]) -> list[list[Any]]:
        """The likeliest tags of each sentence."""
        lists = word_lists(sentences)
        try:
            return in_batches(self._tag_batch, lists)
        except TypeError:  # Checking every word beforehand would add a tenth to the time.
            require_strings(lists)
            raise

    def tag_text(self, text: str, segmenter: Segmenter) -> list[tuple[str, Any]]:
        """The (word, tag) pairs of raw text. White space is left out, and lines are sentences."""
        if not isinstance(segmenter, Segmenter):
            raise ValueError(f"the segmenter must be a Segmenter, not {segmenter!r:.40}")
        lines: list[list[str]] = [[]]
        for word in segmenter.segment(text):
            if not word.isspace():
                lines[-1].append(word)
            elif "\n" in word or "\r" in word:
                lines.append([])
        return list(zip(chain(*lines), chain(*self.tag_all(lines)), strict=True))

    def probabilities(self, words: WordList) -> Floats:
        """(words, tags) the probability of each tag for each word, given the whole sentence.

        A tag that is too unlikely to be a candidate keeps the probability that the word alone
        gives it, so none is ruled out.
        """
        laid_out = self._one_sentence(words)
        found, trellis = self._whole_trellis(laid_out)
        width = self._lexicon.width
        by_rank = engine.posterior(trellis).reshape(-1, width, width).sum(axis=1)
        shares = self._outsiders(laid_out, found)
        inside = 1 - shares.sum(axis=1, keepdims=True)
        shares[np.arange(len(shares))[:, None], found.tags] += by_rank * inside
        return shares[1:-1, 1:]

    def best_taggings(self, words: WordList, k: int = 5) -> list[Tagging]:
        """The `k` likeliest taggings of a sentence, best first; the first is that of `tag`.

        There are fewer if the words' candidate tags allow fewer.
        """
        k = whole_number(k, "k", 1, MAX_TAGGINGS)
        laid_out = self._one_sentence(words)
        found, trellis = self._whole_trellis(laid_out)
        [(paths, weights)] = engine.k_best_paths(trellis, k)
        inside = np.log1p(-self._outsiders(laid_out, found)[1:-1].sum(axis=1)).sum()
        logs = np.minimum(weights - engine.log_likelihoods(trellis)[0] + inside, 0)
        tags = self._names[found.tags[np.arange(len(found.tags)), paths % self._lexicon.width]]
        return list(map(Tagging, tags[:, 1:-1].tolist(), np.exp(logs).tolist(), logs.tolist()))

    def knows(self, words: WordList) -> list[bool]:
        """Whether training saw each of the words, in the same letter case."""
        return list(self.counts.holds(self._one_sentence(words).rows[1:-1, EXACT]).tolist())

    def evaluate(self, sentences: Tagged) -> TaggingScore:
        """Tag the words of sentences of (word, tag) pairs, and compare."""
        texts, right = split_pairs(sentences)
        given = list(chain.from_iterable(self.tag_all(texts)))
        return score_tags(right, given, self.knows(chain.from_iterable(texts)))

    def __repr__(self) -> str:
        words = f"{len(self.counts.keys):,} words"
        return f"<Tagger that knows {words} and {len(self.tags)} tags: {listing(self.tags)}>"

    def _one_sentence(self, words: WordList) -> Words:
        sentences = word_lists([words])
        require_strings(sentences)
        return lay_out(sentences)

    def _candidates(self, words: Words) -> Candidates:
        found = self._lexicon.candidates(words)
        weigh_context(words, self.context, found)
        return found

    def _whole_trellis(self, words: Words) -> tuple[Candidates, engine.Trellis]:
        """One sentence with all its candidates, and the same best path as its finalists have."""
        found, width = self._candidates(words), self._lexicon.width
        finalists, rows = found.sizes.copy(), np.arange(len(words.rows))
        found.sizes[1:-1] = width
        trellis = tag_trellis(words, found, self.moves, rows, words.offsets, width)
        # Once in some thousands of words the HMM would pick a tag that `tag` does not ask it about.
        while True:
            ranks = engine.viterbi(trellis)[0] % width
            upsets = np.flatnonzero(ranks >= finalists)
            if not len(upsets):
                return found, trellis
            found.scores[upsets, ranks[upsets]] -= NAT // 2

    def _outsiders(self, words: Words, found: Candidates) -> Floats:
        """(rows, 1 + tags) the lexicon's probability of each tag that is no candidate."""
        shares = self._lexicon.probabilities(words)
        np.put_along_axis(shares, found.tags, 0, axis=1)
        return shares

    def _tag_batch(self, sentences: list[Sequence[str]]) -> list[list[Any]]:
        words = lay_out(sentences)
        found = self._candidates(words)
        chosen, width = found.tags[:, 0], int(found.sizes.max())
        if width > 1:
            rows, offsets = undecided(words, found)
            slots, _ = engine.viterbi(tag_trellis(words, found, self.moves, rows, offsets, width))
            chosen[rows] = found.tags[rows, slots % width]
        tags = self._names.take(chosen).tolist()
        return [tags[start + 1 : stop - 1] for start, stop in pairwise(words.offsets.tolist())]
