"""Under `NUMBA_DISABLE_JIT` the kernels run on NumPy, and give what they give when compiled."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import markovia as mk
from markovia.emissions import vectorised
from markovia.emissions.gaussian.moments import moments
from markovia.engine.cpu.simd.packing import gather

STICKY = [[0.9, 0.1], [0.2, 0.8]]


def gaussians():
    rng, results = np.random.default_rng(0), []
    values, weights, means = rng.normal(size=(700, 3)), rng.random((700, 2)), rng.random((2, 3))
    gappy = np.where(rng.random(values.shape) < 0.1, np.nan, values)
    for name, spreads in (
        ("variances", means + 1),
        ("covariances", np.eye(3) + means[:, :1, None]),
    ):
        for data in (values, gappy):
            results.append(mk.Gaussian(means, **{name: spreads}).log_density(data))
            results += moments(data, weights, means, spreads)
    return results


def other_families():
    values = np.geomspace(1e-300, 600, 301)
    mixture = mk.Mixture([[0.3, 0.7]] * 2, mk.Gaussian([0, 1, 2, 3], 1))
    gathered = np.empty((3, 100))
    gather(values[:300].reshape(100, 3), np.arange(100)[::-1].copy(), gathered)
    functions = vectorised.log, vectorised.log1p, vectorised.exp
    return [gathered, mixture.log_density(values[:, None]), *(f(values) for f in functions)]


def streams():
    model = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Gaussian([0, 30], 1))
    stream = mk.Stream(model, lag=2, decode=True)
    return [*stream.extend([0.0, 30, 31, None]), *stream.update(-90.0), *stream.pending()]


def paths():
    model = mk.HMM([0.5, 0.5], STICKY, mk.Gaussian([0, 2], 1))
    ranked = model.best_paths([0.1, 2.2, 0.8, 1.4, 3.0], 4)
    gaps = mk.MarkovChain(STICKY).log_likelihood([0, None, None, 1])
    return [gaps, *(path.states for path in ranked)]


def long_gap():
    model = mk.HMM([0.5, 0.5], STICKY, mk.Gaussian([0, 2], 1))
    with pytest.warns(mk.ReadingNote):
        data = mk.Sequences([0.1, 2.2, 0.8, 1.4], times=[0, 1, 2, 5000])
    return [model.posterior(data), model.decode(data).indices, model.expected_transitions(data)]


def simulation_and_learning():
    model = mk.HMM([0.5, 0.5], STICKY, mk.Gaussian([0, 4], 1))
    drawn, walks = model.sample([40, 60], seed=0), model.chain.sample(60_000, seed=0)
    fit = mk.fit(drawn.data, initial=model, max_iterations=3)
    ring = sum(p * np.roll(np.eye(700), k, 1) for k, p in ((1, 0.5), (0, 0.3), (-1, 0.2)))
    times = mk.MarkovChain(csr_array(ring)).hitting_times(0)
    return [times, walks, drawn.states, fit.history, model.expected_transitions(drawn.data)]


CASES = gaussians, other_families, streams, paths, long_gap, simulation_and_learning


@pytest.fixture(scope="module")
def interpreted():
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    return pickle.loads(subprocess.check_output(command, env=environment))


@pytest.mark.parametrize("case", CASES)
def test_numpy_gives_the_compiled_results(case, interpreted):
    for actual, expected in zip(interpreted[case.__name__], case(), strict=True):
        assert_allclose(actual, expected, rtol=1e-11)


if __name__ == "__main__":
    pickle.dump({case.__name__: case() for case in CASES}, sys.stdout.buffer)
