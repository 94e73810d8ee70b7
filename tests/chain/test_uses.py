"""Attribution, cohorts, shares and fractions of a step, against algebra and simulation."""

import warnings
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import markovia as mk


def _gain(journeys, counts, gains, order, removed=None):
    """The expected gain of a journey, by iterating the equations of the contexts."""
    exits, won = defaultdict(Counter), Counter()
    for journey, count, gain in zip(journeys, counts, gains, strict=True):
        contexts = [tuple(journey[max(at - order, 0) : at]) for at in range(len(journey) + 1)]
        for before, after in zip(contexts, [*contexts[1:], None], strict=True):
            exits[before][after] += count
        won[contexts[-1]] += gain
    values = Counter()
    for _ in range(300):
        for context, following in exits.items():
            total = won[context] + sum(n * values[after] for after, n in following.items())
            values[context] = 0 if removed in context else total / following.total()
    return values[()]


@pytest.mark.parametrize("order", [1, 2, 3])
def test_removal_effects_at_any_order(order):
    rng = np.random.default_rng(order)
    journeys = [rng.choice(list("abcd"), rng.integers(1, 6)).tolist() for _ in range(40)]
    conversions, nulls = rng.integers(0, 4, 40), rng.integers(1, 9, 40)
    values = conversions * rng.random(40)
    result = mk.attribute(map(" > ".join, journeys), conversions, nulls, values, order=order)

    def effects(gains):
        left = [
            _gain(journeys, conversions + nulls, gains, order, name) for name in [None, *"abcd"]
        ]
        return 1 - np.array(left[1:]) / left[0]

    assert [result.removal_effects[name] for name in "abcd"] == pytest.approx(effects(conversions))
    expected = effects(values) / effects(values).sum() * values.sum()
    assert [result.values[name] for name in "abcd"] == pytest.approx(expected)
    for credit in (result.conversions, result.first_touch, result.last_touch, result.linear):
        assert sum(credit.values()) == pytest.approx(conversions.sum())


def test_attribution_asks_which_journeys_convert():
    with pytest.raises(ValueError, match="which journeys convert"):
        mk.attribute(["a > b", "a > c"])
    assert mk.attribute(["a > b", "a > c"], conversion="b").conversion_probability == 0.5


def test_a_comparison_is_a_state_and_no_path():
    assert mk.fit_chain(["age > 50", "young", "age > 50"]).model.states == ("age > 50", "young")


@pytest.mark.parametrize("half_cycle", [False, True])
@pytest.mark.parametrize("steps", [1, 2, 7, None])
def test_a_cohort_equals_its_cycles_added_up(steps, half_cycle):
    rng = np.random.default_rng(0)
    matrices = np.concatenate((rng.dirichlet([1, 1, 1], (3, 2)), [[[0, 0, 1]]] * 3), axis=1)
    rewards, rate = {"x": {0: 3.0, 1: 5.0, (0, 1): 7.0}}, 0.04
    counts, total = np.array([6.0, 4, 0]), 0
    for cycle in range(steps or 2000):
        matrix = matrices[min(cycle, 2)]
        after, moved = counts @ matrix, 7 * counts[0] * matrix[0, 1]
        first, last = counts @ [3, 5, 0], after @ [3, 5, 0]
        earned = first + moved / (1 + rate)
        earned = (first + moved + (last + moved) / (1 + rate)) / 2 if half_cycle else earned
        counts, total = after, total + earned / (1 + rate) ** cycle
    chain = mk.PeriodChain(matrices)
    cohort = mk.run_cohort(
        chain, [6, 4, 0], steps, rewards, discount_rate=rate, half_cycle=half_cycle
    )
    assert cohort.totals["x"] == pytest.approx(total)
    assert cohort.by_cycle["x"].sum() == pytest.approx(total, rel=1e-9 if steps else 1e-2)


def test_a_discount_rate_in_per_cent_is_refused():
    with pytest.raises(ValueError, match=r"0\.035 is for 3\.5%"):
        mk.run_cohort(mk.MarkovChain([[1.0]]), 0, 3, {"x": [1]}, discount_rate=3.5)


def test_intervals_of_shares_cover_the_truth():
    truth = mk.MarkovChain([[0.8, 0.15, 0.05], [0.2, 0.7, 0.1], [0.1, 0.3, 0.6]])
    covered = []
    for seed in range(60):
        result = mk.forecast_shares(list(truth.sample_paths(40, 8, seed=seed)), 2, level=0.9)
        true = np.vstack((truth.forecast(result.shares[0], 2), truth.stationary()))
        covered.append(((result.lower <= true) & (true <= result.upper))[1:])
    assert 0.83 < np.mean(covered) < 0.97


def test_a_fraction_of_a_step_is_exact_where_a_generator_exists():
    rates = np.array([[-0.5, 0.4, 0.1], [0.2, -0.3, 0.1], [0, 0.6, -0.6]])
    chain = mk.MarkovChain(expm(rates), step="year")
    np.testing.assert_allclose(chain.at_interval(1.25).transitions, expm(1.25 * rates), 1e-9)
    assert chain.at_interval(1 / 12).step == "1 month"
    with pytest.raises(ValueError, match="no transitions for part of a step"):
        mk.MarkovChain([[0, 1], [1, 0]]).at_interval(0.5)


def test_a_forecast_says_that_it_assumed_its_start():
    with pytest.warns(mk.ReadingNote, match="equally likely"):
        mk.MarkovChain([[0.5, 0.5], [1, 0]]).forecast()


def test_tables_in_pandas():
    cells = [["72%", "8%", "20%", "100%"]]
    ratings = mk.rating_chain(pd.DataFrame(cells, ["B"], ["B", "D", "NR", "Total"]), "redistribute")
    assert ratings.transitions[0] == pytest.approx([0.9, 0.1])
    values = pd.DataFrame({"start": [10, None], "loss": [None, 3]}, ["B", "B > D"])
    assert mk.run_cohort(ratings, rewards=values).totals == {"loss": pytest.approx(30)}


def test_a_state_that_often_ends_a_sequence_is_absorbing_without_remark():
    with pytest.warns(mk.ReadingNote, match="never leaves"):
        chain = mk.fit_chain([["well", "well", "dead"]] * 30).model
    with warnings.catch_warnings(action="error"):
        assert chain.long_run().tolist() == [1, 0]
