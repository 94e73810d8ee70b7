"""The Gaussian family against SciPy, algebra and degenerate data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import markovia as mk
from markovia.core.parameters import frozen_masks
from tests.oracles import log_sum

STRUCTURES = ["full", "diagonal", "spherical", "tied"]
TWO = np.tile([-1.0, 1] * 5 + [9, 11] * 5, 2)


def family_of(structure, columns, rng, states=3):
    mixing = rng.normal(size=(states, columns, columns))
    matrices = mixing @ mixing.mT + np.eye(columns)
    sigma = {
        "full": {"covariances": matrices},
        "tied": {"covariances": matrices[0]},
        "diagonal": {"variances": rng.uniform(0.5, 2, (states, columns))},
        "spherical": {"variances": rng.uniform(0.5, 2, states)},
    }[structure]
    return mk.Gaussian(rng.normal(0, 3, (states, columns)), structure=structure, **sigma)


def mixture_em(family, values, steps, frozen=None):
    """EM for an even mixture: the last family, the log-likelihoods, and its diagnosis."""
    values, history = values.reshape(len(values), -1), []
    for _ in range(steps):
        logs = family.log_likelihoods(values)
        marginal = log_sum(logs, axis=1)
        summary = family.sufficient_statistics(values, np.exp(logs - marginal[:, None]))
        diagnosis = family.diagnose(*summary)
        family = family.m_step(summary, frozen_masks(family, frozen))
        history.append(marginal.sum())
    assert np.diff(history).min(initial=0) > -1e-6 * len(values)
    return family, history, diagnosis


@pytest.mark.parametrize("columns", [1, 2, 11])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_densities_are_those_of_the_observed_columns(structure, columns):
    rng = np.random.default_rng(columns)
    family, values = family_of(structure, columns, rng), rng.normal(0, 3, (43, columns))
    values[20:][rng.random((23, columns)) < 0.4] = np.nan
    matrices = np.broadcast_to(family.covariances, (3, columns, columns))
    expected = [
        [
            multivariate_normal(mean[seen], matrix[seen][:, seen]).logpdf(row[seen])
            if (seen := ~np.isnan(row)).any()
            else 0
            for mean, matrix in zip(family.means, matrices, strict=True)
        ]
        for row in values
    ]
    for rows in 1, 20, 43:
        assert_allclose(family.log_likelihoods(values[:rows]), expected[:rows], rtol=1e-11)
    assert pickle.loads(pickle.dumps(family)) == family


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_the_m_step_is_the_weighted_mean_and_covariance(structure, offset):
    rng = np.random.default_rng(0)
    values, weights = rng.integers(-9, 9, (601, 10)).astype(float), rng.random((601, 3))
    family = family_of(structure, 10, rng)
    family = family.replace(means=family.means + offset)
    new = family.reestimated(values + offset, weights)
    full = np.array([np.cov(values.T, aweights=weight, ddof=0) for weight in weights.T])
    diagonal = full.diagonal(axis1=1, axis2=2)
    expected = {
        "full": full,
        "tied": np.average(full, axis=0, weights=weights.sum(axis=0)),
        "diagonal": diagonal,
        "spherical": diagonal.mean(axis=1),
    }[structure]
    assert_allclose(new.means - offset, (weights / weights.sum(axis=0)).T @ values, atol=1e-6)
    assert_allclose(list(new.parameters().values())[1], expected, atol=1e-11)


def test_missing_entries_give_the_factored_likelihood_estimate():
    """With missing values in the second column only, the best fit is a regression on the first."""
    values = np.random.default_rng(1).multivariate_normal([1, 2], [[2, 1], [1, 3]], 90)
    values[60:, 1] = np.nan
    slope, intercept = np.polyfit(*values[:60].T, 1)
    rest = (values[:60, 1] - slope * values[:60, 0]).var()
    mean, variance = values[:, 0].mean(), values[:, 0].var()
    fitted, _, _ = mixture_em(mk.Gaussian([[0, 0]], covariances=[np.eye(2)]), values, 60)
    assert_allclose(fitted.means[0], [mean, intercept + slope * mean])
    assert_allclose(
        fitted.covariances[0], variance * np.outer(*[[1, slope]] * 2) + np.diag([0, rest])
    )


@pytest.mark.parametrize("frozen", [None, {"means": np.eye(3, 4, dtype=bool)}])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_em_is_monotone_with_missing_and_frozen_entries(structure, frozen):
    rng = np.random.default_rng(2)
    values = family_of(structure, 4, rng).sample(rng.integers(0, 3, 300), rng, {})
    values[rng.random(values.shape) < 0.3] = np.nan
    _, history, diagnosis = mixture_em(family_of(structure, 4, rng), values, 25, frozen)
    assert history[-1] > history[0] + 50
    assert not diagnosis.collapsed.any()
    assert not diagnosis.notes


@pytest.mark.parametrize("structure", STRUCTURES)
def test_samples_have_the_stated_moments(structure):
    rng = np.random.default_rng(3)
    family = family_of(structure, 3, rng)
    values = family.sample(np.tile([0, 2], 50_000), rng, {})[1::2]
    assert_allclose(values.mean(axis=0), family.means[2], atol=0.05)
    assert_allclose(np.cov(values.T), np.broadcast_to(family.covariances, (3, 3, 3))[2], atol=0.2)


def test_a_frozen_mean_is_the_centre_of_the_variance():
    fitted, _, _ = mixture_em(mk.Gaussian([3], [1]), np.array([-1.0, 1, -1, 1]), 2, "means")
    assert_allclose([fitted.means[0], fitted.variances[0]], [3, 10])


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-4, 0), (1, 1.7e9), (1e-60, 0), (1e60, 0)])
def test_floors_follow_the_units_of_the_data(unit, offset):
    values = TWO * unit + offset
    first = mk.Gaussian.provisional(mk.Sequences(values), 2)
    fitted, _, diagnosis = mixture_em(first.replace(means=values[[0, 11]]), values, 30)
    assert_allclose((fitted.means - offset) / unit, [0, 10], atol=1e-6)
    assert_allclose(fitted.variances / unit**2, 1, rtol=1e-6)
    assert not diagnosis.collapsed.any()


def test_narrow_states_far_apart_are_not_floored():
    values = np.array([-1, 1, 1e8 - 1, 1e8 + 1])
    fitted, _, diagnosis = mixture_em(mk.Gaussian([1e7, 9e7], 1e14), values, 6)
    assert_allclose(fitted.variances, 1)
    assert not diagnosis.collapsed.any()


def test_an_unused_state_keeps_its_parameters():
    fitted, _, diagnosis = mixture_em(mk.Gaussian([0, 1000], 1), TWO[:10], 3)
    assert_allclose([fitted.means, fitted.variances], [[0, 1000], [1, 1]], atol=1e-12)
    assert not diagnosis.collapsed.any()


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    ("structure", "second", "word"),
    [(name, 2 * TWO, "repeat") for name in ("full", "tied")]
    + [(name, 0 * TWO + c, "constant") for name in ("full", "tied", "diagonal") for c in (0, 0.1)],
)
def test_a_column_that_adds_nothing_is_noted(structure, second, word, missing):
    values = np.column_stack((TWO, second))
    values[: 3 * missing, 1] = np.nan
    first = mk.Gaussian.provisional(mk.Sequences(values), 2, structure)
    fitted, _, diagnosis = mixture_em(first.replace(means=values[[4, 11]]), values, 40)
    assert_allclose(fitted.means[:, 0], [0, 10], atol=1e-5)
    assert_allclose(fitted.variances[:, 0], 1, rtol=1e-4)
    assert not diagnosis.collapsed.any()
    assert word in diagnosis.notes[0]


@pytest.mark.parametrize("point", [0, 7.3])
@pytest.mark.parametrize(("structure", "columns"), [("diagonal", 1), ("spherical", 2), ("full", 2)])
def test_a_state_on_one_value_has_collapsed(structure, columns, point):
    values = np.random.default_rng(4).normal(20, 2, (60, columns))
    values[:20] = point
    fitted, _, diagnosis = mixture_em(
        mk.Gaussian(values[[0, 30]] + 1, 9, None, structure), values, 9
    )
    assert_array_equal(diagnosis.collapsed, [True, False])
    assert fitted.variances.min() > 0


def test_a_state_on_one_line_has_collapsed():
    values = np.random.default_rng(5).normal(20, 2, (60, 2))
    values[:20] = values[:20, :1] - 20
    _, _, diagnosis = mixture_em(mk.Gaussian([[0, 0], [20, 20]], 4, structure="full"), values, 9)
    assert_array_equal(diagnosis.collapsed, [True, False])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either variances or covariances"),
        ({"variances": [1, 2]}, r"shape \(2, 2\), not \(2,\).*spherical"),
        ({"covariances": np.eye(2)}, r"shape \(2, 2, 2\), not \(2, 2\).*tied"),
        ({"variances": [[1, 1], [1, 0]]}, r"variances\[1, 1\] is 0"),
        ({"covariances": [np.eye(2), [[1, 2], [2, 1]]]}, "state 1 is not positive definite"),
        ({"covariances": [np.eye(2), [[1, 0.5], [0, 1]]]}, "symmetric"),
        ({"variances": 1, "structure": "diag"}, "diagonal"),
    ],
)
def test_bad_parameters_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mk.Gaussian([[0, 0], [1, 1]], **arguments)
