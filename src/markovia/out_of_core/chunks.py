"""Data that is handled a piece at a time, wherever its pieces lie.

A *step* here is a position in all the sequences laid end to end, as in `Sequences.values`.
"""

import copy
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data.chunked import ChunkedData
from markovia.data.joining import Columns, continued
from markovia.data.sequences import Sequences
from markovia.out_of_core import spill

Call = tuple[Any, ...]
"""A function, then its arguments."""


class Runner:
    """Where the work on pieces is done. This one does it here, one piece after another."""

    is_parallel = False
    breadth = 1
    """How many calls it makes at a time."""

    def run(self, calls: Mapping[int, Call]) -> Iterator[Any]:
        """The result of each call, in order. Calls with the same key go to the same place."""
        return (function(*arguments) for function, *arguments in calls.values())

    def clear(self, token: str) -> None:
        spill.clear(token)

    def token(self, owner: object) -> str:
        """The name of a new shelf, which is cleared everywhere when `owner` is gone."""
        token = uuid.uuid4().hex
        weakref.finalize(owner, self.clear, token).atexit = False
        return token


class Chunk:
    """The way to the rows of one piece. It is small, so that it can travel in their place."""

    def rows(self) -> Sequences:
        raise NotImplementedError

    def after(self, earlier: Sequences) -> Sequences:
        """The rows, with these last ones of the piece before put at the head of the first."""
        return continued(earlier, self.rows())


class Outline(NamedTuple):
    """All that is known of the data without its rows."""

    shards: Sequence[Chunk]
    bounds: Ints
    """(pieces + 1,) the step at which each piece begins, then the number of steps."""
    offsets: Ints
    """(sequences + 1,) likewise for the sequences."""
    weights: Floats | None
    names: Array | None
    witnesses: Ints
    """Steps that between them hold every symbol and known state, and each column's extremes."""


class Chunks(ChunkedData):
    """Sequences cut into pieces. A cut may fall inside a sequence, which is still one."""

    runner = Runner()

    @cached_property
    def outline(self) -> Outline:
        raise NotImplementedError

    def place(self, step: int) -> str:
        """Where a step is, in words."""
        raise NotImplementedError

    def run_by(self, runner: Runner) -> Self:
        """The same data, to be read and kept somewhere else."""
        moved = copy.copy(self)
        for name in ("outline", "continues", "_tails"):
            vars(moved).pop(name, None)
        moved.runner = runner
        return moved

    @property
    def n_steps(self) -> int:
        return int(self.outline.bounds[-1])

    @property
    def n_sequences(self) -> int:
        return len(self.outline.offsets) - 1

    @property
    def n_pieces(self) -> int:
        return len(self.outline.shards)

    @property
    def lengths(self) -> Ints:
        """(sequences,) the number of steps in each."""
        return np.diff(self.outline.offsets)

    @property
    def weights(self) -> Floats | None:
        return self.outline.weights

    @property
    def names(self) -> Array | None:
        return self.outline.names

    @cached_property
    def continues(self) -> Bools:
        """(pieces + 1,) whether each piece begins inside a sequence."""
        bounds, offsets = self.outline.bounds, self.outline.offsets
        return np.asarray(offsets[offsets.searchsorted(bounds)] != bounds)

    def sequence_at(self, steps: Any) -> Any:
        """The index of the sequence that holds each step."""
        return self.outline.offsets.searchsorted(steps, side="right") - 1

    def map(self, function: Callable[..., Any], arguments: Mapping[int, Call]) -> Iterator[Any]:
        """`function(shard, *its arguments)` for some pieces, in the order given."""
        shards = self.outline.shards
        return self.runner.run({at: (function, shards[at], *own) for at, own in arguments.items()})

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        """Each piece, read here, and whether it continues a sequence."""
        for shard, continues in zip(self.outline.shards, self.continues.tolist(), strict=False):
            yield shard.rows(), continues

    @cached_property
    def _tails(self) -> dict[int, dict[int, Sequences]]:
        return {}

    def tails(self, count: int) -> dict[int, Sequences]:
        """For each piece that continues a sequence, up to so many of the steps before it."""
        if count not in self._tails:
            bounds, offsets = self.outline.bounds, self.outline.offsets
            later = np.flatnonzero(self.continues)
            stops = bounds[later]
            starts = np.maximum(stops - count, offsets[self.sequence_at(stops)])
            found = []
            if len(later):
                rows = self.slice(starts, stops)
                found = [rows.slice(*cut) for cut in pairwise(rows.offsets)]
            self._tails[count] = dict(zip(later.tolist(), found, strict=True))
        return self._tails[count]

    def slice(self, starts: Ints, stops: Ints) -> Sequences:
        """As `Sequences.spans`: stretches, each within one sequence, brought into memory."""
        bounds, lengths = self.outline.bounds, stops - starts
        steps = np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        distinct, order = np.unique(steps, return_inverse=True)
        parts = np.split(distinct, distinct.searchsorted(bounds[1:-1]))
        wanted = {at: (part - bounds[at],) for at, part in enumerate(parts) if len(part)}
        found = Columns.joined(list(self.map(_picked, wanted))).taken(order)
        owners = self.sequence_at(starts)
        excerpt = Excerpt(*found.arguments(lengths), columns=found.names)
        excerpt.weights, excerpt.names = (
            None if each is None else each[owners] for each in (self.weights, self.names)
        )
        excerpt.elapsed = starts - self.outline.offsets[owners]
        excerpt.locate = lambda step: self.place(int(steps[step]))
        return excerpt


class Excerpt(Sequences):
    """Rows from all over larger data, which still know where they came from."""

    locate: Callable[[int], str] | None = None

    def place(self, step: int) -> str:
        return super().place(step) if self.locate is None else self.locate(step)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "locate": None}


def _picked(shard: Chunk, rows: Ints) -> Columns:
    return Columns.of(shard.rows()).taken(rows)


@dataclass(frozen=True)
class MemoryChunk(Chunk):
    """A stretch of data that is in memory."""

    data: Sequences
    start: int
    stop: int

    def rows(self) -> Sequences:
        return self.data.slice(self.start, self.stop)

    def after(self, earlier: Sequences) -> Sequences:
        return self.data.slice(self.start - earlier.n_steps, self.stop)


class MemoryChunks(Chunks):
    """Data in memory, cut evenly into pieces of at most `size` steps. Nothing is copied."""

    def __init__(self, data: Sequences, size: int) -> None:
        self.data, self.size = data, size

    @cached_property
    def outline(self) -> Outline:
        data, count = self.data, -(-self.data.n_steps // self.size)
        bounds = data.n_steps * np.arange(count + 1) // count
        shards = [MemoryChunk(data, *cut) for cut in pairwise(bounds.tolist())]
        return Outline(shards, bounds, data.offsets, data.weights, data.names, bounds[:0])

    def place(self, step: int) -> str:
        return self.data.place(step)

    def slice(self, starts: Ints, stops: Ints) -> Sequences:
        return self.data.slice(starts, stops)
