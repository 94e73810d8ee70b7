"""Decoding: the paths of hidden states that best explain the data, or that are drawn given it."""

from dataclasses import replace

import numpy as np

from markovia import engine
from markovia.chain.matrices import require_dense_size
from markovia.core.checks import generator, whole_number
from markovia.core.types import Floats, Ints, Seed
from markovia.data import Sequences
from markovia.hmm.paths import Path, PathList
from markovia.inference import encoding
from markovia.inference.encoding import EncodedData, excluded_states
from markovia.inference.model import Model
from markovia.out_of_core import inference
from markovia.transitions.histories import Histories

MAX_K = 10_000


def viterbi(model: Model, data: Sequences, unknown: str) -> Path:
    """The most probable path (Viterbi, 1967)."""
    if data.n_steps > encoding.MAX_ENCODED_STEPS:
        return Path(*inference.viterbi_in_chunks(model, data, unknown), model.states, data)
    with EncodedData(model, data, unknown) as encoded:
        expanded, log_probabilities = engine.viterbi(encoded.trellis(model))
    indices = encoded.to_source_order(model.expanded.states_of(expanded))
    return Path(indices, log_probabilities, model.states, data)


def posterior_viterbi(model: Model, data: Sequences, unknown: str) -> Path:
    """Viterbi on the posterior probabilities, along feasible paths only.

    It maximises their sum, as the optimal-accuracy decoder of Käll, Krogh and Sonnhammer (2005).
    """
    with EncodedData(model, data, unknown) as encoded:
        trellis = encoded.trellis(model)
        posterior = engine.posterior(trellis)
    log_emissions = replace(trellis, state_of=None).log_emissions_at
    path = model.expanded.states_of(engine.viterbi(engine.accuracy_trellis(trellis, posterior))[0])

    def on_the_path(rows: Ints) -> Floats:
        return np.where(excluded_states(path[rows], model), -np.inf, log_emissions(rows))

    _, log_probabilities = engine.viterbi(replace(trellis, log_emissions=on_the_path))
    return Path(encoded.to_source_order(path), log_probabilities, model.states, data)


def k_best_viterbi(model: Model, data: Sequences, k: int, unknown: str) -> PathList:
    """The `k` most probable paths of each sequence, side by side."""
    k = whole_number(k, "k", 1, MAX_K)
    # Paths that differ only within a gap are different paths, so no step of it is passed over.
    steps = data.n_steps + (0 if data.gaps is None else int(data.gaps.sum()))
    require_dense_size(steps, max(model.expanded.n_expanded, k), "this list of paths")
    with EncodedData(model, data, unknown, by_powers=False) as encoded:
        trellis = encoded.trellis(model)
        if isinstance(model.expanded, Histories):  # Otherwise a path would be listed again.
            trellis.log_start = np.where(model.expanded.is_steady, trellis.log_start, -np.inf)
        by_sequence = engine.k_best_paths(trellis, k)
    ranks = np.arange(max(len(logs) for _, logs in by_sequence))
    expanded = np.hstack([paths.take(ranks, axis=0, mode="clip") for paths, _ in by_sequence])
    padded = [np.append(logs, -np.inf).take(ranks, mode="clip") for _, logs in by_sequence]
    return _path_list(model, encoded, expanded.T, np.array(padded))


def sample_paths(model: Model, data: Sequences, count: int, seed: Seed, unknown: str) -> PathList:
    """Paths drawn from the posterior."""
    count, rng = whole_number(count, "count", 1), generator(seed)
    with EncodedData(model, data, unknown) as encoded:
        width = max(model.expanded.n_expanded, count)
        require_dense_size(encoded.data.n_steps, width, "this list of paths")
        return _path_list(model, encoded, *engine.sample_paths(encoded.trellis(model), count, rng))


def _path_list(model: Model, encoded: EncodedData, expanded: Ints, logs: Floats) -> PathList:
    """From expanded states (steps, paths) and log probabilities (sequences, paths)."""
    indices = encoded.to_source_order(model.expanded.states_of(expanded))
    return PathList(indices.T, logs.T, model.states, encoded.given)
