"""Observed against expected prevalence: a check of a fit (Gentleman and others, 1994)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.core.display import Displayed, Table
from markovia.core.frames import data_frame
from markovia.core.jit import lean_kernel
from markovia.core.labels import MISSING, Labels
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.sequences import sequence_weights
from markovia.data.time.lengths import lengths_between
from markovia.emissions.composite.coded import Coded
from markovia.hmm.continuous_time import rates_of
from markovia.hmm.model import HMM
from markovia.transitions.continuous.operator import times_of

MAX_SUBJECTS = 1000
"""Those over whose covariates the expected prevalence is averaged."""
N_TIMES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Prevalence(Displayed):
    """The proportion of the subjects in each state, at times since their first visits.

    >>> import markovia as mk
    >>> visits = mk.Sequences([0, 0, 0, 1], [2, 2], times=[0, 1, 0, 1])
    >>> check = mk.fit_multistate(visits).prevalence([1])
    >>> check.observed, check.expected.round(3)
    (array([[0.5, 0.5]]), array([[0.5, 0.5]]))
    """

    states: Labels
    times: Floats
    observed: Floats
    """(times, states) the estimate of Aalen and Johansen (1978), which allows for subjects whose
    follow-up has ended. A change is placed midway between two visits, unless it is exactly timed.
    Hidden states are decoded. It is NaN after the last visit of all."""
    expected: Floats
    """(times, states) given each subject's first state and first covariates, and as it would be
    seen if states are misclassified."""
    n_followed: Floats
    """(times,) the subjects whose last row is no earlier."""

    def table(self) -> dict[str, Array]:
        """The columns of `to_frame`, after its index."""
        columns = {"time": self.times, "followed": self.n_followed}
        for at, state in enumerate(self.states):
            columns[f"observed_{state}"] = self.observed[:, at]
            columns[f"expected_{state}"] = self.expected[:, at]
        return columns

    def to_frame(self) -> Any:
        """A pandas frame with a row for each time."""
        table = self.table()
        return data_frame(table, {"time": table.pop("time")})

    def _sections(self) -> list[str | Table]:
        pairs = np.dstack((self.observed, self.expected)).tolist()
        cells = [
            [f"{count:,.10g}", *(f"{seen:.3f} / {expected:.3f}" for seen, expected in row)]
            for count, row in zip(self.n_followed, pairs, strict=True)
        ]
        rows, title = [f"{time:.6g}" for time in self.times], "prevalence, observed / expected"
        return [Table(title, rows, ["followed", *self.states], cells, "time", whole=True)]

    def __repr__(self) -> str:
        return f"Prevalence(observed={self.observed!r}, expected={self.expected!r})"


def follow_up(model: HMM, data: Sequences) -> Floats:
    """(steps,) the time from its sequence's first row to each row."""
    operator, times = rates_of(model), times_of(data)
    firsts = times[data.offsets[:-1]].repeat(data.lengths)
    return lengths_between(firsts, times, operator.unit, operator.in_months)


def usual_follow_up(model: HMM, data: Sequences) -> float:
    """The time for which a twentieth of the subjects are followed."""
    ends = follow_up(model, data)[data.offsets[1:] - 1]
    return float(np.quantile(ends[ends > 0], 0.95, method="higher")) if ends.any() else 1.0


def _round_times(longest: float, count: int = N_TIMES) -> Floats:
    power = 10 ** np.floor(np.log10(longest / count))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * count >= longest)
    return np.array([float(f"{step * at:.12g}") for at in range(1, int(longest / step + 1e-9) + 1)])


def prevalence(model: HMM, data: Sequences, times: Any) -> Prevalence:
    times = _round_times(usual_follow_up(model, data)) if times is None else times
    times = np.atleast_1d(rates_of(model).durations(times))
    weights = sequence_weights(data)
    since, data = follow_up(model, data), data.replace(source_rows=None)
    ends = since[data.offsets[1:] - 1]
    order = ends.argsort()
    n_followed = np.append(weights[order][::-1].cumsum()[::-1], 0)[ends[order].searchsorted(times)]
    observed = _observed(model, data, since, weights, times)
    observed[n_followed == 0] = np.nan
    expected = _expected(model, data, weights, times)
    return Prevalence(model.states, times, observed, expected, n_followed)


def _shown(model: HMM, data: Sequences) -> Ints:
    """(steps,) the state that each row shows, or else that of the Viterbi path."""
    family, shown = model.emissions, np.full(data.n_steps, MISSING)
    if isinstance(family, Coded) and family.is_misclassification(model.states):
        shown = model.states.codes(data.values.reshape(-1))
    return shown if shown.min() >= 0 else np.where(shown < 0, model.decode(data).indices, shown)


def _observed(model: HMM, data: Sequences, since: Floats, weights: Floats, times: Floats) -> Floats:
    shown, lasts = _shown(model, data), data.offsets[1:] - 1
    changes = np.setdiff1d(np.flatnonzero(np.diff(shown)), lasts, assume_unique=True) + 1
    is_exact = np.isin(shown[changes], rates_of(model).exact or ())
    when = np.where(is_exact, since[changes], (since[changes - 1] + since[changes]) / 2)
    # Leaving the study is one more event, which comes after any change at the same time.
    when = np.append(when, since[lasts])
    order = when.argsort(kind="stable")
    sources = np.append(shown[changes - 1], shown[lasts])[order]
    targets = np.append(shown[changes], np.full(len(lasts), MISSING))[order]
    sizes = np.append(weights[data.sequence_at(changes)], weights)[order]
    at_risk: Any = np.bincount(shown[data.offsets[:-1]], weights, model.n_states)
    ranks = times.argsort()
    stops = when[order].searchsorted(times[ranks], "right")
    results = np.empty((len(times), model.n_states))
    _product_limit(sources, targets, sizes, stops, at_risk, at_risk / at_risk.sum(), results)
    return results[ranks.argsort()]


@lean_kernel
def _product_limit(
    sources: Ints, targets: Ints, sizes: Floats, stops: Ints, at_risk: Floats, shares: Floats,
    results: Floats,
) -> None:  # fmt: skip
    """A subject who changes state takes along an equal part of the probability of the old one."""
    for at in range(len(stops)):
        for event in range(stops[at - 1] if at else 0, stops[at]):
            source, target, size = sources[event], targets[event], sizes[event]
            if target >= 0 and size > 0:
                moved = shares[source] * min(size / abs(at_risk[source]), 1)
                shares[source], shares[target] = shares[source] - moved, shares[target] + moved
                at_risk[target] += size
            at_risk[source] -= size
        for state in range(len(shares)):
            results[at, state] = shares[state]


def _expected(model: HMM, data: Sequences, weights: Floats, times: Floats) -> Floats:
    operator, firsts = rates_of(model), data.offsets[:-1]
    starts = model.start_model.probabilities(model.start_model.encode(data)) * weights[:, None]
    # The second row's interval has the covariates of the first.
    seconds = firsts + (data.lengths > 1)
    design = operator.encode(data)[seconds].by_row().design
    clock = operator.periods.on_clock(times_of(data)[firsts])
    kinds, groups = np.unique(np.vstack((clock, design)), axis=1, return_inverse=True)
    totals = np.zeros((kinds.shape[1], model.n_states))
    np.add.at(totals, groups.ravel(), starts)
    if len(totals) > MAX_SUBJECTS:
        chosen = np.random.default_rng(0).choice(len(firsts), MAX_SUBJECTS, replace=False)
        kinds, totals = np.vstack((clock, design))[:, chosen], starts[chosen]
    expected = np.empty((len(times), model.n_states))
    for at, time in enumerate(times):
        lengths = np.full(len(totals), time)
        matrices = operator.matrices(operator.intervals_after(kinds[0], lengths, kinds[1:]))
        expected[at] = np.einsum("ni,nij->j", totals, matrices) / totals.sum()
    if isinstance(family := model.emissions, Coded) and family.is_misclassification(model.states):
        expected[:, family.emitting] @= family.family.probabilities
    return expected
