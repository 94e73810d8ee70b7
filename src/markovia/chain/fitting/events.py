"""Estimate a generator from timed states: a log of jumps (Albert, 1962), or snapshots."""

from typing import Any, NamedTuple

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.fitting.counting import state_codes
from markovia.chain.fitting.panel import PanelLikelihood
from markovia.chain.fitting.results import ContinuousFit
from markovia.chain.fitting.snapshots import MAX_STATES, fit_panel
from markovia.chain.matrices import divide_rows
from markovia.chain.ngrams import count_table, tally
from markovia.chain.states import Names
from markovia.core import progress
from markovia.core.errors import ObservationError
from markovia.core.labels import Labels
from markovia.core.notes import note, on_command_line, option
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences
from markovia.data.arrays import as_array, as_numbers
from markovia.data.sequences import sequence_weights
from markovia.data.time.grid import Intervals
from markovia.data.time.lengths import calendar_unit, lengths_between
from markovia.data.time.steps import ROW
from markovia.data.time.values import as_times

MAX_REPEATS = 0.05
"""The share of a log's rows that may repeat the state before, as a few stray rows do."""
MIN_GRID_INTERVALS = 10
"""Fewer may lie on a grid by chance."""


class _Rows(NamedTuple):
    """The data, and for each of its steps the state's code, the time and the weight."""

    data: Sequences
    states: Labels
    codes: Ints
    times: Array
    weights: Floats
    start: Floats | None

    @property
    def unit(self) -> str | None:
        return "day" if self.times.dtype.kind in "Mm" else None

    def grid(self) -> str:
        """The step of the times, or `ROW`."""
        if self.times is self.data.times and self.data.step not in (None, ROW):
            return str(self.data.step)
        return (
            Intervals.sampled(self.times, self.data.offsets, self.data.time_zone).step(None) or ROW
        )


@progress.shown("Fitting")
def fit_continuous_chain(
    data: Data,
    times: Data = None,
    *,
    snapshots: bool | None = None,
    until: Any = None,
    states: Names = None,
) -> ContinuousFit:
    """Estimate the rates of a chain in continuous time, from a log of jumps or from snapshots.

    In a log every jump is listed, and a rate is the jumps over the time spent in the state that
    they leave. A repeated state was still held, and the time around a missing one is left out.

    Between snapshots any jumps may pass unseen, so an interval contributes exp(Q t)[i, j]: the
    panel likelihood. A missing state only makes an interval longer.

    Args:
        data: one sequence of states or many.
        times: when, in the same form, or the name of a covariate; by default the data's own. Dates
            count in days, but monthly, quarterly or yearly snapshots in that unit: `model.unit`.
        snapshots: whether the rows are snapshots. By default they are if over 5% repeat the state
            before. A sequence's last row may only close a log, so it counts only on a regular grid.
            A note says which was chosen, unless `until` shows that the rows are a log.
        until: when a log ended, for all sequences or for each; by default at the last row.

    >>> fit = fit_continuous_chain(["up", "down", "up"], times=[0, 8, 10], until=12)
    >>> fit.model.states, fit.model.rates.tolist()
    (('down', 'up'), [[-0.5, 0.5], [0.1, -0.1]])
    >>> visits = fit_continuous_chain(["well", "well", "ill"], [0, 1, 2], snapshots=True)
    >>> visits.model.transition_matrix(1)[1].round(4)
    array([0.5, 0.5])
    """
    if snapshots not in (None, True, False):
        raise ValueError(f"snapshots must be True, False or None, not {snapshots!r:.60}")
    sequences = data if isinstance(data, Sequences) else as_sequences(data, step=ROW)
    labels, codes = state_codes(sequences, states)
    weights = sequence_weights(sequences)
    starts = np.bincount(codes[sequences.offsets[:-1]] + 1, weights, len(labels) + 1)[1:]
    start, per_step = (
        starts / starts.sum() if starts.any() else None,
        weights.repeat(sequences.lengths),
    )
    rows = _Rows(sequences, labels, codes, _times(sequences, times), per_step, start)
    durations = _durations(sequences, rows.times, until)
    if (is_chosen := snapshots is None) and (snapshots := _are_snapshots(rows, durations)):
        note(
            "states repeat from row to row, so the rows are taken as snapshots, with unseen jumps "
            f"between them; if every jump is listed at its time, pass {_as_log()}"
        )
    if snapshots:
        return _fit_snapshots(rows)
    fit = _fit_jumps(rows, durations)
    if is_chosen and until is None:
        as_snapshots = "--snapshots" if on_command_line.get() else "snapshots=True"
        note(
            "states seldom repeat from row to row, so each row is taken as a jump at its time; "
            f"if they are states as seen at visits, pass {as_snapshots}, and if not, {_as_log()}"
        )
    return fit


def _as_log() -> str:
    return "--jumps" if on_command_line.get() else "snapshots=False"


def _are_snapshots(rows: _Rows, durations: Floats) -> bool:
    codes, offsets = rows.codes, rows.data.offsets
    is_interval = (codes >= 0) & (np.roll(codes, -1) >= 0) & (durations > 0)
    is_interval[offsets[1:] - 1] = False
    is_repeat, n_intervals = is_interval & (codes == np.roll(codes, -1)), is_interval.sum()
    if is_repeat.sum() <= MAX_REPEATS * n_intervals:
        return False
    is_repeat[offsets[1:] - 2] = False
    is_regular = n_intervals >= MIN_GRID_INTERVALS and rows.grid() != ROW
    return bool(is_regular or is_repeat.sum() > MAX_REPEATS * n_intervals)


def _fit_snapshots(rows: _Rows) -> ContinuousFit:
    data, codes, unit = rows.data, rows.codes, rows.unit
    if len(rows.states) > MAX_STATES:
        raise ValueError(f"snapshots may have up to {MAX_STATES} states, not {len(rows.states):,}")
    seen = np.flatnonzero((codes >= 0) & (rows.weights > 0))
    is_interval = np.diff(data.sequence_at(seen)) == 0
    earlier, later = seen[:-1][is_interval], seen[1:][is_interval]
    lengths = _as_days(rows.times[later] - rows.times[earlier])
    if (is_clash := (lengths == 0) & (codes[earlier] != codes[later])).any():
        step, problem = int(later[is_clash.argmax()]), "two snapshots at one time differ"
        hint = f"keep one, or pass {_as_log()} if the rows are jumps"
        raise ObservationError(step, problem, hint, data.place(step))
    if not (kept := lengths > 0).any():
        raise ValueError("no time passes in the data: a sequence needs states at two times")
    earlier, later, lengths = earlier[kept], later[kept], lengths[kept]
    if unit and (calendar := calendar_unit(rows.times, rows.grid())):
        unit, ends = calendar, (rows.times[earlier], rows.times[later])
        lengths = lengths_between(*ends, unit, in_months=True)
    intervals = codes[earlier], codes[later], lengths, rows.weights[later]
    return fit_panel(PanelLikelihood(*intervals, len(rows.states)), rows.states, rows.start, unit)


def _fit_jumps(rows: _Rows, durations: Floats) -> ContinuousFit:
    labels, codes, per_step, size = rows.states, rows.codes, rows.weights, len(rows.states)
    following, lasts = np.roll(codes, -1), rows.data.offsets[1:] - 1
    following[lasts] = codes[lasts]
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
    rates = divide_rows(counts, np.where(exposure > 0, exposure, 1))
    model = ContinuousChain(rates, labels, rows.start, rows.unit)
    log_likelihood = float(jumps @ (np.log(jumps / at_risk) - 1))
    sizes = int(np.count_nonzero(exposure)) * (size - 1), float(jumps.sum()) or 1.0
    return ContinuousFit(model, counts, exposure, log_likelihood, model.absorbing_states, *sizes)


def _times(sequences: Sequences, times: Data) -> Array:
    """(steps,) in the order of the values."""
    if times is None:
        if sequences.times is None:
            raise ValueError(f"the data has no times of its own; give them with {option('times')}")
        return sequences.times
    if isinstance(times, str):
        if times not in sequences.covariates:
            raise ValueError(f"the data has no covariate {times!r} to take the times from")
        times = sequences.covariates[times]
    else:
        supplied = as_sequences(times, may_be_rows=False, step=ROW)
        same = supplied.n_sequences == 1 or np.array_equal(supplied.offsets, sequences.offsets)
        if not same or supplied.values.size != sequences.n_steps:
            raise ValueError("times must have one value for each state in the data")
        times = sequences.from_source_order(supplied.to_source_order(supplied.values.reshape(-1)))
    return _typed(times)


def _durations(sequences: Sequences, times: Array, until: Any) -> Floats:
    """(steps,) the time from each row to the next, or to the end of observation."""
    times, lasts = _as_days(times), sequences.offsets[1:] - 1
    later = np.roll(times, -1)
    ends = times[lasts] if until is None else _as_days(_typed(as_array([until]).reshape(-1)))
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


def _typed(times: Array) -> Array:
    """As datetime64, timedelta64 or floats."""
    if times.dtype.kind == "O" and getattr(times[0], "tzinfo", None):
        seconds = as_numbers(np.array([time and time.timestamp() for time in times]))
        return np.datetime64(0, "us") + seconds * np.timedelta64(10**6, "us")
    if times.dtype.kind == "O" and hasattr(times[0], "toordinal"):
        return times.astype("datetime64[us]")
    is_period = hasattr(times[0], "to_timestamp")
    if (
        is_period
        or isinstance(times[0], str)
        or (times.dtype.kind == "M" and np.isfinite(times).all())
    ):
        return as_times(times).values
    return times if times.dtype.kind in "Mm" else as_numbers(times)


def _as_days(times: Array) -> Floats:
    """Numbers as they are; dates and durations in days."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    return as_numbers(times / np.timedelta64(1, "D") if times.dtype.kind == "m" else times)
