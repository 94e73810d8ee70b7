"""How often 90% forecast bands hold what comes, for models fitted to simulated data.

Each model is fitted afresh to each of several long series, and then forecasts new series. A band
of counts holds more than 90% by design, so it is judged against the share that it claims.
"""

import numpy as np

import markovia as mk
from benchmarks.timing import print_row

FITS, TRAINING, SERIES, PAST, AHEAD = 10, 1000, 150, 30, 10
HORIZONS = [0, 2, 9]
STICKY = [[0.9, 0.1], [0.2, 0.8]]
WINDY = mk.LogitTransitions([[0, -2], [-1.5, 0]], [[0, 1], [-1, 0]], "wind")
CASES = [
    ("gaussian", mk.Gaussian([0, 3], [1, 4]), "matrix", STICKY),
    ("poisson", mk.Poisson([15, 30]), "matrix", STICKY),
    ("student_t", mk.StudentT([0, 5], [1, 2], 4), "matrix", STICKY),
    (
        "zero_inflated(gamma)",
        mk.ZeroInflated([0.03, 0.01], mk.Gamma([2, 6], [1, 2])),
        "logit",
        WINDY,
    ),
    ("regression", mk.Regression([0, 2], [1, -1], [1, 0.25], "wind"), "matrix", STICKY),
    (
        "autoregression(2)",
        mk.Autoregression([0, 2], [[0.6, 0.3], [-0.3, 0]], [0.3, 1]),
        "logit",
        WINDY,
    ),
]


def drawn(model, steps, rng):
    """Sequences of one length, with their covariates."""
    covariates = {name: rng.normal(size=sum(steps)) for name in model.covariates}
    return model.sample(steps, rng, covariates=covariates).data


def coverage(truth, family, moves, rng):
    """(horizons,) the shares that were held, and that were claimed."""
    held, claimed = [], []
    for _ in range(FITS):
        model = mk.fit(drawn(truth, [TRAINING], rng), 2, family, transitions=moves).model
        data = drawn(truth, [PAST + AHEAD] * SERIES, rng)
        coming = {
            name: each.reshape(SERIES, -1)[:, PAST:] for name, each in data.covariates.items()
        }
        past = data.slice(data.offsets[:-1], data.offsets[:-1] + PAST)
        forecasts = model.forecasts(past, AHEAD, covariates=coming)
        for forecast, came in zip(
            forecasts, data.values.reshape(SERIES, -1)[:, PAST:], strict=True
        ):
            lower, upper = forecast.interval(0.9)
            held.append((lower <= came) & (came <= upper))
            claimed.append(forecast.cdf(upper) - forecast.cdf(np.nextafter(lower, -np.inf)))
    return 100 * np.mean(held, axis=0)[HORIZONS], 100 * np.mean(claimed, axis=0)[HORIZONS]


def main():
    print_row("emissions", "transitions", *(f"{at + 1} ahead, %" for at in HORIZONS), "claimed, %")
    print_row(*["---"] * 6)
    for seed, (family, emissions, moves, operator) in enumerate(CASES):
        truth = mk.HMM([0.5, 0.5], operator, emissions)
        held, claimed = coverage(truth, family, moves, np.random.default_rng(seed))
        print_row(family, moves, *(f"{each:.1f}" for each in held), f"{claimed.mean():.1f}")
        assert np.abs(held - claimed).max() <= 3, family
    print(f"\nEach share is of {FITS * SERIES:,} forecasts.")
