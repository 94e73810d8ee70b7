"""Rates in continuous time, from the moments at which states were entered."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.fitting.counting import state_codes
from markovia.chain.fitting.estimation import Intervals, tail_of
from markovia.chain.fitting.ngrams import count_table, tally
from markovia.chain.matrices import Matrix, dense, divide_rows
from markovia.chain.structure import States
from markovia.core.display import Displayed, Table, cell_text
from markovia.core.errors import ObservationError, listing
from markovia.core.types import Data, Floats, Label
from markovia.data import Sequences, as_sequences
from markovia.data.arrays import as_array, as_numbers


@dataclass(frozen=True, eq=False)
class ContinuousFit(Displayed):
    """Fitted rates, and the evidence for them. `fit_continuous_chain` has an example."""

    model: ContinuousChain
    counts: Matrix
    """(states, states) the jumps seen; sparse if it is large."""
    exposure: Floats
    """(states,) the time spent in each."""
    log_likelihood: float
    """Of the jumps and their times, given each sequence's first state."""
    dead_ends: States
    """The states that the data never leaves. They are absorbing."""

    def intervals(self, level: float = 0.95) -> Intervals:
        """(states, states) Garwood's Poisson interval for each rate; NaN on the diagonal."""
        from scipy.special import gammainccinv, gammaincinv

        counts, tail = dense(self.counts, "an interval for every rate"), tail_of(level)
        with np.errstate(divide="ignore", invalid="ignore"):
            lower = np.where(counts > 0, gammaincinv(counts, tail) / self.exposure[:, None], 0)
            upper = gammainccinv(counts + 1, tail) / self.exposure[:, None]
        for end in (lower, upper):
            np.fill_diagonal(end, np.nan)
        return Intervals(lower, upper)

    def _sections(self) -> list[str | Table]:
        summary = (
            f"Fitted to {self.counts.sum():,.12g} jumps in a time of "
            f"{cell_text(self.exposure.sum())}: log-likelihood {cell_text(self.log_likelihood)}"
        )
        stuck = f"\nNever left in the data: {listing(self.dead_ends)}" if self.dead_ends else ""
        return [*self.model._sections(), summary + stuck]


def fit_continuous_chain(
    data: Data, times: Data, *, until: Any = None, states: Iterable[Label] | None = None
) -> ContinuousFit:
    """Estimate each rate as the jumps seen over the time spent waiting for them.

    Every jump must be in the data. A state that is repeated was still held at that time. The
    spells on either side of a missing state are left out.

    Args:
        data: one sequence of states or many, each listed as it was entered.
        times: when, in the same form, or the name of a covariate. Dates count in days.
        until: when watching ended, for all the sequences or for each; by default at the last row.

    >>> fit = fit_continuous_chain(["up", "down", "up"], times=[0, 8, 10], until=12)
    >>> fit.model.states, fit.model.rates.tolist()
    (('down', 'up'), [[-0.5, 0.5], [0.1, -0.1]])
    """
    sequences = as_sequences(data)
    (labels, codes), lasts = state_codes(sequences, states), sequences.offsets[1:] - 1
    count, spells = len(labels), _spells(sequences, times, until)
    following = np.roll(codes, -1)
    following[lasts] = codes[lasts]
    weights = np.ones(len(lasts)) if sequences.weights is None else sequences.weights
    per_step = np.repeat(weights, sequences.lengths)
    watched = (codes >= 0) & (following >= 0) & (per_step > 0)
    exposure = np.bincount(codes[watched], (spells * per_step)[watched], count).astype(np.float64)
    if not exposure.any():
        raise ValueError("no time passes in the data: a sequence needs two times, or an end")
    jumped = watched & (codes != following)
    pairs, totals = tally((codes[jumped], following[jumped]), jumped.sum(), count, per_step[jumped])
    if not (waited := exposure[pairs[:, 0]]).all():
        state = labels[pairs[waited.argmin(), 0]]
        raise ValueError(f"the state {state!r} is always left at once, so its rate is infinite")
    counts = count_table(pairs, totals, count)[1]
    starts = np.bincount(codes[sequences.offsets[:-1]] + 1, weights, count + 1)[1:]
    rates = divide_rows(counts, np.where(exposure > 0, exposure, 1))
    model = ContinuousChain(rates, labels, starts / starts.sum() if starts.any() else None)
    score = float(totals @ (np.log(totals / waited) - 1))
    return ContinuousFit(model, counts, exposure, score, model.absorbing_states)


def _spells(sequences: Sequences, times: Data, until: Any) -> Floats:
    """(steps,) the time from each row to the next, or to the end of watching."""
    if isinstance(times, str):
        if times not in sequences.covariates:
            raise ValueError(f"the data has no covariate {times!r} to take the times from")
        times = sequences.covariates[times]
    else:
        given = as_sequences(times, may_be_rows=False)
        same = given.n_sequences == 1 or np.array_equal(given.offsets, sequences.offsets)
        if not same or given.values.size != sequences.n_steps:
            raise ValueError("times must have one value for each state in the data")
        times = sequences.from_source_order(given.values.reshape(-1))
    moments, lasts = _as_days(times), sequences.offsets[1:] - 1
    later = np.roll(moments, -1)
    ends = moments[lasts] if until is None else _as_days(as_array([until]).reshape(-1))
    if len(ends) not in (1, len(lasts)) or (not np.isfinite(ends).all() and until is not None):
        raise ValueError(f"until must be one time, or one for each of the {len(lasts):,} sequences")
    later[lasts] = ends
    if not (known := np.isfinite(moments)).all():
        raise ObservationError(
            step := int(known.argmin()), "a time is missing", "", sequences.place(step)
        )
    if (spells := later - moments)[step := int(spells.argmin())] < 0:
        problem = "the time is later than " + ("until" if step in lasts else "the next one")
        raise ObservationError(step, problem, "events must be in order", sequences.place(step))
    return spells


def _as_days(times: Any) -> Floats:
    """Numbers as they are; dates and durations in days."""
    if times.dtype.kind == "O" and hasattr(times[0], "toordinal"):
        if getattr(times[0], "tzinfo", None):
            return as_numbers(np.array([time and time.timestamp() / 86400 for time in times]))
        times = times.astype("datetime64[us]")
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    return (
        np.asarray(times / np.timedelta64(1, "D")) if times.dtype.kind == "m" else as_numbers(times)
    )
