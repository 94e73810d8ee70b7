"""A row that is absent from regular times gives what a blank row gives."""

import json
from math import log

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import eye_array

import markovia as mk
from markovia.chain.fitting.counting import count_chunks, count_steps
from markovia.cli import main
from tests.chain.exact import assert_exact

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")


def absent_and_blank(seed, states="abc", weights=None):
    """Three sequences with short gaps, long ones and blank rows; and the same with none absent."""
    rng, lengths = np.random.default_rng(seed), [400, 1, 600]
    values = np.array(list(states), object)[rng.integers(3, size=1001)]
    is_kept = rng.random(1001) > 0.15
    is_kept[100:250] = is_kept[500:503] = False
    is_kept[[0, 399, 400, 401, 1000]] = True
    values[~is_kept | (rng.random(1001) < 0.03 * (seed % 2))] = None
    counts = [part.sum() for part in np.split(is_kept, [400, 401])]
    times = np.flatnonzero(is_kept)
    absent = mk.Sequences(values[is_kept].tolist(), counts, weights=weights, times=times)
    return absent, mk.Sequences(values.tolist(), lengths, weights=weights)


@pytest.mark.parametrize("order", [0, 1, 2, 3, "bic"])
@pytest.mark.parametrize("case", [(0, range(3)), (1,), (2, "abc", [2, 1, 0.5])])
def test_a_fit_and_its_likelihood(order, case):
    absent, blank = absent_and_blank(*case)
    fit, expected = (mk.fit_chain(data, order, smoothing=0.5) for data in (absent, blank))
    assert fit.model == expected.model.replace(step=1)
    assert fit.bic == expected.bic
    assert_exact(fit.intervals(), expected.intervals())
    assert_exact(fit.model.log_likelihoods(absent), fit.model.log_likelihoods(blank))


@pytest.mark.parametrize("seed", [0, 1])
def test_the_tests(seed):
    absent, blank = absent_and_blank(seed, weights=[2, 1, 3])
    assert mk.order_test(absent) == mk.order_test(blank)
    for settings in [{}, {"periods": 3}, {"groups": [0, 0, 1]}, {"order": 2, "periods": 2}]:
        assert mk.homogeneity_test(absent, **settings) == mk.homogeneity_test(blank, **settings)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_prediction(order):
    absent, blank = absent_and_blank(1)
    model = mk.fit_chain(absent, order, smoothing=0.5).model
    for stop in [*range(1, 30), *range(80, 95)]:
        history = blank.slice(0, absent.times[stop - 1] + 1)
        assert_exact(model.predict(absent.slice(0, stop)), model.predict(history))


@pytest.mark.parametrize("size", [1, 2, 37])
def test_a_gap_between_chunks(size):
    absent, blank = absent_and_blank(1)
    starts = range(0, absent.n_steps, size)
    counted = count_chunks(
        ((absent.slice(at, at + size), at not in absent.offsets) for at in starts), 3
    )
    expected = count_steps(blank, 3)
    assert counted.step == "1"
    for name in ("ngrams", "counts", "starts"):
        np.testing.assert_array_equal(getattr(counted, name), getattr(expected, name))


def test_a_very_long_gap_neither_underflows_nor_takes_its_length():
    data = mk.Sequences([0, 0, 0, 0], times=[0, 1, 2, 10**12])
    wearing = mk.MarkovChain([[0.75, 0.25], [0, 1]], start=0)
    assert_exact(wearing.log_likelihood(data), 10**12 * log(0.75))
    assert mk.fit_chain(data).counts.tolist() == [[2]]
    song = mk.fit_chain("aab" * 20, 2).model
    history = mk.Sequences(list("aaba"), times=[0, 1, 2, 3 * 10**12 + 1])
    assert song.predict(history).tolist() == [0, 1]


def test_a_large_chain_takes_a_gap_step_by_step_up_to_a_limit():
    cycle = mk.MarkovChain(eye_array(2000, k=1) + eye_array(2000, k=-1999), start=0)
    assert cycle.log_likelihood(mk.Sequences([0, 1, 2, 7], times=[0, 1, 2, 4007])) == 0
    with pytest.raises(ValueError, match="above the limit"):
        cycle.log_likelihood(mk.Sequences([0, 1, 2, 7], times=[0, 1, 2, 10**12]))


def test_a_chain_keeps_its_step(tmp_path):
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    series = pd.Series(list("aab" * 10), months)
    model, second = mk.fit_chain(series).model, mk.fit_chain(series, 2).model
    mk.save(model, tmp_path / "chain.json")
    derived = [model.reversed(), model.lump({"c": ["a"]}), second, second.chain]
    for chain in [mk.load(tmp_path / "chain.json"), *derived]:
        assert chain.step == "1 month" and "in steps of 1 month" in str(chain)
    quarterly = series.iloc[[0, 3, 6]]
    assert_exact(model.probability(quarterly), model.power(3)[0, 0] ** 2)


def test_loans_with_absent_months(tmp_path, capsys):
    truth = mk.MarkovChain([[0.95, 0.05, 0], [0.5, 0.3, 0.2], [0, 0, 1]], ["ok", "late", "lost"])
    months = pd.date_range("2020-01-31", periods=24, freq="ME")
    loans = pd.MultiIndex.from_product([range(1000), months], names=["loan", "month"])
    table = loans.to_frame(index=False)
    table["state"] = truth.sample_paths(1000, 24, start="ok", seed=0).ravel()
    table[np.random.default_rng(0).random(len(table)) > 0.3].to_csv(tmp_path / "a.csv", index=False)
    options = ["--columns", "state", "--by", "loan", "--sort-by", "month", "--json"]
    main(["chain", "fit", str(tmp_path / "a.csv"), *options])
    record = json.loads(capsys.readouterr().out)
    fitted = mk.MarkovChain(record["transitions"], record["states"])
    assert record["step"] == "1 month"
    expected = truth.distribution("ok", 12)[2]
    assert fitted.distribution("ok", 12)[1] == pytest.approx(expected, abs=0.015)
