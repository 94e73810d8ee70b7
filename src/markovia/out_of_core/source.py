"""Expected statistics of data in pieces: windows on memory, files, or the shards of a cluster."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

import markovia
from markovia.core.logs import weighted_sum
from markovia.core.statistics import add
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.inference import encoding
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model
from markovia.inference.sources import (
    SURVEY,
    MemorySource,
    Source,
    SufficientStatistics,
    expected,
    n_observations,
    random_slices,
)
from markovia.out_of_core import queries
from markovia.out_of_core.chunks import Chunks, MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages, carried


def source_for(data: Sequences | Chunks, client: Any = None) -> Source:
    """The source that suits the data, on a Dask cluster if there is a client."""
    if client is not None:
        data = markovia.on_cluster(data, client)
    if isinstance(data, Sequences):
        if data.n_steps <= encoding.MAX_ENCODED_STEPS:
            return MemorySource(data)
        data = MemoryChunks(data, queries.WINDOW)
    return ChunkedMemorySource(data) if isinstance(data, MemoryChunks) else ChunkedSource(data)


class ChunkedSource(Source):
    """Only a model, statistics and the messages at the cuts pass to and from a piece."""

    def __init__(self, pieces: Chunks) -> None:
        self.pieces = pieces
        self._token: str | None = pieces.runner.token(self)

    def survey(self) -> Sequences:
        return self._survey

    @cached_property
    def _survey(self) -> Sequences:
        pieces, offsets = self.pieces, self.pieces.outline.offsets
        if pieces.n_steps <= SURVEY:
            return pieces.slice(offsets[:-1], offsets[1:])
        starts, stops = random_slices(offsets, SURVEY // 2, np.random.default_rng(0))
        longest = pieces.lengths.argmax()
        ends = np.append(pieces.outline.witnesses + 1, offsets[longest + 1])
        # The last stretch is long, for the durations; the others reach back a step, for the moves.
        reaches = np.append(np.full(len(ends) - 1, 2), SURVEY // 10)
        begins = np.maximum(ends - reaches, offsets[pieces.sequence_at(ends - 1)])
        return pieces.slice(np.append(starts, begins), np.append(stops, ends))

    def sample(
        self, steps: int, rng: np.random.Generator, in_order: bool = False, including: Any = ()
    ) -> Sequences | None:
        pieces = self.pieces
        is_long = in_order and pieces.lengths.max() > steps // 16
        if pieces.n_steps <= min(SURVEY, SURVEY if is_long else steps):
            return None
        starts, stops = random_slices(pieces.outline.offsets, steps, rng, including)
        found = pieces.slice(starts, stops)
        if is_long:  # The stretches of a sequence are joined up, to pass through it quickly.
            _, firsts = np.unique(pieces.sequence_at(starts), return_index=True)
            found.offsets = np.append(found.offsets[firsts], found.n_steps)
            found.n_sequences, found.names, found.elapsed = len(firsts), None, None
            found.weights = None if found.weights is None else found.weights[firsts]
        return found

    def is_labelled(self) -> bool:
        return self.survey().known_states is not None and all(
            self.pieces.map(_is_labelled, dict.fromkeys(range(self.pieces.n_pieces), ()))
        )

    def _relay(self, model: Model) -> BoundaryMessages:
        return BoundaryMessages(self.pieces, model, token=self._token)

    def e_step(self, model: Model, best_path: bool = False) -> SufficientStatistics:
        relay, every = self._relay(model), range(self.pieces.n_pieces)
        if best_path:
            return _along_best_path(relay)
        relay.settle(look_ahead=True)
        arguments = {at: (relay.entry(at), relay.exit(at), relay.gain(at)) for at in every}
        totals: SufficientStatistics = reduce(add, relay.each(_expected, arguments))
        return totals

    def score(self, model: Model) -> float:
        return weighted_sum(queries.log_likelihoods(self._relay(model)), self.pieces.weights)

    def n_observations(self, model: Model) -> float:
        repeats = {at: (bool(each),) for at, each in enumerate(self.pieces.continues[:-1])}
        return float(sum(self._relay(model).each(n_observations, repeats)))

    def require_possible(self, model: Model) -> None:
        relay = self._relay(model)
        relay.settle()
        queries.require_all_possible(relay)


class ChunkedMemorySource(ChunkedSource, MemorySource):
    """Data in memory that is too long to encode at once, or that a cluster shares out."""

    def __init__(self, pieces: MemoryChunks) -> None:
        MemorySource.__init__(self, pieces.data)
        ChunkedSource.__init__(self, pieces)
        if not pieces.runner.is_parallel:
            self._token = None

    def survey(self) -> Sequences:
        return self.data


def _is_labelled(shard: Any) -> bool:
    return MemorySource(shard.rows()).is_labelled()


def _expected(
    model: Model,
    observed: EncodedData,
    entry: Floats | None,
    exit: Floats | None,
    gain: float | None,
) -> SufficientStatistics:
    return expected(model, observed, observed.trellis(model, entry, exit), gain)


def _along_best_path(relay: BoundaryMessages) -> SufficientStatistics:
    """A piece must wait to hear where the path ends, so they go in waves from each end."""
    relay.settle(best=True)
    pieces, parts = relay.pieces, list[SufficientStatistics]()
    queries.require_paths(relay)
    endings: dict[int, int | None] = dict.fromkeys(np.flatnonzero(~pieces.continues[1:]).tolist())
    while endings:
        arguments = {at: (relay.entry(at), ending) for at, ending in endings.items()}
        endings = {}
        for at, (own, first) in zip(arguments, relay.each(_counted, arguments), strict=True):
            parts = [reduce(add, parts, own)]
            if pieces.continues[at]:
                endings[at - 1] = first
    return parts[0]


def _counted(
    model: Model, observed: EncodedData, entry: Floats | None, ending: int | None
) -> tuple[SufficientStatistics, int]:
    """The counts along one piece's part of the path, and the slot in which that begins."""
    slots = queries.traced(model, observed, entry, ending).slots
    observed = observed.revealing(model.operator.states_of(slots))
    # With both ends pinned to a slot, the pieces' log probabilities simply add.
    entry = None if entry is None else queries.pinned(model, int(slots[0]))
    trellis = observed.trellis(model, entry, queries.pinned(model, ending))
    gain = None
    if ending is not None:
        message, gain, _ = carried(trellis)
        gain += message[ending]
    return expected(model, observed, trellis, gain), int(slots[0])
