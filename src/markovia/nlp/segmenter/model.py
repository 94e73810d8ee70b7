"""The word segmenter."""

from collections.abc import Iterable
from itertools import accumulate, chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from markovia.core import progress
from markovia.core.jit import allocating_kernel, lean_kernel
from markovia.core.types import Array, Ints
from markovia.core.value import Value
from markovia.nlp.characters import CASED, KIND, LETTER, encode, text_of
from markovia.nlp.hashed import HashedWeights
from markovia.nlp.scoring import SegmentationScore, score_words
from markovia.nlp.segmenter.training import fit_weights
from markovia.nlp.segmenter.trellis import N_SCORES, best_states
from markovia.nlp.segmenter.units import END, START, STOP, index_words, keep_whole, split_units
from markovia.nlp.sentences import WordList, as_strings, gold_words, in_batches
from markovia.nlp.tables import Packed, WeightTable

_SEPARATOR = 0x1F
"""A control character that marks the word boundaries."""
_PackedSegmenter = tuple[Packed, Array, bool, Packed]


class Span(NamedTuple):
    """A word, which is `text[start:stop]`.

    >>> Segmenter.train([["在", "北京"]]).spans("北京")
    [Span(word='北京', start=0, stop=2)]
    """

    word: str
    start: int
    stop: int


class Segmenter(Value):
    """Splits text that is written without spaces into words. Make one with `train`.

    The words always join to give the text back, so each run of white space is one of them.
    Numbers, Latin words and emoji are never split. The model tags characters as the beginning,
    middle or end of a word, or a single one (BMES), by a second-order HMM (`terms`) and
    log-linear weights (`clues`).

    >>> segmenter = Segmenter.train([["我们", "喜欢", "北京"], ["他们", "在", "上海"]])
    >>> segmenter.segment("他们喜欢 Python")
    ['他们', '喜欢', ' ', 'Python']
    >>> segmenter.with_dictionary(["在北京"]).segment("我们在北京")
    ['我们', '在北京']
    """

    terms: WeightTable
    clues: HashedWeights
    splits_letters: bool
    """Whether the training text was itself mostly in a cased alphabet, such as Latin."""
    dictionary: tuple[str, ...]
    _packed: _PackedSegmenter

    def __init__(
        self,
        terms: WeightTable,
        clues: HashedWeights,
        splits_letters: bool,
        dictionary: Iterable[str] = (),
    ) -> None:
        entries = tuple(sorted({word.strip() for word in as_strings(dictionary, "word")} - {""}))
        self._set(terms=terms.require_labels_below(N_SCORES), clues=clues)
        self._set(splits_letters=bool(splits_letters), dictionary=entries)
        index = index_words(entries).packed
        self._set(_packed=(terms.packed, clues.values, self.splits_letters, index))

    @classmethod
    @progress.shown("Training the segmenter")
    def train(cls, sentences: Iterable[WordList], dictionary: Iterable[str] = ()) -> Self:
        """Supervised training on lists of words. See `with_dictionary` for `dictionary`."""
        lists = [words for words in gold_words(sentences) if words]
        if all(len(words) == 1 for words in lists) and max(len(word) for [word] in lists) > 10:
            raise ValueError("no sentence is cut into words; a segmenter learns from text that is")
        texts = [" ".join(words) + " " for words in lists]
        _, text, lengths = encode(texts)
        kinds = text & KIND
        splits_letters = bool((kinds == CASED).sum() > 9 * (kinds == LETTER).sum())
        units = split_units(text, lengths, splits_letters)
        stops = np.cumsum([len(word) + 1 for word in chain.from_iterable(lists)])
        return cls(*fit_weights(units, stops), splits_letters, dictionary)

    def with_dictionary(self, words: Iterable[str]) -> Self:
        """A segmenter that also keeps these words whole, in any letter case, wherever they occur.

        Where two overlap, the one that starts first wins, and then the longer.
        """
        return self.replace(dictionary=[*self.dictionary, *as_strings(words, "word")])

    def segment(self, text: str) -> list[str]:
        """The words of one text. `segment_all` is faster for many."""
        return self.segment_all([text])[0]

    def segment_all(self, texts: Iterable[str]) -> list[list[str]]:
        """The words of each text."""
        return in_batches(self._segment_batch, as_strings(texts, "text"))

    def spans(self, text: str) -> list[Span]:
        """The words of one text with their offsets, in characters."""
        words = self.segment(text)
        offsets = list(accumulate(map(len, words), initial=0))
        return list(map(Span, words, offsets, offsets[1:]))

    def evaluate(self, sentences: Iterable[WordList]) -> SegmentationScore:
        """Precision, recall and F1: each sentence's words are joined, segmented and compared."""
        gold = gold_words(sentences)
        return score_words(gold, self.segment_all(map("".join, gold)))

    def __repr__(self) -> str:
        size = f"{len(self.terms.keys):,} n-grams"
        return f"<Segmenter with {size} and {len(self.dictionary):,} dictionary words>"

    def _segment_batch(self, texts: list[str]) -> list[list[str]]:
        points, text, lengths = encode(texts)
        cuts, n_words = np.zeros(len(text) + 1, np.int64), np.zeros(len(texts) + 1, np.int64)
        marked = np.empty(2 * len(points), np.int32)
        count = _cut(points, text, lengths, self._packed, cuts, n_words, marked)
        # One `split` is three times faster than many slices.
        words = text_of(marked[: len(points) + count]).split(chr(_SEPARATOR))
        if len(words) > count + 1:  # The text has separators of its own.
            whole = "".join(texts)
            words = [whole[start:stop] for start, stop in pairwise(cuts[: count + 1].tolist())]
        return [words[start:stop] for start, stop in pairwise(n_words.tolist())]


@allocating_kernel
def _cut(
    points: Array,
    text: Array,
    lengths: Ints,
    model: _PackedSegmenter,
    cuts: Ints,
    n_words: Ints,
    marked: Array,
) -> int:
    """From characters to the text `marked` with separators, in one call. Returns their number."""
    terms, clues, splits_letters, dictionary = model
    units = split_units(text, lengths, splits_letters)
    if len(dictionary[1]):
        keep_whole(text, units.rows, dictionary)
    _find_boundaries(units.rows, units.offsets, best_states(units, terms, clues), cuts, n_words)
    _insert_separators(points, cuts, marked)
    return int(n_words[-1])


@lean_kernel
def _insert_separators(points: Array, cuts: Ints, marked: Array) -> None:
    word = 0
    for at in range(len(points)):
        marked[at + word], marked[at + word + 1] = points[at], _SEPARATOR
        word += at + 1 == cuts[word + 1]


@lean_kernel
def _find_boundaries(rows: Ints, offsets: Ints, states: Ints, cuts: Ints, n_words: Ints) -> None:
    """Write where each word stops, and how many words there are up to the end of each text."""
    count = 0
    for text in range(len(offsets) - 1):
        for row in range(offsets[text], offsets[text + 1] - 1):
            if states[row] // 2 >= END:
                for at in (rows[row, STOP], rows[row + 1, START]):
                    if at > cuts[count]:
                        count += 1
                        cuts[count] = at
        n_words[text + 1] = count
