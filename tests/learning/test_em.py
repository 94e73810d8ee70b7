"""Baum-Welch from a given model, its constraints, and counting."""

import math

import numpy as np
import pytest
from hmmlearn import hmm as hmmlearn

import markovia as mk

HALF, UNIFORM, STICKY = [0.5, 0.5], [[0.5, 0.5]] * 2, [[0.9, 0.1], [0.1, 0.9]]
NOISY = mk.HMM([0.6, 0.4], [[0.8, 0.2], [0.3, 0.7]], mk.Gaussian([0, 2], [1, 2]))
close = np.testing.assert_allclose


def test_a_row_that_is_never_left_keeps_its_values():
    fit = mk.fit([0, 0, 0, 1], initial=mk.HMM([1, 0], UNIFORM, mk.Categorical(np.eye(2))))
    close(fit.model.transitions, [[2 / 3, 1 / 3], HALF])
    assert fit.log_likelihood == pytest.approx(-1.909543, abs=1e-6)


def test_an_unused_state_stays_finite_and_is_reported():
    fit = mk.fit([-1, 1] * 5, initial=mk.HMM(HALF, STICKY, mk.Gaussian([0, 1000], 1)))
    close(fit.model.emissions.means, [0, 1000], atol=1e-12)
    close(fit.model.emissions.variances, [1, 1])
    assert fit.unused_states == (1,)
    assert "no use" in str(fit)


def test_the_variance_is_taken_about_a_frozen_mean():
    fit = mk.fit([-1, 1, -1, 1], initial=mk.HMM([1], [[1]], mk.Gaussian([3], 1)), frozen="means")
    close((fit.model.emissions.means, fit.model.emissions.variances), [[3], [10]])
    assert fit.n_parameters == 1


@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_a_fit_that_is_cut_short_says_so_and_scores_its_own_model(iterations):
    data = NOISY.sample(300, seed=0).observations
    fit = mk.fit(data, initial=NOISY, max_iterations=iterations)
    assert not fit.converged
    assert fit.n_iterations == iterations
    assert (np.diff(fit.history) > 0).all()
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(data), rel=1e-13)
    assert not mk.fit(data, 3, max_iterations=iterations).converged


def test_steps_match_hmmlearn():
    rng = np.random.default_rng(0)
    data, means = rng.normal(size=(600, 2)).cumsum(axis=1), rng.normal(size=(3, 2))
    start, moves = rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 3)
    peer = hmmlearn.GaussianHMM(3, "full", covars_prior=0, n_iter=4, tol=-np.inf, init_params="")
    peer.startprob_, peer.transmat_, peer.means_ = start, moves, means
    peer.covars_ = spreads = np.tile(np.eye(2), (3, 1, 1))
    initial = mk.HMM(start, moves, mk.Gaussian(means, covariances=spreads))
    model = mk.fit(mk.Sequences(data, [100, 500]), initial=initial, max_iterations=4).model
    peer.fit(data, [100, 500])
    close(model.start, peer.startprob_, rtol=1e-8)
    close(model.transitions, peer.transmat_, rtol=1e-8)
    close(model.emissions.covariances, peer.covars_, rtol=1e-8)


def test_a_weight_counts_as_copies():
    first, second = (NOISY.sample(n, seed=n).observations for n in (40, 60))
    weighted = mk.Sequences(np.concatenate((first, second, first)), [40, 60, 40], weights=[3, 1, 0])
    fits = [
        mk.fit(data, initial=NOISY, max_iterations=5)
        for data in (weighted, [first, first, first, second])
    ]
    close(fits[0].model.transitions, fits[1].model.transitions)
    assert fits[0].bic == pytest.approx(fits[1].bic)


def test_known_states_are_counted():
    fit = mk.fit(mk.Sequences(list("aabba"), [3, 2], known_states=list("XXYYY")), prior=None)
    assert fit.model.states == ("X", "Y")
    close(fit.model.start, HALF)
    close(fit.model.transitions, [HALF, [0, 1]])
    close(fit.model.emissions.probabilities, [[1, 0], [1 / 3, 2 / 3]])


def test_a_few_known_states_name_the_rest():
    drawn = mk.HMM(HALF, STICKY, mk.Gaussian([5, 0], 1), ["high", "low"]).sample(400, seed=1)
    known = np.where(np.arange(400) % 50 == 0, drawn.states, None)
    model = mk.fit(mk.Sequences(drawn.observations, known_states=known), 2).model
    assert (model.decode(drawn.observations).states == drawn.states).mean() > 0.98


def test_a_prior_adds_its_counts():
    data = mk.Sequences(list("aab"), known_states=[0, 0, 1])
    model = mk.fit(data, prior=mk.Prior(start=1, transitions=2, emissions=0.5)).model
    close(model.start, [2 / 3, 1 / 3])
    close(model.transitions, [HALF, HALF])
    close(model.emissions.probabilities, [[2.5 / 3, 0.5 / 3], [0.25, 0.75]])


def test_a_prior_on_measurements_follows_their_units():
    data = NOISY.sample(60, seed=0).observations
    one, other = (mk.fit(data * unit, 2, prior=mk.Prior(emissions=3)).model for unit in (1, 1e6))
    close(one.emissions.variances * 1e12, other.emissions.variances, rtol=1e-3)


def test_viterbi_training_ends_on_the_counts_of_its_own_path():
    data = NOISY.sample(500, seed=0).observations
    fit = mk.fit(data, initial=NOISY, method="viterbi")
    path = fit.model.decode(data)
    close(fit.model.emissions.means, np.bincount(path.indices, data) / np.bincount(path.indices))
    assert fit.history[-1] == pytest.approx(path.log_probability)
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(data))


def test_single_entries_can_be_frozen():
    moves = [[0.2, 0.4, 0.4], [0.3, 0.3, 0.4], [0.3, 0.3, 0.4]]
    initial = mk.HMM([1, 0, 0], moves, mk.Categorical(np.eye(3)))
    first_only = np.arange(9).reshape(3, 3) == 0
    fit = mk.fit([0, 0, 1, 0, 1, 0, 1, 0, 2], initial=initial, frozen={"transitions": first_only})
    close(fit.model.transitions[0], [0.2, 0.6, 0.2])
    assert fit.n_parameters == 5


def test_a_forbidden_transition_stays_forbidden_and_is_no_parameter():
    allowed = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]])
    fit = mk.fit(np.tile(np.repeat([2, 20, 60], 5), 6), 3, "poisson", allowed=allowed, prior=None)
    assert not fit.model.transitions[allowed == 0].any()
    assert fit.n_parameters == 2 + 3 + 3
    close(np.sort(fit.model.emissions.rates), [2, 20, 60], rtol=1e-3)


def test_every_unit_can_be_made_to_end_in_failure():
    rng = np.random.default_rng(0)
    units = [rng.normal(np.repeat([0, 3, 6], lengths)) for lengths in rng.integers(5, 20, (30, 3))]
    fit = mk.fit(units, 3, transitions="left_to_right", final_state=2)
    close(fit.model.emissions.means, [0, 3, 6], atol=0.2)
    ending_well = sum(fit.model.log_forward(unit)[-1, 2] for unit in units)
    assert fit.log_likelihood == pytest.approx(ending_well)
    assert fit.model.start.tolist() == [1, 0, 0]


def test_a_stationary_start_is_at_a_maximum_of_its_own_likelihood():
    data = NOISY.sample([8] * 30, seed=0).data
    fit = mk.fit(data, 2, start="stationary", prior=None)
    close(fit.model.start @ fit.model.transitions, fit.model.start)
    for row, change in [(0, 1e-3), (0, -1e-3), (1, 1e-3), (1, -1e-3)]:
        moves = fit.model.transitions + np.outer(np.eye(2)[row], [change, -change])
        near = fit.model.replace(transitions=moves, start=mk.MarkovChain(moves).stationary())
        assert near.log_likelihood(data) < fit.log_likelihood


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "how many states"),
        ({"n_states": 0}, "at least 1"),
        ({"n_states": 10**9}, "above the limit"),
        ({"n_states": 2, "emissions": "gausian"}, "did you mean 'gaussian'"),
        ({"n_states": 2, "emissions": "poisson"}, "0.5"),
        ({"n_states": 2, "frozen": "means"}, "initial="),
        ({"n_states": 3, "initial": NOISY}, "has 2"),
        ({"initial": NOISY, "frozen": "mean"}, "did you mean 'means'"),
        ({"n_states": 2, "tolerance": math.nan}, "tolerance"),
        ({"n_states": 2, "allowed": [[1, 1], [0, 0]]}, "from the state 1"),
        ({"n_states": 2, "final_state": 5}, "unknown state 5"),
    ],
)
def test_bad_wishes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mk.fit([0.5, 1, 2, 3], **arguments)
