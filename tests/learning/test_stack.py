"""Many models in one E step and one M step give what each gives alone."""

from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia import engine
from markovia.core.parameters import flattened
from markovia.inference.sources import MemorySource
from markovia.learning.em import stack as stacks
from markovia.learning.em.stack import Stack
from tests.oracles import log, log_sum

MATRIX = [[0.9, 0.1], [0.2, 0.8]]
FAMILIES = {
    "gaussian": mk.Gaussian([0, 4], [1, 2]),
    "full_gaussian": mk.Gaussian([[0, 0], [3, 2]], covariances=[[[1, 0.5], [0.5, 1]]] * 2),
    "diagonal_gaussian": mk.Gaussian([[0, 0], [3, 2]], 1),
    "spherical_gaussian": mk.Gaussian([[0, 0], [3, 2]], 1),
    "categorical": mk.Categorical([[0.8, 0.1, 0.1], [0.05, 0.25, 0.7]]),
    "poisson": mk.Poisson([2, 12]),
    "negative_binomial": mk.NegativeBinomial([3, 40], 4),
    "bernoulli": mk.Bernoulli([[0.1, 0.2, 0.9], [0.8, 0.9, 0.1]]),
    "gamma": mk.Gamma([5, 9], [1, 4]),
    "log_normal": mk.LogNormal([0, 3], [0.5, 1]),
    "weibull": mk.Weibull([2, 4], [1, 9]),
    "student_t": mk.StudentT([0, 6], 1, 4),
    "von_mises": mk.VonMises([0, 2.5], [4, 8]),
    "zero_inflated(gamma)": mk.ZeroInflated([0.3, 0.1], mk.Gamma([5, 9], [1, 4])),
    "mixture(2)": mk.Mixture(np.full((2, 2), 0.5), mk.Gaussian([0, 6, 20, 27], 1)),
    "autoregression": mk.Autoregression([0, 3], [0.6, -0.4], [1, 0.5]),
}


def family_name(name):
    return name.removeprefix("full_")


def drawn(name, lengths, seed=0, missing=0.0):
    data = mk.HMM([0.5, 0.5], MATRIX, FAMILIES[name]).sample(lengths, seed=seed).data
    is_missing = np.random.default_rng(seed).random(data.values.shape) < missing
    return data.replace(values=np.where(is_missing, np.nan, data.values)) if missing else data


@pytest.mark.parametrize("spread", [1, 400], ids=["ordinary", "underflowing"])
@pytest.mark.parametrize("states", [1, 2, 3, 5])
def test_the_counts_equal_enumeration(states, spread):
    rng, n_models, lengths = np.random.default_rng(states), 11, [4, 1, 2, 3, 1, 1]
    chains = rng.dirichlet(np.ones(states), (n_models, states + 1))
    chains[::3, :, 1:2] = 0
    log_chains, logs = log(chains), -spread * rng.exponential(size=(n_models * states, 5))
    offsets, distinct = np.cumsum([0, *lengths]), rng.integers(5, size=sum(lengths))
    weights, firsts = np.array([1, 2, 0.5, 0, 1, 3]), rng.integers(3, size=n_models) * 2
    stack = engine.StackedTrellis(log_chains, logs, distinct, offsets, weights, firsts, 2, 4)
    totals, counts, emitted = np.zeros(n_models), np.zeros(chains.shape), np.zeros(logs.shape)
    for model, rank in np.ndindex(n_models, 2):
        sequence = firsts[model] + rank
        seen = distinct[offsets[sequence] : offsets[sequence + 1]]
        paths = np.array(list(product(range(states), repeat=len(seen))))
        sources = np.column_stack((np.zeros(len(paths), int), paths[:, :-1] + 1))
        joint = (log_chains[model, sources, paths] + logs[model * states + paths, seen]).sum(axis=1)
        totals[model] += weights[sequence] * log_sum(joint)
        posterior = weights[sequence] * np.exp(joint - log_sum(joint))[:, None]
        np.add.at(counts[model], (sources, paths), posterior)
        np.add.at(emitted, (model * states + paths, seen), posterior)
    for actual, expected in zip(
        engine.stacked_counts(stack), (totals, counts, emitted), strict=True
    ):
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-100)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("name", FAMILIES)
def test_an_iteration_of_joined_stacks_is_that_of_each_model(name, missing):
    sets = [drawn(name, [40 + 9 * seed, 25], seed, missing) for seed in range(3)]
    fits = [mk.fit(data, 2, family_name(name), n_starts=1, max_iterations=1) for data in sets]
    members = [Stack(MemorySource(d), f._problem, f.model) for d, f in zip(sets, fits, strict=True)]
    members = [each for each in members if each.kind == members[0].kind]
    stack, own = Stack.joined(members), np.arange(11) % len(members)
    rows = np.array([flattened(members[at].like) for at in own])
    parts = list(stack.iterate(np.arange(11), own, rows, np.zeros(11, bool), True, False))
    assert len(parts) < 3
    objectives, updated = (
        np.concatenate([getattr(part, field) for part in parts])
        for field in ("objectives", "updated")
    )
    for at, objective, row in zip(own, objectives, updated, strict=True):
        model, problem = members[at].like, members[at].problem
        statistics = members[at].source.e_step(model)
        assert objective == pytest.approx(problem.objective(model, statistics.log_likelihood))
        assert_allclose(row, flattened(problem.m_step(model, statistics)), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["gaussian", "categorical", "gamma"])
def test_the_bootstrap_is_the_same_one_model_at_a_time(name, monkeypatch):
    fit = mk.fit(drawn(name, [150, 100], missing=0.1), 2, name)
    together = mk.bootstrap(fit, 300)
    monkeypatch.setattr(stacks, "MAX_STATES", 0)
    for key, errors in mk.bootstrap(fit, 150).errors.items():
        assert_allclose(together.errors[key], errors, rtol=0.35)


@pytest.mark.parametrize("name", FAMILIES)
def test_fit_each_gives_what_fit_does(name):
    data = drawn(name, [150, 220, 150, 90], missing=0.03)
    fits = mk.fit_each(data, 2, family_name(name))
    for fit, ends in zip(fits.values(), pairwise(data.offsets), strict=True):
        own = data.slice(*ends)
        assert fit.history[-1] == pytest.approx(
            mk.fit(own, 2, family_name(name)).history[-1], abs=0.01
        )
        assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(own))
        assert fit.n_observations <= own.n_steps and fit.converged


def test_sequences_of_any_scale_get_their_own_estimates():
    values = drawn("gaussian", 200).values
    scales, offsets = [1e-12, 1, 1, 1e13, 3], [0, 0, 1e9, 0, 0]
    fits = mk.fit_each([values * s + o for s, o in zip(scales, offsets, strict=True)], 2)
    expected = fits[1].model.emissions.variances
    for fit, scale in zip(fits.values(), scales, strict=True):
        assert_allclose(fit.model.emissions.variances / scale**2, expected, rtol=1e-3)
        assert not fit.warnings


def test_the_table_and_the_names():
    table = {"site": list("bbbaa"), "sky": ["sun", "sun", "rain", "sun", "snow"]}
    fits = mk.fit_each(mk.Sequences.from_table(table, by="site"), 1, prior=None)
    frame = fits.to_frame()
    assert list(fits) == list(frame.index) == ["b", "a"]
    assert_allclose(frame["emissions[0, sun]"], [2 / 3, 1 / 2])
    assert_allclose(frame["emissions[0, snow]"], [np.nan, 1 / 2])
    assert_allclose(frame["log_likelihood"], np.log([4 / 27, 1 / 4]))
    assert "log_likelihood" in str(fits)


def test_errors_and_warnings_name_their_sequences():
    good = drawn("gaussian", 60).values
    with pytest.raises(ValueError, match="sequence 'b': every observation is missing"):
        mk.fit_each(mk.Sequences([good, good * np.nan], names=["a", "b"]), 2, "gaussian")
    with pytest.raises(mk.ObservationError, match="step 1 of sequence 1"):
        mk.fit_each([[1, 2, 3], [1, -2, 3, 4]], 1, "poisson")
    with pytest.warns(mk.CollapseWarning, match=r"2 sequence\(s\), 1, 2") as seen:
        fits = mk.fit_each([good, *[np.repeat([0.5, 1.5], 30)] * 2], 2)
    assert len(seen) == 1 and not fits[0].warnings
