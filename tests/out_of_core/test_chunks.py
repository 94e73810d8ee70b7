"""However the data is cut, the results are those of the whole."""

import tracemalloc

import numpy as np
import pytest

import markovia as mk
from markovia.inference import encoding
from markovia.out_of_core import inference, messages
from markovia.out_of_core.chunks import MemoryChunks, Runner
from tests.out_of_core.models import MODELS, assert_same, drawn


class Guessing(Runner):
    """It guesses messages as a cluster does."""

    is_parallel = True


@pytest.mark.parametrize("runner", [Runner, Guessing])
@pytest.mark.parametrize("kind", MODELS)
def test_chunk_boundaries_change_nothing(kind, runner, monkeypatch):
    monkeypatch.setattr(messages, "WARM_UP", 20)
    model = MODELS[kind]
    for lengths, size in (([150, 1, 2, 47, 100], 50), ([9, 3], 1)):
        data = drawn(model, lengths).replace(weights=np.arange(1.0, len(lengths) + 1))
        chunks = MemoryChunks(data, size).run_by(runner())
        np.testing.assert_allclose(model.log_likelihoods(chunks), model.log_likelihoods(data), 1e-9)
        for method in ("em", "viterbi"):
            options = {"initial": model, "max_iterations": 1, "method": method}
            chunked, whole = mk.fit(chunks, **options), mk.fit(data, **options)
            assert chunked.n_observations == whole.n_observations
            assert chunked.history[0] == pytest.approx(whole.history[0], 1e-9)
            if size > 1:  # A dozen rows do not determine every family.
                assert_same(chunked.model, whole.model)


@pytest.mark.parametrize("kind", MODELS)
def test_very_long_data_is_decoded_in_chunks(kind, monkeypatch):
    model = MODELS[kind]
    data = drawn(model, [2300, 1, 900])
    data = data.replace(source_rows=np.random.default_rng(0).permutation(data.n_steps))
    path, posterior, filtered = model.decode(data), model.posterior(data), model.filter(data)
    monkeypatch.setattr("markovia.inference.encoding.MAX_ENCODED_STEPS", 10)
    for name, value in {"CHUNK_STEPS": 333, "MAX_PROBABILITIES": 1}.items():
        monkeypatch.setattr(inference, name, value)
    assert np.array_equal(model.decode(data).indices, path.indices)
    np.testing.assert_allclose(model.decode(data).log_probabilities, path.log_probabilities, 1e-9)
    np.testing.assert_allclose(model.posterior(data), posterior, atol=1e-9)
    np.testing.assert_allclose(model.filter(data), filtered, atol=1e-9)


def chunked_posterior_viterbi(model, data, size):
    boundaries = messages.BoundaryMessages(MemoryChunks(data, size), model)
    _, paths, posteriors = zip(
        *reversed(list(inference.posterior_viterbi(boundaries))), strict=True
    )
    return np.concatenate(paths), np.concatenate(posteriors)


@pytest.mark.parametrize("kind", MODELS)
def test_posterior_viterbi_in_chunks(kind):
    model = MODELS[kind]
    for lengths, size in (([150, 1, 2, 47, 100], 50), ([9, 3], 1)):
        data = drawn(model, lengths)
        path, posterior = chunked_posterior_viterbi(model, data, size)
        assert np.array_equal(path, model.posterior_path(data).indices)
        np.testing.assert_allclose(posterior, model.posterior(data), atol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_posterior_viterbi_stays_feasible_across_boundaries(size):
    cycle = [[0.4, 0.6, 0], [0, 0.3, 0.7], [0.55, 0, 0.45]]
    model = mk.HMM([0.5, 0.3, 0.2], cycle, mk.Gaussian([0, 1, 2], 2))
    data = drawn(model, [120, 60])
    expected = model.posterior_path(data).indices
    assert not np.array_equal(expected, model.posterior(data).argmax(axis=1))
    assert np.array_equal(chunked_posterior_viterbi(model, data, size)[0], expected)


def test_a_state_far_below_underflow_crosses_the_boundaries():
    """Only the path that stays in state 0 is possible, at (1/2 · 1/100)^999 · 1/100."""
    symbols = mk.Categorical([[0.01, 0.99], [1, 0]])
    model, data = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], symbols), mk.Sequences([0] * 1000 + [1])
    expected = 1000 * np.log(0.005) + np.log(0.99)
    assert model.log_likelihood(MemoryChunks(data, 90)) == pytest.approx(expected, 1e-12)


def test_errors_count_steps_in_all_the_data(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ENCODED_STEPS", 10)
    monkeypatch.setattr(inference, "CHUNK_STEPS", 7)
    model = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Categorical(np.eye(2)))
    data = [[0] * 5, [0] * 9 + [1] * 9 + [0] * 20]
    assert model.log_likelihood(MemoryChunks(mk.Sequences(data[1]), 7)) == -np.inf
    for call in (model.decode, model.posterior, lambda data: mk.fit(data, initial=model)):
        with pytest.raises(ValueError, match=r"impossible .* at step 18 of sequence 1"):
            call(data)
        with pytest.raises(ValueError, match="unknown symbol 2 at step 30"):
            call([0] * 30 + [2])


def test_memory_does_not_follow_the_length(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ENCODED_STEPS", 10)
    monkeypatch.setattr(inference, "CHUNK_STEPS", 50_000)
    model = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], mk.Categorical([[0.9, 0.1], [0.3, 0.7]]))
    symbols, peaks = np.random.default_rng(0).integers(0, 2, 2_000_000, np.uint8), []
    for steps in (200_000, 200_000, 2_000_000):
        tracemalloc.start()
        mk.fit(symbols[:steps], initial=model, max_iterations=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4e6  # Encoding it all would take 16 MB.
