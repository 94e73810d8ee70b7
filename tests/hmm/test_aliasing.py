"""A result keeps answering for its data, whatever the caller then writes into the arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import markovia as mk
from markovia.inference import encoding

COUNTS = [1, 0, 2, 1, 3, 1, 2, 2]


@pytest.mark.parametrize("family", ["poisson", "categorical", "gaussian"])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_fit_keeps_its_data(family, dtype):
    values = np.array(COUNTS, dtype)
    fit, untouched = (mk.fit(each, 1, family, prior=None) for each in (values, values.copy()))
    values[:] = 10**9
    assert fit.icl == pytest.approx(fit.bic)  # One state has one path.
    for method in (mk.standard_errors, lambda each: mk.bootstrap(each, 5)):
        np.testing.assert_equal(dict(method(fit).errors), dict(method(untouched).errors))


def test_a_fit_keeps_its_covariates_and_known_states():
    x, known = np.arange(8.0), np.zeros(8, np.int64)
    fit = mk.fit(mk.Sequences(COUNTS, None, {"x": x}, known), 1, "regression", prior=None)
    x[:], known[:] = 0, 10**9
    assert fit.icl == pytest.approx(fit.bic)
    assert fit._source.data.covariates["x"].tolist() == list(range(8))


def test_data_too_long_to_copy_is_checked_again(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ENCODED_STEPS", 4)
    values = np.array(COUNTS)
    fit = mk.fit(values, 1, "categorical")
    assert np.shares_memory(fit._source.data.values, values)
    fit._source.require_unchanged()
    values[3] = 10**9
    with pytest.raises(ValueError, match="has changed"):
        fit._source.require_unchanged()
    with pytest.raises(ValueError, match=r"has changed|unknown symbol"):
        _ = fit.icl


def test_forecasts_and_streams_keep_their_lags():
    values = np.array([1.0, 2.0, 1.5, 3.0, 2.0, 4.0])
    hmm = mk.fit(values, 1, "autoregression", prior=None).model
    line = stats.linregress(values[:-1], values[1:])
    expected = line.intercept + line.slope * values
    stream = mk.Stream(hmm)
    stream.extend(values)
    ahead, each_step = hmm.forecast(values), hmm.one_step_ahead(values)
    values[:] = 10**9
    assert_allclose([ahead.mean, stream.forecast().mean], expected[-1], rtol=1e-6)
    assert_allclose(each_step.mean[1:], expected[:-1], rtol=1e-6)


def test_lengths_source_rows_and_sparse_indices_are_not_shared():
    lengths, rows, matrix = np.array([1, 2]), np.array([2, 0, 1]), sparse.csr_array(np.eye(2))
    data = mk.Sequences(np.array([0, 1, 1]), lengths, source_rows=rows)
    hmm = mk.HMM([0.5, 0.5], matrix, mk.Categorical(np.eye(2)))
    lengths[:] = rows[:] = matrix.indices[:] = 10**9
    assert hmm.decode(data).states.tolist() == [1, 1, 0]
    with pytest.raises(ValueError, match="read-only"):
        data.offsets[1] = 10**9
