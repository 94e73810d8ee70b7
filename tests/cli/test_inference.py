"""decode, score, forecast and sample, held to the textbook and to algebra."""

import io
from math import log
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import markovia as mk

SEAWEED = "example:seaweed seen.csv --columns weed --sort-by day"


def test_decode_keeps_the_rows_and_adds_the_state(run):
    expected = "day,weed,state\n3,soggy,rainy\n1,dry,sunny\n2,damp,cloudy\n"
    assert run(f"decode {SEAWEED}") == expected
    record = run(f"decode {SEAWEED} -o out.csv --json")
    assert record["log_probability"] == pytest.approx(log(0.01107421875))
    assert Path("out.csv").read_text() == expected


def test_the_filter_never_looks_ahead_and_the_posterior_does(run):
    filtered, smoothed = (
        run(f"decode {SEAWEED} --method {method} --json")["table"]
        for method in ("filter", "posterior")
    )
    assert filtered["p_sunny"][1] == pytest.approx(0.378 / (0.378 + 0.0425 + 0.01))
    assert smoothed["p_sunny"][0] == pytest.approx(filtered["p_sunny"][0])
    assert smoothed["p_sunny"][1] < filtered["p_sunny"][1]


def test_k_best_and_sampled_paths(run):
    record = run("decode example:urns balls.txt --best 2 --draws 2000 --seed 0 --json")
    assert (record["table"]["best_1"], record["table"]["best_2"]) == ([3, 3, 3], [3, 2, 2])
    assert_allclose(np.exp(record["best_log_probabilities"]), [[0.0147], [0.01008]])
    draws = [path for name, path in record["table"].items() if name.startswith("draw")]
    assert draws.count([3, 3, 3]) / 2000 == pytest.approx(0.0147 / 0.130218, abs=0.025)


def test_segments_and_waiting_time(run):
    Path("two.csv").write_text("id,t,n\nb,7,30\na,5,0\nb,6,0\nb,8,30\n")
    assert run("decode traffic.json two.csv --by id --sort-by t --segments").splitlines() == [
        "id,state,first,last,length,first_t,last_t",
        "b,calm,1,1,1,6,6",
        "b,busy,2,3,2,7,8",
        "a,calm,1,1,1,5,5",
    ]
    table = run("decode traffic.json two.csv --by id --sort-by t --until busy --json")["table"]
    assert_allclose(table["steps_until"], [0, 2, 2, 0], atol=1e-9)


def test_scores_in_all_by_sequence_and_by_step(run):
    assert run(f"score {SEAWEED} --json")["log_likelihood"] == pytest.approx(log(0.02690140625))
    Path("two.csv").write_text("id,w,n\na,2,1\nb,3,4\n")
    record = run("score traffic.json two.csv --by id --weights w --per sequence --json")
    expected = stats.poisson(2).logpmf([1, 4])
    assert record["table"]["id"] == ["a", "b"]
    assert_allclose(record["table"]["log_likelihood"], expected)
    assert record["log_likelihood"] == pytest.approx(expected @ [2, 3])
    table = run("score traffic.json two.csv --by id --residuals past --json")["table"]
    assert_allclose(table["log_likelihood"], expected)
    middle = stats.poisson(2).cdf([1, 4]) - np.exp(expected) / 2
    assert_allclose(table["residual"], stats.norm.ppf(middle))


def test_an_unknown_symbol_is_located_or_taken_as_missing(run):
    Path("odd.csv").write_text("ball\nred\nwhit\n")
    error = run("score example:urns odd.csv --columns ball", fails=True)
    assert "odd.csv, line 3: unknown symbol 'whit'; did you mean 'white'?" in error
    record = run("score example:urns odd.csv --columns ball --unknown missing --json")
    assert record["log_likelihood"] == pytest.approx(log(0.54))


def test_forecast(run):
    Path("one.csv").write_text("n\n1\n")
    table = run("forecast traffic.json one.csv --steps 2 --density 3 --json")["table"]
    assert_allclose(table["p_calm"], [0.5, 0.375])
    assert_allclose(table["mean"], [6, 7])
    assert table["density_3"][0] == pytest.approx(stats.poisson([2, 10]).pmf(3).mean())
    cdf = stats.poisson([2, 10]).cdf(np.arange(30)[:, None]).mean(axis=1)
    assert table["q95"][0] == cdf.searchsorted(0.95)
    assert "symbol_soggy" in run(f"forecast {SEAWEED}")


def test_a_sample_follows_the_model_and_its_seed(run):
    text = run(line := "sample traffic.json --steps 2000 --count 2 --seed 1")
    frame = pd.read_csv(io.StringIO(text))
    assert frame["sequence"].value_counts().to_dict() == {1: 2000, 2: 2000}
    assert_allclose(frame.groupby("state")["n"].mean(), [10, 2], rtol=0.06)
    assert run(line) == text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("decode traffic.json bad.csv -o old.csv", "bad.csv, line 3: -4 is"),
        ("decode traffic.json seen.csv -o old.csv", "unknown column 'n'"),
        ("decode traffic.json old.csv -o old.csv", "is also an input"),
        ("decode traffic.json none.csv -o old.csv", "none.csv: No such file"),
        ("decode counts.csv traffic.json -o old.csv", "not a saved model"),
        ("decode example:seaweed seen.csv -o old.csv", "observes 1 column(s)"),
        ("decode traffic.json counts.csv --until bussy", "did you mean 'busy'"),
        ("decode traffic.json counts.csv --segments --method filter", "takes no filter"),
        ("forecast traffic.json counts.csv --quantiles 95", "between 0 and 1"),
        ("sample traffic.json --steps 1000000 --count 1000000 -o old.csv", "above the limit"),
        ("fit counts.csv -o old.json", "--states 3"),
        ("fit counts.csv --states 2 -o old.json", "counts (--emissions poisson)"),
        ("fit counts.csv --states 5-2", "a range such as 2-5"),
        ("fit bad.csv --states 2 --emissions poisson -o old.json", "bad.csv, line 3: -4 is"),
        ("fit counts.csv --states 1-2 --emissions poisson --held-out bad.csv", "bad.csv, line 3"),
        ("fit counts.csv --initial traffic.json --emissions poisson", "--emissions has no meaning"),
        ("fit counts.csv --initial traffic.json --frozen rates[clam]", "did you mean 'calm'"),
        ("fit seen.csv --states 2", "give each a family"),
        ("fit balls.txt --states 2 --by id", "no columns to name"),
    ],
)
def test_an_error_takes_one_line_and_changes_no_file(line, message, run):
    Path("bad.csv").write_text("n\n1\n-4\n")
    Path("old.csv").write_text("n\n1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(line, fails=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("columns", [None, ["n"]])
@pytest.mark.parametrize("saved", [{}, {"columns": ["setpoint", "n"]}])
@pytest.mark.parametrize("text", ["setpoint,n\n7,1\n8,3\n", "7,1\n8,3\n", "n\n1\n3\n", "1\n3\n"])
def test_a_column_that_the_model_left_out_may_be_there_or_not(run, columns, saved, text):
    mk.save(mk.HMM([1], [[1]], mk.Poisson([2]), None, columns, [0]), "m.json", reading=saved)
    Path("rows.csv").write_text(text)
    expected = stats.poisson.logpmf([1, 3], 2)
    for options in ("", "--scan"):
        record = run(f"score m.json rows.csv --json {options}")
        assert record["log_likelihood"] == pytest.approx(expected.sum())
    surprises = [line.split(",")[-1] for line in run("watch m.json rows.csv").splitlines()[-2:]]
    assert_allclose(np.array(surprises, float), -expected)


def test_a_final_state_is_required_of_the_path_and_the_score(run):
    Path("two.csv").write_text("t,n\n2,1\n1,0\n")
    given = "traffic.json two.csv --sort-by t --final-state busy"
    expected = stats.poisson.logpmf([0, 1], [2, 10]).sum() + log(0.5)
    for method in ("viterbi", "posterior"):
        record = run(f"decode {given} --method {method} --best 2 --json")
        assert record["table"]["state"] == record["table"]["best_1"] == ["busy", "calm"]
    assert run(f"score {given} --json")["log_likelihood"] == pytest.approx(expected)
    assert "--final-state needs its data in memory" in run(f"score {given} --scan", fails=True)
    assert "--final-state needs its data in memory" in run(f"decode {given} --scan", fails=True)
    assert "rows so far" in run(f"decode {given} --method filter", fails=True)


@pytest.mark.parametrize("text", ["b,a\n-1,-2\n-4,-3\n", "b,x,a\n-1,7,-2\n-4,5,-3\n"])
def test_log_densities_are_matched_to_the_states_by_name(run, text):
    mk.save(mk.HMM("a", np.eye(2), mk.LogDensities(2), ["a", "b"]), "m.json")
    Path("rows.csv").write_text(text)
    for options in ("", "--scan", "--columns b,a"):
        assert run(f"score m.json rows.csv --json {options}")["log_likelihood"] == pytest.approx(-5)
    surprises = [line.split(",")[-1] for line in run("watch m.json rows.csv").splitlines()[1:]]
    assert_allclose(np.array(surprises, float), [2, 3])


def test_the_chain_commands_take_an_example_model(run):
    states = run("show example:seaweed --json")["states"]
    assert run("chain analyse example:seaweed --json")["states"] == states
