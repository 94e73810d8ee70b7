"""Data cut into chunks, which may lie in memory, in files or on a cluster.

A *step* here is a position in all the sequences laid end to end, as in `Sequences.values`.
"""

import copy
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self, cast

import numpy as np

from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data.copies import concatenate, continued
from markovia.data.sequences import ChunkedData, Sequences, take_steps, with_ordered_times
from markovia.data.time.values import Times
from markovia.out_of_core import spill

Call = tuple[Any, ...]
"""A function, then its arguments."""


class Runner:
    """Where the work on chunks is done. This base class does it in this process, in order."""

    is_parallel = False
    n_workers = 1

    def run(self, calls: Mapping[int, Call]) -> Iterator[Any]:
        """The result of each call, in order. Calls with the same key go to the same worker."""
        return (function(*arguments) for function, *arguments in calls.values())

    def new_cache(self, owner: object) -> str:
        """The name of a new spill cache, which every worker clears when `owner` is collected."""
        name = uuid.uuid4().hex
        weakref.finalize(owner, self.clear_cache, name).atexit = False
        return name

    def clear_cache(self, name: str) -> None:
        spill.clear(name)


class Chunk:
    """A handle on one chunk, small enough to send to a worker in place of its rows."""

    def load(self) -> Sequences:
        raise NotImplementedError

    def load_after(self, tail: Sequences) -> Sequences:
        """The chunk, with the `tail` of the one before at the head of its first sequence."""
        return continued(tail, self.load())

    def place(self, step: int) -> str:
        """Where one of the chunk's steps came from, in words."""
        raise NotImplementedError


class ChunkIndex(NamedTuple):
    """All that is known of the data without loading a chunk."""

    chunks: Sequence[Chunk]
    bounds: Ints
    """(chunks + 1,) the step at which each chunk begins, then the number of steps."""
    offsets: Ints
    """(sequences + 1,) the same for the sequences."""
    weights: Floats | None
    names: Array | None
    covering_steps: Ints
    """Steps that between them hold every symbol and known state, and each column's extremes."""


class Chunks(ChunkedData):
    """Sequences cut into chunks. A sequence that crosses a boundary is still one sequence."""

    runner = Runner()

    @cached_property
    def index(self) -> ChunkIndex:
        raise NotImplementedError

    def run_by(self, runner: Runner) -> Self:
        """The same data, to be read and cached by another runner."""
        moved = self._copy()
        moved.runner = runner
        return moved

    def _copy(self, *kept: str) -> Self:
        """A copy with none of the cached properties but these."""
        new = copy.copy(self)
        for name in vars(self).keys() - kept:
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(new)[name]
        return new

    def with_default_step(self, step: str | None) -> Self:
        """The data on the grid of a model that has this `step`, unless the user stated another."""
        return self

    @property
    def n_steps(self) -> int:
        """The rows. Absent steps have none."""
        return int(self.index.bounds[-1])

    @property
    def n_sequences(self) -> int:
        return len(self.index.offsets) - 1

    @property
    def n_chunks(self) -> int:
        return len(self.index.chunks)

    @property
    def lengths(self) -> Ints:
        """(sequences,) the number of steps in each."""
        return np.diff(self.index.offsets)

    @property
    def weights(self) -> Floats | None:
        return self.index.weights

    @property
    def names(self) -> Array | None:
        return self.index.names

    @cached_property
    def continues(self) -> Bools:
        """(chunks + 1,) whether each chunk begins inside a sequence; then False."""
        bounds, offsets = self.index.bounds, self.index.offsets
        return np.asarray(offsets[offsets.searchsorted(bounds)] != bounds)

    def sequence_at(self, steps: Any) -> Any:
        """The index of the sequence that holds each step."""
        return self.index.offsets.searchsorted(steps, side="right") - 1

    def place(self, step: int) -> str:
        """Where a step came from, in words."""
        chunks, bounds = self.index.chunks, self.index.bounds
        at = int(bounds.searchsorted(step, "right")) - 1
        return str(next(self.runner.run({at: (chunks[at].place, int(step - bounds[at]))})))

    def map(self, function: Callable[..., Any], arguments: Mapping[int, Call]) -> Iterator[Any]:
        """`function(chunk, *its arguments)` for some chunks, in the order given."""
        return self.runner.run(
            {at: (function, self._chunk(at), *arguments[at]) for at in arguments}
        )

    def _chunk(self, at: int) -> Chunk:
        return self.index.chunks[at]

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        """Each chunk, loaded in this process, and whether it continues a sequence."""
        for at in range(self.n_chunks):
            yield self._chunk(at).load(), bool(self.continues[at])

    @cached_property
    def _overlaps(self) -> dict[int, dict[int, Sequences]]:
        return {}

    def overlaps(self, length: int) -> dict[int, Sequences]:
        """For each chunk that continues a sequence, up to `length` of the steps before it."""
        if length not in self._overlaps and self.continues.any():
            continuing = np.flatnonzero(self.continues)
            stops = self.index.bounds[continuing]
            starts = np.maximum(stops - length, self.index.offsets[self.sequence_at(stops)])
            joined = self.slice(starts, stops)
            overlaps = (joined.slice(*ends) for ends in pairwise(joined.offsets))
            self._overlaps[length] = dict(zip(continuing.tolist(), overlaps, strict=True))
        return self._overlaps.get(length, {})

    def slice(self, starts: Ints, stops: Ints) -> Sequences:
        """As `Sequences.slice` with two arrays. The slices are gathered into memory."""
        lengths = stops - starts
        steps = np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        distinct, order = np.unique(steps, return_inverse=True)
        wanted = by_chunk(distinct, self.index.bounds)
        # As slices of one step each, they bring the steps that have elapsed before them.
        parts = list(self.map(lambda c, at: c.load().slice(at, at + 1), wanted))
        data, sequence_of = take_steps(concatenate(parts), order), self.sequence_at(starts)
        elapsed = np.concatenate([cast(Ints, part.elapsed) for part in parts])
        gathered = _GatheredSlices(
            data.values, lengths, data.covariates, data.known_states, columns=data.columns
        ).replace(
            weights=None if self.weights is None else self.weights[sequence_of],
            names=None if self.names is None else self.names[sequence_of],
            elapsed=elapsed[distinct.searchsorted(starts)],
            locate=lambda step: self.place(int(steps[step])),
        )
        times = None if data.times is None else Times(data.times, data.time_zone)
        return with_ordered_times(gathered, times, data.step)


def by_chunk(steps: Ints, bounds: Ints) -> dict[int, tuple[Ints]]:
    """Steps in rising order, as positions in the chunks that hold any: arguments for `map`."""
    parts = enumerate(np.split(steps, steps.searchsorted(bounds[1:-1])))
    return {at: (inside - bounds[at],) for at, inside in parts if len(inside)}


class _GatheredSlices(Sequences):
    """Slices of chunked data, whose errors name the file and line that a step came from."""

    locate: Callable[[int], str] | None = None

    def place(self, step: int) -> str:
        return super().place(step) if self.locate is None else self.locate(step)

    def slice(self, start: Any, stop: Any = None) -> Self:
        return super().slice(start, stop).replace(locate=None)  # The steps are numbered anew.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "locate": None}


@dataclass(frozen=True)
class _MemoryChunk(Chunk):
    data: Sequences
    start: int
    stop: int

    def load(self) -> Sequences:
        return self.data.slice(self.start, self.stop)

    def load_after(self, tail: Sequences) -> Sequences:
        return self.data.slice(self.start - tail.n_steps, self.stop)


class MemoryChunks(Chunks):
    """Data in memory, cut evenly into chunks of at most `size` steps. Nothing is copied."""

    def __init__(self, data: Sequences, size: int) -> None:
        self.data, self.size = data, size

    @cached_property
    def index(self) -> ChunkIndex:
        data, count = self.data, -(-self.data.n_steps // self.size)
        bounds = data.n_steps * np.arange(count + 1) // count
        chunks = [_MemoryChunk(data, *ends) for ends in pairwise(bounds.tolist())]
        return ChunkIndex(chunks, bounds, data.offsets, data.weights, data.names, bounds[:0])

    def place(self, step: int) -> str:
        return self.data.place(step)

    def slice(self, starts: Ints, stops: Ints) -> Sequences:
        return self.data.slice(starts, stops)
