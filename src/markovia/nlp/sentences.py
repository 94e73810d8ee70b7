"""Sentences: a treebank's `Sentence`, validation of those that users pass, and batching."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from markovia.core.threads import parallel_map
from markovia.nlp.characters import lengths_of


@dataclass(frozen=True, slots=True)
class Sentence:
    """Words and their tags. It iterates as (word, tag) pairs, and a missing tag is None.

    Taggers and segmenters take these wherever they take a sentence.

    >>> list(Sentence(["Time", "flies"], [None, None]).with_tags(["NOUN", "VERB"]))
    [('Time', 'NOUN'), ('flies', 'VERB')]
    """

    words: list[str]
    tags: list[Any]
    lines: tuple[str, ...] = field(default=(), repr=False)
    """The CoNLL-U that it came from, if any. Writing changes only the words and tags in it."""
    place: str = field(default="", repr=False, compare=False)
    """Its file and first line, for messages."""
    text: str = field(default="", repr=False, compare=False)
    """The raw text that a tokeniser found it in, if any. CoNLL-U records the spacing."""

    def __post_init__(self) -> None:
        if len(self.tags) != len(self.words):
            raise ValueError(f"{len(self.tags)} tags were given for {len(self.words)} words")

    def with_tags(self, tags: Iterable[Any]) -> Self:
        """The same sentence with other tags."""
        return replace(self, tags=list(tags))

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return zip(self.words, self.tags, strict=True)

    def __len__(self) -> int:
        return len(self.words)


_Item = TypeVar("_Item", bound=Sized)
_Result = TypeVar("_Result")
WordList: TypeAlias = Iterable[str] | Sentence

_PLAIN_SEQUENCES = frozenset((list, tuple))
_BATCH_SIZE = 12_000
"""Words or characters in a batch: enough to hide Python's overhead, yet still in cache."""


def in_batches(job: Callable[[list[_Item]], list[_Result]], items: list[_Item]) -> list[_Result]:
    """The result for each item, from batches of similar size that are processed in parallel."""
    if len(items) < 2:
        return job(items) if items else []
    ends = (lengths_of(items) + 2).cumsum()
    count = 2 * -(-ends[-1] // (2 * _BATCH_SIZE)) if ends[-1] > _BATCH_SIZE // 2 else 1
    bounds = ends.searchsorted(np.arange(count + 1) * ends[-1] // count, side="right").tolist()
    batches = [items[start:stop] for start, stop in pairwise(bounds) if start < stop]
    return list(chain.from_iterable(parallel_map(job, batches)))


def as_list(items: Any, name: str, expected: str) -> list[Any]:
    """The items as a list. A string is refused, since it would pass as its characters."""
    if type(items) is not list and (
        isinstance(items, str | bytes) or not isinstance(items, Iterable)
    ):
        raise ValueError(f"{name} must be {expected}, not {items!r:.40}")
    return list(items)


def as_strings(items: Iterable[str], noun: str) -> list[str]:
    """The items as a list, or an error that calls the first that is no string a `noun`."""
    strings = as_list(items, f"the {noun}s", "a list of strings")
    if not set(map(type, strings)) <= {str}:
        for at, item in enumerate(strings):
            if not isinstance(item, str):
                raise ValueError(f"{noun} {at} is {item!r:.40}, not a string")
    return strings


def word_lists(sentences: Any) -> list[Sequence[str]]:
    """Each sentence's words. `require_strings` checks the words themselves."""
    lists = as_list(sentences, "the sentences", "a list of lists of words")
    if _PLAIN_SEQUENCES.issuperset(map(type, lists)):
        return lists
    expected = "a list of words, such as text.split()"
    return [
        item.words if isinstance(item, Sentence) else as_list(item, f"sentence {at}", expected)
        for at, item in enumerate(lists)
    ]


def require_strings(sentences: Sequence[Sequence[Any]]) -> None:
    """Raise an error that names the first word that is not a string."""
    for at, sentence in enumerate(sentences):
        for place, word in enumerate(sentence):
            if not isinstance(word, str):
                raise ValueError(f"word {place} of sentence {at} is {word!r:.40}, not a string")


def gold_words(sentences: Iterable[WordList]) -> list[list[str]]:
    """Each sentence's words, for training or evaluation. There must be some."""
    lists = word_lists(sentences)
    require_strings(lists)
    if not any(word.strip() for word in chain.from_iterable(lists)):
        raise ValueError("there are no words")
    return list(map(list, lists))


def words_and_tags(sentences: Any) -> tuple[list[Sequence[str]], list[Any]]:
    """Each sentence's words, and all their tags end to end."""
    words: list[Sequence[str]] = []
    tags: list[Any] = []
    expected = "a list of (word, tag) pairs"
    for at, item in enumerate(as_list(sentences, "the sentences", f"a list, each one {expected}")):
        if isinstance(item, Sentence) and item.place and None in item.tags:
            word = item.words[item.tags.index(None)]
            raise ValueError(f"{item.place}: in this sentence, {word!r:.40} has no tag")
        sentence = as_list(item, f"sentence {at}", expected)
        for place, pair in enumerate(sentence):
            if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
                raise ValueError(f"sentence {at} must be {expected}, but holds {pair!r:.40}")
            if pair[1] is None or pair[1] != pair[1]:
                raise ValueError(f"word {place} of sentence {at}, {pair[0]!r}, has no tag")
        words.append([word for word, _ in sentence])
        tags += [tag for _, tag in sentence]
    require_strings(words)
    if not all(issubclass(kind, Hashable) for kind in set(map(type, tags))):
        tag = next(tag for tag in tags if not isinstance(tag, Hashable))
        raise ValueError(f"a tag must be a string, a number or a tuple, not {tag!r:.40}")
    if not tags:
        raise ValueError("there are no tagged words")
    return words, tags
