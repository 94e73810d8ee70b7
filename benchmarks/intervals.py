"""How often 95% intervals hold the true value of a known model, and what standard errors cost."""

from functools import partial

import numpy as np

import markovia as mk
from benchmarks.timing import best_time, print_heading, print_row
from markovia.learning.observed_information import standard_errors

TWO, THREE = [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.15, 0.15, 0.7]]
MODELS = {
    "Gaussian, 2 states": mk.HMM([1, 0], TWO, mk.Gaussian([0, 2.5], [1, 2])),
    "Poisson, 3 states": mk.HMM([1, 0, 0], THREE, mk.Poisson([2, 8, 20])),
    "categorical, 2 states": mk.HMM(
        [1, 0], TWO, mk.Categorical([[7, 2, 1], [1, 1, 8]] / np.array(10))
    ),
}
STEPS = 1000
SHAPES = (2, 1, 300), (3, 1, 3000), (3, 1, 100_000), (4, 4, 1000), (8, 10, 5000), (16, 22, 20_000)
"""The states, Gaussian columns and steps for which the cost is measured."""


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


def cost(states, columns, steps):
    """The parameters, and the seconds for their standard errors and for one E step."""
    means = 3 * np.random.default_rng(0).normal(size=(states, columns)) + np.c_[:states] * 3
    matrix = 0.7 * np.eye(states) + 0.3 / states
    truth = mk.HMM(0, matrix, mk.Gaussian(means, 1, structure="full"))
    fit = mk.fit(truth.sample(steps, seed=0).data, initial=truth)
    model, source = fit.model, fit._source
    seconds = best_time(lambda: standard_errors(model, source, fit._problem))
    return fit.n_parameters, seconds, best_time(lambda: source.e_step(model))


def main():
    print_heading("States", "Columns", "Steps", "Parameters", "Seconds", "E steps a parameter")
    for shape in SHAPES:
        count, seconds, e_step = cost(*shape)
        print_row(*shape, count, f"{seconds:.2g}", f"{seconds / e_step / count:.1f}")
    print()
    print_row("Model", "Method", "Data sets", "Covered", "Least and most for one parameter")
    print_row(*["---"] * 5)
    jobs = [(name, "observed information", mk.standard_errors, 600) for name in MODELS]
    # With one seed for all data sets, the bootstrap's Monte Carlo error would not average out.
    bootstrap = partial(mk.bootstrap, n_samples=200, seed=np.random.default_rng(10_000))
    jobs.append(("Gaussian, 2 states", "bootstrap of 200", bootstrap, 600))
    for name, label, method, count in jobs:
        shares = coverage(MODELS[name], method, count)
        print_row(
            name, label, count, f"{shares.mean():.1%}", f"{shares.min():.1%}, {shares.max():.1%}"
        )
