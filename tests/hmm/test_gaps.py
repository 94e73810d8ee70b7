"""An absent row is a missing step: everything equals what blank rows give."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.inference import encoding
from markovia.out_of_core import inference

pytestmark = pytest.mark.filterwarnings("ignore::markovia.ReadingNote")

MATRIX = np.array([[0.9, 0.07, 0.03], [0.05, 0.8, 0.15], [0.11, 0.04, 0.85]])
START, MEANS = [0.5, 0.3, 0.2], mk.Gaussian([0.0, 2.0, 5.0], [1.0, 1.2, 0.8])
MODELS = {
    "dense": lambda: mk.HMM(START, MATRIX, MEANS),
    "counts": lambda: mk.HMM(START, MATRIX, mk.Poisson([1, 4, 9])),
    "symbols": lambda: mk.HMM(START, MATRIX, mk.Categorical(MATRIX, symbols=list("abc"))),
    "left to right": lambda: mk.HMM(0, [[0.7, 0.3, 0], [0, 0.6, 0.4], [0, 0, 1]], MEANS),
    "periodic": lambda: mk.HMM(START, np.roll(np.eye(3), 1, 1), MEANS),
    "seasons": lambda: mk.HMM(START, mk.PerStepTransitions([MATRIX, MATRIX[::-1]], True), MEANS),
    "fitted lags": lambda: fitted("autoregression(2)"),
    "second order": lambda: fitted("gaussian", transitions="order(2)"),
    "durations": lambda: fitted("gaussian", transitions="durations(table, longest=6)"),
}


def fitted(*arguments, **options):
    values = mk.HMM(START, MATRIX, MEANS).sample(300, 0).observations
    return mk.fit(values, 2, *arguments, n_starts=1, max_iterations=3, **options).model


def absent_and_blank(model, lengths, long_gaps, seed=0):
    """The same data with some rows deleted, and with them blank; then which rows remain."""
    rng = np.random.default_rng(seed)
    values = model.sample(lengths, seed).observations
    times = np.concatenate([np.arange(length) for length in lengths])
    kept = rng.random(len(times)) > 0.2
    for start, stop in long_gaps:
        kept[start:stop] = False
    ends = np.cumsum(lengths)
    kept[ends - 1] = kept[ends - 2] = kept[ends - 3] = kept[ends - lengths] = True
    blank = np.where(kept, values, np.nan if values.dtype.kind in "if" else None)
    shorter = np.add.reduceat(kept, ends - lengths, dtype=int)
    return (
        mk.Sequences(values[kept], shorter, times=times[kept]),
        mk.Sequences(blank, lengths),
        kept,
    )


SHAPES = {
    "short gaps": ([60, 45], []),
    "long gaps": ([3100, 40, 900], [(30, 2077), (2100, 3050), (3200, 3977)]),
    "long data": ([24_000], [(3000, 9001), (15_000, 20_000)]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", MODELS)
def test_inference_equals_that_on_blank_rows(name, shape):
    model = MODELS[name]()
    absent, blank, kept = absent_and_blank(model, *SHAPES[shape])
    assert absent.step == "1" and absent.gaps.sum() == (~kept).sum()
    if shape != "short gaps" and name not in ("seasons", "durations"):
        assert encoding.EncodedData(model, absent).long_gaps is not None
    np.testing.assert_allclose(model.log_likelihoods(absent), model.log_likelihoods(blank), 1e-11)
    for method in "filter", "posterior", "step_log_likelihoods", "log_forward", "log_backward":
        given, expected = (getattr(model, method)(data) for data in (absent, blank))
        np.testing.assert_allclose(given, expected[kept], 1e-9, 1e-9, err_msg=method)
    path, expected = model.decode(absent), model.decode(blank)
    assert path.indices.tolist() == expected.indices[kept].tolist()
    np.testing.assert_allclose(path.log_probabilities, expected.log_probabilities, 1e-11)
    for by_sequence in False, True:
        counts = [model.expected_transitions(d, by_sequence=by_sequence) for d in (absent, blank)]
        np.testing.assert_allclose(*counts, 1e-8, 1e-8)
    for given, expected in zip(model.forecasts(absent, 2), model.forecasts(blank, 2), strict=True):
        np.testing.assert_allclose(given.state_probabilities, expected.state_probabilities, 0, 1e-9)
    after = [mk.fit(data, initial=model, max_iterations=2).model for data in (absent, blank)]
    for parameter, values in after[0].parameters().items():
        np.testing.assert_allclose(values, after[1].parameters()[parameter], 1e-6, 1e-7)


@pytest.mark.parametrize("shape", ["short gaps", "long gaps"])
def test_the_other_results_have_a_row_for_each_row(shape):
    model = MODELS["dense"]()
    absent, blank, kept = absent_and_blank(model, *SHAPES[shape])
    for result in (
        lambda data: model.posterior_path(data).indices,
        lambda data: model.best_paths(data, 2).indices.T,
        lambda data: model.one_step_ahead(data).mean,
        lambda data: model.pseudo_residuals(data, given="others"),
        lambda data: model.time_until(data, 2),
        lambda data: model.posterior(data, final_state=1),
    ):
        np.testing.assert_allclose(result(absent), result(blank)[kept], 1e-8, 1e-8)
    drawn = model.sample_paths(absent, 2000, seed=0).indices
    np.testing.assert_allclose((drawn == 1).mean(0), model.posterior(blank)[kept, 1], atol=0.05)


@pytest.mark.parametrize("shape", ["short gaps", "long gaps"])
def test_chunks_may_begin_after_a_gap(shape, monkeypatch):
    model = MODELS["fitted lags"]()
    absent, blank, kept = absent_and_blank(model, *SHAPES[shape])
    posterior, path = model.posterior(blank), model.decode(blank)
    expected = mk.fit(blank, initial=model, max_iterations=1).model
    monkeypatch.setattr(encoding, "MAX_ENCODED_STEPS", 10)
    monkeypatch.setattr(inference, "CHUNK_STEPS", 7)
    assert model.decode(absent).indices.tolist() == path.indices[kept].tolist()
    np.testing.assert_allclose(model.posterior(absent), posterior[kept], atol=1e-9)
    after = mk.fit(absent, initial=model, max_iterations=1).model
    np.testing.assert_allclose(after.transitions, expected.transitions, 1e-8)


@pytest.mark.parametrize("gap", [3, 5000])
def test_a_given_path_sums_over_the_states_in_a_gap(gap):
    model = MODELS["dense"]()
    data = mk.Sequences([0.1, 2.2, 1.9, 5.0], times=[0, 1, 2, 2 + gap])
    prior = 0.5 * 0.07 * 0.8 * np.linalg.matrix_power(MATRIX, gap)[1, 2]
    path = [0, 1, 1, 2]
    expected = np.log(prior) + model.conditional_log_probability(data.values, path)
    assert model.joint_log_probability(data, path) == pytest.approx(expected)
    assert model.enumerate_paths(data).log_likelihood == pytest.approx(model.log_likelihood(data))


def test_a_gap_of_a_trillion_steps_takes_no_memory_and_loses_no_path():
    wear = mk.HMM(0, [[0.75, 0.25], [0, 1]], mk.Categorical(np.eye(2)))
    data = mk.Sequences([0, 0, 0, 0], times=[0, 1, 2, 10**12])
    wear.posterior(data), wear.decode(data)
    tracemalloc.start()
    score, path = wear.log_likelihood(data), wear.decode(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert score == pytest.approx(1e12 * np.log(0.75)) == path.log_probability
    assert wear.expected_transitions(data)[0, 0] == pytest.approx(1e12, rel=1e-3)


@pytest.mark.parametrize("is_given", [False, True])
def test_a_fit_across_a_huge_gap_reaches_the_optimum(is_given):
    """The chain forgets across the gap, so the second part starts from its long run."""
    truth = mk.HMM([0.5, 0.5], [[0.95, 0.05], [0.2, 0.8]], mk.Gaussian([0.0, 4.0], 1.0))
    values = truth.sample([1500, 1500], 1).observations
    data = mk.Sequences(values, times=np.r_[0:1500, 10**9 : 10**9 + 1500])
    initial = mk.HMM([0.5, 0.5], np.full((2, 2), 0.5), mk.Gaussian([1.0, 3.0], [1.0, 1.0]))
    fit = mk.fit(data, initial=initial) if is_given else mk.fit(data, 2, prior=None)
    apart = mk.fit(mk.Sequences(values, [1500, 1500]), 2, prior=None, start="stationary")
    assert fit.converged
    np.testing.assert_allclose(fit.model.transitions, apart.model.transitions, atol=1e-3)


@pytest.mark.parametrize("transitions", ["matrix", "per_step", "durations(poisson)"])
def test_a_default_fit_equals_that_on_blank_rows(transitions):
    absent, blank, _ = absent_and_blank(MODELS["dense"](), [12] * 30, [])
    fits = [mk.fit(data, 2, transitions=transitions, n_starts=2) for data in (absent, blank)]
    assert fits[0].bic == pytest.approx(fits[1].bic)


def test_an_hsmm_forgets_across_a_huge_gap():
    model, values = MODELS["durations"](), [0.1, 0.3, 4.8, 5.2, 4.9]
    near, far = (mk.Sequences(values, times=[0, 1, 2, gap, gap + 1]) for gap in (900, 10**10))
    np.testing.assert_allclose(model.posterior(far), model.posterior(near), atol=1e-9)


def test_covariates_keep_their_last_values_in_a_gap():
    logit = mk.LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]], covariates="wind")
    model = mk.HMM([0.5, 0.5], logit, mk.Poisson([1, 6]))
    with pytest.warns(mk.ReadingNote, match="covariates keep their last values"):
        absent = mk.Sequences([1, 0, 7, 5], None, {"wind": [0, 1, 2, -1]}, times=[1, 2, 3, 6])
    blank = mk.Sequences([1, 0, 7, None, None, 5], None, {"wind": [0, 1, 2, 2, 2, -1]})
    assert model.log_likelihood(absent) == pytest.approx(model.log_likelihood(blank))
    with pytest.raises(ValueError, match=r"before step 3.*one by one.*step='row'"):
        model.log_likelihood(absent.replace(times=[1, 2, 3, 10**10]))


def test_an_error_names_the_given_row():
    with pytest.raises(ValueError, match="step 3"):
        MODELS["symbols"]().decode(mk.Sequences(list("abcz"), times=[0, 1, 2, 9000]))
    wear = mk.HMM(0, [[0.75, 0.25], [0, 1]], mk.Categorical(np.eye(2)))
    data = mk.Sequences([0, 1, 1, 0, 1], times=[0, 1, 2, 9000, 9001])
    with pytest.raises(mk.ImpossibleDataError, match="step 3"):
        wear.decode(data)
    assert np.isinf(wear.step_log_likelihoods(data)).tolist() == [False] * 3 + [True, False]


def test_a_model_remembers_its_step(tmp_path):
    model, months = MODELS["dense"](), pd.date_range("2001-01-01", periods=120, freq="MS")
    series = pd.Series(model.sample(120, 0).observations, months)
    sparse = series.iloc[[0, 2, 5]]
    for step, expected in ("auto", series[:6].where(series.isin(sparse))), ("row", sparse):
        mk.save(mk.fit(mk.Sequences(series, step=step), 2).model, tmp_path / "model.json")
        saved = mk.load(tmp_path / "model.json")
        assert saved.step == {"auto": "1 month", "row": "row"}[step]
        assert saved.log_likelihood(sparse) == pytest.approx(saved.log_likelihood(expected.values))
    monthly = model.replace(step="month")
    stated = mk.Sequences(sparse, step="row")
    assert monthly.log_likelihood(stated) == model.log_likelihood(sparse.values)
    with pytest.raises(ValueError, match="model's step is 1 month, but most rows are closer"):
        monthly.decode(pd.Series(0.0, pd.date_range("2001", periods=9)))


def test_the_bootstrap_simulates_through_the_gaps():
    absent, blank, _ = absent_and_blank(MODELS["counts"](), [200], [(50, 90)])
    errors = [mk.bootstrap(mk.fit(data, 2, "poisson"), 4).errors for data in (absent, blank)]
    np.testing.assert_allclose(*(each["emissions.rates"] for each in errors), 1e-6)
