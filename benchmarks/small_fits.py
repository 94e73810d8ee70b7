"""The whole default fit on short data, beside one start of hmmlearn; and many fits in one call.

hmmlearn runs in scaling mode until a step gains less than 1e-4. Its time depends on its start, so
both sides take the median of three seeds. `MARKOVIA_SEED` draws other problems.
"""

import logging
import os
import warnings
from collections import defaultdict
from contextlib import suppress
from functools import partial

import numpy as np
from hmmlearn import hmm

import markovia as mk
from benchmarks.timing import best_time, geometric_mean, print_heading, print_row, timed

N_PROBLEMS, N_SERIES = 100, 500
KINDS = {
    "one column": ("gaussian", hmm.GaussianHMM),
    "full covariances": ("gaussian", partial(hmm.GaussianHMM, covariance_type="full")),
    "diagonal": ("diagonal_gaussian", hmm.GaussianHMM),
    "counts": ("poisson", hmm.PoissonHMM),
    "symbols": ("categorical", hmm.CategoricalHMM),
}


def random_model(kind, states, columns, rng):
    stay, ranks = rng.uniform(0.75, 0.97), np.arange(states)
    means = rng.normal(size=(states, columns)) * rng.uniform(0.8, 2)
    roots = rng.normal(size=(states, columns, columns)) / np.sqrt(columns)
    family = {
        "one column": mk.Gaussian(ranks * rng.uniform(1.5, 4), rng.uniform(0.5, 1.5, states)),
        "full covariances": mk.Gaussian(
            means, covariances=(roots @ roots.mT + np.eye(columns)) / 2
        ),
        "diagonal": mk.Gaussian(means, rng.uniform(0.5, 1.5, means.shape)),
        "counts": mk.Poisson((1 + ranks * rng.uniform(1, 2)) ** 2),
        "symbols": mk.Categorical(rng.dirichlet(np.full(states + rng.integers(1, 8), 0.4), states)),
    }[kind]
    matrix = stay * np.eye(states) + (1 - stay) * rng.dirichlet(np.ones(states), states)
    return mk.HMM(np.full(states, 1 / states), matrix, family)


def peer_fit(kind, states, values, seed=0, **options):
    options = {"n_iter": 10_000, "tol": 1e-4, "implementation": "scaling"} | options
    with suppress(ValueError):  # A start that fails has still taken its time.
        KINDS[kind][1](states, random_state=seed, **options).fit(values.reshape(len(values), -1))


def median_time(fit):
    return np.median([timed(partial(fit, seed=seed))[1] for seed in range(3)])


def default_fits(rng):
    leads = defaultdict(list)
    for at in range(-len(KINDS), N_PROBLEMS):  # The first of each kind warms both sides.
        kind = list(KINDS)[at % len(KINDS)]
        states, columns = int(rng.integers(2, 9)), int(rng.integers(2, 13))
        steps = int(np.exp(rng.uniform(np.log(100), np.log(5000))))
        steps = max(steps, 8 * states * columns * (kind == "full covariances"))
        values = random_model(kind, states, columns, rng).sample(steps, rng).observations
        ours = median_time(partial(mk.fit, values, states, KINDS[kind][0]))
        theirs = median_time(partial(peer_fit, kind, states, values))
        for group in (kind, f"{'under' if steps < 700 else 'from'} 700 steps", "all") * (at >= 0):
            leads[group].append((theirs / ours, ours))
    print_heading("Data", "Median ms", "Lead", "Least", "Slower than hmmlearn")
    for group in (*KINDS, "under 700 steps", "from 700 steps", "all"):
        ratios, seconds = np.transpose(leads[group])
        leading = f"{geometric_mean(ratios):.1f}×", f"{ratios.min():.2f}×"
        slower = f"{np.sum(ratios < 1)} of {len(ratios)}"
        print_row(group, f"{1e3 * np.median(seconds):.0f}", *leading, slower)


def many_fits(rng):
    names = "fit_each", "Lead", "Bootstrap of 200", "1 to 6 states", "An iteration's lead"
    print_heading("Data, states", *names)
    for kind, states in zip(KINDS, (2, 3, 2, 3, 2), strict=True):
        model, family = random_model(kind, states, 3, rng), KINDS[kind][0]
        data, values = model.sample([250] * N_SERIES, rng).data, model.sample(300, rng).observations
        mk.fit_each(data.slice(0, 500), states, family)
        each = timed(partial(mk.fit_each, data, states, family))[1]
        loop = sum(timed(partial(peer_fit, kind, states, x))[1] for x in data.split(data.values))
        bootstrap = best_time(partial(mk.bootstrap, mk.fit(values, states, family), 200), 5)
        choice = best_time(partial(mk.select, values, range(1, 7), family), 3)
        times = [f"{1e3 * seconds:,.0f} ms" for seconds in (each, bootstrap, choice)]
        lead = iteration_lead(kind, values[:200])
        print_row(f"{kind}, {states}", times[0], f"{loop / each:.1f}×", *times[1:], f"{lead:.1f}×")


def iteration_lead(kind, values):
    """From the difference between 21 iterations and one, with too many states to converge."""
    initial = mk.fit(values, 4, KINDS[kind][0], n_starts=1, max_iterations=0).model
    ours = [
        partial(mk.fit, values, initial=initial, max_iterations=n, tolerance=0) for n in (1, 21)
    ]
    theirs = [partial(peer_fit, kind, 4, values, n_iter=n, tol=-np.inf) for n in (1, 21)]
    own, other = (np.diff(list(map(best_time, pair)))[0] for pair in (ours, theirs))
    return other / 20 / (own / (ours[1]().n_iterations - 1))


def main():
    logging.getLogger("hmmlearn").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(int(os.environ.get("MARKOVIA_SEED", 0)))
    default_fits(rng)
    many_fits(rng)
