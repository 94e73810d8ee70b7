"""Where expected statistics come from. They add, so EM never learns where the data lies."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from markovia import engine
from markovia.core.labels import MISSING, is_missing
from markovia.core.logs import weighted_sum
from markovia.core.statistics import Statistics
from markovia.core.types import Floats, Ints
from markovia.data import Sequences
from markovia.data.snapshots import checksum, snapshot
from markovia.emissions.base import counting
from markovia.engine.cpu.forward import require_possible
from markovia.inference import encoding
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model

SLICE_LENGTH = 250
"""The steps that a sample takes together from a long sequence."""
SURVEY = 500_000
"""Data with no more steps is looked at whole, to tell the model's shape."""


class SufficientStatistics(NamedTuple):
    """What an E step finds."""

    log_likelihood: float
    start: Floats
    """(states,) how many sequences each state opens."""
    transitions: Statistics
    emissions: Statistics
    """The sum of `Emissions.summarise`."""


class Source:
    """Data to learn from. Every model that one source sees has the same shape."""

    pieces: Any
    """The data, unless it is `MemorySource`."""

    def survey(self) -> Sequences:
        """Data from which a model's shape can be told: it holds every symbol and known state."""
        raise NotImplementedError

    def sample(
        self, steps: int, rng: np.random.Generator, in_order: bool = False, including: Any = ()
    ) -> Sequences | None:
        """About so many steps from all over the data; None if `survey` is all, and no larger.

        `in_order` is for a model that a stretch from the middle of a sequence would not suit.
        The stretches that hold the steps in `including` are added.
        """
        raise NotImplementedError

    def is_labelled(self) -> bool:
        """Whether every state is known."""
        raise NotImplementedError

    def e_step(self, model: Model, best_path: bool = False) -> SufficientStatistics:
        """The E step; or the counts along Viterbi's path, and that path's log probability."""
        raise NotImplementedError

    def score(self, model: Model) -> float:
        """The log-likelihood alone."""
        raise NotImplementedError

    def n_observations(self, model: Model) -> float:
        """The steps that are not missing, by weight."""
        raise NotImplementedError

    def require_possible(self, model: Model) -> None:
        """Raise the error that says where the data is impossible, if it is."""
        raise NotImplementedError

    def require_unchanged(self) -> None:
        """Raise an error if the caller has since written into the data."""


class MemorySource(Source):
    """`Sequences`, encoded when the first model comes."""

    def __init__(self, data: Sequences) -> None:
        # A fit outlives the call, and kernels index by codes that are checked only once.
        is_long = data.n_steps > encoding.MAX_ENCODED_STEPS
        self.data: Sequences = data if is_long else snapshot(data)
        self._checksum: int | None = checksum(data) if is_long else None
        self._observed: EncodedData | None = None

    def require_unchanged(self) -> None:
        if self._checksum is not None and self._checksum != checksum(self.data):
            raise ValueError("the data has changed since the fit, and was too long to be copied")

    def observed(self, model: Model) -> EncodedData:
        if self._observed is None:
            self._observed = EncodedData(model, self.data)
        return self._observed

    def survey(self) -> Sequences:
        return self.data

    def sample(
        self, steps: int, rng: np.random.Generator, in_order: bool = False, including: Any = ()
    ) -> Sequences | None:
        data = self.data
        if data.n_steps <= steps or (in_order and data.lengths.max() > steps // 16):
            return None
        return data.slice(*random_slices(data.offsets, steps, rng, including))

    def is_labelled(self) -> bool:
        known = self.data.known_states
        return known is not None and not is_missing(known).any()

    def e_step(self, model: Model, best_path: bool = False) -> SufficientStatistics:
        observed = self.observed(model)
        if best_path:
            with observed:
                slots, _ = engine.viterbi(observed.trellis(model))
            owners = model.operator.state_of
            observed = observed.revealing(slots if owners is None else owners[slots])
        return expected(model, observed, observed.trellis(model))

    def score(self, model: Model) -> float:
        totals = engine.log_likelihoods(self.observed(model).trellis(model))
        return weighted_sum(totals, self.data.weights)

    def n_observations(self, model: Model) -> float:
        return n_observations(model, self.observed(model))

    def require_possible(self, model: Model) -> None:
        with self.observed(model) as observed:
            trellis = observed.trellis(model)
            require_possible(trellis, engine.log_likelihoods(trellis))


def random_slices(
    offsets: Ints, steps: int, rng: np.random.Generator, including: Any = ()
) -> tuple[Ints, Ints]:
    """Where stretches start and stop that hold about so many steps, evenly spread."""
    # Short sequences stay whole, since their first and last steps may be special.
    lengths = np.diff(offsets)
    cuts = np.where(lengths > steps // 16, -(-lengths // SLICE_LENGTH), 1)
    ends = cuts.cumsum()
    count = max(int(ends[-1]) * steps // int(offsets[-1]), 1)
    chosen = ((np.arange(count) + rng.random(count)) * ends[-1] / count).astype(np.int64)
    added = np.asarray(including, np.int64)
    own = offsets.searchsorted(added, "right") - 1
    ranks = ((added - offsets[own] + 1) * cuts[own] - 1) // lengths[own]
    chosen = np.union1d(chosen, ends[own] - cuts[own] + ranks)
    owners = ends.searchsorted(chosen, "right")
    rank = chosen - ends[owners] + cuts[owners]
    first, last = (offsets[owners] + (rank + at) * lengths[owners] // cuts[owners] for at in (0, 1))
    return first, last


def expected(
    model: Model, observed: EncodedData, trellis: engine.Trellis, gain: float | None = None
) -> SufficientStatistics:
    """The E step on one piece. If its last sequence goes on, `gain` is its part of the score."""
    emissions, operator, weights = model.emissions, model.operator, observed.data.weights

    def summarise(rows: Ints, counts: Floats) -> Statistics:
        return emissions.summarise(observed.values_at(rows), counts, observed.complete)

    by_row = partial(operator.statistics, observed.design)
    totals, start, moves, states = engine.expected_counts(trellis, weights, summarise, by_row)
    if observed.coded is not None:
        states = emissions.summarise(counting(observed.coded[1]), states[1:], True)
    if operator.state_of is not None:
        start = np.bincount(operator.state_of, start).astype(np.float64)
    if gain is not None:
        totals[-1] = gain
    return SufficientStatistics(weighted_sum(totals, weights), start, moves, states)


def n_observations(model: Model, observed: EncodedData, repeats: bool = False) -> float:
    """The rows of one piece that are not missing, by weight; less the first, if it `repeats`."""
    if observed.coded is not None:
        seen = observed.coded[0] != MISSING
    elif observed.complete:
        seen = np.ones(len(observed.values), bool)
    else:
        seen = ~model.emissions.missing_rows(observed.values)
    seen[0] &= not repeats
    if observed.data.weights is None:
        return float(np.count_nonzero(seen))
    return float(np.add.reduceat(seen, observed.offsets[:-1], dtype=float) @ observed.data.weights)


def surveyed(source: Source, model: Model) -> EncodedData:
    """The survey of a source, encoded; of very long data, a sample."""
    if type(source) is MemorySource:
        return source.observed(model)
    return EncodedData(model, source.sample(SURVEY, np.random.default_rng(0)) or source.survey())
