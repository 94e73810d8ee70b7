"""`WearModel`: the life that a machine has left, given its readings so far."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.checks import numbers, require, tail_probability, whole_number
from markovia.core.display import Displayed, Table, cell_text
from markovia.core.errors import listing
from markovia.core.frames import data_frame
from markovia.core.types import Array, Data, Floats, Ints
from markovia.core.value import Value
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.data.timing import steps_since_first
from markovia.hmm.model import HMM
from markovia.inference.encoding import ErrorLocation, sequences_for

MAX_CELLS = 1 << 20


class Baseline(NamedTuple):
    """The mean of each column over a machine's first readings. Both are (machines, columns)."""

    counts: Floats
    means: Floats

    @classmethod
    def empty(cls, n_machines: int, n_columns: int) -> Self:
        return cls(*np.zeros((2, n_machines, n_columns)))

    def centred(self, data: Sequences, size: int) -> tuple[Sequences, Self]:
        """Each reading less the mean of the first `size`, or of those so far; and the new means."""
        if not size:
            return data, self
        with ErrorLocation(data):
            values = np.array(as_numbers(data.values)).reshape(data.n_steps, -1)
        if values.shape[1] != self.means.shape[1]:
            raise ValueError(f"the model has {self.means.shape[1]} columns, not {values.shape[1]}")
        (counts, means), n_taken = map(np.array, self), np.zeros(data.n_sequences, np.int64)
        while (is_open := (n_taken < data.lengths) & (counts < size).any(axis=1)).any():
            rows = (data.offsets[:-1] + n_taken)[is_open]
            is_counted = np.isfinite(values[rows]) & (counts[is_open] < size)
            counts[is_open] += is_counted
            changes = np.where(is_counted, values[rows] - means[is_open], 0)
            means[is_open] += changes / counts[is_open].clip(min=1)
            values[rows] -= means[is_open]
            n_taken += is_open
        is_later = np.arange(data.n_steps) >= (data.offsets[:-1] + n_taken).repeat(data.lengths)
        values -= means.repeat(data.lengths, axis=0) * is_later[:, None]
        return data.replace(values=values.reshape(data.values.shape)), type(self)(counts, means)


@dataclass(frozen=True, eq=False, repr=False)
class RemainingLife(Displayed):
    """Each array has an entry for each machine, or for each row. Ages and lives count steps."""

    names: Array
    """Of the machines."""
    age: Ints
    stage: Array
    """The likeliest stage of wear."""
    estimate: Floats
    """The expected life."""
    lower: Floats
    upper: Floats
    level: float

    def table(self) -> dict[str, Array]:
        """The columns of `to_frame`."""
        lives = {"remaining_life": self.estimate, "lower": self.lower, "upper": self.upper}
        return {"age": self.age, "stage": self.stage} | lives

    def to_frame(self) -> Any:
        """A pandas frame, by machine."""
        return data_frame(self.table(), {"machine": self.names.tolist()})

    def _sections(self) -> list[str | Table]:
        table, title = self.table(), f"Remaining life, with {100 * self.level:.6g}% intervals"
        cells = list(zip(*(column.tolist() for column in table.values()), strict=True))
        return [Table(title, self.names.tolist(), list(table), cells, "machine")]

    def __repr__(self) -> str:
        return f"RemainingLife(estimate={self.estimate!r})"


class WearModel(Displayed, Value):
    """Stages of wear, with the distribution of the remaining life in each. `fit_wear` makes one.

    In stage k at age a, log(1 + life) is slopes[k] × a plus one of `residuals[k]`, each as likely
    as another. The stages are weighted by the filter, so no later reading is used.

    Args:
        hmm: the model of the stages.
        residuals: (stages, any) quantiles.
        slopes: (stages,) A machine that has reached a stage late wears slowly.
        ages: (stages, 2) the range of the training ages, beyond which a slope is not followed.
        baseline: each reading is taken from the mean of the machine's first so many; 0 for none.
        cap: lives above it count as this.
        spread: the factor on an interval's distances from the median, in log(1 + life).
        new_until: where times are a machine's age, the latest at which a record may begin.

    >>> import markovia as mk
    >>> stages = mk.HMM(0, [[0.9, 0.1], [0, 1]], mk.Gaussian([0, 10], 1))
    >>> model = WearModel(stages, np.log1p([[10, 30], [0, 2]]), [0, 0], [[0, 99]] * 2)
    >>> model.remaining_life([[0, 0], [0, 10]]).estimate.round()
    array([20.,  1.])
    """

    hmm: HMM
    residuals: Floats
    slopes: Floats
    ages: Floats
    baseline: int
    cap: float | None
    spread: float
    new_until: float | None

    def __init__(
        self,
        hmm: HMM,
        residuals: Any,
        slopes: Any,
        ages: Any,
        baseline: int = 0,
        cap: float | None = None,
        spread: float = 1.0,
        new_until: float | None = None,
    ) -> None:
        if not isinstance(hmm, HMM):
            raise ValueError(f"the stages of wear are an HMM, not a {type(hmm).__name__}")
        residuals, slopes = numbers(residuals, "residuals", 2), numbers(slopes, "slopes", 1)
        ages, count = numbers(ages, "ages", 2), hmm.n_states
        if (len(residuals), len(slopes), ages.shape) != (count, count, (count, 2)):
            raise ValueError(f"residuals, slopes and ages each need a row for the {count} stages")
        self._set(hmm=hmm, residuals=residuals, slopes=slopes, ages=ages, cap=checked_cap(cap))
        require((factor := numbers(spread, "spread", 0)) > 0, factor, "spread", "above 0")
        self._set(baseline=whole_number(baseline, "baseline"), spread=float(factor))
        self._set(
            new_until=None if new_until is None else float(numbers(new_until, "new_until", 0))
        )

    def require_new(self, first: Any) -> None:
        """Refuse a record whose `first` time shows that the machine was already in use."""
        if self.new_until is not None and isinstance(first, int | float) and first > self.new_until:
            raise ValueError(
                f"a record begins at {first:g}, but wear is measured from when a machine is new, "
                f"and those in the fit began by {self.new_until:g}; give its readings from then"
            )

    def filter(self, data: Data) -> Floats:
        """(rows, stages) the probability of each, given the machine's readings so far."""
        data = sequences_for(self.hmm, data)
        empty = Baseline.empty(data.n_sequences, self.hmm.emissions.n_columns)
        return self.hmm.filter(empty.centred(data, self.baseline)[0])

    def remaining_life(
        self, data: Data, level: float = 0.9, *, every_row: bool = False
    ) -> RemainingLife:
        """After each machine's last reading, or after each row. A record begins when it is new."""
        data = sequences_for(self.hmm, data)
        self.require_new(None if data.times is None else data.times[data.offsets[:-1]].max().item())
        filtered = self.filter(data)
        names = np.arange(data.n_sequences) if data.names is None else data.names
        ages, names = (data.to_source_order(x) for x in (ages_in(data), names.repeat(data.lengths)))
        rows = data.from_source_order(np.arange(data.n_steps))[data.offsets[1:] - 1]
        rows = np.arange(data.n_steps) if every_row else rows
        stages = self.hmm.states.take(filtered[rows].argmax(axis=1))
        estimate, lower, upper = self.lives(filtered[rows], ages[rows], level)
        return RemainingLife(names[rows], ages[rows], stages, estimate, lower, upper, level)

    def lives(self, filtered: Floats, ages: Ints, level: float = 0.9) -> Floats:
        """(3, rows) the mean life and the ends of its interval, from each filter and age."""
        summaries = self.summaries(filtered, ages, level)
        ends = summaries[1] + self.spread * (summaries[2:] - summaries[1])
        return np.vstack((summaries[0], np.expm1(ends.clip(max=40)).clip(0, self.cap)))

    def summaries(self, filtered: Floats, ages: Ints, level: float) -> Floats:
        """(4, rows) the mean life; and the median and ends of log(1 + life), before `spread`."""
        tail, size = tail_probability(level), max(MAX_CELLS // self.residuals.size, 1)
        results, n_points = np.empty((4, len(ages))), self.residuals.shape[1]
        for first in range(0, len(ages), size):
            rows = np.s_[first : first + size]
            shifts = ages[rows, None].clip(*self.ages.T) * self.slopes
            logs = (self.residuals + shifts[..., None]).reshape(len(shifts), -1)
            order, each = logs.argsort(axis=1), np.arange(len(logs))
            weights = np.take_along_axis(filtered[rows], order // n_points, 1) / n_points
            logs, below = np.take_along_axis(logs, order, 1), weights.cumsum(axis=1)
            ends = (logs[each, (below[:, :-1] < p).sum(axis=1)] for p in (0.5, tail, 1 - tail))
            results[:, rows] = np.vecdot(np.expm1(logs).clip(0, self.cap), weights), *ends
        return results

    def _sections(self) -> list[str | Table]:
        count, columns = self.hmm.n_states, f"{self.hmm.emissions.n_columns} column(s)"
        names = self.hmm.columns
        heading = f"Wear in {count} stages, from {listing(names, 30) if names else columns}"
        if self.baseline:
            heading += f", each taken from its mean over a machine's first {self.baseline} readings"
        heading += "" if self.cap is None else f". Lives are capped at {cell_text(self.cap)}"
        ages = self.ages.mean(axis=1).round().astype(np.int64)
        cells = list(zip(ages.tolist(), *self.lives(np.eye(count), ages).tolist(), strict=True))
        headings = "at age", "remaining life", "5%", "95%"
        return [f"{heading}.", Table("", self.hmm.states, headings, cells, "stage", whole=True)]


def checked_cap(cap: Any) -> float | None:
    if cap is None:
        return None
    require((value := numbers(cap, "cap", 0)) > 0, value, "cap", "above 0")
    return float(value)


def ages_in(data: Sequences) -> Ints:
    """(steps,) each one's number in its sequence, from 1 and with the absent steps counted."""
    return steps_since_first(data) + 1
