"""Which states lie behind the data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from markovia import engine
from markovia.core.labels import Labels
from markovia.core.types import Array, Data, Floats, Ints, Label
from markovia.data import Sequences
from markovia.hmm.parts import Parts
from markovia.inference import encoding
from markovia.inference.encoding import EncodedData, ending_in, sequences_for
from markovia.out_of_core import queries


class Segment(NamedTuple):
    """A stay in one state. Steps count from the beginning of the sequence."""

    sequence: Label
    """Its name, or else its number."""
    state: Label
    start: int
    stop: int
    """The step after the last."""
    length: int


@dataclass(frozen=True, eq=False, repr=False)
class Decoded:
    """What `Path` and `PathList` share. The arrays of a list have a first axis for its paths."""

    indices: Ints
    """(steps,) positions among the model's states."""
    log_probabilities: Floats
    """(sequences,) log P(observations, path)."""
    labels: Labels = field(repr=False)
    data: Sequences = field(repr=False)

    @cached_property
    def states(self) -> Array:
        """(steps,) state labels."""
        return self.labels.take(self.indices)


class Path(Decoded):
    """A state for every step, in the order of the rows that came in."""

    @property
    def log_probability(self) -> float:
        """log P(observations, path), over all the sequences."""
        return float(self.log_probabilities.sum())

    def segments(self) -> list[Segment]:
        """The stays in order, sequence by sequence. `pandas.DataFrame` takes the list as it is.

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.decode(["dry", "soggy", "soggy", "soggy"]).segments()[0]
        Segment(sequence=0, state='sunny', start=0, stop=1, length=1)
        """
        indices, offsets = self.data.from_source_order(self.indices), self.data.offsets
        bounds = np.union1d(offsets, np.flatnonzero(indices[1:] != indices[:-1]) + 1)
        owners = self.data.sequence_at(bounds[:-1])
        names = owners if self.data.names is None else self.data.names[owners]
        starts, lengths = bounds[:-1] - offsets[owners], np.diff(bounds)
        columns = names, self.labels.take(indices[bounds[:-1]]), starts, starts + lengths, lengths
        return list(map(Segment, *(column.tolist() for column in columns)))

    def __repr__(self) -> str:
        return f"Path(states={self.states!r}, log_probability={self.log_probability!r})"


class Decoding(Parts):
    """Viterbi's algorithm, the filter and the posterior.

    For data that the model cannot produce, each raises an error that names the step.
    `final_state` is a state in which every sequence is known to end.
    """

    def decode(self, data: Data, *, final_state: Label = None, unknown: str = "error") -> Path:
        """The most probable path. Of equally good states, the first is taken.

        With `final_state`, it is the most probable of those on which each sequence ends there.

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.decode(["dry", "damp", "soggy"]).states.tolist()
        ['sunny', 'cloudy', 'rainy']
        >>> seaweed.decode(["dry", "damp", "soggy"], final_state="cloudy").states.tolist()
        ['sunny', 'sunny', 'cloudy']
        """
        if (data := ending_in(self, data, final_state)).n_steps > encoding.MAX_ENCODED_STEPS:
            return Path(*queries.windowed_path(self, data, unknown), self.states, data)
        with EncodedData(self, data, unknown) as observed:
            slots, totals = engine.viterbi(observed.trellis(self))
        indices = self.operator.states_of(slots)
        return Path(observed.data.to_source_order(indices), totals, self.states, observed.data)

    def filter(self, data: Data, *, unknown: str = "error") -> Floats:
        """(steps, states) each state's probability, given the observations up to that step.

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.filter(["dry", "soggy"]).round(2)
        array([[0.88, 0.1 , 0.02],
               [0.12, 0.44, 0.45]])
        """
        return self._probabilities(data, unknown, look_ahead=False)

    def posterior(self, data: Data, *, final_state: Label = None, unknown: str = "error") -> Floats:
        """(steps, states) each state's probability, given the whole of its sequence.

        >>> from markovia.examples.textbook import seaweed
        >>> seaweed.posterior(["dry", "soggy"]).round(2)
        array([[0.79, 0.17, 0.03],
               [0.12, 0.44, 0.45]])
        """
        return self._probabilities(ending_in(self, data, final_state), unknown, look_ahead=True)

    def _probabilities(self, data: Data, unknown: str, look_ahead: bool) -> Floats:
        if (data := sequences_for(self, data)).n_steps > encoding.MAX_ENCODED_STEPS:
            return queries.windowed_probabilities(self, data, unknown, look_ahead)
        with EncodedData(self, data, unknown) as observed:
            found = engine.posterior(observed.trellis(self), look_ahead)
        return observed.data.to_source_order(found)
