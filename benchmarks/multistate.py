"""Multi-state models: the reference fits beside R's msm, and the time of large ones."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import markovia as mk
from benchmarks.reference import MULTISTATE
from benchmarks.timing import best_time, geometric_mean, print_heading, print_row, timed

RATES = [[0, 0.13, 0, 0.04], [0.22, 0, 0.34, 0.04], [0, 0.13, 0, 0.3], [0, 0, 0, 0]]
VISITS = 10


def with_errors(data, arguments):
    fit = mk.fit_multistate(data, **arguments)
    fit.standard_errors()
    return fit


def beside_msm(folder):
    """Each side's least time of several, with the data in memory."""
    print_heading("Model", "−2 log L", "msm's", "Time, ms", "msm, ms", "Ratio")
    ratios, script = [], Path(__file__).with_name("msm.R")
    for name, (read, arguments, _, _) in MULTISTATE.items():
        data = read(folder)
        printed = subprocess.check_output(["Rscript", script, folder, name], text=True)
        deviance, theirs = map(float, printed.split())
        ours = best_time(lambda: with_errors(data, arguments), repeats=3)  # noqa: B023
        ratios.append(theirs / ours)
        found = -2 * with_errors(data, arguments).log_likelihood
        times = (f"{1000 * seconds:.0f}" for seconds in (ours, theirs))
        print_row(name, f"{found:.3f}", f"{deviance:.3f}", *times, f"{ratios[-1]:.1f}×")
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}×")


def growth():
    """Two continuous covariates on every rate, which change at every visit; no subject leaves."""
    rng = np.random.default_rng(0)
    operator = mk.ContinuousTransitions(RATES, rng.normal(0, 0.3, (4, 4, 2)), "~ x + z")
    truth = mk.HMM(0, operator, mk.Categorical(np.eye(4)))
    arguments = {"allowed": np.argwhere(RATES), "rates": "~ x + z"}
    print_heading("Subjects", "Visits", "Time, s", "µs a visit", "Largest error in a slope")
    for count in 1000, 1000, 10_000, 100_000:  # The first run compiles.
        times = rng.exponential(0.5, (count, VISITS)).cumsum(axis=1)
        covariates = {name: rng.normal(size=times.size) for name in "xz"}
        data = truth.sample([VISITS] * count, 0, covariates=covariates, times=times).data
        fit, seconds = timed(lambda: with_errors(data, arguments))  # noqa: B023
        error = np.abs(fit.model.transitions.slopes - operator.slopes).max()
        figures = f"{seconds:.2f}", f"{1e6 * seconds / times.size:.1f}", f"{error:.3f}"
        print_row(f"{count:,}", f"{times.size:,}", *figures)


def main():
    if (folder := os.environ.get("MARKOVIA_DATA")) and shutil.which("Rscript"):
        beside_msm(Path(folder))
    else:
        print("The comparison needs MARKOVIA_DATA, and Rscript with msm.")
    growth()
