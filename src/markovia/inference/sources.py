"""The data as EM sees it: something that gives an E step, whether in memory, files or a cluster."""

from typing import Any

import numpy as np

from markovia import engine
from markovia.core.labels import MISSING, is_missing
from markovia.core.logs import weighted_sum
from markovia.core.types import Ints
from markovia.data import Sequences
from markovia.data.copies import checksum, snapshot
from markovia.inference import encoding
from markovia.inference.e_step import SufficientStatistics, e_step
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model

SLICE_LENGTH = 250
"""The consecutive steps that a sample takes from a long sequence."""
COVERING_STEPS = 500_000
"""Data with no more steps is looked at whole, to tell the model's shape."""


class Source:
    """Data to learn from. Every model that one source sees has the same shape."""

    chunks: Any
    """The data, unless it is `MemorySource`."""

    def covering_sample(self) -> Sequences:
        """Data from which a model's shape can be told: it holds every symbol and known state."""
        raise NotImplementedError

    def sample(
        self, steps: int, rng: np.random.Generator, in_order: bool = False, including: Any = ()
    ) -> Sequences | None:
        """About so many steps from all over the data; None if it has no more than that.

        `in_order` is for a model that a slice from the middle of a sequence would not suit.
        The slices that hold the steps in `including` are added.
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
        self._encoded: EncodedData | None = None

    def require_unchanged(self) -> None:
        if self._checksum is not None and self._checksum != checksum(self.data):
            raise ValueError("the data has changed since the fit, and was too long to be copied")

    def encoded(self, model: Model) -> EncodedData:
        if self._encoded is None:
            self._encoded = EncodedData(model, self.data)
        return self._encoded

    def covering_sample(self) -> Sequences:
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
        encoded = self.encoded(model)
        if best_path:
            with encoded:
                path, _ = engine.viterbi(encoded.trellis(model))
            encoded = encoded.with_known_states(model.expanded.states_of(path))
        return e_step(model, encoded, encoded.trellis(model))

    def score(self, model: Model) -> float:
        by_sequence = engine.log_likelihoods(self.encoded(model).trellis(model))
        return weighted_sum(by_sequence, self.data.weights)

    def n_observations(self, model: Model) -> float:
        return n_observations(model, self.encoded(model))

    def require_possible(self, model: Model) -> None:
        with self.encoded(model) as encoded:
            trellis = encoded.trellis(model)
            engine.require_possible(trellis, engine.log_likelihoods(trellis))


def random_slices(
    offsets: Ints, steps: int, rng: np.random.Generator, including: Any = ()
) -> tuple[Ints, Ints]:
    """The starts and stops of slices with about so many steps in all: a stratified sample."""
    # Short sequences stay whole, since their first and last steps may be special.
    lengths = np.diff(offsets)
    cuts = np.where(lengths > steps // 16, -(-lengths // SLICE_LENGTH), 1)
    ends = cuts.cumsum()
    count = max(int(ends[-1]) * steps // int(offsets[-1]), 1)
    chosen = ((np.arange(count) + rng.random(count)) * ends[-1] / count).astype(np.int64)
    added = np.asarray(including, np.int64)
    added_to = offsets.searchsorted(added, "right") - 1
    ranks = ((added - offsets[added_to] + 1) * cuts[added_to] - 1) // lengths[added_to]
    chosen = np.union1d(chosen, ends[added_to] - cuts[added_to] + ranks)
    sequence_of = ends.searchsorted(chosen, "right")
    rank = chosen - ends[sequence_of] + cuts[sequence_of]
    first, last = (
        offsets[sequence_of] + (rank + at) * lengths[sequence_of] // cuts[sequence_of]
        for at in (0, 1)
    )
    return first, last


def n_observations(model: Model, encoded: EncodedData, repeats: bool = False) -> float:
    """The rows of one chunk that are not missing, by weight; less the first, if it `repeats`."""
    if encoded.coded is not None:
        seen = encoded.coded[0] != MISSING
    elif encoded.no_missing:
        seen = np.ones(len(encoded.values), bool)
    else:
        seen = ~model.emissions.missing_rows(encoded.values)
    seen[0] &= not repeats
    if encoded.data.weights is None:
        return float(np.count_nonzero(seen))
    return float(np.add.reduceat(seen, encoded.offsets[:-1], dtype=float) @ encoded.data.weights)


def encoded_sample(source: Source, model: Model) -> EncodedData:
    """All the data of a source, encoded; of very long data, a sample."""
    if isinstance(source, MemorySource):
        return source.encoded(model)
    return EncodedData(
        model,
        source.sample(COVERING_STEPS, np.random.default_rng(0)) or source.covering_sample(),
    )
