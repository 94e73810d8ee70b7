"""What the families of counts share."""

import math
from typing import Any

import numpy as np
import scipy

from markovia.core.checks import whole_number
from markovia.core.types import Floats, Ints
from markovia.data import Sequences
from markovia.data.covariates import numeric_covariate
from markovia.emissions.base import Covariates, Emissions
from markovia.emissions.observations import refuse

LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(1024)])


def log_factorial(counts: Floats) -> Floats:
    """Of whole numbers. Small ones come from a table, which spares loading `scipy.special`."""
    if counts.max() < len(LOG_FACTORIALS):
        return LOG_FACTORIALS[counts.astype(np.intp)]
    return np.asarray(scipy.special.gammaln(counts + 1))


class Counts(Emissions):
    """A family over 0, 1, 2, ... Small counts are looked up in a table of log probabilities."""

    discrete = True

    def check(self, values: Floats) -> None:
        refuse((values < 0) | (np.floor(values) < values), values, "is not a count")

    def features(self, values: Floats) -> Floats:
        """The square root gives Poisson counts nearly the same variance at every rate."""
        return super().features(np.sqrt(values))

    def integer_codes(self, data: Sequences, unknown: str = "error") -> tuple[Ints, int] | None:
        codes = data.values
        if self.n_columns > 1:
            return None
        if codes.dtype != np.int64 or codes.ndim > 1 or codes.min() < 0:
            values = self.encode(data, unknown)[:, 0]
            codes = np.where(values == values, np.minimum(values, 2.0**62), -1).astype(np.int64)
        # Powers of two let many calls share a table.
        n_values = 1 << max(int(codes.max()), 1).bit_length()
        return (codes, n_values) if n_values <= max(256, len(codes) // 2) else None

    def _store_trials(self, trials: Any) -> None:
        """Check and keep a number of trials, or the name of the covariate that counts them."""
        if isinstance(trials, str):
            self._set(trials=trials, covariates=(trials,))
        else:
            self._set(trials=whole_number(trials, "trials", 1, 2**53))


def trials_at(trials: int | str, covariates: Covariates, needed: Any) -> Floats:
    """(steps,) the number of trials, which may be missing only where it is not `needed`."""
    if not isinstance(trials, str):
        return np.full(len(needed), float(trials))
    if trials not in covariates:
        raise ValueError(f"the number of trials is the covariate {trials!r}, which the data lacks")
    column = numeric_covariate(trials, covariates[trials])
    is_count = np.isfinite(column) & (column >= 0) & (np.floor(column) == column)
    wrong = ~is_count & (needed | (column == column))
    refuse(wrong[:, None], column[:, None], f"in {trials!r} is not a number of trials")
    return column
