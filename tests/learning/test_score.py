"""The score of every family and operator, against differences of the log-likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.core.parameters import frozen_masks
from markovia.inference.sources import MemorySource
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.stack import Stack
from markovia.learning.priors import given_prior, weak_prior
from markovia.learning.score import Score, has_score
from markovia.out_of_core.chunks import MemoryChunks
from markovia.out_of_core.source import source_for
from tests.emissions.test_conformance import CASES, MATRICES, MEANS, PROBABILITIES, Geometric
from tests.out_of_core.models import MODELS, drawn
from tests.transitions import operators

LENGTHS, WEIGHTS = [50, 1, 29], [1, 2.5, 0.5]
START, MATRIX = [0.3, 0.7], [[0.8, 0.2], [0.3, 0.7]]
FAMILIES = {name: family for name, (family, _) in CASES.items()} | {
    "tied columns": mk.Gaussian(MEANS[:2], covariances=MATRICES[0], structure="tied"),
    "independent columns": mk.Gaussian(MEANS[:2], [[1, 2], [3, 1]]),
    "full, one column": mk.Gaussian([0, 3], covariances=[1, 2]),
    "log-normal columns": mk.LogNormal([[0, 1], [2, 0]], [[1, 0.5], [0.7, 2]]),
    "forbidden symbols": mk.Categorical([[0, 0.4, 0.6], [0.5, 0.2, 0.3]]),
    "shared noise": mk.Regression(
        MEANS[:2], [[1, 2], [0, -1]], MATRICES[0], "wind", shared_variance=True
    ),
    "mixed t": mk.Mixture([[0.3, 0.7], [0.5, 0.5]], mk.StudentT([0, 2, 4, 7], 1, 5)),
}


def hard_data(model, covariates, known=False):
    """Several weighted sequences, with missing values and perhaps some known states."""
    rng = np.random.default_rng(1)
    sample = model.sample(LENGTHS, seed=0, covariates=covariates)
    values = sample.data.values.astype(object if sample.data.values.dtype == object else float)
    values[rng.random(values.shape) < 0.15] = np.nan
    states = np.where(rng.random(len(values)) < 0.1, sample.states, None) if known else None
    return sample.data.replace(values=values, weights=WEIGHTS, known_states=states)


def check(model, data, prior=None, frozen=None, stationary=False, source=None):
    memory = MemorySource(data)
    if prior == "auto":
        prior = weak_prior(model, memory.encoded(model), True)
    elif prior is not None:
        prior = given_prior(prior, model, memory.encoded(model))
    problem = EMProblem(model, frozen_masks(model, frozen), stationary, prior)
    model = problem.constrained(model)
    coordinates = problem.coordinates(model)

    def objective(offset):
        nearby = problem.constrained(coordinates.at(coordinates.vector(model) + offset))
        return problem.objective(nearby, nearby.log_likelihood(data))

    steps = 1e-5 * np.eye(coordinates.size)
    expected = [(objective(step) - objective(-step)) / 2e-5 for step in steps]
    assert has_score(model)
    source = source or memory
    score = Score(Stack(source, problem, model))
    assert_allclose(score.of(model, source.e_step(model)), expected, rtol=1e-6, atol=1e-6)
    # In a stack, beside other models.
    vectors = coordinates.vector(model) + np.array([[0.1], [0], [-0.1]])
    assert_allclose(score.at(vectors)[1][1], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("prior", [None, "auto", mk.Prior(1, 2, 3)], ids=["none", "weak", "given"])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family(name, prior):
    rng, model = np.random.default_rng(0), mk.HMM(START, MATRIX, FAMILIES[name])
    columns = {"n": rng.integers(0, 30, 80), "wind": rng.normal(3, 1, 80)}
    columns["dose"] = rng.normal(size=80)
    covariates = {name: columns[name] for name in model.covariates}
    check(model, hard_data(model, covariates, known=prior == "auto"), prior)


@pytest.mark.parametrize("prior", [None, "auto"])
@pytest.mark.parametrize("kind", operators.KINDS)
def test_every_operator(kind, prior):
    model, _ = operators.build(kind, seed=int(prior is None))
    if kind is operators.per_step:
        model = model.replace(transitions=model.transitions.matrices[:50])
    covariates = dict.fromkeys(model.covariates, np.random.default_rng(0).integers(0, 3, 80))
    check(model, hard_data(model, covariates, known=prior is None), prior)


def test_a_multinomial_with_no_total():
    model = mk.HMM(START, MATRIX, mk.Multinomial(PROBABILITIES, 6))
    check(model.replace(emissions=mk.Multinomial(PROBABILITIES)), hard_data(model, {}))


def test_log_densities_from_elsewhere():
    table = np.random.default_rng(0).normal(size=(30, 2))
    check(mk.HMM(START, MATRIX, mk.LogDensities(2)), mk.Sequences(table))


@pytest.mark.parametrize("prior", [None, mk.Prior(start=1, transitions=2)])
def test_a_stationary_start(prior):
    model, _ = operators.build(operators.dense, 0)
    check(model, hard_data(model, {}), prior, stationary=True)
    thinned = model.replace(transitions=operators.thinned(np.random.default_rng(0), 3))
    check(thinned, hard_data(thinned, {}), prior, stationary=True)


@pytest.mark.parametrize("kind", [operators.dense, operators.stored, operators.table])
def test_frozen_entries(kind):
    model, _ = operators.build(kind, 0, count=4)
    covariances = mk.Gaussian(MEANS, covariances=MATRICES)
    model, rng = model.replace(emissions=covariances), np.random.default_rng(0)
    frozen = {name: rng.random(x.shape) < 0.3 for name, x in model.parameters().items()}
    frozen["emissions.covariances"] = np.array([False, True, False, False])
    check(model, hard_data(model, {}), frozen=frozen)


@pytest.mark.filterwarnings("ignore:the times have a step")
@pytest.mark.parametrize("stationary", [False, True])
def test_long_gaps(stationary):
    model = mk.HMM(START, [[0.999, 0.001], [0.002, 0.998]], mk.Poisson([1, 5]))
    times = np.cumsum(np.where(np.arange(60) % 10 == 5, np.arange(60) * 40, 1))
    data = mk.Sequences(np.random.default_rng(0).poisson(3, 60), times=times)
    assert MemorySource(data).e_step(model).in_long_gaps is not None
    check(model, data, stationary=stationary)


@pytest.mark.parametrize("name", MODELS)
def test_chunks(name):
    data = drawn(MODELS[name], [40, 25])
    check(MODELS[name], data, "auto", source=source_for(MemoryChunks(data, 17)))


def test_sequences_of_one_step():
    model, _ = operators.build(operators.logit, 0)
    check(model, mk.Sequences([0.5, 2.0], lengths=[1, 1], covariates={"x": [0, 1]}))


def test_a_class_of_ones_own_has_no_score_unless_it_defines_one():
    class Censored(mk.Poisson):
        pass

    for family in Geometric([0.7, 0.1]), Censored([1, 5]), mk.Independent([Censored([1, 5])]):
        assert not has_score(mk.HMM(START, MATRIX, family))
