"""Models with formulas: published fits beside statsmodels, and the cost of a GLM-HMM."""

import os
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import statsmodels.api as sm

import markovia as mk
from benchmarks.reference import WITH_FORMULAS
from benchmarks.timing import best_time, print_heading, print_row, timed

SEEDS, TRIALS, ITERATIONS = 20, 100_000, 10


def their_hamilton(growth):
    return sm.tsa.MarkovAutoregression(growth.to_numpy(), 2, order=4, switching_ar=False).fit()


def their_filardo(table):
    leading = sm.add_constant(table.leading.to_numpy())
    options = {"order": 4, "switching_ar": False, "exog_tvtp": leading}
    return sm.tsa.MarkovAutoregression(table.dlip.to_numpy(), 2, **options).fit()


PEERS = {"Hamilton": their_hamilton, "Filardo": their_filardo}


def published(folder):
    """The peer runs after every fourth of our seeds, so that both meet the same noise."""
    print_heading(
        "Data", "Seeds that reach it", "Default fit, ms", "statsmodels, ms", "Ratio", "Its fit"
    )
    for name, (read, arguments, log_likelihood, _) in WITH_FORMULAS.items():
        data, peer, ours, theirs = read(folder), PEERS.get(name), [], []
        fits = [mk.fit(data, **arguments, prior=None, seed=seed) for seed in range(SEEDS)]
        reached = sum(fit.log_likelihood > log_likelihood - 0.005 for fit in fits)
        for seed in range(SEEDS):
            ours.append(timed(lambda: mk.fit(data, **arguments, seed=seed))[1])  # noqa: B023
            if peer and not seed % 4:
                with warnings.catch_warnings(action="ignore"):
                    theirs.append(timed(lambda: peer(data)))  # noqa: B023
        row = [name, f"{reached} of {SEEDS}", f"{1000 * median(ours):.0f}", "", "", ""]
        if peer:
            seconds = median(time for _, time in theirs)
            ratio = seconds / median(ours)
            row[3:] = f"{1000 * seconds:.0f}", f"{ratio:.1f}×", f"{theirs[0][0].llf:.2f}"
        print_row(*row)


def glm_hmm():
    rng, matrix = np.random.default_rng(0), 0.97 * np.eye(3) + 0.01
    covariates = {name: rng.normal(size=TRIALS) for name in "abcde"}
    formula, slopes = "~ a + b + c + d + e", rng.normal(0, 1.5, (3, 5))
    families = mk.GLM("bernoulli", [-1.5, 0, 1.5], slopes, formula), mk.Gaussian([-3, 0, 3], 1)
    truth, gaussian = (mk.HMM(np.full(3, 1 / 3), matrix, family) for family in families)
    trials = truth.sample(TRIALS, 0, covariates=covariates).data
    costs = []
    for model, data in (truth, trials), (gaussian, gaussian.sample(TRIALS, 0).data):
        # From far enough away that no run converges within the count.
        start = model.replace(transitions=np.full((3, 3), 1 / 3))
        few, many = (
            best_time(lambda: mk.fit(data, initial=start, max_iterations=n, tolerance=0))  # noqa: B023
            for n in (1, 1 + ITERATIONS)
        )
        costs.append((many - few) / (ITERATIONS))
    fit, seconds = timed(lambda: mk.fit(trials, 3, f"bernoulli {formula}"))
    errors = np.abs(fit.model.emissions.slopes - slopes)
    print_heading(
        "EM iteration, ms",
        "Gaussian, ms",
        "Ratio",
        "Default fit, s",
        "Largest error",
        "In standard errors",
    )
    scaled = errors / fit.standard_errors()["emissions.slopes"]
    times = (f"{1000 * cost:.2f}" for cost in costs)
    print_row(
        *times,
        f"{costs[0] / costs[1]:.1f}×",
        f"{seconds:.2f}",
        f"{errors.max():.3f}",
        f"{scaled.max():.1f}",
    )


def main():
    if folder := os.environ.get("MARKOVIA_DATA"):
        published(Path(folder))
    glm_hmm()
