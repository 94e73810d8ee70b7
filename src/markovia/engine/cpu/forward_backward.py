"""The probabilities of states and moves, given the past or given everything."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from markovia.core.statistics import Statistics, add
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.blocks import NOTHING, Block, Underflow, on_block
from markovia.engine.cpu.boundaries import prepare, run
from markovia.engine.cpu.forward import require_possible
from markovia.engine.cpu.kernels.smoothing import combine, count_edges, count_pairs
from markovia.engine.cpu.passes import Pass
from markovia.engine.cpu.plan import Layout, Plan, plan_for
from markovia.engine.cpu.simd.intrinsics import form
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH
from markovia.engine.cpu.simd.packing import scatter, tally
from markovia.engine.cpu.simd.tiles import TILE
from markovia.engine.trellis import Trellis

Summarise = Callable[[Ints, Floats], Statistics]
"""Statistics of some rows from their expected counts (len(rows), n). A row may come more than
once, the repeats with counts of 0. It is called from several threads."""
Job = Callable[[Block, Floats, Floats], Statistics]
"""Takes a block, its weighed forward messages and its backward ones."""


class ExpectedCounts(NamedTuple):
    """Expected counts over all paths."""

    log_likelihoods: Floats
    """(sequences,) not weighted."""
    start: Floats
    """(slots,)"""
    moves: Statistics
    """(edges,), or the sum of what `summarise_moves` returned."""
    states: Statistics
    """(values + 1, states) for a `EmissionTable`, missing first; or the sum from `summarise_states`."""


def _smoothed(
    trellis: Trellis, plan: Plan, job: Job, look_ahead: bool = True
) -> tuple[Floats, Statistics]:
    """Each sequence's log total, and the sum of what a job makes of each block's messages."""

    def room(block: Block) -> tuple[Floats, Floats]:
        return block.planes(lead=True), block.planes() if look_ahead else NOTHING

    def alone(block: Block) -> tuple[Floats, Statistics]:
        before, after = room(block)
        totals = block.from_start(before)
        if look_ahead:
            block.sweep(True, np.zeros((1, block.slots, 1)), NOTHING, after)
        return totals, job(block, before, after)

    if plan.is_lone and trellis.has_shared_ends:
        return on_block(trellis, plan.layouts[0], alone)
    passes = [Pass(trellis, plan, backward, False) for backward in (False, True)[: 1 + look_ahead]]

    def among_others(block: Block) -> Statistics:
        before, after = room(block)
        passes[0].sweep(block, before, keep_weighed=True)
        if look_ahead:
            passes[1].sweep(block, after)
        return job(block, before, after)

    def on_batch(layouts: list[Layout]) -> Statistics:
        return reduce(add, (on_block(trellis, layout, among_others) for layout in layouts))

    prepare(passes)
    found = reduce(add, run(passes, on_batch))
    return passes[0].log_likelihoods(), found


def _combine(block: Block, *planes: Floats) -> None:
    if not combine(form(block.kind, WIDTH), *planes):
        raise Underflow


def _by_state(block: Block, planes: Floats) -> Floats:
    owners, by_slot = block.trellis.state_of, planes[0, : block.slots]
    if owners is None:
        return by_slot
    return np.add.reduceat(by_slot, np.searchsorted(owners, np.arange(owners[-1] + 1)))


def posterior(trellis: Trellis, look_ahead: bool = True) -> Floats:
    """(rows, states) each state's probability, given all the evidence or only that so far."""
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    states = plan.size.slots if trellis.state_of is None else trellis.state_of[-1] + 1
    probabilities = np.empty((plan.n_rows, states))

    def job(block: Block, before: Floats, after: Floats) -> None:
        counts = block.layout.counts(plan.opens)
        _combine(block, before, after, NOTHING, counts, before)
        scatter(VECTOR, probabilities, block.rows, counts, _by_state(block, before))

    require_possible(trellis, _smoothed(trellis, plan, job, look_ahead)[0])
    return probabilities


def _count_moves(block: Block, before: Floats, after: Floats) -> Floats:
    moves, lag, wide = block.trellis.transitions, block.layout.lanes, form(block.kind, WIDTH)
    graph = moves.graph
    if moves.is_dense(wide):
        pairs = np.zeros((block.slots + 1, block.slots + TILE))
        count_pairs(form(block.kind, TILE), before, after, lag, pairs)
        return np.asarray(pairs.take(graph.places_in_pairs) * moves.planes(block.kind)[0])
    weights = moves.planes(block.kind) if block.move_weights is None else block.move_weights
    totals = np.zeros(graph.n_edges)
    count_edges(wide, before, after, lag, graph.sources, graph.targets, weights, totals)
    return totals


def expected_counts(
    trellis: Trellis,
    weights: Floats | None = None,
    summarise_states: Summarise | None = None,
    summarise_moves: Summarise | None = None,
) -> ExpectedCounts:
    """The E step, with each sequence counted `weights` times.

    `summarise_states` is needed unless the evidence is a `EmissionTable`, and `summarise_moves` serves
    moves that vary by row. The counts mean nothing if any total is minus infinity.
    """
    plan = plan_for(trellis.offsets, trellis.transitions.graph)
    opens, by_piece = plan.opens, None
    if weights is not None or trellis.continues:
        by_piece = np.append(np.ones(plan.n_pieces) if weights is None else weights[plan.owners], 0)
    if trellis.continues:
        opens = np.concatenate(((0,), opens[1:]))

    def job(block: Block, before: Floats, after: Floats) -> Statistics:
        layout, found = block.layout, block.evidence
        _combine(block, before, after, found, layout.counts(opens, by_piece), found)
        # Only an opening piece counts its first row.
        if layout.pieces.size == 1:
            start = found[0, :, 0].copy()
        else:
            start = found[0].reshape(-1, *layout.shape)[:, :, 0].sum(axis=(1, 2))
        moves = _count_moves(block, before, after)
        if summarise_moves is not None and block.move_weights is not None:
            moves = summarise_moves(block.rows, block.move_weights[0].T)
        if callable(trellis.log_emissions):
            assert summarise_states is not None
            return start, moves, summarise_states(block.rows, _by_state(block, found).T)
        lookup, codes = trellis.log_emissions
        table = np.zeros(lookup.logs.shape)
        tally(table, codes, block.rows, _by_state(block, found))
        return start, moves, table

    totals, sums = _smoothed(trellis, plan, job)
    return ExpectedCounts(totals, *sums)
