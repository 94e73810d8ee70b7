"""From the summaries of the chunks, how the sequences run through them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from markovia.core.types import Array
from markovia.data.joining import end_to_end
from markovia.data.tables.layout import Layout
from markovia.out_of_core.chunks import Chunk, Outline
from markovia.out_of_core.scan.parsing import (
    MAX_FRACTIONS,
    NAMES,
    ChunkSummary,
    Field,
    rank_times,
    require_comparable,
)


class OutlineBuilder:
    """Takes the summaries in order, and keeps no more of them than the outline will need.

    Args:
        self_contained: no sequence can continue into the next chunk, as in a wide table.
    """

    def __init__(self, layout: Layout, self_contained: bool = False) -> None:
        self.layout, self.self_contained = layout, self_contained
        self.bounds = [0]
        self.covering_steps: dict[Field, dict[Any, int]] = {}
        self._summaries: list[ChunkSummary] = []
        self._name_types: set[Any] = set()
        self._is_interleaved = False

    def add(self, summary: ChunkSummary) -> None:
        for field, in_chunk in summary.covering_steps.items():
            step_of = self.covering_steps.setdefault(field, {})
            step_of |= {value: self.bounds[-1] + step for value, step in in_chunk.items()}
            has_many = len(step_of) > MAX_FRACTIONS and set(map(type, step_of)) == {float}
            if has_many and any(value % 1 for value in step_of):
                self.covering_steps[field] = {x: step_of[x] for x in (min(step_of), max(step_of))}
        self.bounds.append(self.bounds[-1] + int(summary.lengths.sum()))
        if summary.names is not None and not self.self_contained:
            (name,) = summary.names[:1].tolist()
            self._name_types.add(tuple(map(type, name if isinstance(name, tuple) else [name])))
            # Noticed early, this spares keeping every name once for each file.
            neighbours = [*self._summaries[-1:], summary]
            self._is_interleaved = self._is_interleaved or not _are_contiguous(neighbours)
        if not self._is_interleaved:
            self._summaries.append(summary._replace(covering_steps={}))

    def mixed_fields(self) -> dict[Field, list[Any]]:
        """The fields that hold words in some chunks and numbers in others, with those numbers."""
        mixed: dict[Field, list[Any]] = {NAMES: []} if len(self._name_types) > 1 else {}
        for field, values in self.covering_steps.items():
            numbers = [value for value in values if not isinstance(value, str)]
            if 0 < len(numbers) < len(values):
                mixed[field] = numbers
        return mixed

    def is_in_order(self) -> bool:
        """Whether each sequence's rows follow one another, from chunk to chunk and in time."""
        if self.self_contained:
            return True
        if self._is_interleaved or (self.layout.by and not _are_contiguous(self._summaries)):
            return False
        columns = []
        for at, name in enumerate(self.layout.sort_by):
            require_comparable(times := [summary.times[at] for summary in self._summaries], name)
            column = end_to_end(times)
            if column.dtype == object:
                ranks = rank_times(column.tolist(), name, self.layout.date_order)
                column = np.array([ranks[word] for word in column])
            columns.append(column)
        ends = list(zip(*columns, strict=True))  # Each chunk's first time, then its last.
        continuing = np.flatnonzero(_continues(self._summaries))
        return not ends or all(ends[2 * at - 1] < ends[2 * at] for at in continuing)

    def outline(self, chunks: Sequence[Chunk]) -> Outline:
        summaries = self._summaries
        continues = [False] * len(summaries) if self.self_contained else _continues(summaries)
        starts = (
            bound + summary.lengths.cumsum() - summary.lengths
            for bound, summary in zip(self.bounds, summaries, strict=False)
        )
        offsets = np.append(_per_sequence(starts, continues), self.bounds[-1])
        weights = names = None
        if all(summary.names is not None for summary in summaries):
            names = _per_sequence((summary.names for summary in summaries), continues)
        if self.layout.weights:
            by_chunk: list[Any] = [summary.weights for summary in summaries]
            for at in np.flatnonzero(continues):
                require_one_weight(by_chunk[at - 1][-1], by_chunk[at][0])
            weights = _per_sequence(by_chunk, continues)
        steps = {step for step_of in self.covering_steps.values() for step in step_of.values()}
        covering = np.array(sorted(steps), np.int64)
        return Outline(chunks, np.array(self.bounds), offsets, weights, names, covering)


def require_one_weight(first: float, second: float) -> None:
    if first != second:
        raise ValueError(f"a sequence has one weight, but one has both {first:g} and {second:g}")


def _continues(summaries: Sequence[ChunkSummary]) -> list[bool]:
    """Whether each chunk opens with the sequence that closed the one before."""
    ends = [[None] * 2 if s.names is None else s.names[[0, -1]].tolist() for s in summaries]
    return [at > 0 and ends[at - 1][1] == ends[at][0] for at in range(len(summaries))]


def _per_sequence(by_chunk: Iterable[Any], continues: Sequence[bool]) -> Array:
    """Each chunk's values for its sequences, joined so that a continued sequence has one."""
    pairs = zip(by_chunk, continues, strict=True)
    return end_to_end([values[int(is_repeat) :] for values, is_repeat in pairs])


def _are_contiguous(summaries: Sequence[ChunkSummary]) -> bool:
    """Whether no sequence's name comes back after another's."""
    names = _per_sequence((summary.names for summary in summaries), _continues(summaries))
    if names.dtype == object:
        return len(set(names.tolist())) == len(names)
    names.sort()
    return bool((names[1:] != names[:-1]).all())
