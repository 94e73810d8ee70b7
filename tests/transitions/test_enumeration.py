"""Every operation, with every kind of transitions, against a list of all the paths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk
from markovia.core.parameters import WorkingParameters
from markovia.hmm import evaluation
from tests.oracles import log_sum
from tests.transitions.operators import KINDS, Enumerated, build

pytestmark = pytest.mark.parametrize("kind", KINDS)

X = np.array([0.0, 2, 1, 1, 0, 2])
VALUES = np.array([0.1, 2.2, np.nan, 3.4, 0.7, 1.0])
CLOSE = {"rtol": 1e-10, "atol": 1e-10}


def sequence(values, x=X):
    return mk.Sequences(values, covariates={"x": x[: len(values)]})


@pytest.mark.parametrize(("seed", "spacing"), [(0, 1.5), (1, 1.5), (2, 60), (3, 60)])
def test_every_operation_matches_enumeration(kind, seed, spacing):
    """At the wider spacing, densities differ by far more than a float can hold."""
    model, log_transitions = build(kind, seed, spacing=spacing)
    values = VALUES * spacing / 1.5
    data, truth = sequence(values), Enumerated(model, log_transitions, values, X)
    assert_allclose(log_sum(truth.priors), 0, atol=1e-12)
    assert_allclose(model.log_likelihood(data), truth.total, **CLOSE)
    assert_allclose(model.filter(data), truth.filter, **CLOSE)
    assert_allclose(model.posterior(data), truth.posterior, **CLOSE)
    assert_allclose(model.log_forward(data), truth.alpha, **CLOSE)
    assert_allclose(model.log_forward(data) + model.log_backward(data), truth.both, **CLOSE)
    assert_allclose(model.enumerate_paths(data).joint_log_probabilities, truth.joint, **CLOSE)

    best = model.decode(data)
    assert truth.indices_of(best.indices) == truth.joint.argmax()
    assert_allclose(best.log_probability, truth.joint.max(), **CLOSE)
    assert_allclose(model.joint_log_probability(data, best.states), truth.joint.max(), **CLOSE)

    ranked, possible = model.best_paths(data, 40), np.sort(truth.joint[truth.joint > -np.inf])
    assert_allclose(ranked.log_probabilities[:, 0], possible[::-1][:40], **CLOSE)
    assert_allclose(truth.joint[truth.indices_of(ranked.indices)], possible[::-1][:40], **CLOSE)
    assert len(set(truth.indices_of(ranked.indices))) == len(ranked)

    hits = np.where(truth.joint > -np.inf, truth.posterior[range(6), truth.paths].sum(axis=1), 0)
    result = model.posterior_path(data)
    assert_allclose(hits[truth.indices_of(result.indices)], hits.max(), **CLOSE)
    assert_allclose(result.log_probability, truth.joint[truth.indices_of(result.indices)], **CLOSE)

    sampled = model.sample_paths(data, 20_000, seed)
    assert_allclose(
        sampled.log_probabilities[:, 0], truth.joint[truth.indices_of(sampled.indices)], **CLOSE
    )
    assert_sampled_from(truth.indices_of(sampled.indices), truth.joint - truth.total)


def assert_sampled_from(indices, logs):
    seen, probabilities = np.bincount(indices, minlength=len(logs)), np.exp(logs)
    low, high = stats.binom.interval(1 - 1e-8, len(indices), probabilities.clip(0, 1))
    assert ((low <= seen) & (seen <= high)).all()


def test_simulated_paths_follow_the_definition(kind):
    model, log_transitions = build(kind, 0, count=2)
    truth = Enumerated(model, log_transitions, VALUES[:3], X)
    sampled = model.sample([3] * 600, seed=0, covariates={"x": np.tile(X[:3], 600)})
    assert_sampled_from(truth.indices_of(sampled.indices.reshape(-1, 3)), truth.priors)


def test_a_forecast_is_the_posterior_of_missing_steps(kind):
    model, log_transitions = build(kind, 0)
    truth = Enumerated(model, log_transitions, np.append(VALUES[:2], [np.nan] * 3), X)
    future = {"covariates": {"x": X[2:5]}} if model.covariates else {}
    result = model.forecast(sequence(VALUES[:2]), steps=3, **future)
    assert_allclose(result.state_probabilities, truth.posterior[2:], **CLOSE)


def test_many_sequences_are_each_on_their_own(kind):
    model, log_transitions = build(kind, 0)
    lengths = [4, 1, 3, 4, 2, 4, 4, 1, 3, 4]
    values, x = np.resize(VALUES, 30), np.resize(X[:5], 30)
    data = mk.Sequences(values, lengths, {"x": x})
    parts = zip(data.split(values), data.split(x), strict=True)
    truths = [Enumerated(model, log_transitions, *one) for one in parts]
    assert_allclose(model.log_likelihoods(data), [one.total for one in truths], **CLOSE)
    assert_allclose(model.posterior(data), np.vstack([t.posterior for t in truths]), **CLOSE)
    seconds = [np.sort(one.joint)[-2] for one in truths]
    assert_allclose(model.best_paths(data, 2).log_probabilities[1], seconds, **CLOSE)
    sampled = model.sample_paths(data, 3, seed=0)[2]
    walked = zip(truths, data.split(sampled.indices), strict=True)
    assert_allclose(
        sampled.log_probabilities, [t.joint[t.indices_of(p)] for t, p in walked], **CLOSE
    )


def test_scoring_in_slices_changes_nothing(kind, monkeypatch):
    model, _ = build(kind, 0)
    data = mk.Sequences(np.resize(VALUES, 200), [130, 70], {"x": np.resize(X, 200)})
    whole = model.log_likelihoods(data)
    monkeypatch.setattr(evaluation, "CHUNK_STEPS", 47)
    assert_allclose(model.log_likelihoods(data), whole, **CLOSE)


def test_em_never_falls_and_ends_at_a_local_maximum(kind):
    model, _ = build(kind, 0, spacing=4)
    data = model.sample([12] * 60, seed=1, covariates={"x": np.resize(X[:5], 720)}).data
    fit = mk.fit(data, initial=model, frozen="emissions", tolerance=1e-4, max_iterations=300)
    assert (np.diff(fit.history) > -1e-9).all()
    assert_allclose(fit.log_likelihood, fit.model.log_likelihood(data), **CLOSE)
    free = WorkingParameters(fit.model.operator, {})
    here, rng = free.vector(fit.model.operator), np.random.default_rng(0)
    for nudge in 0.02 * np.kron(rng.normal(size=(8, free.size)), [[1], [-1]]):
        other = fit.model.replace(transitions=free.at(here + nudge))
        assert other.log_likelihood(data) < fit.log_likelihood + 1e-3


def test_renumbered_states_are_the_same_model(kind):
    model, order = build(kind, 0)[0], np.array([2, 0, 1])
    result = model.reordered(order).posterior(sequence(VALUES))
    assert_allclose(result, model.posterior(sequence(VALUES))[:, order], **CLOSE)


def test_a_saved_model_comes_back(kind, tmp_path):
    model, _ = build(kind, 0)
    mk.save(model, tmp_path / "model.json")
    loaded = mk.load(tmp_path / "model.json")
    assert loaded == model
    assert str(loaded) == str(model)
    assert loaded.log_likelihood(sequence(VALUES)) == model.log_likelihood(sequence(VALUES))
