"""Each method on small chains whose results follow from algebra or enumeration."""

from itertools import product
from math import inf, log, prod

import numpy as np
import pytest

import markovia as mk
from tests.chain.exact import STORAGES, assert_exact

# Kemeny and Snell's Land of Oz.
OZ = np.array([[0.5, 0.25, 0.25], [0.5, 0, 0.5], [0.25, 0.25, 0.5]])
RUIN = [[1, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0, 1]]
SKEWED = np.array([[0.1, 0.6, 0.3], [0.2, 0, 0.8], [0.7, 0.2, 0.1]])


@pytest.fixture(params=STORAGES)
def chain_of(request):
    return lambda rows, *names: mk.MarkovChain(request.param(np.array(rows, float)), *names)


def paths(first, length):
    """Every path of `SKEWED` from a state, with its probability."""
    for rest in product(range(3), repeat=length - 1):
        path = (first, *rest)
        yield path, prod(SKEWED[path[:-1], rest])


def test_classes():
    edges = ["ab", "ba", "bc", "cd", "dc", "ae", "fa", "gh", "hi", "ig"]
    chain = mk.MarkovChain.from_edges(list(map(tuple, edges)))
    assert list(map("".join, chain.communicating_classes)) == ["ab", "cd", "e", "f", "ghi"]
    assert list(map("".join, chain.recurrent_classes)) == ["cd", "e", "ghi"]
    assert (chain.periods, chain.period) == ([2, 2, 1, 0, 3], 6)
    assert (chain.transient_states, chain.absorbing_states) == (("a", "b", "f"), ("e",))
    assert chain.reachable("b") == tuple("abcde")
    assert not chain.is_irreducible and not chain.is_ergodic


def test_the_land_of_oz(chain_of):
    oz = chain_of(OZ, ["rain", "nice", "snow"])
    assert oz.is_ergodic and oz.is_reversible
    assert_exact(oz.stationary(), [0.4, 0.2, 0.4])
    assert_exact(oz.return_times(), [2.5, 5, 2.5])
    assert_exact(oz.passage_times(), [[0, 4, 10 / 3], [8 / 3, 0, 8 / 3], [10 / 3, 4, 0]])
    assert_exact(oz.kemeny_constant(), 1 / (1 - 0.25) + 1 / (1 + 0.25))  # From the eigenvalues.
    assert_exact(oz.spectral_gap(), 0.75)
    assert_exact(oz.entropy_rate(), (0.8 * 1.5 + 0.2) * log(2))
    assert_exact(oz.lump({"wet": ["rain", "snow"]}).transitions, [[0.75, 0.25], [1, 0]])


def test_a_gamblers_ruin(chain_of):
    game = chain_of(RUIN)
    assert_exact(game.hitting_probabilities(3), [0, 1 / 3, 2 / 3, 1])
    assert_exact(game.hitting_probabilities(2, avoiding=1), [0, 0, 1, 0])
    assert_exact(game.hitting_times(3), [inf, inf, inf, 0])
    assert_exact(game.hitting_times([0, 3]), [0, 2, 2, 0])
    assert_exact(game.return_times(), [1, inf, inf, 1])
    assert_exact(game.fundamental_matrix(), [[4 / 3, 2 / 3], [2 / 3, 4 / 3]])
    assert_exact(game.expected_visits(1), [inf, 4 / 3, 2 / 3, inf])
    assert_exact(game.expected_rewards({1: 3, 2: -6}), [0, 0, -6, 0])
    assert_exact(game.expected_rewards({3: -1}), [0, -inf, -inf, -inf])
    assert game.spectral_gap() == 0


def test_finite_horizons_against_every_path(chain_of):
    chain, rewards = chain_of(SKEWED), np.array([1.0, 2, 4])
    arrivals, visits, before, discounted = np.zeros(5), np.zeros(3), np.zeros(3), 0
    for path, probability in paths(0, 5):
        assert chain.probability(list(path)) == pytest.approx(probability / 3, rel=1e-12)
        visits += probability * np.bincount(path, minlength=3)
        before += probability * np.bincount(path[: (*path, 2).index(2)], minlength=3)
        discounted += probability * rewards[list(path)] @ 0.5 ** np.arange(5)
        if 0 in path[1:]:
            arrivals[path.index(0, 1)] += probability
    assert_exact(chain.passage_distribution(0, 0, steps=4), arrivals)
    assert_exact(chain.expected_visits(0, 5), visits)
    assert_exact(chain.expected_visits(0, 5, until=2), before)
    assert_exact(chain.expected_rewards(rewards, 5, discount_factor=0.5)[0], discounted)


@pytest.mark.parametrize("rare", [1e-4, 1e-9, 1e-18])
def test_totals_over_very_many_steps(chain_of, rare):
    chain, steps = chain_of([[1 - rare, rare], [3 * rare, 1 - 3 * rare]]), round(1 / rare)
    away = (steps + np.expm1(steps * np.log1p(-4 * rare)) / (4 * rare)) / 4
    assert_exact(chain.expected_visits(0, steps), [steps - away, away])
    assert_exact(chain.expected_rewards([0, 1], steps)[0], away)
    sojourn = -np.expm1(steps * np.log1p(-rare)) / rare
    assert_exact(chain.expected_visits(0, steps, until=1), [sojourn, 0])
    assert_exact(chain.expected_rewards([1, 1], steps, until=1), [sojourn, 0])


def test_likelihood_sums_over_missing_steps(chain_of):
    chain = chain_of(SKEWED)
    probability = sum(probability for path, probability in paths(0, 4) if path[3] == 1) / 3
    assert_exact(chain.log_likelihoods([[0, None, None, 1], [1, 1]]), [log(probability), -inf])
    assert_exact(chain.log_likelihood([0, 7, 7, 1], unknown="missing"), log(probability))
    assert_exact(chain.predict([0, 1, None]), SKEWED[1] @ SKEWED)
    weighted = mk.Sequences([0, 1, 1, 1], [2, 2], weights=[3, 0])
    assert_exact(chain.log_likelihood(weighted), 3 * log(0.6 / 3))


def test_the_reversed_chain(chain_of):
    chain = chain_of(SKEWED)
    stationary = np.linalg.matrix_power(SKEWED, 200)[0]
    assert not chain.is_reversible
    assert_exact(chain.reversed().transitions, SKEWED.T * stationary / stationary[:, None])


@pytest.mark.parametrize("distance", [0.25, 1e-3, 1e-9])
def test_mixing_time_against_powers(chain_of, distance):
    lazy = 0.9 * np.eye(3) + 0.1 * SKEWED
    powers = np.array([np.linalg.matrix_power(lazy, steps) for steps in range(400)])
    is_near = np.abs(powers - powers[-1]).sum(axis=2) / 2 <= distance
    assert chain_of(lazy).mixing_time(distance=distance) == is_near.all(axis=1).argmax()
    assert chain_of(lazy).mixing_time(1, distance) == is_near[:, 1].argmax()


def test_a_periodic_chain_converges_from_a_start_that_balances_its_phases(chain_of):
    chain, balanced = chain_of([[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]]), [0.5, 0.5, 0]
    assert_exact(chain.limit(balanced), [0.25, 0.5, 0.25])
    assert_exact(chain.long_run(0), [0.25, 0.5, 0.25])
    assert chain.mixing_time(balanced, 0.01) == 1
    assert chain.mixing_time(0) == chain.mixing_time() == inf


def test_approximate_lumping_keeps_the_long_run(chain_of):
    chain = chain_of(SKEWED)
    first, *others = chain.stationary()
    assert_exact(chain.lump([[1, 2]], approximate=True).stationary(), [sum(others), first])


@pytest.mark.parametrize(
    ("rows", "call", "message"),
    [
        (OZ, lambda c: c.distribution(3), "unknown state 3"),
        (OZ, lambda c: c.distribution(0, -1), "steps must be a whole number"),
        (OZ, lambda c: c.hitting_times([]), "at least one state"),
        (OZ, lambda c: c.hitting_times([True, False, False]), "unknown state True"),
        (OZ, lambda c: c.committor(0, 0), "both reached and avoided"),
        (OZ, lambda c: c.probability([0, -1]), "unknown state -1 at step 1"),
        (OZ, lambda c: c.expected_rewards([1, -1, 0]), "go on for ever"),
        (OZ, lambda c: c.lump([[0, 1]]), "do not form a Markov chain"),
        (OZ, lambda c: c.lump([0, 1]), "list of lists"),
        (OZ, lambda c: c.forecast(0, 10**12), "above the limit"),
        (OZ, lambda c: c.passage_distribution(0, steps=10**12), "above the limit"),
        (OZ, lambda c: c.sample(10**12), "above the limit"),
        (RUIN, lambda c: c.reversed(), r"transient states \(1, 2\)"),
        (RUIN, lambda c: c.kemeny_constant(), "all lead to each other"),
    ],
)
def test_an_undefined_result_is_an_error(chain_of, rows, call, message):
    with pytest.raises(ValueError, match=message):
        call(chain_of(rows))
