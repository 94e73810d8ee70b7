"""A model of every family and every operator, each with data that has gaps and three sequences."""

import numpy as np

import markovia as mk

START, STICKY = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
JUMPS = [[0, 1], [1, 0]]
NORMAL = mk.Gaussian([0, 4], [1, 2])
WORDS = mk.Categorical([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], ["晴", "$a$", "<b>"])
FAMILIES = {
    "words": WORDS,
    "correlated": mk.Gaussian([[0, 0], [3, 1]], covariances=[[2, 1], [1, 2]], structure="tied"),
    "poisson": mk.Poisson([2, 400]),
    "bernoulli": mk.Bernoulli([0.1, 0.8]),
    "binomial": mk.Binomial([0.2, 0.7], trials=10),
    "multinomial": mk.Multinomial([[0.6, 0.3, 0.1], [0.1, 0.1, 0.8]], trials=12),
    "negative binomial": mk.NegativeBinomial([2, 20], [3, 3]),
    "exponential": mk.Exponential([1, 10]),
    "log normal": mk.LogNormal([0, 2], [0.5, 0.2]),
    "weibull": mk.Weibull([0.8, 3], [1, 4]),
    "beta": mk.Beta([2, 8], [8, 2]),
    "student": mk.StudentT([0, 5], [1, 1], [1.5, 4]),
    "mixture": mk.Mixture([[0.5, 0.5], [0.3, 0.7]], mk.Gaussian([0, 4, 8, 12], 1)),
    "regression": mk.Regression([0, 8], slopes=[1, -2], variances=1, covariates="wind"),
    "autoregression": mk.Autoregression([0, 2], [0.3, 0.6], variances=1),
    "hamilton": mk.Hamilton([0, 4], [0.3, 0.2], 1),
    "poisson glm": mk.GLM("poisson", [1, 4], [0.3, -0.2], "~ wind"),
    "words glm": mk.GLM(
        "categorical", [[0, 1], [0, -2]], [[0, 1], [0, -1]], "~ wind", symbols="ab"
    ),
    "independent": mk.Independent(
        {
            "step": mk.ZeroInflated([0.3, 0.05], mk.Gamma([2, 6], [1, 1])),
            "angle": mk.VonMises([3, 0], [2, 4]),
            "sky": WORDS,
        }
    ),
}
OPERATORS = {
    "logit": mk.LogitTransitions(np.log(STICKY), np.zeros((2, 2)), "wind"),
    "per step": mk.PerStepTransitions(np.array([STICKY] * 200)),
    "second order": mk.HigherOrderTransitions.like(np.array(STICKY), 2),
    "durations": mk.TableDurations(JUMPS, [[0, 0, 0, 1], [0.5, 0, 0.5, 0]]),
}
MODELS = {name: mk.HMM(START, STICKY, family) for name, family in FAMILIES.items()}
MODELS |= {name: mk.HMM(START, operator, NORMAL) for name, operator in OPERATORS.items()}


def data_for(model):
    wind = {"wind": np.random.default_rng(0).normal(size=300)} if model.covariates else None
    data = model.sample([150, 50, 100], seed=0, covariates=wind).data
    values = data.values.astype(float if data.values.dtype.kind in "fib" else object)
    values[20:30] = np.nan
    return data.replace(values=values)
