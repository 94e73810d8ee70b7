"""Chains too large for dense algebra, whose answers follow from how they are built."""

import numpy as np
import pytest
from scipy.sparse import coo_array, diags_array, eye_array, kron

import markovia as mk
from markovia.chain.solvers import dispatch
from tests.chain.exact import assert_exact


def circulation(size, cycles, seed, joined_by=None):
    """Flows round random cycles. They balance, so π is proportional to the row sums.

    With `joined_by`, there are two such parts, of unequal weight, and only that flow between them.
    """
    rng = np.random.default_rng(seed)
    parts = np.split(np.arange(size), 2 if joined_by else 1)
    sources, targets, flows = [], [], []
    for number, part in enumerate(parts):
        for turn in range(cycles):
            cycle = rng.permutation(part)[: len(part) // (1 + turn % 3)]
            sources += [cycle]
            targets += [np.roll(cycle, 1)]
            flows += [np.full(len(cycle), rng.uniform(1, 2) * 3**number)]
    if joined_by:
        sources += [[0, size - 1]]
        targets += [[size - 1, 0]]
        flows += [[joined_by] * 2]
    ends = np.concatenate(sources), np.concatenate(targets)
    matrix = coo_array((np.concatenate(flows), ends), (size, size))
    return mk.MarkovChain.from_counts(matrix), matrix.sum(axis=1) / matrix.sum()


def test_a_well_mixing_chain_is_iterated():
    chain, stationary = circulation(20_000, 8, seed=0)
    assert_exact(chain.stationary(), stationary)
    # Kac: one step out of a state, and the way back, take 1 / its probability.
    assert_exact(1 + (chain.transitions @ chain.hitting_times(7))[7], 1 / stationary[7])


@pytest.mark.parametrize("joined_by", [1e-2, 1e-6, 1e-10, 1e-18])
def test_a_nearly_decomposable_chain_is_right_or_refused(joined_by, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_WORK", 2e8)  # Only so that the error comes faster.
    chain, stationary = circulation(20_000, 8, 1, joined_by)
    try:
        assert_exact(chain.stationary(), stationary)
    except dispatch.TooHard as error:
        assert joined_by < 1e-6
        assert "20,000 states" in str(error)


def test_a_nearly_decomposable_chain_that_can_be_eliminated():
    chain, stationary = circulation(2_000, 8, 2, joined_by=1e-18)
    assert_exact(chain.stationary(), stationary)


def test_a_grid():
    line = diags_array([np.ones(99), np.ones(99)], offsets=[1, -1])
    links = kron(line, eye_array(100)) + kron(eye_array(100), 1e-15 * line)
    assert_exact(mk.MarkovChain.from_counts(links).stationary(), links.sum(axis=1) / links.sum())


def test_a_long_fair_game():
    last = 100_000
    bets = np.r_[0, np.full(last - 1, 0.5)]
    chain = mk.MarkovChain.from_counts(diags_array([bets, bets[::-1]], offsets=[1, -1]))
    fortunes = np.arange(last + 1)
    assert_exact(chain.hitting_probabilities(last), fortunes / last, 1e-11)
    assert_exact(chain.absorption().times, fortunes * (last - fortunes), 1e-11)


def test_a_large_dense_chain():
    rng = np.random.default_rng(3)
    flows = 10.0 ** -rng.uniform(0, 18, (500, 500))
    flows[:250, 250:] *= 1e-16
    flows[250:, :250] = 0
    flows += flows.T
    chain = mk.MarkovChain.from_counts(flows)
    assert_exact(chain.stationary(), flows.sum(axis=1) / flows.sum())
    assert chain.is_reversible


def test_a_table_too_large_to_hold_is_refused():
    chain, _ = circulation(20_000, 2, seed=4)
    with pytest.raises(ValueError, match="above the limit"):
        chain.passage_times()
