"""From what each chunk says of itself, to how the sequences run through them all."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from markovia.core.types import Array
from markovia.data.joining import end_to_end
from markovia.data.tables.layout import Layout
from markovia.out_of_core.chunks import Chunk, Outline
from markovia.out_of_core.scan.parsing import MAX_FRACTIONS, NAMES, Summary, ranks_of, require_alike


class Census:
    """The summaries of pieces, taken in turn. It holds no more than the outline will need."""

    def __init__(self, layout: Layout, are_apart: bool) -> None:
        self.layout, self.are_apart = layout, are_apart
        """`are_apart`: no sequence runs on from one chunk to the next, as in a wide table."""
        self.bounds, self.parts = [0], list[Summary]()
        self.witnesses: dict[Any, dict[Any, int]] = {}
        self.name_types: set[Any] = set()
        self.is_mingled = False

    def add(self, summary: Summary) -> None:
        for part, found in summary.witnesses.items():
            own = self.witnesses.setdefault(part, {})
            own |= {value: self.bounds[-1] + step for value, step in found.items()}
            is_measured = len(own) > MAX_FRACTIONS and all(type(value) is float for value in own)
            if is_measured and any(value % 1 for value in own):
                self.witnesses[part] = {value: own[value] for value in (min(own), max(own))}
        self.bounds.append(self.bounds[-1] + int(summary.lengths.sum()))
        if summary.names is not None and not self.are_apart:
            (first,) = summary.names[:1].tolist()
            self.name_types.add(tuple(map(type, first if isinstance(first, tuple) else [first])))
            # Noticed early, this spares keeping every name once for each file.
            self.is_mingled = self.is_mingled or not _are_distinct([*self.parts[-1:], summary])
        if not self.is_mingled:
            self.parts.append(summary._replace(witnesses={}))

    def mixed(self) -> dict[Any, list[Any]]:
        """The parts that hold words in some chunks and not in others, with those other values."""
        found: dict[Any, list[Any]] = {NAMES: []} if len(self.name_types) > 1 else {}
        for part, values in self.witnesses.items():
            others = [value for value in values if not isinstance(value, str)]
            if 0 < len(others) < len(values):
                found[part] = others
        return found

    def is_in_order(self) -> bool:
        """Whether each sequence's rows follow one another, from chunk to chunk and in time."""
        if self.are_apart:
            return True
        if self.is_mingled or (self.layout.by and not _are_distinct(self.parts)):
            return False
        ends = []
        for at, name in enumerate(self.layout.sort_by):
            require_alike(times := [part.times[at] for part in self.parts], name)
            column = end_to_end(times)
            if column.dtype == object:
                ranks = ranks_of(column.tolist(), name, self.layout.date_order)
                column = np.array([ranks[word] for word in column])
            ends.append(column)
        times_at = list(zip(*ends, strict=True))
        joins = np.flatnonzero(_joins(self.parts))
        return not ends or all(times_at[2 * at - 1] < times_at[2 * at] for at in joins)

    def outline(self, shards: Sequence[Chunk]) -> Outline:
        parts = self.parts
        joins = [False] * len(parts) if self.are_apart else _joins(parts)
        starts = (
            start + part.lengths.cumsum() - part.lengths
            for start, part in zip(self.bounds, parts, strict=False)
        )
        offsets = np.append(_of_new(starts, joins), self.bounds[-1])
        weights = names = None
        if all(part.names is not None for part in parts):
            names = _of_new((part.names for part in parts), joins)
        if self.layout.weights:
            own: list[Any] = [part.weights for part in parts]
            for at in np.flatnonzero(joins):
                require_one_weight(own[at - 1][-1], own[at][0])
            weights = _of_new(own, joins)
        steps = {step for found in self.witnesses.values() for step in found.values()}
        witnesses = np.array(sorted(steps), np.int64)
        return Outline(shards, np.array(self.bounds), offsets, weights, names, witnesses)


def require_one_weight(first: float, second: float) -> None:
    if first != second:
        raise ValueError(f"a sequence has one weight, but one has both {first:g} and {second:g}")


def _joins(parts: Sequence[Summary]) -> list[bool]:
    """Whether each piece opens with the sequence that closed the one before."""
    ends = [[None] * 2 if part.names is None else part.names[[0, -1]].tolist() for part in parts]
    return [at > 0 and ends[at - 1][1] == ends[at][0] for at in range(len(parts))]


def _of_new(by_piece: Iterable[Any], joins: Sequence[bool]) -> Array:
    return end_to_end([each[int(join) :] for each, join in zip(by_piece, joins, strict=True)])


def _are_distinct(parts: Sequence[Summary]) -> bool:
    names = _of_new((part.names for part in parts), _joins(parts))
    if names.dtype == object:
        return len(set(names.tolist())) == len(names)
    names.sort()
    return bool((names[1:] != names[:-1]).all())
