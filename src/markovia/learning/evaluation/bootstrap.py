"""The parametric bootstrap: simulate data like the real, and fit it again."""

import copy

import numpy as np

from markovia.core import progress
from markovia.core.checks import generator, whole_number
from markovia.core.labels import is_missing
from markovia.core.types import Array, Bools, Seed
from markovia.data import Sequences
from markovia.hmm.model import HMM
from markovia.inference.encoding import sequences_for
from markovia.inference.sources import MemorySource
from markovia.learning.evaluation.refits import aligned, refit
from markovia.learning.evaluation.uncertainty import Uncertainty, by_name, check, flattened
from markovia.learning.result import Fit


def bootstrap(fit: Fit, n_samples: int = 500, level: float = 0.95, seed: Seed = 0) -> Uncertainty:
    """Standard errors and percentile intervals, from refits to data drawn from the fitted model.

    The simulated data has the lengths, covariates and gaps of the real, and its states are known
    at the same steps. A sequence with a whole weight is drawn that many times.

    >>> import markovia as mk
    >>> found = bootstrap(mk.fit([3, 5, 4, 4], 1, "poisson"), 200)
    >>> found.errors["emissions.rates"].round()
    array([1.])
    """
    check(fit, level)
    whole_number(n_samples, "n_samples", 2, 1_000_000)
    if not isinstance(fit.source, MemorySource):
        raise ValueError("the bootstrap needs data in memory; standard_errors(fit) does not")
    model, real, draws = fit.model, _unweighted(sequences_for(fit.model, fit.source.data)), []
    rng = generator(seed)
    for index in range(n_samples):
        progress.report(f"Refitting sample {index + 1} of {n_samples}")
        data = _simulated(model, real, rng)
        again = refit(fit, data)
        if not again.collapsed_states:
            draws.append(flattened(aligned(again, model, data).model))
    if len(draws) < max(n_samples / 2, 2):
        raise ValueError("a state collapsed in most of the refits; try fewer states")
    offsets = np.array(draws) - flattened(model)
    lower, upper = np.quantile(draws, ((1 - level) / 2, (1 + level) / 2), axis=0)
    note = f"From {len(draws)} refits to simulated data"
    if len(draws) < n_samples:
        note += f"; {n_samples - len(draws)} more, in which a state collapsed, were left out"
    found = (by_name(model, each) for each in (offsets.std(axis=0, ddof=1), lower, upper))
    return Uncertainty(model, next(found), next(found), next(found), level, (f"{note}.",))


def _unweighted(data: Sequences) -> Sequences:
    if data.weights is None or (data.weights % 1).any():
        return data
    copies = np.repeat(np.arange(data.n_sequences), data.weights.astype(np.int64))
    expanded = data.slice(data.offsets[copies], data.offsets[copies + 1])
    expanded.weights = None
    return expanded


def _simulated(model: HMM, real: Sequences, rng: np.random.Generator) -> Sequences:
    drawn, data = model.sample(real.lengths, rng, covariates=real.covariates), copy.copy(real)
    data.values = _hidden(drawn.observations.reshape(real.values.shape), is_missing(real.values))
    if real.known_states is not None:
        data.known_states = _hidden(drawn.states, is_missing(real.known_states))
    return data


def _hidden(values: Array, gaps: Bools) -> Array:
    if not gaps.any():
        return values
    return np.where(gaps, np.nan if values.dtype.kind in "iuf" else np.array(None), values)
