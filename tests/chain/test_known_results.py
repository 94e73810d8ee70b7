"""Textbook cases, the faults seen in other libraries, and published results."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from tests.chain.exact import STORAGES, assert_exact

RARE = [1e-2, 1e-6, 1e-10, 1e-14, 1e-16, 1e-18]

every_storage = pytest.mark.parametrize("storage", STORAGES)


@every_storage
def test_sunny_and_rainy(storage):
    weather = mk.MarkovChain(storage([[0.5, 0.5], [1, 0]]), ["sunny", "rainy"])
    assert [weather.distribution("sunny", n)[0] for n in (1, 2, 3, 4)] == [0.5, 0.75, 0.625, 0.6875]
    assert_exact(weather.stationary(), [2 / 3, 1 / 3])
    assert_exact(weather.limit("sunny"), [2 / 3, 1 / 3])
    assert round(365 * weather.stationary()[1]) == 122


@every_storage
def test_two_absorbing_states(storage):
    chain = mk.MarkovChain(storage([[1, 0, 0], [0.25, 0.25, 0.5], [0, 0, 1]]), "abc")
    assert_exact(chain.stationary_distributions(), [[1, 0, 0], [0, 0, 1]])
    assert_exact(chain.limit("b"), [1 / 3, 0, 2 / 3])
    with pytest.raises(ValueError, match=r"not unique.*\{'a'\}, \{'c'\}"):
        chain.stationary()


@every_storage
def test_a_cycle_of_three(storage):
    chain = mk.MarkovChain(storage(np.roll(np.eye(3), 1, axis=1)))
    assert_exact(chain.stationary(), [1 / 3] * 3)
    assert chain.period == 3
    assert_exact(chain.power(3 * 10**20), np.eye(3))
    with pytest.raises(ValueError, match=r"period 3.*no limit"):
        chain.limit(0)


@every_storage
@pytest.mark.parametrize("e", RARE)
def test_two_weakly_joined_pairs(storage, e):
    rows = [[0.5, 0.5, 0, 0], [0.5, 0.5 - e, e, 0], [0, 3 * e, 0.5 - 3 * e, 0.5], [0, 0, 0.5, 0.5]]
    assert_exact(mk.MarkovChain(storage(rows)).stationary(), [3 / 8, 3 / 8, 1 / 8, 1 / 8], 1e-14)


@every_storage
@pytest.mark.parametrize("e", RARE)
def test_two_rare_exits(storage, e):
    rows = [[0, 1 - e, e, 0], [1 - 3 * e, 0, 0, 3 * e], [0, 0, 1, 0], [0, 0, 0, 1]]
    chain, probability = mk.MarkovChain(storage(rows)), 1 / (4 - 3 * Fraction(e))
    assert_exact(chain.hitting_probabilities([2])[0], probability, 1e-14)
    assert_exact(chain.absorption().probabilities[0], [probability, 1 - probability], 1e-14)


def test_a_state_that_occurs_only_at_the_end():
    with pytest.warns(UserWarning, match="never leaves 'c', so the chain stays"):
        fit = mk.fit_chain("ababc")
    assert fit.dead_ends == ("c",)
    assert "Never left in the data: 'c'" in str(fit)
    assert fit.model.transitions.tolist() == [[0, 1, 0], [0.5, 0, 0.5], [0, 0, 1]]
    assert mk.fit_chain("ababc", dead_ends="restart").model.transitions[2].tolist() == [1, 0, 0]


def test_rain_on_alofi(reference_data):
    chain = mk.fit_chain(mk.read(reference_data / "alofi_rain.csv", "rain", expect="symbols")).model
    assert chain.states == ("0", "1-5", "6+")
    assert_allclose(chain.transitions[0], [0.6605839, 0.2299270, 0.1094891], atol=5e-8, rtol=0)
    assert_allclose(chain.stationary(), [0.5008871, 0.2693656, 0.2297473], atol=5e-8, rtol=0)


def test_cracker_market_shares(reference_data):
    chain = mk.fit_chain(mk.read(reference_data / "cracker.csv", "choice", by="id")).model
    assert chain.states == ("kleebler", "nabisco", "private", "sunshine")
    shares = [0.0687436, 0.5383761, 0.3213939, 0.0714865]
    assert_allclose(chain.stationary(), shares, atol=5e-8, rtol=0)


def test_years_to_default(reference_data):
    ratings = mk.read_chain(reference_data / "credit_ratings.csv")
    years = [80.10, 72.85, 64.54, 53.23, 36.71, 23.94, 14.02, 0]
    assert ratings.absorbing_states == ("D",)
    assert ratings.hitting_times("D").round(2).tolist() == years


def test_page_rank_of_wikipedia_votes(reference_data):
    web = mk.read_edges(reference_data / "wiki_vote.csv", damping=0.85)
    ranks = dict(zip(web.states, web.stationary(), strict=True))
    expected = [0.0046071735, 0.0036798641, 0.0035868523]
    assert_allclose([ranks[4037], ranks[15], ranks[6634]], expected, atol=5e-11, rtol=0)


def test_a_walk_on_facebook_pages(reference_data):
    path = reference_data / "facebook_pages.csv.gz"
    first, second = np.loadtxt(path, int, delimiter=",", skiprows=1).T
    degrees = np.bincount(np.append(first, second[first != second]))
    assert_exact(mk.read_edges(path, directed=False).stationary(), degrees / degrees.sum())
