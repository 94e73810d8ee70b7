"""`fit_wear`: stages of wear, and the life left in each, from machines that ran to failure."""

from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.notes import option
from markovia.core.types import Data, Floats, Ints
from markovia.data import Sequences
from markovia.learning import diagnostics
from markovia.learning.fitting import fit
from markovia.learning.reading import sequences_to_fit
from markovia.learning.wear.model import Baseline, WearModel, ages_in, checked_cap

FAMILY = "tied_gaussian"
"""Wear moves the means of many sensors, and a covariance for each stage would fit only noise."""
STAGES, DEFAULT_STAGES = (2, 4, 8, 16, 32), 8
MIN_MACHINES, MIN_TO_COMPARE = 3, 12
N_QUANTILES, N_FOLDS = 100, 4
ROUGH = 0.1
"""The tolerance of EM. A closer fit moves no stage by a step."""


@progress.shown("Fitting")
def fit_wear(
    data: Data,
    n_states: int | None = None,
    emissions: Any = None,
    *,
    baseline: int | None = None,
    cap: float | None = None,
) -> WearModel:
    """Learn how machines wear, from a sequence of readings for each, from new until it failed.

    The stages are those of a left-to-right HMM. What is not given is chosen on a quarter of the
    machines, held out: the fewest stages that predict within a standard error of the best.
    The intervals are calibrated by cross-validation over the machines.

    Args:
        n_states: the number of stages.
        emissions: a family, as in `fit`; by default Gaussian, with one covariance for all stages.
        baseline: how many of a machine's first readings give its own zero, against offsets that
            would pass for wear. By default it is a tenth of the median life, or 0 if that predicts
            better or a family is named.
        cap: count any longer life as this, as is usual where a healthy machine shows no sign.

    >>> rng = np.random.default_rng(0)
    >>> machines = [np.linspace(0, 1, n) ** 2 + rng.normal(0, 0.02, n) for n in range(60, 100, 4)]
    >>> life = fit_wear(machines).remaining_life(machines[5][:70])
    >>> bool(life.lower[0] <= 10 <= life.upper[0] < 25)
    True
    """
    data, cap = sequences_to_fit(data, None, emissions or FAMILY, None, None), checked_cap(cap)
    if data.n_sequences < MIN_MACHINES:
        raise ValueError(
            f"the data has {data.n_sequences} machine(s), and lives are learned from at least "
            f"{MIN_MACHINES}; name the column that tells them apart with {option('by')}"
        )
    data = data.replace(source_rows=None)
    lives = ages_in(data)[data.offsets[1:] - 1]
    if (shortest := int(lives.min())) < (n_states or 2):
        name = data.place(int(data.offsets[lives.argmin()])).partition(" of ")[2]
        raise ValueError(f"{name} has {shortest} step(s), too few to pass through every stage")
    _refuse_answers(data)
    stages = [count for count in STAGES if count <= min(shortest, np.median(lives) / 4)] or [2]
    stages = stages if n_states is None else [whole_number(n_states, "n_states", 2)]
    baselines = [max(int(np.median(lives)) // 10, 1), 0] if emissions is None else [0]
    baselines = baselines if baseline is None else [whole_number(baseline, "baseline")]
    chosen = min(stages, key=lambda count: abs(count - DEFAULT_STAGES)), baselines[0]
    if data.n_sequences >= MIN_TO_COMPARE and len(stages) * len(baselines) > 1:
        with diagnostics.suppressed():
            chosen = _chosen(data, emissions, stages, baselines, chosen[0])
    model = _fitted(data, emissions, *chosen)
    with diagnostics.suppressed():
        return model.replace(
            cap=cap, spread=_spread(data, emissions, *chosen), new_until=_new_until(data)
        )


def _refuse_answers(data: Sequences) -> None:
    """A column that counts down to failure, or flags it, cannot be had for a running machine."""
    if data.values.dtype.kind not in "fiu":
        return
    values, lasts = data.values.reshape(data.n_steps, -1), data.offsets[1:] - 1
    changes = np.delete(np.diff(values, axis=0), lasts[:-1], axis=0)
    is_monotone = (changes <= 0).all(axis=0) != (changes >= 0).all(axis=0)
    for at in np.flatnonzero(
        is_monotone & (np.ptp(values[lasts], axis=0) <= np.ptp(values, axis=0) / 20)
    ):
        is_countdown = values[:, at].min() <= 1 and (changes[:, at] <= 0).all()
        if (is_countdown or np.ptp(values[:, at]) == 1) and not (values[:, at] % 1).any():
            name = repr(data.columns[at]) if data.columns else f"at position {at}"
            raise ValueError(
                f"the column {name} tells when each machine failed, which is not known of one "
                f"that still runs; name only the sensors in {option('columns')}"
            )


def _new_until(data: Sequences) -> float | None:
    """A tenth of a life after the first times, if those are numbers and all within that."""
    if data.times is None or data.times.dtype.kind not in "fiu":
        return None
    firsts = data.times[data.offsets[:-1]]
    margin = np.median(data.times[data.offsets[1:] - 1] - firsts) / 10
    return float(firsts.min() + margin) if np.ptp(firsts) <= margin else None


def _split(data: Sequences, fold: int) -> list[Sequences]:
    """The machines that are kept, and those that are held out."""
    is_held = np.arange(data.n_sequences) % N_FOLDS == fold
    return [data.slice(data.offsets[:-1][at], data.offsets[1:][at]) for at in (~is_held, is_held)]


def _spread(data: Sequences, emissions: Any, n_states: int, baseline: int) -> float:
    """The factor at which 90% intervals cover 90% of the lives of machines that were not seen.

    The filter blurs the stages both in the fit and in a prediction, which widens the intervals,
    and a small fleet narrows them.
    """
    needed = []
    for fold in range(min(N_FOLDS, data.n_sequences)):
        progress.report("Calibrating the intervals", fold, N_FOLDS)
        kept, held = _split(data, fold)
        model = _fitted(kept, emissions, n_states, baseline)
        _, median, lower, upper = model.summaries(model.filter(held), ages_in(held), 0.9)
        errors = np.log1p(_lives_left(held)) - median
        needed.append(abs(errors) / abs(np.where(errors < 0, lower, upper) - median).clip(min=0.01))
    return float(np.clip(np.quantile(np.concatenate(needed), 0.9), 0.5, 10))


def _chosen(
    data: Sequences, emissions: Any, stages: list[int], baselines: list[int], usual: int
) -> tuple[int, int]:
    """The stages and the baseline, by the squared error in the logarithm of held-out lives."""
    kept, held = _split(data, N_FOLDS - 1)
    true, errors = np.log1p(_lives_left(held)), dict[tuple[int, int], Floats]()

    def mean_error(count: int, baseline: int) -> float:
        if (count, baseline) not in errors:
            progress.report(f"Trying {count} stages")
            model = _fitted(kept, emissions, count, baseline)
            found = np.log1p(model.remaining_life(held, every_row=True).estimate)
            sums = np.add.reduceat((found - true) ** 2, held.offsets[:-1])
            errors[count, baseline] = sums / held.lengths
        return float(errors[count, baseline].mean())

    baseline = min(baselines, key=lambda each: mean_error(usual, each))
    best = errors[min(stages, key=lambda count: mean_error(count, baseline)), baseline]
    enough = best.mean() + best.std(ddof=1) / len(best) ** 0.5
    return next(count for count in stages if mean_error(count, baseline) <= enough), baseline


def _lives_left(data: Sequences) -> Ints:
    ages = ages_in(data)
    return np.asarray(ages[data.offsets[1:] - 1].repeat(data.lengths) - ages)


def _fitted(data: Sequences, emissions: Any, n_states: int, baseline: int) -> WearModel:
    centred = Baseline.empty(data.n_sequences, data.values[:1].size).centred(data, baseline)[0]
    # The first start divides each life evenly among the stages, which suits wear.
    options: Any = {"n_starts": 1, "tolerance": ROUGH, "final_state": n_states - 1}
    hmm = fit(centred, n_states, emissions or FAMILY, transitions="left_to_right", **options).model
    weights = hmm.filter(centred).T + 1e-300
    if data.weights is not None:
        weights *= data.weights.repeat(data.lengths)
    ages, logs = ages_in(data).astype(np.float64), np.log1p(_lives_left(data))
    slopes, ranges, residuals = np.zeros(n_states), np.zeros((n_states, 2)), []
    for stage, own in enumerate(weights):
        ranges[stage] = _quantiles(ages, own, np.array([0.005, 0.995]))
        clipped = ages.clip(*ranges[stage])
        deviations = clipped - np.average(clipped, weights=own)
        if ranges[stage, 0] < ranges[stage, 1]:
            slopes[stage] = own @ (deviations * logs) / (own @ deviations**2)
        levels = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
        residuals.append(_quantiles(logs - slopes[stage] * clipped, own, levels))
    return WearModel(hmm, residuals, slopes, ranges, baseline)


def _quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    return np.asarray(np.quantile(values, levels, weights=weights, method="inverted_cdf"))
