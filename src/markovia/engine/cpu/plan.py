"""Cutting sequences into pieces, and arranging pieces across lanes.

Neighbouring pieces of a sequence share one row, their *seam*, so every move lies in one piece.
A plan depends only on the sizes of the job, never on the number of threads.
"""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd.memory import empty
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH
from markovia.engine.cpu.simd.packing import lay_out
from markovia.engine.graph import TransitionGraph

IDLE = -1
"""The piece in an unused lane. Arrays by piece have one extra entry at the end for it."""
LANES, NO_INTS, NO_FLOATS = np.arange(WIDTH), np.empty(0, np.int64), np.empty(0)
BLOCK_CELLS = 1 << 18
"""Slots times columns in a block: enough to dwarf the Python around it, yet still in cache."""
MAX_CELLS = 1 << 22
"""The same, where there is a reason to leave the cache."""
SHORTEST, LONGEST = 768, 4096
"""The usual rows in a piece, between which it is as long as fills a block."""
OVERHEAD = 60_000
"""Nanoseconds, roughly, that Python spends on one block."""
BATCHES = 32
"""Blocks are dealt out in at most this many batches, each with its own running sums."""


class Size(NamedTuple):
    """What a plan needs to know of a graph."""

    slots: int
    edges: int
    memory: int

    @property
    def row_time(self) -> float:
        """Nanoseconds, roughly, for one row in one lane. A full vector takes twice as long."""
        return 10 + 1.5 * self.slots + self.edges / 16

    @property
    def fits_lanes(self) -> bool:
        return self.slots * WIDTH * 128 <= MAX_CELLS


class Layout:
    """The pieces of one block, in groups that each fill the lanes."""

    def __init__(self, pieces: Ints, starts: Ints, lengths: Ints, is_small: bool = False) -> None:
        """`pieces` (groups, lanes) index `starts` and `lengths`, or are `IDLE`.

        The layouts of a small job remember their columns.
        """
        self.pieces, self.is_small = pieces, is_small
        self.groups, self.lanes = pieces.shape
        self.starts = starts[pieces]
        self.lengths = np.where(pieces == IDLE, 0.0, lengths[pieces])
        longest = int(self.lengths.max())
        # An odd count keeps the rows of a plane from falling into the same cache sets.
        self.steps = longest + -longest % WIDTH if self.lanes == 1 else longest | (longest > 32)
        self.columns = pieces.size * self.steps
        self.shape = self.groups, self.steps, self.lanes
        self._spans = np.empty((3 * self.groups, WIDTH))
        firsts, lasts, strides = self._spans.reshape(3, -1, WIDTH)
        firsts[:] = self.starts + LANES // self.lanes
        lasts[:], strides[:] = self.starts + np.maximum(self.lengths - 1, 0), WIDTH // self.lanes
        self._rows: Ints | None = None
        self._counts: Floats | None = None

    def rows(self) -> Ints:
        """(columns,) the row in each column."""
        rows = self._rows
        if rows is None:
            rows = empty(self.columns, dtype=np.int64)
            lay_out(VECTOR, self._spans, self._spans, rows, NO_FLOATS)
            self._rows = rows if self.is_small else None
        return rows

    def counts(self, opens: Floats, weights: Floats | None = None) -> Floats:
        """(columns,) the piece's weight in each column whose row it answers for, else 0.

        A seam belongs to the piece that ends there, so a first row counts only if its piece
        `opens`. Both are by piece. Without `weights`, `opens` must be the plan's own.
        """
        if weights is None and self._counts is not None:
            return self._counts
        by_lane, counts = np.empty((2, self.groups, WIDTH)), empty(self.columns)
        by_lane[:] = self.pieces != IDLE if weights is None else weights[self.pieces]
        by_lane[0, :, : self.lanes] *= opens[self.pieces]
        lay_out(VECTOR, self._spans, by_lane.reshape(-1, WIDTH), NO_INTS, counts)
        if weights is None and self.is_small:
            self._counts = counts
        return counts


def arrange(size: Size, pieces: Ints, starts: Ints, lengths: Ints) -> list[Layout]:
    """Blocks for these pieces, with those of like length together."""
    is_small = bool(lengths.sum() <= 1 << 16)
    if len(pieces) == 1:
        return [Layout(pieces[None], starts, lengths, is_small)]
    pieces = pieces[np.argsort(-lengths[pieces], kind="stable")]
    sorted_lengths = lengths[pieces]
    rows_per_overhead = OVERHEAD / size.row_time * WIDTH / 2
    total = int(sorted_lengths.sum())
    wanted = max(total * size.slots / BLOCK_CELLS, min(total / (2 * rows_per_overhead), 8))
    # An even number of like blocks keeps two threads equally busy.
    columns = total // (2 * math.ceil(wanted / 2)) + 1 if wanted > 1 else total
    layouts, first = [], 0
    while first < len(pieces):
        steps = int(sorted_lengths[first])
        in_lanes = size.fits_lanes and sorted_lengths[first : first + WIDTH].sum() > 2.5 * steps
        lanes = WIDTH if in_lanes else 1
        idle = np.cumsum(steps - sorted_lengths[first : first + max(columns // steps, 1)])
        count = int(np.searchsorted(idle, rows_per_overhead * lanes / WIDTH, side="right"))
        block = np.full(count + -count % lanes, IDLE)
        taken = pieces[first : first + len(block)]
        block[: len(taken)] = taken
        layouts.append(Layout(block.reshape(-1, lanes), starts, lengths, is_small))
        first += len(taken)
    return layouts


class Plan:
    """The pieces of some sequences, in the order of the rows, and their blocks."""

    def __init__(self, offsets: Ints, size: Size, keep_whole: bool) -> None:
        self.size = size
        self.n_rows = int(offsets[-1])
        moves = offsets[1:] - offsets[:-1] - 1
        longest, usual = self._piece_sizes(len(moves), keep_whole)
        self.can_guess = size.fits_lanes and usual >= 6 * size.memory
        """Whether a piece may be long enough to forget how it began."""
        if size.memory and not self.can_guess:
            longest, usual = self._piece_sizes(len(moves), True)
        self.has_seams = bool(moves.max() > longest)
        if self.has_seams:
            cuts = np.where(moves > longest, -(-moves // usual), 1)
            self.owners = np.repeat(np.arange(len(moves)), cuts)
            self.bounds = np.concatenate(((0,), cuts.cumsum()))
            rank = np.arange(len(self.owners)) - self.bounds[self.owners]
            # The longer pieces come first, so that a block's pieces are neighbours.
            least, extra = (each[self.owners] for each in np.divmod(moves, cuts))
            begin, end = ((rank + k) * least + np.minimum(rank + k, extra) for k in (0, 1))
            self.starts, self.lengths = offsets[self.owners] + begin, end - begin + 1
        else:
            self.bounds = np.arange(len(offsets))
            self.owners, self.starts, self.lengths = (
                self.bounds[:-1],
                offsets[:-1].copy(),
                moves + 1,
            )
        self.n_pieces = len(self.starts)
        self.layouts = self.arrange(np.arange(self.n_pieces))
        self.is_lone = self.n_pieces == 1
        """Whether there is one short sequence, for which the Python is most of the cost."""
        self._trials: dict[int, Layout] = {}
        self._run_ups: dict[tuple[int, bool], list[Layout]] = {}

    def _piece_sizes(self, n_sequences: int, keep_whole: bool) -> tuple[int, int]:
        """The most moves that are left uncut, and the moves in a piece of what is cut."""
        slots = self.size.slots
        if not self.size.fits_lanes:
            return (max(MAX_CELLS // slots, 64),) * 2
        if self.n_rows * self.size.row_time < 3 * OVERHEAD or self.n_rows < 4 * SHORTEST:
            return self.n_rows, self.n_rows
        usual = max(BLOCK_CELLS // (slots * WIDTH), SHORTEST, 16 * self.size.memory)
        usual = min(usual, LONGEST, MAX_CELLS // (slots * WIDTH))
        # Two threads' worth of full vectors, or a multiple, leaves no lane idle.
        wanted = -(-self.n_rows // (2 * WIDTH * usual)) * 2 * WIDTH
        even = max(-(-self.n_rows // wanted), 64)
        if keep_whole:
            return max(even, MAX_CELLS // (slots * min(n_sequences, WIDTH))), even
        return max(even, min(4 * usual, self.n_rows // (2 * WIDTH))), even

    def arrange(self, pieces: Ints) -> list[Layout]:
        return arrange(self.size, pieces, self.starts, self.lengths)

    def trial(self, steps: int) -> Layout:
        """Up to so many rows at each of a few places, in two lanes each."""
        if steps not in self._trials:
            pieces = self.seams[LANES // 2 * len(self.seams) * 2 // WIDTH]
            lengths = np.full(WIDTH, min(steps, self.lengths[pieces].min()))
            self._trials[steps] = Layout(LANES[None], self.starts[pieces], lengths, True)
        return self._trials[steps]

    def run_ups(self, steps: int, backward: bool) -> list[Layout]:
        """Blocks of the `steps` rows that lead to each seam, filed under the piece beyond it."""
        if (steps, backward) not in self._run_ups:
            givers, takers = self.seams + backward, self.seams + (not backward)
            starts, lengths = np.zeros((2, self.n_pieces), np.int64)
            lengths[takers] = np.minimum(self.lengths[givers], steps)
            skipped = 0 if backward else self.lengths[givers] - lengths[takers]
            starts[takers] = self.starts[givers] + skipped
            self._run_ups[steps, backward] = arrange(self.size, takers, starts, lengths)
        return self._run_ups[steps, backward]

    @cached_property
    def opens(self) -> Floats:
        """By piece: 1 if it begins its sequence, else 0."""
        opens = np.zeros(self.n_pieces + 1)
        opens[self.bounds[:-1]] = 1
        return opens

    @cached_property
    def seams(self) -> Ints:
        """The pieces that another follows in the same sequence."""
        return np.flatnonzero(self.opens[1:-1] == 0)

    @cached_property
    def batches(self) -> list[list[Layout]]:
        count = min(len(self.layouts), BATCHES)
        # Threads that start far apart do not fault on the same pages of a result.
        return [
            self.layouts[at::count]
            for at in sorted(range(count), key=lambda at: at % -(-count // 2))
        ]


@lru_cache(maxsize=32)
def _remembered(offsets: bytes, size: tuple[int, int, int], keep_whole: bool) -> Plan:
    return Plan(np.frombuffer(offsets, np.int64), Size(*size), keep_whole)


def plan_for(offsets: Ints, graph: TransitionGraph, keeps_messages: bool = True) -> Plan:
    """The plan for a job. Recent ones are remembered, since a fit asks again at every step."""
    # Cutting what never forgets its start would only add a pass, if memory allows the whole.
    keep_whole = keeps_messages and graph.is_left_to_right
    build = _remembered if len(offsets) <= 1 << 16 else _remembered.__wrapped__
    return build(offsets.tobytes(), (graph.n_expanded, graph.n_edges, graph.memory), keep_whole)
