"""Long data on which the scaled semiring goes wrong, with every kind of transitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import markovia as mk
from markovia.transitions.durations.semi_markov import jumps_and_means
from tests.oracles import LogDomain, log, log_sum

STICKY, EVEN = [[0.9, 0.1], [0.1, 0.9]], [[0.5, 0.5]] * 2
RETURNING = [0] * 10 + [5] * 100 + [0] * 1000
CASES = [
    ([1, 0], [[0.99, 0.01], [0, 1]], [0, 5], RETURNING, -2281.167594),
    ([0.5, 0.5], np.eye(2), [0, 10], [0] * 20 + [10] * 21, -1038.369627),
    ([1, 0], STICKY, [0, 50], [50] + [0] * 10, -1261.161929),
    ([0.5, 0.5], EVEN, [0, 1], [0, 50], -1203.250094),
    ([0.5, 0.5], STICKY, [0, 10], [0, np.nan, 0], -2.729475),
]


def geometric_table(matrix):
    jumps, means = jumps_and_means(matrix)
    table = stats.geom.pmf(np.arange(1, 1201), 1 / means[:, None])
    table[:, -1] = stats.geom.sf(1199, 1 / means)
    return mk.TableDurations(jumps, table)


FORMS = {
    "sparse": sparse.csr_array,
    "logit": lambda matrix: mk.LogitTransitions.like(matrix, mk.Formula("~ x"), np.zeros(1), True),
    "per step": lambda matrix: np.tile(matrix, (1110, 1, 1)),
    "second order": lambda matrix: mk.HigherOrderTransitions.like(matrix, 2),
    "fourth order": lambda matrix: mk.HigherOrderTransitions.like(matrix, 4),
    "geometric": lambda matrix: mk.NegativeBinomialDurations(*jumps_and_means(matrix), longest=9),
    "table": geometric_table,
}


def with_covariate(values):
    return mk.Sequences(values, covariates={"x": np.arange(len(values))})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("start", "matrix", "means", "values", "expected"), CASES)
def test_a_matrix_in_any_form_loses_nothing(form, start, matrix, means, values, expected):
    matrix, data = np.array(matrix, float), with_covariate(values)
    model = mk.HMM(start, FORMS[form](matrix), mk.Gaussian(means, variances=[1, 1]))
    log_emissions = np.nan_to_num(stats.norm.logpdf(np.array(values)[:, None], means))
    truth = LogDomain(log(start), log(matrix), log_emissions)
    assert model.log_likelihood(data) == pytest.approx(expected, abs=1e-6)
    assert_allclose(model.posterior(data), truth.posterior, rtol=1e-8, atol=1e-200)
    assert_allclose(model.filter(data), truth.filter, rtol=1e-8, atol=1e-200)
    assert model.decode(data).log_probability == pytest.approx(truth.best)
    sampled = model.sample_paths(data, 1, seed=0)[0]
    assert sampled.log_probability == pytest.approx(
        model.joint_log_probability(data, sampled.states)
    )
    history = mk.fit(data, initial=model, frozen="emissions", max_iterations=1).history
    assert history[1] >= history[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_impossible_data_is_named(form):
    model = mk.HMM([1, 0], FORMS[form](np.eye(2)), mk.Categorical(np.eye(2)))
    data = with_covariate([0, 1])
    assert model.log_likelihood(data) == -np.inf
    for method in model.decode, model.posterior, model.posterior_path:
        with pytest.raises(ValueError, match=r"impossible.* step 1"):
            method(data)
    for method in model.best_paths, model.sample_paths:
        with pytest.raises(ValueError, match=r"impossible.* step 1"):
            method(data, 2)


def by_segments(log_emissions, log_lengths, log_survival):
    """The log-likelihood of two states that alternate, summed over where each sojourn began."""
    sums = np.vstack((np.zeros(2), log_emissions.cumsum(axis=0)))
    begins = np.full((len(log_emissions) + 1, 2), np.log(0.5))
    for stop in range(1, len(begins)):
        first = max(stop - len(log_lengths), 0)
        sojourns = begins[first:stop] + sums[stop] - sums[first:stop]
        begins[stop] = log_sum(sojourns + log_lengths[: stop - first][::-1], 0)[::-1]
    return log_sum(sojourns + log_survival[: stop - first][::-1])


@pytest.mark.parametrize("times", [stats.poisson([2, 30]), stats.nbinom([3, 40], [0.6, 40 / 70])])
def test_sojourns_far_in_the_tail_follow_their_distribution(times):
    """The data forces a sojourn of 300 on a state whose mean is 3."""
    values = np.array([0] * 10 + [50] * 100 + [0] * 300)
    extra = {} if times.dist.name == "poisson" else {"sizes": [3, 40]}
    kind = mk.NegativeBinomialDurations if extra else mk.PoissonDurations
    sojourns = kind([[0, 1], [1, 0]], [3, 31], longest=410, **extra)
    model = mk.HMM([0.5, 0.5], sojourns, mk.Gaussian([0, 50], variances=[1, 1]))
    lengths = times.logpmf(np.arange(2000)[:, None])
    survival = np.logaddexp.accumulate(lengths[::-1])[::-1]
    expected = by_segments(stats.norm.logpdf(values[:, None], [0, 50]), lengths, survival)
    assert model.log_likelihood(values) == pytest.approx(expected, rel=1e-11)


def test_long_data_with_durations_is_exact_across_boundaries():
    table = np.random.default_rng(0).dirichlet(np.ones(6), 2)
    sojourns = mk.TableDurations([[0, 1], [1, 0]], table)
    model = mk.HMM([0.5, 0.5], sojourns, mk.Gaussian([0, 2], variances=[1, 1]))
    values = model.sample(20_000, seed=0).observations
    log_emissions, survival = (
        stats.norm.logpdf(values[:, None], [0, 2]),
        table.T[::-1].cumsum(0)[::-1],
    )
    expected = by_segments(log_emissions, np.log(table.T), np.log(survival))
    assert model.log_likelihood(values) == pytest.approx(expected, rel=1e-11)


def test_a_hundred_thousand_states():
    count = 100_000
    ring = sparse.eye_array(count, k=1) + sparse.eye_array(count, k=1 - count)
    parity = np.eye(2)[np.arange(count) % 2]
    model = mk.HMM(count - 2, (ring + sparse.eye_array(count)) / 2, mk.Categorical(parity))
    assert model.decode([0, 1, 1, 0]).indices.tolist() == [count - 2, count - 1, count - 1, 0]
    fit = mk.fit([0, 1, 1, 1, 0], initial=model, frozen="emissions", max_iterations=1)
    assert fit.log_likelihood == pytest.approx(np.log(2 / 3 * 2 / 3 / 3))
