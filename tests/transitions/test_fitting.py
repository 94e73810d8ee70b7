"""Learning each kind of transitions, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import markovia as mk
from markovia.transitions.registry import named_covariates
from tests.transitions import operators

SWAP, EVEN = [[0, 1], [1, 0]], [[0.5, 0.5]] * 2
COUNTS = mk.Poisson([1, 9])
TWO = np.tile([-1.0, 1] * 5 + [9, 11] * 5, 2)


@pytest.mark.parametrize(("shift", "published"), [(1, -44.199), (0, -44.289)])
def test_the_speed_experiment_is_reached_from_the_default_start(reference_data, shift, published):
    table = pd.read_csv(reference_data / "speed.csv")
    data = mk.Sequences(table.rt, covariates={"Pacc": table.Pacc.shift(shift)})
    fit = mk.fit(data, 2, transitions="logit", prior=None)
    assert fit.log_likelihood == pytest.approx(published, abs=1e-3)
    assert fit.n_parameters == 9


@pytest.mark.parametrize(
    ("kind", "specification", "n_parameters"),
    [
        (operators.dense, "sparse", 2),
        (operators.logit, "logit(X)", 4),
        (operators.cyclic, "per_step(period=3)", 6),
        (operators.chosen, "per-step(x)", 6),
        (operators.per_step, "per_step", 22),
        (operators.second_order, "second_order", 4),
        (operators.second_order, "order(3)", 8),
        (operators.poisson, "durations(poisson)", 2),
        (operators.negative_binomial, "durations", 4),
        (operators.table, "durations(table, longest=4)", 6),
    ],
)
def test_the_default_fit_does_as_well_as_a_start_at_the_truth(kind, specification, n_parameters):
    model, _ = operators.build(kind, 0, count=2, spacing=3)
    x = np.random.default_rng(0).integers(3, size=960)
    data = model.sample([12] * 80, seed=0, covariates={"x": x}).data
    data.values[::17] = np.nan
    fit = mk.fit(data, 2, transitions=specification, prior=None)
    assert fit.converged
    assert fit.n_parameters == n_parameters + 5
    assert fit.log_likelihood > mk.fit(data, initial=model).log_likelihood - 0.01
    assert_allclose(fit.model.emissions.means.ravel(), [0, 3], atol=0.3)


def test_long_regular_sojourns_are_found_under_heavy_noise():
    sojourns = mk.PoissonDurations(SWAP, [30, 60])
    model = mk.HMM(0, sojourns, mk.Gaussian([0, 0.8], variances=[1, 1]))
    data = model.sample([150] * 8, seed=0).data
    fit = mk.fit(data, 2, transitions="durations(poisson)", prior=None)
    assert fit.log_likelihood > mk.fit(data, initial=model).log_likelihood - 0.01
    assert_allclose(fit.model.transitions.means, [30, 60], rtol=0.25)


def labelled(*paths, **others):
    states = np.concatenate(paths)
    return mk.Sequences(states, list(map(len, paths)), known_states=states, **others)


def test_a_duration_table_is_kaplan_and_meiers():
    """State 0 has completed sojourns of 1 and 3, and one that is censored at 2."""
    data = labelled([0, 1, 0, 0, 0, 1, 0, 0])
    model = mk.fit(
        data, emissions="categorical", transitions="durations(table, 3)", prior=None
    ).model
    assert_allclose(model.transitions.probabilities[0], [1 / 3, 0, 2 / 3])


def test_an_unfinished_sojourn_is_censored():
    data = labelled(np.repeat([0, 1, 0, 1, 0], [2, 3, 5, 4, 9]))

    def loss(rate):
        return -stats.poisson.logpmf([1, 4], rate).sum() - stats.poisson.logsf(7, rate)

    best = optimize.minimize_scalar(loss, bounds=(1, 20)).x
    model = mk.fit(
        data, emissions="categorical", transitions="durations(poisson)", prior=None
    ).model
    assert_allclose(model.transitions.means, [1 + best, 3.5], rtol=1e-4)


def test_a_higher_order_counts_weighted_runs():
    data = labelled([0, 1, 1], [0, 1, 0], weights=[3, 1])
    model = mk.fit(data, emissions="categorical", transitions="order(2)", prior=None).model
    assert_allclose(model.transitions.probabilities[0], [[0, 1], [0.25, 0.75]])


def test_logit_on_known_states_is_logistic_regression():
    """With a covariate of two values, it gives back the proportions seen at each."""
    paths = [[0, 0], [0, 1], [0, 0], [0, 1], [1, 0], [1, 1]]
    x = 1e9 + np.array([np.nan, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0])
    data = labelled(*paths, covariates={"x": x}, weights=[3, 1, 1, 4, 1, 1])
    logit = mk.fit(data, emissions="categorical", transitions="logit", prior=None).model.transitions
    assert_allclose(logit.at({"x": [1e9, 1e9 + 1]})[:, 0, 1], [0.25, 0.8], atol=1e-4)


@pytest.mark.parametrize("specification", ["sparse", "order(2)", "durations(poisson)", "durations"])
@pytest.mark.parametrize("options", [{}, {"method": "viterbi"}, {"allowed": "left_to_right"}])
def test_other_options_combine(specification, options):
    fit = mk.fit(TWO[:20], 2, "gaussian", transitions=specification, **options)
    assert fit.model.decode(TWO[:20]).indices.tolist() == [0] * 10 + [1] * 10


@pytest.mark.parametrize("kind", operators.KINDS)
def test_frozen_transitions_stay(kind):
    model, _ = operators.build(kind, 0)
    data = model.sample(40, seed=0, covariates={"x": np.arange(40) % 3}).data
    fit = mk.fit(data, initial=model, frozen="transitions", max_iterations=2)
    assert fit.model.operator == model.operator
    assert fit.n_parameters == 2 + 6


def test_sparse_em_is_dense_em_with_entries_frozen():
    matrix = np.array([[0.5, 0.3, 0.2], [0, 0.6, 0.4], [0.5, 0, 0.5]])
    model = mk.HMM(None, matrix, mk.Poisson([1, 5, 12]))
    data, held = model.sample(300, seed=0).data, matrix == 0.3
    plain = mk.fit(data, initial=model, frozen={"transitions": held}, max_iterations=5)
    stored = model.replace(transitions=sparse.csr_array(matrix))
    thin = mk.fit(data, initial=stored, frozen={"transitions": held[matrix > 0]}, max_iterations=5)
    assert_allclose(thin.model.transitions.toarray(), plain.model.transitions)
    assert thin.n_parameters == plain.n_parameters


def test_specifications_name_their_covariates():
    specifications = "per_step(month)", "per_step(period=12)", "durations(poisson)", None
    assert list(map(named_covariates, specifications)) == [["month"], [], [], []]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transitions": "logti"}, "did you mean 'logit'"),
        ({"transitions": "logit(flat)"}, "'flat' never changes"),
        ({"transitions": "logit(gappy)"}, "'gappy' is missing at step 3"),
        ({"transitions": "per_step"}, "each step's transition just once"),
        ({"transitions": "per_step(time)"}, "hardly repeat"),
        ({"transitions": "order"}, r"in the form 'order\(2\)'"),
        ({"transitions": "order(2.5)"}, "whole number"),
        ({"transitions": "order(1000000)"}, "above the limit of 16"),
        ({"transitions": "order(9)", "n_states": 9}, "above the limit of 5,000,000"),
        ({"transitions": "durations(posson)"}, "did you mean 'poisson'"),
        ({"transitions": "durations(table)"}, "longest=30"),
        ({"transitions": "durations(table, 1000000000)"}, "above the limit of 20,000"),
        ({"transitions": "durations(poisson, longest=20001)"}, "above the limit of 20,000"),
        ({"transitions": "durations", "start": "stationary"}, "needs a dense matrix"),
        ({"transitions": "durations", "prior": mk.Prior(transitions=1)}, "no meaning"),
    ],
)
def test_a_fit_that_has_no_meaning_says_why(options, message):
    time = np.arange(40.0)
    covariates = {"time": time, "flat": time * 0, "gappy": np.where(time == 3, np.nan, time)}
    with pytest.raises(ValueError, match=message):
        mk.fit(
            mk.Sequences(TWO, covariates=covariates),
            **{"n_states": 2} | options,
            emissions="gaussian",
        )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: mk.PoissonDurations(EVEN, [3, 3]), r"jumps\[0, 0\] must be 0"),
        (lambda: mk.PoissonDurations(SWAP, [0.5, 3]), "means must be from 1"),
        (lambda: mk.PoissonDurations(SWAP, [3, 1e9]), "limit of 10,000"),
        (lambda: mk.NegativeBinomialDurations(SWAP, [3, 3], [1, 0]), "sizes must be above 0"),
        (lambda: mk.TableDurations(SWAP, [[1.0]]), "a row for each"),
        (lambda: mk.HigherOrderTransitions(np.ones((2, 3, 1))), "an axis of states"),
        (lambda: mk.HigherOrderTransitions([EVEN] * 2, [[1, 0]]), "each lower order"),
        (lambda: mk.HMM(0, [EVEN] * 2, COUNTS).decode([1, 2, 3]), "run out at step 2"),
        (lambda: mk.HMM(0, [EVEN] * 2, COUNTS).forecast([1, 2]), "run out at step 2"),
        (lambda: mk.HMM(0, [EVEN] * 2, COUNTS).chain, "no one matrix"),
        (lambda: mk.HMM(0, mk.PoissonDurations(SWAP, 3), COUNTS).chain, "no Markov chain"),
    ],
)
def test_bad_transitions_say_why(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_a_mean_of_one_is_always_one_step():
    model = mk.HMM(0, mk.PoissonDurations(SWAP, [1, 3]), COUNTS)
    assert model.path_log_probability([0, 0]) == -np.inf
    assert model.path_log_probability([0, 1]) == 0


def test_a_users_operator_is_held_to_its_domains():
    class Sticky(mk.Transitions):
        def domains(self):
            return {"stay": mk.domains.UNIT}

    with pytest.raises(ValueError, match=r"stay must be from 0 to 1, but stay\[1\] is 1.5"):
        Sticky(2, stay=[0.1, 1.5])
