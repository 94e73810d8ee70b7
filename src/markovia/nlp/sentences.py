"""A sentence of a treebank."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self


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
