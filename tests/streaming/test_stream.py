"""A stream says what the batch methods say of the same rows."""

import pickle
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import markovia as mk
from markovia.examples.textbook import seaweed
from tests.out_of_core.models import MODELS, drawn

LAG = 3


def row_by_row(stream, data, start, stop):
    covariates = data.covariates.items()
    for at in range(start, stop):
        actual = stream.update(data.values[at], {name: column[at] for name, column in covariates})
        yield actual._replace(probabilities=actual.probabilities[None], surprise=[actual.surprise])


@pytest.mark.parametrize("kind", MODELS)
def test_a_stream_equals_the_batch_however_it_is_fed_and_saved(kind, tmp_path):
    model = MODELS[kind]
    data, stream, updates = drawn(model, [90]), mk.Stream(model, LAG, decode=True), []
    data.values[58:60] = None
    if kind == "lags":  # Its forecast needs two whole rows before any gap.
        data.values[[18, 19, 56, 57]] = [0.5, 2, -1, 3]
    for turn, (start, stop) in enumerate(pairwise([0, 1, 2, 20, 59, 60, 61, 90])):
        mk.save(stream.state(), tmp_path / "state.json")
        stream = pickle.loads(pickle.dumps(mk.Stream.resume(mk.load(tmp_path / "state.json"))))
        if turn % 2:
            updates.append(stream.extend(data.slice(start, stop)))
        else:
            updates += row_by_row(stream, data, start, stop)
        coming = {name: [0.3, -1] for name in model.covariates}
        actual = stream.forecast(2, covariates=coming)
        expected = model.forecast(data.slice(0, stop), 2, covariates=coming)
        np.testing.assert_allclose(actual.state_probabilities, expected.state_probabilities, 1e-9)
        if kind not in ("symbols", "mixed columns") and (kind != "lags" or stop in (20, 59, 60)):
            np.testing.assert_allclose(actual.mean, expected.mean, 1e-9)
    filtered, surprises, smoothed, decided = map(np.concatenate, zip(*updates, strict=True))
    np.testing.assert_allclose(filtered, model.filter(data), atol=1e-9)
    np.testing.assert_allclose(-surprises, model.step_log_likelihoods(data), atol=1e-9)
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(data), 1e-9)
    lagged = [model.posterior(data.slice(0, min(at + LAG + 1, 90)))[at] for at in range(90)]
    np.testing.assert_allclose([*smoothed, *stream.pending().smoothed], lagged, atol=1e-9)
    assert [*decided, *stream.pending().decided] == model.decode(data).states.tolist()
    assert len(decided) > 60 or kind in ("one way", "durations")  # Their paths merge late.


def test_a_state_far_below_underflow_comes_back():
    model = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Categorical([[0.01, 0.99], [1, 0]]))
    stream = mk.Stream(model, decode=True)
    assert sum(len(stream.update(0).decided) for _ in range(1000)) == 1
    last = stream.update(1)
    assert last.probabilities.tolist() == [1, 0]
    assert last.decided.tolist() == [0] * 1000
    assert stream.log_likelihood == pytest.approx(1000 * np.log(0.005) + np.log(0.99), 1e-12)


def test_a_refused_observation_changes_nothing(monkeypatch):
    monkeypatch.setattr("markovia.streaming.stream.MAX_CELLS", 6)
    model = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Categorical(np.eye(2), "ab"))
    stream = mk.Stream(model, 2, True)
    stream.extend("aab")
    before = stream.state()
    for feed, given, message in (
        (stream.update, "a", "impossible under this model at step 3"),
        (stream.update, "c", "unknown symbol 'c' at step 3"),
        (stream.update, ["b", "b"], "extend takes many"),
        (stream.extend, "bbbbbbba", "impossible under this model at step 10"),
        (stream.extend, [["b", "b"], ["b"]], "one sequence"),
    ):
        with pytest.raises(ValueError, match=message):
            feed(given)
        assert stream.state() == before
    for wrong in (np.inf, "3"):
        with pytest.raises(ValueError, match=r"not a (finite )?number at step 0"):
            mk.Stream(MODELS["gaussian"]).update(wrong)


def test_observations_by_name_and_unknown_symbols():
    model = MODELS["regression"].replace(columns=["y"])
    by_name = mk.Stream(model).update({"wind": 0.5, "y": 2.0, "note": "calm"})
    assert by_name.surprise == mk.Stream(model).update(2.0, {"wind": 0.5}).surprise
    with pytest.raises(ValueError, match="covariate 'wind'"):
        mk.Stream(model).update(2.0)
    unseen = mk.Stream(seaweed, unknown="missing").update("frozen")
    assert unseen.surprise == pytest.approx(0, abs=1e-15)
    assert np.allclose(unseen.probabilities, seaweed.start)


def test_memory_is_constant():
    stream, values = (
        mk.Stream(MODELS["gaussian"], 5, True),
        drawn(MODELS["gaussian"], [3000]).values,
    )
    stream.extend(values), stream.update(1.0)
    tracemalloc.start()
    for value in values.tolist():
        stream.update(value)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50_000


def test_a_format_1_state_resumes():
    stream = mk.Stream.resume(mk.load(Path(__file__).with_name("format_1_state.json")))
    model, counts = stream.model, [1, 7, 3, 4, 8]  # It was saved after four of these.
    update = stream.update(8)
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(counts), 1e-13)
    smoothed = [*update.smoothed, *stream.pending().smoothed]
    np.testing.assert_allclose(smoothed, model.posterior(counts)[2:], 1e-13)
    assert [*update.decided, *stream.pending().decided] == model.decode(counts).states[1:].tolist()


def test_a_transition_below_underflow_is_taken():
    logits = mk.LogitTransitions([[0, -900], [-900, 0]], np.zeros((2, 2)), "wind")
    model = mk.HMM([1, 0], logits, mk.Categorical(np.eye(2)))
    update = mk.Stream(model, lag=1).extend(mk.Sequences([0, 1], covariates={"wind": [0, 0]}))
    assert update.surprise == pytest.approx([0, 900])
    assert update.smoothed.tolist() == [[1, 0]]


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_covariate_means_what_it_does_in_a_batch(missing):
    model = MODELS["regression"]
    data = mk.Sequences([np.nan, 2.0], covariates={"wind": [np.nan, 0.5]})
    stream = mk.Stream(model)
    stream.update(None, {"wind": missing}), stream.update(2.0, {"Wind": 0.5})
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(data))
