"""The maximum-likelihood estimate of a generator from fully observed paths (Albert, 1962)."""

from typing import Any

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.fitting.counting import state_codes
from markovia.chain.fitting.results import ContinuousFit
from markovia.chain.matrices import divide_rows
from markovia.chain.ngrams import count_table, tally
from markovia.chain.states import Names
from markovia.core.errors import ObservationError
from markovia.core.types import Data, Floats
from markovia.data import Sequences, as_sequences
from markovia.data.arrays import as_array, as_numbers


def fit_continuous_chain(
    data: Data, times: Data, *, until: Any = None, states: Names = None
) -> ContinuousFit:
    """Estimate each rate as the number of jumps over the time spent in the state that they leave.

    Every jump must be in the data. A state that is repeated was still held at that time. The
    intervals on either side of a missing state are left out.

    Args:
        data: one sequence of states or many, each listed as it was entered.
        times: when, in the same form, or the name of a covariate. Dates count in days.
        until: when observation ended, for all sequences or for each; by default at the last row.

    >>> fit = fit_continuous_chain(["up", "down", "up"], times=[0, 8, 10], until=12)
    >>> fit.model.states, fit.model.rates.tolist()
    (('down', 'up'), [[-0.5, 0.5], [0.1, -0.1]])
    """
    sequences = as_sequences(data)
    (labels, codes), lasts = state_codes(sequences, states), sequences.offsets[1:] - 1
    size, durations = len(labels), _durations(sequences, times, until)
    following = np.roll(codes, -1)
    following[lasts] = codes[lasts]
    weights = np.ones(len(lasts)) if sequences.weights is None else sequences.weights
    per_step = np.repeat(weights, sequences.lengths)
    observed = (codes >= 0) & (following >= 0) & (per_step > 0)
    exposure = np.bincount(codes[observed], (durations * per_step)[observed], size).astype(float)
    if not exposure.any():
        raise ValueError("no time passes in the data: a sequence needs two times, or an end")
    jumped = observed & (codes != following)
    pairs, jumps = tally((codes[jumped], following[jumped]), jumped.sum(), size, per_step[jumped])
    if not (at_risk := exposure[pairs[:, 0]]).all():
        state = labels[pairs[at_risk.argmin(), 0]]
        raise ValueError(f"the state {state!r} is always left at once, so its rate is infinite")
    counts = count_table(pairs, jumps, size)[1]
    starts = np.bincount(codes[sequences.offsets[:-1]] + 1, weights, size + 1)[1:]
    rates = divide_rows(counts, np.where(exposure > 0, exposure, 1))
    model = ContinuousChain(rates, labels, starts / starts.sum() if starts.any() else None)
    log_likelihood = float(jumps @ (np.log(jumps / at_risk) - 1))
    sizes = int(np.count_nonzero(exposure)) * (size - 1), float(jumps.sum()) or 1.0
    return ContinuousFit(model, counts, exposure, log_likelihood, model.absorbing_states, *sizes)


def _durations(sequences: Sequences, times: Data, until: Any) -> Floats:
    """(steps,) the time from each row to the next, or to the end of observation."""
    if isinstance(times, str):
        if times not in sequences.covariates:
            raise ValueError(f"the data has no covariate {times!r} to take the times from")
        times = sequences.covariates[times]
    else:
        supplied = as_sequences(times, may_be_rows=False)
        same = supplied.n_sequences == 1 or np.array_equal(supplied.offsets, sequences.offsets)
        if not same or supplied.values.size != sequences.n_steps:
            raise ValueError("times must have one value for each state in the data")
        times = sequences.from_source_order(supplied.values.reshape(-1))
    times, lasts = _as_days(times), sequences.offsets[1:] - 1
    later = np.roll(times, -1)
    ends = times[lasts] if until is None else _as_days(as_array([until]).reshape(-1))
    if len(ends) not in (1, len(lasts)) or (not np.isfinite(ends).all() and until is not None):
        raise ValueError(f"until must be one time, or one for each of the {len(lasts):,} sequences")
    later[lasts] = ends
    if not (known := np.isfinite(times)).all():
        step = int(known.argmin())
        raise ObservationError(step, "a time is missing", "", sequences.place(step))
    if (durations := later - times)[step := int(durations.argmin())] < 0:
        problem = "the time is later than " + ("until" if step in lasts else "the next one")
        raise ObservationError(step, problem, "events must be in order", sequences.place(step))
    return np.asarray(durations)


def _as_days(times: Any) -> Floats:
    """Numbers as they are; dates and durations in days."""
    if times.dtype.kind == "O" and hasattr(times[0], "toordinal"):
        if getattr(times[0], "tzinfo", None):
            return as_numbers(np.array([time and time.timestamp() / 86400 for time in times]))
        times = times.astype("datetime64[us]")
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    return as_numbers(times / np.timedelta64(1, "D") if times.dtype.kind == "m" else times)
