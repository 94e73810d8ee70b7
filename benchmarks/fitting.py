"""The search, with no prior: how often it succeeds, and its time beside ten hmmlearn starts."""

import logging
import os
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from hmmlearn import hmm

import markovia as mk
from benchmarks.reference import CASES
from benchmarks.timing import geometric_mean, print_row

SEEDS = 20


def hmmlearn_starts(data, n_states, emissions):
    """Seconds for ten starts, each until a step gains under 1e-4, and the best score of them."""
    kind, options = {
        "poisson": (hmm.PoissonHMM, {}),
        "gaussian": (
            hmm.GaussianHMM,
            {"covariance_type": "full" if data.values.ndim > 1 else "diag"},
        ),
        "categorical": (hmm.CategoricalHMM, {}),
    }[emissions]
    values = data.values
    if emissions == "categorical":
        values = np.unique(values, return_inverse=True)[1]
    values, best, began = values.reshape(data.n_steps, -1), -np.inf, time.perf_counter()
    options |= {"n_iter": 10_000, "tol": 1e-4, "implementation": "scaling"}
    for seed in range(10):
        with suppress(ValueError):
            peer = kind(n_states, random_state=seed, **options).fit(values, data.lengths)
            best = max(best, peer.score(values, data.lengths))
    return time.perf_counter() - began, best


def compare(name, data, n_states, emissions, target, seeds, start=None):
    """Print one row, and return the ratio of times if hmmlearn has the model."""
    mk.fit(data, n_states, emissions, start=start, n_starts=1, max_iterations=5)
    began = time.perf_counter()
    fits = [
        mk.fit(data, n_states, emissions, start=start, prior=None, seed=seed)
        for seed in range(seeds)
    ]
    ours = (time.perf_counter() - began) / seeds
    reached = sum(fit.log_likelihood > target - 0.01 and not fit.collapsed_states for fit in fits)
    cells = name, f"{reached} of {seeds}", f"{ours * 1e3:.0f}"
    if start:
        return print_row(*cells, "", "")
    theirs, best = hmmlearn_starts(data, n_states, emissions)
    print_row(*cells, f"{theirs / ours:.1f}×", f"{best - fits[0].log_likelihood:+.2f}")
    return theirs / ours


def simulated():
    """Data from known models. The optimum to reach is the one that EM climbs from the truth."""
    rng = np.random.default_rng(0)
    families = {
        "poisson": (mk.Poisson(np.arange(1, 7) ** 2), 2000),
        "categorical": (mk.Categorical(rng.dirichlet(np.full(15, 0.3), 8)), [100] * 50),
        "gaussian": (mk.Gaussian(rng.normal(0, 1.5, (10, 3)), rng.uniform(0.3, 2, (10, 3))), 5000),
    }
    for name, (family, lengths) in families.items():
        n = family.n_states
        moves = 0.8 * np.eye(n) + 0.2 * rng.dirichlet(np.ones(n), n)
        truth = mk.HMM(np.full(n, 1 / n), moves, family)
        data = truth.sample(lengths, seed=0).data
        if name == "gaussian":
            truth = truth.replace(emissions=family.replace(covariances=family.covariances))
        yield f"simulated {name} {n}", data, n, name, mk.fit(data, initial=truth).log_likelihood


def main():
    logging.getLogger("hmmlearn").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    print_row(
        "Data, states", "Seeds at the best optimum", "ms", "Faster", "hmmlearn's best, less ours"
    )
    print_row(*["---"] * 5)
    if folder := os.environ.get("MARKOVIA_DATA"):
        ratios = [
            compare(name, case.data(Path(folder)), *case[2:5], SEEDS, case.start)
            for name, case in CASES.items()
        ]
        print_row("geometric mean", "", "", f"{geometric_mean(filter(None, ratios)):.1f}×", "")
    for problem in simulated():
        compare(*problem, SEEDS // 4)
