"""How well tags and words agree with the right ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import Any

from markovia.core.display import Displayed, Table


@dataclass(frozen=True)
class TaggingScore(Displayed):
    """Shares of words tagged rightly. The share of no words is NaN."""

    accuracy: float
    known_accuracy: float
    unknown_accuracy: float
    n_words: int
    n_unknown: int
    """Words that training never saw."""
    confusions: dict[tuple[Any, Any], int]
    """How often each mistake (right tag, given tag) was made, commonest first."""

    def __repr__(self) -> str:
        if not 0 < self.n_unknown < self.n_words:
            kind = "unknown" if self.n_unknown else "known"
            return f"<{self.accuracy:.2%} of {self.n_words:,} words right, all {kind}>"
        return (
            f"<{self.accuracy:.2%} of {self.n_words:,} words right: {self.known_accuracy:.2%} of"
            f" known, {self.unknown_accuracy:.2%} of {self.n_unknown:,} unknown>"
        )

    def _sections(self) -> list[str | Table]:
        shares = self.accuracy, self.known_accuracy, self.unknown_accuracy
        counts = self.n_words, self.n_words - self.n_unknown, self.n_unknown
        cells = [[f"{n:,}", f"{s:.2%}" if n else None] for n, s in zip(counts, shares, strict=True)]
        tables = [Table("Accuracy", ["all", "known", "unknown"], ["words", "right"], cells)]
        if commonest := list(islice(self.confusions.items(), 10)):
            right = [tag for (tag, _), _ in commonest]
            cells = [[str(given), f"{count:,}"] for (_, given), count in commonest]
            tables.append(Table("Commonest confusions", right, ["given", "words"], cells, "right"))
        return [*tables]


@dataclass(frozen=True)
class SegmentationScore(Displayed):
    """A word is right if both its ends are. White space is not counted."""

    precision: float
    recall: float
    f1: float
    n_words: int
    n_found: int

    def __repr__(self) -> str:
        return (
            f"<F1 {self.f1:.2%} on {self.n_words:,} words:"
            f" precision {self.precision:.2%}, recall {self.recall:.2%}>"
        )

    def _sections(self) -> list[str | Table]:
        cells = [[f"{share:.2%}"] for share in (self.precision, self.recall, self.f1)]
        title = f"Found {self.n_found:,} words where there are {self.n_words:,}"
        return [Table(title, ["precision", "recall", "F1"], ["words"], cells)]


def score_tags(right: Sequence[Any], given: Sequence[Any], known: Sequence[bool]) -> TaggingScore:
    """Compare tags word by word."""
    cases = list(zip(right, given, known, strict=True))
    mistakes = Counter((wanted, tag) for wanted, tag, _ in cases if wanted != tag)
    hits = Counter(seen for wanted, tag, seen in cases if wanted == tag)
    n_known = sum(known)
    return TaggingScore(
        accuracy=_share(hits.total(), len(cases)),
        known_accuracy=_share(hits[True], n_known),
        unknown_accuracy=_share(hits[False], len(cases) - n_known),
        n_words=len(cases),
        n_unknown=len(cases) - n_known,
        confusions=dict(mistakes.most_common()),
    )


def score_words(
    right: Iterable[Sequence[str]], given: Iterable[Sequence[str]]
) -> SegmentationScore:
    """Compare two segmentations of the same sentences."""
    hits = n_words = n_found = 0
    for wanted, found in zip(map(_spans, right), map(_spans, given), strict=True):
        hits += len(wanted & found)
        n_words += len(wanted)
        n_found += len(found)
    f1 = _share(2 * hits, n_words + n_found)
    return SegmentationScore(_share(hits, n_found), _share(hits, n_words), f1, n_words, n_found)


def _spans(words: Sequence[str]) -> set[tuple[int, int]]:
    lengths = (len("".join(word.split())) for word in words)
    return set(pairwise(accumulate(filter(None, lengths), initial=0)))


def _share(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")
