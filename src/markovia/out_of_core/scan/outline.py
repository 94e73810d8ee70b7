"""A summary of each chunk, and from the summaries, how the sequences run through the chunks."""

import datetime
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from markovia.core.notes import option
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.copies import end_to_end
from markovia.data.tables.dates import AmbiguousDate, UnreadableDate, time_keys
from markovia.data.tables.layout import Layout
from markovia.data.tables.notation import is_number
from markovia.data.tables.ordering import sort_keys
from markovia.data.tables.table import text_of
from markovia.io.tables.table import FileTable
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk, ChunkIndex
from markovia.out_of_core.scan.files import KNOWN_STATES, NAMES, Field, FileChunk, source_rows

MAX_SYMBOLS, MAX_FRACTIONS = 200_000, 1000
"""A column with more distinct whole numbers, or fractions, holds measurements."""


class ChunkSummary(NamedTuple):
    """What the driver needs to know of one chunk."""

    lengths: Ints
    names: Array | None
    weights: Floats | None
    times: list[Array]
    """For each column of `sort_by`, (2,) its value at the first step and the last."""
    covering_steps: dict[Field, dict[Any, int]]
    """A step for each distinct value of a field; of measurements, for the least and greatest."""


def summarise_file_chunk(chunk: FileChunk) -> ChunkSummary | None:
    """Parse and cache a chunk. None if it has no rows."""
    if not (table := chunk.table()).n_rows:
        return None
    data = spill.cache(chunk.cache)[chunk.part] = chunk.parse(table).data
    return summarise(data, times_at(table, chunk.request.layout, source_rows(data)[[0, -1]]))


def summarise(data: Sequences, times: list[Array]) -> ChunkSummary:
    fields: dict[Field, Array] = dict(enumerate(data.values.reshape(data.n_steps, -1).T))
    fields |= {("covariate", name): column for name, column in data.covariates.items()}
    if data.known_states is not None:
        fields[KNOWN_STATES] = data.known_states
    covering = {field: _covering_steps(column) for field, column in fields.items()}
    return ChunkSummary(data.lengths, data.names, data.weights, times, covering)


def _covering_steps(column: Array) -> dict[Any, int]:
    if column.dtype.kind == "O":
        step_of = dict(zip(column.tolist(), range(len(column)), strict=True))
        return {value: at for value, at in step_of.items() if value is not None and value == value}
    steps = np.flatnonzero(column == column)
    present, early = column[steps], np.unique(column[steps[: 4 * MAX_FRACTIONS]])
    has_fractions = early.dtype.kind == "f" and (early != early.round()).any()
    limit = MAX_FRACTIONS if has_fractions else MAX_SYMBOLS
    if column.dtype.kind in "iu" and len(column) and column.min() >= 0 and column.max() < limit:
        last_step = np.full(limit, -1)  # Small integers index a table, which needs no search.
        last_step[present] = steps
        chosen = last_step[last_step >= 0]
    elif len(early) <= limit and len(distinct := np.unique(present)) <= limit:
        chosen = np.empty(len(distinct), np.int64)
        chosen[distinct.searchsorted(present)] = steps
    else:
        chosen = steps[[present.argmin(), present.argmax()]]
    return dict(zip(column[chosen].tolist(), chosen.tolist(), strict=True))


def times_at(table: FileTable, layout: Layout, rows: Ints) -> list[Array]:
    """The columns of `sort_by` at these rows, in a form that is comparable across chunks."""
    columns = table.select(layout.sort_by).values()
    return [_times(table, at, rows, layout.date_order) for at in columns]


def _times(table: FileTable, column: int, rows: Ints, date_order: str | None) -> Array:
    """Numbers or datetimes; or else the written times, which `rank_times` must see together."""
    if (typed := table.typed(column)) is not None:
        return typed[rows]
    cells = table.cells(column)
    used, codes = np.unique(cells.codes[rows], return_inverse=True)
    words = [text_of(cells.distinct[at]).strip() for at in used.tolist()]
    if all(map(is_number, words[:100])):
        return sort_keys(table, column, date_order)[rows]
    with suppress(ValueError):
        moments = map(datetime.datetime.fromisoformat, words)
        utc = [m.replace(tzinfo=None) - (m.utcoffset() or datetime.timedelta()) for m in moments]
        return np.array(utc, "M8[us]")[codes]
    return np.array(words, dtype=object)[codes]


def rank_times(words: list[str], name: str, date_order: str | None) -> dict[str, Any]:
    """A number for each written time in the column `name`, smaller for an earlier one."""
    distinct = list(dict.fromkeys(words))
    try:
        return dict(zip(distinct, time_keys(distinct, date_order).tolist(), strict=True))
    except AmbiguousDate as error:
        at, problem = error.position, f"is ambiguous; pass {option('date_order')}"
    except UnreadableDate as error:
        at, problem = error.position, "is not a date or time like those of the other files"
    raise ValueError(f"in the column {name!r}, {distinct[at]!r} {problem}")


def require_comparable(times: list[Array], name: str) -> None:
    """Refuse a column of `sort_by` whose type differs from file to file."""
    if len({column.dtype.kind.replace("f", "i") for column in times}) > 1:
        raise ValueError(f"the times in {name!r} are not written in the same way in every file")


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

    def outline(self, chunks: Sequence[Chunk]) -> ChunkIndex:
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
        return ChunkIndex(chunks, np.array(self.bounds), offsets, weights, names, covering)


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
