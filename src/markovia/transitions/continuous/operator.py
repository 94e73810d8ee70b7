"""`ContinuousTransitions`: a generator whose rates are log-linear in covariates.

The E step finds the expected jumps and the expected time at risk within each interval (Bladt and
Sørensen, 2005). Given those, the M step is a Poisson regression for each rate.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Table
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
from markovia.data.time.lengths import in_unit, lengths_between, unit_name
from markovia.engine import TransitionWeights
from markovia.engine.cpu.simd.memory import padded
from markovia.engine.cpu.simd.packing import add_at
from markovia.engine.trellis import Summarise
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
from markovia.transitions.continuous.periods import Periods, periods_of
from markovia.transitions.continuous.regression import JumpSums

Covariates: TypeAlias = Mapping[str, Any] | None
MAX_STATES = 64
MAX_KEPT = 1 << 16
"""Up to so many log probabilities are computed at once, and not block by block."""
COVARIATES_HINT = (
    "an interval takes its covariates from the row that starts it, so fill it in, or drop the row"
)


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
    periods: Periods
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
        design, periods = formula or Formula.linear(()), periods_of(changes, unit_name(unit))
        if not design.is_free[0]:
            raise ValueError(f"a rate needs its intercept, which {design.text!r} removes")
        shape = count, count, len(design.names) + len(periods.changes)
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
            changes=periods.changes or None,
            exact=exact or None,
            marks=Labels.of(exact if marks is None else marks, len(exact), "mark") or None,
            unit=periods.unit,
            in_months=bool(in_months),
            design=design,
            covariates=design.covariates,
            lags=design.lags,
            n_states=count,
            periods=periods,
            structure=structure_of((rates > 0).tobytes(), count, exact),
        )

    # The model at given covariates

    def at(self, covariates: Covariates = None, time: Any = None) -> Floats:
        """(states, states) the generator Q, at these covariates and at typical ones of the others.

        `time` says in which period, as `since` does in `transition_matrix`.
        """
        period = self.periods.beginning(self.periods.start(time))
        generator = np.zeros(self.rates.shape)
        generator[self.structure.cells] = self.rates_in(self._design_at(covariates))[period, :, 0]
        return np.asarray(generator - np.diag(generator.sum(axis=1)) + 0.0)

    def transition_matrix(
        self, time: Any, covariates: Covariates = None, since: Any = None
    ) -> Floats:
        """([times,] states, states) P(t), the probability of each state so long after each.

        For rates that change, `since` is when that begins: by default 0, or the last of the dates.
        """
        lengths, start = self.durations(time), self.periods.start(since)
        intervals = self.intervals_after(start, lengths.ravel(), self._design_at(covariates))
        return self.matrices(intervals).reshape(*lengths.shape, *self.rates.shape)

    def occupation_times(
        self, horizon: float, covariates: Covariates = None, since: Any = None
    ) -> Floats:
        """(states, states) from each, the expected time in each up to a horizon, or for ever."""
        start = self.periods.start(since)
        if isinstance(horizon, float) and horizon == np.inf:
            first = max(self.periods.bounds[-2] - start, 0)
            chain = ContinuousChain(self.at(covariates, self.changes and self.changes[-1]))
            later = [*map(chain.expected_times, self.transition_matrix(first, covariates, since))]
            return np.asarray(self.occupation_times(first, covariates, since) + later)
        lengths = np.full(self.n_states, self.durations(horizon, 0))
        intervals = self.intervals_after(start, lengths, self._design_at(covariates))
        from_each = self.structure.graph.sources[:, None] == np.arange(self.n_states)
        counts = np.exp(self.log_probabilities(intervals)) * from_each
        times, *_ = self.structure.expectations(self.rates_in(intervals.design), intervals, counts)
        return np.asarray(times.sum(axis=0).T)

    def durations(self, time: Any, dimensions: Any = (0, 1)) -> Floats:
        """Lengths of time in the unit, from numbers or from timedeltas."""
        lengths = numbers(in_unit(time, self.unit), "the time", dimensions)
        require(lengths >= 0, lengths, "the time", "at least 0")
        return lengths

    def intervals_after(self, starts: Floats | float, lengths: Floats, design: Floats) -> Intervals:
        """Intervals of which nothing is known, from times on the clock of the `periods`."""
        kinds = np.full(len(lengths), OPEN)
        return Intervals(kinds, kinds, self.periods.overlaps(starts, lengths), design)

    def matrices(self, intervals: Intervals) -> Floats:
        """(intervals, states, states)"""
        logs = self.log_probabilities(intervals)
        matrices, graph = np.zeros((logs.shape[1], *self.rates.shape)), self.structure.graph
        matrices[:, graph.sources, graph.targets] = np.exp(logs.T)
        return matrices

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """What each slope belongs to."""
        return *self.design.names, *self.periods.names

    def _design_at(self, covariates: Covariates) -> Floats:
        if covariates and not self.covariates:
            raise ValueError("these rates follow no covariate")
        row = self.design.at(covariates) if covariates else self.design.typical_row[None]
        if len(row) > 1:
            raise ValueError("give one value for each covariate")
        return np.append(1, row[0] - self.design.typical_row)[:, None]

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
        firsts = data.offsets[:-1]
        design = np.zeros((1 + len(self.design.names), data.n_steps))
        design[0] = 1
        if data.n_steps == data.n_sequences:
            return EncodedIntervals.of(self.intervals_after(0, np.zeros(data.n_steps), design))
        times = times_of(data)
        lengths = lengths_between(np.roll(times, 1), times, self.unit, self.in_months)
        lengths[firsts], ends = 0, self.periods.on_clock(times)
        if self.formula:
            design[1:, 1:] = (starting_rows(self.design, data)[:-1] - self.design.typical_row).T
            design[1:, firsts] = 0
        kinds = interval_kinds(data, self.marks) if self.marks else np.full(data.n_steps, OPEN)
        overlaps = self.periods.overlaps(np.roll(ends, 1), lengths)
        return EncodedIntervals.of(Intervals(kinds, self.periods.ending(ends), overlaps, design))

    def log_probabilities(self, intervals: Intervals) -> Floats:
        """(edges, intervals)"""
        return self.structure.log_probabilities(self.rates_in(intervals.design), intervals)

    def weights(self, encoded: EncodedIntervals) -> TransitionWeights:
        table = self.log_probabilities(encoded.distinct) if self._are_few(encoded) else None

        def log_weights(rows: Ints) -> Floats:
            if table is not None:
                return table.take(encoded.index[rows], axis=1).T
            intervals, index = encoded.among(rows)
            return self.log_probabilities(intervals).take(index, axis=1).T

        return TransitionWeights(self.structure.graph, log_weights)

    def _are_few(self, encoded: EncodedIntervals) -> bool:
        return len(encoded.distinct.kinds) * self.structure.graph.n_edges <= MAX_KEPT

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
        is_free = np.append(self.design.is_free[1:], np.ones(self.periods.count - 1, bool))
        free = allowed[..., None] & is_free & (True if self.effects is None else self.effects)
        return {"rates": restricted(POSITIVE, allowed), "slopes": restricted(REAL, free)}

    def axes(self, name: str) -> Axes:
        return (STATE, STATE, self.terms) if name == "slopes" else (STATE, STATE)

    def statistics(self, encoded: EncodedIntervals, rows: Ints, counts: Floats) -> JumpSums:
        intervals, index = encoded.among(rows)
        return self.jump_sums(intervals, _totals(len(intervals.kinds), index, counts))[0]

    def counter(self, encoded: EncodedIntervals) -> tuple[Summarise, Callable[[Any], JumpSums]]:
        if not self._are_few(encoded):
            return super().counter(encoded)
        intervals, index = encoded.distinct, encoded.index
        return (
            lambda rows, counts: _totals(len(intervals.kinds), index[rows], counts),
            lambda total: self.jump_sums(intervals, total)[0],
        )

    def jump_sums(self, intervals: Intervals, counts: Floats) -> tuple[JumpSums, Floats]:
        """From the transitions (edges, intervals) between their ends; and the logs of those."""
        rates = self.rates_in(intervals.design)
        times, jumps, logs = self.structure.expectations(rates, intervals, counts)
        hazards = times[:, self.structure.cells[0]] * rates
        return JumpSums.of(intervals.design, jumps, hazards), logs

    def _free(self, frozen: Frozen) -> Bools:
        """(jumps, 1 + terms)"""
        return np.dstack(list(self.free_entries(frozen).values()))[self.structure.cells]

    def m_step(self, statistics: JumpSums, frozen: Frozen) -> Self:
        steps = np.zeros((*self.rates.shape, 1 + len(self.terms)))
        steps[self.structure.cells] = statistics.step(self._free(frozen))
        slopes = None if self.slopes is None else self.slopes + steps[..., 1:]
        return self.replace(rates=self.rates * np.exp(steps[..., 0]), slopes=slopes)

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
        moving = encoded[encoded.by_row().lengths.any(axis=0)]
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

    def where(self, covariates: Covariates = None, since: Any = None) -> str:
        """For a title: the values of the covariates, and the time, at which a result holds."""
        values = dict(self.design.typical or {})
        for name, value in (covariates or {}).items() if self.covariates else ():
            values[self.covariates[position_of(name, self.covariates, "covariate")]] = plain(value)
        if self.changes:
            values["time"] = self.periods.default if since is None else since
        return f", at {described(values)}" if values else ""

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        title = f"rates {self.per_unit}{self.where()}"
        generator = self.at()
        tables = [Table(title, states, states, generator)]
        if self.slopes is not None:
            is_free = self.free_entries({})["slopes"]
            cells = np.nonzero(is_free.any(axis=2))
            rows = [f"{states[i]} → {states[j]}" for i, j in np.transpose(cells)]
            ratios = np.where(is_free[cells], _ratios(self.slopes[cells]), np.array(None))
            tables.append(Table("hazard ratios", rows, self.terms, ratios))
        return tables


def times_of(data: Sequences) -> Array:
    if data.times is None:
        raise ValueError(
            "a model in continuous time needs the time of each row; "
            f"name their column with {option('sort_by')}"
        )
    return data.times


def _totals(n_intervals: int, index: Ints, counts: Floats) -> Floats:
    """(edges, intervals) from counts (rows, edges), and the interval of each row."""
    totals = np.zeros((n_intervals, counts.shape[1]))
    plane = padded(counts.T)
    add_at(totals, np.resize(index, plane.shape[1]), plane)
    return totals.T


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
