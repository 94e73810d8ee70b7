"""A model of each kind that a chunk boundary or a stream could get wrong, and data from it."""

import numpy as np

import markovia as mk

STICKY = [[0.9, 0.07, 0.03], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]]
LEAVING = [[0, 0.7, 0.3], [0.5, 0, 0.5], [0.2, 0.8, 0]]
START = [0.5, 0.3, 0.2]
NORMAL = mk.Gaussian([0, 2, 5], [1, 1, 2])
WORDS = mk.Categorical([[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.1, 0.12, 0.78]], ["dry", "1", "wet"])
_rng = np.random.default_rng(0)

_COMPONENTS = {
    "symbols": (STICKY, WORDS),
    "gaussian": (STICKY, NORMAL),
    "covariances": (
        STICKY,
        mk.Gaussian([[0, 0], [2, 1], [4, -1]], covariances=[[[1, 0.5], [0.5, 2]]] * 3),
    ),
    "counts": (STICKY, mk.Poisson([1, 5, 12])),
    "mixed columns": (STICKY, mk.Independent({"size": mk.Gamma([1, 3, 6], 1), "sky": WORDS})),
    "one way": ([[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]], NORMAL),
    "lags": (STICKY, mk.Autoregression([0, 1, 3], [[0.5, 0.2], [-0.3, 0.1], [0.1, 0]], 1)),
    "regression": (STICKY, mk.Regression([0, 2, 4], [1, -1, 0], 1, "wind")),
    "logit": (mk.LogitTransitions(np.eye(3) * 2 - 2, 0.5 - np.eye(3) / 2, "wind"), NORMAL),
    "seasons": (mk.PerStepTransitions(_rng.dirichlet([2] * 3, (7, 3)), cyclic=True), NORMAL),
    "second order": (mk.HigherOrderTransitions(_rng.dirichlet([2] * 3, (3, 3))), NORMAL),
    "durations": (mk.PoissonDurations(LEAVING, [3, 6, 4]), NORMAL),
}
MODELS = {name: mk.HMM(START, *parts) for name, parts in _COMPONENTS.items()}


def drawn(model, lengths, seed=0):
    """Sequences with some steps missing."""
    rng = np.random.default_rng(seed)
    wind = {name: rng.normal(size=sum(lengths)) for name in model.covariates}
    data = model.sample(lengths, rng, covariates=wind).data
    is_text = data.values.dtype.kind in "OU"
    values = data.values.astype(object if is_text else float)
    values[rng.random(data.n_steps) < 0.05] = None if is_text else np.nan
    return data.replace(values=values)


def assert_same(actual, expected, tolerance=1e-9):
    for name, values in expected.parameters().items():
        np.testing.assert_allclose(actual.parameters()[name], values, tolerance, tolerance)
