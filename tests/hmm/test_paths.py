"""Paths and waiting times. tests/transitions holds these questions to enumeration too."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia.examples.textbook import urns

STICKY, SWAP = [[0.9, 0.1], [0.2, 0.8]], [[0, 1], [1, 0]]
VISIBLE = mk.Categorical(np.eye(2), symbols=["a", "b"])
BLIND = mk.Categorical([[1]] * 3)
FORKED = mk.HMM([0.4, 0.3, 0.3], [[1, 0, 0], [0, 1, 0], [0, 1, 0]], BLIND)


def shuffled():
    table = {"site": list("yxyxyx"), "day": [3, 1, 1, 2, 2, 3], "seen": list("baaaab")}
    return mk.Sequences.from_table(table, "seen", by="site", sort_by="day")


def test_the_likeliest_states_are_not_passed_off_as_a_path():
    assert FORKED.posterior([0, 0]).argmax(axis=1).tolist() == [0, 1]
    found = FORKED.posterior_path([0, 0])
    assert found.indices.tolist() == [1, 1]
    assert found.log_probability == pytest.approx(np.log(0.3))


def test_only_possible_paths_are_ranked():
    assert_allclose(np.exp(FORKED.best_paths([0, 0], 50).log_probabilities), [[0.4], [0.3], [0.3]])
    uneven = urns.best_paths([["red"], ["red", "white"]], 5)
    assert_allclose(np.exp(uneven.log_probabilities[:, 0]), [0.28, 0.16, 0.1, 0, 0])
    assert [path.indices[0] for path in uneven[:3]] == [2, 1, 0]


def test_all_the_ranked_paths_add_up_to_the_likelihood():
    seen = ["red", "white", "white", "red", "red", "white", "red"]
    ranked = urns.best_paths(seen, 10_000)
    assert len(np.unique(ranked.indices, axis=0)) == len(ranked) == 3**7
    assert np.logaddexp.reduce(ranked.log_probabilities) == pytest.approx(urns.log_likelihood(seen))


def test_paths_through_long_data_have_the_scores_claimed():
    data = urns.sample(150_000, seed=0).data
    ranked, drawn = urns.best_paths(data, 3), urns.sample_paths(data, 4, seed=0)
    for path in (*ranked, *drawn):
        assert path.log_probability == pytest.approx(urns.joint_log_probability(data, path.states))
    shares = (drawn.indices[..., None] == range(3)).mean(axis=(0, 1))
    assert_allclose(shares, urns.posterior(data).mean(axis=0), atol=0.004)
    assert_array_equal(drawn.indices, urns.sample_paths(data, 4, seed=0).indices)


def test_results_come_in_the_order_of_the_rows():
    model, data = mk.HMM(None, STICKY, VISIBLE, states=["a", "b"]), shuffled()
    for path in (
        model.best_paths(data, 2)[0],
        model.sample_paths(data, 2)[1],
        model.posterior_path(data),
    ):
        assert "".join(path.states) == "baaaab"
    assert_allclose(model.time_until(data, "b"), [0, 10, 10, 10, 10, 0])


def test_segments_end_with_their_sequence():
    model = mk.HMM(None, STICKY, VISIBLE, states=["a", "b"])
    assert model.decode(shuffled()).segments() == [
        ("y", "a", 0, 2, 2), ("y", "b", 2, 3, 1), ("x", "a", 0, 2, 2), ("x", "b", 2, 3, 1),
    ]  # fmt: skip
    table = pd.DataFrame(model.decode([list("aa"), list("ab")]).segments())
    assert table[["sequence", "length"]].to_numpy().tolist() == [[0, 2], [1, 1], [1, 1]]


def test_the_wait_averages_over_the_filter():
    wearing = mk.HMM([0.5, 0.5, 0], [[0.9, 0.1, 0], [0, 0.75, 0.25], [0, 0, 1]], BLIND)
    assert_allclose(wearing.time_until([0, 0], 2), [9, 0.45 * 14 + 0.425 * 4])
    assert_allclose(wearing.time_until([0], [1, 2]), [5])


def test_any_probability_of_never_arriving_makes_the_time_infinite():
    matrix = [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]]
    family = mk.Gaussian([0, 5, 100], variances=[1, 1, 1])
    assert mk.HMM([0.5, 0, 0.5], matrix, family).time_until([0.0], 1) == np.inf
    assert mk.HMM([1, 0, 0], matrix, family).time_until([0.0], 1) == 2


def test_the_wait_knows_what_the_transitions_remember():
    aging = mk.HMM(0, mk.TableDurations(SWAP, [[0.5, 0, 0, 0.5], [1, 0, 0, 0]]), VISIBLE)
    assert_allclose(aging.time_until("aaaab", 1), [2.5, 3, 2, 1, 0])
    twice_each = mk.HigherOrderTransitions([[[0, 1], [0, 1]], [[1, 0], [1, 0]]])
    assert_allclose(mk.HMM(0, twice_each, VISIBLE).time_until("abbaa", 1), [1, 0, 0, 2, 1])


def test_the_wait_needs_the_future_covariates():
    model = mk.HMM(0, mk.LogitTransitions(np.zeros((2, 2)), [[0, 1], [0, 0]], "x"), VISIBLE)
    data = mk.Sequences(["a"], covariates={"x": [0]})
    assert_allclose(model.time_until(data, 1, {"x": -np.log(3)}), [4])
    with pytest.raises(ValueError, match="depends on the covariate 'x'"):
        model.time_until(data, 1)
    with pytest.raises(ValueError, match="no one matrix"):
        mk.HMM(0, [STICKY] * 2, VISIBLE).time_until("a", 1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: urns.best_paths(["red"], 0), "k must be a whole number"),
        (lambda: urns.best_paths(["red"], 10**6), "above the limit"),
        (lambda: urns.sample_paths(["red"], 10**12), "above the limit"),
        (lambda: urns.time_until(["red"], 7), "unknown state 7"),
        (lambda: urns.time_until(["red"], []), "at least one state"),
    ],
)
def test_bad_arguments_say_why(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
