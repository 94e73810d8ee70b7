"""Missing steps, across which a state may become too improbable for a float and still matter."""

from itertools import product
from math import log

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import diags_array

import markovia as mk
from tests.chain.exact import STORAGES, rare_chain


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("gap", [1, 2500, 3000, 100_000])
def test_a_state_that_underflows_across_a_gap(storage, gap):
    chain = mk.MarkovChain(storage([[0.75, 0.25], [0, 1]]), start=0)
    blank = [None] * gap
    data = [[0, *blank, 0], [0, 1, *blank, 0], [*blank, 0, 1], [0, *blank], [0, *blank, 1]]
    stayed = (gap + 1) * log(0.75)
    expected = [stayed, -np.inf, gap * log(0.75) + log(0.25), 0, np.log1p(-np.exp(stayed))]
    assert_allclose(chain.log_likelihoods(data), expected, rtol=1e-13, atol=1e-11)


@pytest.mark.parametrize("rare", [1e-200, 1e-320])
def test_rare_transitions_in_a_short_gap(rare):
    chain = mk.MarkovChain(np.eye(5) + rare * np.eye(5, k=1), start=0)
    assert chain.log_likelihood([0, None, None, None, 4]) == pytest.approx(4 * log(rare), 1e-14)


@pytest.mark.parametrize("seed", range(5))
def test_gaps_against_enumeration(seed):
    chain = mk.MarkovChain(matrix := rare_chain(seed, irreducible=True))
    first, middle, last = chain.sample(6, seed=seed)[[1, 3, 4]]
    paths = product(range(len(matrix)), repeat=2)
    total = sum(
        matrix[a, first] * matrix[first, b] * matrix[b, middle] * matrix[middle, last]
        for a, b in paths
    )
    score = chain.log_likelihood([None, first, None, middle, last, None])
    assert score == pytest.approx(log(total / len(matrix)), abs=1e-12)


def test_many_gaps_in_a_large_sparse_chain():
    size = 200_001
    links = diags_array([np.ones(size), np.ones(size - 1)], offsets=[0, 1])
    data = np.where(np.arange(size) % 2, np.nan, np.arange(size))
    score = mk.MarkovChain.from_counts(links, start=0).log_likelihood(data)
    assert score == pytest.approx((size - 1) * log(0.5), 1e-13)


def test_a_higher_order_chain_across_a_long_gap():
    # After "aa" comes a, b or c, as 6 to 1 to 1. Then b stays for ever, and so does c.
    windows = [[0, 0, 0], [0, 0, 1], [0, 0, 2], [0, 1, 1], [1, 1, 1], [0, 2, 2], [2, 2, 2]]
    model = mk.HigherOrderChain("abc", windows, [6, 1, 1, 1, 1, 1, 1], start="a")
    history = ["a", "a", *[None] * 3000, "a"]
    assert model.log_likelihood(history) == pytest.approx(3002 * log(0.75), 1e-13)
    assert_allclose(model.predict(history), [0.75, 0.125, 0.125])
    assert_allclose(model.forecast([*history, None])[0], [0.75, 0.125, 0.125])
    assert model.sample(1, history=history, seed=0).tolist() == ["a"]
    with pytest.raises(TypeError):
        model.sample(1, 0)
    with pytest.raises(ValueError, match="step 3003 of the history cannot follow"):
        model.predict(["a", "a", "b", *[None] * 3000, "a", None])


def test_a_prediction_weighs_paths_that_are_both_beyond_floats():
    # a and b each keep themselves with probability 1/2, or pass through c. After "ac" comes d,
    # after "bc" comes e, and those stay.
    kept = [[0, 0, 0], [0, 0, 2], [1, 1, 1], [1, 1, 2]]
    windows = [*kept, [0, 2, 3], [1, 2, 4], [2, 3, 3], [2, 4, 4], [3, 3, 3], [4, 4, 4]]
    model = mk.HigherOrderChain("abcde", windows, [1] * 10, start={"a": 0.3, "b": 0.7})
    assert_allclose(model.predict([*[None] * 5000, "c"]), [0, 0, 0, 0.3, 0.7])


def test_a_fit_counts_nothing_across_a_long_gap():
    data = [0, 0, 0, *[None] * 3000, 0, 0, 1, 1]
    fit = mk.fit_chain(data)
    counted = 3 * log(0.75) + log(0.25)
    assert fit.log_likelihood == pytest.approx(counted)
    assert fit.model.log_likelihood(data) == pytest.approx(counted + 3001 * log(0.75))
