"""A summary of each chunk, and from the summaries, how the sequences run through the chunks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.copies import end_to_end
from markovia.data.fields import as_weights
from markovia.data.sequences import with_ordered_times
from markovia.data.tables.layout import Layout
from markovia.data.tables.timing import Reading, timing
from markovia.data.time.order import falls
from markovia.data.time.steps import ROW
from markovia.data.time.values import Times
from markovia.io.tables.table import FileTable
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk, ChunkIndex
from markovia.out_of_core.scan.excerpts import Excerpt, excerpt, readings_of, time_columns
from markovia.out_of_core.scan.files import KNOWN_STATES, NAMES, Field, FileChunk

MAX_SYMBOLS, MAX_FRACTIONS = 200_000, 1000
"""A column with more distinct whole numbers, or fractions, holds measurements."""


class KeyedRows(NamedTuple):
    """A chunk's sequences, with their rows as they stand in the file, and what would sort them."""

    data: Sequences
    keys: list[Array]
    """(steps,) the times or ranks, then what breaks their ties. Empty if there is no `sort_by`."""
    is_clock: bool = False
    readings: Sequence[Reading] = ()
    """Those that fit the times."""


@dataclass(frozen=True, kw_only=True)
class TimedChunk(FileChunk):
    """A chunk whose `request` names no `sort_by`, since its rows cannot be put in order alone."""

    layout: Layout
    """The scan's, with `sort_by` and its reading."""

    def load(self) -> Sequences:
        return self.keyed().data

    def keyed(self) -> KeyedRows:
        return spill.cache(self.cache).get_or_make(self.part, lambda: self.read(self.table()))

    def read(self, table: FileTable) -> KeyedRows:
        data, layout = self.parse(table).data, self.layout
        if not layout.sort_by:
            return KeyedRows(data, [])
        valid = readings_of(columns := time_columns(table, layout))
        read = timing(columns, layout.reading if layout.reading in valid else valid[0])
        rows = np.s_[:] if data.source_rows is None else data.source_rows
        keys = [key[rows] for key in (read.times.values, *read.tie_breakers)]
        times = None if read.is_rank else Times(keys[0], read.times.zone)
        data = data if layout.columns else data.replace(columns=None)
        return KeyedRows(with_ordered_times(data, times, ROW), keys, read.is_clock, valid)


class ChunkSummary(NamedTuple):
    """What the driver needs to know of one chunk."""

    lengths: Ints
    names: Array | None
    weights: Floats | None
    covering_steps: dict[Field, dict[Any, int]]
    """A step for each distinct value of a field; of measurements, for the least and greatest."""
    ends: Sequence[Array] = ()
    """For each key, (2,) its value at the first step and the last."""
    has_falls: bool = False
    readings: Sequence[Reading] = ()
    times: Excerpt | None = None
    """Some rows of `sort_by`, if it has several readings."""


def summarise_file_chunk(chunk: TimedChunk, n_sampled: int) -> ChunkSummary | None:
    """Parse and cache a chunk. None if it has no rows."""
    if not (table := chunk.table()).n_rows:
        return None
    data, keys, _, valid = spill.cache(chunk.cache)[chunk.part] = chunk.read(table)
    rows = np.arange(min(n_sampled, table.n_rows))
    rows[len(rows) // 2 :] += table.n_rows - len(rows)  # The first rows and the last.
    return summarise(data)._replace(
        ends=[key[[0, -1]] for key in keys],
        has_falls=bool(keys and falls(keys, data.offsets).any()),
        readings=valid,
        times=excerpt(chunk, rows, chunk.layout.sort_by, table) if len(valid) > 1 else None,
    )


def summarise(data: Sequences) -> ChunkSummary:
    covering = {field: _covering_steps(column) for field, column in fields_of(data).items()}
    return ChunkSummary(data.lengths, data.names, data.weights, covering)


def fields_of(data: Sequences) -> dict[Field, Array]:
    """(steps,) each observed column, then each covariate, then any known states."""
    fields: dict[Field, Array] = dict(enumerate(data.values.reshape(data.n_steps, -1).T))
    fields |= {("covariate", name): column for name, column in data.covariates.items()}
    return fields if data.known_states is None else fields | {KNOWN_STATES: data.known_states}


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


class OutlineBuilder:
    """Takes the summaries in order, and keeps no more of them than the outline will need.

    Args:
        self_contained: no sequence can continue into the next chunk, as in a wide table.
    """

    def __init__(self, layout: Layout, self_contained: bool = False) -> None:
        self.layout, self.self_contained = layout, self_contained
        self.bounds = [0]
        self.covering_steps: dict[Field, dict[Any, int]] = {}
        self.readings: set[Reading] | None = None
        """Those that fit every chunk."""
        self.excerpts: list[Excerpt] = []
        self._ends: list[Sequence[Array]] = []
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
        valid = set(summary.readings)
        self.readings = valid if self.readings is None else valid & self.readings
        self.excerpts += [summary.times] if summary.times else []
        self._ends.append(summary.ends)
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

    def ends(self) -> list[Array]:
        """For each key, (2 * chunks,) its value at each chunk's first step and at its last."""
        return [end_to_end(key) for key in zip(*self._ends, strict=True)]

    def is_grouped(self) -> bool:
        """Whether each sequence's rows follow one another from chunk to chunk."""
        if self.self_contained or not self.layout.by:
            return True
        return not self._is_interleaved and _are_contiguous(self._summaries)

    def is_in_order(self) -> bool:
        """Whether they do so in time as well."""
        if not self.is_grouped() or any(summary.has_falls for summary in self._summaries):
            return False
        ends, continues = self.ends(), _continues(self._summaries)[1:]
        return not ends or not falls(ends, np.array([0, len(ends[0])]))[1::2][continues].any()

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
            weights = as_weights(_per_sequence(by_chunk, continues))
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
