"""A stream's absent steps: as missing rows, or for a long gap by powers of the transitions."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from markovia.core.errors import ObservationError
from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Floats, Ints
from markovia.data import Sequences
from markovia.data.copies import concatenate
from markovia.data.gaps import MAX_FILLED_CELLS, filled
from markovia.data.time.steps import ROW
from markovia.engine import TransitionGraph, powers
from markovia.inference.gaps import FEW_ABSENT
from markovia.streaming.clock import with_gaps

NO_ROWS = np.empty(0, np.int64)


class Piece(NamedTuple):
    """Consecutive steps, few enough to be worked through at once."""

    data: Sequences
    absent: Ints = NO_ROWS
    """Its rows that stand for absent steps."""
    skipped: int = 0
    """The steps just before it that have no rows, and are crossed by powers."""


class Gaps:
    """How one stream crosses gaps.

    A long gap begins with enough missing rows to smooth every row before it, and to be the lags of
    the row after it. The rest of it is skipped.
    """

    def __init__(
        self, graph: TransitionGraph, logs: Floats | None, lag: int, lags: int, decodes: bool
    ) -> None:
        """`logs` are the weights of the edges, or None if they vary."""
        self.graph, self.logs, self.lags, self.n_plain = graph, logs, lags, max(lag, lags)
        # BLAS squares some 30 times faster than a recursion, but not in max-plus.
        self.squaring_cost = graph.n_expanded**3 / (1 if decodes else 30) / graph.n_edges

    def _skipped(self, data: Sequences, gaps: Ints) -> Ints:
        """(rows,) the part of each gap that costs less by powers."""
        if self.logs is None or self.graph.n_expanded > powers.MAX_STATES:
            return np.zeros_like(gaps)
        rest, cost = gaps - self.n_plain, np.log2(gaps + 1) * self.squaring_cost
        is_long = rest > cost.clip(FEW_ABSENT, MAX_FILLED_CELLS // 64)
        if self.lags:  # A forecast reads every missing row since the last observed one.
            is_long &= ~is_missing(data.values).reshape(data.n_steps, -1).all(axis=1)
        return rest * is_long

    def pieces(
        self, data: Sequences, gaps: Ints, held: Mapping[str, Floats], size: int, n_steps: int
    ) -> Iterator[Piece]:
        """Rows that follow `n_steps` steps, of which the last had the covariates `held`."""
        counts = gaps - (skipped := self._skipped(data, gaps))
        limit = MAX_FILLED_CELLS // (data.values[:1].size + len(data.covariates))
        if counts[row := int(counts.argmax())] > limit:
            problem = f"this model takes up to {limit:,} absent steps, one by one, but there are"
            hint = f"begin a new stream after the gap, or pass {option('step', ROW)}"
            step = n_steps + row + int(gaps[: row + 1].sum())
            raise ObservationError(step, f"{problem} {gaps[row]:,} before the row", hint)
        # A gap takes its covariates from the row before it, so each group has that row at its head.
        headed = concatenate([data.slice(0, 1).replace(covariates=held), data])
        is_start = (np.diff((counts + 1).cumsum() // size, prepend=-1) > 0) | (skipped > 0)
        for first, stop in pairwise([*np.flatnonzero(is_start).tolist(), data.n_steps]):
            group = with_gaps(headed.slice(first, stop + 1), np.append(0, counts[first:stop]))
            rows, positions = filled(group)
            rows, is_absent = rows.replace(times=None, elapsed=None), np.ones(rows.n_steps, bool)
            is_absent[np.s_[:] if positions is None else positions] = False
            after_gap = 1 + int(counts[first])
            cuts = {*range(1, rows.n_steps, size), rows.n_steps, after_gap if skipped[first] else 1}
            for start, end in pairwise(sorted(cuts)):
                count = int(skipped[first]) * (start == after_gap)
                yield Piece(rows.slice(start, end), np.flatnonzero(is_absent[start:end]), count)

    def factors(self, count: int, max_plus: bool = False) -> Iterator[Floats]:
        """Powers of the log transition matrix, whose product makes `count` transitions."""
        power = np.full((self.graph.n_expanded,) * 2, -np.inf)
        power[self.graph.sources, self.graph.targets] = self.logs
        for level in range(count.bit_length()):
            power = powers.log_powers(power, 2, max_plus)[1] if level else power
            if count >> level & 1:
                yield power
