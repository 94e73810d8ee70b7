"""Counts against a plain tally, and estimates against algebra and SciPy."""

from collections import Counter
from itertools import product
from math import log

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import issparse

import markovia as mk
from markovia.chain.fitting.counting import count_chunks, count_steps
from tests.chain.exact import assert_exact

FORMS = {
    "small integers": lambda codes: codes,
    "negative": lambda codes: codes - 2,
    "far apart": lambda codes: codes * 10**15,
    "bytes": lambda codes: codes.astype(np.uint8),
    "letters": lambda codes: np.array(list("abcd"))[codes],
    "words with gaps": lambda codes: np.array(["up", "down", "flat", None])[codes],
    "floats with gaps": lambda codes: np.array([1, 2, 5, np.nan])[codes],
}


def tallied(sequences, order, weights=None):
    counts = Counter()
    for values, weight in zip(sequences, weights or [1] * len(sequences), strict=True):
        for ngram in zip(*(values.tolist()[lag:] for lag in range(order + 1)), strict=False):
            if all(value is not None and value == value for value in ngram):
                counts[ngram] += weight
    return counts


def listed(fit):
    counts, contexts = fit.counts, fit.contexts
    pairs = zip(*counts.nonzero(), strict=True)
    return {(*contexts[row], fit.model.states[at]): counts[row, at] for row, at in pairs}


def second_order(steps, seed=0):
    """Each step is the sum of the two before it modulo 3, or at times anything."""
    rng, path = np.random.default_rng(seed), [0, 1]
    for noise in rng.integers(0, 3, steps) * (rng.random(steps) < 0.5):
        path.append(int(path[-1] + path[-2] + noise) % 3)
    return path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", [0, 1, 2, 9])
def test_counts(form, order):
    rng = np.random.default_rng(order)
    data = [FORMS[form](rng.integers(0, 4, length)) for length in (1, 1022, 2, 1500, 7)]
    assert listed(mk.fit_chain(data, order)) == tallied(data, order)
    weights = [1, 0.5, 3, 2, 0.25]
    weighted = mk.Sequences(np.concatenate(data), list(map(len, data)), weights=weights)
    assert listed(mk.fit_chain(weighted, order)) == tallied(data, order, weights)


@pytest.mark.parametrize("stray", [3, -1, 40])
def test_long_data_with_one_stray_value(stray):
    path = np.random.default_rng(0).integers(0, 3, 450_000)
    path[225_002] = stray
    states, codes = np.unique(path, return_inverse=True)
    fit = mk.fit_chain(path)
    assert list(fit.model.states) == states.tolist()
    assert_exact(fit.counts.ravel(), np.bincount(4 * codes[:-1] + codes[1:], minlength=16))
    parts = np.split(path, [20_001, 225_002])
    assert (
        mk.fit_chain(parts, 2).model == mk.fit_chain(list(map(list, parts)), 2, states=states).model
    )


@pytest.mark.parametrize("size", [1, 2, 5])
def test_chunks_count_as_the_whole_does(size):
    data = [np.array(list(word)) for word in ("abbabaabcab", "c", "ccabca")]
    chunks = [
        (mk.Sequences(values[at : at + size]), at > 0)
        for values in data
        for at in range(0, len(values), size)
    ]
    counts = count_chunks(chunks, 3)
    for order in (0, 1, 3):
        assert mk.fit_chain(counts, order).model == mk.fit_chain(data, order).model
    with pytest.raises(ValueError, match="reach order 1"):
        mk.fit_chain(count_steps(data), 2)


def test_estimates_and_scores():
    data = [list("aaab"), list("bbab"), list("ab")]
    fit = mk.fit_chain(data)
    assert_exact(fit.model.transitions, [[0.4, 0.6], [0.5, 0.5]])
    assert_exact(fit.model.start, [2 / 3, 1 / 3])
    score = log(0.4**2 * 0.6**3 * 0.5**2 * 4 / 27)
    assert_exact([fit.log_likelihood, fit.model.log_likelihood(data)], [score, score])
    assert_exact([fit.aic, fit.bic], [6 - 2 * score, 3 * log(10) - 2 * score])
    assert_exact(fit.standard_errors()[0], [(0.4 * 0.6 / 5) ** 0.5] * 2)
    assert isinstance(fit, mk.FitResult)
    assert (fit.n_parameters, fit.n_observations, fit.converged, fit.notes) == (3, 10, True, ())
    smooth = mk.fit_chain(data, states="bac", smoothing=1).model
    assert_exact(smooth.transitions, [[0.4, 0.4, 0.2], [0.5, 0.375, 0.125], [1 / 3] * 3])


def test_intervals_are_wilsons():
    fit = mk.fit_chain("aaabcabaacbca")
    lower, upper = fit.intervals(0.9)
    for (row, column), count in np.ndenumerate(fit.counts.astype(int)):
        ends = stats.binomtest(count, int(fit.counts[row].sum())).proportion_ci(0.9, "wilson")
        assert (lower[row, column], upper[row, column]) == pytest.approx(ends)


def test_many_states_stay_sparse():
    path = np.arange(60_001) % 20_000
    assert issparse(mk.fit_chain(path).model.transitions)
    assert len(mk.fit_chain(path, 6).contexts) == 20_000
    smooth = mk.fit_chain(path, smoothing=0.5).model
    assert_exact(smooth.predict([7])[7:9], [0.5 / 10_003, 3.5 / 10_003])


def test_prediction_falls_back_on_the_longest_context_seen():
    model = mk.fit_chain("abcabdbca", 2).model
    assert_exact(model.predict("ab"), [0, 0, 0.5, 0.5])
    assert_exact(model.predict("db"), [0, 0, 1, 0])
    assert_exact(model.predict("cb"), [0, 0, 2 / 3, 1 / 3])


@pytest.mark.parametrize("smoothing", [0, 0.5])
def test_a_higher_order_against_every_path(smoothing):
    fit = mk.fit_chain(data := second_order(200), 2, smoothing=smoothing)
    model, ngrams = fit.model, tallied([np.array(data)], 2)
    table = np.array([ngrams[ngram] + smoothing for ngram in product(range(3), repeat=3)])
    table = table.reshape(3, 3, 3) / table.reshape(3, 3, 3).sum(axis=2, keepdims=True)
    assert_exact(model.transitions, table.reshape(9, 3))
    ahead = np.einsum("a,ab,abc->c", table[0, 1], table[1], table)
    assert_exact(model.forecast([0, 1], 3)[3], ahead)
    assert_exact(model.predict([0, 1, None, None]), ahead)
    assert_exact(model.probability([0, 1, None, None, 2]), model.probability([0, 1]) * ahead[2])
    assert_exact(model.stationary(), model.forecast([0, 1], 500)[-1])
    assert_exact(fit.log_likelihood, model.log_likelihood(data))
    again = mk.fit_chain(model.sample(40_000, seed=0), 2).model
    np.testing.assert_allclose(again.transitions, model.transitions, atol=0.04)


def test_bic_finds_the_order():
    assert mk.fit_chain(second_order(2000), "bic").order == 2
    assert mk.fit_chain(np.random.default_rng(0).integers(0, 3, 2000), "bic").order == 0
    assert (
        mk.fit_chain(
            mk.MarkovChain([[0.9, 0.1], [0.3, 0.7]]).sample(2000, start=0, seed=0), "bic"
        ).order
        == 1
    )


def assert_sums_contingency_tests(actual, tables):
    pearson, ratio = (
        [stats.chi2_contingency(table, correction=False, lambda_=power) for table in tables]
        for power in (1, 0)
    )
    statistic, freedom = sum(test.statistic for test in pearson), sum(test.dof for test in pearson)
    expected = sum(test.statistic for test in ratio), statistic, freedom
    assert actual == pytest.approx((*expected, stats.chi2.sf(statistic, freedom)), rel=1e-9)


def test_the_test_of_order():
    ngrams = tallied([data := np.array(second_order(600))], 2)
    tables = [[[ngrams[a, b, c] for c in range(3)] for a in range(3)] for b in range(3)]
    assert_sums_contingency_tests(mk.order_test(data, 1), tables)
    assert mk.order_test(data, 1).p_value < 1e-9 and mk.order_test(data, 2).p_value > 0.01


def test_the_test_of_homogeneity():
    def tables(*groups):
        ngrams = [tallied(group, 1) for group in groups]
        return [[[counts[a, b] for b in range(3)] for counts in ngrams] for a in range(3)]

    a, b, c = data = list(np.random.default_rng(1).integers(0, 3, (3, 301)))
    assert_sums_contingency_tests(mk.homogeneity_test(data), tables([a], [b], [c]))
    assert_sums_contingency_tests(mk.homogeneity_test(data, groups=[7, 9, 7]), tables([a, c], [b]))
    assert_sums_contingency_tests(mk.homogeneity_test(a), tables([a[:151]], [a[150:]]))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (["a"], {}, "no transition to count"),
        ([None, None], {}, "no transition to count"),
        (np.linspace(0, 1, 50), {}, "look like measurements"),
        (np.ones((5, 3), int), {}, r"list\(array\) if each row is a sequence"),
        ("abc", {"states": "ab"}, "unknown state 'c' at step 2"),
        ("abab", {"order": 51}, "above the limit of 50"),
        ("abab", {"order": "aic"}, "whole number or 'bic'"),
        ("abab", {"smoothing": -1}, "smoothing must be"),
        ("abab", {"dead_ends": "restrat"}, "did you mean 'restart'"),
    ],
)
def test_what_cannot_be_fitted(data, options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit_chain(data, **options)
