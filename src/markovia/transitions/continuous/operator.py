"""`ContinuousTransitions`: a generator whose rates are log-linear in covariates.

The E step finds the expected jumps and the expected time at risk within each interval (Bladt and
Sørensen, 2005). Given those, the M step is a Poisson regression for each rate.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Table, cell_text
from markovia.core.domains import POSITIVE, REAL, Domain, restricted
from markovia.core.errors import plain
from markovia.core.labels import Labels
from markovia.core.logs import log_gradient
from markovia.core.notes import option
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.types import Array, Bools, Floats, Ints, Label
from markovia.data import Sequences
from markovia.data.covariates import position_of
from markovia.data.time.lengths import as_lengths, lengths_between, unit_name
from markovia.data.time.values import as_times
from markovia.engine import TransitionWeights
from markovia.engine.cpu.simd.packing import add_at
from markovia.regression import newton
from markovia.regression.formula import Formula, described
from markovia.transitions.base import PseudoTransitions, Transitions
from markovia.transitions.continuous.intervals import (
    OPEN,
    EncodedIntervals,
    Intervals,
    Structure,
    interval_kinds,
    structure_of,
)

MAX_STATES, MAX_CHANGES = 64, 100
MAX_KEPT = 1 << 18
"""Up to so many log probabilities are computed at once, and not block by block."""
MIN_SHARE = 1e-12
"""Of all the jumps: the least that a rate is left with, so that none becomes impossible."""
MAX_SPREAD = 2.0
"""The most by which an M step changes the log rates of the intervals, as a standard deviation."""
COVARIATES_HINT = (
    "an interval takes its covariates from the row that starts it, so fill it in, or drop the row"
)


class JumpSums(NamedTuple):
    """The sufficient statistics of each allowed jump, by the columns x of the design."""

    jumps: Floats
    """(jumps, columns) Σ expected jumps × x."""
    information: Floats
    """(jumps, columns, columns) Σ rate × expected time at risk × x xᵀ."""

    @property
    def gradient(self) -> Floats:
        """(jumps, columns) the score in the log rate and the slopes."""
        return self.jumps - self.information[:, 0]


class ContinuousTransitions(Transitions):
    """Transitions exp(Q t), where t is the time between two rows and Q is a generator.

    The rate from i to j is rates[i, j] · exp(slopes[i, j] · (x − typical x)). The covariates x are
    those of the row that starts an interval, so a sequence's last row needs none.

    Args:
        rates: (states, states) as for `ContinuousChain`. A rate of 0 is a forbidden jump.
        slopes: (states, states, terms) log hazard ratios: for each column of the formula, and then
            for each period but the first.
        formula: its typical values are where `rates` hold; they are 0 if it was never fitted.
        effects: flags in the shape of `slopes`, for those that a fit learns; by default all.
        changes: the times, numbers or dates, at which a new period begins.
        exact: the positions of the states whose every entry has a row at its time.
        marks: the value that such a row has, for each of those states.
        unit: the unit of time that the rates are per. It is needed for dates.
        in_months: whether dates are counted in whole months, as suits monthly snapshots.

    >>> wear = ContinuousTransitions([[0, 0.1], [0, 0]], [[0, np.log(2)], [0, 0]], "~ load")
    >>> wear.at({"load": 1})
    array([[-0.2,  0.2],
           [ 0. ,  0. ]])
    >>> wear.transition_matrix(5, {"load": 1})[0].round(3)
    array([0.368, 0.632])
    """

    is_continuous = True
    rates: Floats
    slopes: Any
    formula: Formula | None
    effects: Bools | None
    changes: tuple[Any, ...] | None
    exact: tuple[int, ...] | None
    marks: Labels | None
    unit: str | None
    in_months: bool
    design: Formula
    """The formula, or else one with no terms."""
    n_periods: int
    structure: Structure

    def __init__(
        self,
        rates: Any,
        slopes: Any = None,
        formula: Formula | str | None = None,
        effects: Any = None,
        changes: Iterable[Any] | None = None,
        exact: Iterable[int] | None = None,
        marks: Iterable[Label] | None = None,
        unit: str | None = None,
        in_months: bool = False,
    ) -> None:
        rates = numbers(rates, "rates", 2)
        count = whole_number(len(rates), "the states of a model in continuous time", 1, MAX_STATES)
        if rates.shape != (count, count) or rates.diagonal().any():
            rates = ContinuousChain(rates).rates * (1 - np.eye(count)) + 0.0
        require(rates >= 0, rates, "rates", "at least 0")
        formula = Formula(formula) if isinstance(formula, str) else formula
        design, changes = formula or Formula.linear(()), _changes(changes)
        if not design.is_free[0]:
            raise ValueError(f"a rate needs its intercept, which {design.text!r} removes")
        shape = count, count, len(design.names) + len(changes)
        slopes = np.zeros(shape) if slopes is None else numbers(slopes, "slopes", (2, 3))
        effects = None if effects is None else np.array(effects, bool)
        if np.atleast_3d(slopes).shape != shape or (effects is not None and effects.shape != shape):
            raise ValueError(f"slopes and effects must have the shape {shape}, for these terms")
        exact = tuple(whole_number(at, "an exact state", 0, count - 1) for at in exact or ())
        self._set(
            rates=rates,
            slopes=slopes.reshape(shape) * (rates > 0)[..., None] + 0.0 if shape[2] else None,
            formula=formula,
            effects=None if effects is None or effects.all() else effects,
            changes=changes or None,
            exact=exact or None,
            marks=Labels.of(exact if marks is None else marks, len(exact), "mark") or None,
            unit=unit_name(unit),
            in_months=bool(in_months),
            design=design,
            covariates=design.covariates,
            lags=design.lags,
            n_states=count,
            n_periods=1 + len(changes),
            structure=structure_of((rates > 0).tobytes(), count, exact),
        )

    # The model at given covariates

    def at(self, covariates: Mapping[str, Any] | None = None, time: Any = None) -> Floats:
        """(states, states) the generator Q, at these covariates and at typical ones of the others.

        `time` says in which period, as `since` does in `transition_matrix`.
        """
        period = self._bounds[1:].searchsorted(self._since(time), "right")
        generator = np.zeros(self.rates.shape)
        generator[self.structure.cells] = self.rates_in(self._design_at(covariates))[period, :, 0]
        return generator - np.diag(generator.sum(axis=1)) + 0.0

    def transition_matrix(
        self, time: Any, covariates: Mapping[str, Any] | None = None, since: Any = None
    ) -> Floats:
        """([times,] states, states) P(t), the probability of each state so long after each.

        `since` is when that begins, for rates that change: by default 0, or of dates the last change.
        """
        lengths = durations(time)
        intervals = self.intervals_after(since, lengths.ravel(), self._design_at(covariates))
        return self.matrices(intervals).reshape(*lengths.shape, *self.rates.shape)

    def occupation_times(
        self, horizon: float, covariates: Mapping[str, Any] | None = None, since: Any = None
    ) -> Floats:
        """(states, states) from each, the expected time in each up to a horizon, which may be inf."""
        if horizon == np.inf:
            first = max(self._bounds[-2] - self._since(since), 0)
            chain = ContinuousChain(self.at(covariates, self.changes and self.changes[-1]))
            later = map(chain.expected_times, self.transition_matrix(first, covariates, since))
            return self.occupation_times(first, covariates, since) + np.array(list(later))
        lengths = np.full(self.n_states, durations(horizon, 0))
        intervals = self.intervals_after(since, lengths, self._design_at(covariates))
        rates, graph = self.rates_in(intervals.design), self.structure.graph
        from_each = graph.sources[:, None] == np.arange(self.n_states)
        counts = np.exp(self.log_probabilities(intervals)) * from_each
        return np.asarray(self.structure.expectations(rates, intervals, counts)[0].sum(axis=0).T)

    def intervals_after(self, since: Any, lengths: Floats, design: Floats) -> Intervals:
        """Intervals of which nothing is known. `since` may be an array, already in the unit."""
        first = since if isinstance(since, np.ndarray) else self._since(since)
        kinds = np.full(len(lengths), OPEN)
        return Intervals(kinds, kinds, self._by_period(first, lengths), design)

    def matrices(self, intervals: Intervals) -> Floats:
        """(intervals, states, states)"""
        logs = self.log_probabilities(intervals)
        matrices, graph = np.zeros((logs.shape[1], *self.rates.shape)), self.structure.graph
        matrices[:, graph.sources, graph.targets] = np.exp(logs.T)
        return matrices

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """What each slope belongs to."""
        times = [cell_text(time) for time in self.changes or ()]
        periods = [f"time[{first} to {last}]" for first, last in pairwise(times)]
        return *self.design.names, *periods, *(f"time[from {last}]" for last in times[-1:])

    def _design_at(self, covariates: Mapping[str, Any] | None) -> Floats:
        if covariates and not self.covariates:
            raise ValueError("these rates follow no covariate")
        row = self.design.at(covariates) if covariates else self.design.typical_row[None]
        if len(row) > 1:
            raise ValueError("give one value for each covariate")
        return np.append(1, row[0] - self.design.typical_row)[:, None]

    @cached_property
    def _bounds(self) -> Floats:
        """(periods + 1,) in the unit."""
        changes = as_lengths(_typed(self.changes), self.unit) if self.changes else []
        return np.concatenate(([-np.inf], changes, [np.inf]))

    def _since(self, time: Any) -> float:
        if not self.changes:
            return 0.0
        if time is None:
            return float(self._bounds[-2]) if isinstance(self.changes[0], str) else 0.0
        return float(self.on_clock(_typed([time]))[0])

    def on_clock(self, times: Array) -> Floats:
        """Times as numbers in the unit, on the scale of the `changes`."""
        if self.changes and isinstance(self.changes[0], str) != (times.dtype.kind == "M"):
            own, other = ("numbers", "dates")[:: 1 if times.dtype.kind == "M" else -1]
            raise ValueError(f"the times at which the rates change are {own}, but these are {other}")
        return as_lengths(times, self.unit)

    def _by_period(self, starts: Any, lengths: Floats) -> Floats:
        """(periods, intervals) how much of each interval lies in each."""
        if not self.changes:
            return lengths[None]
        return np.diff((self._bounds[:, None] - starts).clip(0, lengths), axis=0)

    def rates_in(self, design: Floats) -> Floats:
        """(periods, jumps, intervals), or with 1 for all the intervals."""
        cells, width = self.structure.cells, len(design) - 1
        rates = self.rates[cells][None, :, None]
        if self.slopes is None:
            return rates
        slopes = self.slopes[cells]
        if self.changes:
            rates = rates * _ratios(np.vstack((0 * rates[0].T, slopes[:, width:].T)))[..., None]
        if width:
            rates = rates * _ratios(newton.linear_predictors(slopes[:, :width], design[1:]))
        return np.asarray(rates)

    # Inference

    def encode(self, data: Sequences) -> EncodedIntervals:
        """A first row has an interval of length 0."""
        firsts, times, zeros = data.offsets[:-1], data.times, np.zeros(data.n_steps, np.int64)
        design = np.zeros((1 + len(self.design.names), data.n_steps))
        design[0] = 1
        if data.n_steps == data.n_sequences:
            return EncodedIntervals.of(self.intervals_after(None, zeros * 0.0, design))
        if times is None:
            raise ValueError(NEEDS_TIMES.format(option("sort_by")))
        lengths = lengths_between(np.roll(times, 1), times, self.unit, self.in_months)
        lengths[firsts] = 0
        clock = self.on_clock(times) if self.changes else lengths
        if self.formula:
            design[1:, 1:] = (starting_rows(self.design, data)[:-1] - self.design.typical_row).T
            design[1:, firsts] = 0
        kinds = interval_kinds(data, self.marks) if self.marks else zeros + OPEN
        periods = self._bounds[1:].searchsorted(clock), self._by_period(np.roll(clock, 1), lengths)
        return EncodedIntervals.of(Intervals(kinds, *periods, design))

    def log_probabilities(self, intervals: Intervals) -> Floats:
        """(edges, intervals)"""
        return self.structure.log_probabilities(self.rates_in(intervals.design), intervals)

    def weights(self, encoded: EncodedIntervals) -> TransitionWeights:
        graph = self.structure.graph
        is_few = len(encoded.distinct.kinds) * graph.n_edges <= MAX_KEPT
        table = self.log_probabilities(encoded.distinct) if is_few else None

        def log_weights(rows: Ints) -> Floats:
            if table is not None:
                return table.take(encoded.index[rows], axis=1).T
            intervals, index = encoded.among(rows)
            return self.log_probabilities(intervals).take(index, axis=1).T

        return TransitionWeights(graph, log_weights)

    def state_matrix(self) -> Any:
        raise ValueError(
            "in continuous time the states have no one matrix; "
            "model.transitions.transition_matrix(time) gives that over any time"
        )

    # Learning

    def domains(self) -> dict[str, Domain]:
        return self._domains

    @cached_property
    def _domains(self) -> dict[str, Domain]:
        allowed = self.rates > 0
        if self.slopes is None:
            return {"rates": restricted(POSITIVE, allowed)}
        is_free = np.append(self.design.is_free[1:], np.ones(self.n_periods - 1, bool))
        free = allowed[..., None] & is_free & (True if self.effects is None else self.effects)
        return {"rates": restricted(POSITIVE, allowed), "slopes": restricted(REAL, free)}

    def axes(self, name: str) -> Axes:
        return (STATE, STATE, self.terms) if name == "slopes" else (STATE, STATE)

    def statistics(self, encoded: EncodedIntervals, rows: Ints, counts: Floats) -> JumpSums:
        intervals, index = encoded.among(rows)
        totals = np.zeros((len(intervals.kinds), counts.shape[1]))
        add_at(totals, index, np.ascontiguousarray(counts.T))
        return self.jump_sums(intervals, totals.T)

    def jump_sums(self, intervals: Intervals, counts: Floats) -> JumpSums:
        """From the (edges, intervals) transitions between the two ends of each interval."""
        rates, width = self.rates_in(intervals.design), len(intervals.design)
        times, jumps = self.structure.expectations(rates, intervals, counts)
        size, n_jumps = width + self.n_periods - 1, jumps.shape[1]
        sums = JumpSums(np.zeros((n_jumps, size)), np.zeros((n_jumps, size, size)))
        for period, exposures in enumerate(times[:, self.structure.cells[0]] * rates):
            columns = np.eye(width, size)
            columns[0, width + period - 1] += period > 0
            products = newton.weighted_products(intervals.design, exposures)
            sums.jumps[:] += np.vecdot(jumps[period, :, None], intervals.design) @ columns
            sums.information[:] += columns.T @ products @ columns
        return sums

    def _free(self, frozen: Frozen) -> Bools:
        """(jumps, 1 + terms)"""
        return np.dstack(list(self.free_entries(frozen).values()))[self.structure.cells]

    def m_step(self, statistics: JumpSums, frozen: Frozen) -> Self:
        """Each rate becomes its jumps over its time at risk; then the slopes take a Newton step."""
        (jumps, information), free = statistics, self._free(frozen)
        seen = np.maximum(jumps[:, 0], MIN_SHARE * jumps[:, 0].sum())
        is_learned = free[:, 0] & (seen > 0) & (information[:, 0, 0] > 0)
        ratios = np.divide(seen, information[:, 0, 0], out=np.ones(len(seen)), where=is_learned)
        rates, cells = self.rates.copy(), self.structure.cells
        rates[cells] *= ratios
        if self.slopes is None:
            return self.replace(rates=rates)
        information = information * ratios[:, None, None]
        free &= (seen == jumps[:, 0])[:, None]
        steps = newton.step(information, jumps - information[:, 0], free)
        variances = np.einsum("ja,jab,jb->j", steps, information, steps) / (seen + 1e-300)
        steps *= MAX_SPREAD / np.sqrt(variances.clip(min=MAX_SPREAD**2))[:, None]
        steps[:, 0] = steps[:, 0].clip(-20, 20)
        slopes = self.slopes.copy()
        slopes[cells] += steps[:, 1:]
        rates[cells] *= np.exp(steps[:, 0])
        return self.replace(rates=rates, slopes=slopes)

    def newton_systems(self, statistics: JumpSums, frozen: Frozen) -> list[newton.NewtonSystem]:
        if self.slopes is None:
            return []
        positions = newton.positions_in(self.slopes)[0][self.structure.cells]
        gradient, information = statistics.gradient[:, 1:], statistics.information[:, 1:, 1:]
        return [newton.NewtonSystem(("slopes",), positions, gradient, information)]

    def score(self, statistics: JumpSums) -> dict[str, Floats]:
        both = np.zeros((*self.rates.shape, 1 + len(self.terms)))
        both[self.structure.cells] = statistics.gradient
        slopes = {} if self.slopes is None else {"slopes": both[..., 1:]}
        return {"rates": log_gradient(both[..., 0], self.rates), **slopes}

    def prior_from(self, counts: Floats, encoded: EncodedIntervals) -> PseudoCountPrior:
        """The counts are of transitions over some typical intervals of the data."""
        moving = encoded[encoded.distinct.lengths.any(axis=0)[encoded.index]]
        _, _, lengths, design = every = moving.by_row()
        typical = every.take(newton.typical_rows(np.vstack((lengths, design)).T))
        typical.kinds[:] = OPEN
        return PseudoTransitions(counts / len(typical.kinds), EncodedIntervals.of(typical))

    def reordered(self, order: Ints) -> Self:
        arrays = {"rates": self.rates, "slopes": self.slopes, "effects": self.effects}
        moved = {name: x[np.ix_(order, order)] for name, x in arrays.items() if x is not None}
        return self.replace(**moved, exact=[order.tolist().index(at) for at in self.exact or ()])

    # Printing

    @property
    def per_unit(self) -> str:
        return f"per {self.unit or 'unit of the times'}"

    def where(self, covariates: Mapping[str, Any] | None = None, since: Any = None) -> str:
        """For a title: the values of the covariates, and the time, at which a result holds."""
        values = dict(self.design.typical or {})
        for name, value in (covariates or {}).items() if self.covariates else ():
            values[self.covariates[position_of(name, self.covariates, "covariate")]] = plain(value)
        if self.changes:
            default = self.changes[-1] if isinstance(self.changes[0], str) else 0
            values["time"] = default if since is None else since
        return f", at {described(values)}" if values else ""

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        title = f"rates {self.per_unit}{self.where()}"
        generator = self.at()
        tables = [Table(title, states, states, generator)]
        if self.slopes is not None:
            cells = self.structure.cells
            rows = [f"{states[i]} → {states[j]}" for i, j in np.transpose(cells)]
            ratios = np.where(self._free({})[:, 1:], np.exp(self.slopes[cells].clip(max=700)), None)
            tables.append(Table("hazard ratios", rows, self.terms, ratios))
        return tables


NEEDS_TIMES = "a model in continuous time needs the time of each row; name their column with {}"


def _ratios(logs: Floats) -> Floats:
    """In place. They stay finite, so that an optimiser can step back from a wild guess."""
    return np.exp(np.minimum(logs, 300, out=logs), out=logs)


def starting_rows(design: Formula, data: Sequences) -> Floats:
    """(steps, columns) the design, with typical values where a row need give none.

    That is a last row, which starts no interval, and lags from before a first row.
    """
    columns = design.matrix(data)
    lagging = (data.offsets[:-1][data.lengths > step] + step for step in range(design.lags))
    for rows in data.offsets[1:] - 1, *lagging:
        columns[rows] = np.where(np.isnan(columns[rows]), design.typical_row, columns[rows])
    design.require(columns, COVARIATES_HINT)
    return columns


def durations(time: Any, dimensions: Any = (0, 1)) -> Floats:
    """Lengths of time, checked."""
    lengths = numbers(time, "the time", dimensions)
    require(lengths >= 0, lengths, "the time", "at least 0")
    return lengths


def _typed(times: Iterable[Any]) -> Array:
    return as_times(list(times)).values


def _changes(given: Any) -> tuple[Any, ...]:
    """Numbers, or dates as ISO text, which a model file can hold."""
    if given is None or isinstance(given, _Changes):
        return given or ()
    if not (listed := [given] if np.ndim(given) == 0 else list(given)):
        return ()
    whole_number(len(listed), "the number of changes", 0, MAX_CHANGES)
    if len(times := np.unique(_typed(listed))) < len(listed) or times.dtype.kind == "m":
        raise ValueError(f"{option('changes')} takes different numbers or dates, not {listed!r:.60}")
    is_dated = times.dtype.kind == "M"
    return _Changes(np.datetime_as_string(times, "auto").tolist() if is_dated else times.tolist())


class _Changes(tuple[Any, ...]):
    """Times that have been checked, so that the copies that a fit makes need not be."""
