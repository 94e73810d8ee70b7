"""Quasi-Newton steps rise to a maximum, which SciPy's optimiser cannot improve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import markovia as mk
from markovia.core.parameters import frozen_masks
from markovia.inference.sources import MemorySource
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.quasi_newton import ascend

START, MATRIX, NORMAL = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], mk.Gaussian([0, 1.5], [1, 1])
JUMPS = [[0, 1], [1, 0]]
MODELS = {
    "overlapping": (MATRIX, NORMAL),
    "logit": (mk.LogitTransitions(np.log(MATRIX), [[0, 1], [-1, 0]], "x"), NORMAL),
    "durations": (mk.NegativeBinomialDurations(JUMPS, [4, 7], 3, longest=40), NORMAL),
    "student": (MATRIX, mk.StudentT([0, 2], 1, 3)),
    "negative binomial": (MATRIX, mk.NegativeBinomial([2, 8], 2)),
    "angles": (MATRIX, mk.VonMises([1, 3.14], [2, 2])),
}


def ascended(model, data, steps=200, tolerance=1e-6, stationary=False):
    problem = EMProblem(model, frozen_masks(model, "start"), stationary)
    return ascend(MemorySource(data), problem, model, steps, tolerance), problem


def assert_at_maximum(ascent, problem, data):
    coordinates = problem.coordinates(ascent.model)

    def loss(vector):
        return -problem.constrained(coordinates.at(vector)).log_likelihood(data)

    best = optimize.minimize(loss, coordinates.vector(ascent.model), tol=1e-4)
    assert ascent.converged
    assert (np.diff(ascent.objectives) > 0).all()
    assert ascent.objectives[-1] == pytest.approx(ascent.model.log_likelihood(data), abs=1e-9)
    assert ascent.objectives[-1] == pytest.approx(-best.fun, abs=2e-6)


@pytest.mark.parametrize("name", MODELS)
def test_it_reaches_the_maximum(name):
    model = mk.HMM(START, *MODELS[name])
    covariates = dict.fromkeys(model.covariates, np.random.default_rng(0).normal(size=600))
    data = model.sample(600, seed=0, covariates=covariates).data
    ascent, problem = ascended(model, data)
    assert_at_maximum(ascent, problem, data)
    assert ascent.model.start.tolist() == START


@pytest.mark.filterwarnings("ignore:the times have a step")
@pytest.mark.parametrize("stationary", [False, True])
def test_long_gaps(stationary):
    model = mk.HMM(START, MATRIX, NORMAL)
    times = np.cumsum(np.where(np.arange(400) % 50 == 7, 10_000, 1))
    data = mk.Sequences(model.sample(400, seed=0).observations, times=times)
    assert_at_maximum(*ascended(model, data, stationary=stationary), data)


def test_the_steps_follow_the_units_of_the_data():
    model = mk.HMM(START, MATRIX, NORMAL)
    values = model.sample(600, seed=0).observations
    scaled = model.replace(emissions=mk.Gaussian(NORMAL.means * 1e6 + 5e6, 1e12))
    first, _ = ascended(model, mk.Sequences(values), steps=8)
    second, _ = ascended(scaled, mk.Sequences(values * 1e6 + 5e6), steps=8)
    assert (len(first.objectives), first.converged) == (8, False)
    assert_allclose(np.add(second.objectives, 600 * np.log(1e6)), first.objectives, atol=1e-7)


def test_it_ends_with_no_tolerance_and_with_nothing_free():
    model = mk.HMM(START, MATRIX, NORMAL)
    data = model.sample(300, seed=0).data
    assert ascended(model, data, tolerance=0)[0].converged
    problem = EMProblem(model, frozen_masks(model, ["start", "transitions", "emissions"]))
    assert ascend(MemorySource(data), problem, model, 5, 1e-6) == (model, [], True)
