"""The operator in continuous time, against SciPy's matrix exponential and enumeration."""

import itertools
import math
import pickle

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import poisson

import markovia as mk
from markovia.inference.sources import MemorySource
from tests.oracles import every_path, log, log_sum

RATES = np.array([[0, 0.5, 0.1], [0.3, 0, 0.4], [0, 0, 0]])
SLOPES = np.random.default_rng(0).normal(0, 0.5, (3, 3, 3))
TIMES, X = np.array([0, 0.7, 0.7, 3.1, 3.5]), np.array([1, -1, 0.5, 2, np.nan])


def generator(rates):
    return rates - np.diag(np.sum(rates, axis=1))


def q_at(x, period):
    return generator(RATES * np.exp(SLOPES[..., 0] * x + (period > 0) * SLOPES[..., period]))


def between(first, last, x):
    """With the rates changing at 1 and 3."""
    ends = np.clip([first, 1, 3, last], first, last)
    return np.linalg.multi_dot([expm(q_at(x, at) * np.diff(ends)[at]) for at in range(3)])


def varying(**options):
    return mk.ContinuousTransitions(RATES, SLOPES, "~ x", changes=[1, 3], **options)


def test_inference_is_that_of_every_path():
    counts, start, means = np.array([1, 4, 3, 0, 7]), np.array([0.6, 0.3, 0.1]), [1, 4, 8]
    model = mk.HMM(start, varying(), mk.Poisson(means))
    matrices = [np.eye(3), *map(between, TIMES, TIMES[1:], X)]
    paths, logs = every_path(log(start), log(matrices), poisson.logpmf(counts[:, None], means))
    data = mk.Sequences(counts, times=TIMES, covariates={"x": X})
    assert model.log_likelihood(data) == pytest.approx(log_sum(logs), abs=1e-12)
    assert model.decode(data).states.tolist() == paths[logs.argmax()].tolist()
    posterior = np.einsum("p,pts->ts", np.exp(logs - log_sum(logs)), np.eye(3)[paths])
    np.testing.assert_allclose(model.posterior(data), posterior, atol=1e-13)
    np.testing.assert_allclose(model.enumerate_paths(data).joint_log_probabilities, logs, 1e-11)
    ahead = model.forecast(data, 2, interval=0.25).state_probabilities
    np.testing.assert_allclose(ahead[1], posterior[-1] @ between(3.5, 4, 2), atol=1e-13)
    stream = mk.Stream(model)
    for count, x, time in zip(counts, X, TIMES, strict=True):
        stream = pickle.loads(pickle.dumps(stream))
        stream.update(count, {"x": x}, time)
    assert stream.log_likelihood == pytest.approx(log_sum(logs), abs=1e-12)


def test_equal_intervals_give_the_discrete_model():
    family, rates = mk.Gaussian([0, 2, 5], 1), RATES + 0.2 * RATES.T
    discrete = mk.HMM([0.5, 0.3, 0.2], expm(generator(rates) * 0.5), family)
    values = discrete.sample([5000, 3, 1], 0).data
    timed = values.replace(times=np.concatenate([np.arange(n) / 2 for n in values.lengths]))
    model = discrete.replace(transitions=mk.ContinuousTransitions(rates))
    np.testing.assert_allclose(
        model.log_likelihoods(timed), discrete.log_likelihoods(values), 1e-12
    )
    np.testing.assert_allclose(model.posterior(timed), discrete.posterior(values), atol=1e-11)
    assert (model.decode(timed).states == discrete.decode(values).states).all()
    fits = [
        mk.fit(timed, 3, transitions=kind, prior=None, n_starts=2) for kind in (None, "continuous")
    ]
    assert fits[1].log_likelihood == pytest.approx(fits[0].log_likelihood, abs=1e-3)


@pytest.mark.parametrize("time", [1e-30, 1e-3, 1, 50, 1e5])
def test_a_generator_with_one_eigenvalue_gives_poisson_probabilities(time):
    model = mk.HMM(0, mk.ContinuousTransitions(np.eye(9, k=1)), mk.Categorical(np.eye(9)))
    data = mk.Sequences([[0, end] for end in range(8)], times=[0, time] * 8)
    expected = poisson.logpmf(np.arange(8), time)
    np.testing.assert_allclose(model.log_likelihoods(data), expected, 1e-13, 1e-14)


@pytest.mark.parametrize(("fast", "slow"), [(1e6, 1e-3), (1e12, 1e-9), (3, 3 - 1e-9)])
def test_stiff_rates_keep_every_digit(fast, slow):
    operator = mk.ContinuousTransitions([[0, fast, 0], [0, 0, slow], [0, 0, 0]])
    matrix, gap = operator.transition_matrix(2), fast - slow
    passing = math.exp(-2 * slow) * fast * -math.expm1(-2 * gap) / gap
    expected = passing, math.exp(-2 * slow), -math.expm1(-2 * slow)
    np.testing.assert_allclose(matrix[[0, 1, 1], [1, 1, 2]], expected, 1e-13)
    swinging = mk.ContinuousTransitions([[0, fast], [slow, 0]]).transition_matrix(1e6)
    np.testing.assert_allclose(swinging, np.tile([slow, fast], (2, 1)) / (fast + slow), 1e-13)


def test_an_exact_death_is_a_density_and_a_missing_row_changes_nothing():
    model = mk.HMM(0, varying(exact=[2], marks=["c"]), mk.Coded("abc", np.eye(3)))
    expected = (between(0, 2.5, 1) @ q_at(1, 1))[0, 2]
    for values, times in ("ac", [0, 2.5]), (["a", None, "c", "c"], [0, 2, 2.5, 9]):
        data = mk.Sequences(list(values), times=times, covariates={"x": np.ones(len(times))})
        assert model.log_likelihood(data) == pytest.approx(math.log(expected), abs=1e-13)
    before = between(0, 2, 1)[0] * (between(2, 2.5, 1) @ q_at(1, 1))[:, 2] / expected
    found = model.posterior_at(data, [-1, 2, 2.5, 20])[0]
    np.testing.assert_allclose(found, [[np.nan] * 3, before, [0, 0, 1], [0, 0, 1]], atol=1e-13)


def test_an_exact_state_that_can_be_left_is_never_entered_unseen():
    rates = np.array([[0, 0.5, 0.2], [0.3, 0, 0.4], [0.6, 0.1, 0]])
    model = mk.HMM(0, mk.ContinuousTransitions(rates, exact=[2]), mk.Coded(range(3), np.eye(3)))
    killed = generator(rates)
    killed[:2, 2] = 0
    steps = expm(killed)[0, 1], expm(killed * 2)[1] @ rates[:, 2], expm(killed)[2, 2]
    expected = np.log([*steps, expm(killed * 3)[2, 0]]).sum()
    data = mk.Sequences([0, 1, 2, 2, 0], times=[0, 1, 3, 4, 7])
    assert model.log_likelihood(data) == pytest.approx(expected, abs=1e-13)
    np.testing.assert_allclose(model.posterior_at(data, 9)[0, 0], expm(generator(rates) * 2)[0])


@pytest.mark.parametrize(("exact", "scale"), [(None, 1), ([2], 1), ([1, 2], 1), ([2], 2000)])
def test_the_score_matches_differences(exact, scale):
    operator = varying(exact=exact).replace(rates=RATES * scale)
    model = mk.HMM(0, operator, mk.Coded([0, 1, 2, 9], [*np.eye(3), [1, 1, 0]]))
    values, times = [[0, 1, None, 0, 2], [0, 0, 9]], [0, 0.7, 1.5, 3.1, 3.5, 0.5, 2, 4]
    data = mk.Sequences(values, times=times, covariates={"x": np.arange(8) / 5}, weights=[2, 0.5])
    score = operator.score(MemorySource(data).e_step(model).transitions)
    for (name, values), cell in itertools.product(
        operator.parameters().items(), np.argwhere(RATES)
    ):
        for at in np.ndindex(values.shape[2:]):
            step = np.zeros(values.shape)
            step[*cell, *at] = size = 1e-5 * (scale if name == "rates" else 1)
            ahead, behind = (
                model.with_parameters({f"transitions.{name}": moved}).log_likelihood(data)
                for moved in (values + step, values - step)
            )
            expected = (ahead - behind) / (2 * size)
            assert score[name][*cell, *at] == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_the_time_in_each_state_is_the_integral_of_the_probabilities():
    nodes, weights = np.polynomial.legendre.leggauss(20)
    expected = sum(
        weight * (last - first) / 2 * between(0.5, first + (node + 1) * (last - first) / 2, 1)
        for first, last in itertools.pairwise([0.5, 1, 3, 4.5])
        for node, weight in zip(nodes, weights, strict=True)
    )
    np.testing.assert_allclose(varying().occupation_times(4, {"x": 1}, 0.5), expected, atol=1e-12)
    for_ever = expected[:2, :2] - between(0.5, 4.5, 1)[:2, :2] @ np.linalg.inv(q_at(1, 2)[:2, :2])
    np.testing.assert_allclose(varying().occupation_times(np.inf, {"x": 1}, 0.5)[:2, :2], for_ever)


def test_a_simulation_has_the_probabilities_and_ends_at_exact_deaths():
    model = mk.HMM(0, varying(exact=[2]), mk.Coded(range(3), np.eye(3)))
    data = model.sample([3] * 20_000, 0, covariates={"x": 1}, times=[0, 2, 4]).data
    lasts = data.offsets[1:] - 1
    shares = np.bincount(data.values[lasts]) / 20_000
    np.testing.assert_allclose(shares, between(0, 4, 1)[0], atol=0.01)
    deaths = data.times[data.values == 2]
    assert len(set(deaths)) == len(deaths) == (data.values[lasts] == 2).sum()
    assert (deaths < 0.6).sum() / 20_000 == pytest.approx(between(0, 0.6, 1)[0, 2], abs=0.01)


def test_saving(tmp_path):
    operator = mk.ContinuousTransitions(
        RATES, SLOPES, "~ x", SLOPES > 0, ["2020-01-01", "2021-06-01"], [2], [999], "years", True
    )
    family = mk.Coded([999], [[0, 0, 1]], mk.Gaussian([0, 1], 1), [1, 1, 0])
    mk.save(
        model := mk.HMM(mk.ObservedStart([1, 0, 0], "abc"), operator, family), tmp_path / "m.json"
    )
    assert mk.load(tmp_path / "m.json") == model and operator.unit == "year"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([0, 1], "needs the time of each row"),
        (mk.Sequences([0, 1], times=["2020-01-01", "2020-03-05"]), "in no named unit"),
    ],
)
def test_times_that_do_not_suit(data, message):
    with pytest.raises(ValueError, match=message):
        mk.HMM(0, mk.ContinuousTransitions(RATES), mk.Poisson([1, 2, 3])).log_likelihood(data)
