"""The parametric bootstrap (Efron and Tibshirani, 1993): simulate from a fit, and fit again."""

import numpy as np

from markovia.core import progress
from markovia.core.checks import generator, whole_number
from markovia.core.labels import is_missing
from markovia.core.types import Array, Seed
from markovia.data import Sequences
from markovia.hmm.model import HMM
from markovia.inference.encoding import sequences_for
from markovia.inference.sources import MemorySource
from markovia.learning.evaluation.uncertainty import Uncertainty, check_fit
from markovia.learning.fitting import refit
from markovia.learning.label_switching import aligned
from markovia.learning.observed_information import by_name, flattened
from markovia.learning.result import Fit


def bootstrap(fit: Fit, n_samples: int = 500, level: float = 0.95, seed: Seed = 0) -> Uncertainty:
    """Standard errors and percentile intervals, from refits to data drawn from the fitted model.

    The simulated data has the lengths, covariates and missing values of the real, and its states
    are known at the same steps. A sequence with a whole weight is simulated that many times.

    >>> import markovia as mk
    >>> uncertainty = bootstrap(mk.fit([3, 5, 4, 4], 1, "poisson"), 200)
    >>> uncertainty.errors["emissions.rates"].round()
    array([1.])
    """
    check_fit(fit, level)
    whole_number(n_samples, "n_samples", 2, 1_000_000)
    if not isinstance(fit._source, MemorySource):
        raise ValueError("the bootstrap needs data in memory; standard_errors(fit) does not")
    model, rng, estimates = fit.model, generator(seed), []
    real = _unweighted(sequences_for(model, fit._source.data))
    for index in range(n_samples):
        progress.report(f"Refitting sample {index + 1} of {n_samples}")
        data = _simulated(model, real, rng)
        if not (replicate := refit(fit, data)).collapsed_states:
            estimates.append(flattened(aligned(replicate, model, data).model))
    if len(estimates) < max(n_samples / 2, 2):
        raise ValueError("a state collapsed in most of the refits; try fewer states")
    errors = by_name(model, (np.array(estimates) - flattened(model)).std(axis=0, ddof=1))
    lower, upper = np.quantile(estimates, ((1 - level) / 2, (1 + level) / 2), axis=0)
    note = f"From {len(estimates)} refits to simulated data"
    if n_collapsed := n_samples - len(estimates):
        note += f"; {n_collapsed} more, in which a state collapsed, were left out"
    notes = (f"{note}.",)
    return Uncertainty(model, errors, by_name(model, lower), by_name(model, upper), level, notes)


def _unweighted(data: Sequences) -> Sequences:
    """Each sequence repeated as often as its weight says, if the weights are whole numbers."""
    if data.weights is None or (data.weights % 1).any():
        return data
    copies = np.repeat(np.arange(data.n_sequences), data.weights.astype(np.int64))
    return data.slice(data.offsets[copies], data.offsets[copies + 1]).replace(weights=None)


def _simulated(model: HMM, real: Sequences, rng: np.random.Generator) -> Sequences:
    sample = model.sample(real.lengths, rng, covariates=real.covariates)
    values = _missing_like(real.values, sample.observations.reshape(real.values.shape))
    known = None if real.known_states is None else _missing_like(real.known_states, sample.states)
    return real.replace(values=values, known_states=known)


def _missing_like(real: Array, simulated: Array) -> Array:
    if not (missing := is_missing(real)).any():
        return simulated
    return np.where(missing, np.nan if simulated.dtype.kind in "iuf" else np.array(None), simulated)
