"""How often 95% intervals hold the true value, over data simulated from known models."""

import numpy as np

import markovia as mk
from benchmarks.timing import print_row

TWO, THREE = [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.15, 0.15, 0.7]]
MODELS = {
    "Gaussian, 2 states": mk.HMM([1, 0], TWO, mk.Gaussian([0, 2.5], [1, 2])),
    "Poisson, 3 states": mk.HMM([1, 0, 0], THREE, mk.Poisson([2, 8, 20])),
    "categorical, 2 states": mk.HMM(
        [1, 0], TWO, mk.Categorical([[7, 2, 1], [1, 1, 8]] / np.array(10))
    ),
}
STEPS = 1000


def coverage(truth, method, n_data_sets):
    """For each transition and emission parameter. An interval that is not given is a miss."""
    hits = []
    for seed in range(n_data_sets):
        data = truth.sample(STEPS, seed=seed).data
        found = method(mk.fit(data, truth.n_states, type(truth.emissions), n_starts=2))
        inside = [
            ((found.lower[name] <= value) & (value <= found.upper[name])).ravel()
            for name, value in truth.parameters().items()
            if name != "start"
        ]
        hits.append(np.concatenate(inside))
    return np.mean(hits, axis=0)


def main():
    print_row("Model", "Method", "Data sets", "Covered", "Least and most for one parameter")
    print_row(*["---"] * 5)
    jobs = [(name, "observed information", mk.standard_errors, 600) for name in MODELS]
    jobs.append(("Gaussian, 2 states", "bootstrap of 200", lambda fit: mk.bootstrap(fit, 200), 200))
    for name, label, method, count in jobs:
        shares = coverage(MODELS[name], method, count)
        print_row(
            name, label, count, f"{shares.mean():.1%}", f"{shares.min():.1%}, {shares.max():.1%}"
        )
