"""A summary of each chunk, and from the summaries, how the sequences run through the chunks."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.copies import end_to_end
from markovia.data.fields import as_weights
from markovia.data.time.order import falls
from markovia.data.time.values import Reading
from markovia.out_of_core.chunks import Chunk, ChunkIndex
from markovia.out_of_core.scan.files import KNOWN_STATES, NAMES, Field
from markovia.out_of_core.scan.times import RowSample, TimedChunk, joined, sample

MAX_SYMBOLS, MAX_FRACTIONS = 200_000, 1000
"""A column with more distinct whole numbers, or fractions, holds measurements."""


class ChunkSummary(NamedTuple):
    """What the driver needs to know of one chunk."""

    lengths: Ints
    names: Array | None
    weights: Floats | None
    covering_steps: dict[Field, dict[Any, int]]
    """A step for each distinct value of a field; of measurements, for the least and greatest."""
    ends: Sequence[Array]
    """For each key, (2,) its value at the first step and the last."""
    has_falls: bool
    readings: Sequence[Reading] = ()
    times: RowSample | None = None
    """Some rows of `sort_by`, if it has several readings."""


def summarise_file_chunk(chunk: TimedChunk, n_sampled: int) -> ChunkSummary | None:
    """Parse and cache a chunk. None if it has no rows."""
    if not (table := chunk.table()).n_rows:
        return None
    data, keys, _, readings = chunk.keyed(table)
    rows = np.arange(min(n_sampled, table.n_rows))
    rows[len(rows) // 2 :] += table.n_rows - len(rows)  # The first rows and the last.
    times = sample(chunk, rows, chunk.layout.sort_by, table) if len(readings) > 1 else None
    return summarise(data, keys)._replace(readings=readings, times=times)


def summarise(data: Sequences, keys: Sequence[Array] = ()) -> ChunkSummary:
    covering = {field: steps_by_value(column) for field, column in fields_of(data).items()}
    ends, has_falls = [key[[0, -1]] for key in keys], bool(keys and falls(keys, data.offsets).any())
    return ChunkSummary(data.lengths, data.names, data.weights, covering, ends, has_falls)


def fields_of(data: Sequences) -> dict[Field, Array]:
    """(steps,) each observed column, then each covariate, then any known states."""
    fields: dict[Field, Array] = dict(enumerate(data.values.reshape(data.n_steps, -1).T))
    fields |= {("covariate", name): column for name, column in data.covariates.items()}
    return fields if data.known_states is None else fields | {KNOWN_STATES: data.known_states}


def steps_by_value(column: Array) -> dict[Any, int]:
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


class IndexBuilder:
    """Takes the summaries in order, and keeps no more of them than the index will need.

    Args:
        self_contained: no sequence can continue into the next chunk, as in a wide table.
    """

    def __init__(self, self_contained: bool = False) -> None:
        self.self_contained, self.bounds = self_contained, [0]
        self.covering_steps: dict[Field, dict[Any, int]] = {}
        self.summaries: list[ChunkSummary] = []
        self._continues: list[bool] = []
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
        continues = bool(self.summaries) and not self.self_contained
        if summary.names is not None and not self.self_contained:
            (name,) = summary.names[:1].tolist()
            self._name_types.add(tuple(map(type, name if isinstance(name, tuple) else [name])))
            if continues and (before := self.summaries[-1].names) is not None:
                continues = before[-1:].tolist() == [name]
                self._is_interleaved |= _repeats(end_to_end([before, summary.names[continues:]]))
        if self._is_interleaved:  # Noticed early, this spares keeping each name for every file.
            summary = summary._replace(lengths=np.zeros(0, int), names=None, weights=None)
        self._continues.append(continues)
        self.summaries.append(summary._replace(covering_steps={}))

    def mixed_fields(self) -> dict[Field, list[Any]]:
        """The fields that hold words in some chunks and numbers in others, with those numbers."""
        mixed: dict[Field, list[Any]] = {NAMES: []} if len(self._name_types) > 1 else {}
        for field, values in self.covering_steps.items():
            numbers = [value for value in values if not isinstance(value, str)]
            if 0 < len(numbers) < len(values):
                mixed[field] = numbers
        return mixed

    def readings(self) -> set[Reading]:
        """Those that fit the times of every chunk."""
        return set.intersection(*(set(summary.readings) for summary in self.summaries))

    def ends(self) -> list[Array]:
        """For each key, (2 * chunks,) its value at each chunk's first step and at its last."""
        return list(map(joined, zip(*(summary.ends for summary in self.summaries), strict=True)))

    def is_grouped(self) -> bool:
        """Whether each sequence's rows follow one another from chunk to chunk."""
        if self.self_contained or not self._name_types:
            return True
        names = (summary.names for summary in self.summaries)
        return not self._is_interleaved and not _repeats(self._joined(names))

    def is_in_order(self) -> bool:
        """Whether they do so in time as well."""
        if not self.is_grouped() or any(summary.has_falls for summary in self.summaries):
            return False
        ends, continues = self.ends(), self._continues[1:]
        return not ends or not falls(ends, np.array([0, len(ends[0])]))[1::2][continues].any()

    def index(self, chunks: Sequence[Chunk]) -> ChunkIndex:
        lengths, names, weights, *_ = zip(*self.summaries, strict=True)
        pairs = zip(self.bounds[:-1], lengths, strict=True)
        starts = self._joined(bound + each.cumsum() - each for bound, each in pairs)
        for at in np.flatnonzero(self._continues) if weights[0] is not None else ():
            require_one_weight(weights[at - 1][-1], weights[at][0])
        steps = {step for step_of in self.covering_steps.values() for step in step_of.values()}
        return ChunkIndex(
            chunks,
            np.array(self.bounds),
            np.append(starts, self.bounds[-1]),
            None if weights[0] is None else as_weights(self._joined(weights)),
            None if any(each is None for each in names) else self._joined(names),
            np.array(sorted(steps), np.int64),
        )

    def _joined(self, by_chunk: Iterable[Any]) -> Array:
        """Each chunk's values for its sequences, joined so that a continued sequence has one."""
        pairs = zip(by_chunk, self._continues, strict=True)
        return end_to_end([values[continues:] for values, continues in pairs])


def require_one_weight(first: float, second: float) -> None:
    if first != second:
        raise ValueError(f"a sequence has one weight, but one has both {first:g} and {second:g}")


def _repeats(names: Array) -> bool:
    if names.dtype == object:
        return len(set(names.tolist())) < len(names)
    return bool((np.diff(np.sort(names)) == 0).any())
