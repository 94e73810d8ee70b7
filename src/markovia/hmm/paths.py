"""The results of decoding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Ints, Label
from markovia.data import Sequences
from markovia.data.results import frame_by_step
from markovia.data.time.future import as_shown, in_zone


class Segment(NamedTuple):
    """Consecutive steps in one state. `start` and `stop` count the rows of the sequence."""

    sequence: Label
    """Its name, or else its number."""
    state: Label
    start: int
    stop: int
    """The row after the last."""
    length: int


class TimedSegment(NamedTuple):
    """A `Segment` with the times of its first and last rows."""

    sequence: Label
    state: Label
    start: int
    stop: int
    length: int
    first_time: Any
    last_time: Any


@dataclass(frozen=True, init=False, eq=False, repr=False)
class _Decoded:
    indices: Ints
    """(steps,) positions among the model's states."""
    log_probabilities: Floats
    """(sequences,) log P(observations, path)."""
    labels: Labels
    data: Sequences

    def __init__(
        self, indices: Ints, log_probabilities: Floats, labels: Labels, data: Sequences
    ) -> None:
        own = self.__dict__  # Three times as fast as the constructor of a frozen dataclass.
        own["indices"], own["log_probabilities"] = indices, log_probabilities
        own["labels"], own["data"] = labels, data

    @cached_property
    def states(self) -> Array:
        """(steps,) state labels."""
        return self.labels.take(self.indices)


class Path(_Decoded):
    """A state for every step, in the order of the rows that came in.

    >>> from markovia.examples.textbook import seaweed
    >>> path = seaweed.decode(["dry", "soggy", "soggy", "soggy"])
    >>> path.indices, path.segments()[0]
    (array([0, 1, 2, 2]), Segment(sequence=0, state='sunny', start=0, stop=1, length=1))
    """

    @property
    def log_probability(self) -> float:
        """log P(observations, path), over all the sequences."""
        return float(self.log_probabilities.sum())

    def to_frame(self) -> Any:
        """A pandas frame with the column "state", under the index or the times of the data."""
        return frame_by_step(self.data, {"state": self.states})

    @overload
    def segments(self, *, times: Literal[False] = False) -> list[Segment]: ...
    @overload
    def segments(self, *, times: Literal[True]) -> list[TimedSegment]: ...
    def segments(self, *, times: bool = False) -> list[Any]:
        """The sojourns in order, sequence by sequence. `pandas.DataFrame` takes the list.

        A segment ends at a gap in the times. With `times`, each has a `first_time` and `last_time`.
        """
        indices, offsets = self.data.from_source_order(self.indices), self.data.offsets
        begins = indices[1:] != indices[:-1]
        if self.data.gaps is not None:
            begins |= self.data.gaps[1:] > 0
        bounds = np.union1d(offsets, np.flatnonzero(begins) + 1)
        sequence_of = self.data.sequence_at(bounds[:-1])
        names = sequence_of if self.data.names is None else self.data.names[sequence_of]
        starts, lengths = bounds[:-1] - offsets[sequence_of], np.diff(bounds)
        columns = names, self.labels.take(indices[bounds[:-1]]), starts, starts + lengths, lengths
        cells = [column.tolist() for column in columns]
        if not times:
            return list(map(Segment, *cells))
        if self.data.times is None:
            raise ValueError("the data has no times; give it sort_by=, times= or a time index")
        ends = as_shown(self.data.times, self.data.step)[np.append(bounds[:-1], bounds[1:] - 1)]
        return list(
            map(TimedSegment, *cells, *in_zone(ends, self.data.time_zone).reshape(2, -1).tolist())
        )

    def __repr__(self) -> str:
        return f"Path(states={self.states!r}, log_probability={self.log_probability!r})"


class PathList(_Decoded):
    """Several paths through the same data. Indexing or iterating gives each as a `Path`.

    `states` and `indices` are (paths, steps), and `log_probabilities` (paths, sequences).

    >>> from markovia.examples.textbook import urns
    >>> np.exp(urns.best_paths(["red", "white", "red"], 2).log_probabilities).ravel()
    array([0.0147 , 0.01008])
    """

    def to_frame(self) -> Any:
        """As `Path.to_frame`, with the columns "path_0", "path_1", ..."""
        return frame_by_step(self.data, {f"path_{at}": x for at, x in enumerate(self.states)})

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, at: Any) -> Any:
        kind = PathList if isinstance(at, slice) else Path
        return kind(self.indices[at], self.log_probabilities[at], self.labels, self.data)

    def __iter__(self) -> Iterator[Path]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"PathList(states={self.states!r}, log_probabilities={self.log_probabilities!r})"
