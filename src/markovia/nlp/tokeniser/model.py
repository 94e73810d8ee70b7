"""The tokeniser."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, islice, pairwise
from typing import Self

import numpy as np

from markovia.core import progress
from markovia.core.types import Array, Bools, Ints
from markovia.core.value import Value
from markovia.nlp.characters import encode, lengths_of
from markovia.nlp.hashed import HashedWeights
from markovia.nlp.segmenter.model import Segmenter
from markovia.nlp.segmenter.units import split_units
from markovia.nlp.sentences import Sentence, WordList, as_list, as_strings, gold_words, in_batches
from markovia.nlp.tables import WeightTable
from markovia.nlp.tagger.features import PLAIN, encode_words
from markovia.nlp.tokeniser.classifier import UNTRAINED, fit_boundaries, log_odds
from markovia.nlp.tokeniser.patterns import keep_whole, split_lines, unwrapped
from markovia.nlp.tokeniser.sentences import Tokens, find_tokens, layout_log_odds, sentence_gaps
from markovia.nlp.tokeniser.treebank import is_written_without_spaces, running_text
from markovia.nlp.tokeniser.words import NO_WORDS, fit_words, token_starts


class Tokeniser(Value):
    """Splits raw text into sentences and tokens, as a treebank does. Each `Tagger` has one.

    Links, e-mail addresses, dates and numbers stay whole. Elsewhere a rule, which uses the known
    `words`, proposes the boundaries, and log-linear weights correct it. A language that is written
    without spaces gets its tokens from a `segmenter` instead.

    >>> tokeniser = Tokeniser.train([["Mr.", "Li", "did", "n't", "pay", "."]])
    >>> [sentence.words for sentence in tokeniser.split("Mr. Wu isn't in. Pay $3.50!")]
    [['Mr.', 'Wu', 'is', "n't", 'in', '.'], ['Pay', '$', '3.50', '!']]
    """

    words: WeightTable
    junctions: WeightTable
    token_weights: HashedWeights
    sentence_weights: HashedWeights
    segmenter: Segmenter | None

    def __init__(
        self,
        words: WeightTable = NO_WORDS,
        junctions: WeightTable = NO_WORDS,
        token_weights: HashedWeights = UNTRAINED,
        sentence_weights: HashedWeights = UNTRAINED,
        segmenter: Segmenter | None = None,
    ) -> None:
        if not isinstance(segmenter, Segmenter | None):
            raise ValueError(f"the segmenter must be a Segmenter, not {segmenter!r:.40}")
        if not (isinstance(words, WeightTable) and isinstance(junctions, WeightTable)):
            raise ValueError("a tokeniser's words and junctions must be weight tables")
        if not all(isinstance(each, HashedWeights) for each in (token_weights, sentence_weights)):
            raise ValueError("a tokeniser's weights must be hashed weights")
        self._set(words=words, junctions=junctions, segmenter=segmenter)
        self._set(token_weights=token_weights, sentence_weights=sentence_weights)

    @classmethod
    @progress.shown("Training the tokeniser")
    def train(cls, sentences: Iterable[WordList]) -> Self:
        """Supervised training on lists of words, or better on CoNLL-U, which records the spaces."""
        items = as_list(sentences, "the sentences", "a list of lists of words")
        treebank = [
            item if isinstance(item, Sentence) else Sentence(words, [None] * len(words))
            for item, words in zip(items, gold_words(items), strict=True)
            if words
        ]
        needs_segmenter = is_written_without_spaces(treebank) and max(map(len, treebank)) > 1
        paragraphs, token_stops, sentence_stops = running_text(treebank, not needs_segmenter)
        points, text, lengths = encode(paragraphs)
        is_cut = np.zeros(len(text) + 1, bool)
        is_cut[token_stops] = True

        tokens = find_tokens(points, text, lengths, is_cut)
        gaps = sentence_gaps(tokens, np.ones(len(tokens.starts), bool))
        sentence_of = sentence_stops.searchsorted(tokens.starts, side="right")
        is_last = sentence_of[gaps.places] != sentence_of[gaps.places + 1]
        sentence_weights = fit_boundaries(gaps, is_last)
        if needs_segmenter:
            return cls(sentence_weights=sentence_weights, segmenter=Segmenter.train(treebank))

        keys = encode_words([sentence.words for sentence in treebank]).rows[:, PLAIN]
        units = split_units(text, lengths, True)
        return cls(*fit_words(units, is_cut, keys[keys != 0]), sentence_weights)

    def split(self, text: str, *, by_line: bool = False) -> list[Sentence]:
        """The sentences of raw text, each with its `words` and its `text`, and with no tags.

        Args:
            by_line: take each line for one sentence.
        """
        if not isinstance(text, str):
            raise ValueError(f"the text must be a string, not {text!r:.40}")
        return self.split_all([text], by_line=by_line)[0]

    def split_all(self, texts: Iterable[str], *, by_line: bool = False) -> list[list[Sentence]]:
        """The sentences of each text. It is faster than a loop over `split`."""
        lines = map(split_lines, as_strings(texts, "text"))
        # Text without spaces is seldom wrapped, so each of its lines is a paragraph.
        by_text = [each if by_line or self.segmenter else list(unwrapped(each)) for each in lines]
        job = partial(self._split_paragraphs, by_line=by_line)
        by_paragraph = iter(in_batches(job, list(chain(*by_text))))
        return [list(chain(*islice(by_paragraph, len(paragraphs)))) for paragraphs in by_text]

    def __repr__(self) -> str:
        source = "a segmenter" if self.segmenter else f"{len(self.words.keys):,} words"
        return f"<Tokeniser with {source}>"

    def _split_paragraphs(self, paragraphs: list[str], by_line: bool) -> list[list[Sentence]]:
        paragraphs = [paragraph + "\n" for paragraph in paragraphs]
        points, text, lengths = encode(paragraphs)
        tokens = find_tokens(points, text, lengths, self._cuts(paragraphs, text, lengths))
        starts_sentence = np.zeros(len(tokens.starts) + 1, bool)
        starts_sentence[tokens.offsets] = True
        if not by_line:
            starts_sentence[self._sentence_ends(tokens) + 1] = True
        bounds = starts_sentence.nonzero()[0]

        whole, starts, stops = "".join(paragraphs), tokens.starts.tolist(), tokens.stops.tolist()
        words = [whole[start:stop] for start, stop in zip(starts, stops, strict=True)]
        sentences = []
        for first, stop in pairwise(bounds.tolist()):
            raw = whole[starts[first] : stops[stop - 1]]
            sentences.append(Sentence(words[first:stop], [None] * (stop - first), text=raw))
        offsets = bounds.searchsorted(tokens.offsets).tolist()
        return [sentences[first:stop] for first, stop in pairwise(offsets)]

    def _cuts(self, paragraphs: list[str], text: Array, lengths: Ints) -> Bools:
        """For each character, whether a token starts there even if no space precedes it."""
        is_cut = np.zeros(len(text) + 1, bool)
        if self.segmenter:
            is_cut[lengths_of(list(chain(*self.segmenter.segment_all(paragraphs)))).cumsum()] = True
        else:
            units = split_units(text, lengths, True)
            is_cut[token_starts(units, self.words, self.junctions, self.token_weights)] = True
        keep_whole("".join(paragraphs), is_cut)
        return is_cut

    def _sentence_ends(self, tokens: Tokens) -> Ints:
        """The tokens that end a sentence within a paragraph."""
        layout = layout_log_odds(tokens)
        gaps = sentence_gaps(tokens, layout > -np.inf)
        is_boundary = log_odds(gaps, self.sentence_weights) + layout[gaps.places] > 0
        return gaps.places[is_boundary]
