"""Inference on chunked data: likelihoods, state probabilities and paths, equal to the whole's.

Each function settles the boundary messages, and then runs the engine on one chunk at a time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markovia import engine
from markovia.core import progress
from markovia.core.errors import ImpossibleDataError
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model
from markovia.out_of_core.chunks import MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages, Message, outgoing

CHUNK_STEPS = 1 << 21
"""The steps in a chunk of data that is in memory."""
MAX_PROBABILITIES = 1 << 22
"""The most state probabilities in such a chunk."""


@progress.shown("Scoring")
def log_likelihoods(messages: BoundaryMessages) -> Floats:
    """(sequences,) the log-likelihood of each."""
    messages.propagate()
    chunks, logs = messages.chunks, np.zeros(messages.chunks.n_sequences)
    first = chunks.sequence_at(chunks.index.bounds)
    # A chunk in which no sequence ends contributes only its gain, which is known already.
    ending = [at for at in range(chunks.n_chunks) if first[at] != first[at + 1]]
    scores = messages.each(_score, {at: (messages.alpha_in(at),) for at in ending})
    for at, score in zip(ending, scores, strict=True):
        logs[first[at] : first[at + 1]] += score[: first[at + 1] - first[at]]
    for at in np.flatnonzero(chunks.continues).tolist():
        logs[first[at]] += messages.log_scale(at - 1)
    return logs


def _score(model: Model, encoded: EncodedData, alpha_in: Message) -> Floats:
    return engine.log_likelihoods(encoded.trellis(model, alpha_in))


def require_all_possible(messages: BoundaryMessages) -> None:
    """Raise the error that names the first impossible step, given settled messages."""
    for at in range(messages.chunks.n_chunks):
        list(messages.each(_require_possible, {at: (messages.alpha_in(at),)}))


def propagate_or_raise(messages: BoundaryMessages, smooth: bool, max_plus: bool = False) -> None:
    """Settle, and raise that error if a message is 0. Each chunk raises its own otherwise."""
    messages.propagate(smooth, max_plus)
    if any(sent.message.max() == -np.inf for sent in messages.sent.values()):
        require_all_possible(messages)


def _require_possible(model: Model, encoded: EncodedData, alpha_in: Message) -> None:
    trellis = encoded.trellis(model, alpha_in)
    engine.require_possible(trellis, engine.log_likelihoods(trellis))


def probabilities(messages: BoundaryMessages, smooth: bool) -> Iterator[tuple[int, Floats]]:
    """Each chunk's index and its (steps, states) filter, or with `smooth` its posterior."""
    propagate_or_raise(messages, smooth)
    chunks = messages.chunks
    for first in range(0, chunks.n_chunks, chunks.runner.n_workers):
        group = range(first, min(first + chunks.runner.n_workers, chunks.n_chunks))
        arguments = {at: (messages.alpha_in(at), messages.beta_in(at), smooth) for at in group}
        try:
            yield from zip(group, messages.each(_probabilities, arguments), strict=True)
        except ImpossibleDataError:  # A chunk also fails if only a later one is impossible.
            require_all_possible(messages)
            raise


def _probabilities(
    model: Model, encoded: EncodedData, alpha_in: Message, beta_in: Message, smooth: bool
) -> Floats:
    posterior = engine.posterior(encoded.trellis(model, alpha_in, beta_in), smooth)
    return encoded.for_given_rows(posterior)[alpha_in is not None :]


def viterbi(messages: BoundaryMessages, log_probabilities: Floats) -> Iterator[tuple[int, Ints]]:
    """Each chunk's index and its states on the Viterbi path, traced back from the last chunk.

    Each sequence's log P(observations, path) is added to `log_probabilities` (sequences,).
    """
    propagate_or_raise(messages, smooth=False, max_plus=True)
    chunks, end = messages.chunks, None
    for at in reversed(range(chunks.n_chunks)):
        ((path, logs),) = messages.each(_given_path, {at: (messages.alpha_in(at), end)})
        if (gain := messages.log_scale(at)) is not None:
            logs[-1] = gain
        first = chunks.sequence_at(chunks.index.bounds[at])
        log_probabilities[first : first + len(logs)] += logs
        end = int(path[0]) if chunks.continues[at] else None
        yield at, messages.model.expanded.states_of(path[end is not None :])


def trace_back(
    model: Model, encoded: EncodedData, alpha_in: Message, end: int | None
) -> tuple[Ints, Floats]:
    """Viterbi on one chunk, with any repeated row. The path must finish in `end`, if given."""
    return engine.viterbi(encoded.trellis(model, alpha_in, only_state(model, end)))


def _given_path(model: Model, encoded: EncodedData, *ends: Any) -> tuple[Ints, Floats]:
    path, log_probabilities = trace_back(model, encoded, *ends)
    return encoded.for_given_rows(path), log_probabilities


def only_state(model: Model, state: int | None) -> Message:
    """The log message that allows only this expanded state."""
    if state is None:
        return None
    return np.where(np.arange(model.expanded.n_expanded) == state, 0, -np.inf)


def posterior_viterbi(messages: BoundaryMessages) -> Iterator[tuple[int, Ints, Floats]]:
    """Each chunk's index, its states on the posterior-Viterbi path, and its posterior; last first.

    It is Viterbi on the `accuracy_trellis`, which has max-plus boundary messages of its own.
    """
    propagate_or_raise(messages, smooth=True)
    chunks, arguments, accuracies, end = messages.chunks, {}, None, None
    for at in range(chunks.n_chunks):
        arguments[at] = messages.alpha_in(at), messages.beta_in(at), accuracies
        accuracies = None
        if chunks.continues[at + 1]:
            (accuracies,) = messages.each(_accuracy_message, {at: arguments[at]})
    for at in reversed(arguments):
        ((path, posterior),) = messages.each(_most_accurate_path, {at: (end, *arguments[at])})
        end = int(path[0]) if chunks.continues[at] else None
        new = slice(end is not None, None)
        yield at, messages.model.expanded.states_of(path[new]), posterior[new]


def _chunk_accuracy(
    model: Model, encoded: EncodedData, end: int | None, *incoming: Message
) -> tuple[engine.Trellis, Floats]:
    """A chunk's accuracy trellis, and its posterior."""
    alpha_in, beta_in, accuracies = incoming
    posterior = engine.posterior(encoded.trellis(model, alpha_in, beta_in))
    trellis = encoded.trellis(model, alpha_in, only_state(model, end))
    trellis = engine.accuracy_trellis(trellis, posterior)
    if accuracies is not None:
        trellis.log_start[0] = accuracies
    return trellis, posterior


def _accuracy_message(model: Model, encoded: EncodedData, *incoming: Message) -> Floats:
    return outgoing(_chunk_accuracy(model, encoded, None, *incoming)[0], max_plus=True).message


def _most_accurate_path(model: Model, encoded: EncodedData, *ends: Any) -> tuple[Ints, Floats]:
    trellis, posterior = _chunk_accuracy(model, encoded, *ends)
    return encoded.for_given_rows(engine.viterbi(trellis)[0]), encoded.for_given_rows(posterior)


def viterbi_in_chunks(model: Model, data: Sequences, unknown: str) -> tuple[Ints, Floats]:
    """The Viterbi path of long data in memory, and each sequence's log P(observations, path)."""
    chunks, logs = MemoryChunks(data, CHUNK_STEPS), np.zeros(data.n_sequences)
    paths = viterbi(BoundaryMessages(chunks, model, unknown), logs)
    return _in_source_order(np.empty(data.n_steps, np.int64), paths, chunks), logs


def probabilities_in_chunks(model: Model, data: Sequences, unknown: str, smooth: bool) -> Floats:
    """(steps, states) the filter or the posterior of long data in memory."""
    chunks = MemoryChunks(data, max(MAX_PROBABILITIES // model.n_states, 1024))
    by_chunk = probabilities(BoundaryMessages(chunks, model, unknown), smooth)
    return _in_source_order(np.empty((data.n_steps, model.n_states)), by_chunk, chunks)


def _in_source_order(
    out: Array, by_chunk: Iterator[tuple[int, Array]], chunks: MemoryChunks
) -> Array:
    rows = chunks.data.source_rows
    for at, values in by_chunk:
        steps = slice(*chunks.index.bounds[at : at + 2])
        out[steps if rows is None else rows[steps]] = values
    return out
