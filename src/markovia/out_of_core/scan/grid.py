"""One step for all the chunks of a scan, and the steps that are absent within and between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.copies import end_to_end
from markovia.data.sequences import with_ordered_times
from markovia.data.tables.layout import Layout
from markovia.data.time.grid import Intervals, note_gaps, sampled_rows
from markovia.data.time.steps import ROW, parse_step
from markovia.data.time.values import Times
from markovia.out_of_core.chunks import Chunk, Chunks, by_chunk


class GridChunks(Chunks):
    """The chunks of the index have times in order but no step. `map` and `in_turn` add it."""

    layout: Layout
    _original: Chunks | None = None
    """Of a copy, the scan whose cache it shares and must keep alive."""

    @cached_property
    def step(self) -> str | None:
        """Such as "1 month"; "row" for irregular times; None if the times do not tell."""
        if self._intervals is None:
            return Sequences([0], step=self.layout.step).step  # Which refuses a length of time.
        return self._intervals.step(self.layout.step, self.layout.default_step)

    def with_default_step(self, step: str | None) -> Self:
        if step is None or self.layout.step or self._intervals is None:
            return self
        if step == self.step or self._intervals.step(None, step) == self.step:
            return self
        new = self._copy("index", "_intervals")
        new.layout, new._original = replace(self.layout, default_step=step), self
        return new

    @cached_property
    def _intervals(self) -> Intervals | None:
        """The same sample as of data in memory. None if there are no times."""
        if not self.layout.sort_by:
            return None
        chunks, bounds, offsets, *_ = self.index
        rows = sampled_rows(offsets)
        steps = np.union1d(np.append(rows - 1, 0), rows)
        calls = {at: (_times, chunks[at], *own) for at, own in by_chunk(steps, bounds).items()}
        if (parts := list(self.runner.run(calls)))[0] is None:
            return None
        times = end_to_end([part.values for part in parts])
        earlier, later = times[steps.searchsorted([rows - 1, rows])]
        return Intervals(earlier, later, parts[0].zone)

    @property
    def gap_counts(self) -> tuple[int, int] | None:
        """The number of absent steps, and of the gaps that they form. None with no times."""
        return None if self._intervals is None else self._absent[1:]

    @cached_property
    def _absent(self) -> tuple[Ints, int, int]:
        """(chunks,) the absent steps of its sequence before each chunk; then `gap_counts`."""
        chunks, bounds, *_ = self.index
        before = np.zeros(len(chunks), np.int64)
        if self._intervals is None or self.step is None or self.step == ROW:
            return before, 0, 0
        calls = {at: (_gaps, _ChunkOnGrid(chunk, self.step)) for at, chunk in enumerate(chunks)}
        ends, totals, counts, afters, in_last = zip(*self.runner.run(calls), strict=True)
        firsts, lasts = end_to_end(ends).reshape(-1, 2).T
        is_one = self.sequence_at(bounds[:-1]) == self.sequence_at(bounds[1:] - 1)
        later, between = np.flatnonzero(self.continues), before.copy()
        zone = self._intervals.zone
        between[later] = parse_step(self.step).absent(lasts[later - 1], firsts[later], zone)
        for at in later:
            before[at] = before[at - 1] * is_one[at - 1] + in_last[at - 1] + between[at]
        total, count = int(between.sum() + sum(totals)), int((between > 0).sum() + sum(counts))
        if count:
            at = np.flatnonzero(between + counts)[0]
            first_after = lasts[at - 1] if between[at] else afters[at]
            note_gaps(total, count, first_after, self.step, bool(self.layout.covariates))
        return before, total, count

    def _chunk(self, at: int) -> Chunk:
        chunks, bounds, offsets, *_ = self.index
        n_rows = bounds[at] - offsets[self.sequence_at(bounds[at])]
        return _ChunkOnGrid(chunks[at], self.step, int(n_rows + self._absent[0][at]))


@dataclass(frozen=True)
class _ChunkOnGrid(Chunk):
    chunk: Chunk
    step: str | None
    elapsed: int = 0

    def load(self) -> Sequences:
        data = self.chunk.load()
        data = data.replace(elapsed=np.append(self.elapsed, np.zeros(data.n_sequences - 1, int)))
        times = None if data.times is None else Times(data.times, data.time_zone)
        return with_ordered_times(data, times, self.step)


def _times(chunk: Chunk, steps: Ints) -> Times | None:
    data = chunk.load()
    return None if data.times is None else Times(data.times[steps], data.time_zone)


def _gaps(chunk: Chunk) -> tuple[Array, int, int, Any, int]:
    """A chunk's first and last times, its absent steps, its gaps, the time before the first gap,
    and the absent steps of its last sequence."""
    data = chunk.load()
    assert data.times is not None
    if (gaps := data.gaps) is None:
        return data.times[[0, -1]], 0, 0, None, 0
    rows, in_last = np.flatnonzero(gaps), int(gaps[data.offsets[-2] :].sum())
    return data.times[[0, -1]], int(gaps.sum()), len(rows), data.times[rows[0] - 1], in_last
