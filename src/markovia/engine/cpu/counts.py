"""The E step: the expected counts of starts, transitions and emissions, from forward-backward."""

from functools import partial
from typing import Any

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.statistics import Statistics, add
from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Floats, Ints
from markovia.engine import uncompiled
from markovia.engine.cpu.blocks import Block, on_block
from markovia.engine.cpu.boundaries import initialise
from markovia.engine.cpu.forward_backward import Job, forward_backward, smooth, sweep_then
from markovia.engine.cpu.kernels.smoothing import count_edges, count_pairs
from markovia.engine.cpu.passes import Pass
from markovia.engine.cpu.plan import Plan, plan_for
from markovia.engine.cpu.simd.intrinsics import form
from markovia.engine.cpu.simd.operations import (
    WIDTH,
    fill,
    flush_denormals,
    get,
    load,
    restore_denormals,
    store,
    to_floats,
)
from markovia.engine.cpu.simd.packing import tally
from markovia.engine.cpu.simd.tiles import TILE
from markovia.engine.trellis import ExpectedCounts, Summarise, Trellis
from markovia.engine.uncompiled import dispatch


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
        smooth(block, alpha, beta, planes, layout.column_weights(is_first, by_subsequence), planes)
        if by_sequence:
            start = planes[0].reshape(-1, *layout.shape)[:, :, 0]
        elif plan.is_single:
            start = planes[0, :, 0].copy()
        else:
            start = planes[0].reshape(-1, *layout.shape)[:, :, 0].sum(axis=(1, 2))
        transitions = _count_transitions(block, alpha, beta, by_sequence, summarise_transitions)
        gamma = trellis.by_state(planes[0])
        if callable(trellis.log_emissions):
            emissions = summarise_emissions and summarise_emissions(block.rows, gamma.T)
        elif by_sequence:
            emissions = block.rows, gamma
        else:
            emissions = np.zeros(trellis.log_emissions[0].logs.shape)
            tally(emissions, trellis.log_emissions[1], block.rows, gamma)
        return start, transitions, emissions

    if by_sequence:
        return _by_sequence(trellis, plan, count, summarise_transitions is not None)
    log_likelihoods, counts = forward_backward(trellis, plan, count)
    return ExpectedCounts(log_likelihoods, *counts)


def _count_transitions(
    block: Block, alpha: Floats, beta: Floats, by_lane: bool, summarise: Summarise | None
) -> Statistics:
    """Σₜ ξₜ as (edges,), or `by_lane` as (edges, groups * WIDTH), or summarised."""
    transitions, lag = block.trellis.transitions, block.layout.lanes
    graph, wide = transitions.graph, form(block.semiring, WIDTH)
    weights = transitions.planes(block.semiring) if block.transitions is None else block.transitions
    if by_lane and not summarise:
        counts = np.empty((graph.n_edges, block.layout.groups * WIDTH))
        _count_edges_by_lane(wide, alpha, beta, lag, graph.sources, graph.targets, weights, counts)
        return counts
    if transitions.is_dense(wide):
        pairs = np.zeros((block.states + 1, block.states + TILE))
        count_pairs(form(block.semiring, TILE), alpha, beta, lag, pairs)
        return pairs.take(graph.pair_indices) * weights[0]
    counts = np.zeros(graph.n_edges)
    count_edges(wide, alpha, beta, lag, graph.sources, graph.targets, weights, counts)
    return summarise(block.rows, weights[0].T) if summarise else counts


def _by_sequence(trellis: Trellis, plan: Plan, count: Job, is_summarised: bool) -> ExpectedCounts:
    """Add each block's counts straight into the result, in an order that no thread changes.

    Running sums for each batch would hold many copies of the result. Without them a block cannot
    be taken back, so if any guess at a boundary proves wrong, all blocks are counted again.
    """
    passes = [Pass(trellis, plan, backward, False) for backward in (False, True)]
    job = partial(on_block, trellis, job=partial(sweep_then, passes, count))
    lookup = None if callable(trellis.log_emissions) else trellis.log_emissions
    n_sequences, size = len(plan.bounds) - 1, get_threads()
    start = np.empty((n_sequences, plan.size.states))
    initialise(passes)
    for is_repaired in False, True:
        transitions: Statistics = (
            None if is_summarised else np.zeros((n_sequences, plan.size.edges))
        )
        emissions: Statistics = lookup and np.zeros((n_sequences, *lookup[0].logs.shape))
        for first in range(0, len(plan.layouts), size):
            layouts = plan.layouts[first : first + size]
            for layout, counts in zip(layouts, parallel_map(job, layouts), strict=True):
                sequence_of, begins = layout.sequence_of, layout.is_first & (layout.lengths > 0)
                start[sequence_of[begins]] = counts[0][:, begins].T
                if is_summarised:
                    transitions = add(transitions, counts[1])
                else:
                    _add_at(transitions, sequence_of.repeat(WIDTH // layout.lanes), counts[1])
                if lookup:
                    (table, codes), (rows, gamma) = lookup, counts[2]
                    firsts = sequence_of[:, None] * len(table.logs)
                    places = firsts + 1 + codes[rows].reshape(layout.shape)
                    _add_at(emissions.reshape(-1, len(gamma)), places.ravel(), gamma)
                else:
                    emissions = add(emissions, counts[2])
        if is_repaired or not sum(len(one.repair()) for one in passes):
            break
    return ExpectedCounts(passes[0].log_likelihoods(), start, transitions, emissions)


def _add_at(table: Floats, places: Ints, counts: Floats) -> None:
    """`table[places[c]] += counts[:, c]`, many times faster than `np.add.at`."""
    tally(table, places - 1, np.arange(len(places)), counts)


@lean_kernel
def _count_edges_by_lane(
    form: Any,
    alpha: Floats,
    beta: Floats,
    lag: int,
    sources: Ints,
    targets: Ints,
    weights: Floats,
    counts: Floats,
) -> None:
    """As `count_edges`, but each group's vector of sums goes to `counts` with its lanes apart."""
    groups = counts.shape[1] // WIDTH
    size = alpha.shape[2] // groups
    mode = flush_denormals(form)
    for group in range(groups):
        for edge in range(len(counts)):
            source, target, total = get(sources, 0, edge), get(targets, 0, edge), fill(form, 0.0)
            for column in range(group * size, (group + 1) * size, WIDTH):
                later = load(form, weights, edge, column) * load(form, beta, target, column)
                total = total + to_floats(load(form, alpha, source, column - lag) * later)
            store(total, counts, edge, group * WIDTH)
    restore_denormals(form, mode)
