"""The visits that a multi-state fit can use. Without one, an interval is only longer."""

from collections.abc import Iterable

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.types import Bools
from markovia.data import Sequences
from markovia.data.sequences import take_steps, with_ordered_times
from markovia.data.time.order import sequence_numbers
from markovia.data.time.values import Times
from markovia.data.timing import observed_rows
from markovia.inference.encoding import ErrorLocation


class UsableRows(ErrorLocation):
    """Some rows of the `given` data. As a context, it locates errors in the whole."""

    def __init__(self, data: Sequences) -> None:
        super().__init__(data)
        self.data, self._positions = data, np.arange(data.n_steps)

    def given_row(self, step: int) -> int:
        return int(self._positions[step])

    def drop_incomplete(self, covariates: Iterable[str]) -> int:
        """Leave out the rows that start an interval and lack a covariate, and count them."""
        data, is_dropped = self.data, np.zeros(self.data.n_steps, bool)
        for name in data.covariates.keys() & covariates:
            is_dropped |= is_missing(data.covariates[name])
        is_dropped[data.offsets[1:] - 1] = False
        return self._keep(~is_dropped)

    def drop_leading_gaps(self) -> int:
        """Leave out the rows before each sequence's first observation, and count them."""
        data = self.data
        n_seen = (is_seen := observed_rows(data)).cumsum()
        return self._keep(n_seen > (n_seen - is_seen)[data.offsets[:-1]].repeat(data.lengths))

    def _keep(self, is_kept: Bools) -> int:
        if is_kept.all() or not is_kept.any() or (data := self.data).times is None:
            return 0
        sequences, lengths = np.unique(sequence_numbers(data.offsets)[is_kept], return_counts=True)
        rows = take_steps(data.replace(times=None), np.flatnonzero(is_kept)).replace(
            lengths=lengths,
            weights=None if data.weights is None else data.weights[sequences],
            names=sequences if data.names is None else data.names[sequences],
        )
        self.data = with_ordered_times(rows, Times(data.times[is_kept], data.time_zone), data.step)
        self._positions = self._positions[is_kept]
        return data.n_steps - self.data.n_steps
