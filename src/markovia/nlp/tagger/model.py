"""The part-of-speech tagger."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from markovia import engine
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.errors import listing
from markovia.core.jit import allocating_kernel
from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Ints, Label
from markovia.core.value import Value
from markovia.nlp.hashed import HashedWeights
from markovia.nlp.scoring import TaggingScore, score_tags
from markovia.nlp.segmenter.model import Segmenter
from markovia.nlp.sentences import (
    Sentence,
    WordList,
    as_list,
    in_batches,
    require_strings,
    word_lists,
    words_and_tags,
)
from markovia.nlp.tables import SCALE, Packed, WeightTable
from markovia.nlp.tagger.context import fit_context, rescored_candidates
from markovia.nlp.tagger.features import EXACT, Words, encode_sentences, encode_words, hashed_words
from markovia.nlp.tagger.lexicon import Candidates, Lexicon, PackedLexicon
from markovia.nlp.tagger.trellis import choose_tags, fit_hmm, tag_trellis
from markovia.nlp.tokeniser.model import Tokeniser

_MAX_TAGS = 10_000
_MAX_TAGGINGS = 10_000

_Tagged = Iterable[Iterable[tuple[str, Label]]]
_PackedTagger = tuple[PackedLexicon, Array, Packed]


class Tagging(NamedTuple):
    """One tag sequence for a sentence, with its posterior probability.

    >>> Tagger.train([[("go", "VERB")]]).best_taggings(["go"])
    [Tagging(tags=['VERB'], probability=1.0, log_probability=0.0)]
    """

    tags: list[Any]
    probability: float
    log_probability: float


class Tagger(Value):
    """Tags words with their parts of speech, or any other labels. Make one with `train`.

    It is a second-order HMM over each word's most probable tags, with log-linear models of the
    word's form and context. `tags` lists the tags, in the order of `probabilities`' columns.
    `counts`, `forms` and `known` are the lexicon, and `moves` holds the HMM's n-gram terms.
    The `tokeniser`, which is trained with it, splits raw text.

    >>> tagger = Tagger.train([
    ...     [("the", "DET"), ("can", "NOUN"), ("rusts", "VERB")],
    ...     [("we", "PRON"), ("can", "AUX"), ("fish", "VERB")],
    ...     [("the", "DET"), ("fish", "NOUN"), ("swims", "VERB")],
    ... ])
    >>> tagger.tag(["the", "can", "floats"])
    ['DET', 'NOUN', 'VERB']
    >>> tagger.tag_text("we can fish")
    [('we', 'PRON'), ('can', 'AUX'), ('fish', 'VERB')]
    """

    tags: Labels
    counts: WeightTable
    forms: WeightTable
    known: WeightTable
    context: HashedWeights
    moves: WeightTable
    tokeniser: Tokeniser
    _lexicon: Lexicon
    _packed: _PackedTagger
    _names: Array

    def __init__(
        self,
        tags: Iterable[Label],
        counts: WeightTable,
        forms: WeightTable,
        known: WeightTable,
        context: HashedWeights,
        moves: WeightTable,
        tokeniser: Tokeniser | None = None,
    ) -> None:
        tags = list(tags)
        n_tags = whole_number(len(tags), "the number of tags", 1, _MAX_TAGS)
        lexicon = Lexicon(n_tags, counts, forms, known)
        for table in (counts, forms, known):
            table.require_labels_below(n_tags + 1)
        if (counts.values <= 0).any() or not (counts.labels.all() and known.labels.all()):
            raise ValueError("a tagger's counts must be above 0, and belong to its tags")
        if (known.sizes != lexicon.width).any():
            raise ValueError(f"each word that this tagger knows needs {lexicon.width} candidates")
        self._set(tags=Labels.of(tags, n_tags, "tag"), counts=counts, forms=forms, known=known)
        if not isinstance(tokeniser, Tokeniser | None):
            raise ValueError(f"the tokeniser must be a Tokeniser, not {tokeniser!r:.40}")
        # A file from before taggers had tokenisers gets the rule, with the tagger's own words.
        self._set(tokeniser=tokeniser or Tokeniser(counts))
        self._set(context=context, moves=moves, _lexicon=lexicon)
        self._set(_packed=(lexicon.packed, context.values, moves.packed))
        self._set(_names=np.fromiter((None, *self.tags), object, n_tags + 1))

    @classmethod
    @progress.shown("Training the tagger")
    def train(cls, sentences: _Tagged) -> Self:
        """Supervised training on sentences of (word, tag) pairs, in any language and tag set."""
        items = as_list(sentences, "the sentences", "a list, each one a list of (word, tag) pairs")
        texts, gold = words_and_tags(items)
        names = np.fromiter(gold, object, len(gold))
        labels = Labels.seen_in(names)
        whole_number(len(labels), "the number of tags", 1, _MAX_TAGS)
        words = encode_words([text for text in texts if text])
        tags = np.zeros(len(words.rows), np.int64)
        tags[words.rows[:, EXACT] != 0] = labels.codes(names) + 1
        lexicon, context = fit_context(words, tags, len(labels))
        # A `Sentence` is passed whole, because its CoNLL-U records the spacing.
        written = [s if isinstance(s, Sentence) else t for s, t in zip(items, texts, strict=True)]
        is_blank = not any(map(str.strip, chain.from_iterable(texts)))
        tokeniser = None if is_blank else Tokeniser.train(written)
        return cls(labels, *lexicon[1:], context, fit_hmm(words, tags), tokeniser)

    def tag(self, words: WordList) -> list[Any]:
        """The most probable tags of one sentence, by Viterbi. `tag_all` is faster for many."""
        return self.tag_all([words])[0]

    def tag_all(self, sentences: Iterable[WordList]) -> list[list[Any]]:
        """The most probable tags of each sentence."""
        lists = word_lists(sentences)
        try:
            return in_batches(self._tag_batch, lists)
        except TypeError:  # Checking every word beforehand would add a tenth to the time.
            require_strings(lists)
            raise

    def tag_text(self, text: str, segmenter: Segmenter | None = None) -> list[tuple[str, Any]]:
        """The (word, tag) pairs of raw text, which is tokenised as the treebank was.

        White space is left out. A `segmenter` finds the words in place of the tagger's own.
        """
        tokeniser = self.tokeniser
        if segmenter is not None:
            tokeniser = tokeniser.replace(segmenter=segmenter)
        sentences = [sentence.words for sentence in tokeniser.split(text)]
        return list(zip(chain(*sentences), chain(*self.tag_all(sentences)), strict=True))

    def tag_sentences(self, text: str, *, by_line: bool = False) -> list[Sentence]:
        """What `tag_text` gives, as a `Sentence` for each sentence, or for each line."""
        sentences = self.tokeniser.split(text, by_line=by_line)
        return list(map(Sentence.with_tags, sentences, self.tag_all(sentences)))

    def probabilities(self, words: WordList) -> Floats:
        """(words, tags) the posterior probability of each tag, by forward-backward.

        A tag too improbable to be a candidate keeps its probability out of context, so none is 0.
        """
        encoded = self._encode_sentence(words)
        candidates, trellis = self._unpruned_trellis(encoded)
        width = self._lexicon.width
        by_rank = engine.posterior(trellis).reshape(-1, width, width).sum(axis=1)
        probabilities = self._excluded(encoded, candidates)
        mass = 1 - probabilities.sum(axis=1, keepdims=True)
        probabilities[np.arange(len(probabilities))[:, None], candidates.tags] += by_rank * mass
        return probabilities[1:-1, 1:]

    def best_taggings(self, words: WordList, k: int = 5) -> list[Tagging]:
        """The `k` most probable taggings, by k-best Viterbi. The first is that of `tag`.

        There are fewer if the words' candidate tags allow fewer.
        """
        k = whole_number(k, "k", 1, _MAX_TAGGINGS)
        encoded = self._encode_sentence(words)
        candidates, trellis = self._unpruned_trellis(encoded)
        [(paths, weights)] = engine.k_best_paths(trellis, k)
        log_mass = np.log1p(-self._excluded(encoded, candidates)[1:-1].sum(axis=1)).sum()
        logs = np.minimum(weights - engine.log_likelihoods(trellis)[0] + log_mass, 0)
        ranks = paths % self._lexicon.width
        tags = self._names[candidates.tags[np.arange(len(encoded.rows)), ranks]]
        return list(map(Tagging, tags[:, 1:-1].tolist(), np.exp(logs).tolist(), logs.tolist()))

    def knows(self, words: WordList) -> list[bool]:
        """Whether each word occurred in training, in the same letter case."""
        return list(self.counts.contains(self._encode_sentence(words).rows[1:-1, EXACT]).tolist())

    def evaluate(self, sentences: _Tagged) -> TaggingScore:
        """The accuracy on sentences of (word, gold tag) pairs."""
        texts, gold = words_and_tags(sentences)
        predicted = chain.from_iterable(self.tag_all(texts))
        return score_tags(gold, predicted, self.knows(chain.from_iterable(texts)))

    def __repr__(self) -> str:
        words = f"{len(self.counts.keys):,} words"
        return f"<Tagger that knows {words} and {len(self.tags)} tags: {listing(self.tags)}>"

    def _encode_sentence(self, words: WordList) -> Words:
        sentences = word_lists([words])
        require_strings(sentences)
        return encode_words(sentences)

    def _unpruned_trellis(self, words: Words) -> tuple[Candidates, engine.Trellis]:
        """One sentence with all its candidates, and the same Viterbi path as after pruning."""
        candidates = rescored_candidates(words, self._lexicon.packed, self.context.values)
        width, n_unpruned = self._lexicon.width, candidates.sizes.copy()
        candidates.sizes[1:-1] = width
        trellis = tag_trellis(words, candidates, self.moves)
        # Once in some thousands of words, Viterbi would pick a candidate that `tag` has pruned.
        while True:
            ranks = engine.viterbi(trellis)[0] % width
            pruned = np.flatnonzero(ranks >= n_unpruned)
            if not len(pruned):
                return candidates, trellis
            candidates.scores[pruned, ranks[pruned]] -= SCALE // 2

    def _excluded(self, words: Words, candidates: Candidates) -> Floats:
        """(rows, 1 + tags) the lexicon's probability of each tag that is no candidate."""
        probabilities = self._lexicon.probabilities(words)
        np.put_along_axis(probabilities, candidates.tags, 0, axis=1)
        return probabilities

    def _tag_batch(self, sentences: list[Sequence[str]]) -> list[list[Any]]:
        points, text, lengths, sizes = encode_sentences(sentences)
        best = np.empty(len(lengths) + 2 * len(sizes), np.int64)
        _best_tags(points, text, lengths, sizes, self._packed, best)
        tags, stop = self._names.take(best).tolist(), -1
        return [tags[stop + 2 : (stop := stop + 2 + len(words))] for words in sentences]


@allocating_kernel
def _best_tags(
    points: Array, text: Array, lengths: Ints, sizes: Ints, model: _PackedTagger, best: Ints
) -> None:
    """From characters to the tag of each row, in one call: a sentence takes a few microseconds."""
    lexicon, context, moves = model
    words = hashed_words(points, text, lengths, sizes)
    choose_tags(words, rescored_candidates(words, lexicon, context), moves, best)
