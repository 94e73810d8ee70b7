"""Forward-backward: the filter, the posterior, and the E step's expected counts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from markovia.core.statistics import Statistics, add
from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Floats
from markovia.engine import powers, uncompiled
from markovia.engine.cpu.blocks import NO_PLANES, Block, Underflow, on_block
from markovia.engine.cpu.forward import require_possible
from markovia.engine.cpu.kernels.smoothing import count_edges, count_pairs, responsibilities
from markovia.engine.cpu.passes import Pass, initialise, sum_over_blocks
from markovia.engine.cpu.plan import Plan, plan_for
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH
from markovia.engine.cpu.simd.packing import add_at, scatter, tally
from markovia.engine.cpu.simd.tiles import TILE
from markovia.engine.trellis import ExpectedCounts, Summarise, Trellis
from markovia.engine.uncompiled import dispatch

Job = Callable[[Block, Floats, Floats], Statistics]
"""Takes a block, and the planes of its α and its β."""


def _forward_backward(
    trellis: Trellis, plan: Plan, job: Job, smooth: bool = True
) -> tuple[Floats, Statistics]:
    """Each sequence's log-likelihood, and the sum of a job's results. β needs `smooth`."""

    def on_single(block: Block) -> tuple[Floats, Statistics]:
        alpha, beta = block.planes(zero_padded=True), block.planes() if smooth else NO_PLANES
        log_likelihoods = block.forward(alpha)
        if smooth:
            block.sweep(True, np.zeros((1, block.states, 1)), NO_PLANES, beta)
        return log_likelihoods, job(block, alpha, beta)

    if plan.is_single:
        return on_block(trellis, plan.layouts[0], on_single)
    passes = [Pass(trellis, plan, backward, False) for backward in (False, True)[: 1 + smooth]]
    initialise(passes)
    total = sum_over_blocks(passes, partial(_sweep_then, passes, job))
    return passes[0].log_likelihoods(), total


def _sweep_then(passes: list[Pass], job: Job, block: Block) -> Statistics:
    """Sweep a block forward, and backward if there is a second pass, and then do the job."""
    alpha, beta = block.planes(zero_padded=True), NO_PLANES
    passes[0].sweep(block, alpha, with_emissions=True)
    if len(passes) > 1:
        passes[1].sweep(block, beta := block.planes())
    return job(block, alpha, beta)


def _smooth(block: Block, *planes: Floats) -> None:
    if not responsibilities(block.wide, *planes):
        raise Underflow


def posterior(trellis: Trellis, smooth: bool = True) -> Floats:
    """(rows, states) each state's probability, with its expanded states added up.

    Without `smooth` it is the filter, which is given neither later rows nor the end.
    """
    if not smooth and trellis.log_end is not None:
        trellis = replace(trellis, log_end=None)
    probabilities, log_likelihoods = _posterior(trellis, smooth)
    require_possible(trellis, log_likelihoods)
    return probabilities


@dispatch(uncompiled.posterior)
def _posterior(trellis: Trellis, smooth: bool) -> tuple[Floats, Floats]:
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    states = plan.states if trellis.state_of is None else trellis.state_of[-1] + 1
    probabilities = np.empty((plan.n_rows, states))

    def job(block: Block, alpha: Floats, beta: Floats) -> None:
        is_counted = block.layout.column_weights(plan.is_first)
        _smooth(block, alpha, beta, NO_PLANES, is_counted, alpha)
        gamma = trellis.by_state(alpha[0, : block.states])
        scatter(VECTOR, probabilities, block.rows, is_counted, gamma)

    return probabilities, _forward_backward(trellis, plan, job, smooth)[0]


@dispatch(uncompiled.expected_counts)
def expected_counts(
    trellis: Trellis,
    weights: Floats | None = None,
    summarise_emissions: Summarise | None = None,
    summarise_transitions: Summarise | None = None,
    by_sequence: bool = False,
) -> ExpectedCounts:
    """The E step of Baum-Welch. The counts mean nothing if any log-likelihood is minus infinity.

    Args:
        weights: (sequences,) how many times each is counted.
        summarise_emissions: takes the responsibilities, unless there is an `EmissionTable`.
        summarise_transitions: takes each row's counts of the edges, if the transitions vary by row.
        by_sequence: keep each sequence's counts apart. Summaries are still summed over all of them.
    """
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    is_first, by_subsequence = plan.is_first, None
    if weights is not None or trellis.continues:
        repeated = np.ones(plan.n_subsequences) if weights is None else weights[plan.sequence_of]
        by_subsequence = np.append(repeated, 0)
    if trellis.continues:
        is_first = np.concatenate(((0,), is_first[1:]))
    if not callable(trellis.transitions.log_weights):
        summarise_transitions = None

    def count(block: Block, alpha: Floats, beta: Floats) -> Statistics:
        # γ overwrites the emissions. At a boundary only the earlier subsequence has any of it.
        layout, planes = block.layout, block.emissions
        _smooth(block, alpha, beta, planes, layout.column_weights(is_first, by_subsequence), planes)
        if by_sequence:
            start = planes[0].reshape(-1, *layout.shape)[:, :, 0]
        elif plan.is_single:
            start = planes[0, :, 0].copy()
        else:
            start = planes[0].reshape(-1, *layout.shape)[:, :, 0].sum(axis=(1, 2))
        pairs = None if block.levels is None else _take_out_long_gaps(block, alpha, beta)
        transitions = _count_transitions(block, alpha, beta, by_sequence, summarise_transitions)
        gamma = trellis.by_emission(planes[0])
        if callable(trellis.log_emissions):
            emissions = summarise_emissions and summarise_emissions(block.rows, gamma.T)
        elif by_sequence:
            emissions = block.rows, gamma
        else:
            emissions = np.zeros(trellis.log_emissions[0].logs.shape)
            tally(emissions, trellis.log_emissions[1], block.rows, gamma)
        return start, transitions, emissions, pairs

    if by_sequence:
        return _by_sequence(trellis, plan, count, summarise_transitions is not None)
    log_likelihoods, (*counts, pairs) = _forward_backward(trellis, plan, count)
    in_long_gaps = None if pairs is None else trellis.transitions.counts_between(pairs)
    return ExpectedCounts(log_likelihoods, *counts, in_long_gaps)  # type: ignore[call-arg]


def _take_out_long_gaps(block: Block, alpha: Floats, beta: Floats) -> Floats:
    """The `powers.count_pairs` of the columns that a power enters. Their β is then set to 0."""
    assert block.levels is not None and block.trellis.long_gaps is not None
    lag = block.layout.lanes
    columns = lag + np.flatnonzero(block.levels[lag:])
    whole_vectors = np.resize(columns, len(columns) + -len(columns) % WIDTH)
    log_alpha, log_beta = (
        block.logs(planes.take(at, axis=2))[:-1, : len(columns)]
        for planes, at in ((alpha, whole_vectors - lag), (beta, whole_vectors))
    )
    beta[0][:, columns] = 0
    logs = block.trellis.transitions.log_powers(block.trellis.long_gaps.n_levels)
    return powers.count_pairs(logs, block.levels[columns], log_alpha, log_beta)


def _count_transitions(
    block: Block, alpha: Floats, beta: Floats, by_lane: bool, summarise: Summarise | None
) -> Statistics:
    """Σₜ ξₜ as (edges,), or `by_lane` as (edges, groups * width), or summarised."""
    transitions, lag = block.trellis.transitions, block.layout.lanes
    graph, wide = transitions.graph, block.wide
    weights = transitions.planes(block.semiring) if block.transitions is None else block.transitions
    by_lane = by_lane and not summarise
    if transitions.is_dense(wide) and not by_lane:
        pairs = np.zeros((block.states + 1, block.states + TILE))
        count_pairs(vector_type(block.semiring, TILE), alpha, beta, lag, pairs)
        return pairs.take(graph.pair_indices) * weights[0]
    counts = np.zeros(
        (graph.n_edges, block.layout.groups * wide.lanes) if by_lane else graph.n_edges
    )
    count_edges(wide, alpha, beta, lag, graph.edges, weights, counts)
    return summarise(block.rows, weights[0].T) if summarise else counts


def _by_sequence(trellis: Trellis, plan: Plan, count: Job, is_summarised: bool) -> ExpectedCounts:
    """Add each block's counts straight into the result, in an order that no thread changes.

    Running sums for each batch would hold many copies of the result. Without them a block cannot
    be taken back, so if any guess at a boundary proves wrong, all blocks are counted again.
    """
    passes = [Pass(trellis, plan, backward, False) for backward in (False, True)]
    job = partial(on_block, trellis, job=partial(_sweep_then, passes, count))
    lookup = None if callable(trellis.log_emissions) else trellis.log_emissions
    n_sequences, size = len(plan.bounds) - 1, get_threads()
    start = np.empty((n_sequences, plan.states))
    initialise(passes)
    for is_repaired in False, True:
        transitions: Statistics = None if is_summarised else np.zeros((n_sequences, plan.edges))
        emissions: Statistics = lookup and np.zeros((n_sequences, *lookup[0].logs.shape))
        for first in range(0, len(plan.layouts), size):
            layouts = plan.layouts[first : first + size]
            for layout, counts in zip(layouts, parallel_map(job, layouts), strict=True):
                sequence_of, begins = layout.sequence_of, layout.is_first & (layout.lengths > 0)
                start[sequence_of[begins]] = counts[0][:, begins].T
                if is_summarised:
                    transitions = add(transitions, counts[1])
                else:
                    add_at(transitions, sequence_of.repeat(layout.width // layout.lanes), counts[1])
                if lookup:
                    (table, codes), (rows, gamma) = lookup, counts[2]
                    firsts = sequence_of[:, None] * len(table.logs)
                    places = firsts + 1 + codes[rows].reshape(layout.shape)
                    add_at(emissions.reshape(-1, len(gamma)), places.ravel(), gamma)
                else:
                    emissions = add(emissions, counts[2])
        if is_repaired or not sum(len(one.repair()) for one in passes):
            break
    return ExpectedCounts(passes[0].log_likelihoods(), start, transitions, emissions)
