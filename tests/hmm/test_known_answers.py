"""Small inputs whose answers come from textbooks or algebra."""

import math

import numpy as np
import pytest

import markovia as mk
from markovia.examples.textbook import seaweed, urns

HALF, UNIFORM, STICKY = [0.5, 0.5], [[0.5, 0.5]] * 2, [[0.9, 0.1], [0.1, 0.9]]


def normal(start, transitions, means):
    return mk.HMM(start, transitions, mk.Gaussian(means, variances=1))


@pytest.mark.parametrize(
    ("model", "seen", "total", "path", "best"),
    [
        (seaweed, "dry damp soggy", 0.02690140625, ["sunny", "cloudy", "rainy"], 0.01107421875),
        (urns, "red white red", 0.130218, [3, 3, 3], 0.0147),
    ],
)
def test_textbook(model, seen, total, path, best):
    seen, found = seen.split(), model.decode(seen.split())
    assert math.exp(model.log_likelihood(seen)) == pytest.approx(total, rel=1e-12)
    assert math.exp(model.enumerate_paths(seen).log_likelihood) == pytest.approx(total, rel=1e-12)
    assert found.states.tolist() == path
    assert math.exp(found.log_probability) == pytest.approx(best, rel=1e-12)
    assert math.exp(model.joint_log_probability(seen, path)) == pytest.approx(best, rel=1e-12)


@pytest.mark.parametrize(
    ("model", "seen", "expected"),
    [
        (
            normal([1, 0], [[0.99, 0.01], [0, 1]], [0, 5]),
            [0] * 10 + [5] * 100 + [0] * 1000,
            -2281.167594,
        ),
        (normal(HALF, np.eye(2), [0, 10]), [0] * 20 + [10] * 21, -1038.369627),
        (normal([1, 0], STICKY, [0, 50]), [50] + [0] * 10, -1261.161929),
        (normal(HALF, UNIFORM, [0, 1]), [0, 50], -1203.250094),
        (normal(HALF, STICKY, [0, 10]), [0, np.nan, 0], -2.729475),
        (normal(HALF, STICKY, [0, 10]), [0, None, 0], -2.729475),
    ],
)
def test_likelihoods_that_scaling_gets_wrong(model, seen, expected):
    assert model.log_likelihood(seen) == pytest.approx(expected, abs=1e-6)


def test_a_state_that_underflowed_comes_back():
    posterior = normal(HALF, np.eye(2), [0, 10]).posterior([0] * 20 + [10] * 21)
    np.testing.assert_allclose(posterior, [[math.exp(-50), 1]] * 41, rtol=1e-9)


@pytest.mark.parametrize("method", ["decode", "filter", "posterior"])
def test_an_impossible_sequence_is_named(method):
    model = mk.HMM([1, 0], np.eye(2), mk.Categorical(np.eye(2)))
    assert model.log_likelihood([0, 1]) == -math.inf
    with pytest.raises(ValueError, match="step 1"):
        getattr(model, method)([0, 1])
    with pytest.raises(ValueError, match="step 2 of sequence 1"):
        getattr(model, method)([[0, 0], [0, 0, 1]])


@pytest.mark.parametrize("stranger", [2, -1])
def test_an_unknown_symbol_is_named_with_its_place(stranger):
    model = mk.HMM(HALF, STICKY, mk.Categorical(STICKY))
    with pytest.raises(ValueError, match=f"(?=.*symbol {stranger})(?=.*step 1)"):
        model.log_likelihood([0, stranger])
    assert model.log_likelihood([0, stranger], unknown="missing") == pytest.approx(math.log(0.5))


def test_the_decoded_path_is_a_possible_one():
    moves = [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    model = mk.HMM([0.4, 0.3, 0.3], moves, mk.Categorical([[1]] * 3))
    assert model.posterior([0, 0]).argmax(axis=1).tolist() == [0, 1]
    path = model.decode([0, 0])
    assert (path.indices.tolist(), path.log_probability) == ([0, 0], pytest.approx(math.log(0.4)))


def test_ties_go_to_the_first_state():
    assert not mk.HMM(HALF, UNIFORM, mk.Categorical(UNIFORM)).decode([0, 1] * 3000).indices.any()


def test_the_filter_never_looks_ahead():
    model, rng = normal(HALF, STICKY, [0, 1]), np.random.default_rng(0)
    prefix = rng.normal(size=5000)
    for future in (rng.normal(size=1), rng.normal(9, size=20_000)):
        whole = model.filter(np.concatenate((prefix, future)))
        np.testing.assert_allclose(whole[:5000], model.filter(prefix), rtol=1e-11)


def test_enumeration_refuses_what_it_cannot_finish():
    with pytest.raises(ValueError, match="too many"):
        urns.enumerate_paths(["red"] * 100)


def test_a_matrix_of_columns_gets_its_remedy():
    with pytest.raises(ValueError, match="columns"):
        normal(HALF, [[0.9, 0.3], [0.1, 0.7]], [0, 1])


def test_models_are_values():
    with pytest.raises(AttributeError, match="replace"):
        urns.start = [1, 0, 0]
    with pytest.raises(ValueError, match="read-only"):
        urns.transitions[0, 0] = 1
