"""The uncertainty of a fit: by the observed information, or by the parametric bootstrap."""

import numpy as np

from markovia.core import progress
from markovia.core.checks import generator, whole_number
from markovia.core.labels import is_missing
from markovia.core.logs import log
from markovia.core.parameters import flattened, unflattened
from markovia.core.types import Array, Floats, Seed
from markovia.data import Sequences
from markovia.data.gaps import filled, spans
from markovia.emissions.composite.coded import Coded
from markovia.hmm.model import HMM
from markovia.inference.encoding import sequences_for
from markovia.inference.sources import MemorySource
from markovia.learning.em.driver import CURRENT, MAX_ITERATIONS, EMRuns
from markovia.learning.em.run import EMRun
from markovia.learning.em.stack import Stack
from markovia.learning.fitting import REFIT_TOLERANCE
from markovia.learning.label_switching import matching_order, state_overlaps
from markovia.learning.result import Fit
from markovia.learning.uncertainty import Uncertainty

MAX_BOOTSTRAP_STEPS = 100_000
"""Those of the samples that are refitted together."""
MIN_SUBJECTS = 10


def _check_fit(fit: Fit, level: float) -> None:
    """Refuse arguments for which no interval is defined."""
    if not isinstance(fit, Fit):
        raise ValueError(f"pass the result of fit(), not {type(fit).__name__}")
    fit._require_regular(level)


def standard_errors(fit: Fit, level: float = 0.95) -> Uncertainty:
    """Standard errors and Wald intervals for every parameter of a fit.

    Intervals are symmetric in the logarithm of a positive parameter and in the log odds of a
    probability. A probability at 0 or 1 is held there, and has NaN. So has a parameter that the
    data does not determine. With a prior, the information is that of the posterior.

    >>> import markovia as mk
    >>> uncertainty = standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson", prior=None))
    >>> uncertainty.errors["emissions.rates"].round(4)
    array([1.])
    """
    _check_fit(fit, level)
    return fit._uncertainty(level)


@progress.shown("Bootstrapping")
def bootstrap(fit: Fit, n_samples: int = 500, level: float = 0.95, seed: Seed = 0) -> Uncertainty:
    """Standard errors and percentile intervals, from refits to data drawn from the fitted model.

    This is the parametric bootstrap (Efron and Tibshirani, 1993).
    The simulated data has the lengths, covariates, gaps and missing values of the real, and its
    states are known at the same steps. A sequence with a whole weight is simulated that many times.
    For `fit_multistate`, whose visits depend on the states, whole sequences are resampled instead.

    >>> import markovia as mk
    >>> uncertainty = bootstrap(mk.fit([3, 5, 4, 4], 1, "poisson"), 200)
    >>> uncertainty.errors["emissions.rates"].round()
    array([1.])
    """
    _check_fit(fit, level)
    whole_number(n_samples, "n_samples", 2, 1_000_000)
    if not isinstance(fit._source, MemorySource):
        raise ValueError("the bootstrap needs data in memory; standard_errors(fit) does not")
    model, rng, estimates = fit.model, generator(seed), list[Floats]()
    real = unweighted(sequences_for(model, fit._source.data))
    if (is_coded := isinstance(model.emissions, Coded)) and real.n_sequences < MIN_SUBJECTS:
        raise ValueError(f"this bootstrap resamples the sequences, and needs {MIN_SUBJECTS}")
    together = Stack(MemorySource(real), fit._problem, model).data is not None
    size = max(MAX_BOOTSTRAP_STEPS // int(spans(real).sum()), 1) if together else 1
    for done in range(0, n_samples, size):
        progress.report(f"Refitted {done:,} samples", done, n_samples)
        count = min(size, n_samples - done)
        drawn = _resampled(real, rng) if is_coded else simulated(model, _repeated(real, count), rng)
        estimates += _refitted(fit, drawn, count)
    if len(estimates) < max(n_samples / 2, 2):
        raise ValueError("a state collapsed in most of the refits; try fewer states")
    errors = unflattened(model, (np.array(estimates) - flattened(model)).std(axis=0, ddof=1))
    lower, upper = np.quantile(estimates, ((1 - level) / 2, (1 + level) / 2), axis=0)
    note = (
        f"From {len(estimates)} refits to {'resampled sequences' if is_coded else 'simulated data'}"
    )
    if n_collapsed := n_samples - len(estimates):
        note += f"; {n_collapsed} more, in which a state collapsed, were left out"
    notes = (f"{note}.",)
    return Uncertainty(
        model,
        errors,
        unflattened(model, lower),
        unflattened(model, upper),
        level,
        notes,
        fit._problem,
        np.array(estimates),
    )


def _refitted(fit: Fit, data: Sequences, count: int) -> list[Floats]:
    """The `flattened` refits to so many sets of sequences, less those that collapsed."""
    model, problem = fit.model, fit._problem
    initial = problem.constrained(problem.without_zeros(model, 1e-3))
    stack = Stack(MemorySource(data), problem, initial, count)
    if count > 1 and stack.data is None:  # As with long gaps.
        sets = (stack.member(at).source.covering_sample() for at in range(count))
        return [row for each in sets for row in _refitted(fit, each, 1)]
    runs = EMRuns(stack, stack.row_of(initial)[None].repeat(count, 0), True, np.arange(count))
    if runs.objectives.min() == -np.inf:
        EMRun(runs, int(runs.objectives.argmin())).require_possible()
    runs.advance(runs.all, MAX_ITERATIONS, REFIT_TOLERANCE)
    rows = runs.rows[CURRENT]
    if stack.data is None:
        refit = EMRun(runs).model
        rows[0], overlaps = flattened(refit), [state_overlaps(model, refit, data)]
    else:
        old, new = (
            stack.data.posteriors(family, log(chains), runs.all)
            for family, chains in map(
                stack.components, (flattened(model)[None].repeat(count, 0), rows)
            )
        )
        overlaps = list(old @ new.mT)
    for row, overlap in zip(rows, overlaps, strict=True):
        if (order := matching_order(overlap, problem.exchangeable)) is not None:
            row[:] = flattened(stack.model(row.copy()).reordered(order))
    reports = (runs.iterates[run].report(run) for run in range(count))
    return [row for row, report in zip(rows, reports, strict=True) if not report.collapsed.any()]


def _resampled(data: Sequences, rng: np.random.Generator) -> Sequences:
    chosen = np.sort(rng.integers(data.n_sequences, size=data.n_sequences))
    return data.slice(data.offsets[chosen], data.offsets[chosen + 1])


def _repeated(data: Sequences, count: int) -> Sequences:
    copies = np.tile(np.arange(data.n_sequences), count)
    return data if count == 1 else data.slice(data.offsets[copies], data.offsets[copies + 1])


def unweighted(data: Sequences) -> Sequences:
    """Each sequence repeated as often as its weight says, if the weights are whole numbers."""
    if data.weights is None or (data.weights % 1).any():
        return data
    copies = np.repeat(np.arange(data.n_sequences), data.weights.astype(np.int64))
    return data.slice(data.offsets[copies], data.offsets[copies + 1]).replace(weights=None)


def simulated(model: HMM, real: Sequences, rng: np.random.Generator) -> Sequences:
    """Data from the model, with the shape, covariates and missing values of the real."""
    every_step = filled(real)
    covariates = {name: _without_missing(x) for name, x in every_step.data.covariates.items()}
    if isinstance(model.emissions, Coded):
        raise ValueError("data with coded states cannot be simulated with the same rows")
    times = real.times if model.operator.is_continuous else None
    sample = model.sample(every_step.data.lengths, rng, covariates=covariates, times=times)
    values, known = every_step.given(sample.observations), real.known_states
    values = _missing_like(real.values, values.reshape(real.values.shape))
    known = None if known is None else _missing_like(known, every_step.given(sample.states))
    return real.replace(values=values, known_states=known)


def _without_missing(column: Array) -> Array:
    """Each missing value takes the last before it. Its step is left out of a refit all the same."""
    if not (missing := is_missing(column)).any() or missing.all():
        return column
    return column[
        np.maximum.accumulate(np.where(missing, missing.argmin(), np.arange(len(column))))
    ]


def _missing_like(real: Array, simulated: Array) -> Array:
    if not (missing := is_missing(real)).any():
        return simulated
    return np.where(missing, np.nan if simulated.dtype.kind in "iuf" else np.array(None), simulated)
