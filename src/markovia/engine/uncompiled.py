"""The engine's operations on `reference.py`, one sequence at a time, for `NUMBA_DISABLE_JIT=1`.

Each function stands in for the one in `cpu/` that names it in `dispatch`, and is documented there.
A debugger can step through them, and on short data they are far faster than `simd/interpreted.py`.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from markovia.core.jit import IS_INTERPRETED, Function
from markovia.core.logs import log_sum
from markovia.core.statistics import add
from markovia.core.types import Floats, Ints
from markovia.engine import reference
from markovia.engine.graph import INVALID_WEIGHT
from markovia.engine.trellis import (
    BoundaryMessage,
    ExpectedCounts,
    Messages,
    StackedCounts,
    StackedTrellis,
    Summarise,
    Trellis,
)

MAX_CELLS = 1 << 20
"""The most entries of ξ that are held at one time."""


def dispatch(uncompiled: Function) -> Callable[[Function], Function]:
    """Decorate a compiled operation. If Numba is switched off, `uncompiled` takes its place."""
    return lambda compiled: uncompiled if IS_INTERPRETED else compiled


def _sequences(
    trellis: Trellis, max_plus: bool = False
) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """Each one's start, transitions, emissions and end, as `reference` takes them."""
    trellis = trellis.by_row(max_plus)
    graph, log_weights = trellis.transitions.graph, trellis.transitions.log_weights
    shape = len(trellis.offsets) - 1, graph.n_expanded
    log_start = np.broadcast_to(trellis.log_start, shape)
    log_end = np.broadcast_to(0.0 if trellis.log_end is None else trellis.log_end, shape)
    for index, (first, stop) in enumerate(pairwise(trellis.offsets)):
        rows = np.arange(first, stop)
        by_edge = log_weights(rows)[1:] if callable(log_weights) else log_weights
        log_b = np.broadcast_to(trellis.log_emissions_at(rows), (len(rows), shape[1]))
        if not ((by_edge < np.inf).all() and (log_b < np.inf).all()):
            raise ValueError(INVALID_WEIGHT)
        log_a = np.full((*by_edge.shape[:-1], shape[1], shape[1]), -np.inf)
        log_a[..., graph.sources, graph.targets] = by_edge
        log_a = np.broadcast_to(log_a, (len(rows) - 1, shape[1], shape[1]))
        yield log_start[index], log_a, log_b, log_end[index]


def log_likelihoods(trellis: Trellis) -> Floats:
    return np.array([log_sum(reference.forward(*s[:3])[-1] + s[3]) for s in _sequences(trellis)])


def log_messages(trellis: Trellis, backward: bool = False, max_plus: bool = False) -> Messages:
    total, parts = np.max if max_plus else log_sum, []
    for log_start, log_a, log_b, log_end in _sequences(trellis, max_plus):
        if backward:
            parts.append(reference.backward(log_a, log_b, log_end, total))
        else:  # α without the step's own emission is β of the sequence in reverse.
            reverse = log_a[::-1].swapaxes(1, 2)
            parts.append(reference.backward(reverse, log_b[::-1], log_start, total)[::-1])
    logs = np.concatenate(parts)
    largest = logs.max(axis=1)
    constants = np.where(largest > -np.inf, largest, 0)
    return Messages(logs - constants[:, None], constants)


def boundary_message(
    trellis: Trellis, backward: bool = False, max_plus: bool = False
) -> BoundaryMessage:
    relative, constants = log_messages(trellis, backward, max_plus)
    row = 0 if backward else -1
    totals = viterbi(trellis)[1] if max_plus else log_likelihoods(trellis)
    return BoundaryMessage(totals, relative[row], float(constants[row] + relative[row].max()))


def viterbi(trellis: Trellis) -> tuple[Ints, Floats]:
    paths, logs = zip(*(reference.viterbi(*s)[:2] for s in _sequences(trellis, True)), strict=True)
    return np.concatenate(paths), np.array(logs)


def posterior(trellis: Trellis, smooth: bool) -> tuple[Floats, Floats]:
    parts, totals = [], []
    for log_start, log_a, log_b, log_end in _sequences(trellis):
        log_alpha = reference.forward(log_start, log_a, log_b)
        log_beta = reference.backward(log_a, log_b, log_end) if smooth else 0.0
        parts.append(trellis.by_state(reference.gamma(log_alpha, log_beta), 1))
        totals.append(log_sum(log_alpha[-1] + log_end))
    return np.concatenate(parts), np.array(totals)


def expected_counts(
    trellis: Trellis,
    weights: Floats | None = None,
    summarise_emissions: Summarise | None = None,
    summarise_transitions: Summarise | None = None,
    by_sequence: bool = False,
) -> ExpectedCounts:
    graph, totals = trellis.transitions.graph, []
    size = max(MAX_CELLS // graph.n_expanded**2, 1)
    if not callable(trellis.transitions.log_weights):
        summarise_transitions = None
    # The plain counts are kept by sequence, or all added to one entry.
    entries = len(trellis.offsets) - 1 if by_sequence else 1
    start, transitions = np.zeros((entries, graph.n_expanded)), np.zeros((entries, graph.n_edges))
    lookup = None if callable(trellis.log_emissions) else trellis.log_emissions
    emissions = np.zeros((entries, *(lookup[0].logs.shape if lookup else ())))
    transition_summary = emission_summary = None
    gaps = trellis.long_gaps
    pairs = np.zeros((gaps.n_levels if gaps else 0, graph.n_expanded, graph.n_expanded))
    for index, (log_start, log_a, log_b, log_end) in enumerate(_sequences(trellis)):
        rows, entry = np.arange(*trellis.offsets[index : index + 2]), index % entries
        weight = 1 if weights is None else weights[index]
        log_alpha = reference.forward(log_start, log_a, log_b)
        log_beta = reference.backward(log_a, log_b, log_end)
        totals.append(log_sum(log_alpha[-1] + log_end))
        gamma = weight * reference.gamma(log_alpha, log_beta)
        gamma[0] *= index > 0 or not trellis.continues
        start[entry] += gamma[0]
        if lookup:
            np.add.at(emissions[entry], lookup[1][rows] + 1, trellis.by_state(gamma, 1))
        elif summarise_emissions:
            summary = summarise_emissions(rows, trellis.by_emission(gamma, 1))
            emission_summary = add(emission_summary, summary)
        for first in range(0, len(rows), size):
            steps = slice(first, first + size + 1)
            xi = reference.xi(log_alpha[steps], log_a[first:][:size], log_b[steps], log_beta[steps])
            if gaps is not None:
                levels = gaps.levels[rows[steps][1:]]
                np.add.at(pairs, levels[levels > 0], weight * xi[levels > 0])
                xi[levels > 0] = 0
            counts = np.zeros((len(xi) + 1, graph.n_edges))
            counts[1:] = weight * xi[:, graph.sources, graph.targets]
            transitions[entry] += counts.sum(axis=0)
            if summarise_transitions:
                summary = summarise_transitions(rows[steps], counts)
                transition_summary = add(transition_summary, summary)
    kept = slice(None) if by_sequence else 0
    return ExpectedCounts(
        np.array(totals),
        start[kept],
        transition_summary if summarise_transitions else transitions[kept],
        emissions[kept] if lookup else emission_summary,
        None if gaps is None or by_sequence else trellis.transitions.counts_between(pairs),
    )


def stacked_counts(stack: StackedTrellis) -> StackedCounts:
    n_models, _, states = stack.log_chains.shape
    shapes = n_models, stack.log_chains.shape, stack.log_emissions.shape
    totals, chains, responsibilities = counts = StackedCounts(*map(np.zeros, shapes))
    for model, rank in np.ndindex(n_models, stack.n_sequences):
        sequence, own = stack.firsts[model] + rank, slice(model * states, (model + 1) * states)
        observed = stack.distinct[slice(*stack.offsets[sequence : sequence + 2])]
        if not (log_b := stack.log_emissions[own, observed].T).max() < np.inf:
            raise ValueError(INVALID_WEIGHT)
        if weight := stack.weights[sequence]:
            log_a = np.broadcast_to(stack.log_chains[model, 1:], (len(log_b) - 1, states, states))
            log_alpha = reference.forward(stack.log_chains[model, 0], log_a, log_b)
            log_beta = reference.backward(log_a, log_b, np.zeros(states))
            gamma = weight * reference.gamma(log_alpha, log_beta)
            totals[model] += weight * log_sum(log_alpha[-1])
            chains[model, 0] += gamma[0]
            chains[model, 1:] += weight * reference.xi(log_alpha, log_a, log_b, log_beta).sum(0)
            np.add.at(responsibilities[own].T, observed, gamma)
    return counts
