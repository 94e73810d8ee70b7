"""One block of subsequences, loaded in one semiring, and the fallback that prevents underflow."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.products import Powers
from markovia.engine.cpu.kernels.recursion import sweep
from markovia.engine.cpu.plan import Layout
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.memory import empty, workspace
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH, get, load, store
from markovia.engine.cpu.simd.packing import from_logs, gather, look_up, scatter, to_logs
from markovia.engine.cpu.simd.semirings import Extended, MaxPlus, Number, Scaled
from markovia.engine.cpu.simd.tiles import TILE
from markovia.engine.graph import INVALID_WEIGHT, NO_SHIFTS, to_planes
from markovia.engine.trellis import Trellis

Result = TypeVar("Result")

NO_PLANES = np.empty((0, 0, 0))
_MANY_STATES = 1 << 14
"""With one lane, a step reads a cache line of each state's row. Beyond so many, these leave the
second-level cache, and the sweep is given column-major planes."""


class Underflow(Exception):
    """The `Scaled` semiring could not prove that it lost nothing."""


def on_block(
    trellis: Trellis, layout: Layout, job: Callable[["Block"], Result], max_plus: bool = False
) -> Result:
    """Do a job on one block, in the fastest semiring that is exact for it.

    The job first runs in `Scaled` floats, rescaled at every step (Rabiner, 1989, section V.A). That
    alone is not exact: a state can fall 1e-308 below the others, be rounded to 0, and later be the
    only one that fits. Where the kernels cannot prove that nothing was lost (the proof is in
    `kernels/recursion.py`), this block alone is redone in `Extended`, which cannot underflow.
    Graphs that nearly always fail go straight there. `max_plus` asks for Viterbi's `MaxPlus`.
    """
    graph = trellis.transitions.graph
    if max_plus:
        return job(Block(trellis, layout, MaxPlus))
    if not (graph.is_left_to_right or graph.max_duration or graph.has_transient_states):
        try:
            return job(Block(trellis, layout, Scaled))
        except Underflow:
            pass
    return job(Block(trellis, layout, Extended))


class Block:
    """The emissions, and any transitions that vary by row, for the columns of a layout.

    The largest log weight of a column is taken out and kept in `shifts`. The end weights are
    multiplied into the emissions of each sequence's last row. So every backward pass starts from
    ones, and the likelihood, Viterbi and the underflow checks all take the end into account.
    """

    def __init__(self, trellis: Trellis, layout: Layout, semiring: type[Number]) -> None:
        rows = layout.rows()
        self.trellis, self.layout, self.semiring, self.rows = trellis, layout, semiring, rows
        self.dtype = vector_type(semiring, layout.lanes)
        self.wide = vector_type(semiring, layout.width)
        """For the kernels that take the columns in any order."""
        self.states = trellis.transitions.graph.n_expanded
        if callable(trellis.log_emissions):
            self.emissions, self.shifts = self._converted(trellis.log_emissions(rows))
        else:
            lookup, codes = trellis.log_emissions
            table = lookup.planes(semiring)
            self.emissions, self.shifts = empty(len(table), table.shape[2], len(rows)), NO_SHIFTS
            for part in range(self.dtype.parts):
                look_up(table[part], codes, rows, self.emissions[part])
        if trellis.emission_of is not None:
            self.emissions = self.emissions.take(trellis.emission_of, axis=1)
        if (log_end := trellis.log_end) is not None:
            by_lane = log_end[None] if log_end.ndim == 1 else log_end[layout.sequence_of.ravel()]
            end = to_planes(semiring, by_lane)
            _apply_end(vector_type(semiring, 1), end, layout.ending, layout.lengths, self.emissions)
        self.is_tall = self.states >= _MANY_STATES and layout.lanes == self.dtype.parts == 1
        if self.is_tall and semiring is MaxPlus:  # Only the sweep will read them.
            self.emissions = _column_major(self.emissions)
        self.levels: Ints | None = None
        """(columns,) those of the trellis's long gaps, if any lies in this block."""
        if trellis.long_gaps is not None and (levels := trellis.long_gaps.levels[rows]).any():
            self.levels = levels
        self.transitions: Floats | None = None
        if callable(log_weights := trellis.transitions.log_weights):
            self.transitions, self.transition_shifts = self._converted(log_weights(rows))
            # No transition enters a first row. A sequence of one row repeats it to the last column,
            # from which its likelihood is read.
            by_step = self.transition_shifts.reshape(layout.shape)
            by_step[:, 0][layout.is_first] = 0
            by_step[:, -1][layout.is_first & (layout.lengths == 1)] = 0
            # A transition's shift is put back with the emission of the row that it enters.
            self.shifts = self.transition_shifts + (self.shifts if self.shifts.size else 0)

    def _converted(self, log_weights: Floats) -> tuple[Floats, Floats]:
        """The planes of (columns, n) log weights, and their shifts."""
        logs = np.ascontiguousarray(log_weights.T, dtype=np.float64)
        if logs.shape[1] != len(self.rows) or not logs.flags.writeable:
            logs = np.array(np.broadcast_to(logs, (len(logs), len(self.rows))), order="C")
        planes = logs[None] if self.dtype.parts == 1 else empty(self.dtype.parts, *logs.shape)
        shifts = empty(len(self.rows))
        if not from_logs(self.wide, logs, planes, shifts):
            raise ValueError(INVALID_WEIGHT)
        return planes, shifts

    def powers(self, backward: bool) -> Powers | None:
        if self.levels is None or (gaps := self.trellis.long_gaps) is None:
            return None
        planes = self.trellis.transitions.power_planes(gaps.n_levels, self.semiring, backward)
        return Powers(vector_type(self.semiring, 1), self.levels, planes)

    def planes(self, zero_padded: bool = False) -> Floats:
        """Room for a sweep to store its messages. With `zero_padded`, zeros lie just before it."""
        return empty(self.dtype.parts, self.states + 1, len(self.rows), zero_padded=zero_padded)

    def logs(self, planes: Floats) -> Floats:
        logs = empty(*planes.shape[1:])
        to_logs(vector_type(self.semiring, WIDTH), planes, logs)
        return logs

    def forward(self, alpha: Floats = NO_PLANES) -> Floats:
        """(1,) the log-likelihood of a block that is one whole sequence. `alpha` gets α."""
        start = self.trellis.log_start.reshape(1, -1, 1).copy()
        return self.sweep(False, start, NO_PLANES, alpha, True)[1, :]

    def sweep(
        self,
        backward: bool,
        incoming: Floats,
        outgoing: Floats = NO_PLANES,
        stored: Floats = NO_PLANES,
        with_emissions: bool = False,
    ) -> Floats:
        """Run `kernels.recursion.sweep`. Returns (2, subsequences) log scales and likelihoods."""
        layout, transitions = self.layout, self.trellis.transitions
        if self.transitions is None:
            packed = transitions.packed(self.dtype, backward)
        else:
            packed = transitions.edges(self.transitions, backward)
        logs = np.empty((2, layout.subsequences.size))
        padded_states = self.states + -self.states % (TILE * WIDTH)
        work = workspace(3, self.dtype.parts, padded_states, layout.lanes)
        emissions, kept = self.emissions, stored
        if self.is_tall:
            emissions = _column_major(emissions)
            kept = stored if stored.flags.f_contiguous else empty(*stored.shape[::-1]).T
        if not sweep(
            self.dtype, packed, self.powers(backward), backward, emissions, self.shifts,
            layout.lengths, incoming, outgoing, logs, kept, with_emissions, work,
        ):  # fmt: skip
            raise Underflow
        if kept is not stored:
            gather(kept[0].T, np.arange(layout.columns), stored[0])
        return logs


def _column_major(planes: Floats) -> Floats:
    """Of planes with one part."""
    if planes.flags.f_contiguous:
        return planes
    copy, columns = empty(*planes.shape[::-1]), planes.shape[2]
    scatter(VECTOR, copy[..., 0], np.arange(columns), np.ones(columns), planes[0])
    return copy.T


@lean_kernel
def _apply_end(dtype: Any, end: Floats, ending: Ints, lengths: Floats, emissions: Floats) -> None:
    """Multiply `end` (parts, 1 or groups * lanes, states) into the lanes where a sequence ends.

    That is at the lane's last row, and at its last column, from which its likelihood is read.
    """
    groups, lanes = ending.shape
    steps = emissions.shape[2] // ending.size
    for group in range(groups):
        for lane in range(lanes):
            if get(ending, group, lane) < 0:
                continue
            index = group * lanes + lane if end.shape[1] > 1 else 0
            last_row = (group * steps + int(get(lengths, group, lane)) - 1) * lanes + lane
            last_column = (group * steps + steps - 1) * lanes + lane
            for state in range(end.shape[2]):
                product = load(dtype, emissions, state, last_row) * load(dtype, end, index, state)
                store(product, emissions, state, last_row)
                store(product, emissions, state, last_column)
