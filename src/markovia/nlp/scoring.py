"""Evaluation against a gold standard: tagging accuracy, and word precision, recall and F1."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import Any

from markovia.core.display import Displayed, Table


@dataclass(frozen=True)
class TaggingScore(Displayed):
    """Per-word accuracy, over all words, known words and unknown ones. With no words it is NaN.

    >>> score_tags(gold="NV", predicted="NN", known=[True, False])
    <50.00% of 2 words right: 100.00% of known, 0.00% of 1 unknown>
    """

    accuracy: float
    known_accuracy: float
    unknown_accuracy: float
    n_words: int
    n_unknown: int
    """The words that did not occur in training."""
    confusions: dict[tuple[Any, Any], int]
    """The count of each error, as (gold tag, predicted tag), most frequent first."""

    def __repr__(self) -> str:
        overall = f"{self.accuracy:.2%} of {self.n_words:,} words right"
        if not 0 < self.n_unknown < self.n_words:
            return f"<{overall}, all {'unknown' if self.n_unknown else 'known'}>"
        unknown = f"{self.unknown_accuracy:.2%} of {self.n_unknown:,} unknown"
        return f"<{overall}: {self.known_accuracy:.2%} of known, {unknown}>"

    def _sections(self) -> list[str | Table]:
        rates = self.accuracy, self.known_accuracy, self.unknown_accuracy
        counts = self.n_words, self.n_words - self.n_unknown, self.n_unknown
        cells = [[f"{n:,}", f"{r:.2%}" if n else None] for n, r in zip(counts, rates, strict=True)]
        tables = [Table("Accuracy", ["all", "known", "unknown"], ["words", "correct"], cells)]
        if errors := list(islice(self.confusions.items(), 10)):
            gold = [tag for (tag, _), _ in errors]
            cells = [[str(predicted), f"{count:,}"] for (_, predicted), count in errors]
            tables.append(Table("Commonest errors", gold, ["predicted", "words"], cells, "gold"))
        return [*tables]


@dataclass(frozen=True)
class SegmentationScore(Displayed):
    """Of `n_found` predicted words and `n_words` gold ones, ignoring white space.

    A word is correct if both its boundaries are.

    >>> score_words(gold=[["我们", "在"]], predicted=[["我", "们", "在"]])
    <F1 40.00% on 2 words: precision 33.33%, recall 50.00%>
    """

    precision: float
    recall: float
    f1: float
    n_words: int
    n_found: int

    def __repr__(self) -> str:
        rates = f"precision {self.precision:.2%}, recall {self.recall:.2%}"
        return f"<F1 {self.f1:.2%} on {self.n_words:,} words: {rates}>"

    def _sections(self) -> list[str | Table]:
        cells = [[f"{rate:.2%}"] for rate in (self.precision, self.recall, self.f1)]
        title = f"{self.n_found:,} predicted words against {self.n_words:,} gold words"
        return [Table(title, ["precision", "recall", "F1"], ["words"], cells)]


def score_tags(gold: Iterable[Any], predicted: Iterable[Any], known: list[bool]) -> TaggingScore:
    """Compare tags word by word."""
    cases = list(zip(gold, predicted, known, strict=True))
    errors = Counter((correct, tag) for correct, tag, _ in cases if correct != tag)
    hits = Counter(is_known for correct, tag, is_known in cases if correct == tag)
    n_words, n_unknown = len(cases), len(cases) - sum(known)
    by_kind = _ratio(hits[True], n_words - n_unknown), _ratio(hits[False], n_unknown)
    accuracy, confusions = _ratio(hits.total(), n_words), dict(errors.most_common())
    return TaggingScore(accuracy, *by_kind, n_words, n_unknown, confusions)


def score_words(gold: Iterable[list[str]], predicted: Iterable[list[str]]) -> SegmentationScore:
    """Compare two segmentations of the same sentences."""
    hits = n_words = n_found = 0
    for correct, spans in zip(map(_spans, gold), map(_spans, predicted), strict=True):
        hits += len(correct & spans)
        n_words += len(correct)
        n_found += len(spans)
    return _score_hits(hits, n_words, n_found)


def score_tagged_words(
    gold: Iterable[tuple[str, Any]], predicted: Iterable[tuple[str, Any]]
) -> SegmentationScore:
    """Compare two taggings of the same raw text. A word is correct only if its tag is too."""
    correct, found = _tagged_spans(list(gold)), _tagged_spans(list(predicted))
    return _score_hits(len(correct & found), len(correct), len(found))


def _score_hits(hits: int, n_words: int, n_found: int) -> SegmentationScore:
    f1 = _ratio(2 * hits, n_words + n_found)
    return SegmentationScore(_ratio(hits, n_found), _ratio(hits, n_words), f1, n_words, n_found)


def _tagged_spans(pairs: list[tuple[str, Any]]) -> set[tuple[tuple[int, int], Any]]:
    spans = sorted(_spans([word for word, _ in pairs]))
    return set(zip(spans, (tag for _, tag in pairs), strict=True))


def _spans(words: list[str]) -> set[tuple[int, int]]:
    lengths = (len("".join(word.split())) for word in words)
    return set(pairwise(accumulate(filter(None, lengths), initial=0)))


def _ratio(count: int, total: int) -> float:
    return count / total if total else float("nan")
