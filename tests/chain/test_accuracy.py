"""Every solver against rational arithmetic, on chains whose probabilities reach 1e-18."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import csr_array, diags_array

import markovia as mk
from markovia.chain.solvers import dense, dispatch, sparse
from tests.chain import exact
from tests.chain.exact import STORAGES, assert_exact, rare_chain, rational

SEEDS = range(25)


@pytest.fixture(params=["dense", "blocked", "sparse", "sparse to the end", "extended"])
def build(request, monkeypatch):
    """Make small chains use each of the solvers that large ones do."""
    if request.param == "blocked":
        monkeypatch.setattr(dense, "BLOCK", 2)
        monkeypatch.setattr("markovia.chain.analysis.passage.BASE_CASE_SIZE", 2)
    if request.param == "extended":
        monkeypatch.setattr(dispatch, "MAX_EXIT_TIME", 0)
    if request.param == "sparse to the end":
        monkeypatch.setattr(sparse, "DENSE_SPEEDUP", 1)
    if request.param.startswith("sparse"):
        monkeypatch.setattr(dispatch, "ALWAYS_DENSE", 0)
        return lambda matrix: mk.MarkovChain(csr_array(matrix))
    return mk.MarkovChain


def test_stationary_distributions_and_absorption(build):
    for seed in SEEDS:
        chain, rows = build(rare_chain(seed)), rational(rare_chain(seed))
        classes = exact.closed_classes(rows)
        assert chain.recurrent_classes == list(map(tuple, classes))
        stationary = [exact.stationary(rows, members) for members in classes]
        ends = np.array([exact.hitting_probabilities(rows, members) for members in classes]).T
        assert_exact(chain.stationary_distributions(), stationary)
        assert_exact(chain.absorption().probabilities, ends)
        assert_exact(chain.absorption().times, exact.hitting_times(rows, chain.recurrent_states))
        assert_exact(chain.long_run(0), ends[0] @ np.array(stationary))


def test_hitting(build):
    for seed in SEEDS:
        chain, rows = build(rare_chain(seed)), rational(rare_chain(seed))
        assert_exact(chain.hitting_probabilities([0]), exact.hitting_probabilities(rows, [0]))
        assert_exact(chain.committor([1], [0]), exact.hitting_probabilities(rows, [0], [1]))
        assert_exact(chain.hitting_times([0, 1]), exact.hitting_times(rows, [0, 1]))


@pytest.mark.parametrize("irreducible", [False, True])
def test_passage_times(build, irreducible):
    for seed in range(10):
        matrix = rare_chain(seed, irreducible)
        times = [exact.hitting_times(rational(matrix), [state]) for state in range(len(matrix))]
        assert_exact(build(matrix).passage_times().T, times)


def test_an_irreducible_chain(build):
    for seed in range(10):
        matrix = rare_chain(seed, irreducible=True)
        chain, rows, size = build(matrix), rational(matrix), len(matrix)
        stationary = np.array(exact.stationary(rows))
        times = np.array([exact.hitting_times(rows, [state])[0] for state in range(size)])
        backwards = (np.array(rows).T * stationary / stationary[:, None]).tolist()
        assert_exact(chain.return_times(), 1 / stationary)
        assert_exact(chain.kemeny_constant(), times @ stationary)
        assert_exact(chain.committor(0, 1, True), exact.hitting_probabilities(backwards, [0], [1]))
        others = list(range(1, size))
        visits = [
            exact.total_reward(rows, others, np.eye(size, dtype=object)[j])[1] for j in others
        ]
        assert_exact(chain.expected_visits(1, until=0), [0, *visits])
        discounted = exact.total_reward(rows, range(size), range(size), Fraction(0.875))
        assert_exact(
            chain.expected_rewards(range(size), discount_factor=0.875), list(discounted.values())
        )


@pytest.mark.parametrize("storage", STORAGES)
def test_powers(storage):
    for seed in SEEDS:
        chain = mk.MarkovChain(storage(rare_chain(seed)))
        floats = np.array([[Fraction(entry) for entry in row] for row in rare_chain(seed)])
        expected = np.linalg.matrix_power(floats, 6)
        assert_exact(chain.power(6), expected)
        assert_exact(chain.distribution(0, 6), expected[0])
        assert_exact(chain.forecast(0, 6)[-1], expected[0])


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("rare", [1e-3, 1e-9, 1e-18])
def test_a_slow_switch(storage, rare):
    chain = mk.MarkovChain(storage([[1 - rare, rare], [3 * rare, 1 - 3 * rare]]))
    steps, decay = round(0.2 / rare), np.log1p(-4 * rare)
    assert_exact(chain.distribution(0, steps)[1], -np.expm1(steps * decay) / 4)
    assert_exact(chain.spectral_gap(), 4 * rare, 1e-10)
    assert_exact(chain.mixing_time(), np.ceil(np.log(1 / 3) / decay))
    entropies = [-p * np.log(p) - (1 - p) * np.log1p(-p) for p in (rare, 3 * rare)]
    assert_exact(chain.entropy_rate(), np.dot([0.75, 0.25], entropies))


@pytest.mark.parametrize("storage", [csr_array.toarray, csr_array])
def test_probabilities_that_underflow_and_rise_again(storage):
    """Two wells, joined across a ridge of probability 1e-900."""
    half = 300
    up = np.r_[np.full(half, 0.5e-3), np.full(half, 0.5)]
    transitions = csr_array(diags_array([up, up[::-1]], offsets=[1, -1]))
    chain = mk.MarkovChain(storage(transitions + diags_array(1 - transitions.sum(axis=1))))
    stationary, expected = chain.stationary(), 0.5 * 0.999 * 1e-3 ** np.arange(90)
    assert_exact(stationary[:90], expected)
    assert_exact(stationary[::-1][:90], expected)
