"""The probabilities of states and moves, given the past or given everything."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from markovia.core.statistics import Statistics, add
from markovia.core.types import Floats, Ints
from markovia.engine.block import NOTHING, Block, Underflow, on_block
from markovia.engine.evaluation import require_possible
from markovia.engine.passes import Pass
from markovia.engine.plan import Layout, plan_for
from markovia.engine.seams import on_blocks, prepare, run
from markovia.engine.trellis import Trellis
from markovia.kernels.bridge import form
from markovia.kernels.operations import VECTOR, WIDTH
from markovia.kernels.packing import scatter, tally
from markovia.kernels.smoothing import combine, count_edges, count_pairs
from markovia.kernels.tiles import TILE

Summarise = Callable[[Ints, Floats], Statistics]
"""Statistics of some rows from their expected counts (len(rows), n). A row may come more than
once, the repeats with counts of 0. It is called from several threads."""


class Expectations(NamedTuple):
    """Expected counts over all paths."""

    log_totals: Floats
    """(sequences,) not weighted."""
    start: Floats
    """(slots,)"""
    moves: Statistics
    """(edges,), or the sum of what `summarise_moves` returned."""
    states: Statistics
    """(values + 1, states) for a `Lookup`, missing first; or the sum from `summarise_states`."""


def _passes(trellis: Trellis, look_ahead: bool = True) -> list[Pass]:
    plan = plan_for(trellis.offsets, trellis.moves.graph)
    passes = [Pass(trellis, plan, backward, False) for backward in (False, True)[: 1 + look_ahead]]
    prepare(passes)
    return passes


def _smooth(passes: list[Pass], block: Block) -> tuple[Floats, Floats]:
    """The weighed forward messages, and the backward ones if that pass is made."""
    before, after = block.planes(), NOTHING
    passes[0].sweep(block, before, keep_weighed=True)
    if len(passes) > 1:
        after = block.planes()
        passes[1].sweep(block, after)
    return before, after


def _combine(block: Block, *planes: Floats) -> None:
    if not combine(form(block.kind, WIDTH), *planes):
        raise Underflow


def _by_state(block: Block, planes: Floats) -> Floats:
    owners, by_slot = block.trellis.owners, planes[0, : block.slots]
    if owners is None:
        return by_slot
    return np.add.reduceat(by_slot, np.searchsorted(owners, np.arange(owners[-1] + 1)))


def posterior(trellis: Trellis, look_ahead: bool = True) -> Floats:
    """(rows, states) each state's probability, given all the evidence or only that so far."""
    passes = _passes(trellis, look_ahead)
    plan = passes[0].plan
    states = plan.size.slots if trellis.owners is None else trellis.owners[-1] + 1
    probabilities = np.empty((plan.n_rows, states))

    def job(block: Block) -> None:
        counts = block.layout.counts(plan.opens)
        before, after = _smooth(passes, block)
        _combine(block, before, after, NOTHING, counts, before)
        scatter(VECTOR, probabilities, block.rows, counts, _by_state(block, before))

    run(passes, on_blocks(passes[0], job))
    require_possible(trellis, passes[0].log_totals())
    return probabilities


def _count_moves(block: Block, before: Floats, after: Floats) -> Floats:
    moves, lag, wide = block.trellis.moves, block.layout.lanes, form(block.kind, WIDTH)
    graph = moves.graph
    if moves.is_dense(wide):
        pairs = np.zeros((block.slots + 1, block.slots + TILE))
        count_pairs(form(block.kind, TILE), before, after, lag, pairs)
        return np.asarray(pairs[graph.sources, graph.targets] * moves.planes(block.kind)[0])
    weights = moves.planes(block.kind) if block.move_weights is None else block.move_weights
    totals = np.zeros(graph.n_edges)
    count_edges(wide, before, after, lag, graph.sources, graph.targets, weights, totals)
    return totals


def expectations(
    trellis: Trellis,
    weights: Floats | None = None,
    summarise_states: Summarise | None = None,
    summarise_moves: Summarise | None = None,
) -> Expectations:
    """The E step, with each sequence counted `weights` times.

    `summarise_states` is needed unless the evidence is a `Lookup`, and `summarise_moves` serves
    moves that vary by row. The counts mean nothing if any total is minus infinity.
    """
    passes = _passes(trellis)
    plan = passes[0].plan
    opens, by_piece = plan.opens, None
    if weights is not None or trellis.entry is not None:
        by_piece = np.append(np.ones(plan.n_pieces) if weights is None else weights[plan.owners], 0)
    if trellis.entry is not None:
        opens = np.concatenate(((0,), opens[1:]))

    def on_batch(layouts: list[Layout]) -> Statistics:
        table = None if callable(trellis.evidence) else np.zeros(trellis.evidence[0].logs.shape)

        def job(block: Block) -> Statistics:
            layout, found = block.layout, block.evidence
            before, after = _smooth(passes, block)
            _combine(block, before, after, found, layout.counts(opens, by_piece), found)
            # Only an opening piece counts its first row.
            start = np.add.reduce(found[0].reshape(-1, *layout.shape)[:, :, 0], axis=(1, 2))
            moves = _count_moves(block, before, after)
            if summarise_moves is not None and block.move_weights is not None:
                moves = summarise_moves(block.rows, block.move_weights[0].T)
            if callable(trellis.evidence):
                assert summarise_states is not None
                return start, moves, summarise_states(block.rows, _by_state(block, found).T)
            assert table is not None
            tally(table, trellis.evidence[1], block.rows, _by_state(block, found))
            return start, moves, None

        found = (on_block(trellis, layout, job) for layout in layouts)
        start, moves, states = reduce(add, found)
        return start, moves, states if table is None else table

    totals = reduce(add, run(passes, on_batch))
    return Expectations(passes[0].log_totals(), *totals)
