"""Cutting sequences into subsequences, and arranging those across the SIMD lanes in blocks.

Neighbouring subsequences share one row, their *boundary*, so every transition lies in just one.
A plan depends only on the sizes of the job, never on the number of threads.
"""

import math
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from markovia.core.types import Bools, Floats, Ints
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.memory import empty
from markovia.engine.cpu.simd.operations import MAX_LANES, WIDTH
from markovia.engine.cpu.simd.packing import lay_out
from markovia.engine.cpu.simd.semirings import Scaled
from markovia.engine.graph import TransitionGraph

IDLE = -1
"""The subsequence in an unused lane. Arrays by subsequence have an extra last entry for it."""
_LANES, _NO_INTS, _NO_FLOATS = np.arange(MAX_LANES), np.empty(0, np.int64), np.empty(0)
BLOCK_CELLS = 1 << 18
"""States times columns in a block: enough to dwarf the Python around it, yet still in cache.
That is for a job with two planes, as Viterbi is; others share out the same room."""
MAX_CELLS = 1 << 22
"""The same, where there is a reason to leave the cache."""
MAX_SCORES = 1 << 25
"""The same for Viterbi, where cutting a sequence would triple the work and fill no lanes."""
MIN_ROWS, MAX_ROWS = 768, 4096
"""The usual limits on a subsequence, between which it is as long as fills a block."""
WIDE_ROWS = 1 << 16
"""The least job that may get `MAX_LANES`."""
OVERHEAD = 60_000
"""Nanoseconds, roughly, that Python spends on one block."""
MAX_BATCHES = 32
"""Threads take blocks in batches, each of which has its own running sums."""
MIN_SHARED_CELLS = 40_000
"""With fewer states times rows in short sequences, threads would only wait for the interpreter."""


class Layout:
    """Where the subsequences of one block lie: in groups that each fill the lanes.

    A *column* is one step of one lane, in the order (groups, steps, lanes).
    """

    def __init__(
        self, offsets: Ints, starts: Ints, lengths: Ints, subsequences: Ints, is_small: bool = False
    ) -> None:
        """`subsequences` (groups, lanes) index `starts` and `lengths`, or are `IDLE`.

        The layouts of a small job cache their arrays by column.
        """
        self._offsets, self.subsequences, self._is_small = offsets, subsequences, is_small
        self.groups, self.lanes = subsequences.shape
        self.starts = starts[subsequences]
        self.lengths = np.where(subsequences == IDLE, 0.0, lengths[subsequences])
        longest = int(self.lengths.max())
        # An odd count keeps the rows of a plane from falling into the same cache sets.
        self.steps = longest + -longest % WIDTH if self.lanes == 1 else longest | (longest > 32)
        self.columns = subsequences.size * self.steps
        self.shape = self.groups, self.steps, self.lanes
        self.width = width = max(self.lanes, WIDTH)
        """The columns of one step; or with one lane, of as many steps as fill a vector."""
        self._ranges = np.empty((3 * self.groups, width))
        firsts, lasts, strides = self._ranges.reshape(3, -1, width)
        firsts[:] = self.starts + _LANES[:width] // self.lanes
        lasts[:], strides[:] = self.starts + np.maximum(self.lengths - 1, 0), width // self.lanes
        self._rows: Ints | None = None
        self._weights: Floats | None = None

    def rows(self) -> Ints:
        """(columns,) the row in each. A lane that has finished repeats its last row."""
        rows = self._rows
        if rows is None:
            rows = empty(self.columns, dtype=np.int64)
            lay_out(vector_type(Scaled, self.width), self._ranges, self._ranges, rows, _NO_FLOATS)
            self._rows = rows if self._is_small else None
        return rows

    def column_weights(self, is_first: Floats, weights: Floats | None = None) -> Floats:
        """(columns,) the subsequence's weight where its row is to be counted, else 0.

        A boundary belongs to the subsequence that ends there, so a first row counts only where
        `is_first`. Both are by subsequence. Without `weights`, `is_first` must be the plan's own.
        """
        if weights is None and self._weights is not None:
            return self._weights
        by_lane, by_column = np.empty((2, self.groups, self.width)), empty(self.columns)
        by_lane[:] = self.subsequences != IDLE if weights is None else weights[self.subsequences]
        by_lane[0, :, : self.lanes] *= is_first[self.subsequences]
        dtype = vector_type(Scaled, self.width)
        lay_out(dtype, self._ranges, by_lane.reshape(-1, self.width), _NO_INTS, by_column)
        if weights is None and self._is_small:
            self._weights = by_column
        return by_column

    @cached_property
    def sequence_of(self) -> Ints:
        """(groups, lanes) the sequence in each lane; any one, in an idle lane."""
        return self._offsets.searchsorted(self.starts, "right") - 1

    @cached_property
    def is_first(self) -> Bools:
        """(groups, lanes) whether each lane begins its sequence."""
        return np.asarray(self._offsets[self.sequence_of] == self.starts)

    @cached_property
    def ending(self) -> Ints:
        """(groups, lanes) the sequence that ends in each lane, or -1."""
        is_last = self._offsets[self.sequence_of + 1] == self.starts + self.lengths
        return np.where(is_last, self.sequence_of, -1)


class Plan:
    """The subsequences of some sequences, in the order of the rows, and their blocks."""

    def __init__(
        self, offsets: Ints, graph_size: tuple[int, int, int], keep_whole: bool, n_planes: int
    ) -> None:
        self.offsets, self.n_rows = offsets, int(offsets[-1])
        self.states, self.edges, self.max_duration = graph_size
        self.row_time = 10 + 1.5 * self.states + self.edges / 16
        """Nanoseconds, roughly, for one row in one lane. A full vector takes twice as long."""
        self._block_cells = 2 * BLOCK_CELLS // n_planes
        self.fits_lanes = self.states * WIDTH * 128 <= MAX_CELLS
        is_wide = self.states <= 16 and self.n_rows >= WIDE_ROWS and not keep_whole
        self.lanes = MAX_LANES if is_wide else WIDTH
        """With few states, a step mostly waits for the one before. More lanes fill that time."""
        transitions = offsets[1:] - offsets[:-1] - 1
        longest, usual = self._subsequence_sizes(len(transitions), keep_whole)
        if not self.fits_lanes and n_planes == 2 and self.n_rows * self.states <= MAX_SCORES:
            longest = self.n_rows
        self.can_guess = self.fits_lanes and usual >= 6 * self.max_duration
        """Whether a subsequence may be long enough to forget how it began."""
        if self.max_duration and not self.can_guess:
            longest, usual = self._subsequence_sizes(len(transitions), True)
        self.has_boundaries = bool(transitions.max() > longest)
        if self.has_boundaries:
            parts = np.where(transitions > longest, -(-transitions // usual), 1)
            self.sequence_of = np.repeat(np.arange(len(transitions)), parts)
            self.bounds = np.concatenate(((0,), parts.cumsum()))
            """(sequences + 1,) each sequence's first subsequence, then the number of them."""
            rank = np.arange(len(self.sequence_of)) - self.bounds[self.sequence_of]
            # The longer subsequences come first, so that those of a block are neighbours.
            least, extra = (array[self.sequence_of] for array in np.divmod(transitions, parts))
            begin, end = ((rank + k) * least + np.minimum(rank + k, extra) for k in (0, 1))
            self.starts, self.lengths = offsets[self.sequence_of] + begin, end - begin + 1
        else:
            self.bounds = np.arange(len(offsets))
            self.sequence_of = self.bounds[:-1]
            self.starts, self.lengths = offsets[:-1].copy(), transitions + 1
        self.n_subsequences = len(self.starts)
        self.layouts = self.arrange(np.arange(self.n_subsequences))
        self.is_single = self.n_subsequences == 1
        """Whether there is one short sequence. Python is then most of the cost, and the operations
        save a quarter or more of their time by doing without a `Pass`."""
        self._trials: dict[int, Layout] = {}
        self._warm_ups: dict[tuple[int, bool], list[Layout]] = {}

    def _subsequence_sizes(self, n_sequences: int, keep_whole: bool) -> tuple[int, int]:
        """The most transitions that are left uncut, and those in a subsequence of what is cut."""
        states, lanes = self.states, self.lanes
        if not self.fits_lanes:
            return (max(MAX_CELLS // states, 64),) * 2
        if self.n_rows * self.row_time < 3 * OVERHEAD or self.n_rows < 4 * MIN_ROWS:
            return self.n_rows, self.n_rows
        usual = max(self._block_cells // (states * lanes), MIN_ROWS, 16 * self.max_duration)
        usual = min(usual, MAX_ROWS, MAX_CELLS // (states * lanes))
        # Two threads' worth of full vectors, or a multiple, leaves no lane idle.
        wanted = -(-self.n_rows // (2 * lanes * usual)) * 2 * lanes
        even = max(-(-self.n_rows // wanted), 64)
        if keep_whole:
            return max(even, MAX_CELLS // (states * min(n_sequences, lanes))), even
        return max(even, min(4 * usual, self.n_rows // (2 * lanes))), even

    def arrange(self, subsequences: Ints, extents: tuple[Ints, Ints] | None = None) -> list[Layout]:
        """Blocks of subsequences of like length. `extents` replaces their starts and lengths."""
        starts, lengths = extents or (self.starts, self.lengths)
        is_small = bool(lengths.sum() <= 1 << 16)
        layout = partial(Layout, self.offsets, starts, lengths, is_small=is_small)
        if len(subsequences) == 1:
            return [layout(subsequences[None])]
        subsequences = subsequences[np.argsort(-lengths[subsequences], kind="stable")]
        descending = lengths[subsequences]
        rows_per_overhead = OVERHEAD / self.row_time * WIDTH / 2
        total = int(descending.sum())
        wanted = max(total * self.states / self._block_cells, min(total / 2 / rows_per_overhead, 8))
        # An even number of like blocks keeps two threads equally busy.
        n_blocks = 2 * math.ceil(wanted / 2) if wanted > 1 else 1
        layouts: list[Layout] = []
        first = 0
        while first < len(subsequences):
            columns = -(-total // max(n_blocks - len(layouts), 1))
            steps = int(descending[first])
            in_lanes = self.fits_lanes and descending[first : first + WIDTH].sum() > 2.5 * steps
            lanes = self.lanes if in_lanes else 1
            idle = np.cumsum(steps - descending[first : first + max(columns // steps, 1)])
            count = int(np.searchsorted(idle, rows_per_overhead * lanes / WIDTH, side="right"))
            block = np.full(count + -count % lanes, IDLE)
            taken = subsequences[first : first + len(block)]
            block[: len(taken)] = taken
            layouts.append(layout(block.reshape(-1, lanes)))
            first, total = first + len(taken), total - int(lengths[taken].sum())
        return layouts

    def trial(self, steps: int) -> Layout:
        """Up to so many rows at each of a few places, in two lanes each."""
        if steps not in self._trials:
            lanes = _LANES[: self.lanes]
            chosen = self.boundaries[lanes * 4 // self.lanes * len(self.boundaries) // 4]
            starts = self.starts[chosen]
            lengths = np.full(self.lanes, min(steps, self.lengths[chosen].min()))
            self._trials[steps] = Layout(self.offsets, starts, lengths, lanes[None], is_small=True)
        return self._trials[steps]

    def warm_ups(self, steps: int, backward: bool) -> list[Layout]:
        """Blocks of the `steps` rows up to each boundary, numbered as the subsequence past it."""
        if (steps, backward) not in self._warm_ups:
            senders, receivers = self.boundaries + backward, self.boundaries + (not backward)
            starts, lengths = np.zeros((2, self.n_subsequences), np.int64)
            lengths[receivers] = np.minimum(self.lengths[senders], steps)
            skipped = 0 if backward else self.lengths[senders] - lengths[receivers]
            starts[receivers] = self.starts[senders] + skipped
            self._warm_ups[steps, backward] = self.arrange(receivers, (starts, lengths))
        return self._warm_ups[steps, backward]

    @cached_property
    def is_first(self) -> Floats:
        """By subsequence: 1 if it begins its sequence, else 0."""
        is_first = np.zeros(self.n_subsequences + 1)
        is_first[self.bounds[:-1]] = 1
        return is_first

    @cached_property
    def boundaries(self) -> Ints:
        """The subsequences that another follows in the same sequence."""
        return np.flatnonzero(self.is_first[1:-1] == 0)

    @cached_property
    def batches(self) -> list[list[Layout]]:
        count = min(len(self.layouts), MAX_BATCHES)
        if not self.has_boundaries and self.n_rows * self.states < MIN_SHARED_CELLS:
            count = 1
        # Threads that start far apart do not fault on the same pages of a result.
        order = sorted(range(count), key=lambda at: at % -(-count // 2))
        return [self.layouts[at::count] for at in order]


@lru_cache(maxsize=32)
def _cached_plan(offsets: bytes, *sizes: Any) -> Plan:
    return Plan(np.frombuffer(offsets, np.int64), *sizes)


def plan_for(
    offsets: Ints, graph: TransitionGraph, keeps_messages: bool = True, max_plus: bool = False
) -> Plan:
    """The plan for a job. Recent ones are cached, since a fit asks again at every iteration."""
    # Cutting a chain that never forgets its start only adds a pass, if memory allows the whole.
    keep_whole = keeps_messages and graph.is_left_to_right
    build = _cached_plan if len(offsets) <= 1 << 16 else _cached_plan.__wrapped__
    graph_size = graph.n_expanded, graph.n_edges, graph.max_duration
    n_planes = 2 if max_plus else 4 if keeps_messages else 1
    return build(offsets.tobytes(), graph_size, keep_whole, n_planes)
