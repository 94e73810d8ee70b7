"""The public questions, against every path enumerated and against the plain recursions."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats

import markovia as mk
from markovia.hmm import evaluation
from tests.oracles import LogDomain, every_path, log, log_sum, path_weight

SHAPES = ["dense", "sparse", "periodic", "left_to_right", "never_mixing"]
FAMILIES = ["categorical", "gaussian", "poisson"]


def transitions(shape, n, rng):
    pattern = {
        "dense": np.ones((n, n)),
        "sparse": (rng.random((n, n)) < 0.3) + np.roll(np.eye(n), 1, axis=1),
        "periodic": np.roll(np.eye(n), 1, axis=1),
        "left_to_right": 300 * np.eye(n) + np.eye(n, k=1),
        "never_mixing": np.eye(n),
    }[shape] * rng.uniform(0.1, 1, (n, n))
    return pattern / pattern.sum(axis=1, keepdims=True)


def problem(shape, family, n, steps, seed):
    """A model, noise with gaps in it, and the logarithms that the oracles take."""
    rng = np.random.default_rng(seed)
    start, moves = rng.dirichlet(np.ones(n)), transitions(shape, n, rng)
    if family == "categorical":
        table, seen = rng.dirichlet(np.ones(4), n), rng.integers(4, size=steps)
        emissions, evidence = mk.Categorical(table), log(table.T[seen])
    elif family == "gaussian":
        means, variances = rng.normal(0, 5, n), rng.uniform(0.1, 2, n)
        seen, emissions = rng.normal(0, 6, steps), mk.Gaussian(means, variances)
        evidence = stats.norm.logpdf(seen[:, None], means, variances**0.5)
    else:
        rates, seen = rng.uniform(1, 40, n), rng.integers(50, size=steps)
        emissions, evidence = mk.Poisson(rates), stats.poisson.logpmf(seen[:, None], rates)
    if seed % 2:
        gaps = rng.random(steps) < 0.2
        seen, evidence = np.where(gaps, np.nan, seen), evidence * ~gaps[:, None]
    given = sparse.csr_array(moves) if shape == "sparse" else moves
    return mk.HMM(start, given, emissions), seen, (log(start), log(moves), evidence)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
def test_against_every_path(shape, family):
    for seed, (n, steps) in enumerate([(1, 3), (2, 1), (2, 7), (3, 5), (4, 4), (5, 3)]):
        model, seen, logs = problem(shape, family, n, steps, seed)
        paths, weights = every_path(*logs)
        total = log_sum(weights)
        assert model.log_likelihood(seen) == pytest.approx(total, rel=1e-12, abs=1e-12)
        listed = model.enumerate_paths(seen)
        np.testing.assert_array_equal(listed.states, paths)
        np.testing.assert_allclose(listed.joint_log_probabilities, weights, atol=1e-11)
        best = model.decode(seen)
        assert best.log_probability == pytest.approx(weights.max(), abs=1e-11)
        assert path_weight(best.indices, *logs) == pytest.approx(weights.max(), abs=1e-11)
        parts = (
            model.path_log_probability(best.states),
            model.conditional_log_probability(seen, best.states),
        )
        assert parts[0] == pytest.approx(path_weight(best.indices, *logs[:2], 0 * logs[2]))
        assert sum(parts) == pytest.approx(model.joint_log_probability(seen, best.states))
        shares = np.einsum("p,ptk->tk", np.exp(weights - total), np.eye(n)[paths])
        np.testing.assert_allclose(model.posterior(seen), shares, rtol=1e-9, atol=1e-280)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
def test_long_sequences_against_the_plain_recursions(shape, family):
    seed = SHAPES.index(shape) + FAMILIES.index(family)
    model, seen, logs = problem(shape, family, (2, 5, 9)[seed % 3], 6000, seed)
    plain = LogDomain(*logs)
    assert model.log_likelihood(seen) == pytest.approx(plain.total, rel=1e-12)
    assert path_weight(model.decode(seen).indices, *logs) == pytest.approx(plain.best, rel=1e-12)
    np.testing.assert_allclose(model.log_forward(seen), plain.alpha, rtol=1e-11, atol=1e-9)
    np.testing.assert_allclose(model.log_backward(seen), plain.beta, rtol=1e-11, atol=1e-9)
    np.testing.assert_allclose(model.filter(seen), plain.filter, atol=1e-9)
    np.testing.assert_allclose(model.posterior(seen), plain.posterior, atol=1e-9)
    counts = plain.pairs.sum(axis=0)
    learned = mk.fit(seen, initial=model, max_iterations=1).model.transitions
    used = counts.sum(axis=1) > 1e-6
    np.testing.assert_allclose(
        (learned.toarray() if shape == "sparse" else learned)[used],
        counts[used] / counts[used].sum(axis=1, keepdims=True),
        atol=1e-9,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_many_sequences_are_each_their_own(shape):
    model, seen, (start, moves, evidence) = problem(shape, "gaussian", 3, 2500, 1)
    cuts = np.cumsum([1, 2, 1500, 1, *range(3, 40)])
    parts = np.split(seen, cuts)
    plain = [LogDomain(start, moves, part) for part in np.split(evidence, cuts)]
    np.testing.assert_allclose(model.log_likelihoods(parts), [p.total for p in plain], atol=1e-9)
    found = model.decode(parts).log_probabilities
    np.testing.assert_allclose(found, [each.best for each in plain], atol=1e-9)
    posterior = np.vstack([each.posterior for each in plain])
    np.testing.assert_allclose(model.posterior(parts), posterior, atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_scoring_in_chunks_changes_nothing(shape, monkeypatch):
    model, seen, _ = problem(shape, "gaussian", 3, 9000, 1)
    data = mk.Sequences(seen, [1, 4000, 499, 3000, 1500])
    whole = model.log_likelihoods(data)
    monkeypatch.setattr(evaluation, "CHUNK_STEPS", 1500)
    np.testing.assert_allclose(model.log_likelihoods(data), whole, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_scoring_needs_no_memory_that_grows_with_length(family, monkeypatch):
    monkeypatch.setenv("MARKOVIA_THREADS", "1")  # Whether two blocks overlap is a matter of luck.
    model, seen, _ = problem("dense", family, 4, 1000, 0)
    peaks = []
    for repeats in (2100, 8400):
        data = np.tile(seen, repeats)
        tracemalloc.start()
        model.log_likelihood(data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0] + 2**20


def test_the_thread_count_changes_no_bit():
    model, seen, _ = problem("dense", "gaussian", 5, 200_000, 0)
    found = []
    try:
        for threads in (1, 3):
            mk.set_threads(threads)
            step = mk.fit(seen, initial=model, max_iterations=1)
            found.append((model.log_likelihood(seen), model.posterior(seen).tobytes(), step.model))
    finally:
        mk.set_threads(None)
    assert found[0] == found[1]


def test_samples_follow_the_model():
    model, _, _ = problem("dense", "poisson", 3, 1, 0)
    drawn = model.sample(200_000, seed=0)
    np.testing.assert_array_equal(drawn.observations, model.sample(200_000, seed=0).observations)
    moves = np.bincount(3 * drawn.indices[:-1] + drawn.indices[1:]).reshape(3, 3)
    np.testing.assert_allclose(moves / moves.sum(1, keepdims=True), model.transitions, atol=0.01)
    means = np.bincount(drawn.indices, drawn.observations) / np.bincount(drawn.indices)
    np.testing.assert_allclose(means, model.emissions.rates, rtol=0.01)
    firsts = model.sample([1] * 5000, seed=0).indices
    np.testing.assert_allclose(np.bincount(firsts) / 5000, model.start, atol=0.03)
