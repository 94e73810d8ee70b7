"""One block of pieces, with its evidence loaded in one arithmetic."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.recursion import sweep
from markovia.engine.cpu.plan import Layout
from markovia.engine.cpu.simd.conversion import from_logs, to_logs
from markovia.engine.cpu.simd.intrinsics import form
from markovia.engine.cpu.simd.memory import empty, workspace
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.engine.cpu.simd.packing import look_up
from markovia.engine.cpu.simd.semirings import Extended, MaxPlus, Number, Scaled
from markovia.engine.cpu.simd.tiles import TILE
from markovia.engine.graph import NO_SHIFTS
from markovia.engine.trellis import Trellis

Result = TypeVar("Result")

NOTHING = np.empty((0, 0, 0))


class Underflow(Exception):
    """`Scaled` arithmetic could not prove that it lost nothing."""


class Block:
    """The evidence, and any moves that vary by row, for the columns of a layout."""

    def __init__(self, trellis: Trellis, layout: Layout, kind: type[Number], rows: Ints) -> None:
        self.trellis, self.layout, self.kind, self.rows = trellis, layout, kind, rows
        self.form = form(kind, layout.lanes)
        self.slots = trellis.transitions.graph.n_expanded
        if callable(trellis.log_emissions):
            self.evidence, self.shifts = self._converted(trellis.log_emissions(rows))
        else:
            lookup, codes = trellis.log_emissions
            table = lookup.planes(kind)
            self.evidence, self.shifts = empty(len(table), table.shape[2], len(rows)), NO_SHIFTS
            for part in range(self.form.parts):
                look_up(table[part], codes, rows, self.evidence[part])
        if trellis.state_of is not None:
            self.evidence = self.evidence.take(trellis.state_of, axis=1)
        self.move_weights: Floats | None = None
        if callable(trellis.transitions.log_weights):
            self.move_weights, self.move_shifts = self._converted(
                trellis.transitions.log_weights(rows)
            )
            # What is taken out of a move is put back with the evidence of the row that it enters.
            self._clear_first_rows(self.move_shifts.reshape(layout.shape))
            self.shifts = self.move_shifts + (self.shifts if self.shifts.size else 0)

    def _converted(self, log_weights: Floats) -> tuple[Floats, Floats]:
        logs = np.ascontiguousarray(log_weights.T, dtype=np.float64)
        if logs.shape[1] != len(self.rows) or not logs.flags.writeable:
            logs = np.array(np.broadcast_to(logs, (len(logs), len(self.rows))), order="C")
        planes = logs[None] if self.form.parts == 1 else empty(self.form.parts, *logs.shape)
        shifts = empty(len(self.rows))
        if not from_logs(form(self.kind, WIDTH), logs, planes, shifts):
            raise ValueError("a log density or log weight is NaN or plus infinity")
        return planes, shifts

    def _clear_first_rows(self, by_column: Floats) -> None:
        starts, offsets = self.layout.starts, self.trellis.offsets
        opens = offsets[np.searchsorted(offsets, starts)] == starts
        if self.trellis.continues:
            opens &= starts > 0
        by_column[:, 0][opens] = 0
        # A piece of one row idles on it, and its total is read from the last of those columns.
        by_column[:, -1][opens & (self.layout.lengths == 1)] = 0

    def planes(self, lead: bool = False) -> Floats:
        """Room for a sweep to keep its messages. With `lead`, zeros lie just before it."""
        return empty(self.form.parts, self.slots + 1, len(self.rows), lead=lead)

    def from_start(self, kept: Floats = NOTHING) -> Floats:
        """Sweep a lone sequence forwards, keeping weighed messages. Returns (1,) its log total."""
        start = self.trellis.log_start[None, :, None].copy()
        return self.sweep(False, start, NOTHING, kept, True)[1, :]

    def logs(self, planes: Floats) -> Floats:
        logs = empty(*planes.shape[1:])
        to_logs(form(self.kind, WIDTH), planes, logs)
        return logs

    def sweep(
        self,
        backward: bool,
        incoming: Floats,
        outgoing: Floats = NOTHING,
        kept: Floats = NOTHING,
        keep_weighed: bool = False,
    ) -> Floats:
        """Run `kernels.recursion.sweep`, and return its `logs`."""
        layout, moves = self.layout, self.trellis.transitions
        if self.move_weights is None:
            operator = moves.operator(self.form, backward)
        else:
            operator = moves.edges(self.move_weights, backward)
        logs = np.empty((2, layout.pieces.size))
        work = workspace(
            3, self.form.parts, self.slots + -self.slots % (TILE * WIDTH), layout.lanes
        )
        if not sweep(
            self.form, operator, backward, self.evidence, self.shifts, layout.lengths,
            incoming, outgoing, logs, kept, keep_weighed, work,
        ):  # fmt: skip
            raise Underflow
        return logs


def on_block(
    trellis: Trellis,
    layout: Layout,
    job: Callable[[Block], Result],
    best: bool = False,
) -> Result:
    """Do a job in the quickest arithmetic that is exact for it. `best` asks for Viterbi's."""
    rows = layout.rows()
    if best:
        return job(Block(trellis, layout, MaxPlus, rows))
    if not trellis.transitions.graph.is_left_to_right and not trellis.transitions.graph.memory:
        try:
            return job(Block(trellis, layout, Scaled, rows))
        except Underflow:
            pass
    return job(Block(trellis, layout, Extended, rows))
