"""The E step on chunked data: each chunk's expected sufficient statistics, summed."""

from functools import cached_property, reduce
from typing import Any, cast

import numpy as np

from markovia.core.identifiers import MAX_IDENTIFIERS, refuse_identifiers
from markovia.core.logs import weighted_sum
from markovia.core.statistics import add
from markovia.data import Sequences
from markovia.data.sequences import with_ordered_times
from markovia.data.time.steps import ROW
from markovia.inference import encoding, sources
from markovia.inference.e_step import SufficientStatistics, e_step
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model
from markovia.inference.sources import COVERING_STEPS, MemorySource, Source
from markovia.out_of_core import inference
from markovia.out_of_core.chunks import Chunks, MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages, Message, outgoing


def source_for(data: Sequences | Chunks, client: Any = None, step: str | None = None) -> Source:
    """The source that suits the data, on a Dask cluster if there is a client.

    A scan takes the `step` of an initial model, unless it states its own.
    """
    if client is not None:
        from markovia.out_of_core.cluster import on_cluster

        data = on_cluster(data, client)
    if isinstance(data, Sequences):
        if data.n_steps <= encoding.MAX_ENCODED_STEPS:
            return MemorySource(data)
        data = MemoryChunks(data, inference.CHUNK_STEPS)
    if isinstance(data, MemoryChunks):
        return _ChunkedMemorySource(data)
    return _ChunkedSource(data.with_default_step(step))


class _ChunkedSource(Source):
    """Only the model, the boundary messages and the statistics pass to and from a chunk."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks: Chunks = chunks
        self._cache: str | None = chunks.runner.new_cache(self)

    def covering_sample(self) -> Sequences:
        return self._covering_sample

    @cached_property
    def _covering_sample(self) -> Sequences:
        sample, head = self._covering_slices(), getattr(self.chunks, "head", None)
        declared = (
            {key: x for key, x in head.data.levels.items() if key[0] == "covariates"}
            if head
            else {}
        )
        return sample.replace(levels=declared | dict(sample.levels)) if declared else sample

    def _covering_slices(self) -> Sequences:
        chunks, offsets = self.chunks, self.chunks.index.offsets
        if chunks.n_steps <= COVERING_STEPS:
            return chunks.slice(offsets[:-1], offsets[1:])
        if len(covering := chunks.index.covering_steps) > MAX_IDENTIFIERS:
            first = chunks.slice(covering[:1], covering[:1] + 1).values
            if first.size == 1 and isinstance(first.item(), str):
                refuse_identifiers(len(covering), chunks.n_steps, "symbols")
        rng = np.random.default_rng(0)
        starts, stops = sources.random_slices(offsets, COVERING_STEPS // 2, rng)
        # Each covering step comes with the one before, to show its transition. The end of the
        # longest sequence is added as one long slice, to show the sojourn times.
        ends = np.append(covering + 1, offsets[chunks.lengths.argmax() + 1])
        lengths = np.append(np.full(len(ends) - 1, 2), COVERING_STEPS // 10)
        begins = np.maximum(ends - lengths, offsets[chunks.sequence_at(ends - 1)])
        sample = chunks.slice(np.append(starts, begins), np.append(stops, ends))
        return sample.replace(n_sampled=int((stops - starts).sum()))

    def sample(
        self, steps: int, rng: np.random.Generator, in_order: bool = False, including: Any = ()
    ) -> Sequences | None:
        chunks = self.chunks
        is_long = in_order and chunks.lengths.max() > steps // 16
        if chunks.n_steps <= min(COVERING_STEPS, COVERING_STEPS if is_long else steps):
            return None
        starts, stops = sources.random_slices(chunks.index.offsets, steps, rng, including)
        sample = chunks.slice(starts, stops)
        if not is_long:
            return sample
        # Each sequence's slices are joined, so that the sample runs from its start to its end.
        # Their times would make a gap of all that lies between them.
        sample = sample if sample.step == ROW else with_ordered_times(sample, None, sample.step)
        _, firsts = np.unique(chunks.sequence_at(starts), return_index=True)
        offsets = np.append(sample.offsets[firsts], sample.n_steps)
        weights = None if sample.weights is None else sample.weights[firsts]
        return sample.replace(offsets=offsets, weights=weights, names=None, elapsed=None)

    def is_labelled(self) -> bool:
        if self.covering_sample().known_states is None:
            return False
        every_chunk = dict.fromkeys(range(self.chunks.n_chunks), ())
        return all(self.chunks.map(lambda c: MemorySource(c.load()).is_labelled(), every_chunk))

    def _messages(self, model: Model) -> BoundaryMessages:
        return BoundaryMessages(self.chunks, model, cache=self._cache)

    def e_step(self, model: Model, best_path: bool = False) -> SufficientStatistics:
        messages = self._messages(model)
        if best_path:
            return _viterbi_counts(messages)
        messages.propagate(smooth=True)
        arguments = {
            at: (messages.alpha_in(at), messages.beta_in(at), messages.log_scale(at))
            for at in range(self.chunks.n_chunks)
        }
        return cast(SufficientStatistics, reduce(add, messages.each(_e_step, arguments)))

    def score(self, model: Model) -> float:
        return weighted_sum(inference.log_likelihoods(self._messages(model)), self.chunks.weights)

    def n_observations(self, model: Model) -> float:
        repeats_a_row = dict(enumerate(zip(self.chunks.continues[:-1].tolist())))
        return float(sum(self._messages(model).each(sources.n_observations, repeats_a_row)))

    def require_possible(self, model: Model) -> None:
        messages = self._messages(model)
        messages.propagate()
        inference.require_all_possible(messages)


class _ChunkedMemorySource(_ChunkedSource, MemorySource):
    """Data in memory that is too long to encode at once, or that a cluster shares out."""

    def __init__(self, chunks: MemoryChunks) -> None:
        MemorySource.__init__(self, chunks.data)
        _ChunkedSource.__init__(self, chunks)
        if not chunks.runner.is_parallel:
            self._cache = None

    def covering_sample(self) -> Sequences:
        return self.data


def _e_step(
    model: Model, encoded: EncodedData, alpha_in: Message, beta_in: Message, log_scale: float | None
) -> SufficientStatistics:
    return e_step(model, encoded, encoded.trellis(model, alpha_in, beta_in), log_scale)


def _viterbi_counts(messages: BoundaryMessages) -> SufficientStatistics:
    """The statistics along the Viterbi path, for Viterbi training.

    A chunk needs the state in which its path ends, so each round goes one chunk further back from
    the end of every sequence.
    """
    inference.propagate_or_raise(messages, smooth=False, max_plus=True)
    continues = messages.chunks.continues
    ends: dict[int, int | None] = dict.fromkeys(np.flatnonzero(~continues[1:]).tolist())
    total: Any = None
    while ends:
        arguments = {at: (messages.alpha_in(at), end) for at, end in ends.items()}
        ends = {}
        results = messages.each(_chunk_viterbi_counts, arguments)
        for at, (statistics, first_state) in zip(arguments, results, strict=True):
            total = add(statistics, total)
            if continues[at]:
                ends[at - 1] = first_state
    return cast(SufficientStatistics, total)


def _chunk_viterbi_counts(
    model: Model, encoded: EncodedData, alpha_in: Message, end: int | None
) -> tuple[SufficientStatistics, int]:
    """The statistics along one chunk's part of the path, and the expanded state that begins it."""
    path, _ = inference.trace_back(model, encoded, alpha_in, end)
    encoded, first_state = encoded.with_known_states(model.expanded.states_of(path)), int(path[0])
    # With the states at both boundaries fixed, the chunks' log probabilities simply add.
    alpha_in = None if alpha_in is None else inference.only_state(model, first_state)
    trellis = encoded.trellis(model, alpha_in, inference.only_state(model, end))
    log_scale = None
    if end is not None:
        message, log_scale, _ = outgoing(trellis)
        log_scale += message[end]
    return e_step(model, encoded, trellis, log_scale), first_state
