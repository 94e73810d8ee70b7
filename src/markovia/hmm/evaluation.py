"""Evaluation: the likelihood, and all that forward-backward gives (Rabiner, 1989, section III)."""

from itertools import pairwise
from typing import Any

import numpy as np

from markovia import engine
from markovia.chain.matrices import require_dense_size, sparse
from markovia.core.statistics import add
from markovia.core.types import Data, Floats, Label
from markovia.data import Sequences
from markovia.inference import encoding
from markovia.inference.encoding import EncodedData, with_final_state
from markovia.inference.model import Model
from markovia.out_of_core import inference
from markovia.out_of_core.chunks import Chunks, MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages
from markovia.transitions.matrix import SparseMatrix

CHUNK_STEPS = 1 << 20
"""The most steps that are scored at a time, so that memory does not follow the length."""


def log_likelihoods(model: Model, data: Data, final_state: Label, unknown: str) -> Floats:
    """(sequences,) by the forward algorithm."""
    if not isinstance(data, Chunks) or final_state is not None:
        data = with_final_state(model, data, final_state)
        size = min(max((CHUNK_STEPS << 7) // model.expanded.n_expanded, 1024), CHUNK_STEPS)
        if data.n_steps <= size:
            return engine.log_likelihoods(EncodedData(model, data, unknown).trellis(model))
        data = MemoryChunks(data, size)
    data = data.with_default_step(model.step)
    return inference.log_likelihoods(BoundaryMessages(data, model, unknown))


def log_forward(model: Model, data: Sequences, unknown: str) -> Floats:
    """(steps, states) log α."""
    trellis = (encoded := EncodedData(model, data, unknown)).trellis(model)
    return encoded.to_source_order(trellis.by_state(_log_alpha(trellis), 1, np.logaddexp))


def log_backward(model: Model, data: Sequences, unknown: str) -> Floats:
    """(steps, states) log β. That of a state averages its expanded states' by the filter."""
    trellis = (encoded := EncodedData(model, data, unknown)).trellis(model)
    beta, constants = engine.log_messages(trellis, backward=True)
    if trellis.state_of is not None:
        alpha = _log_alpha(trellis)
        reached, joint = (trellis.by_state(logs, 1, np.logaddexp) for logs in (alpha, alpha + beta))
        beta = joint - np.where(reached > -np.inf, reached, 0)
    beta += constants[:, None]
    return encoded.to_source_order(beta)


def state_probabilities(model: Model, data: Sequences, unknown: str, smooth: bool) -> Floats:
    """(steps, states) the posterior γ, or without `smooth` the filter."""
    if data.n_steps > encoding.MAX_ENCODED_STEPS:
        return inference.probabilities_in_chunks(model, data, unknown, smooth)
    with EncodedData(model, data, unknown) as encoded:
        return encoded.to_source_order(engine.posterior(encoded.trellis(model), smooth))


def expected_transitions(model: Model, data: Sequences, by_sequence: bool, unknown: str) -> Any:
    """([sequences,] states, states) the sum of ξ over the steps."""
    n_states, operator = model.n_states, model.expanded
    if by_sequence:
        require_dense_size(data.n_sequences, n_states**2, "a matrix for each sequence")
    with EncodedData(model, data, unknown) as encoded:
        trellis, weights = encoded.trellis(model), None if by_sequence else data.weights
        counts = engine.expected_counts(trellis, weights, by_sequence=by_sequence)
        engine.require_possible(trellis, counts.log_likelihoods)
    graph, by_edge = trellis.transitions.graph, add(counts.transitions, counts.in_long_gaps)
    if by_sequence and encoded.long_gaps is not None:
        for index, (start, stop) in enumerate(pairwise(encoded.offsets)):
            if encoded.long_gaps.levels[start:stop].any():
                alone = encoded.slice(start, stop).trellis(model)
                by_edge[index] += engine.expected_counts(alone).in_long_gaps
    sources, targets = operator.states_of(graph.sources), operator.states_of(graph.targets)
    if not by_sequence and isinstance(model.operator, SparseMatrix):
        return sparse((by_edge, (sources, targets)), (n_states, n_states))
    matrices = np.zeros((*by_edge.shape[:-1], n_states, n_states))
    np.add.at(matrices.T, (targets, sources), by_edge.T)
    return matrices


def _log_alpha(trellis: engine.Trellis) -> Floats:
    logs, constants = engine.log_messages(trellis)
    logs += constants[:, None]
    return engine.add_log_emissions(trellis, logs)
